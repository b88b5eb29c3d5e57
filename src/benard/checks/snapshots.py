"""A few snapshots of the data, and their values and gradients at some places, from parabolas through nearby values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from benard.observations.observation import Observation

MOST_VALUES = 30_000
"""Of a larger snapshot, only so many values around its middle are used."""

PLACES = 250
VALUES_PER_COEFFICIENT = 3
FEWEST_VALUES = 60

LARGEST_LEVERAGE = 3.0
"""A parabola's slope is not determined if it amplifies the values by more than this, as beside a plane of data."""


class Parabolas(NamedTuple):
    """A field's value (places,) and its gradient (places, axes). They are NaN where the data do not determine them."""

    values: np.ndarray
    gradients: np.ndarray


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The known values (points,) of one field at one time, and their positions (points, axes of space)."""

    positions: np.ndarray
    values: np.ndarray

    @cached_property
    def spacing(self) -> np.ndarray:
        """The mean distance between the values along each axis. It differs from axis to axis only on a grid."""
        extent, (count, dimensions) = np.ptp(self.positions, axis=0), self.positions.shape
        lines = np.array([len(np.unique(column)) for column in self.positions.T])
        if not extent.all() or np.prod(lines, dtype=float) < 100 * count:
            return np.where(extent > 0, extent / lines, 1.0)
        return np.full(dimensions, (np.prod(extent) / count) ** (1 / dimensions))

    def places(self) -> np.ndarray:
        """Some of the positions, always the same ones."""
        return np.random.default_rng(0).permutation(self.positions)[:PLACES]

    def neighbours(self, places: np.ndarray, count: int) -> np.ndarray:
        """For each place, the indices of the values that are nearest to it."""
        tree = KDTree(self.positions / self.spacing, balanced_tree=False)
        return tree.query(places / self.spacing, min(count, len(self.values)))[1]

    def halves(self) -> list["Snapshot"]:
        """Two snapshots of the same field, whose noise is independent."""
        order = np.random.default_rng(0).permutation(len(self.values))
        return [Snapshot(self.positions[rows], self.values[rows]) for rows in (order[::2], order[1::2])]

    def parabolas(self, places: np.ndarray, widening: int = 1) -> Parabolas:
        """By least squares. A `widening` takes so many times more values, and so averages more noise away."""
        dimensions = self.positions.shape[1]
        products = [axes for degree in range(3) for axes in combinations_with_replacement(range(dimensions), degree)]
        rows = self.neighbours(places, widening * VALUES_PER_COEFFICIENT * len(products))
        steps = (self.positions[rows] - places[:, None]) / self.spacing
        reach = np.linalg.norm(steps, axis=2).max(1)[:, None] + 1e-30
        design = np.stack([(steps / reach[..., None])[..., list(axes)].prod(-1) for axes in products], 1)
        inverse = np.linalg.inv(design @ design.mT + 1e-8 * np.eye(len(products)))[:, : 1 + dimensions]
        coefficients = (inverse @ design @ self.values[rows][..., None])[..., 0]
        coefficients[np.diagonal(inverse, axis1=1, axis2=2).max(1) > LARGEST_LEVERAGE**2] = np.nan
        return Parabolas(coefficients[:, 0], coefficients[:, 1:] / reach / self.spacing)


class Record:
    """The observations of one field, frame by frame. Their first axis is time, unless the flow is `steady`."""

    def __init__(self, observations: Sequence[Observation], steady: bool) -> None:
        self.observations, self.steady = observations, steady

    @cached_property
    def times(self) -> np.ndarray:
        """The distinct times in order. A steady flow has a single one."""
        columns = [np.zeros(1)] if self.steady else [own.points.columns[0] for own in self.observations]
        return np.unique(np.concatenate(columns))

    def some_times(self, count: int, followers: int = 0) -> np.ndarray:
        """Evenly spread times that have so many `followers`. Each row holds one, and then its followers."""
        starts = np.arange(len(self.times) - followers)
        chosen = np.array([part[len(part) // 2] for part in np.array_split(starts, count) if len(part)], int)
        return self.times[chosen[:, None] + np.arange(followers + 1)]

    def snapshot(self, time: float) -> Snapshot | None:
        """The values at one of the `times`, or None if they are too few to show a pattern."""
        clouds = [self._at(observation, time) for observation in self.observations]
        values = np.concatenate([cloud.values for cloud in clouds]).astype(float)
        if len(values) < FEWEST_VALUES:
            return None
        positions = np.concatenate([np.stack(cloud.points.columns[0 if self.steady else 1 :], 1) for cloud in clouds])
        if len(values) > MOST_VALUES:
            distances = (abs(positions - positions.mean(0)) / (np.ptp(positions, axis=0) + 1e-300)).max(1)
            nearest = np.argpartition(distances, MOST_VALUES)[:MOST_VALUES]
            positions, values = positions[nearest], values[nearest]
        return Snapshot(positions, values)

    def _at(self, observation: Observation, time: float) -> Observation:
        if self.steady:
            return observation.known_values()
        is_now = observation.points.columns[0] == time
        frame = observation.slices(0, is_now) if observation.points.gridded else observation.take(is_now.nonzero()[0])
        return frame.known_values()
