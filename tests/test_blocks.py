"""Every residual block of every solver: its Jacobian products, and its loss."""

import jax
import numpy as np
import pandas as pd
import pytest
from flows import slot
from optax.tree_utils import tree_norm, tree_vdot
from splines import random_spline, uneven_objective

from benard.config.case import load_case
from benard.observations.operators import OPERATORS
from benard.problem.blocks import sum_of_squares
from benard.problem.building import build_problem
from benard.solvers.budget import Budget
from benard.solvers.layers.solver import NetworkParameters
from benard.solvers.mlp.blocks import network_blocks
from benard.solvers.selection import solver_for
from benard.solvers.spline.level import Level, LevelDescent

LAYERS = {
    "equation": {"name": "reaction-advection-diffusion", "k": {"range": [0.01, 1.0]}, "a": 1.0, "f": 1.0},
    "domain": {"x": [0.0, 1.0]},
    "boundary": {"x_min": {"u": 0.0}, "x_max": {"du_dn": "1 - u**2"}},
    "training": {"width": 4, "depth": 2},
}


def convection_problem(window=False, **training):
    """Data on a grid and at scattered points, walls, a solid, an unknown number and a penalty."""
    fields, grid, case = slot()
    x, z = np.random.default_rng(0).uniform(0, 1, (2, 200)) - [[0.5], [0]]
    cloud = pd.DataFrame({"x": x, "z": z, "w": fields(x, z)["w"], "w_std": 1 + z}).to_xarray()
    case["equation"]["Ra"] = {"guess": 800.0}
    case["boundary"] = {face: case["boundary"][face] for face in ("x_min", "z_max")}
    case["solid"] = [{"centre": {"x": 0.0, "z": 0.5}, "radius": 0.1, "wall": {"dT_dn": 0.0}}]
    case["training"] = {"l1": 1e-3, "l2": 1e-3} | training
    case["data"] = {"window": {"x": 0.1}} if window else {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(OPERATORS, "window", "seams.window_mean:window_mean")
        return build_problem([grid[["T"]].where(grid.x < 0.3), cloud], load_case(case))


def random_like(tree, seed):
    rng = np.random.default_rng(seed)
    return jax.tree.map(lambda leaf: rng.standard_normal(np.shape(leaf)).astype(leaf.dtype), tree)


def spline_blocks(window=False):
    problem = convection_problem(window)
    model = random_spline(problem, 1.0, size=0.0)
    level, zeros = Level(problem, model.bases), model.coefficients
    descent = LevelDescent(level, model, uneven_objective(problem, model, outlier_thresholds={"w": 2.0, "T": 2.0}))
    # Coefficients of at least 0.05 keep the differences clear of the penalty's kink at zero.
    coefficients = jax.tree.map(lambda c: 0.05 * (c + np.sign(c)), random_like(zeros, 1))
    return level.blocks(descent.arrays), coefficients


def mlp_blocks(window=False):
    solver = solver_for(convection_problem(window, model="mlp", width=6, depth=2), Budget(), 0)
    layers = jax.tree.map(lambda w: w + 0.05 * np.sign(w), solver.first_model().layers)
    return network_blocks(solver.problem, "sine", solver.sampler.draw(0, 32), solver.weights), layers


def layer_blocks():
    data = pd.DataFrame({"x": np.linspace(0, 1, 40), "k": 0.5, "u": 0.1}).to_xarray()
    solver, rng = solver_for(build_problem([data], load_case(LAYERS)), Budget(), 0), np.random.default_rng(0)
    with jax.enable_x64(True):
        batch = solver.collocation.batch(solver.collocation.draws(1, rng)[0], rng)
        return [solver.block(batch, solver.prepared(batch))], NetworkParameters(solver.weights)


def only_data(blocks, parameters):
    names = [list(jax.eval_shape(block.residuals, parameters)) for block in blocks]
    return [block for block, terms in zip(blocks, names) if terms[0].startswith("data_")], parameters


TERMS = {"momentum_z", "continuity", "heat", "x_min_T", "z_max_dT_dn", "solid1_dT_dn", "data_T", "data_w", "penalty"}


@pytest.mark.parametrize(
    ("make_blocks", "terms", "step", "tolerance"),
    [
        pytest.param(spline_blocks, TERMS | {"prior"}, 1e-3, 5e-3, id="spline"),
        pytest.param(lambda: only_data(*spline_blocks(True)), {"data_T", "data_w"}, 1e-3, 5e-3, id="spline, windows"),
        pytest.param(mlp_blocks, TERMS, 2e-3, 5e-3, id="mlp"),
        pytest.param(lambda: only_data(*mlp_blocks(True)), {"data_T", "data_w"}, 2e-3, 5e-3, id="mlp, windows"),
        pytest.param(layer_blocks, {"transport", "x_max_du_dn", "data_u"}, 1e-6, 1e-7, id="layers"),
    ],
)
def test_jacobian_products_match_differences_their_adjoint_and_the_loss(make_blocks, terms, step, tolerance):
    blocks, parameters = make_blocks()
    change, seen = random_like(parameters, 2), set()

    def products(block, parameters):
        jacobian = block.jacobian(parameters)
        ahead, behind = (jax.tree.map(lambda p, c, h=h: p + h * c, parameters, change) for h in (step, -step))
        differences = jax.tree.map(
            lambda a, b: (a - b) / (2 * step), block.weighted_residuals(ahead), block.weighted_residuals(behind)
        )
        loss, frozen = block.linearised(parameters)
        return {
            "normal": (block.normal_product(frozen, change, 0.5), jacobian.normal_product(change, 0.5)),
            "linearised_loss": loss.total,
            "residuals": jacobian.residuals,
            "forward": jacobian.times(change),
            "differences": differences,
            "backward": jacobian.transposed_times(differences),
            "gradient": jacobian.transposed_times(jax.tree.map(lambda r: 2 * r, jacobian.residuals)),
            "loss": jax.value_and_grad(block.loss, has_aux=True)(parameters),
            "plain_terms": sum_of_squares(block.residuals(parameters), block.weights).terms,
        }

    def distance(a, b):
        return tree_norm(jax.tree.map(np.subtract, a, b)) / tree_norm(b)

    with jax.enable_x64(make_blocks is layer_blocks):
        for result in jax.device_get(jax.jit(lambda p: [products(block, p) for block in blocks])(parameters)):
            for name, differences in result["differences"].items():
                assert distance(result["forward"][name], differences) < tolerance, name
            adjoint = float(tree_vdot(change, result["backward"]))
            assert float(tree_vdot(result["forward"], result["differences"])) == pytest.approx(
                adjoint, rel=tolerance / 50
            )
            (total, mean_squares), gradient = result["loss"]
            assert total == pytest.approx(float(tree_norm(result["residuals"])) ** 2, rel=1e-4)
            assert distance(mean_squares, result["plain_terms"]) < 1e-4
            assert distance(gradient, result["gradient"]) < 1e-4
            assert distance(*result["normal"]) < 1e-4
            assert result["linearised_loss"] == pytest.approx(total, rel=1e-4)
            seen |= set(mean_squares)
    assert seen >= terms
