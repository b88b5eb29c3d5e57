"""A force and an operator each take one new file, in tests/seams, and one line in a registry."""

import numpy as np
import pandas as pd
import pytest
from flows import errors, kovasznay
from seams.coriolis import Coriolis

import benard
from benard.config.case import load_case
from benard.observations.operators import OPERATORS
from benard.physics.flow import Coefficient, Flow, Scalar
from benard.physics.forces import FORCES
from benard.physics.record import requests_of
from benard.problem.flow_from_case import flow_of

FLOW, CASE = kovasznay()
DECAY = 20 - np.hypot(20, 2 * np.pi)
WIDTHS = {"x": 0.3, "y": 0.4}


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(FORCES, "rotation", "seams.coriolis:Coriolis.from_case")
    monkeypatch.setitem(OPERATORS, "window", "seams.window_mean:window_mean")


def window_means(x, y):
    """Kovasznay's velocity, averaged exactly over the window."""
    half_x, half_y = DECAY * WIDTHS["x"] / 2, np.pi * WIDTHS["y"]
    amplitude = np.exp(DECAY * x) * np.sinh(half_x) / half_x * np.sin(half_y) / half_y
    return {"u": 1 - amplitude * np.cos(2 * np.pi * y), "v": DECAY / (2 * np.pi) * amplitude * np.sin(2 * np.pi * y)}


def test_a_coriolis_force_enters_the_fit_and_the_stored_run(tmp_path):
    """In a plane, the force is -2 Omega times the stream function's gradient, so it only changes the pressure."""
    stream_function = FLOW.y - np.exp(DECAY * FLOW.x) * np.sin(2 * np.pi * FLOW.y) / (2 * np.pi)
    rotating = FLOW.assign(p=FLOW["p"] - 2 * 0.8 * stream_function)
    run = benard.fit(FLOW[["u", "v"]], CASE, rotation=0.8, out=tmp_path, steps=150, progress=False)
    assert errors(run, rotating)["p"] < 1
    assert errors(run, FLOW)["p"] > 50
    assert benard.Run(tmp_path).fitted.flow.forces == {"rotation": Coriolis(0.8)}


def test_a_force_takes_units_and_the_simulation_refuses_it(tmp_path):
    fluid = {"equation": {"name": "navier-stokes", "rotation": "120 1/min"}, "fluid": {"viscosity": 1e-6}}
    assert flow_of(load_case(fluid), ("x", "y")).forces["rotation"].rate == pytest.approx(2.0)
    cell = {
        "equation": {"Ra": 1e4, "Pr": 1.0, "scaling": "freefall", "rotation": 1.0},
        "domain": {"t": [0, 1], "x": [0, 1], "z": [0, 1]},
        "simulation": {"cells": [8, 8]},
    }
    with pytest.raises(benard.InputError, match=r"no term for equation\.rotation"):
        benard.simulate(cell, tmp_path / "cell.nc")


def test_a_further_scalar_gets_its_equation_its_buoyancy_and_its_hydrostatic_profile():
    salt = Scalar("S", "salt", diffusivity=Coefficient(1e-3), buoyancy=Coefficient(-0.5))
    flow = Flow(Coefficient(0.1), (salt,))
    equations = {equation.name: requests_of(equation.residual, "xz") for equation in flow.equations(("x", "z"))}
    assert ("S", ("lap",)) in equations["salt"]
    assert [("S", ()) in equations[f"momentum_{axis}"] for axis in "xz"] == [False, True]
    assert flow.potentials(("x", "z"))[-1].parts == (("p", None, -0.5), ("S", "z", 1.0))


@pytest.mark.parametrize(
    ("layout", "options", "bound"),
    [
        ("grid", {"steps": 1000}, 1),
        ("cloud", {"steps": 1000}, 1),
        ("cloud", {"steps": 1500, "model": "mlp"}, 3),
    ],
)
@pytest.mark.slow
def test_a_window_mean_is_undone_by_the_fit(tmp_path, layout, options, bound):
    rng = np.random.default_rng(0)
    # Scattered windows reach a little past the scored grid, so that its rim is measured too.
    x, y = rng.uniform(-0.65, 1.15, 900), rng.uniform(-0.7, 0.7, 900)
    measured = pd.DataFrame({"x": x, "y": y} | window_means(x, y))
    if layout == "grid":
        measured = FLOW[[]].assign(window_means(FLOW.x, FLOW.y))
    assert float(np.std(window_means(FLOW.x, FLOW.y)["u"] - FLOW["u"]) / FLOW["u"].std()) > 0.2

    case = CASE | {"data": {"window": WIDTHS}, "training": {"width": 24, "depth": 3, "batch": 128}}
    run = benard.fit(measured, case, out=tmp_path, progress=False, **options)
    assert errors(run, FLOW).max() < bound
    assert max(run.summary["held_out_error_pct"].values()) < bound
