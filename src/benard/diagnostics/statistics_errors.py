"""The standard deviations of a flow's statistics, from its model's error fields or from an ensemble's members."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from benard.diagnostics import unknowns
from benard.diagnostics.statistics import flow_statistics
from benard.diagnostics.summary import MeanStatistics
from benard.models.fitted import FittedModel


def statistics_deviations(fitted: FittedModel) -> dict[str, Any] | None:
    """Each error field changes a statistic by half the difference between the model plus and minus it."""
    tables = [_mean_statistics(shifted) for pair in fitted.shifted_pairs() for shifted in pair]
    if not tables:
        return None

    def deviation(values: Sequence[Any]) -> np.ndarray:
        exact = np.linalg.norm(np.subtract(values[::2], values[1::2]) / 2, axis=0)
        return np.vectorize(lambda value: float(f"{value:.3g}"))(exact)

    return across_tables(tables, deviation) or None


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
