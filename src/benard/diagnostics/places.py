"""The places at which a probe could stand: a grid over the fluid."""

import math

import numpy as np

from benard.models.fitted import FittedModel
from benard.models.points import Points
from benard.models.spread import cell_midpoints
from benard.physics.fields import SPACE
from benard.physics.shapes import in_fluid

PLACES = 2500
"""About so many cells of equal sides fill the box."""

LEAST_CELLS = 4
"""The cells along an axis that is much shorter than the others."""

SNAPSHOTS = 24
"""The times, or the combinations of times and parameters, over which a mean is taken."""

CLEARANCE = 0.25
"""The least distance of a place from a solid, in cells."""


class Places:
    """The centres of even cells that lie in the fluid, at some times. None is on a wall."""

    def __init__(self, fitted: FittedModel) -> None:
        normalization = fitted.normalization
        self.space = [axis for axis in normalization.axes if axis.name in SPACE]
        self.other_axes = [axis for axis in normalization.axes if axis.name not in SPACE]
        self.shape = _cell_counts([axis.half_width for axis in self.space])
        counts = {axis.name: count for axis, count in zip(self.space, self.shape)}
        counts |= {axis.name: math.ceil(SNAPSHOTS ** (1 / len(self.other_axes))) for axis in self.other_axes}
        self.lines = {axis.name: axis.from_unit_box(cell_midpoints(counts[axis.name])) for axis in normalization.axes}
        """The grid along all axes, in the model's units."""
        self.grid = Points(tuple(self.lines.values()), gridded=True)

        mesh = np.meshgrid(*(self.lines[axis.name] for axis in self.space), indexing="ij")
        at = {axis.name: column for axis, column in zip(self.space, mesh)}
        cell = min(2 * axis.half_width / counts[axis.name] for axis in self.space)
        self.fluid = np.broadcast_to(in_fluid(fitted.solids, at, np, -CLEARANCE * cell), self.shape)
        self.coordinates = {name: column[self.fluid] for name, column in at.items()}
        """Those of each place, in the model's units."""

    def snapshots(self, values: np.ndarray) -> np.ndarray:
        """Values on the grid as one snapshot after another. They are zero outside the fluid."""
        in_space = [list(self.lines).index(axis.name) for axis in self.space]
        ordered = np.moveaxis(values, in_space, range(-len(in_space), 0))
        return np.where(self.fluid, np.nan_to_num(ordered.reshape(-1, *self.shape)), 0)


def _cell_counts(sides: list[float]) -> tuple[int, ...]:
    """The shortest side goes first, so that the others make up for what it takes beyond its share."""
    counts: dict[int, int] = {}
    remaining = sorted(range(len(sides)), key=sides.__getitem__)
    while remaining:
        cells = PLACES / math.prod(counts.values())
        spacing = (math.prod(sides[index] for index in remaining) / cells) ** (1 / len(remaining))
        shortest = remaining.pop(0)
        counts[shortest] = max(round(sides[shortest] / spacing), LEAST_CELLS)
    return tuple(counts[index] for index in range(len(sides)))
