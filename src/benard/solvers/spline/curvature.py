"""The curvature of the loss for a change of one field, without cross terms, in the form that a preconditioner needs.

It is a sum of integrals of density(x) * (a partial derivative of the change)^2, and of the prior's sum over modes.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from benard.models.basis import Basis
from benard.models.points import Points
from benard.models.tensor import transform
from benard.observations.observation import Observation
from benard.problem.problem import Problem
from benard.problem.terms import Term
from benard.solvers.spline.collocation import Bases, CollocationGrid, linear_interpolation
from benard.solvers.spline.tuning import TUNING
from benard.solvers.validation import Linearization
from benard.solvers.variances.modes import FieldModes


@dataclass(frozen=True, eq=False)
class AxisFactor:
    """What a term does along one axis."""

    rows: np.ndarray
    """The matrix from a spline's coefficients to the numbers that are squared: a derivative at nodes, or amplitudes."""
    to_rows: np.ndarray
    """The matrix from the term's density, which may lie on a coarser grid, to the weight of each row."""
    smooth_weights: np.ndarray
    """The weights with which to sum the density over this axis, for a change that is smooth along it."""


@dataclass(frozen=True, eq=False)
class CurvatureTerm:
    """A weighted sum of squares of one field's change."""

    field: str
    density: np.ndarray
    axes: Sequence[AxisFactor]

    def times(self, factor: float) -> "CurvatureTerm":
        return replace(self, density=np.float32(factor) * self.density)

    def of_potential(self, projections: Sequence[np.ndarray], orders: Sequence[int]) -> "CurvatureTerm":
        """The term for a potential, whose derivative of these orders the `projections` take to the field."""
        axes = [
            AxisFactor(own.rows @ projection, own.to_rows, TUNING.cross_derivative_factor**order * own.smooth_weights)
            for own, projection, order in zip(self.axes, projections, orders)
        ]
        return replace(self, axes=axes)

    def stiffness(self, axis: int) -> np.ndarray:
        """The matrix of the term along one axis, for changes that are smooth along all others."""
        sums = [own.smooth_weights.astype(np.float32)[None] for own in self.axes]
        sums[axis] = np.eye(self.density.shape[axis], dtype=np.float32)
        own = self.axes[axis]
        return (own.rows.T * (own.to_rows @ transform(self.density, sums).ravel())) @ own.rows

    def diagonal(self, functions: Sequence[np.ndarray]) -> np.ndarray:
        """The term's value for each product of some functions, which are columns of coefficients along each axis."""
        squares = [((own.rows @ columns) ** 2).T @ own.to_rows for own, columns in zip(self.axes, functions)]
        return transform(self.density, [square.astype(np.float32) for square in squares])


def equation_terms(
    problem: Problem,
    bases: Bases,
    grid: CollocationGrid,
    linearization: Linearization,
    weights: Mapping[str, np.ndarray | float],
) -> Iterator[CurvatureTerm]:
    """The terms of those equations on a grid that have a weight, or a map of it. A density is weight * slope^2."""
    densities: dict[tuple[str, tuple[int, ...]], np.ndarray] = {}
    for term in (term for term in grid.terms if term.name in weights):
        for request, slope in linearization.slopes[term.name].items():
            field, _ = request
            density = weights[term.name] * _finite(slope) ** 2
            for orders, factor in problem.normalization.partial_derivatives(request):
                densities[field, orders] = densities.get((field, orders), 0) + factor**2 * density
    lines = linearization.points[grid.terms[0].name].columns
    to_nodes = [
        quadrature_weights[:, None] * linear_interpolation(line, nodes)
        for line, nodes, quadrature_weights in zip(lines, grid.nodes, grid.quadrature_weights)
    ]
    for (field, orders), density in densities.items():
        yield _term_on_grid(field, orders, bases[field], density, grid.nodes, to_nodes)


def observation_term(observation: Observation, bases: Sequence[Basis], value_count: int) -> CurvatureTerm:
    """The term of an observation, whose field has `value_count` values in all. It takes them as point values."""
    weights = np.float32(1) if observation.weights is None else observation.weights
    density = ~np.isnan(observation.values) * weights**2 / value_count
    return _term_at_points(observation.field, (0,) * len(bases), bases, observation.points, density)


def surface_terms(
    problem: Problem, term: Term, bases: Bases, linearization: Linearization, weight: float
) -> Iterator[CurvatureTerm]:
    """The terms of one condition on the surface of a solid."""
    points = linearization.points[term.name]
    for request, slope in linearization.slopes[term.name].items():
        field, _ = request
        for orders, factor in problem.normalization.partial_derivatives(request):
            density = weight * (factor * _finite(slope)) ** 2 / points.size
            yield _term_at_points(field, orders, bases[field], points, density)


def prior_term(field: str, modes: FieldModes, precision: np.ndarray) -> CurvatureTerm:
    """The prior's term. A change that is smooth along an axis lies in that axis' first mode."""
    identities = [np.eye(size) for size in precision.shape]
    axes = [AxisFactor(axis.analysis, identity, identity[0]) for axis, identity in zip(modes.axes, identities)]
    return CurvatureTerm(field, precision, axes)


def _term_at_points(
    field: str, orders: tuple[int, ...], bases: Sequence[Basis], points: Points, density: np.ndarray
) -> CurvatureTerm:
    """The term of a density that is given at points. Scattered points count at the nearest node of a grid."""
    nodes = points.columns
    if not points.gridded:
        nodes = tuple(np.sort(basis.nodes()[0]) if basis.degree else np.zeros(1) for basis in bases)
        edges = [np.r_[-np.inf, (line[1:] + line[:-1]) / 2, np.inf] for line in nodes]
        density = np.histogramdd(points.columns, edges, weights=density)[0]
    return _term_on_grid(field, orders, bases, density, nodes, [np.eye(len(line)) for line in nodes])


def _term_on_grid(
    field: str,
    orders: tuple[int, ...],
    bases: Sequence[Basis],
    density: np.ndarray,
    nodes: Sequence[np.ndarray],
    to_nodes: Sequence[np.ndarray],
) -> CurvatureTerm:
    axes = [
        AxisFactor(basis.matrix(line, order), matrix, TUNING.cross_derivative_factor**order * matrix.sum(0))
        for basis, line, order, matrix in zip(bases, nodes, orders, to_nodes)
    ]
    return CurvatureTerm(field, density.astype(np.float32), axes)


def _finite(slope: np.ndarray) -> np.ndarray:
    return np.nan_to_num(slope, posinf=0, neginf=0)
