"""Carrying out a plan of tiles: fit or pack each tile, blend them into one model, and judge that."""

import logging
import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from benard.compression.moments import FieldMoments, data_moments, error_moments
from benard.compression.packing import Packing
from benard.diagnostics import merging
from benard.diagnostics.maps import stitch_tiles
from benard.diagnostics.statistics import flow_statistics
from benard.diagnostics.statistics_errors import statistics_deviations
from benard.diagnostics.summary import Summary
from benard.errors import InputError
from benard.io import outputs
from benard.io.stored.schema import Checkpoint, FitRecord
from benard.models.fitted import FittedModel
from benard.models.tiled import Tiled
from benard.physics.fields import TIME
from benard.runs import other_variables
from benard.runs.executor import Executor, check_time, executing
from benard.runs.folder import HISTORY, MODEL, OTHER_VARIABLES, RunFolder
from benard.runs.model_file import open_model, read_model, tile_files, write_model
from benard.runs.options import FitOptions
from benard.runs.pool import Pool, Task, worker_pool
from benard.runs.results import ScratchPath, read_summary, write_results
from benard.runs.run import Run
from benard.runs.tile import Tile
from benard.runs.tiling import Tiling
from benard.tiles import seams
from benard.tiles.gauge import with_common_gauge
from benard.tiles.layout import TileBox
from benard.units import kind_of

logger = logging.getLogger(__name__)

FIRST_SWEEP = 0.35
"""The fraction of the budget in which tiles are fitted alone."""

LEAST_SECONDS = 10.0
"""A tile takes about this long to compile and to judge in its first sweep."""

CLOSING_SECONDS = 3.0
CLOSING_SECONDS_PER_TILE = 0.5
"""Kept back from the time budget, to blend the tiles and to judge the whole."""


@dataclass(frozen=True, eq=False)
class FinishedTiles:
    """The tiles' boxes and runs, and how they were made."""

    boxes: list[TileBox]
    runs: list[Run]
    packing: Packing | None
    fitted: bool
    """Whether the tiles were fitted to the equations, as opposed to packed straight from their data."""
    first_disagreement: dict[str, float] = field(default_factory=dict)
    """How far neighbours disagreed about each field before they had exchanged any values."""


def fit_tiles(folder: RunFolder, tiling: Tiling, record: FitRecord, options: FitOptions) -> None:
    """Fit or pack the tiles, and publish their blend."""
    earlier = tiling.earlier
    plan = Checkpoint(record=record, tile_counts=tiling.counts, earlier=earlier.windows if earlier else None)
    with worker_pool(options.workers, options.scheduler) as pool:
        began = options.clock()
        packing = _plan_packing(tiling, pool) if tiling.case.training.tolerance else None
        fitted = not packing or (packing.needs_fit and tiling.case.training.physics)
        boxes = tiling.boxes(fitted)
        judging_seconds = 2 * (options.clock() - began)  # About twice as long as reading the data took.
        deadline = options.deadline - CLOSING_SECONDS - judging_seconds - CLOSING_SECONDS_PER_TILE * len(boxes)
        if fitted and len(boxes) > 1:
            remedy = "more memory under [training], or --model mlp"
            # The first sweep gets only its fraction of the time, and that must suffice for each tile.
            check_time(options, pool, len(boxes), LEAST_SECONDS / FIRST_SWEEP, "tiles", remedy)

        with executing(folder, plan, options, pool) as executor:
            if fitted:
                tiles = _fit_in_sweeps(executor, tiling, record, boxes, packing, deadline)
            else:
                tiles = _pack_without_fit(executor, tiling, boxes, packing, deadline)
            with folder.publishing() as scratch_path:
                _write_run(scratch_path, tiling, tiles, record, options)


def _plan_packing(tiling: Tiling, pool: Pool) -> Packing:
    """Read all data once, for each field's spread and to see whether it fills a grid.

    Packing compresses each field to the case's tolerance. A field that does not fill a grid must be fitted first.
    """
    training = tiling.case.training
    assert training.tolerance
    calls = (
        partial(data_moments, tiling.data.within(box), box, tiling.fields, tiling.extra_variables, tiling.up)
        for box in tiling.boxes(fitted=False)
    )
    # The tiles are summed in their own order, so that the result does not depend on which worker ends first.
    moments = FieldMoments.sum_by_field(tile_moments for _, tile_moments in sorted(pool.results(calls)))
    for name in [name for name in moments if not moments[name].fills_grid]:
        if name in tiling.fields and not training.physics:
            outside_masks = " once the masks are applied" if tiling.data.masks else ""
            raise InputError(
                f"{name} does not fill a grid{outside_masks}, so it needs the equations. Remove physics = false."
            )
        if name in tiling.extra_variables:
            if tiling.earlier:
                raise InputError(f"{name} does not cover the new window, and the run holds it. Give it everywhere.")
            del moments[name]  # It is copied instead.

    packing = Packing(training.tolerance, moments, tiling.up, frozenset(moments) - set(tiling.fields))
    logger.info("Packing %s to a tolerance of %g%%.", ", ".join(moments), 100 * training.tolerance)
    for name in moments if training.physics else ():
        if not moments[name].fills_grid:
            logger.info("%s does not fill a grid, so it needs a fit.", name)
        elif packing.is_coarse_in_time(name):
            logger.info("The snapshots of %s are far apart, so a fit fills in between them.", name)
    return packing


def _pack_without_fit(
    executor: Executor, tiling: Tiling, boxes: list[TileBox], packing: Packing | None, deadline: float
) -> FinishedTiles:
    def make_task(index: int) -> Task:
        return Tile(tiling.data.within(boxes[index]), boxes[index], tiling.case, packing=packing)

    logger.info("The data are packed as they are, without a fit.")
    runs = executor.run_parts("tile", len(boxes), make_task, deadline, share_time=False)
    return FinishedTiles(boxes, runs, packing, fitted=False)


def _fit_in_sweeps(
    executor: Executor,
    tiling: Tiling,
    record: FitRecord,
    boxes: list[TileBox],
    packing: Packing | None,
    deadline: float,
) -> FinishedTiles:
    """Fit each tile alone, and then again with its neighbours' fields at its open faces as further data."""
    options, count = executor.options, len(boxes)

    def make_task(index: int, budget_fraction: float, **settings: Any) -> Tile:
        steps = math.ceil(budget_fraction * record.steps) if record.steps else None
        return Tile(
            tiling.data.within(boxes[index]),
            boxes[index],
            tiling.case,
            record=record.model_copy(update={"steps": steps}),
            equations=options.equations,
            borrowed_fields=frozenset(tiling.fields) - tiling.measured_fields,
            noise=tiling.noise,
            progress=options.progress and count == 1 and not executor.pool.client,
            clock=options.clock,
            **settings,
        )

    if count == 1:
        only_sweep = partial(make_task, budget_fraction=1.0, packing=packing)
        runs = executor.run_parts("tile", 1, only_sweep, deadline, share_time=True)
        return FinishedTiles(boxes, runs, packing, fitted=True)

    logger.info("Each tile is fitted alone, for %.0f%% of the budget.", 100 * FIRST_SWEEP)
    share_time = not record.steps
    first_deadline = options.clock() + FIRST_SWEEP * (deadline - options.clock())
    first_sweep = partial(make_task, budget_fraction=FIRST_SWEEP)
    drafts = executor.run_parts("draft", count, first_sweep, first_deadline, share_time)
    draft = _blend(tiling, FinishedTiles(boxes, drafts, None, fitted=True))
    assert isinstance(draft.model, Tiled)
    disagreement = seams.disagreement(draft.model, tiling.fields, tiling.solids, tiling.up)

    def second_sweep(index: int) -> Task:
        from_neighbours = list(seams.values_from_neighbours(draft, boxes[index], tiling.data.lines, tiling.fields))
        start = read_model(drafts[index].model_path)
        return make_task(index, 1 - FIRST_SWEEP, packing=packing, from_neighbours=from_neighbours, start=start)

    worst_pct = 100 * max(disagreement.values())
    logger.info("Neighbours differ by up to %.3g%%. Each tile is now fitted to their values too.", worst_pct)
    runs = executor.run_parts("tile", count, second_sweep, deadline, share_time)
    return FinishedTiles(boxes, runs, packing, fitted=True, first_disagreement=disagreement)


def _blend(tiling: Tiling, tiles: FinishedTiles) -> FittedModel:
    """Join the tiles into one model, after any earlier windows of time, and align their levels of pressure."""
    data, files = tiling.data, tile_files([run.model_path for run in tiles.runs])
    model = Tiled.over(data.axes, np.array([box.blend_zones for box in tiles.boxes]), files)
    if tiling.earlier:
        model = tiling.earlier.followed_by(model)
    if tiles.fitted:
        new_tiles = range(len(model.files) - len(files), len(model.files))
        # A tile is `gauged` if neither data nor a wall fix the level of its pressure, so that it may be shifted.
        free = [index for index in new_tiles if model.tile(index).gauged]
        model = with_common_gauge(model, data.lines.get(TIME, np.zeros(1)), new_tiles, free)
    extra_variables = sorted(tiles.packing.extra_variables) if tiles.packing else []
    field_units = {name: other_variables.unit_of(name, tiling.sources) for name in extra_variables if not kind_of(name)}
    return FittedModel(
        model, tiling.case.tables(), False, tiling.flow, tiling.solids, data.units, field_units=field_units
    )


def _write_run(
    scratch_path: ScratchPath, tiling: Tiling, tiles: FinishedTiles, record: FitRecord, options: FitOptions
) -> None:
    """Write the model, and judge it as it was stored."""
    model_path = scratch_path(MODEL)
    earlier_tiles = tiling.earlier.windows.tiles if tiling.earlier else 0
    write_model(_blend(tiling, tiles), model_path)
    with open_model(model_path) as whole:
        assert isinstance(whole.model, Tiled)
        summary = _judge(tiling, tiles, whole, earlier_tiles, model_path.stat().st_size)
        history, diagnostics = None, None
        if tiles.fitted:
            history = max(tiles.runs, key=_largest_estimated_error).text(HISTORY)
            maps = {index: run.diagnostics for index, run in enumerate(tiles.runs, earlier_tiles)}
            diagnostics = stitch_tiles(whole.model, maps, whole.units)
    if tiles.packing:
        names = other_variables.unread_names(tiling.sources, tiles.packing.moments)
        if names:
            logger.info("Copying %s without loss, since only real numbers on the grid are packed.", ", ".join(names))
        for number, dataset in enumerate(other_variables.exact_copies(tiling.sources, names), 1):
            label = f"tile{earlier_tiles + 1}-{number}" if earlier_tiles else number
            outputs.write(dataset, scratch_path(OTHER_VARIABLES.format(label)))
        summary = merging.with_copies(summary, names, OTHER_VARIABLES.format("*"))
    write_results(scratch_path, Checkpoint(record=record, final=True), options, summary, history, diagnostics)


def _largest_estimated_error(run: Run) -> float:
    return max(math.inf if error is None else error for error in read_summary(run).estimated_error_pct.values())


def _judge(tiling: Tiling, tiles: FinishedTiles, whole: FittedModel, earlier_tiles: int, file_size: int) -> Summary:
    """The tiles' summaries as one, with what only the whole shows: its seams, its packing and its statistics.

    `whole` is the blended model, whose first `earlier_tiles` tiles belong to earlier windows of time. `file_size` is
    that of its file, in bytes.
    """
    assert isinstance(whole.model, Tiled)
    earlier = tiling.earlier.summary if tiling.earlier else None
    summary = merging.merge_tiles([read_summary(run) for run in tiles.runs], earlier, earlier_tiles)
    if tiles.fitted and len(whole.model.files) > 1:
        disagreement = seams.disagreement(whole.model, tiling.fields, tiling.solids, tiling.up)
        summary = merging.with_seams(summary, tiles.first_disagreement, disagreement)
    if tiles.packing:
        moments = _moments_with_errors(tiling, tiles, tiles.packing, whole)
        summary = merging.with_packing(summary, tiles.packing.tolerance, moments, file_size, earlier)
    if set(tiling.fields) >= set(tiling.flow.carried_fields(tiling.data.axis_names)):
        summary = summary.updated(**dict(flow_statistics(whole)), std=statistics_deviations(whole))
    return summary


def _moments_with_errors(
    tiling: Tiling, tiles: FinishedTiles, packing: Packing, whole: FittedModel
) -> dict[str, FieldMoments]:
    """The data's moments, with the stored model's errors at every value."""
    moments = dict(packing.moments)
    for name in moments:
        if tiles.fitted and packing.is_coarse_in_time(name):  # A fit has filled in, so its own estimate holds.
            moments[name] = replace(moments[name], squared_interpolation_errors=0.0)
    errors = [error_moments(whole, tiling.data.within(box), box, list(moments)) for box in tiles.boxes]
    return FieldMoments.sum_by_field([moments, *errors])
