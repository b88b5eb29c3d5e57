"""How noisy the data are, and which of their values are outliers."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from benard.models.base import Model
from benard.problem.problem import Problem
from benard.solvers.tuning import TUNING

MEDIAN_OF_NORMAL = 0.6745
"""The median size of a normal random number, in standard deviations."""


class SourceNoise(NamedTuple):
    """What one source's misfits show."""

    single_values: int
    """The number of its held-out single values that are no outliers."""
    mean_square: float
    """The mean square of their misfits."""
    level: float
    """The standard deviation of the noise alone."""


@dataclass(frozen=True)
class Noise:
    """What a field's misfits show, against the size of the field. Mean squares leave out the outliers."""

    is_held_out: bool
    """Whether any values are held out. If none are, fitted values stand in for them."""
    outlier_threshold: float
    outlier_share: float
    mean_square: float
    """That of whole tracks if some are held out, and else that of single values."""
    of_all_sources: SourceNoise
    by_source: dict[int, SourceNoise]


class _Misfits(NamedTuple):
    """The sizes of some misfits: of fitted values, of held-out tracks, and of held-out single values."""

    fitted: np.ndarray
    of_tracks: np.ndarray
    single: np.ndarray

    @classmethod
    def joined(cls, parts: Iterable["_Misfits"]) -> "_Misfits":
        return cls(*map(np.concatenate, zip(*parts)))


def measured_noise(problem: Problem, model: Model) -> dict[str, Noise]:
    """The noise of each observed field."""
    noise, rng = {}, np.random.default_rng(0)
    for name in problem.observed_fields:
        by_source = defaultdict(list)
        for split in (split for split in problem.splits if split.training.field == name):
            observation = split.training
            share = observation.count / problem.value_count(name)
            drawn = np.unique(observation.draw(int(share * TUNING.noise_values) + 1, rng))
            sizes = np.abs(split.misfits(model, drawn), dtype=float)
            by_source[observation.source].append(
                _Misfits(*np.split(sizes, np.cumsum([len(drawn), split.in_whole_tracks])))
            )
        noise[name] = _noise_of(problem, name, {source: _Misfits.joined(parts) for source, parts in by_source.items()})
    return noise


def outlier_thresholds(problem: Problem, noise: Mapping[str, Noise]) -> dict[str, float]:
    """For each observed field, the size at which a misfit stops growing."""
    return {
        name: noise[name].outlier_threshold if name in noise else _first_outlier_threshold(problem, name)
        for name in problem.observed_fields
    }


def _noise_of(problem: Problem, name: str, by_source: Mapping[int, _Misfits]) -> Noise:
    """The noise that a field's misfits show."""
    misfits = _Misfits.joined(by_source.values())
    sizes = next(sizes for sizes in (misfits.of_tracks, misfits.single, misfits.fitted) if len(sizes))
    threshold, first_threshold = _far_out(sizes), _first_outlier_threshold(problem, name)
    if name in problem.fields_with_outliers and len(sizes) >= 20:  # Fewer misfits have no 90th percentile to speak of.
        threshold = np.clip(threshold, TUNING.least_outlier_threshold, first_threshold)
    else:
        threshold = max(threshold, first_threshold)
    regular = _without_outliers(sizes, threshold)
    return Noise(
        is_held_out=sizes is not misfits.fitted,
        outlier_threshold=float(threshold),
        outlier_share=1 - len(regular) / len(sizes),
        mean_square=float(np.mean(regular**2)),
        of_all_sources=_source_noise(misfits, threshold),
        by_source={source: _source_noise(own, threshold) for source, own in by_source.items()},
    )


def _source_noise(misfits: _Misfits, outlier_threshold: float) -> SourceNoise:
    """The noise of some values. If none of them are held out singly, the fitted ones stand in.

    A fit that follows each value by the share h lowers that value's squared misfit by the factor 1 - h, and raises that
    of a held-out value by its inverse. So their geometric mean is the noise, whatever h is.
    """
    single = misfits.single if len(misfits.single) else misfits.fitted
    # Even where the loss lets every misfit count, one that lies far out must not make all other values look noisy.
    regular = _without_outliers(single, min(outlier_threshold, _far_out(single)))
    level = np.sqrt(np.median(misfits.fitted) * np.median(single)) / MEDIAN_OF_NORMAL
    return SourceNoise(len(regular) if len(misfits.single) else 0, float(np.mean(regular**2)), float(level))


def _far_out(sizes: np.ndarray) -> float:
    """The size from which a misfit stands out from the others."""
    return float(TUNING.outlier_factor * np.quantile(sizes, 0.9))


def _without_outliers(sizes: np.ndarray, threshold: float) -> np.ndarray:
    """The smallest size always stays, since a model that is still far from the data may miss them all."""
    return sizes[~(sizes > max(threshold, sizes.min()))]


def _first_outlier_threshold(problem: Problem, name: str) -> float:
    """The threshold before any misfits are known. With `robust` off, it is so large that it has no effect."""
    if name in problem.fields_with_outliers:
        return TUNING.first_outlier_threshold
    return TUNING.clean_field_threshold if problem.case.training.robust else 1e6
