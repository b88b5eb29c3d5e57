"""From the arguments of `fit` to datasets and a complete case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from benard.errors import InputError
from benard.formats import files, netcdf, series
from benard.problem.case import NEEDED_KEYS, Case, DataTable, load_case
from benard.problem.quantities import in_core_units
from benard.units import Units, stated


@dataclass(frozen=True, eq=False)
class Inputs:
    """The user's case with all that flags and files add to it; and the case and the data in the core's units."""

    given: Case
    case: Case
    datasets: list[xr.Dataset]
    units: Units


def prepared(sources: Sequence[files.Source], case: Any, flags: Mapping[str, Any], **training: Any) -> Inputs:
    """Flags come first, then the case, then the files' attributes. A flag sets a key of [data] or of [equation]."""
    reading = {key: value for key, value in flags.items() if key in DataTable.model_fields}
    given = load_case(case).updated("data", **reading).updated("training", **training)
    given = given.updated("equation", **{key: value for key, value in flags.items() if key not in reading})
    given = _with_logs(given, Path(case).parent if isinstance(case, str | Path) else Path())
    datasets = [part for data in series.read_all(sources, given.data) for part in netcdf.unstaggered(data)]
    for data in datasets:
        for lack in files.lacks(data.drop_vars("frame", errors="ignore") if given.equation.steady else data):
            raise InputError(lack)
    given = given if given.fluid else _with_attributes(given, datasets, named=case is not None)
    return Inputs(given, *in_core_units(given, datasets))


def _with_attributes(case: Case, sources: Sequence[xr.Dataset], named: bool) -> Case:
    table = case.equation
    known = {key: {_plain(data.attrs[key]) for data in sources if key in data.attrs} for key in ("Ra", "viscosity")}
    if not named and table.Ra is None and (table.viscosity or (known["viscosity"] and not known["Ra"])):
        case = case.updated("equation", name="navier-stokes")
    for key in NEEDED_KEYS[case.equation.name]:
        values = {_plain(data.attrs[key]) for data in sources if key in data.attrs}
        if getattr(table, key) is None and len(values) > 1:
            raise InputError(f"The data files disagree about {key}: {sorted(map(str, values))}. Pass --{key}.")
        if getattr(table, key) is None and values:
            case = case.updated("equation", **{key: values.pop()})
    return case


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
