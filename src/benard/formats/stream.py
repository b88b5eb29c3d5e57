"""A NetCDF file that grows by one time at a time, and is whole between two of them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5netcdf
import xarray as xr

from benard.errors import InputError
from benard.storage import replacing


@contextmanager
def _opened(path: Path) -> Iterator[h5netcdf.File]:
    try:
        with h5netcdf.File(path, "r+") as file:
            yield file
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"Cannot write {path}: {error}. Check its free space, and that no program has it open."
        ) from error


def put(path: Path, index: int, frame: xr.Dataset) -> None:
    """Make `frame`, whose dimension t has one value, the file's last time, at this index."""
    if not index:
        with replacing(path) as scratch:
            chunks = {name: {"chunksizes": array.shape} for name, array in frame.items() if array.ndim > 1}
            frame.to_netcdf(scratch, engine="h5netcdf", unlimited_dims=["t"], encoding=chunks)
        return
    with _opened(path) as file:
        if file.dimensions["t"].size < index:
            raise InputError(f"{path} holds fewer times than its restart file expects. Start again with --overwrite.")
        file.resize_dimension("t", index + 1)
        for name, array in frame.variables.items():
            if "t" in array.dims:
                file[name][index] = array.values[0]


def annotate(path: Path, attributes: Mapping[str, Any]) -> None:
    with _opened(path) as file:
        file.attrs.update(attributes)
