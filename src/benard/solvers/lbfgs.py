"""L-BFGS with one evaluation per step, for a network's last stage, where the loss is close to quadratic.

The gradient at a trial point gives the curvature along the step, hence the minimum along it and, by interpolation,
the gradient there. On a quadratic this is the conjugate gradient method, even with a memory of one pair, for as long as
no step is cut short at `longest_step`. Each such cut loses some conjugacy, which slows ill-conditioned problems down.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from optax.tree_utils import tree_vdot as dot

from benard.physics.record import Array
from benard.problem.blocks import Loss, Parameters
from benard.solvers.optimisers import LossTerms
from benard.solvers.tuning import TUNING


class CurvaturePair(NamedTuple):
    """A step s, and the change y of the gradient along it."""

    step: Parameters
    gradient_change: Parameters
    inverse_curvature: Array
    """1 / (s . y), or zero for a pair that does not count."""


class LBFGSState(NamedTuple):
    parameters: Parameters
    loss: Array
    gradient: Parameters
    trial_step: Parameters
    older_pairs: CurvaturePair
    """All pairs but the newest, stacked along a first axis."""


@dataclass(frozen=True)
class LBFGS:
    """`memory` is the number of curvature pairs."""

    memory: int

    def init(self, parameters: Parameters) -> LBFGSState:
        """The first trial step is zero, so the first step only evaluates the loss and its gradient."""

        def zeros(*leading: int) -> Parameters:
            return jax.tree.map(lambda leaf: jax.device_put(np.zeros((*leading, *leaf.shape), leaf.dtype)), parameters)

        older_pairs = CurvaturePair(zeros(self.memory - 1), zeros(self.memory - 1), jnp.zeros(self.memory - 1))
        return LBFGSState(parameters, jnp.array(jnp.inf, float), zeros(), zeros(), older_pairs)

    def step(self, state: LBFGSState, loss: Callable[[Parameters], Loss], rate: Array) -> tuple[LBFGSState, LossTerms]:
        """Try the trial step s. Along it, the loss is taken as J(a) = J + a (g . s) + a^2 (s . y) / 2.

        Here g is the gradient and y its change over s. `rate` is not used, since the method finds its own step
        length. Returns the new state, and the loss terms at the trial point.
        """
        step = state.trial_step
        trial_point = jax.tree.map(jnp.add, state.parameters, step)
        (new_loss, terms), gradient = jax.value_and_grad(loss, has_aux=True)(trial_point)
        change = jax.tree.map(jnp.subtract, gradient, state.gradient)
        slope, curvature, squared_change = dot(state.gradient, step), dot(change, step), dot(change, change)

        # Where the loss is near that parabola, go to its minimum. Elsewhere keep the trial point, if it is lower.
        # Near means within a quarter of the linear decrease -g . s, plus 1e-5 of the loss for rounding.
        off_parabola = jnp.abs(new_loss - state.loss - slope - curvature / 2) - 1e-5 * state.loss
        parabolic = (curvature > 0) & (off_parabola < -0.25 * slope)
        accepted = (parabolic | (new_loss < state.loss)) & jnp.isfinite(squared_change)
        length = jnp.where(parabolic, jnp.clip(-slope / curvature, 0.0, TUNING.longest_step), 1.0)
        # The loss and the gradient at that length are interpolated. The addend is J(length) - J(1).
        new_loss += jnp.where(parabolic, (length - 1) * (slope + curvature * (length + 1) / 2), 0.0)
        parameters = _plus(state.parameters, jnp.where(accepted, length, 0.0), step)
        gradient = _plus(state.gradient, jnp.where(accepted, length, 0.0), change)

        # The next direction. The first guess of the inverse Hessian is (s . y) / (y . y) times the identity, or a small
        # multiple of the identity if this step showed no positive curvature.
        informative = accepted & (curvature > 0)
        newest = CurvaturePair(step, change, jnp.where(informative, 1 / curvature, 0.0))
        cautious_scale = jnp.minimum(0.1, 0.1 * new_loss / (squared_change + 1e-30))
        scale = jnp.where(informative, curvature / squared_change, cautious_scale)
        direction = _two_loop_recursion(gradient, newest, state.older_pairs, scale)
        # The next trial is lengthened to at least `shortest_trial` times the norm of the parameters.
        relative_length = jnp.sqrt(dot(parameters, parameters) / (dot(direction, direction) + 1e-30))
        lengthening = jnp.maximum(1.0, TUNING.shortest_trial * relative_length)
        older_pairs = jax.tree.map(lambda new, old: jnp.concatenate([new[None], old])[:-1], newest, state.older_pairs)

        # After a failed trial, a shorter one follows. Once even that is lost in rounding, start again from here.
        stuck = ~accepted & ~(-slope > 1e-7 * state.loss)
        shortening = jnp.where(stuck, 0.0, 0.25)
        step = jax.tree.map(lambda new, old: jnp.where(accepted, lengthening * new, shortening * old), direction, step)
        new_loss = jnp.where(accepted, new_loss, jnp.where(stuck, jnp.inf, state.loss))
        return LBFGSState(parameters, new_loss, gradient, step, older_pairs), terms


def _two_loop_recursion(
    gradient: Parameters, newest: CurvaturePair, older_pairs: CurvaturePair, scale: Array
) -> Parameters:
    """The direction -H g, for the inverse Hessian H that the pairs make of scale * I (Nocedal and Wright, 7.4)."""

    def first_loop(vector: Parameters, pair: CurvaturePair) -> tuple[Parameters, Array]:
        alpha = jnp.where(pair.inverse_curvature > 0, pair.inverse_curvature * dot(pair.step, vector), 0.0)
        return _plus(vector, -alpha, pair.gradient_change), alpha

    def second_loop(vector: Parameters, pair_and_alpha: tuple[CurvaturePair, Array]) -> tuple[Parameters, None]:
        pair, alpha = pair_and_alpha
        beta = pair.inverse_curvature * dot(pair.gradient_change, vector)
        return _plus(vector, jnp.where(pair.inverse_curvature > 0, alpha - beta, 0.0), pair.step), None

    vector, newest_alpha = first_loop(_times(-1.0, gradient), newest)
    vector, alphas = jax.lax.scan(first_loop, vector, older_pairs)
    vector, _ = jax.lax.scan(second_loop, _times(scale, vector), (older_pairs, alphas), reverse=True)
    return second_loop(vector, (newest, newest_alpha))[0]


def _plus(base: Parameters, factor: Array, other: Parameters) -> Parameters:
    """base + factor * other, where a factor of zero also drops values that are not finite."""
    return jax.tree.map(lambda a, b: jnp.where(factor == 0, a, a + factor * b), base, other)


def _times(factor: Array, tree: Parameters) -> Parameters:
    return jax.tree.map(lambda leaf: factor * leaf, tree)
