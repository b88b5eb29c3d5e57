"""One incremental Gauss-Newton step: linearise once, and find the increment by conjugate gradients.

With the weighted residuals r and their Jacobian A, the increment x solves A^T A x = -A^T r. The products with A^T A
are exact, and act on the increment alone. So nothing large cancels, and single precision keeps the conjugacy that
weakly held modes need (as in incremental 4D-Var; Courtier, Thepaut and Hollingsworth 1994).
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from optax.tree_utils import tree_vdot as dot

from benard.physics.record import Array
from benard.problem.blocks import Parameters

SUFFICIENT_DECREASE = 0.25
"""A step is taken if the loss falls by this share of what its linearisation promises."""

ROUNDING = 1e-5
"""The share of the loss by which single precision may miss it."""

MOST_TRIALS = 6
"""After so many shorter steps that all fail, the increment is given up."""


class Increment(NamedTuple):
    """The state of the conjugate gradient method."""

    change: Parameters
    """The increment x so far."""
    remainder: Parameters
    """What it leaves of the normal equations: -A^T (A x + r)."""
    direction: Parameters
    remainder_norm: Array
    """The square of the remainder in the preconditioner's norm. It is negative before the first step."""
    decrease: Array
    """By how much the increment lowers the linearised loss."""

    @classmethod
    def zero(cls, parameters: Parameters) -> "Increment":
        def zeros() -> Parameters:
            return jax.tree.map(lambda leaf: jax.device_put(np.zeros(leaf.shape, leaf.dtype)), parameters)

        return cls(zeros(), zeros(), zeros(), *jax.device_put([np.float32(-1), np.float32(0)]))


def conjugate_gradients(
    increment: Increment,
    normal_product: Callable[[Parameters, Array], Parameters],
    precondition: Callable[[Parameters], Parameters],
    count: Array,
) -> Increment:
    """Take so many steps. `normal_product(d, s)` is A^T (A d + s r).

    The first step has d = 0 and s = 1, and so finds the gradient. That spares compiling a second reverse pass.
    """

    def step(_: Array, state: Increment) -> Increment:
        is_first = state.remainder_norm < 0
        image = normal_product(state.direction, is_first.astype(np.float32))
        curvature = dot(state.direction, image)
        # Once the equations are solved to rounding, the curvature underflows, and the increment stays as it is.
        length = jnp.where(is_first, 1.0, jnp.where(curvature > 0, state.remainder_norm / curvature, 0.0))
        remainder = _plus(state.remainder, -length, image)
        preconditioned = precondition(remainder)
        norm = jnp.abs(dot(remainder, preconditioned))
        return Increment(
            change=_plus(state.change, length, state.direction),
            remainder=remainder,
            direction=_plus(
                preconditioned, jnp.where(curvature > 0, norm / state.remainder_norm, 0.0), state.direction
            ),
            remainder_norm=norm,
            decrease=state.decrease + length * jnp.maximum(state.remainder_norm, 0),
        )

    return jax.lax.fori_loop(0, count, step, increment)


def step_length(loss_at: Callable[[float], float], loss: float, decrease: float) -> float:
    """The share of an increment to take: all of it, unless the equations bend too much along it.

    At the length a, the linearised loss has fallen by decrease * a * (2 - a). After a trial that falls short, the next
    is the minimum of the parabola through it.
    """
    length = 1.0
    for _ in range(MOST_TRIALS):
        rise = loss_at(length) - loss
        if rise <= ROUNDING * loss - SUFFICIENT_DECREASE * decrease * length * (2 - length):
            return length
        slope = decrease * length
        length *= float(np.clip(slope / (rise + 2 * slope), 0.2, 0.7)) if np.isfinite(rise) else 0.2
    return 0.0


def _plus(base: Parameters, factor: Array, other: Parameters) -> Parameters:
    return jax.tree.map(lambda a, b: a + factor * b, base, other)
