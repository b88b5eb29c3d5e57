"""A run's ranked list of places for further probes, in the user's units."""

import math
from itertools import islice
from numbers import Integral

import numpy as np
import xarray as xr

from benard.diagnostics.error_bars import require_error_bars
from benard.diagnostics.error_covariance import FieldErrors
from benard.diagnostics.hidden_profile import pressure_level_is_free, with_hidden_profile
from benard.diagnostics.places import Places
from benard.diagnostics.probe_placement import best_places
from benard.errors import InputError, suggestion
from benard.models.fitted import FittedModel
from benard.physics.pressure import has_gauge
from benard.runs.prediction import evaluate_at
from benard.units import DEVIATION, stated_unit

MOST_PROBES = 200

DEFAULT_NOISE = 0.01
"""A probe's noise, against the field's spread."""


def plan_probes(fitted: FittedModel, count: int, field: str | None, noise: float | None) -> xr.Dataset:
    """A table with a row for each probe. `benard.suggest` describes the options and the columns."""
    _check_options(fitted, count, field, noise)
    require_error_bars(fitted)
    places = Places(fitted)
    if places.fluid.sum() < count:
        raise InputError(f"The solids leave only {places.fluid.sum()} places for a probe. Ask for no more than that.")

    names = [field] if field else [name for name in fitted.normalization.fields if not _has_free_level(fitted, name)]
    errors = max((FieldErrors.of(fitted, name, places) for name in names), key=lambda own: own.error)
    name, noise = errors.name, DEFAULT_NOISE * errors.spread if noise is None else noise
    covariance = with_hidden_profile(fitted, errors)
    chosen, variances = zip(*islice(best_places(covariance, noise, _has_free_level(fitted, name)), count))

    units = fitted.units
    positions = {
        axis: ("rank", units.from_model(axis, column[list(chosen)]), units.label(axis))
        for axis, column in places.coordinates.items()
    }
    columns = {
        name + DEVIATION: _deviation_at(fitted, name, xr.Dataset(coords=positions), places),
        "remaining_error_pct": ("rank", 100 * np.sqrt(variances) / errors.spread),
    }
    plan = xr.Dataset({"rank": np.arange(1, count + 1), **positions, **columns})
    labels = {key: unit for key, column in plan.items() if (unit := stated_unit(column))}
    return plan.assign_attrs(field=name, error_pct=100 * errors.error, units=labels)


def _check_options(fitted: FittedModel, count: int, field: str | None, noise: float | None) -> None:
    if not (isinstance(count, Integral) and 1 <= count <= MOST_PROBES):
        raise InputError(f"Give --probes as a whole number from 1 to {MOST_PROBES}.")
    if noise is not None and not 0 <= noise < math.inf:
        raise InputError("Give --noise from 0, as a standard deviation in the field's unit.")
    fields = fitted.normalization.fields
    if field is not None and field not in fields:
        raise InputError(f"The model has no field '{field}' that a probe could record. {suggestion(field, fields)}")


def _has_free_level(fitted: FittedModel, name: str) -> bool:
    return has_gauge(name) and pressure_level_is_free(fitted)


def _deviation_at(fitted: FittedModel, name: str, positions: xr.Dataset, places: Places) -> xr.Variable:
    """The RMS over time of the standard deviation that `predict` gives at each position."""
    others = [axis.name for axis in places.other_axes]
    lines = {axis: fitted.units.from_model(axis, places.lines[axis]) for axis in others}
    deviation = evaluate_at(fitted, positions.assign_coords(lines), [name], False, with_std=True)[name + DEVIATION]
    return xr.Variable("rank", (deviation.astype(float) ** 2).mean(others).values ** 0.5, deviation.attrs)
