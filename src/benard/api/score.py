"""Measure a run against a reference."""

from pathlib import Path

import pandas as pd

from benard.io.files import Sources
from benard.runs.baselines import score_with_baselines
from benard.runs.comparison import score_against
from benard.runs.run import Run, as_run


def score(
    run: Run | str | Path,
    truth: Sources,
    *,
    baseline: bool = False,
    data: Sources | None = None,
    extrapolate: bool = False,
) -> pd.DataFrame:
    """Measure the errors of a run against a reference, at the reference's points.

    The pressure is known only up to a function of time, so its mean at each time is subtracted on both sides.

    Args:
        run: A run, or the path of its folder or of its model.npz.
        truth: The reference, in any form that `fit` takes as data. It is read with the names and units of the run's
            case. Particle tracks without velocities get them from their positions, as in a fit.
        baseline: Add the errors of simple methods. Rows such as "u (linear)" are for a linear regression of each
            other field on the coordinates and the true temperature. For each observed field, "u (withheld)" is the
            run's error at the reference's points that the data lack, and a row such as "u (withheld, cubic in time)"
            is that of the best simple interpolation of the data at the same points. If the data lack none, these
            rows say "observed". Both use the same sample of at most 20,000 points.
        data: The data that the run was fitted to, for the interpolation. Giving them implies `baseline`. By default
            they are the files that the run records. If those are gone or have changed, or the data were in memory, a
            warning is logged and the interpolation is left out.
        extrapolate: Allow points outside the fitted box and ranges.

    Returns:
        One row for each field that the reference holds, and their "average". A buoyant flow also has "p_dynamic",
        the pressure without its hydrostatic slope. The columns `rmse` and `mae` are the RMS and the mean absolute
        error, in the field's unit. `mean_error_pct` and `std_error_pct` are the relative errors of the field's mean
        and standard deviation. `correlation` is Pearson's, and `r2` the coefficient of determination. `rel_l2_pct`
        is the RMS error in percent of the reference's RMS, and `rel_l2_centred_pct` in percent of its standard
        deviation. A measure that would divide by zero is NaN.

    Raises:
        InputError: The reference or `data` cannot be read or would not fit in memory, or the reference holds none of
            the model's fields or lies outside the box.

    Example:
        Store a stagnation-point flow to within 0.1%, and score it against a reference whose u is larger by 0.5.

        >>> import numpy as np, xarray as xr, benard
        >>> line = np.linspace(0, 1, 9)
        >>> grid = xr.Dataset(coords={"t": line, "x": line, "z": line})
        >>> t, x, z = xr.broadcast(grid.t, grid.x, grid.z)
        >>> flow = grid.assign(u=x, w=-z, p=-(x**2 + z**2) / 2)
        >>> run = benard.fit(flow, out="run", viscosity=0.01, dimensions=2, tolerance="0.1%", progress=False)
        >>> scores = benard.score(run, flow.assign(u=x + 0.5))
        >>> round(float(scores.loc["u", "rmse"]), 2)
        0.5
    """
    if baseline or data is not None:
        return score_with_baselines(as_run(run), truth, data, extrapolate)
    return score_against(as_run(run).fitted, truth, extrapolate=extrapolate)
