"""The residual block: the one form in which data, walls, equations and priors enter every solver.

Every solver minimises the same kind of loss,

    J(parameters) = sum over terms of weight * sum over points of quadrature_weight * residual^2.

A block holds those terms that share one evaluation of the model. Solvers differ only in how they evaluate it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from benard.models.normalization import Normalization
from benard.physics.record import Array, Request
from benard.problem.terms import Term

PRIOR = "prior"
PENALTY = "penalty"

Parameters = Any
"""What a solver varies, as a tree of arrays: the coefficients of splines, or the weights of a network."""


def data_term(field: str) -> str:
    """The name of the loss term that holds a field's misfit to its observations."""
    return f"data_{field}"


class Weights(NamedTuple):
    """The numbers in the loss that change from round to round. Changing them compiles nothing."""

    terms: Mapping[str, Array]
    """The weight of each equation, wall condition and observed field."""
    outlier_thresholds: Mapping[str, Array] = {}
    """For each observed field, the size at which a misfit stops growing."""
    sources: Sequence[Array] = ()
    """For each of the problem's splits, a factor on its part of its field's term."""
    error_maps: Mapping[str, Array] = {}
    """For some equations, a factor on the weight at each node of the validation grid."""
    precisions: Mapping[str, Array] = {}
    """For each field of a spline, the prior's weight on each of its modes."""
    l1: Array = 0.0
    """With `l2`, the strengths of the penalty on the parameters: see `penalty_block`."""
    l2: Array = 0.0


class Residual(NamedTuple):
    """One term's residual at some points, and each point's share in the term's mean square."""

    values: Array
    quadrature_weights: Array = 1.0


class Loss(NamedTuple):
    """The weighted total, and the mean square of each named term."""

    total: Array
    terms: dict[str, Array]


class BlockJacobian(NamedTuple):
    """A block's weighted residuals r at some parameters, and the products of their Jacobian A with a vector."""

    residuals: dict[str, Array]
    times: Callable[[Parameters], dict[str, Array]]
    """A times a change of the parameters."""
    transposed_times: Callable[[dict[str, Array]], Parameters]
    """The transpose of A times arrays in the shape of the residuals."""

    def normal_product(self, change: Parameters, residual_factor: Array) -> Parameters:
        """A^T (A change + residual_factor r). With the factor one, it is half the linearised loss' gradient."""
        moved = self.times(change)
        return self.transposed_times({name: moved[name] + residual_factor * r for name, r in self.residuals.items()})


def jacobian_of(residuals: dict[str, Array], pull_back: Callable[..., Any]) -> BlockJacobian:
    """The Jacobian from the two results of `jax.vjp`."""

    def times(change: Parameters) -> dict[str, Array]:
        # The network's reverse pass is written by hand, so the forward product is taken as its transpose.
        return jax.linear_transpose(pull_back, residuals)((change,))[0]

    return BlockJacobian(residuals, times, lambda arrays: pull_back(arrays)[0])


@dataclass(frozen=True, eq=False)
class ResidualBlock:
    """Named residuals as a function of a solver's parameters, with the weight of each."""

    residuals: Callable[[Parameters], Mapping[str, Residual]]
    weights: Mapping[str, Array]

    def weighted_residuals(self, parameters: Parameters) -> dict[str, Array]:
        """The residuals, scaled so that the loss is the plain sum of their squares."""
        return self._weighted(self.residuals(parameters))

    def loss(self, parameters: Parameters) -> Loss:
        """The block's part of the loss."""
        return sum_of_squares(self.residuals(parameters), self.weights)

    def jacobian(self, parameters: Parameters) -> BlockJacobian:
        """Linearise the weighted residuals once, for any number of products in either direction."""
        return jacobian_of(*jax.vjp(self.weighted_residuals, parameters))

    def linearised(self, parameters: Parameters) -> tuple[Loss, Any]:
        """The loss, and the arrays that `normal_product` needs. They can pass from one compiled function to another."""

        def with_loss(parameters: Parameters) -> tuple[dict[str, Array], Loss]:
            residuals = self.residuals(parameters)
            return self._weighted(residuals), sum_of_squares(residuals, self.weights)

        weighted, pull_back, loss = jax.vjp(with_loss, parameters, has_aux=True)
        return loss, (weighted, pull_back)

    def normal_product(self, frozen: Any, change: Parameters, residual_factor: Array) -> Parameters:
        """That of the `BlockJacobian` at the point where `linearised` gave the `frozen` arrays."""
        return jacobian_of(*frozen).normal_product(change, residual_factor)

    def _weighted(self, residuals: Mapping[str, Residual]) -> dict[str, Array]:
        return {name: jnp.sqrt(self.weights[name] * shares) * values for name, (values, shares) in residuals.items()}


def sum_of_squares(residuals: Mapping[str, Residual], weights: Mapping[str, Array]) -> Loss:
    """The one place where residuals are squared, weighted and summed."""
    terms = {name: jnp.vdot(quadrature * values, values) for name, (values, quadrature) in residuals.items()}
    return Loss(sum(weights[name] * mean_square for name, mean_square in terms.items()), terms)


def total_loss(blocks: Iterable[ResidualBlock], parameters: Parameters) -> Loss:
    """The loss of all blocks."""
    return added_losses([block.loss(parameters) for block in blocks])


def added_losses(losses: Sequence[Loss]) -> Loss:
    """The sum of some blocks' losses. A term may have a part in several of them."""
    terms: dict[str, Array] = {}
    for loss in losses:
        terms |= {name: terms.get(name, 0.0) + mean_square for name, mean_square in loss.terms.items()}
    return Loss(sum(loss.total for loss in losses), terms)


def equation_residuals(
    terms: Iterable[Term],
    normalization: Normalization,
    outputs: Mapping[Request, Array],
    coordinates: Sequence[Array],
    quadrature_weights: Array,
) -> dict[str, Residual]:
    """The residuals of equations or wall conditions, from a model's outputs at points of the unit box."""
    fields = normalization.physical_fields(outputs, coordinates)
    return {
        term.name: Residual(term.scaled_residual(fields, outputs[term.requests[0]].shape), quadrature_weights)
        for term in terms
    }


def data_misfit(predicted: Array, observed: Array, value_weights: Array | None, outlier_threshold: Array) -> Array:
    """The robust misfit to observed values, each against its noise. It is zero where a value is unknown."""
    misfit = jnp.where(jnp.isnan(observed), 0.0, predicted - observed)
    return robust_residual(misfit if value_weights is None else misfit * value_weights, outlier_threshold)


def robust_residual(misfit: Array, threshold: Array) -> Array:
    """misfit / (1 + (misfit / threshold)^4)^(1/4)

    Small misfits stay as they are. Those above the threshold stop growing, so outliers have no influence on the fit.
    """
    square = jnp.square(jnp.clip(misfit / threshold, -1e3, 1e3))  # Beyond that, the fourth power would lose all digits.
    return jnp.clip(misfit, -1e3 * threshold, 1e3 * threshold) * jnp.sqrt(jax.lax.rsqrt(1 + square * square))


def penalty_block(penalised: Callable[[Parameters], Iterable[Array]], weights: Weights) -> ResidualBlock:
    """l1 * sum of |p| + l2 * sum of p^2, over some of the parameters p. The absolute value is rounded off at zero."""

    def residuals(parameters: Parameters) -> dict[str, Residual]:
        flat = jnp.concatenate([array.ravel() for array in penalised(parameters)])
        # Residuals are squared in the loss, so these two rows give sqrt(p^2 + 1e-8), which is about |p|, and p^2.
        roots = jnp.stack([jnp.sqrt(jnp.sqrt(flat * flat + 1e-8)), flat])
        return {PENALTY: Residual(roots, jnp.array([[weights.l1], [weights.l2]]))}

    return ResidualBlock(residuals, {PENALTY: 1.0})
