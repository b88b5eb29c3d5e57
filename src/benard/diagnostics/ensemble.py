"""The errors that the members of an ensemble show by their scatter."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import ndtr, stdtrit

from benard.models.fitted import FittedModel
from benard.models.spread import even_grid, spread_of
from benard.physics.shapes import in_fluid


def ensemble_deviation(values: Sequence[Any]) -> np.ndarray:
    """The members' standard deviation, widened so that two of them cover 95% although there are few members.

    The factor is t / 2, where t is the quantile of Student's distribution that matches two normal deviations.
    """
    return np.std(values, 0, ddof=1) * stdtrit(len(values) - 1, ndtr(2.0)) / 2


def scatter_of(ensemble: FittedModel) -> dict[str, float]:
    """For each field, the RMS scatter of the members against the field's spread."""
    normalization = ensemble.normalization
    points = even_grid(normalization.axes)
    fluid = in_fluid(ensemble.solids, dict(zip(normalization.axis_names, points.mesh)), np)
    scatter = {}
    for name in normalization.fields:
        request = (name, ())
        values = [np.where(fluid, member.evaluate([request], points)[request], np.nan) for member in ensemble.members]
        spread = spread_of(name, np.mean(values, 0), points, normalization, ensemble.up)
        scatter[name] = float(np.nanmean(np.var(values, 0, ddof=1)) ** 0.5 / spread)
    return scatter
