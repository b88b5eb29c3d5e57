"""The HDF5 layouts of Dedalus and of The Well."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from benard.errors import InputError
from benard.formats import netcdf
from benard.formats.names import components, meaning
from benard.problem.case import DataTable


class _Stored(BackendArray):
    """An array in a file, which is opened for each read. So it can be sent to another process."""

    def __init__(self, array: h5py.Dataset) -> None:
        self.path, self.name = Path(array.file.filename).resolve(), array.name
        self.shape, self.dtype = array.shape, array.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        with h5py.File(self.path) as file:
            support = indexing.IndexingSupport.OUTER_1VECTOR
            return indexing.explicit_indexing_adapter(key, self.shape, support, file[self.name].__getitem__)


def _unread(array: h5py.Dataset, dims: list[str]) -> xr.Variable:
    return xr.Variable(dims, indexing.LazilyIndexedArray(_Stored(array)))


def opened(path: Path, options: DataTable) -> xr.Dataset:
    try:
        with h5py.File(path) as file:
            layout = _dedalus if "tasks" in file else _well if "t0_fields" in file else None
            data = layout(file, options) if layout else netcdf.opened(path)
    except (OSError, KeyError, IndexError, RuntimeError) as error:
        raise InputError(f"{path} is truncated, damaged or not HDF5 ({error}). Copy or export it again.") from error
    if layout and "buoyancy" in data and not any(meaning(str(name), options.names)[0] == "T" for name in data):
        return data.rename(buoyancy="T").assign_attrs(note="Its buoyancy is taken as T, as in the freefall scaling.")
    return data


def _dedalus(file: h5py.File, options: DataTable) -> xr.Dataset:
    """Each task on the whole grid. Tasks with other scales have other nodes, and get axes of their own."""
    lines: dict[str, np.ndarray] = {"t": file["scales/sim_time"][:]}
    found: dict[str, Any] = {}
    for name, task in file["tasks"].items():
        axes = [dim for dim in task.dims if dim.label in ("x", "y", "z")]
        rank = task.ndim - 1 - len(task.attrs["constant"])
        if (
            len(axes) < len(task.attrs["constant"])
            or task.attrs["constant"].any()
            or not task.attrs["grid_space"].all()
        ):
            continue
        dims = ["t"]
        for dim in axes:
            nodes = dim[0][:].ravel()
            labels = (dim.label, *(f"{dim.label}_{i}" for i in range(2, len(file["tasks"]) + 2)))
            dims.append(next(label for label in labels if np.array_equal(lines.setdefault(label, nodes), nodes)))
        if rank == 1:
            vector = _unread(task, ["t", "component", *dims[1:]])
            found |= components(name, vector, [dim.label for dim in axes], options.names, 1)
        elif not rank:
            found[name] = _unread(task, dims)
    return xr.Dataset(found, lines)


def _well(file: h5py.File, options: DataTable) -> xr.Dataset:
    axes = [name for name in "xyz" if name in file["dimensions"]]
    fields = {name: array for group in ("t0_fields", "t1_fields") for name, array in file.get(group, {}).items()}
    fields = {name: array for name, array in fields.items() if array.ndim >= 2 + len(axes)}
    count, index = min(map(len, fields.values()), default=0), (options.trajectory or 1) - 1
    if index >= count:
        raise InputError(f"{file.filename} has {count} trajectories. Choose one of them with --trajectory.")
    found: dict[str, xr.Variable] = {}
    for name, array in fields.items():
        vector = array.parent.name.endswith("t1_fields")
        values = _unread(array, ["trajectory", "t", *axes, *["component"] * vector])[index]
        found |= components(name, values, axes, options.names) if vector else {name: values}
    lines = {name[0]: file["dimensions"][name][()] for name in ("time", *axes)}
    scalars = {
        ours: file["scalars"][theirs][()]
        for ours, theirs in (("Ra", "Rayleigh"), ("Pr", "Prandtl"))
        if theirs in file.get("scalars", ())
    }
    notes = (
        {"note": f"Trajectory 1 of {count} was read. Choose with --trajectory."}
        if count > 1 and not options.trajectory
        else {}
    )
    return xr.Dataset(
        found,
        {name: line[index] if line.ndim > 1 else line for name, line in lines.items()},
        {name: float(np.ravel(value)[index % np.size(value)]) for name, value in scalars.items()} | notes,
    )
