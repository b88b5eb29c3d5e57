"""A preconditioner for splines that follows from the residuals themselves.

It is a sum of approximate inverses of the curvature, each in its own set of changes:

- The modes of each field. Along an axis, they solve K v = lambda M v with the stiffness K and the mass matrix M, as in
  the fast diagonalisation of Lynch, Rice and Thomas (1964). They know a change's wavelength, but not its place.
- The modes of each potential, which changes several fields such that one equation does not notice.
- B-splines on ever coarser knots, as in Bramble, Pasciak and Xu (1990). They know a change's place. The core of a
  roll, where the temperature hardly varies, holds the velocity thousands of times less firmly than a plume does.

In each set, the curvature is replaced by its diagonal.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.linalg

from benard.models.basis import CONSTANT, DEGREE, Basis
from benard.models.tensor import transform
from benard.physics.equation import Potential
from benard.physics.fields import VELOCITY
from benard.physics.pressure import has_gauge
from benard.physics.record import Array
from benard.problem.reconstruction import Reconstruction
from benard.solvers.spline.blocks import Coefficients, Modes
from benard.solvers.spline.collocation import Bases
from benard.solvers.spline.curvature import CurvatureTerm
from benard.solvers.spline.tuning import TUNING


@dataclass(frozen=True, eq=False)
class PotentialPart:
    """What a potential adds to one field: its derivative of these orders, times a factor."""

    potential: str
    field: str
    orders: tuple[int, ...]
    projections: list[np.ndarray]
    """For each axis, the matrix from the potential's coefficients to the field's. The first carries the factor."""


class LocalInverse(NamedTuple):
    """One over the curvature of each product of some B-splines, and those in a variable's modes along each axis."""

    inverse_diagonal: Array
    matrices: list[Array]


class PreconditionerArrays(NamedTuple):
    """All of a preconditioner that changes from round to round. A variable is a field or a potential."""

    inverse_diagonals: dict[str, Array]
    """For each variable, one over the curvature of each of its modes."""
    local_inverses: dict[str, list[LocalInverse]]
    potential_matrices: list[list[Array]]
    """For each part of a potential and each axis, the matrix from the potential's modes to the field's."""


class Preconditioner:
    """The preconditioners of one level."""

    def __init__(self, problem: Reconstruction, bases: Bases) -> None:
        self.problem, self.potentials = problem, problem.potentials
        self.bases = bases | {potential.name: _bases_of(problem, potential, bases) for potential in self.potentials}
        self.parts = [part for potential in self.potentials for part in _parts_of(problem, potential, self.bases)]
        # The stream functions act for a flow's velocity, and the pressure is held alike everywhere.
        uniform = [*VELOCITY.values(), *filter(has_gauge, bases)] if problem.flow else []
        local = [name for name in problem.normalization.fields if name not in uniform]
        local += [potential.name for potential in self.potentials if not potential.constant_along]
        self.coarse_splines = {
            name: [
                [basis.projection(_coarser(basis, factor)) for basis in self.bases[name]]
                for factor in TUNING.coarsenings
            ]
            for name in local
        }

    def arrays(
        self, terms_without: Mapping[str | None, Sequence[CurvatureTerm]], hold_unknowns: bool
    ) -> tuple[Modes, PreconditionerArrays]:
        """The modes and the arrays, from the curvature's terms: all under None, and all but one equation's by its name.

        With `hold_unknowns`, unknown numbers hardly move, since fields that are still far off would lead them astray.
        """
        terms = {name: [term for term in terms_without[None] if term.field == name] for name in self.bases}
        factors = dict.fromkeys(self.problem.normalization.unknowns, 1e-6 if hold_unknowns else TUNING.profile_factor)
        for potential in self.potentials:
            factors[potential.name] = TUNING.profile_factor if potential.constant_along else 1.0
            terms[potential.name] = [
                term.of_potential(part.projections, part.orders)
                for part in self.parts
                for term in terms_without[potential.satisfies]
                if part.potential == potential.name and term.field == part.field
            ]

        modes = {name: _modes(bases, terms[name]) for name, bases in self.bases.items()}

        def in_modes(name: str, functions: Sequence[np.ndarray]) -> list[np.ndarray]:
            along_axes = zip(modes[name], self.bases[name], functions)
            return [vectors.T @ basis.mass @ columns for vectors, basis, columns in along_axes]

        inverse_diagonals = {name: _inverse(terms[name], modes[name], factors.get(name, 1.0)) for name in modes}
        local_factor = TUNING.overlap_factor ** len(self.problem.normalization.axes)
        local_inverses = {
            name: [
                LocalInverse(_inverse(terms[name], splines, local_factor), in_modes(name, splines)) for splines in sets
            ]
            for name, sets in self.coarse_splines.items()
        }
        potential_matrices = [
            in_modes(part.field, [matrix @ vectors for matrix, vectors in zip(part.projections, modes[part.potential])])
            for part in self.parts
        ]
        return modes, PreconditionerArrays(inverse_diagonals, local_inverses, potential_matrices)

    def apply(self, arrays: PreconditionerArrays, gradient: Coefficients) -> Coefficients:
        """The change of the fields that would about remove a gradient. Both are in the fields' modes."""
        by_variable = dict(gradient)
        for part, matrices in zip(self.parts, arrays.potential_matrices):
            by_variable[part.potential] = by_variable.get(part.potential, 0) + _transposed(
                gradient[part.field], matrices
            )
        changes = {name: arrays.inverse_diagonals[name] * own for name, own in by_variable.items()}
        for name, inverses in arrays.local_inverses.items():
            for inverse_diagonal, matrices in inverses:
                changes[name] += transform(inverse_diagonal * _transposed(by_variable[name], matrices), matrices)
        for part, matrices in zip(self.parts, arrays.potential_matrices):
            changes[part.field] += transform(changes[part.potential], matrices)
        return {name: changes[name] for name in gradient}


def _transposed(tensor: Array, matrices: Sequence[Array]) -> Array:
    return transform(tensor, [matrix.T for matrix in matrices])


def _modes(bases: Sequence[Basis], terms: Sequence[CurvatureTerm]) -> list[np.ndarray]:
    """A variable's orthonormal modes along each axis, as columns of B-spline coefficients."""
    stiffness = [sum((term.stiffness(axis) for term in terms), 0 * basis.mass) for axis, basis in enumerate(bases)]
    return [scipy.linalg.eigh(matrix, basis.mass)[1] for matrix, basis in zip(stiffness, bases)]


def _inverse(terms: Sequence[CurvatureTerm], functions: Sequence[np.ndarray], factor: float) -> np.ndarray:
    """The factor over the curvature of each product of some functions.

    A potential has modes that change no field, such as a constant, and only rounding gives them a curvature. The floor
    keeps them out.
    """
    diagonal = np.zeros([columns.shape[1] for columns in functions], np.float32)
    for term in terms:
        diagonal += term.diagonal(functions)
    return np.float32(factor) / (diagonal + np.float32(TUNING.least_diagonal * diagonal.mean() + 1e-20))


def _coarser(basis: Basis, factor: int) -> Basis:
    """The B-splines on every `factor`-th of a basis' breakpoints."""
    cells = max(round(basis.cells / factor), DEGREE + 2 if basis.periodic else 1)
    kept = np.unique(np.linspace(0, basis.cells, cells + 1).round().astype(int))
    return replace(basis, breaks=basis.breaks[kept])


def _bases_of(problem: Reconstruction, potential: Potential, bases: Bases) -> tuple[Basis, ...]:
    """The bases in which a potential's first part lies exactly in its field's own bases.

    A profile joins fields whose knots differ. It is coarser than they are, so that both can follow it closely.
    """
    field, derivative_axis, _ = potential.parts[0]
    along_axes = []
    for axis, basis in zip(problem.normalization.axis_names, bases[field]):
        if potential.constant_along:
            basis = CONSTANT if axis in potential.constant_along else _coarser(basis, TUNING.profile_coarsening)
        along_axes.append(replace(basis, degree=basis.degree + (axis == derivative_axis)))
    return tuple(along_axes)


def _parts_of(problem: Reconstruction, potential: Potential, bases: Bases) -> list[PotentialPart]:
    """A potential's parts in scaled units, in which the first has the factor one."""
    normalization = problem.normalization
    factors = [
        factor / (normalization.axis(axis).half_width if axis else 1) / normalization.scales[field].size
        for field, axis, factor in potential.parts
    ]
    parts = []
    for (field, axis, _), factor in zip(potential.parts, factors):
        orders = tuple(int(name == axis) for name in normalization.axis_names)
        first, *others = (
            own.projection(other, n) for own, other, n in zip(bases[field], bases[potential.name], orders)
        )
        parts.append(PotentialPart(potential.name, field, orders, [factor / factors[0] * first, *others]))
    return parts
