"""The noise that a fit estimates, against the noise that was added, for scattered velocities and for a gridded T."""

import argparse
import tempfile

import numpy as np
import pandas as pd
import xarray as xr
from cases import particle_velocities
from flows import add_flows_option, periodic_layer, reference_flow
from measure import record

import benard

SNAPSHOTS = 20


def noisy_particles(flow: xr.Dataset, noise: float) -> pd.DataFrame:
    return particle_velocities(flow, noise=noise, outliers=0.0)


def noisy_temperature(flow: xr.Dataset, noise: float) -> xr.Dataset:
    added = noise * float(flow["T"].std()) * np.random.default_rng(0).standard_normal(flow["T"].shape)
    return benard.thin(flow.assign(T=flow["T"] + added), bulk={"T": 0.25})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--noise", type=float, nargs="+", default=[0.5, 2, 20], help="in percent of a field's spread")
    parser.add_argument("--time", type=int, default=25, help="the budget of each fit, in seconds")
    parser.add_argument("--seed", type=int, default=0)
    add_flows_option(parser)
    options = parser.parse_args()
    layer = reference_flow("water2d", options.flows).isel(t=slice(SNAPSHOTS))
    case = periodic_layer(float(layer.Ra), float(layer.Pr))
    for observe in (noisy_particles, noisy_temperature):
        for percent in options.noise:
            with tempfile.TemporaryDirectory() as folder:
                observed = observe(layer, percent / 100)
                run = benard.fit(observed, case, out=folder, time=options.time, seed=options.seed, progress=False)
                estimates = {row["field"]: row["estimated"] for row in run.summary["statistical_model"]["noise"]}
            in_percent = {name: round(100 * noise / float(layer[name].std()), 3) for name, noise in estimates.items()}
            record(benchmark="noise", budget=options.time, seed=options.seed, added_pct=percent, found_pct=in_percent)
