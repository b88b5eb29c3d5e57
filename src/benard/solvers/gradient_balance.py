"""Weights that even out the gradients of the loss terms (Wang, Teng and Perdikaris 2021).

This is one of the convection paper's experiments. No default uses it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence

import jax
import numpy as np

from benard.physics.record import Array
from benard.problem.blocks import Weights
from benard.solvers.history import GradientNorms, HistoryEntry

PERSISTENCE = 0.7
"""The share of a factor's logarithm that lasts from round to round."""

LARGEST_FACTOR = 30.0
"""The largest factor by which balancing raises or lowers a weight."""


def only_one_term(weights: Weights, name: str) -> Weights:
    """The weights in single precision, with zero for the prior, the penalty and every term but one."""
    weights = jax.tree.map(np.float32, weights)
    terms, precisions, zero = jax.tree.map(np.zeros_like, (weights.terms, weights.precisions, weights.l1))
    return weights._replace(terms={**terms, name: weights.terms[name]}, precisions=precisions, l1=zero, l2=zero)


def gradient_norms(
    gradient: Callable[[Weights], Mapping[str, Array]], weights: Weights, term_names: Iterable[str]
) -> GradientNorms:
    """The norm of each term's gradient in each part of a model.

    `gradient` takes the weights, so one compiled function serves every term: all others get the weight zero.
    """
    norms = {}
    for name in term_names:
        parts = gradient(only_one_term(weights, name))
        norms[name] = {part: float(np.linalg.norm(np.ravel(values))) for part, values in parts.items()}
    return norms


def balanced(term_weights: Mapping[str, float], history: Sequence[HistoryEntry]) -> dict[str, float]:
    """The weights, times running averages of the factors that would give all terms' gradients one norm."""
    log_factors: dict[str, float] = {}
    for entry in history:
        norms = {name: np.linalg.norm(list(parts.values())) for name, parts in entry.gradient_norms.items()}
        log_norms = {name: np.log(norm) for name, norm in norms.items() if 0 < norm < np.inf}
        for name, log_norm in log_norms.items():
            wanted = np.mean(list(log_norms.values())) - log_norm
            wanted = np.clip(wanted, -np.log(LARGEST_FACTOR), np.log(LARGEST_FACTOR))
            log_factors[name] = PERSISTENCE * log_factors.get(name, 0.0) + (1 - PERSISTENCE) * wanted
    return {name: weight * np.exp(log_factors.get(name, 0.0)) for name, weight in term_weights.items()}
