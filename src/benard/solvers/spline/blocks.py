"""A spline's residual blocks: the equations and walls on fixed grids, all observations at once, and the prior.

Their parameters are each field's coefficients in the optimiser's modes.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from benard.models.basis import Basis
from benard.models.points import Points
from benard.models.tensor import along, derivatives, transform
from benard.observations.observation import Observation
from benard.physics.record import Array, Request
from benard.problem.blocks import (
    PRIOR,
    Loss,
    Residual,
    ResidualBlock,
    Weights,
    data_misfit,
    data_term,
    equation_residuals,
    jacobian_of,
)
from benard.problem.problem import Problem
from benard.problem.terms import Term, requests_in
from benard.solvers.spline.collocation import Bases, CollocationGrid, linear_interpolation, surface_points
from benard.solvers.validation import validation_line

Coefficients = Mapping[str, Array]
"""For each field, its coefficients in the optimiser's modes, with one dimension for each axis."""


Modes = Mapping[str, list[np.ndarray]]
"""For each field and axis, the matrix from the optimiser's modes to the coefficients of the B-splines."""


@dataclass(frozen=True, eq=False)
class BlockTemplate:
    """A block in two steps. Its matrices change with every round's modes, and must not cause a new compilation."""

    arrays: Callable[[Modes], Any]
    """Computes the block's matrices and values, outside compiled code."""
    block: Callable[[Any, Weights], ResidualBlock]
    """Makes the block of those arrays, inside compiled code."""


def equation_block(problem: Problem, bases: Bases, grid: CollocationGrid) -> BlockTemplate:
    """The terms of one grid. Every derivative there is a product with one small matrix for each axis."""
    normalization, requests = problem.normalization, requests_in(grid.terms)
    nodes = [line.astype(np.float32) for line in grid.nodes]
    quadrature_weights = [line.astype(np.float32) for line in grid.quadrature_weights]

    def arrays(modes: Modes) -> dict[str, list[list[np.ndarray]]]:
        """By field, axis and order of the derivative: the values of the modes at the nodes."""
        return {
            name: [
                [basis.matrix(line, order) @ vectors for order in range(3)]
                for basis, line, vectors in zip(bases[name], grid.nodes, modes[name])
            ]
            for name in sorted({name for name, _ in requests})
        }

    def block(matrices: Any, weights: Weights) -> ResidualBlock:
        def output(coefficients: Coefficients, request: Request) -> Array:
            name, _ = request
            return sum(
                factor * transform(coefficients[name], [by_order[n] for by_order, n in zip(matrices[name], orders)])
                for orders, factor in normalization.partial_derivatives(request)
            )

        def residuals(coefficients: Coefficients) -> dict[str, Residual]:
            outputs = {request: output(coefficients, request) for request in requests}
            quadrature = reduce(np.multiply, np.ix_(*quadrature_weights))
            plain = equation_residuals(grid.terms, normalization, outputs, np.ix_(*nodes), quadrature)
            return _with_error_maps(plain, weights, lambda factors: transform(factors, _from_map(grid)))

        if grid.terms[0].face:
            return ResidualBlock(residuals, weights.terms)
        return _BlockInSlabs(residuals, weights.terms, problem, grid, matrices, weights)

    return BlockTemplate(arrays, block)


def _from_map(grid: CollocationGrid) -> list[np.ndarray]:
    """For each axis, the matrix from the validation grid, on which the maps of model error lie, to a grid's nodes."""
    line = validation_line(len(grid.nodes))
    return [linear_interpolation(line, nodes).astype(np.float32) for nodes in grid.nodes]


def _with_error_maps(
    residuals: Mapping[str, Residual], weights: Weights, at_nodes: Callable[[Array], Array]
) -> dict[str, Residual]:
    """The residuals, with the map of each equation that has one as a factor on its quadrature weights."""
    return {
        name: Residual(
            values, quadrature * at_nodes(weights.error_maps[name]) if name in weights.error_maps else quadrature
        )
        for name, (values, quadrature) in residuals.items()
    }


Slab = Mapping[tuple[str, int], Array]
"""By field and order of the derivative along the first axis: the coefficients after the product along that axis."""


@dataclass(frozen=True, eq=False)
class _BlockInSlabs(ResidualBlock):
    """The block of an interior grid, evaluated slab by slab along its first axis.

    Each slab's product goes forward and back while its values are still in the cache. Only the residuals and their
    slopes are kept for all points.
    """

    problem: Problem
    grid: CollocationGrid
    matrices: Any
    all_weights: Weights

    def linearised(self, parameters: Coefficients) -> tuple[Loss, Any]:
        grid, normalization = self.grid, self.problem.normalization
        first_nodes, *other_nodes = (line.astype(np.float32) for line in grid.nodes)
        first_weights, *other_weights = (line.astype(np.float32) for line in grid.quadrature_weights)
        first_from_map, *others_from_map = _from_map(grid)

        def of_slab(slab: Slab, nodes: Array, quadrature_weights: Array, from_map: Array) -> tuple[Loss, Any]:
            # Within a slab the first axis comes last, where `derivatives` leaves it.
            *others, first = (mesh.ravel() for mesh in jnp.meshgrid(*other_nodes, nodes, indexing="ij"))
            quadrature = reduce(jnp.multiply, jnp.ix_(*other_weights, quadrature_weights)).ravel()

            def at_nodes(factors: Array) -> Array:
                return transform(jnp.moveaxis(factors, 0, -1), [*others_from_map, from_map]).ravel()

            def residuals(outputs: Mapping[Request, Array]) -> dict[str, Residual]:
                plain = equation_residuals(grid.terms, normalization, outputs, [first, *others], quadrature)
                return _with_error_maps(plain, self.all_weights, at_nodes)

            return ResidualBlock(residuals, self.weights).linearised(self._outputs(slab))

        along_first = [a.reshape(grid.slabs, -1, *a.shape[1:]) for a in (first_nodes, first_weights, first_from_map)]
        losses, frozen = jax.lax.map(lambda slab: of_slab(*slab), (self._slabs(parameters), *along_first))
        return Loss(*jax.tree.map(jnp.sum, losses)), frozen

    def normal_product(self, frozen: Any, change: Coefficients, residual_factor: Array) -> Coefficients:
        def of_slab(slab: Slab, own_frozen: Any) -> Slab:
            outputs, to_slab = jax.vjp(self._outputs, slab)
            return to_slab(jacobian_of(*own_frozen).normal_product(outputs, residual_factor))[0]

        slabs, to_coefficients = jax.vjp(self._slabs, change)
        return to_coefficients(jax.lax.map(lambda pair: of_slab(*pair), (slabs, frozen)))[0]

    def _slabs(self, coefficients: Coefficients) -> Slab:
        """All slabs, stacked. The product along the first axis is done for them at once."""
        first_axis_orders = {
            (name, orders[0])
            for name, derivative in requests_in(self.grid.terms)
            for orders, _ in self.problem.normalization.partial_derivatives((name, derivative))
        }
        slabs = {}
        for name, order in sorted(first_axis_orders):
            product = along(coefficients[name], self.matrices[name][0][order], 0)
            slabs[name, order] = product.reshape(self.grid.slabs, -1, *product.shape[1:])
        return slabs

    def _outputs(self, slab: Slab) -> dict[Request, Array]:
        """The values and derivatives that the terms read, at one slab's points."""
        evaluators = {
            name: derivatives(lambda order, name=name: slab[name, order], matrices[1:])  # type: ignore[misc]
            for name, matrices in self.matrices.items()
        }
        partial_derivatives = self.problem.normalization.partial_derivatives
        return {
            (name, derivative): evaluators[name](partial_derivatives((name, derivative))).ravel()
            for name, derivative in requests_in(self.grid.terms)
        }


class PriorArrays(NamedTuple):
    """What a field's prior needs besides its precisions."""

    matrices: Sequence[Array]
    """For each axis, the matrix from the optimiser's modes to the prior's."""
    mean: Array
    """The amplitudes that the prior expects."""


def prior_block(name: str, arrays: PriorArrays, weights: Weights) -> ResidualBlock:
    """By how much a field's amplitudes in the prior's modes depart from their mean, each weighted by its precision."""

    def residuals(coefficients: Coefficients) -> dict[str, Residual]:
        return {PRIOR: Residual(transform(coefficients[name], arrays.matrices) - arrays.mean, weights.precisions[name])}

    return ResidualBlock(residuals, {PRIOR: 1.0})


class _AtScatteredPoints:
    """One partial derivative of a field at scattered points. It gives them in its own `order`, which is faster.

    `orders` are the orders of the derivative along each axis. The attribute `order` is a permutation: value i of a
    result belongs to the point `order[i]`.
    """

    def __init__(self, name: str, bases: Sequence[Basis], points: Points, orders: Sequence[int]) -> None:
        from benard.models.scattered import CoefficientWindows  # Grids do without loading Numba.

        self.name, self.orders, self.windows = name, orders, CoefficientWindows.build(bases, points.columns)
        self.order, self._values = self.windows.order, self.windows.jax_function(orders)

    def matrices(self, modes: Modes) -> list[np.ndarray]:
        pairs = enumerate(zip(self.orders, modes[self.name]))
        return [self.windows.axis_matrix(axis, order) @ vectors for axis, (order, vectors) in pairs]

    def __call__(self, coefficients: Coefficients, matrices: Sequence[Array]) -> Array:
        return self._values(transform(coefficients[self.name], matrices))


def surface_block(problem: Problem, bases: Bases, term: Term) -> BlockTemplate:
    """One condition on the surface of a solid."""
    normalization, points = problem.normalization, surface_points(problem, term, bases)
    keys = sorted(
        {
            (name, orders)
            for name, derivative in term.requests
            for orders, _ in normalization.partial_derivatives((name, derivative))
        }
    )
    partials = {(name, orders): _AtScatteredPoints(name, bases[name], points, orders) for name, orders in keys}
    unsort = {key: np.argsort(partial.order) for key, partial in partials.items()}

    def arrays(modes: Modes) -> Any:
        return {key: partial.matrices(modes) for key, partial in partials.items()}, unsort, points.columns

    def block(arrays: Any, weights: Weights) -> ResidualBlock:
        matrices, unsort, coordinates = arrays

        def residuals(coefficients: Coefficients) -> dict[str, Residual]:
            values = {key: partial(coefficients, matrices[key])[unsort[key]] for key, partial in partials.items()}
            outputs = {
                (name, derivative): sum(
                    factor * values[name, orders]
                    for orders, factor in normalization.partial_derivatives((name, derivative))
                )
                for name, derivative in term.requests
            }
            return equation_residuals([term], normalization, outputs, coordinates, 1 / points.size)

        return ResidualBlock(residuals, weights.terms)

    return BlockTemplate(arrays, block)


def data_block(index: int, observation: Observation, bases: Sequence[Basis], value_count: int) -> BlockTemplate:
    """The misfit to the observation of the problem's split at `index`. Its field has `value_count` values in all."""
    build = _gridded_prediction if observation.points.gridded else _scattered_prediction
    name = observation.field
    observation, prediction_arrays, predict = build(observation, bases)

    def arrays(modes: Modes) -> Any:
        return prediction_arrays(modes), observation.values, observation.weights

    def block(arrays: Any, weights: Weights) -> ResidualBlock:
        matrices, observed, value_weights = arrays

        def residuals(coefficients: Coefficients) -> dict[str, Residual]:
            predicted = predict(coefficients, matrices)
            misfit = data_misfit(predicted, observed, value_weights, weights.outlier_thresholds[name])
            return {data_term(name): Residual(misfit, weights.sources[index] / value_count)}

        return ResidualBlock(residuals, weights.terms)

    return BlockTemplate(arrays, block)


Prediction = tuple[Observation, Callable[[Modes], Any], Callable[[Coefficients, Any], Array]]
"""An observation in the order of its predictions, the arrays that those need, and the function that gives them."""


def _gridded_prediction(observation: Observation, bases: Sequence[Basis]) -> Prediction:
    name, operator = observation.field, observation.operator

    def matrices(modes: Modes) -> list[np.ndarray]:
        along_axes = enumerate(zip(bases, observation.points.columns, modes[name]))
        return [operator.matrix(axis, basis, line) @ vectors for axis, (basis, line, vectors) in along_axes]

    return observation, matrices, lambda coefficients, matrices: transform(coefficients[name], matrices)


def _scattered_prediction(observation: Observation, bases: Sequence[Basis]) -> Prediction:
    operator = observation.operator
    values = _AtScatteredPoints(observation.field, bases, operator.places(observation.points), (0,) * len(bases))
    if operator.is_point_value:  # Sorting the observed values once spares each step a permutation.
        return observation.take(values.order), values.matrices, values
    # Entry (k, n) says where the k-th place of observed value n lies among the sorted results.
    places_of_values = np.argsort(values.order).reshape(len(operator.weights), -1)

    def predict(coefficients: Coefficients, arrays: Any) -> Array:
        matrices, places = arrays
        return operator.weights.astype(np.float32) @ values(coefficients, matrices)[places]

    return observation, lambda modes: (values.matrices(modes), places_of_values), predict
