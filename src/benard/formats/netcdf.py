"""NetCDF files, classic and version 4."""

from pathlib import Path

import xarray as xr

from benard.errors import InputError


def read(path: Path) -> xr.Dataset:
    try:
        return xr.load_dataset(path, decode_times=False, decode_timedelta=False)
    except (OSError, ValueError, KeyError, IndexError, TypeError, RuntimeError) as error:
        cause = str(error).splitlines()[0] if isinstance(error, OSError) else "its contents are not recognised"
        raise InputError(f"{path} is truncated, damaged or not NetCDF ({cause}). Copy or export it again.") from error


def write(data: xr.Dataset, path: Path) -> None:
    data.to_netcdf(path, engine="h5netcdf")
