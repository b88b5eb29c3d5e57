"""How noisy the data are, and which of their values are outliers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from benard.models.base import Model
from benard.problem.problem import Problem
from benard.solvers.tuning import TUNING

MEDIAN_OF_NORMAL = 0.6745
"""The median size of a normal random number, in standard deviations."""


class SourceMisfit(NamedTuple):
    """The number of one source's misfits that are no outliers, and their mean square."""

    values: int
    mean_square: float


@dataclass(frozen=True)
class Noise:
    """What a field's misfits show, against the size of the field."""

    is_held_out: bool
    """Whether the misfits are those of held-out values. If there are too few of them, fitted values stand in."""
    outlier_threshold: float
    outlier_share: float
    mean_square: float
    """The mean square of the misfits that are no outliers."""
    by_source: dict[int, SourceMisfit]
    levels: dict[int, float]
    """For each source, the standard deviation of the noise alone."""
    level: float
    """The same for all sources together."""


def measured_noise(problem: Problem, model: Model) -> dict[str, Noise]:
    """The noise of each observed field."""
    noise, rng = {}, np.random.default_rng(0)
    for name in problem.observed_fields:
        fitted, held_out, fitted_sources, held_out_sources = [], [], [], []
        for split in (split for split in problem.splits if split.training.field == name):
            observation = split.training
            share = observation.count / problem.value_count(name)
            drawn = np.unique(observation.draw(int(share * TUNING.noise_values) + 1, rng))
            both = split.misfits(model, drawn)
            fitted.append(both[: len(drawn)])
            held_out.append(both[len(drawn) :])
            fitted_sources.append(np.full(len(drawn), observation.source))
            held_out_sources.append(np.full(len(split.held_out), observation.source))
        sizes = [np.abs(np.concatenate(misfits), dtype=float) for misfits in (fitted, held_out)]
        sources = [np.concatenate(numbers) for numbers in (fitted_sources, held_out_sources)]
        noise[name] = _noise_of(problem, name, *map(_Misfits, sizes, sources))
    return noise


def outlier_thresholds(problem: Problem, noise: Mapping[str, Noise]) -> dict[str, float]:
    """For each observed field, the size at which a misfit stops growing."""
    return {
        name: noise[name].outlier_threshold if name in noise else _first_outlier_threshold(problem, name)
        for name in problem.observed_fields
    }


class _Misfits(NamedTuple):
    """The sizes of some misfits, and the source of each."""

    sizes: np.ndarray
    sources: np.ndarray


def _noise_of(problem: Problem, name: str, fitted: _Misfits, held_out: _Misfits) -> Noise:
    """The noise that a field's misfits show. The outlier threshold is a multiple of their 90th percentile."""
    sizes, sources = held_out if len(held_out.sizes) else fitted
    threshold, first_threshold = (
        TUNING.outlier_factor * np.quantile(sizes, 0.9),
        _first_outlier_threshold(problem, name),
    )
    if name in problem.fields_with_outliers and len(sizes) >= 20:  # Fewer misfits have no 90th percentile to speak of.
        threshold = np.clip(threshold, TUNING.least_outlier_threshold, first_threshold)
    else:
        threshold = max(threshold, first_threshold)
    # Before the model has come near the data, all of them may lie above the threshold.
    is_regular = ~(sizes > max(threshold, sizes.min()))

    by_source, levels = {}, {}
    for source in np.unique(fitted.sources).tolist():
        own = sizes[is_regular & (sources == source)]
        by_source[source] = SourceMisfit(len(own), float(own @ own / max(len(own), 1)))
        levels[source] = _level(*(misfits.sizes[misfits.sources == source] for misfits in (fitted, held_out)))
    return Noise(
        is_held_out=bool(len(held_out.sizes)),
        outlier_threshold=float(threshold),
        outlier_share=float(np.mean(~is_regular)),
        mean_square=float(np.mean(sizes[is_regular] ** 2)),
        by_source=by_source,
        levels=levels,
        level=_level(fitted.sizes, held_out.sizes),
    )


def _level(fitted: np.ndarray, held_out: np.ndarray) -> float:
    """The standard deviation of the noise, from the sizes of misfits.

    A fit that follows each value by the share h lowers that value's squared misfit by the factor 1 - h, and raises that
    of a held-out value by its inverse. Their geometric mean is the noise, whatever h is.
    """
    return float(np.sqrt(np.median(fitted) * np.median(held_out if len(held_out) else fitted)) / MEDIAN_OF_NORMAL)


def _first_outlier_threshold(problem: Problem, name: str) -> float:
    """The threshold before any misfits are known. With `robust` off, it is so large that it has no effect."""
    if name in problem.fields_with_outliers:
        return TUNING.first_outlier_threshold
    return TUNING.clean_field_threshold if problem.case.training.robust else 1e6
