"""Fit benchmark cases through the command line within a budget of time, and score the results against the truth."""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

import xarray as xr
from cases import NAMES_HELP, benchmark_case
from flows import add_flows_option
from measure import command, record, timed
from scoring import coverage_in_percent, errors_in_percent

import benard

REPORTED = ("model", "steps", "verdict", "estimated_error_pct", "Nu", "parameters", "members", "tiles", "seam_pct")
"""The entries of a run's summary that are recorded, where it has them."""


class CheckpointCopier:
    """Copies a run's model whenever the fit saves it, so that each can be scored afterwards."""

    def __init__(self, model: Path, folder: Path) -> None:
        self.model, self.folder = model, folder
        self.copies: dict[int, tuple[float, Path]] = {}

    def __call__(self, seconds: float) -> None:
        if self.model.exists() and (saved_at := self.model.stat().st_mtime_ns) not in self.copies:
            self.copies[saved_at] = round(seconds, 1), shutil.copy(self.model, self.folder / f"{saved_at}.npz")


def measure(name: str, seed: int, options: argparse.Namespace, work: Path) -> None:
    case, run = benchmark_case(name, options.flows), work / "run"
    query = xr.Dataset(coords=case.truth.coords)
    settings = ["--time", options.time, "--seed", seed, "--model", options.model, "--quiet"]
    if options.ensemble:
        settings += ["--ensemble", options.ensemble]
    if options.tiles:
        settings += ["--tiles", options.tiles]
    checkpoints = CheckpointCopier(run / "model.npz", work)
    fit = command("fit", *case.write(work), "-o", run, *settings)
    result = timed(fit, checkpoints) if options.curve else timed(fit)

    summary = json.loads((run / "summary.json").read_text())
    predicted = benard.predict(run, query)
    result |= {"errors": errors_in_percent(predicted, case.truth, case.observed)}
    result |= {key: summary[key] for key in REPORTED if key in summary}
    if "Nu_volume" in case.truth.attrs:
        result["true_Nu_volume"] = case.truth.attrs["Nu_volume"]
    if options.ensemble:
        result["covered_pct"] = coverage_in_percent(predicted, case.truth)
    if options.baseline:
        errors = benard.score(run, case.truth, baseline=True)["rel_l2_centred_pct"]
        result["baselines"] = errors.filter(like="withheld").round(3).to_dict()
    if options.curve:
        # The first copy is the first guess, and the last one is the result.
        result["curve"] = [
            (seconds, errors_in_percent(benard.predict(model, query), case.truth, case.observed)["velocity"])
            for seconds, model in list(checkpoints.copies.values())[1:-1]
        ]
    record(benchmark="accuracy", case=name, budget=options.time, seed=seed, **result)
    if options.keep:
        shutil.copytree(run, options.keep / f"{name}-{summary['model']}-{options.time}-{seed}", dirs_exist_ok=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", help=NAMES_HELP)
    parser.add_argument("--time", type=int, default=300, help="the budget of each fit, in seconds")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--model", default="auto")
    parser.add_argument("--ensemble", type=int)
    parser.add_argument("--tiles")
    parser.add_argument("--baseline", action="store_true", help="also score the best simple interpolation of the data")
    parser.add_argument("--curve", action="store_true", help="also score the checkpoints along the way")
    parser.add_argument("--keep", type=Path, help="a folder for the runs")
    add_flows_option(parser)
    arguments = parser.parse_args()
    for fit_seed in arguments.seeds:
        for case_name in arguments.cases:
            with tempfile.TemporaryDirectory() as folder:
                measure(case_name, fit_seed, arguments, Path(folder))
