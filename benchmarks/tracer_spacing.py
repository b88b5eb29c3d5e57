"""The velocity between tracers that lie 2, 5 or 10 Kolmogorov lengths apart, beside radial basis functions.

The flow is a closed cube of air at Ra 1e7. A column from plate to plate is observed, and other tracers score the fit.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w
import xarray as xr
from flows import add_flows_option, example
from measure import command, record, timed

import benard

RA, PR = 1e7, 0.7
CUBE = example("cube") | {"equation": {"Ra": RA, "Pr": PR, "scaling": "freefall"}}
CUBE["domain"]["t"] = [40.0, 43.0]
CUBE["simulation"] = {"cells": [96, 96, 96], "stretch": 1.0, "tracers": 340_000, "box": {"points": [8, 8, 8]}}
SCORING_TRACERS = 20_000
COLUMN_WIDTH = 12
"""In spacings of the tracers."""
DURATION = 70
"""The longest record, in the times that it takes to cross one spacing at the speed of free fall."""


def simulated_tracers(folder: Path) -> tuple[pd.DataFrame, float]:
    """The tracers of the whole cube, and the Kolmogorov length that the exact relation for the dissipation gives."""
    flow, tracks = folder / "tracers3d.nc", folder / "tracers3d-tracks.nc"
    if not tracks.exists():
        folder.mkdir(parents=True, exist_ok=True)
        benard.simulate(CUBE, flow, overwrite=True, progress=False).close()
    viscosity, dissipation = (PR / RA) ** 0.5, (xr.load_dataset(flow).attrs["Nu"] - 1) / (RA * PR) ** 0.5
    rows = xr.load_dataset(tracks).rename(particle="track").to_dataframe().reset_index()
    return rows[["track", *"txyzuvwT"]], float((viscosity**3 / dissipation) ** 0.25)


def measure(tracers: pd.DataFrame, spacing: float, noise: float, options: argparse.Namespace, work: Path) -> dict:
    """Fit the tracers of one column. `spacing` is in heights of the cube, and `noise` in each component's spread."""
    half_width = min(COLUMN_WIDTH * spacing, 1.0) / 2
    column = tracers[(abs(tracers.x - 0.5) < half_width) & (abs(tracers.y - 0.5) < half_width)]
    column = column[column.t - column.t.min() <= DURATION * spacing]
    truth = column[column.track < SCORING_TRACERS].drop(columns="track")
    observed = column[column.track.between(SCORING_TRACERS, SCORING_TRACERS + spacing**-3)].drop(columns="T")
    rng = np.random.default_rng(0)
    for name in "uvw":
        observed[name] += noise * truth[name].std() * rng.standard_normal(len(observed))

    sides = [0.5 - half_width, 0.5 + half_width]
    plates = {face: CUBE["boundary"][face] for face in ("z_min", "z_max")}
    case = {"equation": CUBE["equation"], "domain": {"x": sides, "y": sides, "z": [0.0, 1.0]}, "boundary": plates}
    (work / "case.toml").write_text(tomli_w.dumps(case))
    observed.to_csv(work / "observed.csv", index=False, float_format="%.7g")
    settings = ["--time", options.time, "--seed", options.seed, "--quiet", "-o", work / "run"]
    cost = timed(command("fit", work / "observed.csv", "--case", work / "case.toml", *settings))

    scores = benard.score(work / "run", truth, baseline=True)
    errors = scores["rel_l2_centred_pct"].round(2)
    return cost | {
        "tracers": round(len(observed) / observed.t.nunique()),
        "velocity": errors.filter(regex=r"^[uvw] \(withheld\)").max(),
        "interpolation": errors.filter(regex=r"^[uvw] \(withheld, ").max(),
        "T": errors["T"],
        "T_correlation": round(scores.loc["T", "correlation"], 3),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spacings", type=float, nargs="+", default=[2, 5, 10], help="in Kolmogorov lengths")
    parser.add_argument("--noise", type=float, nargs="+", default=[0, 5], help="in percent")
    parser.add_argument("--time", type=int, default=60, help="the budget of each fit, in seconds")
    parser.add_argument("--seed", type=int, default=0)
    add_flows_option(parser)
    arguments = parser.parse_args()
    all_tracers, kolmogorov_length = simulated_tracers(arguments.flows)
    for lengths in arguments.spacings:
        for percent in arguments.noise:
            with tempfile.TemporaryDirectory() as folder:
                result = measure(all_tracers, lengths * kolmogorov_length, percent / 100, arguments, Path(folder))
            settings = {"spacing": lengths, "noise_pct": percent, "budget": arguments.time, "seed": arguments.seed}
            record(benchmark="tracer_spacing", **settings, **result)
