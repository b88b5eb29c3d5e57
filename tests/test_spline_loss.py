import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from flows import VISCOSITY, VORTEX_CASE, beltrami_fields, sampled, thinned, vortex, vortex_fields
from scipy.interpolate import RegularGridInterpolator
from splines import random_spline, uneven_objective

from benard.config.case import load_case
from benard.models.points import Points
from benard.models.spline import Spline
from benard.models.tensor import transform
from benard.problem.building import build_problem
from benard.problem.terms import requests_in
from benard.solvers.spline import collocation
from benard.solvers.spline.level import Level, LevelDescent
from benard.solvers.spline.preconditioner import Preconditioner
from benard.solvers.validation import GridValidator, validation_line


def test_the_compiled_loss_is_the_plain_one(monkeypatch):
    monkeypatch.setattr(collocation, "TUNING", replace(collocation.TUNING, slab_points=500))
    rng = np.random.default_rng(0)
    place = {"t": rng.integers(5, size=3000) / 2, "x": rng.uniform(0, 6, 3000), "y": rng.uniform(0, 3, 3000)}
    cloud = xr.Dataset({name: ("row", v) for name, v in (place | {"v": vortex_fields(**place)["v"]}).items()})
    problem = build_problem([thinned(vortex(), "u", 0.3), cloud], load_case(VORTEX_CASE))
    model = random_spline(problem)
    objective = uneven_objective(problem, model)
    run = LevelDescent(Level(problem, model.bases), model, objective)
    loss_terms, maps, line = run.loss.terms, objective.weights.error_maps, validation_line(3)

    assert run.level.grids[0].slabs > 1
    for grid in run.level.grids:
        points = Points(tuple(grid.nodes), True)
        outputs = model.evaluate(requests_in(grid.terms), points)
        for term in grid.terms:
            squares = term(problem.normalization, outputs, points.mesh) ** 2
            if term.name in maps:
                nodes = tuple(np.clip(x, line[0], line[-1]) for x in points.mesh)
                squares = squares * RegularGridInterpolator([line] * 3, maps[term.name])(nodes)
            wanted = np.einsum("ijk,i,j,k", squares, *grid.quadrature_weights)
            assert loss_terms[term.name] == pytest.approx(wanted, rel=1e-3)
    for name in "uv":
        (block,) = problem.observations(name)
        misses = model.evaluate([(name, ())], block.points)[name, ()] - block.values
        assert block.points.gridded == (name == "u")
        assert loss_terms[f"data_{name}"] == pytest.approx(np.nanmean(misses**2), rel=1e-3)
    prior = [
        objective.weights.precisions[name].ravel() @ modes.amplitudes.ravel() ** 2
        for name, modes in objective.prior_modes.items()
    ]
    assert loss_terms["prior"] == pytest.approx(sum(prior), rel=1e-3)


def test_stream_functions_add_no_divergence_in_a_box_of_unequal_sides():
    lines = {name: np.linspace(0, side, 8) for name, side in zip("txyz", (1, 1, 2, 3))}
    case = load_case({"equation": {"name": "navier-stokes", "viscosity": VISCOSITY}})
    problem = build_problem([sampled(beltrami_fields, **lines)[["u", "v", "w"]]], case)
    zero, rng = random_spline(problem, size=0.0), np.random.default_rng(1)
    preconditioner, coefficients = Preconditioner(problem, zero.bases), dict(zero.coefficients)
    potentials = {name: rng.standard_normal([b.size for b in bases]) for name, bases in preconditioner.bases.items()}
    for part in preconditioner.parts:
        coefficients[part.field] += transform(potentials[part.potential], part.projections)
    validation = GridValidator(problem).validate(Spline(problem.normalization, zero.bases, coefficients))
    assert validation.mean_squares["continuity"] < 1e-8 * validation.linearization.squared_parts["continuity"]


ON_ONE_CORE = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import jax, numpy as np
from benard.models.basis import Basis
from benard.models.scattered import CoefficientWindows
points = np.random.default_rng(0).uniform(-1, 1, (3, 200_000))
windows = CoefficientWindows.build([Basis(np.linspace(-1, 1, 60))] * 3, list(points))
values = windows.jax_function((0, 0, 0))
print(round(float(jax.jit(lambda c: values(2 * c).mean())(np.ones(windows.shape, np.float32))), 3))
"""


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="A process cannot be held to one core here.")
def test_scattered_points_do_not_hang_on_a_single_core():
    result = subprocess.run(
        [sys.executable, "-c", ON_ONE_CORE], capture_output=True, text=True, timeout=120, check=True
    )
    assert float(result.stdout) == 2
