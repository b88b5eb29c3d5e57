"""What the loop asks of a solver."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from benard.models.base import Model
from benard.models.fitted import FittedModel
from benard.problem.problem import Problem
from benard.solvers.evidence import Evidence
from benard.solvers.history import FitState, GradientNorms, HistoryEntry, Stage
from benard.solvers.validation import Validation


class Progress(NamedTuple):
    """The share of the budget that is spent, and the share that one more step will take."""

    now: float
    per_step: float


class Descent(Protocol):
    """Steps of an optimiser under fixed settings."""

    def advance(self, count: int, progress: Progress) -> dict[str, float]:
        """Take so many steps, and return each term's mean square in the last one."""

    def model(self) -> Model:
        """The model that the steps so far have led to."""


@dataclass(frozen=True)
class Round:
    """A descent, and the most steps and seconds that it may take before it is validated."""

    stage: Stage
    descent: Descent
    steps: float = math.inf
    seconds: float = math.inf
    gradient_norms: Callable[[], GradientNorms] = dict
    final_terms: Callable[[], dict[str, float]] = dict
    """The terms' mean squares at the round's end, if its last step does not show them."""
    estimated_weights: Mapping[str, float] | None = None
    """The weights by which the round is validated, if they are not the problem's own."""


class SolverState(NamedTuple):
    """What a checkpoint needs besides the model and the history: numbers for its header, and arrays."""

    numbers: Mapping[str, Any]
    arrays: Mapping[str, np.ndarray]


class Solver(Protocol):
    """A way to fit one kind of model. It plans the rounds, and the loop carries them out."""

    @property
    def problem(self) -> Problem: ...

    def first_model(self, earlier: FittedModel | None = None) -> Model:
        """The model to begin with: from nothing, or from another run's."""

    def validate(self, model: Model) -> Validation:
        """A model's residuals and misfits at points that take no part in the fit."""

    def plan_round(self, model: Model, validation: Validation, history: Sequence[HistoryEntry]) -> Round | str:
        """The next round, or the reason to stop."""

    def evidence(self, fit: FitState, validation: Validation) -> Evidence:
        """What is known about the error of the fit's best state, whose `validation` this is."""

    def state(self) -> SolverState: ...

    def restore(self, state: SolverState) -> None: ...
