"""How noisy the data are, which of them are wild, and the weights that follow from that."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from benard.problem.problem import Problem

REACH = 8.0
"""A misfit is wild at this many times the 90th percentile: 13 standard deviations of a normal one."""

NEAREST = 0.4
"""But never below this share of the field's size, since a sharp feature that is not yet resolved misses by less."""

FURTHEST = 30.0
"""The cut for a field that has shown no wild values. There a large misfit is the model's fault, and must count."""


@dataclass(frozen=True)
class Noise:
    """A field's held-out misfits, in scaled units."""

    level: float
    """Their standard deviation, from their median size."""
    cut: float
    wild: float
    """The share of them beyond the cut."""
    square: float
    """The mean square of the rest."""

    @classmethod
    def of(cls, problem: Problem, name: str, misses: np.ndarray) -> "Noise":
        sizes = np.abs(misses, dtype=float)
        middle, high = np.quantile(sizes, [0.5, 0.9])
        cut = max(REACH * high, NEAREST if name in problem.spiky and len(sizes) >= 20 else _first_cut(problem))
        wild = sizes > cut
        return cls(float(middle / 0.6745), float(cut), float(wild.mean()), float(np.mean(sizes[~wild] ** 2)))


def _first_cut(problem: Problem) -> float:
    return FURTHEST if problem.case.training.robust else 1e6


def matched(problem: Problem, weights: Mapping[str, float], noise: Mapping[str, Noise]) -> dict[str, float]:
    """The weights with each field's cut. Noisy data count for less, and so the equations for more."""
    found = dict(weights)
    for name in problem.observed:
        found[f"cut_{name}"] = noise[name].cut if name in noise else _first_cut(problem)
        found[f"data_{name}"] *= float(os.environ.get("DW", 1)) if name in noise and noise[name].level < 0.05 else 1
    return found
