"""A fit in tiles, to a tolerance, or of a further window of time."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from time import monotonic
from typing import Any

import numpy as np
import xarray as xr

from benard.analysis.statistics import statistics
from benard.api import run as names
from benard.api.appending import Earlier, earlier_run
from benard.api.inputs import Order
from benard.api.parts import carried_out, close, model_files, planned, stored_plan
from benard.api.run import Run
from benard.api.tile import Tile
from benard.equations.flow import Flow
from benard.equations.record import SPACE, requests_of
from benard.equations.shapes import Shape
from benard.errors import InputError, suggestion
from benard.models.fitted import Fitted
from benard.models.tiled import Tiled
from benard.problem.case import Case
from benard.problem.domain import axis_names, build_axes
from benard.problem.physics import flow_of, unknowns_of
from benard.problem.problem import in_order
from benard.problem.quantities import in_core_units
from benard.problem.solids import solids_of
from benard.tiles import census, judging, layout, seams
from benard.tiles.census import Tally
from benard.tiles.layout import Box
from benard.tiles.packing import Packing
from benard.tiles.pool import Pool, Task
from benard.tiles.store import Store, extent, sampled
from benard.training.budget import memory_within
from benard.training.resolution import RUNTIME_BYTES
from benard.units import DEVIATION

BYTES = {True: 100, False: 400}
"""What a fit needs for each gridded or scattered value, with knots that resolve it."""

PACKED_VALUES = 4e6
"""Of one field in one tile. Larger tiles pack hardly better, and take longer to open."""

FIRST_SWEEP = 0.35
"""The share of the budget in which tiles work alone."""

LEAST_SECONDS = 10.0
CLOSING_SECONDS = 3.0


@dataclass(frozen=True, eq=False)
class Tiling:
    """The case and the flow are in the core's units."""

    store: Store
    case: Case
    flow: Flow
    solids: tuple[Shape, ...]
    fields: list[str]
    counts: dict[str, int]
    fingerprint: int
    earlier: Earlier | None

    @property
    def up(self) -> str | None:
        return self.flow.up if self.flow.buoyancy else None

    def boxes(self, fitted: bool) -> list[Box]:
        found = layout.boxes(self.store.axes, self.store.lines, self.counts, fitted)
        return [self.earlier.followed_by(box) for box in found] if self.earlier else found

    def whole(self, boxes: Sequence[Box], runs: Sequence[Run], gauged: bool) -> Fitted:
        model = Tiled.over(self.store.axes, np.array([box.ramps for box in boxes]), model_files(runs))
        model = self.earlier.before(model) if self.earlier else model
        model = (
            seams.levelled(model, self.store.lines.get("t", np.zeros(1)), len(model.files) - len(runs))
            if gauged
            else model
        )
        return Fitted(model, self.case.tables(), False, self.flow, self.solids, self.store.units)


def tiling_for(given: Case, parts: list[xr.Dataset], order: Order) -> Tiling | None:
    """The tiles that are asked for or that the data need. There are none for a plain fit."""
    settings, plan, append = given.training, stored_plan(order), order.settings.get("append")
    asked = bool(settings.tolerance or settings.tiles or append or plan)
    room = max(memory_within(settings.memory) - RUNTIME_BYTES, 2e8)
    needed = sum(p[name].size * BYTES["point" not in p.dims] for p in parts for name in "uvwpT" if name in p) / room
    possible = parts and given.equation.name in ("boussinesq", "navier-stokes") and not settings.ensemble
    if not asked and (needed <= 1 or order.resume or not possible or settings.model == "mlp" or settings.network_only):
        return None
    if not possible:
        raise InputError(
            "Tiles, --tolerance and --append are for the data of a flow, with no ensemble. Leave them out."
        )

    sample = sampled(parts)
    earlier = earlier_run(order, plan, given, sample) if append else None
    case, _, units = (earlier.case, None, earlier.fitted.units) if earlier else in_core_units(given, sample)
    if unknowns_of(case) or any(
        isinstance(v, dict) and "guess" in v for wall in case.boundary.values() for v in wall.values()
    ):
        if not asked:
            return None
        raise InputError(
            "Tiles, --tolerance and --append take no unknown numbers. Fit those to a part of the data first."
        )
    axes = axis_names(case, sample)
    space = tuple(name for name in axes if name in SPACE)
    flow = flow_of(case, space)
    assert flow
    case, solids = case.updated("equation", dimensions=len(space)), solids_of(case, space, flow.up)
    fields = in_order(
        {n for eq in (*flow.equations(space), *order.equations) for n, _ in requests_of(eq.residual, axes)}
    )
    if not settings.physics and settings.tolerance:
        fields = [name for name in fields if any(name in part for part in parts)]
    wanted = {*axes, *fields, *(name + DEVIATION for name in fields), "track", "particle"}
    parts = [part.drop_vars(set(part.data_vars) - wanted) for part in parts]
    parts = earlier.joined_to(parts, fields) if earlier else parts
    store = Store(parts, build_axes(case, axes, [extent(part, axes, units) for part in parts]), units)
    store = replace(store, axes=earlier.checked(store.axes)) if earlier else store
    if not store.count(fields):
        raise InputError(f"There are no observations: no file has any of {', '.join(fields) or 'the fields'}.")

    free = [name for name in axes if name == "t" or not solids]
    for name in set(settings.tiles or ()) - set(free):
        why = "A cell with solids is tiled in time alone." if name in axes else suggestion(name, axes)
        raise InputError(f"There can be no tiles along {name}. {why}")
    if settings.tolerance:
        needed = max(needed / 2, max(store.count([name]) for name in fields) / PACKED_VALUES)
    counts = layout.counts_for(store.lines, free, needed, layout.MOST_NODES if settings.tolerance else math.inf)
    counts = {str(name): count for name, count in (plan.get("counts") or settings.tiles or counts).items()}
    fingerprint = zlib.crc32(repr((given.tables(), store.axes, [dict(part.sizes) for part in parts])).encode())
    for array in (data[name].values for data in sample for name in fields if name in data):
        fingerprint = zlib.crc32(array.tobytes(), fingerprint)
    shapes = tuple(shape for shape, _ in solids.values())
    return Tiling(store, case, flow, shapes, fields, counts, fingerprint, earlier)


def fit_tiles(tiling: Tiling, order: Order) -> None:
    store, earlier, tolerance = tiling.store, tiling.earlier, tiling.case.training.tolerance
    boxes = tiling.boxes(fitted=not tolerance)
    with planned(order, tiling.fingerprint, {"counts": tiling.counts} | (earlier.notes if earlier else {})) as pool:
        began, packing = monotonic(), None
        if tolerance:
            calls = (partial(census.counted, store.within(box), box, tiling.fields, tiling.up) for box in boxes)
            packing = Packing(tolerance, census.added(*(found for _, found in sorted(pool.results(calls)))), tiling.up)
        fitted = not packing or (packing.needs_fit and tiling.case.training.physics)
        if packing and not fitted and (holed := [name for name, tally in packing.tallies.items() if not tally.filled]):
            raise InputError(f"{holed[0]} does not fill a grid, so it needs the equations. Remove physics = false.")
        boxes = tiling.boxes(fitted)
        deadline = order.deadline - CLOSING_SECONDS - 2 * (monotonic() - began) - 0.2 * len(boxes)
        runs, alone = _sweeps(tiling, order, pool, boxes, packing, deadline) if fitted else ([], {})
        if not fitted:
            runs = carried_out(
                order, pool, "tile", len(boxes),
                lambda i: Tile(store.within(boxes[i]), boxes[i], tiling.case, None, packing), deadline, timed=False,
            )  # fmt: skip
        gauged = fitted and _gauged(tiling)
        tiling.whole(boxes, runs, gauged).save(order.out / names.MODEL)
        _close(tiling, order, boxes, runs, packing, alone, fitted)


def _gauged(tiling: Tiling) -> bool:
    return not (tiling.store.count(["p"]) or any("p" in wall for wall in tiling.case.boundary.values()))


def _sweeps(
    tiling: Tiling, order: Order, pool: Pool, boxes: list[Box], packing: Packing | None, deadline: float
) -> tuple[list[Run], dict[str, float]]:
    """Each tile alone, and again with what its neighbours found. Also returns how far they disagreed at first."""
    store, steps, many = tiling.store, order.settings["steps"], len(boxes) > 1
    least = LEAST_SECONDS * math.ceil(len(boxes) / pool.slots) / FIRST_SWEEP
    if many and not steps and not order.resume and deadline - monotonic() < least:
        raise InputError(
            f"These data take {len(boxes)} tiles, which need a --time of {least + 20 + len(boxes):.0f} or more. "
            "Give that, more --workers, more memory under [training], or --model mlp."
        )
    given = {name for name in tiling.fields if store.count([name])} - (tiling.earlier.lent if tiling.earlier else set())

    def tile(share: float, index: int, **more: Any) -> Tile:
        settings = order.settings | {"steps": steps and math.ceil(share * steps)}
        box, borrowed, shown = (
            boxes[index],
            frozenset(tiling.fields) - given,
            order.progress and not (many or pool.client),
        )
        return Tile(
            store.within(box),
            box,
            tiling.case,
            settings,
            more.pop("packing", None),
            order.equations,
            borrowed=borrowed,
            progress=shown,
            **more,
        )

    if not many:
        return carried_out(order, pool, "tile", 1, partial(tile, 1.0, packing=packing), deadline), {}
    midway = monotonic() + FIRST_SWEEP * (deadline - monotonic())
    drafts = carried_out(order, pool, "draft", len(boxes), partial(tile, FIRST_SWEEP), midway, not steps)
    whole = tiling.whole(boxes, drafts, _gauged(tiling))
    assert isinstance(whole.model, Tiled)

    def again(index: int) -> Task:
        heard, start = (
            list(seams.from_neighbours(whole, boxes[index], store.lines)),
            Run(drafts[index].path).fitted.model,
        )
        return tile(1 - FIRST_SWEEP, index, packing=packing, heard=heard, earlier=start)

    alone = seams.disagreement(whole.model, tiling.solids, tiling.up)
    return carried_out(order, pool, "tile", len(boxes), again, deadline, not steps), alone


def _close(
    tiling: Tiling,
    order: Order,
    boxes: list[Box],
    runs: list[Run],
    packing: Packing | None,
    alone: dict[str, float],
    fitted: bool,
) -> None:
    """Judge the model as it was stored."""
    whole, earlier, summaries = Run(order.out).fitted, tiling.earlier, [run.summary for run in runs]
    assert isinstance(whole.model, Tiled)
    first = len(whole.model.files) - len(runs)
    labelled = {f"Tile {first + i}" if first or len(runs) > 1 else "": s for i, s in enumerate(summaries, 1)}
    summary = judging.gathered(
        ({"": earlier.summary} if earlier else {}) | labelled, [first] * bool(first) + [1] * len(runs)
    )
    if fitted and len(whole.model.files) > 1:
        summary = judging.with_seams(summary, alone, seams.disagreement(whole.model, tiling.solids, tiling.up))
    if packing:
        misses = [census.missed(whole, tiling.store.within(box), box, tiling.fields) for box in boxes]
        # Between snapshots that a fit has filled in, its own estimate holds.
        own = {n: replace(t, between=0.0) if fitted and packing.coarse(n) else t for n, t in packing.tallies.items()}
        sums = {n: Tally(**s) for n, s in earlier.summary["surrogate"]["sums"].items()} if earlier else {}
        size = (order.out / names.MODEL).stat().st_size
        summary = judging.with_tolerance(summary, packing.tolerance, census.added(sums, own, *misses), size)
    stopped = summaries[0].get("stopped", "the tolerance is met") if len(runs) == 1 else "every tile has ended"
    summary |= {"model": "surrogate" if packing else "tiles", "tiles": len(whole.model.files), "stopped": stopped}
    flow = statistics(whole) if set(tiling.fields) >= set(tiling.flow.fields(tiling.store.names)) else {}
    history, maps = None, None
    if fitted:
        worst = max(runs, key=lambda run: max(value or 0 for value in run.summary["estimated_error_pct"].values()))
        history = worst.text(names.HISTORY)
        maps = judging.stitched(whole.model, {first + i: run.diagnostics for i, run in enumerate(runs)}, whole.units)
    close(order, summary | flow, history, maps)
