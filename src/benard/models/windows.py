"""A spline at scattered points, which are sorted into groups that share one window of coefficients."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benard.equations.record import Array
from benard.models.basis import Basis

FEW_FRAMES = 2
"""An axis with at most this many distinct values per coefficient, such as camera frames, is evaluated there first."""


@dataclass(frozen=True, eq=False)
class Windows:
    """`rows[g]` lists the points of group g, padded with -1, and `starts[g]` is its window's corner."""

    bases: Sequence[Basis]
    columns: Sequence[np.ndarray]
    lines: list[np.ndarray | None]
    widths: tuple[int, ...]
    starts: np.ndarray
    rows: np.ndarray

    @classmethod
    def build(cls, bases: Sequence[Basis], columns: Sequence[np.ndarray]) -> "Windows":
        count = len(columns[0])
        lines: list[np.ndarray | None] = []
        frames = 1
        for basis, column in zip(bases, columns):
            line = np.unique(column)
            few = len(line) <= FEW_FRAMES * basis.size and 16 * frames * len(line) <= max(count, 16)
            lines.append(line if few else None)
            frames *= len(line) if few else 1
        free = [basis.cells for basis, line in zip(bases, lines) if line is None]

        def cost(stride: int, group: int) -> float:
            tiles = min(frames * math.prod(-(-cells // stride) for cells in free), count)
            window = math.prod(min(stride, cells) + bases[0].degree for cells in free)
            # Moving a coefficient costs about as much as 16 multiplications in a matrix product.
            return (count / group + tiles * (1 - 1 / group) / 2) * (window * (16 + group) + 500)

        stride, group = min(((s, g) for s in (1, 2, 3, 5, 8, 12) for g in (1, 4, 16, 64)), key=lambda o: cost(*o))
        corners, widths = [], []
        for basis, column, found in zip(bases, columns, lines):
            step = min(stride, basis.cells)
            if found is None:
                corners.append(np.minimum(basis.cell_of(column) // step * step, basis.cells - step))
            else:
                corners.append(np.searchsorted(found, column))
            widths.append(step + basis.degree if found is None else 1)
        tile = np.ravel_multi_index(corners, [corner.max() + 1 for corner in corners])
        order = np.argsort(tile, kind="stable")
        place = np.arange(count) - np.searchsorted(tile[order], tile[order])
        groups = np.cumsum(place % group == 0) - 1
        rows = np.full((groups[-1] + 1, group), -1)
        rows[groups, place % group] = order
        return cls(bases, columns, lines, tuple(widths), np.stack(corners, 1)[rows[:, 0]], rows)

    def first(self, axis: int, order: int = 0) -> np.ndarray:
        """The matrix to apply to the coefficients before windows are cut from them."""
        line = self.lines[axis]
        return self.bases[axis].unfold if line is None else self.bases[axis].matrix(line, order)

    def local(self, axis: int, order: int = 0) -> np.ndarray:
        """Each point's weights for its window along an axis, shaped (groups, points, width)."""
        if self.lines[axis] is not None:
            return np.ones((*self.rows.shape, 1), np.float32)
        rows = np.where(self.rows < 0, self.rows[:, :1], self.rows).ravel()
        starts = np.repeat(self.starts[:, axis], self.rows.shape[1])
        values = self.bases[axis].local(self.columns[axis][rows], order, starts, self.widths[axis])
        return values.astype(np.float32).reshape(*self.rows.shape, -1)


def contract(windows: Array, local: Sequence[Array]) -> Array:
    """Values shaped (groups, points) from windows shaped (groups, *widths) and their weights along each axis."""
    groups, points, _ = local[-1].shape
    values = local[-1] @ windows.reshape(groups, -1, windows.shape[-1]).swapaxes(1, 2)
    for weights in local[:-1]:
        values = (values.reshape(groups, points, weights.shape[-1], -1) * weights[..., None]).sum(2)
    return values.reshape(groups, points)
