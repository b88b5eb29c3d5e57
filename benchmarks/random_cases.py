"""Small reconstructions that are drawn at random: their flow, what is known of it, and the budget of their fit.

Case n observes flow n % 12, so the even cases and the odd ones have no flow in common.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from cases import BenchmarkCase
from flows import add_flows_option, simulated_flow, simulated_over

import benard

FLOWS = 12
FLOWS_IN_2D = 8
SNAPSHOTS = 48


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(f"{np.exp(rng.uniform(np.log(low), np.log(high))):.2g}")


def random_cell(number: int) -> dict[str, Any]:
    """The simulation of a cell that is heated from below. Its sides are periodic, or insulated walls."""
    rng, is_2d = np.random.default_rng([1, number]), number < FLOWS_IN_2D
    sides, is_periodic = "x" if is_2d else "xy", bool(rng.integers(2))
    width = float(rng.choice([1.5, 2.0] if is_periodic else [1.0, 1.5])) if is_2d else 1.0
    Ra, Pr = log_uniform(rng, *((2e5, 2e7) if is_2d else (1e5, 1e6))), log_uniform(rng, 0.5, 7)
    walls = {"z_min": {"velocity": 0.0, "T": 1.0}, "z_max": {"velocity": 0.0, "T": 0.0}}
    if not is_periodic:
        walls |= {f"{axis}_{end}": {"velocity": 0.0, "dT_dn": 0.0} for axis in sides for end in ("min", "max")}
    lengths = dict.fromkeys(sides, width) | {"z": 1.0}
    cell = {
        "equation": {"Ra": Ra, "Pr": Pr, "scaling": "freefall"},
        "domain": {axis: [0.0, length] for axis, length in lengths.items()} | {"periodic": list(sides * is_periodic)},
        "boundary": walls,
    }
    # The record lies at the centres of an even grid, and begins while the flow is still young and unsteady.
    cells, points = (192, 64) if is_2d else (56, 28)
    box = {axis: [0.5 / points, length - 0.5 / points] for axis, length in lengths.items()}
    box["points"] = [round(points * length) for length in lengths.values()]
    grid = [round(cells * length) for length in lengths.values()]
    times = [20.0, 20.0 + 0.1 * (SNAPSHOTS - 1)]
    return simulated_over(cell, times, cells=grid, box=box, every=0.1, noise=0.3, settle=3.0, seed=number)


def random_case(number: int, flows: Path) -> tuple[BenchmarkCase, dict[str, Any]]:
    """A case, and what was drawn for it, with the `seconds` of its fit."""
    rng, cell = np.random.default_rng([2, number]), random_cell(number % FLOWS)
    flow = simulated_flow(f"random{number % FLOWS}", cell, flows)
    drawn = {
        "dimensions": len(flow.dims) - 1,
        "Ra": cell["equation"]["Ra"],
        "Pr": cell["equation"]["Pr"],
        "walls": str(rng.choice(["all", "all", "lower plate"])),
        "observed": str(rng.choice(["T", "particles", "particles", "PIV", "T and particles"])),
        "density": log_uniform(rng, 0.01, 0.5),
        "noise": log_uniform(rng, 0.005, 0.1) * bool(rng.integers(4)),
        "snapshots": int(log_uniform(rng, 6, SNAPSHOTS)),
        "stride": int(rng.integers(1, 3)),
        "seconds": round(log_uniform(rng, 15, 40)),
    }
    drawn["stride"] = min(drawn["stride"], SNAPSHOTS // drawn["snapshots"])
    truth = flow.isel(t=slice(0, drawn["stride"] * drawn["snapshots"], drawn["stride"]))
    tables = {key: cell[key] for key in ("equation", "boundary")}
    tables["domain"] = {key: value for key, value in cell["domain"].items() if key != "t"}
    if drawn["walls"] == "lower plate":  # A window that stands on the plate, and is open on its other faces.
        window = {axis: slice(size // 5, -size // 5) for axis, size in truth.sizes.items() if axis in "xy"}
        truth = truth.isel(window | {"z": slice(0, 3 * truth.sizes["z"] // 5)})
        tables["domain"] = {"z": [0.0, float(truth.z.max())]}
        tables["domain"] |= {axis: [float(truth[axis].min()), float(truth[axis].max())] for axis in window}
        tables["boundary"] = {"z_min": cell["boundary"]["z_min"]}
    return BenchmarkCase(_observed(truth, drawn, number), tables, truth), drawn


def _observed(truth: xr.Dataset, drawn: dict[str, Any], seed: int) -> xr.Dataset | pd.DataFrame:
    """PIV has the velocity on an even grid, and the others keep a share of the points at random."""
    density, kind = drawn["density"], drawn["observed"]
    if kind == "PIV":
        spacing = min(round(density ** (-1 / drawn["dimensions"])), 4)
        vectors = truth.isel({axis: slice(None, None, spacing) for axis in truth.dims if axis != "t"})
        return benard.thin(vectors, bulk={"velocity": 1.0}, noise=drawn["noise"], seed=seed)
    bulk = {
        "T": {"T": density**0.5},
        "particles": {"velocity": density},
        "T and particles": {"T": density, "velocity": density / 5},
    }
    return benard.thin(truth, bulk=bulk[kind], noise=drawn["noise"], seed=seed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="each case gets a folder in this one")
    parser.add_argument("cases", type=int, nargs="+", help="their numbers")
    add_flows_option(parser)
    options = parser.parse_args()
    for case_number in options.cases:
        case, settings = random_case(case_number, options.flows)
        case.write(options.out / f"random{case_number}")
        print(case_number, settings, flush=True)
