"""Fits against exact solutions, and the verdicts on them."""

import jax
import numpy as np
import pandas as pd
import pytest
from flows import VISCOSITY, beltrami_fields, errors, kovasznay, sampled, slot, thinned, vortex

import benard


def fit(tmp_path, data, case, name="run", **options):
    return benard.fit(data, case, out=tmp_path / name, progress=False, **options)


def test_pressure_follows_from_a_tenth_of_the_velocities(vortex_run):
    assert errors(vortex_run, vortex()).max() < 0.3
    assert vortex_run.summary["verdict"] == "trusted"


def test_velocity_follows_from_temperature_and_the_fit_ends_by_itself(tmp_path):
    _, flow, case = slot()
    run = fit(tmp_path, thinned(flow, "T", 0.2), case)
    assert errors(run, flow)[["w", "p", "T"]].max() < 0.5
    assert run.summary["verdict"] == "trusted"
    assert "stopped" in run.summary["stopped"]


@pytest.mark.slow
def test_particles_give_a_3d_flow_and_its_pressure(tmp_path):
    place = dict(zip("txyz", np.random.default_rng(0).uniform(0, 2, (4, 4000))))
    particles = pd.DataFrame(place | beltrami_fields(**place)).drop(columns="p")
    case = {"equation": {"name": "navier-stokes", "viscosity": VISCOSITY}, "domain": {axis: [0, 2] for axis in "txyz"}}
    run = fit(tmp_path, particles, case, steps=110)
    others = dict(zip("txyz", np.random.default_rng(1).uniform(0, 2, (4, 2000))))
    assert errors(run, pd.DataFrame(others | beltrami_fields(**others))).max() < 2


@pytest.mark.parametrize(("optimisers", "bound"), [(["soap"], 2), (["adam", "lbfgs"], 10)])
@pytest.mark.slow
def test_the_mlp_finds_the_pressure(tmp_path, optimisers, bound):
    flow, case = kovasznay()
    case |= {"training": {"optimisers": optimisers, "width": 24, "depth": 3, "batch": 128}}
    run = fit(tmp_path, thinned(flow, "uv", 0.4), case, steps=1000, model="mlp")
    assert errors(run, flow).max() < bound
    assert set(run.history["stage"]) == {"start", *optimisers}
    assert run.summary["estimated_error_pct"] == dict.fromkeys("uvp")
    assert run.summary["verdict_by_field"] == dict.fromkeys("uvp", "doubtful")
    assert "no estimate" in benard.report(run).read_text()


@pytest.mark.slow
def test_the_length_scale_does_not_matter(tmp_path):
    errors_by_length = []
    for length in (1e-3, 1.0, 100.0):
        flow, case = kovasznay(length)
        errors_by_length.append(errors(fit(tmp_path, thinned(flow, "uv", 0.2), case, str(length), steps=30), flow))
    np.testing.assert_allclose(errors_by_length, [errors_by_length[1]] * 3, rtol=0.05)


def test_derivatives_come_back_in_the_users_units_whatever_the_clock_says(tmp_path):
    @benard.equation
    def drift(f):
        return 3 * f.d("T", "t") - 2 * f.d("T", "x")

    predictions = []
    for origin in (0.0, 1.7e9):
        data = sampled(lambda t, x: {"T": 3 * x + 2 * t}, t=0.2 * np.arange(100), x=np.linspace(100, 400, 20))
        data["t"] = data["t"] + origin
        case = {"equation": {"name": "custom", "dimensions": 1}}
        predictions.append(
            benard.predict(fit(tmp_path, data, case, str(origin), steps=120, equations=[drift]), data, derivatives=True)
        )
        np.testing.assert_allclose(predictions[-1]["dT_dx"], 3, rtol=2e-3)
        np.testing.assert_allclose(predictions[-1]["dT_dt"], 2, rtol=2e-3)
    np.testing.assert_allclose(predictions[0]["T"], predictions[1]["T"], rtol=1e-5)


@pytest.mark.slow
def test_a_users_equation_adds_a_field_to_the_flow(tmp_path):
    @benard.equation
    def energy(f):
        return f["k"] - (f["u"] ** 2 + f["v"] ** 2) / 2

    flow, case = kovasznay()
    run = fit(tmp_path, thinned(flow, "uv", 0.3), case, steps=300, equations=[energy])
    assert errors(run, flow.assign(k=(flow.u**2 + flow.v**2) / 2))["k"] < 2


def test_a_few_steps_are_not_trusted(tmp_path):
    flow, case = kovasznay()
    with jax.enable_x64(True):  # A caller's own setting must not matter.
        summary = fit(tmp_path, flow, case, steps=5).summary
    assert summary["verdict"] == "doubtful"
    assert "only 5 steps" in summary["reasons"][0]


@pytest.mark.slow
def test_a_small_loss_with_wrong_hidden_fields_is_not_trusted(tmp_path):
    """One component on the inflow edge leaves the rest of the flow free."""
    flow, case = kovasznay()
    run = fit(tmp_path, flow[["u"]].where(flow.x < -0.49), case, steps=600)
    assert errors(run, flow).max() > 25
    assert run.history["validation_loss"].iloc[-1] < 1e-3
    assert run.summary["verdict"] == "doubtful"


def test_with_no_temperature_anywhere_the_verdict_asks_for_one(tmp_path):
    _, flow, case = slot()
    summary = fit(tmp_path, flow[["u", "w"]], case | {"boundary": {}}, steps=60).summary
    assert summary["verdict"] == "doubtful"
    assert any("up to a constant" in reason for reason in summary["reasons"])


def test_a_collapse_to_rest_is_not_trusted(tmp_path):
    layered = sampled(lambda x, z: {"T": 1 - z + 0 * x}, x=np.linspace(0, 1, 12), z=np.linspace(0, 1, 12))
    case = {"equation": {"Ra": 1e5, "Pr": 1.0, "scaling": "freefall", "steady": True, "dimensions": 2}}
    summary = fit(tmp_path, layered, case, steps=60).summary
    assert summary["verdict"] == "doubtful"
    assert any("at rest" in reason for reason in summary["reasons"])
