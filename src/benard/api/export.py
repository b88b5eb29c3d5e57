"""Write a run on an even grid."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import xarray as xr

from benard.io import files, outputs
from benard.reports.animation import ANIMATION_SUFFIX
from benard.reports.export import export_grid
from benard.runs.run import Run, as_run


def export(
    run: Run | str | Path,
    out: str | Path,
    *,
    fields: Sequence[str] | None = None,
    points: int | None = None,
    times: int = 50,
    at: Mapping[str, float] | None = None,
    std: bool = False,
    overwrite: bool = False,
) -> xr.Dataset:
    """Write a run's fields on an even grid over its whole box, or animate a slice of it.

    Args:
        run: A run, or the path of its folder or of its model.npz.
        out: The file to write. Its suffix chooses the format: .nc, .csv, .pvd for a ParaView series, or .gif for the
            animation of a slice. By default, that slice stands upright in the middle of the box.
        fields: The results by name, such as "T" or "Q". The default is all fields, with the vorticity, Q, the
            dissipation and the heat flux. An animation shows by default p, T and the vorticity normal to its slice.
        points: The number of points along the longest side. The other sides get the same spacing. The default is 64
            in three dimensions, and otherwise 192.
        times: The number of evenly spaced times.
        at: Axes to hold fixed, in the units of the run's data, such as `{"y": 20.0}`. A parameter of the equation
            that is not named here is at the middle of its range.
        std: Add the standard deviation of each result, such as "T_std". An ensemble always does.
        overwrite: Let `out` replace a file. A file of the run and the run's data are never replaced.

    Returns:
        The values that were written, in the units of the run's data.

    Raises:
        InputError: A name or an axis is unknown, the run cannot be animated or has no error bars for `std`, the
            grid would not fit in memory, or `out` may not be written.

    Example:
        Store a stagnation-point flow to within 0.1%, and write it on a finer grid.

        >>> import numpy as np, xarray as xr, benard
        >>> line = np.linspace(0, 1, 9)
        >>> grid = xr.Dataset(coords={"t": line, "x": line, "z": line})
        >>> t, x, z = xr.broadcast(grid.t, grid.x, grid.z)
        >>> flow = grid.assign(u=x, w=-z, p=-(x**2 + z**2) / 2)
        >>> run = benard.fit(flow, out="run", viscosity=0.01, dimensions=2, tolerance="0.1%", progress=False)
        >>> fields = benard.export(run, "fields.nc", points=20, times=3)
        >>> dict(fields["u"].sizes)
        {'t': 3, 'z': 20, 'x': 20}
    """
    run, out = as_run(run), Path(out)
    fitted = run.fitted
    if files.suffix_of(out, (*outputs.WRITERS, ANIMATION_SUFFIX)) == ANIMATION_SUFFIX:
        outputs.check_replaceable(out, run.protected_files, overwrite)
    else:
        outputs.check_output(out, run.protected_files, overwrite)
    return export_grid(fitted, out, fields, points, times, at or {}, std)
