"""The conjugate gradient method and the line search of a Gauss-Newton step."""

import jax
import numpy as np
import pytest

from benard.solvers.gauss_newton import Increment, conjugate_gradients, step_length


def solve(jacobian, residuals, counts):
    def normal_product(change, residual_factor):
        return jacobian.T @ (jacobian @ change + residual_factor * residuals)

    take_steps = jax.jit(lambda state, count: conjugate_gradients(state, normal_product, lambda g: g, count))
    increment = Increment.zero(np.zeros(jacobian.shape[1], np.float32))
    for count in counts:
        increment = take_steps(increment, count)
    return increment


def test_single_precision_solves_a_system_whose_condition_number_is_a_million():
    rng = np.random.default_rng(0)
    jacobian = (np.linalg.qr(rng.standard_normal((300, 200)))[0] * np.geomspace(1e-3, 1, 200)).astype(np.float32)
    exact = rng.standard_normal(200).astype(np.float32)
    increment = solve(jacobian, -jacobian @ exact, [6000])
    np.testing.assert_allclose(increment.change, exact, atol=1e-3)
    assert increment.decrease == pytest.approx(np.sum((jacobian @ exact) ** 2), rel=1e-4)


def test_steps_do_not_depend_on_how_they_are_split_and_stay_finite_once_all_is_solved():
    jacobian, residuals = np.diag(np.float32([1, 2, 3])), np.float32([1, 1, 1])
    assert np.array_equal(solve(jacobian, residuals, [1, 0, 2]).change, solve(jacobian, residuals, [3]).change)
    np.testing.assert_allclose(solve(jacobian, residuals, [500]).change, [-1, -1 / 2, -1 / 3], rtol=1e-6)
    assert not solve(jacobian, 0 * residuals, [5]).change.any()


def test_the_line_search_shortens_a_step_only_as_far_as_needed():
    assert step_length(lambda a: (1 - a) ** 2, 1.0, 1.0) == 1
    assert step_length(lambda a: 1 - 2 * a + 4 * a**2, 1.0, 1.0) == pytest.approx(0.25)
    assert step_length(lambda a: (1 - a) ** 2 if a < 0.5 else np.nan, 1.0, 1.0) == pytest.approx(0.2)
    assert step_length(lambda a: 1 + a, 1.0, 1.0) == 0
