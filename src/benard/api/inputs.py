"""From the arguments of `fit` to datasets and a complete case."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from benard.equations.base import Equation
from benard.errors import InputError
from benard.formats import files, netcdf, series
from benard.problem.case import NEEDED_KEYS, Case, DataTable, load_case
from benard.problem.layout import with_names
from benard.problem.quantities import in_core_units
from benard.units import Units, stated

IN_MEMORY = 1e8
"""The most bytes of gridded data that are read before it is known whether they need tiles."""


@dataclass(frozen=True, eq=False)
class Inputs:
    """The user's case with all that flags and files add to it; and the case and the data in the core's units."""

    given: Case
    case: Case
    datasets: list[xr.Dataset]
    units: Units


@dataclass(frozen=True, eq=False)
class Order:
    """What `fit` was asked for, apart from the data and the case. Times are on the clock of `time.monotonic`."""

    out: Path
    settings: dict[str, Any]
    equations: Sequence[Equation]
    started: float
    deadline: float
    resume: bool
    progress: bool
    workers: int | None
    scheduler: str | None

    def say(self, text: str) -> None:
        if self.progress:
            print(text, file=sys.stderr)


def converted(given: Case, parts: Sequence[xr.Dataset]) -> Inputs:
    large = sum(part.nbytes for part in parts) > IN_MEMORY
    return Inputs(given, *in_core_units(given, series.loaded(parts) if large else parts))


def described(
    sources: Sequence[files.Source], case: Any, flags: Mapping[str, Any], **training: Any
) -> tuple[Case, list[xr.Dataset]]:
    """The whole case, and the data, which stay on disk if they are large.

    Flags come first, then the case, then the files' attributes. A flag sets a key of [data] or of [equation].
    """
    reading = {key: value for key, value in flags.items() if key in DataTable.model_fields}
    given = load_case(case).updated("data", **reading).updated("training", **training)
    given = given.updated("equation", **{key: value for key, value in flags.items() if key not in reading})
    given = _with_logs(given, Path(case).parent if isinstance(case, str | Path) else Path())
    datasets = [part for data in series.read_all(sources, given.data, IN_MEMORY) for part in netcdf.unstaggered(data)]
    for data in datasets:
        for lack in files.lacks(data.drop_vars("frame", errors="ignore") if given.equation.steady else data):
            raise InputError(lack)
    return given if given.fluid else _with_attributes(given, datasets, named=case is not None), datasets


def _with_attributes(case: Case, sources: Sequence[xr.Dataset], named: bool) -> Case:
    table = case.equation
    known = {key: {_plain(data.attrs[key]) for data in sources if key in data.attrs} for key in ("Ra", "viscosity")}
    if not named and table.Ra is None and (table.viscosity or (known["viscosity"] and not known["Ra"])):
        case = case.updated("equation", name="navier-stokes")
    for key in NEEDED_KEYS[case.equation.name]:
        values = {_plain(data.attrs[key]) for data in sources if key in data.attrs}
        if key == "Ra" and table.Ra is None and len(runs := {ra for data in sources for ra in rayleighs(data)}) > 1:
            case = case.updated("equation", Ra={"range": [min(runs), max(runs)]})
            continue
        if getattr(table, key) is None and len(values) > 1:
            raise InputError(f"The data files disagree about {key}: {sorted(map(str, values))}. Pass --{key}.")
        if getattr(table, key) is None and values:
            case = case.updated("equation", **{key: values.pop()})
    return case


def rayleighs(data: xr.Dataset) -> list[float]:
    """The values of Ra that a source states, as a variable or as an attribute."""
    values = np.ravel(with_names(data, ["Ra"]).get("Ra", []))
    return np.unique(values[np.isfinite(values)]).astype(float).tolist() if values.dtype.kind in "fiu" else []


def _plain(attribute: Any) -> Any:
    return np.asarray(attribute).item() if np.size(attribute) == 1 else str(attribute)


def _with_logs(case: Case, folder: Path) -> Case:
    """A wall's log file becomes part of the case, so that the run does not depend on it."""
    tables = case.tables()
    for wall in (*tables["boundary"].values(), *(solid["wall"] for solid in tables.get("solid", ()))):
        for field, value in wall.items():
            if isinstance(value, Mapping) and "file" in value and set(value) <= {"file", "column"}:
                path, names = folder / str(value["file"]), {field: str(value["column"])} if "column" in value else {}
                (log,) = series.read_all([path], case.data.model_copy(update={"names": names}))
                if not {"t", field} <= set(log.variables) or log[field].dims != log["t"].dims or log["t"].ndim != 1:
                    raise InputError(f"{path} needs a column of times, and one of {field}. Name that with column = ...")
                log = log[["t", field]].dropna(log["t"].dims[0])
                wall[field] = {
                    key: [f"{x!r} {stated(log[name])}" if stated(log[name]) else x for x in log[name].values.tolist()]
                    for key, name in (("t", "t"), ("values", field))
                }
    return load_case(tables)


def listed(data: Any) -> list[files.Source]:
    return [] if data is None else list(data) if isinstance(data, list | tuple) else [data]
