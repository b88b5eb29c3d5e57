"""The report of a run."""

from pathlib import Path

import numpy as np
import tomli_w
import xarray as xr

from benard.analysis.metrics import DYNAMIC, hydrostatic
from benard.api.predicting import evaluated, quantities
from benard.api.run import REPORT, Run, opened
from benard.api.scoring import compared
from benard.formats import files
from benard.reports.page import render
from benard.storage import write_text


def report(run: Run | str | Path, truth: files.Source | None = None) -> Path:
    """Write the run's report.html, with a comparison if a reference is given. Returns its path."""
    run = opened(run)
    comparison = None if truth is None else compared(run, truth)
    case = tomli_w.dumps(run.fitted.case)
    page = render(run.path.resolve().name, run.summary, case, run.history, run.diagnostics, _plane(run), comparison)
    write_text(run.path / REPORT, page)
    return run.path / REPORT


def _plane(run: Run) -> xr.Dataset:
    """The fields on an upright slice through the middle of the box."""
    frame = run.fitted.frame
    up = run.fitted.up or frame.names[-1]
    others = sorted((name for name in frame.names if name != up), key=lambda name: name == "t")
    shown = [*others[:1], up]
    lines = {axis.name: axis.from_unit(np.linspace(-1, 1, 161) if axis.name in shown else 0.0) for axis in frame.axes}
    wanted = {name: quantities(frame)[name] for name in frame.fields}
    plane = evaluated(run.fitted, xr.Dataset(coords=lines), wanted, False).transpose(*shown)
    return plane.assign(p=plane["p"] - hydrostatic(plane["p"], up)).rename(p=DYNAMIC) if run.fitted.up else plane
