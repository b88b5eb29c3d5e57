"""What the loop asks of a way to train a model, and the record that they share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from benard.models.base import Model
from benard.training.budget import Budget
from benard.training.survey import Survey


@dataclass(frozen=True)
class Check:
    """The state of a fit after a round of steps."""

    step: int
    seconds: float
    stage: str
    merit: float
    """The loss under the problem's own weights, on points that take no part in training."""
    trained: dict[str, float]
    checked: dict[str, float]
    fields: dict[str, np.ndarray] = field(repr=False)


class Descent(Protocol):
    def advance(self, count: int, progress: tuple[float, float]) -> dict[str, float]:
        """Take steps, given the budget's progress now and per step. Returns the last step's loss terms."""

    def model(self) -> Model: ...


@dataclass(frozen=True)
class Round:
    """Steps under fixed settings. The stage `SECOND_START` is compared, and never kept."""

    stage: str
    descent: Descent
    steps: int
    seconds: float = float("inf")


class Method(Protocol):
    def start(self) -> Model: ...

    def plan(self, model: Model, survey: Survey, history: list[Check], budget: Budget) -> Round | str:
        """The next round, or the reason to stop."""

    def memory(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """What a checkpoint needs besides the model and the history."""

    def recall(self, notes: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None: ...


SECOND_START = "second start"


def change(first: Mapping[str, np.ndarray], second: Mapping[str, np.ndarray], timed: bool) -> dict[str, np.ndarray]:
    """The difference between two surveys' fields, against the second's spread. Pressure loses its mean at each time."""
    found = {}
    for name, new in second.items():
        old = first[name]
        if name == "p":
            old, new = (a - a.mean(tuple(range(timed, a.ndim)), keepdims=True) for a in (old, new))
        found[name] = (new - old) / max(float(new.std()), 1e-6)
    return found


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=float))))
