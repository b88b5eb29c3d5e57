"""A grid on which a fitted flow is averaged over its fluid and over time."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from benard.models.fitted import FittedModel
from benard.models.points import Points
from benard.models.spread import cell_midpoints
from benard.physics.fields import TIME, spatial
from benard.physics.record import Array, Fields
from benard.physics.shapes import in_fluid

GRID_POINTS = {"spline": 1_200_000, "tiles": 600_000, "mlp": 60_000}
"""The size of the grid for each kind of model. One that is slower to evaluate gets fewer points."""

MOST_NODES = 128
"""The most quadrature nodes along one axis."""

ROUGH_FACTOR = 3
"""A grid with so many times fewer nodes along an axis still gives the size of a change in a mean."""


class Quadrature:
    """The midpoint rule in time and along periodic axes, and Gauss's rule along the others.

    Along any axis for which `lines` in the unit box are given, those nodes are used, with equal weights.
    With `only_fine`, all axes but that one get fewer nodes. The `weights` sum to one, and are zero inside solids.
    """

    def __init__(
        self, fitted: FittedModel, lines: Mapping[str, np.ndarray] | None = None, only_fine: str | None = None
    ) -> None:
        normalization, lines = fitted.normalization, lines or {}
        size = GRID_POINTS[fitted.model.kind]
        if TIME in normalization.axis_names:
            size *= 2  # Time gets half as many nodes as the other axes.
        fine_count = min(round(size ** (1 / len(normalization.axes))), MOST_NODES)
        columns, weights = [], []
        for axis in normalization.axes:
            count = fine_count if only_fine in (None, axis.name) else max(fine_count // ROUGH_FACTOR, 6)
            if axis.name in lines:
                nodes, axis_weights = lines[axis.name], np.ones(len(lines[axis.name]))
            elif axis.name == TIME:
                nodes, axis_weights = cell_midpoints(count // 2), np.ones(count // 2)
            elif axis.periodic:
                nodes, axis_weights = cell_midpoints(count), np.ones(count)
            else:
                nodes, axis_weights = np.polynomial.legendre.leggauss(count)
            columns.append(axis.from_unit_box(nodes))
            weights.append(axis_weights)
        self.fitted = fitted
        self.points = Points(tuple(columns), gridded=True)
        self.coordinates = dict(zip(normalization.axis_names, self.points.mesh))
        self.weights = math.prod(np.ix_(*weights)) * in_fluid(fitted.solids, self.coordinates, np)
        self.weights /= self.weights.sum()

    def fields(self, names: Sequence[str], gradients: bool = False) -> Fields:
        """Some fields on the grid, with their first derivatives in space if `gradients` are asked for."""
        derivatives: list[tuple[str, ...]] = [()]
        if gradients:
            derivatives += [(axis,) for axis in spatial(self.coordinates)]
        requests = [(name, derivative) for name in names for derivative in derivatives]
        values = self.fitted.evaluate(requests, self.points)
        unknown_numbers = {(name, ()): value for name, value in self.fitted.parameters.items()}
        return Fields((values | unknown_numbers).__getitem__, self.coordinates)

    def mean(self, values: Array) -> float:
        return float(np.vdot(self.weights, values))

    def profile(self, values: Array, axis: str) -> np.ndarray:
        """The mean over all axes but one. It is zero where that axis meets no fluid.

        The other axes are kept with length one, so that the result broadcasts against `values`.
        """
        others = tuple(index for index, name in enumerate(self.coordinates) if name != axis)
        return (self.weights * values).sum(others, keepdims=True) / (self.weights.sum(others, keepdims=True) + 1e-300)

    def extremes(self, values: Array) -> tuple[float, float]:
        """The least and the largest value in the fluid."""
        fluid = self.weights > 0
        return float(values.min(where=fluid, initial=np.inf)), float(values.max(where=fluid, initial=-np.inf))
