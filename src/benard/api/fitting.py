"""Fit a model to data and equations, and write the run."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from time import monotonic
from typing import Any

import jax

from benard.api import run as names
from benard.api.inputs import listed, resolved
from benard.api.progress import deferred_interrupt, progress_bar
from benard.api.recording import Recorder
from benard.api.run import Run, opened
from benard.equations.base import Equation
from benard.errors import FitError, InputError
from benard.formats import files
from benard.problem.problem import Problem, build_problem
from benard.storage import read_archive
from benard.training import resolution
from benard.training.budget import Budget
from benard.training.checkpoint import fingerprint, restore
from benard.training.collocation import GradedSurveyor
from benard.training.layered_method import LayeredMethod
from benard.training.loop import Fit, Loop
from benard.training.method import Method
from benard.training.mlp_method import MLPMethod, paper_steps
from benard.training.spline_method import SplineMethod
from benard.training.survey import Surveyor

CLOSING_SECONDS = 1.5
"""Kept back from the time budget, to judge and save the fit."""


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
    equations: Sequence[Equation] = (),
    start: Run | str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: bool = True,
    started: float | None = None,
    **equation: Any,
) -> Run:
    """Reconstruct all fields from partial data, or solve an equation, and write the run to the folder `out`.

    `case` is a TOML file or the same tables as a dictionary. Further keywords, such as `Ra`, `Pr`, `scaling` or
    `steady`, set keys of its [equation] table. `equations` are fitted along with the case's own. `start` is
    another run, whose fields are the first guess.

    `time` is in seconds of wall time from `started` (`time.monotonic`; by default, now). With `steps`, a run repeats
    and resumes exactly, and `time` can only pause it. With neither, the fit stops when it no longer improves.
    After Ctrl-C the best state is saved, and KeyboardInterrupt is raised.
    """
    started, out, sources = monotonic() if started is None else started, Path(out), listed(data)
    _check_arguments(out, time, steps, seed, resume, overwrite)
    before: dict[str, Any] = {}
    if resume:
        header, arrays = read_archive(out / names.CHECKPOINT)
        before = header["settings"]
        sources, case = sources or before["data"], case or before["case"]
        model = model or before["case"]["training"]["model"]
        steps = steps or (before["steps"] if time is None or header["step"] < (before["steps"] or 0) else None)
        time = time or (None if steps else before["seconds_left"])
    seed = before.get("seed", 0) if seed is None else seed
    datasets = [files.read(source) for source in sources]
    problem = build_problem(
        datasets, resolved(case, datasets, equation).updated("training", model=model), equations, seed
    )
    del datasets
    if problem.case.training.schedule == "cycles" and problem.observed and not (time or steps):
        steps = paper_steps(problem)
    settings = {
        "data": [str(Path(source).resolve()) for source in sources if isinstance(source, str | Path)],
        "case": problem.case.tables(),
        "seed": seed,
        "steps": steps,
        "fingerprint": fingerprint(problem),
    }
    if resume and any(settings[key] != before[key] for key in ("fingerprint", "seed")):
        raise InputError(
            f"The data, case, seed or equations differ from those of {out}. Give the same, or start a new run."
        )

    budget = Budget(steps, started + time - CLOSING_SECONDS if time else math.inf)
    method, surveyor = _trainer(header["kind"] if resume else _chosen(problem), problem, budget, seed)
    if resume:
        state = restore(header, arrays, problem, method, budget)
    else:
        state = Fit(first := method.start(None if start is None else opened(start).fitted.model), first)
    earlier = state.history[-1].seconds if resume else 0.0
    recorder = Recorder(out, problem, method, budget, settings, fresh=not resume)
    with deferred_interrupt() as interrupted, progress_bar(state, budget, progress) as update:
        loop = Loop(
            method, surveyor, budget, update, recorder.note, interrupted, lambda: earlier + monotonic() - started
        )
        survey = loop.run(state)
        recorder.close(state, survey, started)
    if state.broken:
        raise FitError(f"The fit failed: {state.stop}. The best state before that is saved in {out}.")
    if interrupted():
        raise KeyboardInterrupt(f"The best state so far is saved in {out}. Continue with --resume.")
    return Run(out)


def _check_arguments(
    out: Path, time: float | None, steps: int | None, seed: int | None, resume: bool, overwrite: bool
) -> None:
    for name, value in (("time", time), ("steps", steps)):
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"--{name} is {value}. Give a positive number.")
    if seed is not None and seed < 0:
        raise InputError(f"--seed is {seed}. Give zero or more.")
    if resume and overwrite:
        raise InputError("--resume and --overwrite exclude each other. Choose one.")
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give a folder for the run.")
    held = [name for name in names.FILES if (out / name).exists()]
    if held == [names.CASE]:
        raise InputError(f"{out} holds a {names.CASE} that no fit wrote, and it would be lost. Choose another folder.")
    if held and not (resume or overwrite):
        raise InputError(f"{out} already holds {held[0]}. Choose another folder, or pass --resume or --overwrite.")


def _trainer(kind: str, problem: Problem, budget: Budget, seed: int) -> tuple[Method, Surveyor | GradedSurveyor]:
    if problem.geometry:
        graded = GradedSurveyor(problem)
        return LayeredMethod(graded.collocation, budget, seed) if problem.layered else MLPMethod(
            problem, budget, seed
        ), graded
    surveyor = Surveyor(problem)
    return SplineMethod(problem, surveyor, budget, seed) if kind == "spline" else MLPMethod(
        problem, budget, seed
    ), surveyor


def _chosen(problem: Problem) -> str:
    """The spline is the more accurate in equal time. It holds all data in memory, though, and the MLP does not."""
    if problem.geometry:
        if problem.case.training.model == "spline":
            raise InputError("The spline reconstructs from data, and cannot solve this equation. Leave out --model.")
        return "layers" if problem.layered else "mlp"
    if methods := problem.case.training.network_only:
        if problem.case.training.model == "spline":
            raise InputError(f"training.{methods[0]} is for the MLP, and the model is the spline. Drop one of them.")
        return "mlp"
    if problem.case.training.model != "auto":
        return problem.case.training.model
    coarsest = resolution.bases_for(problem, resolution.first_needs(problem), 1.0)
    return "spline" if resolution.memory_needed(problem, coarsest) <= resolution.memory_allowed(problem) else "mlp"
