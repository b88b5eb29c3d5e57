"""From the arguments of `fit` to datasets and a complete case."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from benard.errors import InputError
from benard.formats import files
from benard.problem.case import NEEDED_KEYS, Case, load_case

PLAIN_UNITS = ("", "1", "-", "none", "dimensionless", "nondimensional", "non-dimensional")


def resolved(case: Any, sources: Sequence[xr.Dataset], flags: Mapping[str, Any]) -> Case:
    """Flags come first, then the case, then the files' attributes."""
    found = load_case(case).updated("equation", **flags)
    table = found.equation
    stated = {key: {_plain(data.attrs[key]) for data in sources if key in data.attrs} for key in ("Ra", "viscosity")}
    if case is None and table.Ra is None and (table.viscosity or (stated["viscosity"] and not stated["Ra"])):
        found = found.updated("equation", name="navier-stokes")
    for key in NEEDED_KEYS[found.equation.name]:
        values = {_plain(data.attrs[key]) for data in sources if key in data.attrs}
        if getattr(table, key) is None and len(values) > 1:
            raise InputError(f"The data files disagree about {key}: {sorted(map(str, values))}. Pass --{key}.")
        if getattr(table, key) is None and values:
            found = found.updated("equation", **{key: values.pop()})
    if found.equation.name == "boussinesq":
        _refuse_units(sources)
    return found


def _plain(attribute: Any) -> Any:
    return np.asarray(attribute).item() if np.size(attribute) == 1 else str(attribute)


def _refuse_units(sources: Sequence[xr.Dataset]) -> None:
    for data in sources:
        for name in ("t", "x", "y", "z", "u", "v", "w", "p", "T"):
            unit = str(data[name].attrs.get("units", "")) if name in data.variables else ""
            if unit.strip().lower() not in PLAIN_UNITS:
                raise InputError(
                    f"{name} has the unit '{unit}', but equations in Ra and Pr need dimensionless data. "
                    "Scale the data by the cell's height and temperature difference, and remove the attribute 'units'."
                )


def listed(data: Any) -> list[files.Source]:
    return [] if data is None else list(data) if isinstance(data, list | tuple) else [data]
