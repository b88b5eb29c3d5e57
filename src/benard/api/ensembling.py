"""An ensemble: several fits from other starts and on reweighted data, pooled into one run."""

import math
from dataclasses import replace
from functools import partial
from time import monotonic

import numpy as np
import xarray as xr

from benard.analysis.ensemble import deviation, pooled
from benard.api import run as names
from benard.api.inputs import Order
from benard.api.job import Job
from benard.api.parts import close
from benard.api.run import Run
from benard.models.fitted import Fitted
from benard.models.points import Points
from benard.storage import write_archive
from benard.tiles.census import varying
from benard.tiles.pool import Task, pooled_work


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
    replace(fitted, common=_common(fitted, [run.summary["movement_pct"] for run in runs])).save(out / names.MODEL)
    maps = (xr.concat([run.diagnostics for run in runs], "member") ** 2).mean("member") ** 0.5
    close(order, pooled([run.summary for run in runs]), first_run.text(names.HISTORY), maps)


def _common(fitted: Fitted, movements: list[dict[str, dict[str, float]]]) -> dict[str, float]:
    """Members share the error of their resolution. It is what their last refinement shows beyond their own scatter."""
    axes, found = fitted.frame.axes, {}
    count = round(50_000 ** (1 / len(axes)))
    points = Points(tuple(axis.from_unit((2 * np.arange(count) + 1) / count - 1) for axis in axes), True)
    for name in fitted.frame.varying:
        values = [member.evaluate([(name, ())], points)[name, ()] for member in fitted.members]
        share = np.median([each.get("levels", each["steps"])[name] or 0.0 for each in movements]) / 100
        error = share * varying(name, np.mean(values, 0), points, axes, fitted.up).std()
        found[name] = float(max(error**2 - np.mean(deviation(values) ** 2), 0.0) ** 0.5)
    return found
