"""One axis of a staggered grid, with a ghost cell at each end."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import brentq

LEAST_STRETCH, MOST_STRETCH = 0.75, 2.2
"""The range of the default stretch. The cells in the middle are then about 1.7 to 21 times as wide as at a wall."""

CUBIC_NODES = 4


class Modes(NamedTuple):
    """The second difference along one axis in diagonal form: from_modes @ diag(eigenvalues) @ to_modes."""

    eigenvalues: np.ndarray
    to_modes: np.ndarray
    from_modes: np.ndarray


@dataclass(frozen=True)
class Line:
    """The cells along one axis. Those from 1 to `count` are real, and face i lies between the cells i and i + 1.

    On [-1, 1], the faces lie at tanh(stretch * s) / tanh(stretch) for evenly spaced s.
    """

    name: str
    low: float
    high: float
    count: int
    periodic: bool
    stretch: float

    @property
    def length(self) -> float:
        return self.high - self.low

    @cached_property
    def faces(self) -> np.ndarray:
        """The upper face of each cell, ghosts included."""
        even = np.linspace(-1, 1, self.count + 1)
        stretched = np.tanh(self.stretch * even) / math.tanh(self.stretch) if self.stretch else even
        real = self.low + self.length * (stretched + 1) / 2
        return np.r_[real, self.high + real[1] - real[0]]

    @cached_property
    def widths(self) -> np.ndarray:
        """The width of each cell. A ghost is as wide as the cell beside it."""
        return np.r_[self.faces[1] - self.faces[0], np.diff(self.faces)]

    @cached_property
    def centres(self) -> np.ndarray:
        return self.faces - self.widths / 2

    @cached_property
    def gaps(self) -> np.ndarray:
        """The distance across each face, between its cells' centres."""
        return np.r_[np.diff(self.centres), self.widths[-1]]

    def cell_numbers(self, halo: int) -> np.ndarray:
        """The number of the cell that each entry stands for, in an array with `halo` more entries at each end.

        On a periodic axis, those entries stand for the cells of the far side. Beyond a wall, all stand for its ghost.
        """
        positions = np.arange(-halo, self.count + halo)
        return 1 + (positions % self.count if self.periodic else np.clip(positions, -1, self.count))

    def index(self, x: np.ndarray | float) -> np.ndarray:
        """Positions as fractional face numbers, from 0 at `low` to `count` at `high`."""
        stretched = (np.asarray(x) - self.low) * (2 / self.length) - 1
        even = np.arctanh(stretched * math.tanh(self.stretch)) / self.stretch if self.stretch else stretched
        return (even + 1) * (self.count / 2)

    @cached_property
    def modes(self) -> Modes:
        """The modes of the pressure's Laplacian along this axis, with no flux through a wall.

        With D the differences across the faces, they solve D^T diag(1 / gaps) D v = -eigenvalue diag(widths) v.
        """
        count = self.count
        open_faces = count if self.periodic else count - 1
        differences = (np.roll(np.eye(count), 1, 1) - np.eye(count))[:open_faces]
        stiffness = differences.T / self.gaps[1 : open_faces + 1] @ differences
        eigenvalues, eigenvectors = eigh(stiffness, np.diag(self.widths[1:-1]))
        # The first mode is the constant, whose eigenvalue is zero but for rounding.
        return Modes(-np.r_[0.0, eigenvalues[1:]], eigenvectors.T * self.widths[1:-1], eigenvectors)

    def interpolation(self, x: np.ndarray, on_faces: bool) -> np.ndarray:
        """The matrix from values at the centres or faces, ghosts included, to the local cubic at x."""
        first, weights = self.cubic_weights(x, on_faces, np)
        matrix = np.zeros((len(x), self.count + 2))
        np.put_along_axis(matrix, first[:, None] + np.arange(CUBIC_NODES), weights, 1)
        return matrix

    def cubic_weights(self, x: Any, on_faces: bool, xp: Any) -> tuple[Any, Any]:
        """For each position, the first of the nearest centres or faces, and the weights of the cubic through them.

        `xp` is NumPy or jax.numpy.
        """
        nodes = self.faces if on_faces else self.centres
        if on_faces and not self.periodic:
            nodes = nodes[:-1]  # The last face lies beyond the wall.
        first = xp.clip(xp.searchsorted(nodes, x) - CUBIC_NODES // 2, 0, len(nodes) - CUBIC_NODES)
        near = [xp.asarray(nodes)[first + offset] for offset in range(CUBIC_NODES)]
        lagrange = [math.prod((x - other) / (own - other) for other in near if other is not own) for own in near]
        return first, xp.stack(lagrange, -1)


def stretch_for(wall_cell: float, count: int) -> float:
    """The stretch that makes the cell at a wall this fraction of the axis, or the nearest one in the sensible range."""

    def excess(stretch: float) -> float:
        return Line("", 0, 1, count, False, stretch).widths[1] - wall_cell

    if excess(LEAST_STRETCH) < 0:
        return LEAST_STRETCH
    if excess(MOST_STRETCH) > 0:
        return MOST_STRETCH
    return brentq(excess, LEAST_STRETCH, MOST_STRETCH)
