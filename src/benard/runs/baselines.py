"""A run's scores beside those of the best simple interpolation of its own data."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from benard.config.case import load_case
from benard.diagnostics import metrics
from benard.diagnostics.interpolation import Frames, best_interpolation, with_level_of
from benard.errors import InputError
from benard.io import series
from benard.io.files import Sources
from benard.memory import require_memory
from benard.models.fitted import FittedModel
from benard.observations.coordinates import aligned, locate
from benard.observations.tracks import with_velocities
from benard.physics.fields import TIME, spatial
from benard.physics.pressure import has_gauge
from benard.physics.shapes import in_fluid
from benard.problem.model_units import is_buoyancy, with_temperature
from benard.problem.solids import shape_of
from benard.runs.comparison import Comparison, compare, regression_scores
from benard.runs.fingerprint import fingerprint_of
from benard.runs.folder import CHECKPOINT, MODEL, read_checkpoint
from benard.runs.inputs import FitInput, read_inputs
from benard.runs.queries import read_fields_like_run_data
from benard.runs.run import Run

logger = logging.getLogger(__name__)

BYTES_PER_VALUE = 160
"""The working memory for each value of one field, in the data or in the reference."""


def score_with_baselines(run: Run, truth: Sources, data: Sources | None, extrapolate: bool) -> pd.DataFrame:
    """The metrics of each field, of the linear regression, and of the interpolation of the run's data.

    `data` stand in for those that the run records. A fault in them is an error, whereas a fault in the recorded ones
    only costs the rows of the interpolation.
    """
    fitted = run.fitted
    sources = None if data is None else read_fields_like_run_data(fitted, data, "the data")
    comparison = compare(fitted, truth, extrapolate)
    tables = [metrics.score_table(*comparison), regression_scores(comparison.reference)]
    if parameters := [axis.name for axis in fitted.normalization.axes if axis.parameter]:
        logger.warning("Interpolation is not scored, since the model has %s as an input.", ", ".join(parameters))
    elif sources is not None:
        tables.append(_interpolation_scores(fitted, comparison, sources))
    else:
        try:
            tables.append(_interpolation_scores(fitted, comparison, _recorded_data(run)))
        except InputError as error:
            logger.warning("Interpolation is not scored. %s", error)
    return pd.concat([table for table in tables if len(table)]).rename_axis("field")


def _recorded_data(run: Run) -> list[xr.Dataset]:
    """The files that the run's checkpoint names, read as the fit read them, if they still hold the same values."""
    fix = "Name the data that were fitted with --data."
    # A model file under another name was copied, so a checkpoint beside it may be another run's.
    has_checkpoint = run.model_path.name == MODEL and run.has(CHECKPOINT)
    record = read_checkpoint(run.path / CHECKPOINT).record if has_checkpoint else None
    if not record or not record.data:
        raise InputError(f"The run records no data files. {fix}")
    if record.append:
        raise InputError(f"The run records the data of its last window of time alone. {fix}")
    for path in record.data:
        if not Path(path).exists():
            raise InputError(f"The run's data {path} are gone. {fix}")
    try:
        case, sources = read_inputs(FitInput(record.data, record.case))
    except InputError as error:
        raise InputError(f"The run's data can no longer be read. {error} {fix}") from error
    if record.fingerprint and record.fingerprint.data != fingerprint_of(case, sources, ()).data:
        raise InputError(f"The run's data files have changed since the fit, or were not all of its data. {fix}")
    return sources


def _interpolation_scores(fitted: FittedModel, comparison: Comparison, sources: Sequence[xr.Dataset]) -> pd.DataFrame:
    """Two rows for each field that both the data and the reference hold: the model's, and the interpolation's."""
    prediction, reference = comparison
    axes = fitted.normalization.axis_names
    fields = [name for name in fitted.normalization.fields if name in reference]
    count = max(reference[name].size + sum(data[name].size for data in sources if name in data) for name in fields)
    require_memory(BYTES_PER_VALUE * count, f"A baseline from {count:,} values", "Give fewer times")
    datasets = [_as_fitted(fitted, data) for data in series.loaded(sources)]
    points, dims = locate(fitted.units.dataset_to_model(reference[list(axes)]), axes)
    all_points = _as_rows(points.take(np.arange(points.size)).columns, axes)

    observed = [name for name in fields if any(name in data and data[name].count() for data in datasets)]
    if not observed:
        logger.warning("Interpolation is not scored, since the data hold none of %s.", ", ".join(fields))
    rows = {}
    for name in observed:
        ours, truth = (aligned(side[name], points, dims).ravel() for side in (prediction, reference))
        frames, free_level = _frames(fitted, datasets, name), has_gauge(name)
        best = best_interpolation(frames, all_points, truth, free_level) if frames else None
        if not best:
            logger.warning("Interpolation is not scored for %s, since its data are too few in space and time.", name)
            continue
        ours, truth = ours[best.rows], truth[best.rows]
        if free_level:
            ours = with_level_of(truth, ours, all_points[best.rows, 0])
        label = "withheld" if best.withheld else "observed"
        logger.info("The model and the interpolation of %s are scored at %d %s points.", name, len(truth), label)
        rows[f"{name} ({label})"] = metrics.measures(ours, truth)
        rows[f"{name} ({label}, {best.method})"] = metrics.measures(best.values, truth)
    return pd.DataFrame(rows).T


def _as_fitted(fitted: FittedModel, data: xr.Dataset) -> xr.Dataset:
    """A dataset as the fit saw it: in model units, and with the velocities of tracks that hold only positions."""
    if "fluid" in fitted.case and is_buoyancy(data):
        data = with_temperature(data, fitted.case["fluid"])
    data = fitted.units.dataset_to_model(data)
    return with_velocities(data, fitted.normalization.periods) if fitted.flow else data


def _frames(fitted: FittedModel, datasets: Sequence[xr.Dataset], name: str) -> Frames | None:
    """A field's values outside solids and masks, if there are any. They are in the run's unit, as scores are."""
    axes, space = fitted.normalization.axis_names, spatial(fitted.normalization.axis_names)
    masks = load_case({"mask": fitted.case.get("mask")}).mask or ()
    hidden = [*fitted.solids, *(shape_of(table, space, "A mask") for table in masks)]
    all_points, all_values = [], []
    for data in (data for data in datasets if name in data):
        points, dims = locate(data, axes)
        values = aligned(data[name], points, dims)
        is_used = ~np.isnan(values + sum(points.mesh)) & in_fluid(hidden, dict(zip(axes, points.mesh)), np)
        all_points.append(_as_rows(points.take(np.flatnonzero(is_used)).columns, axes))
        all_values.append(fitted.units.from_model(name, values[is_used].astype(float)))
    periods = [fitted.normalization.periods.get(axis, 0.0) for axis in space]
    values = np.concatenate(all_values)
    return Frames(np.concatenate(all_points), values, periods) if values.size else None


def _as_rows(columns: Sequence[np.ndarray], axes: Sequence[str]) -> np.ndarray:
    """Points as rows that begin with the time, which is zero for a steady flow."""
    return np.column_stack(columns if TIME in axes else (np.zeros(len(columns[0])), *columns))
