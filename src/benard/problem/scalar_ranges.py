"""The maximum principle: a scalar without sources stays within the range of its values on the walls and at the start.

The state at the start is not known. The data stand in for it, so a range is only taken as known if walls span one.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import jax.numpy as jnp
import numpy as np

from benard.models.normalization import Axis, Normalization
from benard.observations.observation import Observation, sample
from benard.physics.flow import Flow
from benard.physics.record import Array, Fields
from benard.physics.wall import Wall
from benard.problem.scales import without_outliers
from benard.problem.terms import Term
from benard.problem.walls import wall_values


def wall_ranges(flow: Flow, axes: Sequence[Axis], walls: Sequence[Wall]) -> dict[str, tuple[float, float]]:
    """The lowest and the highest value on the walls, for each scalar whose walls span a range and are no source."""
    ranges = {}
    for name in (scalar.name for scalar in flow.scalars):
        own_walls = [wall for wall in walls if wall.field == name]
        values = np.ravel([wall_values(wall, axes) for wall in own_walls if not wall.flux])
        if len(values) and np.ptp(values) and not any(_is_source(wall, axes) for wall in own_walls):
            ranges[name] = float(values.min()), float(values.max())
    return ranges


def range_terms(
    flow: Flow, normalization: Normalization, walls: Sequence[Wall], observations: Sequence[Observation]
) -> Iterator[Term]:
    """For each scalar with a known range, the term that measures how far it strays. The observations are scaled."""
    for name, limits in wall_ranges(flow, normalization.axes, walls).items():
        values, scale = np.array(limits), normalization.scales[name]
        if observed := [observation for observation in observations if observation.field == name]:
            drawn = without_outliers(sample(observed, 200_000, np.random.default_rng(0)).values.astype(float))
            values = np.r_[values, scale.offset + scale.size * drawn]
        residual = partial(_excess, name, float(values.min()), float(values.max()))
        yield Term(f"range_{name}", residual, ((name, ()),), size=scale.size, is_bound=True)


def _is_source(wall: Wall, axes: Sequence[Axis]) -> bool:
    """Whether a wall can take a scalar to values that are not known: by a flux, or by an unknown number."""
    reads_more_than_coordinates = not set(wall.target.names) <= {axis.name for axis in axes}
    return reads_more_than_coordinates or (wall.flux and bool(wall_values(wall, axes).any()))


def _excess(name: str, lowest: float, highest: float, f: Fields) -> Array:
    return f[name] - jnp.clip(f[name], lowest, highest)
