"""B-splines along one axis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import BSpline

DEGREE = 5


@dataclass(frozen=True, eq=False)
class Basis:
    """Splines between breakpoints, which span [-1, 1] and any padding. A periodic basis wraps around the seam."""

    breaks: np.ndarray
    periodic: bool = False
    degree: int = DEGREE

    @property
    def cells(self) -> int:
        return len(self.breaks) - 1

    @property
    def size(self) -> int:
        return self.cells + (0 if self.periodic else self.degree)

    @cached_property
    def knots(self) -> np.ndarray:
        if not self.periodic:
            return np.pad(self.breaks, self.degree, "edge")
        turns, index = np.divmod(np.arange(-self.degree, self.cells + self.degree + 1), self.cells)
        return self.breaks[index] + 2 * turns

    @cached_property
    def unfold(self) -> np.ndarray:
        """The matrix from this basis' coefficients to those of the plain B-splines on `knots`."""
        return np.eye(self.size)[np.arange(self.cells + self.degree) % self.size]

    def matrix(self, points: np.ndarray, order: int = 0) -> np.ndarray:
        """A derivative of every basis function (columns) at the points (rows)."""
        return BSpline(self.knots, self.unfold, self.degree)(points, order)

    def values(self, coefficients: np.ndarray, points: np.ndarray, order: int = 0) -> np.ndarray:
        return BSpline(self.knots, self.unfold @ coefficients, self.degree)(points, order)

    def cell_of(self, points: np.ndarray) -> np.ndarray:
        return np.clip(np.searchsorted(self.breaks, points, "right") - 1, 0, self.cells - 1)

    def span(self, points: np.ndarray) -> slice:
        """The functions that any of the points may lie under."""
        cells = self.cell_of(points)
        return slice(None) if self.periodic else slice(cells.min(), cells.max() + self.degree + 1)

    def local(self, points: np.ndarray, order: int) -> np.ndarray:
        """Like `matrix`, for the unfolded functions that cover each point's cell."""
        start, width = self.cell_of(points), self.degree + 1
        # Functions that are `width` apart never overlap, so one spline evaluates a whole residue class.
        classes = np.eye(width)[np.arange(self.cells + self.degree) % width]
        values = BSpline(self.knots, classes, self.degree)(points, order)
        return np.take_along_axis(values, (start[:, None] + np.arange(width)) % width, axis=1)

    def resized(self, size: int) -> "Basis":
        """The same stretching with another number of functions."""
        cells = max(size - self.size + self.cells, 1)
        breaks = np.interp(np.linspace(0, self.cells, cells + 1), np.arange(self.cells + 1), self.breaks)
        return Basis(breaks, self.periodic, self.degree)

    def nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """One point per function (Greville's, denser at the ends) and weights that sum to one."""
        index = np.arange(self.size)
        points = np.lib.stride_tricks.sliding_window_view(self.knots[1:], self.degree).mean(1)[index]
        weights = self.knots[index + self.degree + 1] - self.knots[index]
        return (points + 1) % 2 - 1 if self.periodic else points, weights / weights.sum()

    def gauss(self) -> tuple[np.ndarray, np.ndarray]:
        """Points and weights that give the mean of a product of two splines exactly."""
        points, weights = np.polynomial.legendre.leggauss(self.degree + 1)
        widths = np.diff(self.breaks)[:, None]
        return (self.breaks[:-1, None] + widths * (points + 1) / 2).ravel(), (widths * weights / 4).ravel()

    @cached_property
    def mass(self) -> np.ndarray:
        points, shares = self.gauss()
        return (self.matrix(points).T * shares) @ self.matrix(points)

    def projection(self, other: "Basis", order: int = 0) -> np.ndarray:
        """The matrix that takes coefficients in `other` to the spline in this basis nearest to their derivative."""
        points, weights = Basis(np.union1d(self.breaks, other.breaks), degree=max(self.degree, other.degree)).gauss()
        return np.linalg.solve(self.mass, (self.matrix(points).T * weights) @ other.matrix(points, order))


CONSTANT = Basis(np.array([-1.0, 1.0]), degree=0)

WRAP = 20
"""A node's pull on an interpolating spline falls below 1e-7 over so many others."""


def interpolation(line: np.ndarray, periodic: bool = False) -> tuple[Basis, np.ndarray]:
    """The not-a-knot splines on rising nodes, and the matrix from values at those to coefficients."""
    turns, rows = np.divmod(np.arange(-WRAP * periodic, len(line) + WRAP * periodic), len(line))
    nodes = line[rows] + 2 * turns
    breaks = np.r_[min(nodes[0], -1), nodes[3:-3], max(nodes[-1], 1)]
    basis = Basis(breaks, degree=min(DEGREE, len(nodes) - 1))
    return basis, np.linalg.solve(basis.matrix(nodes), np.eye(len(line))[rows])
