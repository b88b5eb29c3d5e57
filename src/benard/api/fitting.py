"""Fit a model to data and equations, and write the run."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any

import jax

from benard.api import run as names
from benard.api.ensembling import fit_members
from benard.api.inputs import Inputs, listed, prepared
from benard.api.progress import deferred_interrupt, progress_bar
from benard.api.recording import Recorder
from benard.api.run import Run, opened
from benard.equations.base import Equation
from benard.errors import FitError, InputError
from benard.formats import files
from benard.models.base import Model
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

CLOSING_SECONDS = 2.0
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
    ensemble: int | None = None,
    equations: Sequence[Equation] = (),
    start: Run | str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: bool = True,
    started: float | None = None,
    **keys: Any,
) -> Run:
    """Reconstruct all fields from partial data, or solve an equation, and write the run to the folder `out`.

    `case` is a TOML file or the same tables as a dictionary. Further keywords, such as `Ra`, `steady` or
    `frame_interval`, set keys of its [equation] and [data] tables. `equations` are fitted along with the case's own.
    `start` is another run, whose fields are the first guess. `ensemble` fits so many members, which share the time.

    `time` is in seconds of wall time from `started` (`time.monotonic`; by default, now). With `steps`, a run repeats
    and resumes exactly, and `time` can only pause it. With neither, the fit stops when it no longer improves.
    After Ctrl-C the best state is saved, and KeyboardInterrupt is raised.
    """
    started, out, sources = monotonic() if started is None else started, Path(out), listed(data)
    _check_arguments(out, time, steps, seed, resume, overwrite)
    before: dict[str, Any] = {}
    if resume:
        header = read_archive(out / names.CHECKPOINT)[0]
        before = header["settings"]
        sources, case = sources or before["data"], case or before["case"]
        model, ensemble = (
            model or before["case"]["training"]["model"],
            ensemble or before["case"]["training"].get("ensemble"),
        )
        steps = steps or (before["steps"] if time is None or header["step"] < (before["steps"] or 0) else None)
        time = time or (None if steps else before["seconds_left"])
    inputs = prepared(sources, case, keys, model=model, ensemble=ensemble)
    settings = {
        "data": [str(Path(source).resolve()) for source in sources if isinstance(source, str | Path)],
        "case": inputs.given.tables(),
        "seed": before.get("seed", 0) if seed is None else seed,
        "steps": steps,
    }
    job = _Job(inputs, equations, None if start is None or resume else opened(start).fitted.model, progress)
    deadline = started + time if time else math.inf
    if inputs.case.training.ensemble:
        _chosen(build_problem(inputs.datasets, inputs.case, equations))  # Bad input must leave an older run whole.
        fit_members(job.run, out, settings, inputs.case.training.ensemble, started, deadline, resume)
    else:
        job.run(out, settings, started, deadline, resume)
    return Run(out)


@dataclass(frozen=True)
class _Job:
    inputs: Inputs
    equations: Sequence[Equation]
    earlier: Model | None
    progress: bool

    def run(self, out: Path, settings: dict[str, Any], started: float, deadline: float, resume: bool) -> None:
        seed, steps = settings["seed"], settings["steps"]
        problem = build_problem(self.inputs.datasets, self.inputs.case, self.equations, seed)
        if not problem.case.training.ensemble:
            self.inputs.datasets.clear()
        if problem.case.training.schedule == "cycles" and problem.observed and not steps and deadline == math.inf:
            steps = paper_steps(problem)
        settings = settings | {"steps": steps, "fingerprint": fingerprint(problem)}
        header, arrays = read_archive(out / names.CHECKPOINT) if resume else ({}, {})
        if resume and any(settings[key] != header["settings"][key] for key in ("fingerprint", "seed")):
            raise InputError(
                f"The data, case, seed or equations differ from those of {out}. Give the same, or start a new run."
            )
        budget = Budget(steps, deadline - CLOSING_SECONDS)
        method, surveyor = _trainer(header["kind"] if resume else _chosen(problem), problem, budget, seed)
        state = restore(header, arrays, problem, method, budget) if resume else Fit(m := method.start(self.earlier), m)
        spent = state.history[-1].seconds if resume else 0.0
        recorder = Recorder(out, problem, self.inputs.units, method, budget, settings, fresh=not resume)
        with deferred_interrupt() as interrupted, progress_bar(state, budget, self.progress) as update:
            loop = Loop(
                method, surveyor, budget, update, recorder.note, interrupted, lambda: spent + monotonic() - started
            )
            survey = loop.run(state)
            recorder.close(state, survey, started)
        if state.broken:
            raise FitError(f"The fit failed: {state.stop}. The best state before that is saved in {out}.")
        if interrupted():
            raise KeyboardInterrupt(f"The best state so far is saved in {out}. Continue with --resume.")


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
