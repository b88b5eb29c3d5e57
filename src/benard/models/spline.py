"""The spline model: each field is a tensor product of B-splines along all axes.

f(t, x, z) = sum over i, j, k of c_ijk B_i(t) B_j(x) B_k(z)
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from benard.models.base import Model
from benard.models.basis import CONSTANT, Basis
from benard.models.error_fields import ErrorFields
from benard.models.normalization import Normalization
from benard.models.points import Points
from benard.models.tensor import along, transform
from benard.physics.fields import TIME
from benard.physics.record import Request
from benard.physics.shapes import Shape

Partial = Callable[[tuple[int, ...]], np.ndarray]
"""Takes the order of a partial derivative along each axis, and gives its values."""

SCATTERED_COST = 1000
"""The cost of one scattered point, counted in points of a grid.

Where only some points of a grid are wanted, the whole grid is evaluated if that costs less.
"""


@dataclass(frozen=True, eq=False)
class Spline(Model):
    """For each field, a basis along every axis and a dense array of coefficients."""

    normalization: Normalization
    bases: dict[str, tuple[Basis, ...]]
    coefficients: dict[str, np.ndarray]
    errors: ErrorFields | None = None
    kind = "spline"

    @property
    def error_count(self) -> int:
        return len(self.errors) if self.errors else 0

    def shifted(self, index: int, factor: float) -> "Spline":
        if not self.errors or index >= len(self.errors):
            return self
        change = self.errors.coefficients(index)
        coefficients = {name: own + np.float32(factor) * change[name] for name, own in self.coefficients.items()}
        return Spline(self.normalization, self.bases, coefficients)

    def evaluate(self, requests: Sequence[Request], points: Points) -> dict[Request, np.ndarray]:
        outputs = {}
        for name in dict.fromkeys(name for name, _ in requests):
            partial_derivative = self._on_grid(name, points) if points.gridded else self._on_cloud(name, points)
            for request in requests:
                field, _ = request
                if field == name:
                    terms = [
                        partial_derivative(orders) if factor == 1 else factor * partial_derivative(orders)
                        for orders, factor in self.normalization.partial_derivatives(request)
                    ]
                    outputs[request] = sum(terms[1:], terms[0])
        return outputs

    def at(self, field: str, points: Points, flat: np.ndarray) -> np.ndarray:
        if points.gridded and points.size < SCATTERED_COST * len(flat):
            return self.evaluate([(field, ())], points)[field, ()].flat[flat]
        return super().at(field, points, flat)

    def _on_grid(self, name: str, points: Points) -> Partial:
        """A field's partial derivatives on a grid. They share the products along the axes where their orders agree."""
        bases = self.bases[name]
        spans = [basis.span(line) for basis, line in zip(bases, points.columns)]
        coefficients = np.ascontiguousarray(self.coefficients[name][tuple(spans)])
        # Axes that shrink go first, so that no partial product is larger than both the coefficients and the result.
        axis_order = sorted(range(len(bases)), key=lambda axis: points.shape[axis] / coefficients.shape[axis])

        # The partial products are kept by the orders of the derivative along the axes multiplied so far.
        products: dict[tuple[int, ...], np.ndarray] = {}

        # This is a loop, since a recursive closure is a reference cycle and keeps its arrays until garbage collection.
        def partial_derivative(orders: tuple[int, ...]) -> np.ndarray:
            product = coefficients
            for done, axis in enumerate(axis_order, 1):
                key = tuple(orders[i] for i in axis_order[:done])
                if key in products:
                    product = products[key]
                    continue
                matrix = bases[axis].matrix(points.columns[axis], orders[axis])[:, spans[axis]]
                product = along(product, matrix.astype(np.float32), axis)
                if done < len(axis_order):
                    products[key] = product
            return product

        return partial_derivative

    def _on_cloud(self, name: str, points: Points) -> Partial:
        """A field's partial derivatives at scattered points."""
        from benard.models.scattered import CoefficientWindows  # Grids do without loading Numba.

        windows = CoefficientWindows.build(self.bases[name], points.columns)
        window_weights = cache(windows.weights)

        def partial_derivative(orders: tuple[int, ...]) -> np.ndarray:
            coefficients = self.coefficients[name]
            for axis, (basis, frames) in enumerate(zip(windows.bases, windows.frames)):
                # Along any other axis, the matrix is the identity.
                if basis.periodic or frames is not None:
                    coefficients = along(coefficients, windows.axis_matrix(axis, orders[axis]).astype(np.float32), axis)
            values = np.empty(points.size, np.float32)
            values[windows.order] = windows.values(
                coefficients, [window_weights(axis, order) for axis, order in enumerate(orders)]
            )
            return values

        return partial_derivative

    def space_mean(self, field: str, solids: Sequence[Shape] = ()) -> tuple[Basis, np.ndarray]:
        """Without solids the mean is exact: each basis function along an axis of space is replaced by its mean."""
        if solids:
            return super().space_mean(field, solids)
        bases = self.bases[field]
        means = []
        for basis in bases:
            # Clipping gives no weight to the padding beyond the unit box.
            nodes, weights = Basis(np.clip(basis.breaks, -1, 1)).gauss()
            means.append(weights[None] @ basis.matrix(nodes))
        time_basis = CONSTANT
        if self.normalization.axis_names[0] == TIME:
            time_basis, means[0] = bases[0], np.eye(bases[0].size)
        return time_basis, transform(self.coefficients[field], means).ravel()

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {}
        for i, name in enumerate(self.normalization.outputs):
            arrays[f"core_{i}"] = self.coefficients[name]
            arrays |= {
                f"breaks_{i}_{axis}": basis.breaks
                for axis, basis in zip(self.normalization.axis_names, self.bases[name])
            }
            arrays[f"degrees_{i}"] = np.array([basis.degree for basis in self.bases[name]])
            if self.errors:
                arrays |= {f"error_codes_{i}": self.errors.codes[name], f"error_steps_{i}": self.errors.steps[name]}
        return arrays

    @classmethod
    def restore(cls, normalization: Normalization, arrays: Mapping[str, np.ndarray]) -> "Spline":
        """The inverse of `arrays`."""
        bases = {
            name: tuple(
                Basis(arrays[f"breaks_{i}_{axis.name}"], axis.periodic, int(degree))
                for axis, degree in zip(normalization.axes, arrays[f"degrees_{i}"])
            )
            for i, name in enumerate(normalization.outputs)
        }

        def by_output(prefix: str) -> dict[str, np.ndarray]:
            return {name: arrays[f"{prefix}_{i}"] for i, name in enumerate(normalization.outputs)}

        errors = ErrorFields(by_output("error_codes"), by_output("error_steps")) if "error_steps_0" in arrays else None
        return cls(normalization, bases, by_output("core"), errors)
