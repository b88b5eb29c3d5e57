"""One axis of a staggered grid, with a ghost cell at each end."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import brentq

STRETCHES = (0.75, 2.2)


@dataclass(frozen=True)
class Line:
    """Cells 1 to `count` are real. Face i lies between the cells i and i + 1. Faces are even in atanh of position."""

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
        even = np.linspace(-1, 1, self.count + 1)
        unit = np.tanh(self.stretch * even) / math.tanh(self.stretch) if self.stretch else even
        inner = self.low + self.length * (unit + 1) / 2
        return np.r_[inner, self.high + inner[1] - inner[0]]

    @cached_property
    def widths(self) -> np.ndarray:
        return np.r_[self.faces[1] - self.faces[0], np.diff(self.faces)]

    @cached_property
    def centres(self) -> np.ndarray:
        return self.faces - self.widths / 2

    @cached_property
    def gaps(self) -> np.ndarray:
        """The distance across each face, between its cells' centres."""
        return np.r_[np.diff(self.centres), self.widths[-1]]

    def numbers(self, halo: int) -> np.ndarray:
        """The cell that each place of an array with this halo stands for. All places beyond a wall are its ghost."""
        places = np.arange(-halo, self.count + halo)
        return 1 + (places % self.count if self.periodic else np.clip(places, -1, self.count))

    def index(self, x: Any, xp: Any) -> Any:
        """Positions as fractional face numbers."""
        unit = (x - self.low) * (2 / self.length) - 1
        even = xp.arctanh(unit * math.tanh(self.stretch)) / self.stretch if self.stretch else unit
        return (even + 1) * (self.count / 2)

    @cached_property
    def modes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The pressure Laplacian's eigenvalues along this axis, and the matrices into its modes and back."""
        n = self.count
        across = (np.roll(np.eye(n), 1, 1) - np.eye(n))[: n if self.periodic else n - 1]
        values, vectors = eigh(across.T / self.gaps[1 : len(across) + 1] @ across, np.diag(self.widths[1:-1]))
        return -np.r_[0.0, values[1:]], vectors.T * self.widths[1:-1], vectors

    def interpolation(self, x: np.ndarray, on_faces: bool) -> np.ndarray:
        """The matrix from values at the centres or faces, ghosts included, to their local cubic's values at x."""
        nodes = self.faces[: None if self.periodic else -1] if on_faces else self.centres
        near = np.clip(np.searchsorted(nodes, x) - 2, 0, len(nodes) - 4)[:, None] + np.arange(4)
        weights = np.linalg.inv(((nodes[near] - x[:, None]) / self.widths[near[:, 1:2]])[..., None] ** np.arange(4))
        matrix = np.zeros((len(x), self.count + 2))
        np.put_along_axis(matrix, near, weights[:, 0], 1)
        return matrix


def stretch_for(first: float, count: int) -> float:
    """The stretch that makes the cell at a wall this share of the axis, or as near as is sensible."""

    def excess(stretch: float) -> float:
        return Line("", 0, 1, count, False, stretch).widths[1] - first

    least, most = STRETCHES
    return least if excess(least) < 0 else most if excess(most) > 0 else brentq(excess, least, most)
