"""One resolution of a spline fit: its compiled loss, and Gauss-Newton steps on it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import jax
import numpy as np

from benard.models.spline import Spline
from benard.models.tensor import transform
from benard.physics.record import Array
from benard.problem.blocks import Loss, ResidualBlock, Weights, added_losses, data_term, penalty_block
from benard.problem.reconstruction import Reconstruction
from benard.solvers.gauss_newton import Increment, conjugate_gradients, step_length
from benard.solvers.gradient_balance import only_one_term
from benard.solvers.history import GradientNorms
from benard.solvers.solver import Progress
from benard.solvers.spline import curvature
from benard.solvers.spline.blocks import (
    Coefficients,
    PriorArrays,
    data_block,
    equation_block,
    prior_block,
    surface_block,
)
from benard.solvers.spline.collocation import Bases, collocation_grids
from benard.solvers.spline.curvature import CurvatureTerm
from benard.solvers.spline.preconditioner import Preconditioner, PreconditionerArrays
from benard.solvers.validation import Linearization
from benard.solvers.variances.modes import FieldModes


@dataclass(frozen=True, eq=False)
class Objective:
    """The loss of one round, and the point about which its preconditioner is made."""

    weights: Weights
    prior_modes: Mapping[str, FieldModes]
    linearization: Linearization


class RoundArrays(NamedTuple):
    """All of the loss that changes from round to round. It enters compiled code as an argument."""

    block_arrays: list[Any]
    priors: dict[str, PriorArrays]
    weights: Weights


class Level:
    """A problem's loss on fixed knots."""

    def __init__(self, problem: Reconstruction, bases: Bases) -> None:
        self.problem, self.bases = problem, bases
        self.grids = collocation_grids(problem, bases)
        # For each observation: itself, the bases of its field, and the number of that field's values in all.
        observed = [
            (s.training, bases[s.training.field], problem.value_count(s.training.field)) for s in problem.splits
        ]
        self.templates = [
            *(equation_block(problem, bases, grid) for grid in self.grids),
            *(surface_block(problem, bases, term) for term in problem.terms if term.surface),
            *(data_block(index, *arguments) for index, arguments in enumerate(observed)),
        ]
        self.observation_terms = [curvature.observation_term(*arguments) for arguments in observed]
        self.preconditioner = Preconditioner(problem, bases)
        self.linearise = jax.jit(self._linearise)
        self.take_steps = jax.jit(self._take_steps, donate_argnums=0)

    def blocks(self, arrays: RoundArrays) -> list[ResidualBlock]:
        """The residual blocks, as functions of the fields' coefficients."""
        weights, training = arrays.weights, self.problem.case.training
        blocks = [template.block(own, weights) for template, own in zip(self.templates, arrays.block_arrays)]
        blocks += [prior_block(name, own, weights) for name, own in arrays.priors.items()]
        return [*blocks, penalty_block(dict.values, weights)] if training.l1 or training.l2 else blocks

    def curvature_terms(self, objective: Objective) -> dict[str | None, list[CurvatureTerm]]:
        """All terms under None, and by the name of each equation that a potential satisfies, all but its own."""
        problem, weights, linearization = self.problem, objective.weights, objective.linearization
        common = [
            term.times(weights.terms[data_term(term.field)] * factor)
            for term, factor in zip(self.observation_terms, weights.sources)
        ]
        for name, modes in objective.prior_modes.items():
            common.append(curvature.prior_term(name, modes, weights.precisions[name]))
        for term in (term for term in problem.terms if term.surface):
            common += curvature.surface_terms(problem, term, self.bases, linearization, weights.terms[term.name])

        terms = {}
        for left_out in {None, *(potential.satisfies for potential in problem.potentials)}:
            local = {
                name: weight * weights.error_maps.get(name, 1.0)
                for name, weight in weights.terms.items()
                if name != left_out
            }
            of_grids = (
                curvature.equation_terms(problem, self.bases, grid, linearization, local) for grid in self.grids
            )
            terms[left_out] = [*common, *(term for of_grid in of_grids for term in of_grid)]
        return terms

    @jax.default_matmul_precision("highest")  # A GPU would otherwise round the factors to ten bits.
    def _linearise(self, coefficients: Coefficients, arrays: RoundArrays) -> tuple[Loss, list[Any]]:
        """The loss, and what each block's products need of this point."""
        losses, frozen = zip(*(block.linearised(coefficients) for block in self.blocks(arrays)))
        return added_losses(losses), list(frozen)

    @jax.default_matmul_precision("highest")
    def _take_steps(
        self, increment: Increment, frozen: list[Any], arrays: RoundArrays, inverse: PreconditionerArrays, count: Array
    ) -> Increment:
        def normal_product(change: Coefficients, residual_factor: Array) -> Coefficients:
            parts = [
                block.normal_product(own, change, residual_factor) for block, own in zip(self.blocks(arrays), frozen)
            ]
            return jax.tree.map(lambda *leaves: sum(leaves), *parts)

        return conjugate_gradients(increment, normal_product, lambda g: self.preconditioner.apply(inverse, g), count)


class LevelDescent:
    """One Gauss-Newton step from a spline on a level's knots. Its steps are those of the conjugate gradient method.

    The coefficients are held in the modes of the preconditioner.
    """

    def __init__(self, level: Level, start: Spline, objective: Objective, hold_unknowns: bool = False) -> None:
        self.level, self.start, self.weights = level, start, objective.weights
        self.modes, inverse = level.preconditioner.arrays(level.curvature_terms(objective), hold_unknowns)
        priors = {
            name: PriorArrays(
                [axis.analysis @ vectors for axis, vectors in zip(modes.axes, self.modes[name])],
                modes.amplitudes_of(modes.expected) if np.any(modes.expected) else 0.0,
            )
            for name, modes in objective.prior_modes.items()
        }
        block_arrays = [template.arrays(self.modes) for template in level.templates]
        arrays = RoundArrays(block_arrays, priors, objective.weights)
        self.arrays, self.inverse = jax.device_put(single_precision((arrays, inverse)))

        self.coefficients = {}
        for name, bases in level.bases.items():
            to_modes = [vectors.T @ basis.mass for vectors, basis in zip(self.modes[name], bases)]
            self.coefficients[name] = transform(start.coefficients[name], single_precision(to_modes))
        self.loss, self.frozen = level.linearise(self.coefficients, self.arrays)
        self.increment = Increment.zero(self.coefficients)

    def advance(self, count: int, progress: Progress) -> dict[str, float]:
        """Returns the terms at the start, since the steps do not evaluate the loss."""
        self.increment = self.level.take_steps(self.increment, self.frozen, self.arrays, self.inverse, count)
        self.increment.decrease.block_until_ready()
        return _as_numbers(self.loss)

    def model(self) -> Spline:
        """The spline after the step. No more steps can follow."""
        change = self._in_splines(self._step[0])
        coefficients = {name: start + change[name] for name, start in self.start.coefficients.items()}
        return Spline(self.start.normalization, self.level.bases, coefficients)

    def response_to_noise(self, deviation: float, steps: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """The change of the coefficients that so many steps find, if all weighted residuals are random numbers."""

        def noise_like(residual: Array) -> np.ndarray:
            return np.float32(deviation) * rng.standard_normal(residual.shape, np.float32)

        frozen = [(jax.device_put(jax.tree.map(noise_like, own)), slopes) for own, slopes in self.frozen]
        increment = self.level.take_steps(Increment.zero(self.coefficients), frozen, self.arrays, self.inverse, steps)
        return self._in_splines(jax.device_get(increment.change))

    def _in_splines(self, change: Coefficients) -> dict[str, np.ndarray]:
        return {name: transform(change[name], single_precision(self.modes[name])) for name in self.start.coefficients}

    def final_terms(self) -> dict[str, float]:
        """Each term's mean square after the step."""
        _, loss = self._step
        return _as_numbers(loss)

    def gradient_norms(self) -> GradientNorms:
        """The norms of the terms' gradients at the start, in the preconditioner's metric, by field."""
        level, norms = self.level, {}
        for name in level.problem.term_names:
            arrays = self.arrays._replace(weights=only_one_term(self.weights, name))
            _, frozen = level.linearise(self.coefficients, arrays)
            first = jax.device_get(level.take_steps(Increment.zero(self.coefficients), frozen, arrays, self.inverse, 1))
            norms[name] = {
                field: 2 * abs(float(np.vdot(first.remainder[field], first.direction[field]))) ** 0.5
                for field in level.bases
            }
        return norms

    @cached_property
    def _step(self) -> tuple[Coefficients, Loss]:
        """The part of the increment that the line search takes, and the loss there."""
        increment, self.frozen = jax.device_get(self.increment.change), None  # A trial needs that much memory again.

        @cache
        def loss_at(length: float) -> Loss:
            moved = jax.tree.map(
                lambda start, change: start + np.float32(length) * change, self.coefficients, increment
            )
            return self.level.linearise(moved, self.arrays)[0]

        length = step_length(lambda a: float(loss_at(a).total), float(self.loss.total), float(self.increment.decrease))
        if not length:
            return jax.tree.map(np.zeros_like, increment), self.loss
        return jax.tree.map(lambda change: np.float32(length) * change, increment), loss_at(length)


def _as_numbers(loss: Loss) -> dict[str, float]:
    return {name: float(value) for name, value in loss.terms.items()}


def single_precision(tree: Any) -> Any:
    """The same arrays, with floats as float32."""
    return jax.tree.map(lambda leaf: np.asarray(leaf, np.float32 if np.asarray(leaf).dtype.kind == "f" else None), tree)
