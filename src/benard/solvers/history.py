"""The record of a fit's rounds, which the loop keeps and the solvers plan by."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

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
    second_start: bool = False
    """Whether its rounds began from a disturbed model. They are compared with the others, and never kept."""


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
    end_fields: dict[str, np.ndarray] = field(repr=False)
    """The fields at the first and the last time, which that grid leaves out."""
    gradient_norms: GradientNorms = field(default_factory=dict, repr=False)


def kept_rounds(history: Sequence[HistoryEntry]) -> list[HistoryEntry]:
    """The history without the rounds of a second start."""
    return [entry for entry in history if not entry.stage.second_start]


def has_stalled(history: Sequence[HistoryEntry], factor: float) -> bool:
    """Whether the last 40% of the steps failed to cut the lowest validation loss to `factor` times what it was.

    A history of six entries or fewer is too short to tell.
    """
    early = [entry.validation_loss for entry in history if entry.step <= 0.6 * history[-1].step]
    return len(history) > 6 and min(entry.validation_loss for entry in history) > factor * min(early)
