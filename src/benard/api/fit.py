"""Fit a model to data and equations, and write the run."""

import time as system_time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax

from benard.io import files
from benard.io.files import as_list
from benard.physics.equation import Equation
from benard.runs.fitting import fit_in_folder
from benard.runs.inputs import FitInput
from benard.runs.options import FitOptions
from benard.runs.run import Run, as_run


@jax.enable_x64(False)  # Each model has its own precision, whatever the caller's program has set.
def fit(
    data: files.Source | Sequence[files.Source] | None = None,
    case: str | Path | Mapping[str, Any] | None = None,
    *,
    out: str | Path,
    time: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    model: str | None = None,
    ensemble: int | None = None,
    tolerance: float | str | None = None,
    tiles: Mapping[str, int] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    equations: Sequence[Equation] = (),
    start: Run | str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    append: bool = False,
    progress: bool = True,
    clock: Callable[[], float] = system_time.monotonic,
    started: float | None = None,
    **keys: Any,
) -> Run:
    """Reconstruct all fields of a flow from partial data, or solve an equation, and write the run to a folder.

    With neither `time` nor `steps`, the fit stops when it no longer improves. Read the verdict in the run's summary
    before you use its fields.

    Args:
        data: A file, a folder of numbered files, an xarray Dataset, a pandas DataFrame, or a list of these.
            Every value that is not NaN is an observation. Leave it out to solve an equation without data.
        case: A TOML file with the equation, the domain and the walls, or the same tables as a dictionary. It may be
            left out if the data's attributes or the `keys` state the equation.
        out: The folder for the run. It is made if it does not exist.
        time: The wall time for the whole fit, in seconds. Together with `steps`, it can only pause the fit.
        steps: The total number of optimiser steps. Such a run repeats exactly, and resumes exactly.
        seed: The seed of the random numbers. The default is 0.
        model: "spline" for tensor-product B-splines, or "mlp" for a neural network. The default, "auto", chooses
            from the problem.
        ensemble: Fit so many independent models, such as 5, which share the `time`. Their scatter widens the error
            bars where it is larger. The default is one model.
        tolerance: Compress the data: store the smallest model whose RMS error is within this fraction of each
            field's standard deviation, such as 0.01 or "1%".
        tiles: The number of parts along each axis, such as `{"t": 4}`. Each is fitted on its own, and they are
            blended. By default, data are split only if they are too large for one fit.
        workers: The number of local processes that fit tiles or an ensemble's members side by side.
        scheduler: The address of a Dask cluster that fits them instead.
        equations: Equations of your own, which are fitted along with those of the case. See `equation`.
        start: Another run, or its path, whose fields are the first guess.
        resume: Continue the run in `out` from its checkpoint. The data and the case need not be given again.
        overwrite: Replace a run that is already in `out`.
        append: Add the data's later times to the run in `out`.
        progress: Show the progress on the standard error stream.
        clock: A function that returns the time in seconds, against which `time` is measured.
        started: The reading of the `clock` from which `time` counts. The default is the moment of the call.
        **keys: Keys of the case's [equation] and [data] tables, which take precedence over the case's own. Examples
            are `Ra=2e7`, `steady=True` and `frame_interval="0.1 s"`.

    Returns:
        The run, for `predict`, `score`, `export` and `report`.

    Raises:
        InputError: The data, the case or an option is wrong, or `out` already holds a run. No file is changed.
        FitError: The fit broke down, for example because an equation gave NaN. Its best state is saved.
        KeyboardInterrupt: Ctrl-C was pressed. The best state is saved, and `resume` continues from it.

    Example:
        Solve -k u'' + u' = 1 with u = 0 at both ends. Outside a thin layer at x = 1, the solution is u = x.

        >>> import benard
        >>> case = {
        ...     "equation": {"name": "reaction-advection-diffusion", "k": 1e-3, "a": [1.0], "f": 1.0},
        ...     "domain": {"x": [0.0, 1.0]},
        ...     "boundary": {"x_min": {"u": 0.0}, "x_max": {"u": 0.0}},
        ... }
        >>> run = benard.fit(case=case, out="run", steps=20, progress=False)
        >>> round(float(benard.predict(run, {"x": 0.5})["u"]), 2)
        0.5
    """
    options = FitOptions(
        started=clock() if started is None else started,
        seconds=time,
        steps=steps,
        seed=seed,
        equations=equations,
        start=None if start is None else as_run(start).model_path,
        resume=resume,
        overwrite=overwrite,
        append=append,
        progress=progress,
        workers=workers,
        scheduler=scheduler,
        clock=clock,
    )
    training = {"model": model, "ensemble": ensemble, "tolerance": tolerance, "tiles": tiles}
    fit_in_folder(Path(out), FitInput(as_list(data), case, keys, training), options)
    return Run(out)
