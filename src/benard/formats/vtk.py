"""VTK files, ParaView's time series and OpenFOAM cases, through PyVista."""

from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import xarray as xr

from benard.errors import InputError
from benard.formats.names import VECTORS, components, meaning
from benard.problem.case import DataTable
from benard.storage import replacing
from benard.units import CORE, KINDS

SUFFIXES = (".vtk", ".vtu", ".vtr", ".vts", ".vti", ".vtp", ".pvd", ".foam")


def library() -> Any:
    try:
        import pyvista
    except ImportError as error:
        raise InputError('VTK and OpenFOAM files need PyVista. In a clone, run: pip install ".[vtk]"') from error
    return pyvista


def read(path: Path, options: DataTable) -> xr.Dataset:
    pyvista, foam, frames = library(), path.suffix.lower() == ".foam", []
    # VTK reports a damaged file as an event, and goes on with what it has.
    with pyvista.VtkErrorCatcher(raise_errors=False, send_to_logging=False) as caught:
        try:
            reader = pyvista.get_reader(path)
            for time in getattr(reader, "time_values", None) or [None]:
                if time is not None:
                    reader.set_active_time_value(time)
                mesh = reader.read()
                if isinstance(mesh, pyvista.MultiBlock):
                    mesh = mesh["internalMesh"] if foam else mesh[0] if len(mesh) == 1 else mesh.combine()
                frame = _frame(mesh, options, foam)
                frames.append(frame if time is None else frame.assign(t=("point", np.full(frame.sizes["point"], time))))
        except (OSError, RuntimeError, KeyError, ValueError, IndexError, ElementTree.ParseError) as error:
            raise InputError(f"{path} or a file that it names is missing or damaged ({error}).") from error
    if caught.error_events or not all(frame.sizes["point"] for frame in frames):
        raise InputError(f"{path} or a file that it names is empty or damaged. Copy or export it again.")
    data = xr.concat(frames, "point")
    for name in (name for name in data if foam and name in KINDS):
        data[name].attrs["units"] = (
            "K" if name == "T" else _foam_pressure(path) if name == "p" else CORE[KINDS[str(name)]]
        )
    return data


def _foam_pressure(path: Path) -> str:
    """OpenFOAM has SI units, but its incompressible solvers divide the pressure by the density."""
    first = next(path.parent.glob("[0-9]*/p"), None)
    return "Pa" if first and b"[1 -1 -2" in first.read_bytes()[:3000].replace(b"[ ", b"[") else CORE["pressure"]


def _frame(mesh: Any, options: DataTable, foam: bool) -> xr.Dataset:
    """The values at the points, or at the cells' centres where those are the ones that were computed."""
    at_points = any(meaning(name, options.names)[0] or name.lower() in VECTORS for name in mesh.point_data)
    cells = options.at == "cells" if options.at else foam or (bool(mesh.cell_data) and not at_points)
    columns = dict(zip("xyz", np.array((mesh.cell_centers() if cells else mesh).points, float).reshape(-1, 3).T))
    for name, array in (mesh.cell_data if cells else mesh.point_data).items():
        if array.ndim == 1:
            columns[name] = np.array(array)
        elif array.shape[1] <= 3:
            columns |= components(name, np.array(array), "xyz"[: array.shape[1]], options.names)
    return xr.Dataset({name: ("point", column) for name, column in columns.items()})


def write(data: xr.Dataset, path: Path) -> None:
    """A .pvd, and beside it a folder of its name with a file for each time. The velocity is one vector."""
    pyvista, root = library(), ElementTree.Element("VTKFile", type="Collection", version="0.1")
    collection = ElementTree.SubElement(root, "Collection")
    gridded = all(data[axis].dims in ((), (axis,)) for axis in "txyz" if axis in data.variables)
    if not gridded:
        names = [*data.coords, *data.data_vars]
        data = xr.Dataset(
            {n: ("point", a.values.ravel()) for n, a in zip(names, xr.broadcast(*(data[n] for n in names)))}
        )
    times = np.atleast_1d(data["t"]) if "t" in data.variables else np.zeros(1)
    for number, time in enumerate(np.unique(times)):
        frame = data.isel({data["t"].dims[0]: np.flatnonzero(times == time)}) if len(times) > 1 else data
        places = [
            np.atleast_1d(frame[axis]).astype(float) if axis in frame.variables else np.zeros(1) for axis in "xyz"
        ]
        mesh = (
            pyvista.RectilinearGrid(*places) if gridded else pyvista.PolyData(np.stack(np.broadcast_arrays(*places), 1))
        )
        order = [axis for axis in "zyx" if axis in frame.dims]
        values = {
            str(name): array.transpose(..., *order).values.ravel()
            for name, array in frame.items()
            if name not in tuple("txyz")
        }
        values = {name: array for name, array in values.items() if len(array) == mesh.n_points}
        if {"u", "v", "w"} & set(values):
            values["velocity"] = np.stack([values.pop(name, np.zeros(mesh.n_points, np.float32)) for name in "uvw"], 1)
        mesh.point_data.update(values)
        name = f"{path.stem}/{number:05d}.{'vtr' if gridded else 'vtp'}"
        with replacing(path.parent / name) as scratch:
            mesh.save(scratch)
        ElementTree.SubElement(collection, "DataSet", timestep=repr(float(time)), part="0", file=name)
    with replacing(path) as scratch:
        ElementTree.ElementTree(root).write(scratch, "utf-8", xml_declaration=True)
