"""A model beside a reference at the reference's points, and the scores that follow from that."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from benard.diagnostics import metrics
from benard.errors import InputError
from benard.io.files import Sources
from benard.memory import require_memory
from benard.models.fitted import FittedModel
from benard.models.normalization import ROUNDING
from benard.observations.coordinates import aligned, locate
from benard.observations.tracks import with_velocities
from benard.physics.fields import FIELDS, TEMPERATURE, TIME, VELOCITY
from benard.physics.pressure import has_gauge, without_gauge
from benard.runs.prediction import evaluate_at
from benard.runs.queries import as_rows, in_run_units, read_fields_like_run_data

logger = logging.getLogger(__name__)

DOUBLE_BYTES = 8
SCRATCH_ARRAYS = 8
"""The arrays that the pressure's gauge and the metrics need, beside the two sides of a comparison."""


class Comparison(NamedTuple):
    """A prediction and its reference, at the same points and in the same units."""

    prediction: xr.Dataset
    reference: xr.Dataset


def score_against(
    fitted: FittedModel, truth: Sources, baseline: bool = False, extrapolate: bool = False
) -> pd.DataFrame:
    """The metrics of each field, and with `baseline` those of a linear regression too."""
    prediction, reference = compare(fitted, truth, extrapolate)
    scores = metrics.score_table(prediction, reference)
    return pd.concat([scores, regression_scores(reference)]) if baseline else scores


def regression_scores(reference: xr.Dataset) -> pd.DataFrame:
    """The rows such as "u (linear)", for the regression of each other field on the coordinates and any T."""
    if TEMPERATURE in reference:
        has_temperature = reference[TEMPERATURE].notnull()
        apart = [str(name) for name, values in reference.items() if not (values.notnull() & has_temperature).any()]
        if apart:
            logger.warning("The regression leaves out %s, at whose points the reference lacks T.", ", ".join(apart))
        reference = reference.drop_vars(apart)
    if not set(reference) - {TEMPERATURE}:
        return pd.DataFrame()
    return metrics.score_table(*metrics.linear_baseline(reference)).rename(lambda name: f"{name} (linear)")


def compare(fitted: FittedModel, truth: Sources, extrapolate: bool = False) -> Comparison:
    """Evaluate a model at the points of a reference.

    Several grids or tables become one table, with NaN in its gaps. Both pressures lose their mean at each time, and
    in a buoyant flow both sides gain the dynamic pressure.
    """
    references = list(_read_references(fitted, truth))
    if not references:
        fields = ", ".join(fitted.normalization.fields)
        raise InputError(f"The reference has no values of {fields}. Give a file that holds some.")
    _check_memory(fitted, references)
    comparisons = [_compare_part(fitted, data, names, extrapolate) for data, names in references]
    if len(comparisons) == 1:
        return _in_one_gauge(fitted, comparisons[0])
    prediction = _as_one_table(fitted, [part.prediction for part in comparisons])
    reference = _as_one_table(fitted, [part.reference for part in comparisons])
    return _in_one_gauge(fitted, Comparison(prediction, reference))


def _in_one_gauge(fitted: FittedModel, comparison: Comparison) -> Comparison:
    """Subtract from each side's pressure its mean at each time, over the points where the reference has a value.

    In a buoyant flow, both sides also gain the dynamic pressure.
    """
    prediction, reference = comparison
    for name in filter(has_gauge, list(map(str, reference))):
        is_known, at = reference[name].notnull().values, {}
        if TIME in fitted.normalization.axis_names:
            at[TIME] = reference[TIME].variable.set_dims(reference[name].dims).values
        for side in (prediction, reference):
            side[name] = side[name].copy(data=without_gauge(name, np.where(is_known, side[name].values, np.nan), at))
        if fitted.up:
            prediction = metrics.with_dynamic_pressure(prediction, reference, fitted.up)
            reference = metrics.with_dynamic_pressure(reference, reference, fitted.up)
    return Comparison(prediction, reference)


def _read_references(fitted: FittedModel, truth: Sources) -> Iterator[tuple[xr.Dataset, list[str]]]:
    """Each grid or table of a reference, with the names of the model's fields that it has values of."""
    for data in read_fields_like_run_data(fitted, truth, "the reference"):
        if fitted.flow and TIME in fitted.normalization.axis_names:
            data = _with_track_velocities(fitted, data)
        names = [name for name in fitted.normalization.fields if name in data and data[name].count()]
        if names:
            yield _without_gaps(fitted, data, names), names


def _with_track_velocities(fitted: FittedModel, data: xr.Dataset) -> xr.Dataset:
    """Tracks without velocities get them from their positions, as in a fit. Other data stay as they are."""
    other_fields = [name for name in FIELDS if name in data and name not in VELOCITY.values()]
    positions = fitted.units.dataset_to_model(data.drop_vars(other_fields))
    tracks = with_velocities(positions, fitted.normalization.periods)
    if tracks is positions:
        return data
    names = [name for name in VELOCITY.values() if name in tracks]
    return data.assign(
        {name: (tracks[name].dims, fitted.units.from_model(name, tracks[name].values)) for name in names}
    )


def _without_gaps(fitted: FittedModel, data: xr.Dataset, names: list[str]) -> xr.Dataset:
    """If any coordinate is NaN, reduce the data to a table of the points at which a named field has a value.

    This drops the rows of a particle that is out of view, for example. Other data stay as they are.
    """
    axes = fitted.normalization.axis_names
    points, dims = locate(data, axes)
    if not any(np.isnan(column).any() for column in points.columns):
        return data
    has_value = np.any([~np.isnan(aligned(data[name], points, dims)) for name in names], axis=0)
    rows = np.flatnonzero(has_value)
    columns = dict(zip(axes, points.take(rows).columns))
    columns |= {name: aligned(data[name], points, dims).flat[rows] for name in names}
    return xr.Dataset({name: ("point", column, data[name].attrs) for name, column in columns.items()})


def _check_memory(fitted: FittedModel, references: list[tuple[xr.Dataset, list[str]]]) -> None:
    point_count = sum(data[names[0]].size for data, names in references)
    columns_per_side = len({name for _, names in references for name in names})
    if len(references) > 1:
        # The parts lie beside the table that they are joined into, and both have columns of coordinates.
        columns_per_side = 2 * (columns_per_side + len(fitted.normalization.axis_names))
    needed = DOUBLE_BYTES * point_count * (2 * columns_per_side + SCRATCH_ARRAYS)
    require_memory(needed, f"A comparison at {point_count:,} points", "Give fewer of the reference's times")


def _compare_part(fitted: FittedModel, data: xr.Dataset, names: list[str], extrapolate: bool) -> Comparison:
    """The comparison on one grid or table. A reference's values inside a solid do not count."""
    points, dims = locate(data, fitted.normalization.axis_names)
    true_fields = in_run_units(fitted, data, names)
    prediction = evaluate_at(fitted, data, names, extrapolate).transpose(*dims).astype(float)
    true_values = {}
    for name in names:
        values = aligned(true_fields[name], points, dims).reshape(prediction[name].shape).astype(float)
        if fitted.solids:
            values[np.isnan(prediction[name].values)] = np.nan
        true_values[name] = values
    return Comparison(prediction, prediction.copy(data=true_values))


def _as_one_table(fitted: FittedModel, parts: list[xr.Dataset]) -> xr.Dataset:
    """Join grids and tables into one table of the model's fields, with NaN where a part lacks a field."""
    axes = fitted.normalization.axis_names
    tables = [as_rows(in_run_units(fitted, part, [*axes, *map(str, part)])) for part in parts]
    whole = xr.concat(tables, "point").set_coords(axes)
    if TIME in axes:
        # Files of different precision give one time slightly different values, and it must have one pressure gauge.
        tolerance = ROUNDING * fitted.units.from_model(
            TIME, fitted.normalization.axis(TIME).half_width, difference=True
        )
        whole[TIME] = whole[TIME].copy(data=_merge_close(whole[TIME].values, tolerance))
    return whole[[name for name in fitted.normalization.fields if name in whole]]


def _merge_close(times: np.ndarray, tolerance: float | np.ndarray) -> np.ndarray:
    """Replace each group of times that lie within the tolerance of their neighbours by its earliest."""
    distinct, index = np.unique(times, return_inverse=True)
    starts_group = np.r_[True, np.diff(distinct) > tolerance]
    group = np.cumsum(starts_group) - 1
    return distinct[starts_group][group[index]]
