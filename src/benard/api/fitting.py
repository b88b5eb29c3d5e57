"""Fit a model to data and equations, and write the run."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from time import monotonic
from typing import Any

import jax

from benard.api import run as names
from benard.api.ensembling import fit_members
from benard.api.inputs import Order, converted, described, listed
from benard.api.job import Job, chosen
from benard.api.parts import discard
from benard.api.run import Run, opened
from benard.api.tiling import fit_tiles, tiling_for
from benard.api.varying import by_rayleigh, fit_each
from benard.equations.base import Equation
from benard.errors import InputError
from benard.formats import files
from benard.problem.problem import build_problem
from benard.storage import open_archive
from benard.tiles import pool

HANDED_ON = ("model", "ensemble", "tolerance", "tiles")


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
    started: float | None = None,
    **keys: Any,
) -> Run:
    """Reconstruct all fields from partial data, or solve an equation, and write the run to the folder `out`.

    `case` is a TOML file or the same tables as a dictionary. Further keywords, such as `Ra`, `steady` or
    `frame_interval`, set keys of its [equation] and [data] tables. `equations` are fitted along with the case's own.
    `start` is another run, whose fields are the first guess. `ensemble` fits so many members, which share the time.

    `tolerance`, such as 0.01 or "1%", stores the smallest model within that RMS error. Large data are split into
    tiles, and `tiles`, such as {"t": 4}, sets their numbers. Tiles and members run on so many `workers`, or on the
    Dask cluster at `scheduler`. `append` adds the data's later times to the run.

    `time` is in seconds of wall time from `started` (`time.monotonic`; by default, now). With `steps`, a run repeats
    and resumes exactly, and `time` can only pause it. With neither, the fit stops when it no longer improves.
    After Ctrl-C the best state is saved, and KeyboardInterrupt is raised.
    """
    started, out, sources = monotonic() if started is None else started, Path(out), listed(data)
    _check_arguments(out, time, steps, seed, resume, overwrite, append)
    pool.check(workers, scheduler)
    training = dict(zip(HANDED_ON, (model, ensemble, tolerance, tiles)))
    before: dict[str, Any] = {}
    append = append and (out / names.MODEL).exists()
    if resume:
        header = open_archive(out / (names.PLAN if (out / names.PLAN).exists() else names.CHECKPOINT))[0]
        if header.get("whole"):
            return Run(out)
        before = header["settings"]
        sources, case, append = sources or before["data"], case or before["case"], before.get("append", False)
        training = {key: value or before["case"]["training"].get(key) for key, value in training.items()}
        steps = steps or (before["steps"] if time is None or header["step"] < (before["steps"] or 0) else None)
        time = time or (None if steps else before["seconds_left"])
    elif append:
        case = case or out / names.CASE
        training["tolerance"] = tolerance or Run(out).fitted.case["training"].get("tolerance")
    given, parts = described(sources, case, keys, **training)
    settings = {
        "data": [str(Path(source).resolve()) for source in sources if isinstance(source, str | Path)],
        "case": given.tables(),
        "seed": before.get("seed", 0) if seed is None else seed,
        "steps": steps,
    } | ({"append": True} if append else {})
    earlier = None if start is None or resume else opened(start).fitted.model
    deadline = started + time if time else math.inf
    order = Order(out, settings, equations, started, deadline, resume, progress, workers, scheduler)
    runs = by_rayleigh(given, parts)
    tiling = None if runs else tiling_for(given, parts, order)
    if runs or tiling:
        if earlier or (runs and append):
            raise InputError("--start is for a single fit, and --append for a single Ra. Leave it out.")
        fit_tiles(tiling, order) if tiling else fit_each(fit, given, runs, order)
        return Run(out)
    job = Job(converted(given, parts), equations, earlier, progress)
    parts.clear()
    if given.training.ensemble:
        chosen(
            build_problem(job.inputs.datasets, job.inputs.case, equations)
        )  # Bad input must leave an older run whole.
    discard(out)
    if given.training.ensemble:
        fit_members(job, given.training.ensemble, order)
    else:
        job.run(out, settings, started, deadline, resume)
    return Run(out)


def _check_arguments(
    out: Path, time: float | None, steps: int | None, seed: int | None, resume: bool, overwrite: bool, append: bool
) -> None:
    for name, value in (("time", time), ("steps", steps)):
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"--{name} is {value}. Give a positive number.")
    if seed is not None and seed < 0:
        raise InputError(f"--seed is {seed}. Give zero or more.")
    if overwrite and (resume or append):
        raise InputError(f"--{'resume' if resume else 'append'} and --overwrite exclude each other. Choose one.")
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give a folder for the run.")
    held = [name for name in names.FILES if (out / name).exists()]
    if held == [names.CASE]:
        raise InputError(f"{out} holds a {names.CASE} that no fit wrote, and it would be lost. Choose another folder.")
    if names.PLAN in held and not (resume or overwrite):
        raise InputError(f"{out} holds a fit that has not ended. Pass --resume to end it, or --overwrite.")
    if held and not (resume or overwrite or (append and names.MODEL in held)):
        raise InputError(f"{out} already holds {held[0]}. Choose another folder, or pass --resume or --overwrite.")
