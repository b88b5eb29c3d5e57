"""Queries: datasets whose coordinates are the points at which a model is to be evaluated."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from benard.config.case import DataTable
from benard.errors import InputError
from benard.io import series
from benard.io.arrays import netcdf
from benard.io.files import Sources, as_list, lacks
from benard.io.loading import read_whole
from benard.memory import require_memory
from benard.models.fitted import FittedModel
from benard.observations.coordinates import locate, numbers, with_names
from benard.physics.fields import TIME
from benard.runs.inputs import IN_MEMORY
from benard.units import stated_unit

COPIES_TO_JOIN = 3
"""Joining several files holds their values up to three times."""


def read_query(fitted: FittedModel, like: Sources) -> xr.Dataset:
    """The points of some sources: one grid if they share it, and otherwise one table."""
    parts, axes = read_like_run_data(fitted, like), fitted.normalization.axis_names
    if len(parts) == 1:
        return parts[0]
    for part in parts:
        locate(part, axes)  # Its error names a coordinate that is missing.
    tables = [as_rows(in_run_units(fitted, part, axes)) for part in parts]
    return xr.concat(tables, "point").set_coords(axes)


def grid_query(fitted: FittedModel, unit_lines: Mapping[str, np.ndarray]) -> xr.Dataset:
    """A query for a grid in the user's units, given its nodes along some axes.

    `unit_lines` holds those nodes by axis, scaled so that the box runs from -1 to 1. Every other axis becomes a scalar
    coordinate at the middle of its range.
    """
    normalization, units = fitted.normalization, fitted.units
    middle = np.zeros(())
    lines = normalization.coordinates_at([unit_lines.get(name, middle) for name in normalization.axis_names])
    coordinates = {}
    for name, line in lines.items():
        dims = (name,) if np.ndim(line) else ()
        coordinates[name] = dims, units.from_model(name, line), units.label(name)
    return xr.Dataset(coords=coordinates)


def read_like_run_data(fitted: FittedModel, sources: Sources) -> list[xr.Dataset]:
    """Read files, folders or datasets with the same names, units and calibration as the run's own data."""
    options, sources = DataTable(**fitted.case.get("data", {})), as_list(sources)
    if not sources:
        raise InputError("The list of files is empty. Give at least one.")
    is_folder = isinstance(sources[0], str | Path) and Path(sources[0]).is_dir()
    if len(sources) == 1 and not is_folder:
        parts = [read_whole(sources[0], options)]
    else:
        parts = series.read_all(sources, options, IN_MEMORY, require_names=False)
        size = sum(part.nbytes for part in parts)
        if size > IN_MEMORY:
            require_memory(COPIES_TO_JOIN * size, "Reading and joining these files", "Give fewer at a time")
            parts = series.loaded(parts)
    parameters = [axis.name for axis in fitted.normalization.axes if axis.parameter]
    return [with_names(part, parameters) for part in parts]


def read_fields_like_run_data(fitted: FittedModel, sources: Sources, label: str) -> list[xr.Dataset]:
    """The same for values of fields, with each field on a grid or table of its own if they are staggered.

    `label` says in an error what the sources are.
    """
    parts, is_steady = read_like_run_data(fitted, sources), TIME not in fitted.normalization.axis_names
    for part in parts:
        # A steady model needs no time between the frames.
        for fault in lacks(part.drop_vars("frame", errors="ignore") if is_steady else part):
            raise InputError(f"The run's case does not say enough about {label}. {fault} `benard convert` takes that.")
    return [data for part in parts for data in netcdf.unstaggered(part)]


def in_run_units(fitted: FittedModel, data: xr.Dataset, names: Sequence[str]) -> xr.Dataset:
    """The named variables alone, in the units of the run's results."""
    units, variables = fitted.units, {}
    for name in names:
        values, unit, label = numbers(data[name]), stated_unit(data[name]), units.label(name)
        if unit and unit != label.get("units"):
            values = units.from_model(name, units.to_model(name, values, unit))
        variables[name] = data[name].dims, values, label
    return xr.Dataset(variables)


def as_rows(data: xr.Dataset) -> xr.Dataset:
    """A dataset as a table, in which every variable has a value for each point."""
    sizes = dict(data.sizes)
    columns = {}
    for name, variable in data.variables.items():
        columns[name] = "point", variable.set_dims(sizes).values.ravel(), variable.attrs
    return xr.Dataset(columns)
