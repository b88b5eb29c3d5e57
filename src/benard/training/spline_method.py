"""Training a spline from coarse to fine: when to refine, how far, and under which weights."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from benard.errors import InputError
from benard.models.base import Model
from benard.models.basis import Basis
from benard.models.spline import Spline
from benard.models.tensor import transform
from benard.problem.problem import Problem
from benard.training import resolution
from benard.training.budget import Budget
from benard.training.level import Level, Run
from benard.training.method import SECOND_START, Check, Round, change, rms
from benard.training.smoothness import roughness
from benard.training.spline_loss import Bases
from benard.training.survey import Survey, Surveyor

FIRST_COST = 0.04
"""Seconds per step on the first level."""

GROWTH = 5.0
"""The ratio of cost between levels."""

LEVEL_STEPS = 200
"""The steps that a level needs at least, after a coarser one."""

SETUP_SECONDS = 8.0
"""What compiling and preconditioning a level takes."""

PRIOR_DATA = 0.005
PRIOR = 0.02
"""The share of the equations' loss that each field's roughness along each axis is given."""


class SplineMethod:
    def __init__(self, problem: Problem, surveyor: Surveyor, budget: Budget, seed: int) -> None:
        self.problem, self.surveyor, self.budget, self.seed = problem, surveyor, budget, seed
        cost = FIRST_COST
        if budget.timed and budget.seconds_left < 4 * SETUP_SECONDS:  # There is time for one level only.
            cost = max(budget.seconds_left - SETUP_SECONDS, 2) / (2 * LEVEL_STEPS)
        # With more unknowns than observations, the first level would chase single values and converge slowly.
        seen = max(sum(block.count for block in problem.blocks(name)) for name in problem.observed)
        self.bases = resolution.finest(problem, resolution.first_needs(problem), cost, most=10.0, size=seen)
        needed, allowed = resolution.memory_needed(problem, self.bases), resolution.memory_allowed(problem)
        if needed > allowed:
            raise InputError(
                f"A spline needs {needed / 1e9:.1f} GB for these data even at its coarsest, and {allowed / 1e9:.1f} GB "
                "are allowed. Raise training.memory, thin the data, or use --model mlp."
            )
        self.level: Level | None = None
        self.second: Callable[[], Spline] | None = None
        self.notes: dict[str, Any] = {"level": 1, "steps": 0, "seconds": 0.0, "last": False, "stiffen": 1.0}

    def start(self) -> Spline:
        cores = {name: np.zeros([basis.size for basis in bases], np.float32) for name, bases in self.bases.items()}
        return Spline(self.problem.frame, self.bases, cores)

    def memory(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return self.notes, self.second().arrays() if self.second else {}

    def recall(self, notes: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        # More time may be worth another level.
        self.notes = dict(notes) | {"last": notes["last"] and not self.budget.timed}
        self.second = partial(Spline.restore, self.problem.frame, arrays) if arrays else None

    def plan(self, model: Model, survey: Survey, history: list[Check], budget: Budget) -> Round | str:
        assert isinstance(model, Spline)
        main = [check for check in history if check.stage != SECOND_START]
        here = [check for check in main if check.stage == f"level {self.notes['level']}"]
        if not here:
            return self._round(model, model.bases, self.surveyor(None), history, budget)
        taken = here[-1].step - self.notes["steps"]
        moving = max(map(rms, change(self.problem, main[-2].fields, main[-1].fields).values()))
        settled = len(here) > 1 and moving < 0.4 * math.sqrt(main[-1].merit) + 1e-4
        if budget.timed:
            overdue = (
                budget.spent - self.notes["seconds"] > (0.12 if self.notes["level"] == 1 else 0.3) * budget.seconds_left
            )
        else:
            overdue = taken > min(0.4 * budget.steps_left, 5000)
        seconds = len(history) - len(main)
        if seconds == 1:
            return self._second_start(model, survey, history, budget, taken)
        if self.notes["last"] or not (settled or overdue or history[-1].stage == SECOND_START):
            if len(here) > 3 and moving < 3e-4 + (0 if budget.progress else 0.1 * math.sqrt(main[-1].merit)):
                return "the fields stopped changing, and finer knots would not help or do not fit the budget"
            if not budget.progress and taken > 20_000:
                return "the held-out error stopped improving"
            return self._round(model, model.bases, survey, history, budget)
        if not seconds:
            return self._second_start(model, survey, history, budget, taken)
        bases = self._refined(model, main, budget, taken)
        self.notes |= (
            {"last": True}
            if bases is None
            else {"level": self.notes["level"] + 1, "steps": budget.step, "seconds": budget.spent}
        )
        return self._round(model, bases or model.bases, survey, history, budget)

    def _refined(self, model: Spline, main: list[Check], budget: Budget, taken: int) -> Bases | None:
        """The next level's bases, or None if the last refinement did not help or another would not pay."""
        earlier = [check for check in main[1:] if check.stage != main[-1].stage]
        if (earlier and main[-1].merit > 0.85 * earlier[-1].merit) or main[-1].merit < 1e-7:
            return None
        now = resolution.step_cost(self.problem, model.bases)
        growth = GROWTH
        if budget.timed:
            pace = (budget.spent - self.notes["seconds"]) / (budget.step - self.notes["steps"])
            room = (budget.seconds_left - SETUP_SECONDS) / pace / max(LEVEL_STEPS, 0.8 * min(taken, 1500))
            # The last level gets most of the time: with room for two, this one is the smaller step.
            self.notes["last"] = room < 2 * GROWTH
            growth = room if self.notes["last"] else min(GROWTH, math.sqrt(room))
        elif budget.steps_left < LEVEL_STEPS / 3:
            return None
        bases = resolution.finest(self.problem, resolution.measured_needs(self.problem, model), growth * now)
        return bases if resolution.step_cost(self.problem, bases) > 1.4 * now else None

    def _run(self, model: Spline, bases: Bases, survey: Survey, history: list[Check], start: Spline) -> Run:
        if self.level is None or self.level.bases is not bases:
            self.level = Level(self.problem, bases)
        return Run(self.level, start, survey, self._weights(model, bases, history))

    def _round(self, model: Spline, bases: Bases, survey: Survey, history: list[Check], budget: Budget) -> Round:
        """Rounds grow longer, since each new preconditioner costs the optimiser its memory."""
        steps = int(np.clip(0.7 * (budget.step - self.notes["steps"]), 30 if self.notes["level"] == 1 else 50, 1000))
        seconds = 0.3 * budget.seconds_left if budget.timed and not self.notes["last"] else math.inf
        return Round(
            f"level {self.notes['level']}", self._run(model, bases, survey, history, model), steps, max(seconds, 1)
        )

    def _second_start(self, model: Spline, survey: Survey, history: list[Check], budget: Budget, steps: int) -> Round:
        """One of two rounds from a disturbed model. The second shows how fast the disturbance fades."""
        start = self.second() if self.second else self._disturbed(model)
        run = self._run(model, model.bases, survey, history, start)
        self.second = None if self.second else run.model
        steps = int(min(max(steps, LEVEL_STEPS) / 2, 0.15 * budget.steps_left + 1))
        return Round(SECOND_START, run, steps, max(0.02 * budget.seconds_left, 0.5) if budget.timed else math.inf)

    def _disturbed(self, model: Spline) -> Spline:
        """Add to every field a smooth one of half its size, which the prior cannot see. Only the data can undo that."""
        rng, cores = np.random.default_rng([self.seed, 2]), {}
        for name, bases in model.bases.items():
            smooth = [
                Basis(np.linspace(-1, 1, 5), True, 3) if b.periodic else Basis(np.array([-1.0, 1.0]), degree=2)
                for b in bases
            ]
            kick = transform(
                rng.standard_normal([s.size for s in smooth]), [b.projection(s) for b, s in zip(bases, smooth)]
            )
            cores[name] = model.cores[name] + (0.5 / rms(kick) * kick).astype(np.float32)
        return Spline(model.frame, model.bases, cores)

    def _weights(self, model: Spline, bases: Bases, history: list[Check]) -> dict[str, Any]:
        """The prior is fitted: its strength makes the model's own roughness a fixed share of the equations' loss."""
        main = [check for check in history if check.stage != SECOND_START]
        weights: dict[str, Any] = self.problem.weights
        physics = sum(weights[t.name] * main[-1].checked[t.name] for t in self.problem.terms if not t.face)
        for name, new in bases.items():
            old = model.bases[name]
            rough = np.array([cells.sum() for cells in roughness(old, model.cores[name])])
            rough *= np.array([(a.cells / b.cells) ** 3 for a, b in zip(old, new)])
            strengths = np.clip(
                (PRIOR * physics + PRIOR_DATA * main[-1].checked.get(f"data_{name}", 0.0)) / (rough + 1e-12), 1e-6, 10.0
            )
            weights[f"smoothness_{name}"] = strengths if len(main) > 1 else np.full(len(new), 1e-3)
        return weights
