"""Evaluate a run at given points."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from benard.io import outputs
from benard.io.files import Sources, as_list
from benard.runs.prediction import predict_like, requested_names
from benard.runs.run import Run, as_run


def predict(
    run: Run | str | Path,
    like: Sources | Mapping[str, Any],
    out: str | Path | None = None,
    *,
    fields: Sequence[str] | None = None,
    derivatives: bool = False,
    vorticity: bool = False,
    flux: bool = False,
    std: bool = False,
    extrapolate: bool = False,
    overwrite: bool = False,
) -> xr.Dataset | pd.DataFrame:
    """Evaluate a run's fields and their derivatives at any points.

    Args:
        run: A run, or the path of its folder or of its model.npz.
        like: The points. These are the coordinates of a file, a folder, a Dataset, a DataFrame or a list of them, or
            a dictionary of grid lines such as `{"t": 3.0, "x": xs, "z": zs}`. Coordinates that state no unit are in
            the units of the run's data. Several files give one grid if they share it, and otherwise one table.
        out: A file to write the result to, which ends in .nc, .csv or .pvd. By default nothing is written.
        fields: The results by name, such as "T", "dT_dz" or "vorticity_y". The default is all of the model's fields.
        derivatives: Add every first derivative of these fields, including those by a parameter of the equation.
        vorticity: Add the components of the vorticity.
        flux: Add the heat flux. For the reaction-advection-diffusion equation, add the flux -k grad u + a u, and as
            "wall_flux" its outward component on a wall.
        std: Add the standard deviation of each result, such as "T_std". An ensemble always does.
        extrapolate: Allow points outside the fitted box and ranges, where the errors are not known.
        overwrite: Let `out` replace a file. An input, a file of the run and the run's data are never replaced.

    Returns:
        The results in the order of the points, and in the units of the run's data. They are a DataFrame if `like` is
        one, and otherwise a Dataset. Values inside a solid are NaN. An ensemble gives its mean.

    Raises:
        InputError: A name is unknown, a point lacks a coordinate or lies outside the box, the result would not fit in
            memory, the run has no error bars for `std`, or `out` may not be written.

    Example:
        Store a stagnation-point flow to within 0.1%, and evaluate it between its grid points.

        >>> import numpy as np, xarray as xr, benard
        >>> line = np.linspace(0, 1, 9)
        >>> grid = xr.Dataset(coords={"t": line, "x": line, "z": line})
        >>> t, x, z = xr.broadcast(grid.t, grid.x, grid.z)
        >>> flow = grid.assign(u=x, w=-z, p=-(x**2 + z**2) / 2)
        >>> run = benard.fit(flow, out="run", viscosity=0.01, dimensions=2, tolerance="0.1%", progress=False)
        >>> point = benard.predict(run, {"t": 0.5, "x": 0.3, "z": 0.1}, fields=["u", "dw_dz"])
        >>> round(float(point["u"]), 1), round(float(point["dw_dz"]), 1)
        (0.3, -1.0)
    """
    run = as_run(run)
    names = requested_names(run.fitted, fields, derivatives, vorticity, flux)
    if out is not None:
        outputs.check_output(Path(out), [*as_list(like), *run.protected_files], overwrite)
    return predict_like(run.fitted, like, names, extrapolate, out, std)
