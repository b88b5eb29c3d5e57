"""The standard deviations of a flow's statistics, from its model's error fields or from an ensemble's members."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from benard.diagnostics import unknowns
from benard.diagnostics.statistics import flow_statistics
from benard.diagnostics.summary import MeanStatistics
from benard.models.fitted import FittedModel


def statistics_deviations(fitted: FittedModel) -> dict[str, Any] | None:
    """The RMS error of each statistic Q of a model f, from its error fields e:

        variance = sum over e of ((Q(f + e) - Q(f - e)) / 2)^2 + (sum over e of (Q(f + e) + Q(f - e)) / 2 - Q(f))^2

    The second part is the bias of a square such as a dissipation, to which an error of either sign adds.
    """
    tables = [_mean_statistics(shifted) for pair in fitted.shifted_pairs() for shifted in pair]
    if not tables:
        return None

    def deviation(values: Sequence[Any]) -> np.ndarray:
        changes = np.subtract(values[1:], values[0])
        exact = np.hypot(np.linalg.norm(changes[::2] - changes[1::2], axis=0), changes.sum(0)) / 2
        return np.vectorize(lambda value: float(f"{value:.3g}"))(exact)

    return across_tables([_mean_statistics(fitted), *tables], deviation) or None


def across_tables(values: Sequence[Any], function: Callable[[Sequence[Any]], np.ndarray]) -> Any:
    """Apply a function to the values of each number that all tables have, through nested tables."""
    first = values[0]
    if isinstance(first, Mapping):
        common_keys = [key for key in first if all(key in table for table in values)]
        return {key: across_tables([table[key] for table in values], function) for key in common_keys}
    if isinstance(first, str) or None in values:
        return first
    return function(values).tolist()


def _mean_statistics(fitted: FittedModel) -> dict[str, Any]:
    statistics = flow_statistics(fitted, rough=True).updated(parameters=unknowns.fitted_values(fitted) or None)
    return {key: value for key, value in statistics.to_dict().items() if key in MeanStatistics.model_fields}
