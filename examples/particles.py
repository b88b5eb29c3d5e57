"""Make up a measurement for the tutorial: particle tracks in a thin water cell, in millimetres and seconds.

Writes particles.csv, and truth.nc to compare with, into the current folder.
"""

import tempfile

import numpy as np
import xarray as xr

import benard

HEIGHT, HOT, COLD = 20.0, 21.0, 19.0
VISCOSITY, DIFFUSIVITY, BUOYANCY = 1.0034, 0.14318, 9810 * 2.068e-4 * (HOT - COLD)
SECONDS = (HEIGHT / BUOYANCY) ** 0.5
WALL = {"velocity": "no-slip", "dT_dn": 0.0}
CELL = {
    "equation": {
        "Ra": BUOYANCY * HEIGHT**3 / (VISCOSITY * DIFFUSIVITY),
        "Pr": VISCOSITY / DIFFUSIVITY,
        "scaling": "freefall",
    },
    "domain": {"t": [200.0, 206.0], "x": [0.0, 1.0], "z": [0.0, 1.0]},
    "boundary": {"x_min": WALL, "x_max": WALL, "z_min": {"velocity": 0, "T": 1}, "z_max": {"velocity": 0, "T": 0}},
    "simulation": {"cells": [64, 64], "every": 0.25, "tracers": 1500, "initial": "1 - z + 0.1 * cos(pi * x)"},
}

with tempfile.TemporaryDirectory() as work:
    with benard.simulate(CELL, f"{work}/flow.nc", progress=False) as flow:
        flow.load()
    tracks = xr.load_dataset(f"{work}/flow-tracks.nc")[["x", "z"]].to_dataframe().reset_index()

jitter = 0.002 * np.random.default_rng(0).standard_normal((len(tracks), 2))
tracks[["X [mm]", "Z [mm]"]] = HEIGHT * tracks[["x", "z"]].to_numpy() + jitter
tracks["Frame"] = ((tracks["t"] - 200) / 0.25).round().astype(int)
tracks.rename(columns={"particle": "TrackID"})[["Frame", "TrackID", "X [mm]", "Z [mm]"]].to_csv(
    "particles.csv", index=False, float_format="%.4f"
)

truth = xr.Dataset({name: (HEIGHT / SECONDS * flow[name]).assign_attrs(units="mm/s") for name in "uw"})
truth["T"] = (COLD + (HOT - COLD) * flow["T"]).assign_attrs(units="degC")
lines = {name: (name, HEIGHT * flow[name].values, {"units": "mm"}) for name in "xz"}
truth.assign_coords(lines | {"t": ("t", round(0.25 * SECONDS, 4) * np.arange(25), {"units": "s"})}).to_netcdf(
    "truth.nc"
)
volume = 1 + (flow.Ra * flow.Pr) ** 0.5 * float(flow["buoyancy_flux"].mean())
print(f"Frames are {0.25 * SECONDS:.4f} s apart. Nu is {flow.Nu:.3f} at the plates, and {volume:.3f} in the volume.")
