"""The record of a fit's rounds, which the loop keeps and the solvers plan by."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from benard.models.base import Model

# Reasons to stop after which a fit can go on. They are stored in `summary.json`.
INTERRUPTED = "interrupted"
STEPS_USED_UP = "the steps are used up"
TIME_USED_UP = "the time is used up"
SHORT_OF_MEMORY = "too little memory is free for its next level"

GradientNorms = dict[str, dict[str, float]]
"""The norm of each term's gradient, by layer of a network or by field of a spline."""


class Stage(NamedTuple):
    """A part of a fit, such as one level of a spline or one optimiser of a network. The label is only for people."""

    label: str
    number: int
    """The stages are numbered in order from 1. The state before the first step has 0."""


START = Stage("start", 0)


@dataclass(frozen=True)
class HistoryEntry:
    """The state of a fit after a round of steps."""

    step: int
    seconds: float
    stage: Stage
    validation_loss: float
    """The loss under the round's weights, on points that take no part in the fit."""
    training_terms: dict[str, float]
    """Each term's mean square in the round's last step."""
    validation_terms: dict[str, float]
    fields: dict[str, np.ndarray] = field(repr=False)
    """The fields on the validation grid."""
    gradient_norms: GradientNorms = field(default_factory=dict, repr=False)


@dataclass
class FitState:
    """All that the loop knows between two rounds."""

    model: Model
    best: Model
    best_index: int = 0
    """The place of the best model in the history."""
    history: list[HistoryEntry] = field(default_factory=list)
    stop_reason: str = ""
    broken_terms: list[str] = field(default_factory=list)
    """The terms that were not finite, if the fit broke down."""

    @property
    def has_ended(self) -> bool:
        """Whether it stopped in good order, and neither broke down nor was cut off."""
        return not self.broken_terms and self.stop_reason not in (INTERRUPTED, SHORT_OF_MEMORY)


def has_stalled(history: Sequence[HistoryEntry], factor: float) -> bool:
    """Whether the last 40% of the steps failed to cut the lowest validation loss to `factor` times what it was.

    A history of six entries or fewer is too short to tell.
    """
    early = [entry.validation_loss for entry in history if entry.step <= 0.6 * history[-1].step]
    return len(history) > 6 and min(entry.validation_loss for entry in history) > factor * min(early)
