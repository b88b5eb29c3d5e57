"""Estimated against true errors, on small fits that are drawn at random.

The even cases are the ones that the error budget's factors were tuned on. The odd ones judge it, on other flows.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from flows import add_flows_option
from measure import command, record, timed
from random_cases import random_case
from scoring import coverage_in_percent, errors_in_percent

import benard

CASES = 60
HALVES = {"tuning": range(0, CASES, 2), "test": range(1, CASES, 2)}
FITS = Path(__file__).parent / "calibration.jsonl"
LEAST_ERROR = 1.0
"""In percent. Below it, the simulations' own errors would count."""


def measure(number: int, options: argparse.Namespace, work: Path) -> dict[str, Any]:
    """Fit one case, and set each field's true error beside what the run says of it."""
    (case, drawn), run = random_case(number, options.flows), work / "run"
    timed(command("fit", *case.write(work), "-o", run, "--time", drawn["seconds"], "--quiet"))
    summary = benard.Run(run).summary
    predicted = benard.predict(run, xr.Dataset(coords=case.truth.coords), std=True)
    errors, covered = errors_in_percent(predicted, case.truth, None), coverage_in_percent(predicted, case.truth)
    fields = {
        name: {
            "true": errors[name],
            "estimated": summary["estimated_error_pct"][name],
            "covered": covered[name],
            "trusted": summary["verdict_by_field"][name] == "trusted",
            **{kind: part[name] for kind, part in summary["error_parts_pct"].items()},
        }
        for name in covered
    }
    reason = summary["reasons"][0] if summary["verdict"] != "trusted" else ""
    return {"case": number, **drawn, "steps": summary["steps"], "reason": reason, "fields": fields}


def table_of(fits: list[dict[str, Any]]) -> pd.DataFrame:
    """A row for each field of each fit."""
    return pd.DataFrame(
        [{"case": fit["case"], "field": name, **own} for fit in fits for name, own in fit["fields"].items()]
    )


def figures_of(table: pd.DataFrame) -> dict[str, float]:
    judged = table[table.true > LEAST_ERROR]
    factor = np.exp(np.abs(np.log(judged.estimated / judged.true)))
    good_fits = table.groupby("case").filter(lambda fit: fit.true.max() <= 10).groupby("case")
    return {
        "fields": len(judged),
        **{f"within_{limit}_pct": round(100 * float((factor <= limit).mean()), 1) for limit in (1.5, 2, 4)},
        "worst_factor": round(float(factor.max()), 1),
        "covering_85_to_99_pct": round(100 * float(judged.covered.between(85, 99).mean()), 1),
        "trusted_over_25": int((table.trusted & (table.true > 25)).sum()),
        "fits_within_10": good_fits.ngroups,
        "of_those_doubtful": int((~good_fits.trusted.all()).sum()),
    }


def plot(table: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.6, 4.4), layout="constrained")
    panel, limits = figure.subplots(), np.array([0.05, 1500])
    panel.fill_between(limits, limits / 2, limits * 2, color="0.9", label="a factor of 2")
    for label, names, marker in (("velocity", ["u", "v", "w"], "o"), ("T", ["T"], "^"), ("p", ["p"], "s")):
        own = table[table.field.isin(names)]
        panel.loglog(own.true, own.estimated, marker, markersize=4, label=label)
    panel.set(xlim=limits, ylim=limits, xlabel="true error, %", ylabel="estimated error, %", aspect="equal")
    panel.legend()
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("half", choices=HALVES)
    parser.add_argument("--cases", type=int, nargs="*", help="fit only these, and take the others from earlier calls")
    parser.add_argument("--plot", type=Path, help="a file for the plot of estimated against true errors")
    add_flows_option(parser)
    arguments = parser.parse_args()
    for case_number in HALVES[arguments.half] if arguments.cases is None else arguments.cases:
        with tempfile.TemporaryDirectory() as folder:
            result = measure(case_number, arguments, Path(folder))
        with FITS.open("a") as file:
            print(json.dumps(result), file=file)
    latest = {fit["case"]: fit for fit in map(json.loads, FITS.read_text().splitlines())}
    results = table_of([latest[number] for number in HALVES[arguments.half] if number in latest])
    record(benchmark="calibration", half=arguments.half, fits=results.case.nunique(), **figures_of(results))
    if arguments.plot:
        plot(results, arguments.plot)
