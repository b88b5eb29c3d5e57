"""Run a paper's experiments, and write one report."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benard.api.fitting import fit
from benard.api.predicting import predict
from benard.api.run import REPORT, SUMMARY, Run
from benard.errors import InputError, suggestion
from benard.reports.page import render_study
from benard.storage import write_text
from benard.studies import boundary_layers, layer_figures

NAMES = ("boundary-layers",)


def reproduce(
    name: str, out: str | Path | None = None, *, time: float = 15.0, steps: int | None = None, progress: bool = True
) -> pd.DataFrame:
    """Fit each experiment for `time` seconds, or for `steps`. Runs that have ended in the folder `out` are kept.

    Returns each experiment's worst errors over its range of k. The folder gets report.html, and all scores as CSV.
    """
    if name not in NAMES:
        raise InputError(f"There is no study '{name}'. {suggestion(name, NAMES)}")
    folder, runs = Path(out or name), {}
    if (folder / REPORT).exists() and not (folder / "runs").exists():
        raise InputError(f"{folder} holds a {REPORT} of something else, and it would be lost. Choose another folder.")
    experiments = list(boundary_layers.experiments())
    for number, experiment in enumerate(experiments, 1):
        runs[experiment] = run = Run(folder / "runs" / experiment.folder)
        ended = (run.path / SUMMARY).exists() and run.summary["stopped"] != "interrupted"
        if progress:
            print(f"{number}/{len(experiments)} {experiment.folder}{' (kept)' * ended}", file=sys.stderr)
        if not ended:
            case = experiment.case()
            fit(None, case, out=run.path, time=None if steps else time, steps=steps, overwrite=True, progress=False)

    def predicted(experiment: boundary_layers.Experiment, x: np.ndarray, y: np.ndarray, k: float) -> np.ndarray:
        return np.asarray(predict(runs[experiment], {"x": x, "y": y, "k": k}, extrapolate=True)["u"], float)

    scores = boundary_layers.scores(predicted)
    table = scores.drop(columns="k").groupby(["setting", "experiment", "extrapolated"], sort=False).max()
    summaries = {(experiment.setting.name, experiment.label): run.summary for experiment, run in runs.items()}
    for key in ("steps", "seconds", "verdict"):
        table[key] = [summaries[row[:2]][key] for row in table.index]
    write_text(folder / "scores.csv", scores.to_csv(index=False))
    write_text(folder / REPORT, render_study(name, table, list(layer_figures.sections(predicted, scores))))
    table.attrs["report"] = str(folder / REPORT)
    return table
