"""The main job on packaged data: a 3D plume's velocity and pressure from its temperature."""

from importlib import resources
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from benard.api.fitting import fit
from benard.api.reporting import report
from benard.api.run import Run
from benard.api.scoring import score
from benard.formats import files


def demo(
    out: str | Path = "demo-run",
    *,
    time: float = 65.0,
    steps: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> tuple[Run, pd.DataFrame]:
    """Fit, score and report. The folder also gets observed.nc and truth.nc, to try the other commands on."""
    with resources.as_file(resources.files("benard") / "data" / "plume.nc") as path:
        truth = files.read(path).drop_encoding()
    observed = _measured(truth)
    run = fit(observed, out=out, time=None if steps else time, steps=steps, overwrite=overwrite, progress=progress)
    for name, data in (("observed.nc", observed), ("truth.nc", truth)):
        if not (run.path / name).exists():
            files.write(data, run.path / name)
    report(run, truth)
    return run, score(run, truth)


def _measured(flow: xr.Dataset) -> xr.Dataset:
    """Half of the temperatures, and the velocity on the box's faces and at the first time. No pressure."""
    edge = flow["t"] == flow["t"][0]
    for axis in "xyz":
        edge = edge | flow[axis].isin(flow[axis].values[[0, -1]])
    seen = np.random.default_rng(0).random(flow["T"].shape) < 0.5
    return xr.Dataset({"T": flow["T"].where(seen)} | {name: flow[name].where(edge) for name in "uvw"}, attrs=flow.attrs)
