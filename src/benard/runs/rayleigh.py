"""Ra as an input: a run at each value that the data have, and splines in its logarithm between those."""

import logging
import math
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from benard.config.case import Case
from benard.config.values import Range
from benard.diagnostics.merging import merge_rayleigh_runs
from benard.errors import InputError
from benard.io.stored.schema import Checkpoint, FitRecord
from benard.models.basis import interpolation
from benard.models.blend import WHOLE
from benard.models.fitted import FittedModel
from benard.models.normalization import Axis
from benard.models.points import Points
from benard.models.spread import even_grid, spread_of
from benard.models.tiled import Tiled
from benard.observations.coordinates import with_names
from benard.physics.fields import spatial
from benard.problem.flow_from_case import flow_of
from benard.problem.stated_noise import noise_by_field
from benard.runs.executor import check_time, executing
from benard.runs.folder import MODEL, OTHER_VARIABLES, RunFolder
from benard.runs.inputs import FitInput, rayleigh_numbers
from benard.runs.model_file import open_model, tile_files, write_model
from benard.runs.options import FitOptions
from benard.runs.pool import Task, worker_pool
from benard.runs.results import read_summary, write_results
from benard.runs.run import Run

logger = logging.getLogger(__name__)

MOST_RUNS = 200

ROUNDING_OF_RA = 1e-6
"""A file may hold its Ra in single precision."""

LEAST_SECONDS = 5.0
"""A fitted run takes about this long to compile and to judge, however few steps it gets."""

CLOSING_SECONDS = 2.0
"""Kept back from the time budget, to join and judge the runs."""

SourcesByRayleigh = dict[float, list[xr.Dataset]]
FitInFolder = Callable[[Path, FitInput, FitOptions], None]


def sources_by_rayleigh(case: Case, sources: Sequence[xr.Dataset]) -> SourcesByRayleigh:
    """The sources at each Ra, in rising order, if the case makes that an input."""
    if not isinstance(case.equation.Ra, Range):
        return {}
    by_rayleigh: SourcesByRayleigh = {}
    for source in (with_names(source, ["Ra"]) for source in sources):
        values = rayleigh_numbers(source)
        if not values or source["Ra"].ndim > 1 or len(values) > MOST_RUNS or values[0] <= 0:
            raise InputError(f"Each source needs a positive Ra: an attribute, or up to {MOST_RUNS} along a dimension.")
        for value in values:
            rows = np.flatnonzero(source["Ra"].values == value)
            # A dimension of Ra's own is dropped, whereas a table keeps all its rows with this value.
            selected = source.isel({dim: rows[0] if dim == "Ra" else rows for dim in source["Ra"].dims})
            by_rayleigh.setdefault(value, []).append(selected.drop_vars("Ra").assign_attrs(Ra=value))
    low, high = case.equation.Ra.range
    # The data must reach both ends of the range, to within rounding.
    low_enough, high_enough = low * (1 + ROUNDING_OF_RA), high * (1 - ROUNDING_OF_RA)
    if len(by_rayleigh) < 2 or min(by_rayleigh) > low_enough or max(by_rayleigh) < high_enough:
        held = ", ".join(f"{value:g}" for value in sorted(by_rayleigh)) or "none"
        raise InputError(f"Ra from {low:g} to {high:g} needs runs that span it, and the data have {held}. Add some.")
    return dict(sorted(by_rayleigh.items()))


def fit_each_rayleigh(
    folder: RunFolder,
    case: Case,
    sources: SourcesByRayleigh,
    record: FitRecord,
    options: FitOptions,
    fit_in_folder: FitInFolder,
) -> None:
    """Fit each Ra like any other flow, by `fit_in_folder`, and publish the model that interpolates between them."""
    if case.training.ensemble or options.start or options.append:
        raise InputError("A model of several Ra takes no ensemble, --start or --append. Leave it out.")
    values = list(sources)
    logger.info("The model takes Ra as an input, with a run at each of %s.", ", ".join(f"{Ra:g}" for Ra in values))
    # The first argument, `started`, is a placeholder. `_fit_one` sets it when the run begins.
    part_options = FitOptions(
        0.0, steps=record.steps, seed=record.seed, equations=options.equations, clock=options.clock
    )

    def make_task(index: int) -> Task:
        tables = case.updated("equation", Ra=values[index]).tables()
        # The sources have been read, so only their noise is still needed.
        tables["data"] = {"noise": noise_by_field(case, sources[values[index]]) or None}
        return partial(_fit_one, fit_in_folder, FitInput(sources[values[index]], tables), part_options)

    with worker_pool(options.workers, options.scheduler) as pool:
        if not case.training.tolerance:
            check_time(options, pool, len(values), LEAST_SECONDS, "runs", "or fewer values of Ra")
        with executing(folder, Checkpoint(record=record), options, pool) as executor:
            deadline = options.deadline - CLOSING_SECONDS
            runs = executor.run_parts("run", len(values), make_task, deadline, share_time=not record.steps)
            fitted = _join_runs(case, values, runs)
            with folder.publishing() as scratch_path:
                write_model(fitted, scratch_path(MODEL))
                for value, run in zip(values, runs):
                    for number, name in enumerate(RunFolder(run.path).other_variable_files(), 1):
                        shutil.copyfile(run.path / name, scratch_path(OTHER_VARIABLES.format(f"Ra{value!r}-{number}")))
                summaries = {value: read_summary(run) for value, run in zip(values, runs)}
                summary = merge_rayleigh_runs(summaries, _leave_one_out_errors(fitted, values))
                write_results(scratch_path, Checkpoint(record=record, final=True), options, summary)


def _fit_one(fit_in_folder: FitInFolder, given: FitInput, options: FitOptions, out: Path, seconds: float) -> None:
    """The task of one run. It goes on from where it was, if its folder holds a checkpoint."""
    resume = RunFolder(out).can_resume
    limit = max(seconds, 1.0) if seconds < math.inf else None
    fit_in_folder(
        out, given, replace(options, started=options.clock(), seconds=limit, resume=resume, overwrite=not resume)
    )


def _join_runs(case: Case, values: list[float], runs: list[Run]) -> FittedModel:
    """The runs as one model, over the box that they share."""
    normalizations = []
    for run in runs:
        with open_model(run.model_path) as fitted:
            normalizations.append(fitted.normalization)
    with open_model(runs[0].model_path) as first:
        solids, units, field_units = first.solids, first.units, first.field_units
    layouts = {(normalization.axis_names, normalization.outputs) for normalization in normalizations}
    if len(layouts) > 1 or normalizations[0].unknowns:
        raise InputError("The runs need the same axes and variables, and no unknown numbers. Give them so.")
    axes = []
    for ranges in zip(*(normalization.axes for normalization in normalizations)):
        shared = replace(ranges[0], low=max(axis.low for axis in ranges), high=min(axis.high for axis in ranges))
        if shared.low >= shared.high:
            raise InputError(f"The runs share no range of {shared.name}. Shift them onto one, or set steady = true.")
        axes.append(shared)
    # Each run is a tile that covers the whole box, and has its own Ra in the place of a blend zone.
    blend_zones = np.array([[WHOLE] * len(axes) + [(value,) * 4] for value in values])
    rayleigh = Axis("Ra", values[0], values[-1], log=True)
    model = Tiled.over([*axes, rayleigh], blend_zones, tile_files([run.model_path for run in runs]))
    space = spatial(axis.name for axis in axes)
    # With Ra as an unknown number, the coefficients of the flow are powers of it.
    flow = flow_of(case.updated("equation", Ra={"guess": values[0]}), space)
    tables = case.tables()
    del tables["equation"]["Ra"]
    return FittedModel(model, tables, False, flow, solids, units, field_units=field_units)


def _leave_one_out_errors(fitted: FittedModel, values: list[float]) -> dict[str, float]:
    """Each field's estimated error between the runs, against its spread.

    Each inner run is left out in turn, and interpolated from the others. That gap is twice as wide as any real one,
    so half of the worst error is taken.
    """
    *axes, rayleigh = fitted.normalization.axes
    grid, unit_rayleigh = even_grid(axes), rayleigh.to_unit_box(values)
    requests = [(name, ()) for name in fitted.normalization.fields]
    fields = fitted.evaluate(requests, Points((*grid.columns, np.array(values)), gridded=True))
    errors: dict[str, float] = {}
    for inner in range(1, len(values) - 1):
        basis, matrix = interpolation(np.delete(unit_rayleigh, inner))
        # These weights on the runs give the value interpolated from the others, less the left-out run's own.
        error_weights = np.insert(basis.matrix(unit_rayleigh[[inner]]) @ matrix, inner, -1)
        for (name, _), array in fields.items():
            spread = spread_of(name, array[..., inner], grid, fitted.normalization, fitted.up)
            error = np.sqrt(np.mean((array @ error_weights) ** 2)) / spread
            errors[name] = max(errors.get(name, 0.0), float(error) / 2)
    return errors
