"""A model's fields and derivatives at the points of a file, a dataset or a table."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from benard.api.run import Run, opened
from benard.equations.record import SPACE, VELOCITY, Array, Fields, requests_of
from benard.equations.transport import Transport
from benard.errors import InputError, suggestion
from benard.formats import files, table
from benard.models.fitted import Fitted
from benard.models.frame import ROUNDING, Frame
from benard.models.points import Points
from benard.problem.case import FLOW_KEYS, TRANSPORT, load_case
from benard.problem.coefficients import symbols_of
from benard.problem.layout import locate, with_names

Quantity = Callable[[Fields], Array]

CHUNK = 400_000
LARGEST = 2_000_000_000
"""The most values in one prediction."""


def predict(
    run: Run | str | Path,
    like: files.Source | Mapping[str, Any],
    out: str | Path | None = None,
    *,
    fields: Sequence[str] | None = None,
    derivatives: bool = False,
    vorticity: bool = False,
    flux: bool = False,
    extrapolate: bool = False,
) -> xr.Dataset | pd.DataFrame:
    """Evaluate a run at the coordinates of `like`, in their order. A DataFrame in gives a DataFrame out.

    `like` may also be a dictionary of grid lines, such as `{"t": 3.0, "x": xs, "z": zs}`. `fields` picks results by
    name, such as "T", "dT_dz" or "vorticity_y". `derivatives` adds every first derivative, by parameters too.
    `flux` adds the flux of the reaction-advection-diffusion equation, and at points on a wall its outward part.
    """
    fitted = opened(run).fitted
    if out is not None:
        files.check_writable(Path(out), like)
    known = quantities(fitted)
    names = list(fields or fitted.frame.fields)
    if derivatives:
        names += [f"d{name}_d{axis}" for name in names if name in fitted.frame.fields for axis in fitted.frame.names]
    if vorticity:
        names += [name for name in known if name.startswith("vorticity")] or ["vorticity"]
    if flux:
        names += [name for name in known if "flux" in name] or ["flux"]
    for name in names:
        if name not in known:
            raise InputError(f"The model has no '{name}'. {suggestion(name, known)}")
    if isinstance(like, Mapping) and not isinstance(like, xr.Dataset):
        like = xr.Dataset(coords=like)
    query = files.read(like)
    result = evaluated(fitted, query, {name: known[name] for name in names}, extrapolate)
    if out is not None:
        files.write(result, Path(out))
    return table.to_frame(result).set_axis(like.index) if isinstance(like, pd.DataFrame) else result


def quantities(fitted: Fitted) -> dict[str, Quantity]:
    """All that can be asked of a model, by name."""
    frame = fitted.frame

    def derivative(name: str, *axes: str) -> Quantity:
        return lambda f: f.d(name, *axes)

    def curl(a: str, b: str) -> Quantity:
        return lambda f: f.d(VELOCITY[b], a) - f.d(VELOCITY[a], b)

    found = {name: derivative(name) for name in frame.fields}
    found |= {f"d{name}_d{axis}": derivative(name, axis) for name in frame.fields for axis in frame.names}
    for normal, a, b in ("xyz", "yzx", "zxy"):
        if {a, b} <= set(frame.names) and {VELOCITY[a], VELOCITY[b]} <= set(frame.fields):
            found[f"vorticity_{normal}"] = curl(a, b)
    if fitted.case["equation"]["name"] == TRANSPORT:
        symbols = symbols_of(load_case(fitted.case), [name for name in frame.names if name in SPACE])
        if transport := symbols.transport(frame.names):
            found |= {f"flux_{axis}": partial(transport.flux, axis) for axis in transport.a}
            found["wall_flux"] = partial(_outward, frame, transport)
    return found


def _outward(frame: Frame, transport: Transport, f: Fields) -> Array:
    """The flux out through the wall that a point lies on. It is NaN off the walls, and in a corner."""
    axes = [frame.axis(name) for name in transport.a]
    sides = [(not axis.periodic) * (1 * (f[axis.name] == axis.high) - (f[axis.name] == axis.low)) for axis in axes]
    outward = sum(side * transport.flux(axis.name, f) for side, axis in zip(sides, axes))
    return np.where(sum(map(abs, sides)) == 1, outward, np.nan)


def evaluated(fitted: Fitted, query: xr.Dataset, wanted: Mapping[str, Quantity], extrapolate: bool) -> xr.Dataset:
    axes = fitted.frame.names
    query = with_names(query, [axis.name for axis in fitted.frame.axes if axis.parameter])
    points, dims = locate(query, axes)
    if not 0 < points.size * len(wanted) <= LARGEST:
        raise InputError(f"The query has {points.size:,} points. Ask for at least one, and at most {LARGEST:,} values.")
    check_range(fitted.frame, points, extrapolate, "Stay inside it, or pass --extrapolate")
    requests = sorted({request for quantity in wanted.values() for request in requests_of(quantity, axes)})
    values: dict[str, np.ndarray] = {name: np.empty(points.shape, _precision(fitted, name)) for name in wanted}
    for index, part in _chunks(points):
        record = Fields(fitted.evaluate(requests, part).__getitem__, dict(zip(axes, part.mesh)))
        for name, quantity in wanted.items():
            values[name][index] = quantity(record)
    shape = [query.sizes[dim] for dim in dims]
    labels = [
        str(name)
        for name, array in query.variables.items()
        if name in (*axes, "t", *SPACE) and set(array.dims) <= set(dims)
    ]
    result = xr.Dataset(
        {name: (dims, array.reshape(shape)) for name, array in values.items()},
        {name: (query[name].dims, query[name].values, query[name].attrs) for name in labels},
        {key: value for key, value in fitted.case["equation"].items() if key in FLOW_KEYS},
    )
    # The query's own order of dimensions: that of its fields, or else of its coordinates.
    order = next((a.dims for a in query.data_vars.values() if set(a.dims) == set(dims)), tuple(query.dims))
    return result.transpose(*order, missing_dims="ignore")


def _precision(fitted: Fitted, name: str) -> type:
    """The model's own precision, unless a field's offset would use up its digits."""
    scale = fitted.frame.scales.get(name)
    offset = abs(scale.offset) + sum(map(abs, scale.slope.values())) if scale else 0.0
    return np.float64 if fitted.model.kind == "layers" or (scale and offset > 100 * scale.size) else np.float32


def check_range(frame: Frame, points: Points, extrapolate: bool, fix: str) -> None:
    for axis, column in zip(frame.axes, points.columns):
        low, high = column.min(), column.max()
        if np.isnan(low):
            raise InputError(f"The query has a point with no {axis.name}. Give every point its coordinates.")
        if axis.log and low <= 0:
            raise InputError(
                f"The query has {axis.name} = {low:g}, but the model knows only its logarithm. Keep it above 0."
            )
        if not (extrapolate or axis.periodic) and np.abs(axis.to_unit([low, high])).max() > 1 + 4 * ROUNDING:
            raise InputError(
                f"The query has {axis.name} from {low:.10g} to {high:.10g}, outside the fitted range "
                f"[{axis.low:.10g}, {axis.high:.10g}]. {fix}."
            )


def _chunks(points: Points) -> Iterator[tuple[tuple[slice, ...], Points]]:
    """Blocks of about `CHUNK` points, so that working memory does not grow with the query."""
    cuts = []
    for axis, size in enumerate(points.shape):
        step = max(CHUNK // math.prod(points.shape[axis + 1 :]), 1)
        cuts.append([slice(start, start + step) for start in range(0, size, step)])
    for index in itertools.product(*cuts):
        parts = index if points.gridded else index * len(points.columns)
        yield index, Points(tuple(column[part] for column, part in zip(points.columns, parts)), points.gridded)
