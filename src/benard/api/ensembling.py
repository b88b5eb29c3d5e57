"""An ensemble: several fits from other starts and on reweighted data, pooled into one run."""

import json
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import Any

import xarray as xr

from benard.analysis.ensemble import pooled
from benard.api import run as names
from benard.api.run import Run
from benard.formats import files
from benard.storage import write_archive, write_text

FitOne = Callable[[Path, dict[str, Any], float, float, bool], None]


def fit_members(
    fit_one: FitOne, out: Path, settings: dict[str, Any], count: int, started: float, deadline: float, resume: bool
) -> None:
    """Each member is a run of its own. On resuming, one that has ended is kept, and the others share the time."""
    runs = [Run(out / names.MEMBERS / str(number)) for number in range(1, count + 1)]
    for run in () if resume else runs:
        for name in names.FILES:
            (run.path / name).unlink(missing_ok=True)
    todo = [run for run in runs if not run.ended]
    for left, run in zip(range(len(todo), 0, -1), todo):
        now = monotonic()
        remaining = {"seconds_left": deadline - now if deadline < math.inf else None}
        write_archive(out / names.CHECKPOINT, {"settings": settings | remaining, "step": 0}, {})
        own = settings | {"seed": count * settings["seed"] + runs.index(run)}
        fit_one(run.path, own, now, now + (deadline - now) / left, (run.path / names.CHECKPOINT).exists())

    first_run = runs[0]
    replace(first_run.fitted, others=tuple(run.fitted.model for run in runs[1:])).save(out / names.MODEL)
    (out / names.REPORT).unlink(missing_ok=True)
    for name in (names.CASE, names.HISTORY):
        write_text(out / name, first_run.text(name))
    maps = xr.concat([run.diagnostics for run in runs], "member")
    files.write(((maps**2).mean("member") ** 0.5), out / names.DIAGNOSTICS)
    summary = pooled([run.summary for run in runs]) | {
        "seed": settings["seed"],
        "seconds": round(monotonic() - started, 2),
    }
    write_text(out / names.SUMMARY, json.dumps(summary, indent=2, allow_nan=False) + "\n")
