"""How a field's error at one place goes with that at another, at the same time and on average over the record.

A model has only a few error fields e. Their raw covariance is noisy, and links places that have nothing in common. So
each one's is tapered with distance (Houtekamer and Mitchell 2001), and blended with a smooth one of the same size:

    C(x, y) = sum over e of  share * <e(x) e(y)> * G(x - y; reach * L)  +  (1 - share) * s(x) s(y) * G(x - y; L)

Here <> is the mean over time, s^2 is <e^2> averaged over neighbours, and G is a Gaussian. Its lengths L are measured on
e itself, so a uniform offset stays one unknown, while a rough sample of the posterior holds many.
"""

import math
from dataclasses import dataclass
from functools import reduce
from itertools import zip_longest

import numpy as np
from scipy.ndimage import gaussian_filter

from benard.diagnostics.ensemble import ensemble_deviation
from benard.diagnostics.error_bars import BLUR, changes_on
from benard.diagnostics.places import Places
from benard.models.fitted import FittedModel
from benard.models.spread import spread_of
from benard.physics.shapes import in_fluid

OWN_SHARE = 0.5
"""The share of an error field's own covariance in the blend."""

TAPER_REACH = 2.0
"""The lengths of the taper, against the error field's correlation lengths."""


@dataclass(frozen=True, eq=False)
class FieldErrors:
    """The ways in which one field may be wrong, in the user's units."""

    name: str
    places: Places
    parts: list[np.ndarray]
    """Snapshots of each error field. The mean of their squares is a variance, and those variances add."""
    spread: float

    @classmethod
    def of(cls, fitted: FittedModel, name: str, places: Places) -> "FieldErrors":
        """An ensemble pools its members' error fields. Its scatter adds as far as it exceeds them."""
        grid, members, request = places.grid, fitted.members, (name, ())
        by_member = [[places.snapshots(own[name]) for own in changes_on(member, [name], grid)] for member in members]
        zero = places.snapshots(np.zeros(grid.shape))
        parts = [np.concatenate(own) for own in zip_longest(*by_member, fillvalue=zero)]

        values = np.array([member.evaluate([request], grid)[request] for member in members])
        unit = fitted.units.from_model(name, 1.0, difference=True)
        if fitted.other_members:
            scatter = np.concatenate([places.snapshots(unit * own) for own in values - values.mean(0)])
            deviation = np.hypot(ensemble_deviation(list(values)), fitted.shared_errors.get(name, 0.0))
            excess = np.mean(places.snapshots(unit * deviation) ** 2) - sum(np.mean(part**2) for part in parts)
            parts.append(scatter * (max(excess, 0) / (np.mean(scatter**2) or 1)) ** 0.5)

        fluid = in_fluid(fitted.solids, dict(zip(places.lines, grid.mesh)), np)
        spread = spread_of(name, np.where(fluid, values.mean(0), np.nan), grid, fitted.normalization, fitted.up)
        return cls(name, places, [part for part in parts if part.any()], unit * spread)

    @property
    def error(self) -> float:
        """The RMS error over the fluid, against the field's spread."""
        return sum(float(np.mean(part[:, self.places.fluid] ** 2)) for part in self.parts) ** 0.5 / self.spread

    def covariance(self) -> np.ndarray:
        """The matrix C between all places."""
        fluid, periodic = self.places.fluid, [axis.periodic for axis in self.places.space]

        def blurred(values: np.ndarray) -> np.ndarray:
            return gaussian_filter(values, BLUR, mode=["wrap" if wraps else "nearest" for wraps in periodic])[fluid]

        covariance = np.zeros((fluid.sum(),) * 2)
        for part in self.parts:
            lengths = np.array([_correlation_length(part, axis + 1, wraps) for axis, wraps in enumerate(periodic)])
            rows, deviation = part[:, fluid], (blurred(np.mean(part**2, 0)) / blurred(fluid * 1.0)) ** 0.5
            covariance += OWN_SHARE / len(rows) * rows.T @ rows * self._gaussian(TAPER_REACH * lengths)
            covariance += (1 - OWN_SHARE) * np.outer(deviation, deviation) * self._gaussian(lengths)
        return covariance

    def _gaussian(self, lengths: np.ndarray) -> np.ndarray:
        """G between all places, for lengths in cells."""
        factors = []
        for axis, count, length in zip(self.places.space, self.places.shape, lengths):
            lags = np.subtract.outer(np.arange(count), np.arange(count))
            factors.append(np.exp(-((_distance(lags, count, axis.periodic) / length) ** 2) / 2))
        kept = np.flatnonzero(self.places.fluid)
        return reduce(np.kron, factors)[np.ix_(kept, kept)]


def _distance(lag: np.ndarray, count: int, periodic: bool) -> np.ndarray:
    """In cells. Along a periodic axis it is the chord of a circle, which keeps a Gaussian positive definite."""
    return count / np.pi * np.sin(np.pi * lag / count) if periodic else lag


def _correlation_length(snapshots: np.ndarray, axis: int, periodic: bool) -> float:
    """In cells, the length of the Gaussian that meets the correlation where that falls below exp(-1/2).

    If it stays above that over half of the axis, they meet there.
    """
    values = np.moveaxis(snapshots, axis, 0)
    for lag in range(1, len(values) // 2 + 1):
        here, there = (values, np.roll(values, lag, 0)) if periodic else (values[lag:], values[:-lag])
        # A pair counts only if neither of its places is in a solid.
        norm = (np.sum(here**2, where=there != 0) * np.sum(there**2, where=here != 0)) ** 0.5
        correlation = np.sum(here * there) / (norm or 1)
        if correlation < math.exp(-1 / 2):
            break
    distance = _distance(np.array(lag), len(values), periodic)
    return float(distance / np.sqrt(-2 * np.log(np.clip(correlation, 0.01, 1 - 1e-9))))
