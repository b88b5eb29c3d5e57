"""A description of what was understood of some data, and of what a fit would still ask for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from benard.io import files, notes
from benard.physics.fields import TIME, VARIABLES
from benard.units import KINDS, kind_of, stated_unit


def describe(datasets: Sequence[xr.Dataset]) -> pd.DataFrame:
    """A row for each variable of each source. The attribute "notes" says what is missing, masked or assumed."""
    rows = {}
    for number, data in enumerate(datasets, 1):
        for name in sorted(map(str, data.variables), key=_usual_order):
            rows[number, name] = _describe_variable(name, data[name])
    description = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["source", "name"])
    description.attrs["notes"] = [*missing_for_fit(datasets), *notes.sentences(datasets)]
    return description


def missing_for_fit(datasets: Sequence[xr.Dataset]) -> list[str]:
    """A sentence for each thing that a fit would ask for, with the option that supplies it."""
    sentences: list[str] = []
    for data in datasets:
        sentences += files.lacks(data)
        without_unit = ", ".join(name for name in KINDS if name in data.variables and not stated_unit(data[name]))
        if without_unit:
            sentences.append(f"{without_unit}: no unit is stated. For a real fluid, give --units, such as length=mm.")
        if TIME not in data.variables and "frame" not in data.variables:
            sentences.append("There are no times, so a fit needs --steady.")
    return list(dict.fromkeys(sentences))


def _usual_order(name: str) -> tuple[int, str]:
    """A sort key that puts coordinates first, then fields, then all else. x_face stands beside x, and u_std by u."""
    known = list(VARIABLES)
    if not kind_of(name):
        return len(known), name
    return known.index(name if name in known else name[0]), name


def _describe_variable(name: str, array: xr.DataArray) -> dict[str, Any]:
    """A variable's row of the description. "values" counts known values, and for a coordinate only distinct ones."""
    if kind_of(name) in ("time", "length") or name in ("frame", "track"):
        role = "coordinate"
    else:
        role = "field" if kind_of(name) else "other"
    values = array.values.ravel()
    known = values[~pd.isna(values)]
    has_numbers = len(known) > 0 and known.dtype.kind in "fiu"
    return {
        "role": role,
        "unit": stated_unit(array),
        "min": float(known.min()) if has_numbers else np.nan,
        "max": float(known.max()) if has_numbers else np.nan,
        "values": len(pd.unique(known)) if role == "coordinate" else len(known),
        "unknown_pct": 100 * (1 - len(known) / max(len(values), 1)),
    }
