"""One fit from start to end: its problem, its method, the loop, and the files of its run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic
from typing import Any

import jax

from benard.api import run as names
from benard.api.inputs import Inputs
from benard.api.progress import deferred_interrupt, progress_bar
from benard.api.recording import Recorder
from benard.equations.base import Equation
from benard.errors import FitError, InputError
from benard.models.base import Model
from benard.problem.case import load_case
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


@dataclass(frozen=True)
class Job:
    inputs: Inputs
    equations: Sequence[Equation]
    earlier: Model | None
    progress: bool
    borrowed: frozenset[str] = frozenset()

    def within(self, settings: dict[str, Any], out: Path, seconds: float) -> None:
        """As one of many: from now on, and from a checkpoint if the folder has one."""
        now = monotonic()
        self.run(out, settings, now, now + seconds, (out / names.CHECKPOINT).exists())

    @jax.enable_x64(False)  # Each model has its own precision, whatever the caller's program has set.
    def run(self, out: Path, settings: dict[str, Any], started: float, deadline: float, resume: bool) -> None:
        seed, steps = settings["seed"], settings["steps"]
        problem = build_problem(self.inputs.datasets, self.inputs.case, self.equations, seed)
        problem = replace(problem, borrowed=self.borrowed)
        if not problem.case.training.ensemble:
            self.inputs.datasets.clear()
        if problem.case.training.schedule == "cycles" and problem.observed and not steps and deadline == math.inf:
            steps = paper_steps(problem)
        header, arrays = read_archive(out / names.CHECKPOINT) if resume else ({}, {})
        same = resume and load_case(header["settings"]["case"]) == load_case(settings["case"])
        case = header["settings"]["case"] if same else settings["case"]
        settings = settings | {"steps": steps, "case": case, "fingerprint": fingerprint(problem, case)}
        if resume and any(settings[key] != header["settings"][key] for key in ("fingerprint", "seed")):
            raise InputError(
                f"The data, case, seed or equations differ from those of {out}. Give the same, or start a new run."
            )
        budget = Budget(steps, deadline - CLOSING_SECONDS)
        method, surveyor = _trainer(header["kind"] if resume else chosen(problem), problem, budget, seed)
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


def chosen(problem: Problem) -> str:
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
