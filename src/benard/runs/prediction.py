"""Evaluating a model's fields and derived quantities at the points of a query."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from benard.config.case import FLOW_KEYS
from benard.diagnostics.ensemble import ensemble_deviation
from benard.diagnostics.error_bars import ErrorBars, require_error_bars
from benard.diagnostics.quantities import Quantity, quantities
from benard.errors import InputError, suggestion
from benard.io import outputs
from benard.io.files import Sources
from benard.io.text import table
from benard.memory import require_memory
from benard.models.fitted import FittedModel
from benard.models.points import Points
from benard.models.ranges import EDGE_TOLERANCE, check_range
from benard.observations.coordinates import locate, with_names
from benard.physics.fields import COORDINATES
from benard.physics.record import Fields, Request, requests_of
from benard.physics.shapes import in_fluid
from benard.runs.queries import read_query
from benard.units import DEVIATION

CHUNK = 400_000
"""The most points that are evaluated at once."""

MOST_VALUES = 2_000_000_000
"""The most values in one prediction."""

WORKSPACE_BYTES = 16
"""The working memory for each point of a chunk, and each coordinate, value or derivative there."""

LARGE_OFFSET = 100
"""A field whose offset is so many times its variation would lose two of single precision's seven digits."""

LAST_AXIS_PREFERENCE = 4
"""Chunks may be so many times longer along the last axis, because long rows are faster to copy."""


def predict_like(
    fitted: FittedModel,
    like: Sources | Mapping[str, Any],
    names: Sequence[str],
    extrapolate: bool = False,
    out: str | Path | None = None,
    std: bool = False,
) -> xr.Dataset | pd.DataFrame:
    """Evaluate the named quantities at the points of `like`, and write them to `out` if it is given."""
    if isinstance(like, Mapping) and not isinstance(like, xr.Dataset):
        like = xr.Dataset(coords=like)
    prediction = evaluate_at(
        fitted, read_query(fitted, like), names, extrapolate, std or bool(fitted.other_members), out
    )
    if out is not None:
        outputs.write(prediction, Path(out))
    if isinstance(like, pd.DataFrame):
        return table.to_frame(prediction).set_axis(like.index)
    return prediction


def requested_names(
    fitted: FittedModel, fields: Sequence[str] | None, derivatives: bool, vorticity: bool, flux: bool
) -> list[str]:
    """The quantities that the options of `predict` ask for.

    If the model has no vorticity or no flux, the plain word is listed, so that the evaluation refuses it by name.
    """
    normalization, available = fitted.normalization, quantities(fitted)
    names = list(fields or normalization.fields)
    if derivatives:
        own_fields = [name for name in names if name in normalization.fields]
        names += [f"d{name}_d{axis}" for name in own_fields for axis in normalization.axis_names]
    if vorticity:
        names += [name for name in available if name.startswith("vorticity")] or ["vorticity"]
    if flux:
        names += [name for name in available if "flux" in name] or ["flux"]
    return list(dict.fromkeys(names))


def evaluate_at(
    fitted: FittedModel,
    query: xr.Dataset,
    names: Sequence[str],
    extrapolate: bool,
    with_std: bool = False,
    out: str | Path | None = None,
) -> xr.Dataset:
    """The named quantities at the points of a query, in the user's units. They are NaN inside a solid.

    An ensemble gives its mean. `with_std` adds the standard deviations. `out` is the file that the caller
    will write the result to, which counts toward the memory that is needed.
    """
    normalization = fitted.normalization
    axes, wanted = normalization.axis_names, _quantities_named(fitted, names)
    query = with_names(query, [axis.name for axis in normalization.axes if axis.parameter])
    coordinates = query[[name for name in axes if name in query.variables]]
    points, dims = locate(fitted.units.dataset_to_model(coordinates), axes)

    result_names = list(names)
    if with_std:
        require_error_bars(fitted)
        result_names += [name + DEVIATION for name in names]
    if not 0 < points.size * len(result_names) <= MOST_VALUES:
        raise InputError(
            f"The query has {points.size:,} points. Ask for at least one, and at most {MOST_VALUES:,} values."
        )
    check_range(normalization, points, extrapolate, "Stay inside it, or pass --extrapolate", fitted.units)
    requests = sorted({request for quantity in wanted.values() for request in requests_of(quantity.value, axes)})
    _check_memory(fitted, points, result_names, len(requests), out)

    values: dict[str, np.ndarray] = {name: np.empty(points.shape, _precision(fitted, name)) for name in result_names}
    error_bars = [ErrorBars(member, names) for member in fitted.members if with_std and member.model.error_count]
    for index, chunk in _chunks(points):
        posteriors = [own.at(chunk) for own in error_bars]
        for name, by_member in _member_values(fitted, wanted, requests, chunk):
            values[name][index] = np.mean(by_member, 0) if fitted.other_members else by_member[0]
            if with_std:
                values[name + DEVIATION][index] = _deviation(fitted, name, by_member, [own[name] for own in posteriors])
    return _as_dataset(fitted, wanted, values, query, dims)


def _deviation(fitted: FittedModel, name: str, by_member: Sequence[Any], posteriors: Sequence[Any]) -> np.ndarray:
    """The RMS of the members' own standard deviations, or their scatter where that is larger or all there is."""
    deviation = np.sqrt(np.mean(np.square(posteriors), 0)) if posteriors else 0.0
    if fitted.other_members:
        shared_error = fitted.units.from_model(name, fitted.shared_errors.get(name, 0.0), difference=True)
        deviation = np.fmax(deviation, np.hypot(ensemble_deviation(by_member), shared_error))
    return np.where(np.isnan(by_member[0]), np.nan, deviation)


def _quantities_named(fitted: FittedModel, names: Sequence[str]) -> dict[str, Quantity]:
    available = quantities(fitted)
    for name in names:
        if name not in available:
            plain = name.removesuffix(DEVIATION)
            advice = f"Ask for {plain}, and add --std." if plain in available else suggestion(name, available)
            raise InputError(f"The model has no '{name}'. {advice}")
    return {name: available[name] for name in names}


def _check_memory(
    fitted: FittedModel, points: Points, names: Sequence[str], request_count: int, out: str | Path | None
) -> None:
    """The result must fit beside the workspace of one chunk, and later beside the writer's."""
    axis_count = len(fitted.normalization.axis_names)
    value_sizes = [np.dtype(_precision(fitted, name)).itemsize for name in names]
    workspace = WORKSPACE_BYTES * min(points.size, CHUNK) * (request_count * len(fitted.members) + axis_count)
    writing = 0 if out is None else outputs.bytes_to_write(Path(out), points.size, value_sizes, axis_count)
    require_memory(
        points.size * sum(value_sizes) + max(workspace, writing),
        f"A result of {len(names)} quantities at {points.size:,} points",
        "Ask for fewer points, times or fields",
    )


def _member_values(
    fitted: FittedModel, wanted: Mapping[str, Quantity], requests: list[Request], points: Points
) -> Iterator[tuple[str, list[Any]]]:
    """Each quantity's name, and its values according to each member of the ensemble. A single fit has one member."""
    at = dict(zip(fitted.normalization.axis_names, points.mesh))
    records = [Fields(member.evaluate(requests, points).__getitem__, at) for member in fitted.members]
    is_fluid = in_fluid(fitted.solids, at, np, EDGE_TOLERANCE * fitted.normalization.length)
    for name, quantity in wanted.items():
        by_member = [quantity.to_user_units(quantity.value(record)) for record in records]
        if fitted.solids:
            by_member = [np.where(is_fluid, values, np.nan) for values in by_member]
        yield name, by_member


def _as_dataset(
    fitted: FittedModel,
    wanted: Mapping[str, Quantity],
    values: Mapping[str, np.ndarray],
    query: xr.Dataset,
    dims: Sequence[Any],
) -> xr.Dataset:
    """The values with their units, the query's coordinates, and the numbers of the flow as attributes."""
    units = {name: quantity.unit for name, quantity in wanted.items()}
    for name, quantity in wanted.items():
        # A standard deviation is a difference: that of a temperature in degrees Celsius is in kelvin.
        units[name + DEVIATION] = fitted.units.label(name, difference=True).get("units", quantity.unit)
    shape = [query.sizes[dim] for dim in dims]
    variables = {}
    for name, array in values.items():
        variables[name] = dims, array.reshape(shape), {"units": units[name]} if units[name] else {}

    coordinates = {}
    for name in map(str, query.variables):
        if name in (*fitted.normalization.axis_names, *COORDINATES) and set(query[name].dims) <= set(dims):
            coordinates[name] = query[name].dims, query[name].values, fitted.units.label(name) | query[name].attrs
    equation = fitted.case["equation"]
    attributes = {key: fitted.parameters.get(key, value) for key, value in equation.items() if key in FLOW_KEYS}

    # The query's own order of dimensions is that of its fields, or else that of its coordinates.
    field_orders = (field.dims for field in query.data_vars.values() if set(field.dims) == set(dims))
    order = next(field_orders, tuple(query.dims))
    return xr.Dataset(variables, coordinates, attributes).transpose(*order, missing_dims="ignore")


def _precision(fitted: FittedModel, name: str) -> type:
    """The model's own precision, unless a field's offset would use up its digits."""
    if fitted.model.kind == "layers":
        return np.float64
    scale = fitted.normalization.scales.get(name)
    if not scale:
        return np.float32
    # The last term is the offset of the user's unit, such as that of kelvin from degrees Celsius.
    offset = abs(scale.offset) + sum(map(abs, scale.slope.values())) + abs(fitted.units.to_model(name, 0.0))
    return np.float64 if offset > LARGE_OFFSET * scale.size else np.float32


def _chunks(points: Points) -> Iterator[tuple[tuple[slice, ...], Points]]:
    """Blocks of at most `CHUNK` points with their indices, made by halving the longest side again and again.

    So the workspace does not grow with the query, and a block is compact enough to meet few tiles.
    """
    pending = [tuple(slice(0, size) for size in points.shape)]
    while pending:
        index = pending.pop()
        sizes = [span.stop - span.start for span in index]
        if math.prod(sizes) <= CHUNK:
            # A grid has one span for each column. The columns of a table all share the one span of rows.
            columns = tuple(column[span] for column, span in zip(points.columns, itertools.cycle(index)))
            yield index, Points(columns, points.gridded)
            continue
        axis = int(np.argmax([*sizes[:-1], sizes[-1] / LAST_AXIS_PREFERENCE]))
        middle = index[axis].start + sizes[axis] // 2
        for half in (slice(middle, index[axis].stop), slice(index[axis].start, middle)):
            pending.append((*index[:axis], half, *index[axis + 1 :]))
