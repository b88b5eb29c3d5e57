"""How much five suggested probes cut the true error of a temperature that is not observed, against five random ones.

Each case is fitted without probes, with the suggested ones, and with several random sets, always for the same steps.
A cut is the share of the first fit's error that the probes remove. The method was developed on the even cases.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from cases import BenchmarkCase
from flows import add_flows_option
from measure import record
from random_cases import random_case
from scoring import errors_in_percent

import benard

FIELD = "T"
PROBES = 5
NOISE = 0.01
"""A probe's noise, against the field's standard deviation."""

HALVES = {"tuning": [16, 26, 30, 76, 98, 74], "test": [17, 39, 41, 55, 3, 15]}
"""2D cases without a temperature. The test has the first four odd whole cells, and the first two odd windows."""


def probe_series(truth: xr.Dataset, places: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """What probes would record, with their noise stated. One that lies outside the truth's grid moves to its edge."""
    at = {axis: ("probe", places[axis].clip(*truth[axis].values[[0, -1]])) for axis in truth.dims if axis != "t"}
    values = truth[FIELD].interp({axis: xr.Variable(*own) for axis, own in at.items()}, method="cubic")
    noise = NOISE * float(truth[FIELD].std())
    series = (values + noise * rng.standard_normal(values.shape)).to_dataframe().reset_index()
    return series.drop(columns="probe").assign(**{f"{FIELD}_std": noise})


def random_places(truth: xr.Dataset, rng: np.random.Generator) -> pd.DataFrame:
    return pd.DataFrame({axis: rng.uniform(*truth[axis].values[[0, -1]], PROBES) for axis in truth.dims if axis != "t"})


def true_error(case: BenchmarkCase, probes: list[pd.DataFrame], steps: int, out: Path) -> float:
    """Fit the case with these further sources."""
    run = benard.fit([case.observed, *probes], case.tables, out=out, steps=steps, overwrite=True, progress=False)
    return errors_in_percent(benard.predict(run, xr.Dataset(coords=case.truth.coords)), case.truth, None)[FIELD]


def measure(number: int, options: argparse.Namespace, run: Path) -> dict[str, Any]:
    """The true errors in percent, and the share that `suggest` expects to cut."""
    (case, drawn), rng = random_case(number, options.flows), np.random.default_rng([3, number])
    without = true_error(case, [], options.steps, run)
    plan = benard.suggest(run, probes=PROBES, field=FIELD)
    sets = [plan, *(random_places(case.truth, rng) for _ in range(options.random_sets))]
    suggested, *random = (true_error(case, [probe_series(case.truth, own, rng)], options.steps, run) for own in sets)
    expected = round(100 - 100 * float(plan.remaining_error_pct.iloc[-1]) / plan.attrs["error_pct"], 1)
    errors = {"without": without, "suggested": suggested, "random": random}
    return {"case": number, "walls": drawn["walls"], **errors, "expected_cut_pct": expected}


def figures_of(fits: list[dict[str, Any]]) -> dict[str, float]:
    suggested, random = (
        float(np.mean([1 - np.mean(fit[kind]) / fit["without"] for fit in fits])) for kind in ("suggested", "random")
    )
    cuts = {"suggested_cut_pct": round(100 * suggested, 1), "random_cut_pct": round(100 * random, 1)}
    return cuts | {"ratio": round(suggested / random, 2)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("half", choices=HALVES)
    parser.add_argument("--steps", type=int, default=200, help="the steps of each fit")
    parser.add_argument("--random-sets", type=int, default=2, help="the sets of random probes for each case")
    add_flows_option(parser)
    arguments, results = parser.parse_args(), []
    for case_number in HALVES[arguments.half]:
        with tempfile.TemporaryDirectory() as folder:
            results.append(measure(case_number, arguments, Path(folder) / "run"))
        print(results[-1], flush=True)
    by_walls = {walls: [fit for fit in results if fit["walls"] == walls] for walls in ("all", "lower plate")}
    figures = figures_of(results) | {"by_walls": {walls: figures_of(own) for walls, own in by_walls.items()}}
    record(benchmark="probes", half=arguments.half, steps=arguments.steps, **figures, fits=results)
