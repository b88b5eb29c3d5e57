"""What every model offers: values and derivatives at points of the unit box."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benard.models.basis import CONSTANT, Basis
from benard.models.normalization import Normalization
from benard.models.points import Points
from benard.physics.fields import TIME
from benard.physics.record import Array, Request
from benard.physics.shapes import Shape, in_fluid

MEAN_TIME_CELLS = 128
"""The cells of the spline in time that holds a field's mean over space."""

MEAN_POINTS_STEADY = 100_000
MEAN_POINTS_WITH_SOLIDS = 30_000
MEAN_POINTS = 3000
"""Quadrature points in space for such a mean. A steady one is taken only once, and solids cut the integrand off."""

MOST_GAUSS_NODES = 128
"""The most quadrature nodes along one axis. More would add nothing for a smooth field."""


class Model(ABC):
    """A fitted function from the unit box to scaled fields."""

    kind: Any
    """The name of the model's class in the stored format."""
    normalization: Normalization

    @abstractmethod
    def evaluate(self, requests: Sequence[Request], points: Points) -> dict[Request, np.ndarray]:
        """The requested values and derivatives at points of the unit box, each in the shape of the points."""

    def space_mean(self, field: str, solids: Sequence[Shape] = ()) -> tuple[Basis, np.ndarray]:
        """A field's mean over the fluid, as a spline in time: its basis and its coefficients.

        Gauss quadrature gives the mean at the basis' nodes, and the spline interpolates those means.
        """
        steady = self.normalization.axis_names[0] != TIME
        if steady:
            basis, times, point_count = CONSTANT, np.zeros(1), MEAN_POINTS_STEADY
        else:
            basis = Basis(np.linspace(-1, 1, MEAN_TIME_CELLS + 1))
            times, point_count = basis.nodes()[0], MEAN_POINTS_WITH_SOLIDS if solids else MEAN_POINTS
        time_lines = () if steady else (times,)
        dimensions = len(self.normalization.axes) - len(time_lines)
        nodes, weights = np.polynomial.legendre.leggauss(min(round(point_count ** (1 / dimensions)), MOST_GAUSS_NODES))
        points = Points(time_lines + (nodes,) * dimensions, gridded=True)
        fluid = in_fluid(solids, self.normalization.coordinates_at(points.mesh), np)
        quadrature_weights = np.ravel(math.prod(np.ix_(*[weights] * dimensions)) * fluid)
        values = self.evaluate([(field, ())], points)[field, ()].reshape(len(times), -1)
        means = values @ quadrature_weights / quadrature_weights.sum()
        return basis, np.linalg.solve(basis.matrix(times), means)

    @abstractmethod
    def arrays(self) -> Mapping[str, np.ndarray]:
        """The arrays that the model is stored as. `stored.schema` lists them."""

    @property
    def error_count(self) -> int:
        """The number of its error fields. It is zero for a model without a posterior."""
        return 0

    def shifted(self, index: int, factor: float) -> "Model":
        """The model plus a multiple of one of its error fields. If it has no such field, it stays as it is."""
        return self

    def at(self, field: str, points: Points, flat: np.ndarray) -> np.ndarray:
        """A field's values at some of the points, by flat index."""
        return self.evaluate([(field, ())], points.take(flat))[field, ()]


def autodiff(
    function: Callable[[Array], Array], normalization: Normalization, requests: Sequence[Request], box_points: Array
) -> dict[Request, Array]:
    """The requests for any JAX function from one point to all fields, by nested automatic differentiation.

    This is slow but general. Tests compare the fast ways with it.
    """

    def partial_derivative(orders: tuple[int, ...]) -> Array:
        derivative = function
        for axis in np.repeat(np.arange(len(orders)), orders):
            derivative = _directional_derivative(derivative, jnp.eye(len(orders), dtype=box_points.dtype)[axis])
        return jax.vmap(derivative)(box_points)

    return {
        (name, derivative): sum(
            factor * partial_derivative(orders)[:, normalization.outputs.index(name)]
            for orders, factor in normalization.partial_derivatives((name, derivative))
        )
        for name, derivative in requests
    }


def _directional_derivative(function: Callable[[Array], Array], direction: Array) -> Callable[[Array], Array]:
    return lambda point: jax.jvp(function, (point,), (direction,))[1]
