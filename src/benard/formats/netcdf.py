"""NetCDF files, classic and version 4, and Zarr stores, on plain or staggered grids."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import xarray as xr

from benard.errors import InputError
from benard.units import kind_of

PLACED = re.compile(r"([xyz])(?:C|F|_[cfa]{3}|_face|_cent(?:er|re)|_\d+)")
"""An axis at its cells' centres or faces: Oceananigans' old and new names, and our own."""

CF_NAMES = {"t": "time", "T": "temperature", "p": "pressure"} | {c: f"velocity along {a}" for a, c in zip("xyz", "uvw")}


@contextmanager
def _reading(path: object, kind: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, IndexError, TypeError, RuntimeError) as error:
        cause = str(error).partition("\n")[0] if isinstance(error, OSError) else "its contents are not recognised"
        raise InputError(f"{path} is truncated, damaged or not {kind} ({cause}). Copy or export it again.") from error


def opened(path: Path) -> xr.Dataset:
    """A NetCDF file or a Zarr store, of which only the axes have been read."""
    zarr = path.suffix.lower() == ".zarr"
    if zarr and not find_spec("zarr"):
        raise InputError(f"{path} needs the library for Zarr. Install it with pip install zarr.")
    options: dict[str, Any] = {"engine": "zarr", "consolidated": False} if zarr else {}
    with _reading(path, "Zarr" if zarr else "NetCDF"):
        return xr.open_dataset(path.resolve(), decode_times=False, decode_timedelta=False, cache=False, **options)


def loaded(data: xr.Dataset) -> xr.Dataset:
    """The values in memory."""
    with _reading(data.encoding.get("source", "A data file"), "what its header says"):
        return data.compute()


def read(path: Path) -> xr.Dataset:
    with opened(path) as data:
        return loaded(data)


def with_usual_axes(data: xr.Dataset) -> xr.Dataset:
    """Of the dimensions that fields have along an axis, the centres take its name, and the faces that with _face."""
    used = {str(dim) for array in data.values() if array.ndim > 1 for dim in array.dims} or set(map(str, data.dims))
    for axis in "xyz":
        dims = [dim for dim in used if (found := PLACED.fullmatch(dim)) and found[1] == axis]
        if dims and axis not in data.variables:
            dims.sort(key=lambda dim: (dim[1:].strip("_a").lower().startswith("f"), dim))
            data = data.rename({old: new for old, new in zip(dims, (axis, f"{axis}_face")) if old != new})
    return data


def unstaggered(data: xr.Dataset) -> list[xr.Dataset]:
    """A dataset for each grid that fields lie on, with the axes' plain names."""
    grids: dict[tuple[str, ...], list[Any]] = defaultdict(list)
    for name, array in data.items():
        grids[tuple(str(dim) for dim in array.dims if PLACED.fullmatch(str(dim)))].append(name)
    if not any(grids):
        return [data]
    parts = []
    for dims, names in grids.items():
        part = data[names].drop_dims([dim[0] for dim in dims], errors="ignore")
        if any(map(kind_of, names)):
            parts.append(part.rename({dim: dim[0] for dim in dims}))
    return parts


def write(data: xr.Dataset, path: Path) -> None:
    data = data.drop_encoding().assign_attrs(Conventions="CF-1.11")
    for name, variable in data.variables.items():
        axis = (
            {"axis": str(name)[0].upper()} if name in data.dims and str(name).partition("_")[0] in tuple("txyz") else {}
        )
        variable.attrs = {"long_name": CF_NAMES.get(str(name), str(name).replace("_", " "))} | axis | variable.attrs
    data.to_netcdf(path, engine="h5netcdf", encoding={name: {"_FillValue": None} for name in data.indexes})
