"""The reference flows of the benchmarks. Each is simulated when it is first needed, and kept in a folder.

Run this script to make them all ahead of time. A folder may also hold flows from another solver, under the same names.
"""

import argparse
import tomllib
from pathlib import Path
from typing import Any

import xarray as xr

import benard

CACHE = Path(__file__).parent / "cache"
EXAMPLES = Path(__file__).parents[1] / "examples"


def periodic_layer(Ra: float, Pr: float) -> dict[str, Any]:
    """A 2D layer between two plates that is twice as long as it is high."""
    return {
        "equation": {"Ra": Ra, "Pr": Pr, "scaling": "freefall"},
        "domain": {"x": [0.0, 2.0], "z": [0.0, 1.0], "periodic": ["x"]},
        "boundary": {"z_min": {"velocity": 0.0, "T": 1.0}, "z_max": {"velocity": 0.0, "T": 0.0}},
    }


def heated_cavity() -> dict[str, Any]:
    """A square cell with insulated sides, in which one roll turns steadily."""
    side = {"velocity": 0.0, "dT_dn": 0.0}
    plates = {"z_min": {"velocity": 0.0, "T": 0.5}, "z_max": {"velocity": 0.0, "T": -0.5}}
    return {
        "equation": {"Ra": 1e4, "Pr": 0.71, "scaling": "freefall"},
        "domain": {"x": [0.0, 1.0], "z": [0.0, 1.0]},
        "boundary": {"x_min": side, "x_max": side} | plates,
    }


def simulated_over(case: dict[str, Any], times: list[float], **simulation: Any) -> dict[str, Any]:
    return case | {"domain": case["domain"] | {"t": times}, "simulation": simulation}


def example(name: str) -> dict[str, Any]:
    return tomllib.loads((EXAMPLES / f"{name}.toml").read_text())


LAYER_RECORD = {"cells": [384, 192], "every": 0.06}
SIMULATIONS = {
    "plume3d": example("blocks"),
    "cube3d": example("cube"),
    "rolls2d": simulated_over(periodic_layer(1e7, 1.0), [40.0, 46.0], **LAYER_RECORD),
    "water2d": simulated_over(periodic_layer(3e6, 4.3), [40.0, 46.0], **LAYER_RECORD),
    "cavity2d": simulated_over(
        heated_cavity(),
        [100.0, 101.0],
        cells=[100, 100],
        stretch=0.0,
        every=1.0,
        noise=0.0,
        settle=40.0,
        initial="0.5 - z + 0.1 * sin(pi * z) * cos(pi * x)",
        box={"x": [0.01, 0.99], "z": [0.01, 0.99], "points": [50, 50]},
    ),
}
EVERY_SECOND_CELL = {"x": slice(None, None, 2), "z": slice(None, None, 2)}
KEPT = {"rolls2d": EVERY_SECOND_CELL, "water2d": EVERY_SECOND_CELL, "cavity2d": {"t": -1}}
"""The part of a simulation's record that is the reference, where it is not all of it."""


def reference_flow(name: str, folder: Path = CACHE) -> xr.Dataset:
    """One of the `SIMULATIONS`."""
    return simulated_flow(name, SIMULATIONS[name], folder)


def simulated_flow(name: str, case: dict[str, Any], folder: Path) -> xr.Dataset:
    """A flow's velocity, pressure and temperature, with Ra, Pr and the scaling as attributes."""
    path = folder / f"{name}.nc"
    if not path.exists():
        print(f"Simulating {name}, to keep in {folder}.", flush=True)
        folder.mkdir(parents=True, exist_ok=True)
        unfinished = folder / f"{name}-simulation.nc"
        with benard.simulate(case, unfinished, overwrite=True, progress=False) as simulation:
            flow = simulation[[field for field in "uvwpT" if field in simulation]].load().drop_encoding()
        flow.isel(KEPT.get(name, {}), drop=True).to_netcdf(path)
        for leftover in folder.glob(f"{name}-simulation*"):
            leftover.unlink()
    return xr.load_dataset(path).drop_encoding()


def add_flows_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--flows", type=Path, default=CACHE, help="the folder that keeps the reference flows")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SIMULATIONS), help=f"any of: {', '.join(SIMULATIONS)}")
    add_flows_option(parser)
    options = parser.parse_args()
    for flow_name in options.names:
        print(flow_name, dict(reference_flow(flow_name, options.flows).sizes))
