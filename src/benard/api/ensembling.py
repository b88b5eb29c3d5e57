"""An ensemble: several fits from other starts and on reweighted data, pooled into one run."""

import math
from dataclasses import replace
from functools import partial
from time import monotonic

import numpy as np
import xarray as xr

from benard.analysis.ensemble import deviation, pooled
from benard.analysis.verdict import CAUSES, LIMIT
from benard.api import run as names
from benard.api.inputs import Order
from benard.api.job import Job
from benard.api.parts import close
from benard.api.run import Run
from benard.equations.shapes import in_fluid
from benard.models.fitted import Fitted
from benard.models.points import Points
from benard.storage import write_archive
from benard.tiles.census import varying
from benard.tiles.judging import amended
from benard.tiles.pool import Task, pooled_work
from benard.training.method import FLATTEST


def fit_members(job: Job, count: int, order: Order) -> None:
    """Each member is a run of its own. On resuming, one that has ended is kept, and the others share the time."""
    out, settings, deadline = order.out, order.settings, order.deadline
    runs = [Run(out / names.MEMBERS / str(number)) for number in range(1, count + 1)]
    todo = [run for run in runs if not (order.resume and run.ended)]

    def task(index: int) -> Task:
        remaining = {"seconds_left": deadline - monotonic() if deadline < math.inf else None}
        write_archive(out / names.CHECKPOINT, {"settings": settings | remaining, "step": 0})
        own = settings | {"seed": count * settings["seed"] + runs.index(todo[index])}
        return partial(replace(job, progress=job.progress and not pool.client).within, own)

    with pooled_work(order.workers, order.scheduler) as pool:
        for run in () if order.resume else runs:
            for name in names.FILES:
                (run.path / name).unlink(missing_ok=True)
        for index in pool.fill([run.path for run in todo], task, deadline, names.SUMMARY):
            order.say(f"Member {todo[index].path.name} of {count} has ended.")

    first_run = runs[0]
    fitted = replace(first_run.fitted, others=tuple(run.fitted.model for run in runs[1:]))
    common, scatter = _errors(fitted, [run.summary["movement_pct"] for run in runs])
    replace(fitted, common=common).save(out / names.MODEL)
    maps = (xr.concat([run.diagnostics for run in runs], "member") ** 2).mean("member") ** 0.5
    doubts = [
        f"{name} may be {error:.0%} off: it {CAUSES['starts']}." for name, error in scatter.items() if error > LIMIT
    ]
    praise = [f"The members agree to {max(scatter.values()):.1%}."]
    summary = amended(pooled([run.summary for run in runs]), scatter, doubts, praise)
    close(order, summary, first_run.text(names.HISTORY), maps)


def _errors(fitted: Fitted, movements: list[dict[str, dict[str, float]]]) -> tuple[dict[str, float], dict[str, float]]:
    """The error that the members have in common, and their scatter against each field's spread.

    They share the error of their resolution: what their last refinement shows beyond that scatter.
    """
    axes, common, scatter = fitted.frame.axes, {}, {}
    count = round(50_000 ** (1 / len(axes)))
    points = Points(tuple(axis.from_unit((2 * np.arange(count) + 1) / count - 1) for axis in axes), True)
    fluid = in_fluid(fitted.solids, dict(zip(fitted.frame.names, points.mesh)), np)
    for name in fitted.frame.varying:
        values = [np.where(fluid, each.evaluate([(name, ())], points)[name, ()], np.nan) for each in fitted.members]
        spread = np.nanstd(varying(name, np.mean(values, 0), points, axes, fitted.up))
        spread = max(spread, FLATTEST * fitted.frame.scales[name].size)
        share = np.median([each.get("levels", each["steps"])[name] or 0.0 for each in movements]) / 100
        common[name] = float(max((share * spread) ** 2 - np.nanmean(deviation(values) ** 2), 0.0) ** 0.5)
        scatter[name] = float(np.nanmean(np.var(values, 0, ddof=1)) ** 0.5 / spread)
    return common, scatter
