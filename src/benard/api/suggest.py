"""Rank the places where further probes would help a run most."""

from pathlib import Path

import pandas as pd

from benard.io import files, outputs
from benard.io.text import table
from benard.runs.probe_plan import plan_probes
from benard.runs.run import Run, as_run


def suggest(
    run: Run | str | Path,
    out: str | Path | None = None,
    *,
    probes: int = 5,
    field: str | None = None,
    noise: float | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Rank the places where further probes would most reduce the error of a field.

    A probe is a fixed point that records the field at all times of the record. Each place is the best one given those
    before it, so the first rows are also the plan for fewer probes.

    Args:
        run: A run, or the path of its folder or of its model.npz.
        out: A .csv file to write the table to. By default nothing is written.
        probes: The number of probes, from 1 to 200.
        field: The field that they record, such as "T". The default is the one with the largest estimated error,
            apart from a pressure whose level nothing fixes.
        noise: The standard deviation of a probe's noise, in the field's unit. The default is 1% of the field's spread.
        overwrite: Let `out` replace a file. A file of the run and the run's data are never replaced.

    Returns:
        A row for each probe, in the units of the run's data. It has the "rank", the coordinates, the present standard
        deviation there as an RMS over time, such as "T_std", and "remaining_error_pct". That is the field's expected
        error with this probe and those before it, in percent of its spread. The table's `attrs` hold the "field", its
        present "error_pct", and the "units" of the columns that have one.

    Raises:
        InputError: The field is unknown, the run has no error bars, `probes` or `noise` is out of range, or `out` may
            not be written.

    Example:
        Reconstruct a stagnation-point flow from its velocity, and place two probes of u.

        >>> import numpy as np, xarray as xr, benard
        >>> line = np.linspace(0, 1, 9)
        >>> grid = xr.Dataset(coords={"x": line, "z": line})
        >>> x, z = xr.broadcast(grid.x, grid.z)
        >>> flow = grid.assign(u=x, w=-z)
        >>> run = benard.fit(flow, out="run", viscosity=0.01, dimensions=2, steady=True, steps=20, progress=False)
        >>> list(benard.suggest(run, probes=2, field="u").columns)
        ['rank', 'x', 'z', 'u_std', 'remaining_error_pct']
    """
    run = as_run(run)
    if out is not None:
        files.suffix_of(Path(out), (".csv",))
        outputs.check_output(Path(out), run.protected_files, overwrite)
    plan = plan_probes(run.fitted, probes, field, noise)
    if out is not None:
        outputs.write(plan, Path(out))
    frame = table.to_frame(plan)
    frame.attrs = plan.attrs
    return frame
