"""A run against a reference."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from benard.analysis import metrics
from benard.api.predicting import as_fitted, evaluated
from benard.api.run import Run, opened
from benard.errors import InputError
from benard.formats import files
from benard.problem.layout import aligned, locate, with_names
from benard.units import stated


def score(
    run: Run | str | Path, truth: files.Source, *, baseline: bool = False, extrapolate: bool = False
) -> pd.DataFrame:
    """The paper's metrics for each field that the reference holds, and their average.

    `baseline` adds rows for a linear regression of the other fields on the coordinates and the true T.
    """
    guess, reference = compared(opened(run), truth, extrapolate)
    scores = metrics.table(guess, reference)
    if not baseline:
        return scores
    return pd.concat([scores, metrics.table(*metrics.regression(reference)).rename(lambda name: f"{name} (linear)")])


def compared(run: Run, truth: files.Source, extrapolate: bool = False) -> tuple[xr.Dataset, xr.Dataset]:
    """The prediction and the reference at the same points. Both pressures lose their mean at each time."""
    data, frame = as_fitted(run.fitted, truth), run.fitted.frame
    data = with_names(data, [axis.name for axis in frame.axes if axis.parameter])
    points, dims = locate(data, frame.names)
    known = {name: aligned(data[name], points, dims) for name in frame.varying if name in data}
    known = {name: values for name, values in known.items() if not np.isnan(values).all()}
    if not known:
        raise InputError(f"The reference has no values of {', '.join(frame.varying)}. Give a file that holds some.")
    guess = evaluated(run.fitted, data, list(known), extrapolate).transpose(*dims).astype(float)
    for name, values in known.items():
        if stated(data[name]) not in ("", stated(guess[name])):
            values = run.fitted.units.from_core(name, run.fitted.units.to_core(name, values, stated(data[name])))
        known[name] = (
            np.where(np.isnan(guess[name].values.reshape(points.shape)), np.nan, values)
            if run.fitted.solids
            else values
        )
    reference = guess.copy(
        data={name: values.reshape(guess[name].shape).astype(float) for name, values in known.items()}
    )
    if "p" in known:
        times = points.mesh[0] if frame.names[0] == "t" else np.zeros(())
        for side in (guess, reference):
            pressure = np.where(np.isnan(known["p"]), np.nan, side["p"].values.reshape(points.shape))
            side["p"] = side["p"].copy(data=metrics.without_gauge(pressure, times).reshape(side["p"].shape))
        if run.fitted.up:
            line = metrics.hydrostatic(reference["p"], run.fitted.up)
            for side in (guess, reference):
                side[metrics.DYNAMIC] = side["p"] - line
    return guess, reference
