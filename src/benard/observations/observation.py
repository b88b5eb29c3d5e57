"""An observation: values of one field, their noise, and the operator that gave them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from benard.models.points import Points
from benard.observations.operators import Operator

if TYPE_CHECKING:  # `inspect` checks observations, and needs no model.
    from benard.models.base import Model


@dataclass(frozen=True, eq=False)
class Observation:
    """Measured values of one field, on a grid or a cloud. Arrays have the shape of the points, and NaN is unknown."""

    field: str
    points: Points
    values: np.ndarray
    operator: Operator
    noise: np.ndarray | None = None
    """Each value's standard deviation, against that of a typical value of its source. None means that all are alike."""
    track_id: np.ndarray | None = None
    """For particles, the track that each value belongs to."""
    source: int = 0
    """The place of its dataset among the data. Each source has its own noise."""
    stated_noise: float = 0.0
    """The standard deviation of a typical value, if the source states one."""

    @cached_property
    def count(self) -> int:
        """The number of known values."""
        return self.values.size - int(np.count_nonzero(np.isnan(self.values)))

    @cached_property
    def weights(self) -> np.ndarray | None:
        """The factor on each value's misfit: one over its noise."""
        return None if self.noise is None else 1 / self.noise

    def weights_at(self, flat: np.ndarray) -> np.ndarray:
        """The weights of the values with these flat indices."""
        return np.ones(len(flat), np.float32) if self.weights is None else self.weights.flat[flat]

    def predicted(self, model: "Model", flat: np.ndarray) -> np.ndarray:
        """What the instrument would measure in a model, for the values with these flat indices."""
        if self.operator.is_point_value:
            return model.at(self.field, self.points, flat)
        values = model.evaluate([(self.field, ())], self.operator.places(self.points.take(flat)))[self.field, ()]
        return self.operator.weights @ values.reshape(-1, len(flat))

    def rearranged(self, points: Points, rearrange: Callable[[np.ndarray], np.ndarray]) -> "Observation":
        """The observation at other points, with one function applied to each of its arrays."""
        noise, track_id = (None if array is None else rearrange(array) for array in (self.noise, self.track_id))
        return replace(self, points=points, values=rearrange(self.values), noise=noise, track_id=track_id)

    def take(self, flat: np.ndarray) -> "Observation":
        """The cloud of the values with these flat indices."""
        return self.rearranged(self.points.take(flat), lambda array: array.flat[flat])

    def known_values(self) -> "Observation":
        """The cloud of the values that are not NaN."""
        return self.take(np.flatnonzero(~np.isnan(self.values)))

    def slices(self, axis: int, keep: np.ndarray) -> "Observation":
        """Those slices of a grid across an axis for which `keep` is true."""
        if keep.all():
            return self
        lines = tuple(line[keep] if i == axis else line for i, line in enumerate(self.points.columns))
        return self.rearranged(Points(lines, gridded=True), lambda array: array.compress(keep, axis))

    def known_share(self, axis: int) -> np.ndarray:
        """The share of known values in each slice of a grid across an axis."""
        other_axes = tuple(i for i in range(self.values.ndim) if i != axis)
        return 1 - np.isnan(self.values).mean(other_axes, np.float32)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Flat indices of random known values, with replacement, in a time that does not grow with their number."""
        drawn = np.empty(0, int)
        while len(drawn) < count:
            # Draw a little more than should hit `count` known values, so that one pass is usually enough.
            tried = rng.integers(self.values.size, size=int(1.2 * count * self.values.size / self.count) + 8)
            drawn = np.r_[drawn, tried[~np.isnan(self.values.flat[tried])]]
        return drawn[:count]


def sample(
    observations: Sequence[Observation], count: int, rng: np.random.Generator, noise_factors: Sequence[float] = ()
) -> Observation:
    """A cloud of values drawn evenly from observations that share their field and their operator.

    With `noise_factors`, the noise of each observation is multiplied by its own.
    """
    sizes = np.array([observation.count for observation in observations])
    counts = rng.multinomial(count, sizes / sizes.sum())
    parts = [observation.take(observation.draw(n, rng)) for observation, n in zip(observations, counts)]
    columns = tuple(np.concatenate(column) for column in zip(*(part.points.columns for part in parts)))
    noise = [np.ones(len(part.values), np.float32) if part.noise is None else part.noise for part in parts]
    if noise_factors:
        noise = [np.float32(factor) * own for factor, own in zip(noise_factors, noise)]
    values = np.concatenate([part.values for part in parts])
    return Observation(parts[0].field, Points(columns, gridded=False), values, parts[0].operator, np.concatenate(noise))
