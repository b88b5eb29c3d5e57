"""Solving reaction, advection and diffusion, and other equations, from the equation alone."""

import decimal
import shutil
from pathlib import Path

import elements
import jax
import numpy as np
import pandas as pd
import pytest
import tomli_w
import waves
from scipy.integrate import cumulative_simpson
from typer.testing import CliRunner

import benard
from benard.cli import app
from benard.config.case import load_case
from benard.models.base import autodiff
from benard.models.layers.features import Features
from benard.models.layers.network import LayerNetwork
from benard.models.points import Points
from benard.physics.record import LAPLACIAN
from benard.problem.building import build_problem
from benard.studies.exact import exact

EXAMPLES = Path(__file__).parents[1] / "examples"
NEAR = np.geomspace(1e-10, 0.5, 60)
X = np.r_[0, NEAR, 1 - NEAR, 1]


def case(boundary=None, axes="x", tables=None, **equation):
    return {
        "equation": {"name": "reaction-advection-diffusion"} | equation,
        "domain": {axis: [0.0, 1.0] for axis in axes},
        "boundary": {f"{a}_{side}": {"u": 0.0} for a in axes if a != "t" for side in ("min", "max")} | (boundary or {}),
    } | (tables or {})


def solved(tables, folder, steps, data=None):
    return benard.fit(data, tables, out=folder / "run", steps=steps, progress=False)


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    return solved(EXAMPLES / "layers.toml", tmp_path_factory.mktemp("family"), 300)


def textbook_solution(x, k, a, sigma):
    """u and its slope from the two exponentials, with so many digits that their cancellation does no harm."""
    with decimal.localcontext(prec=150):
        x, k, a = map(decimal.Decimal, (x, k, a))
        sigma = decimal.Decimal(sigma or 1e-40)
        rising, falling = ((a + sign * (a * a + 4 * k * sigma).sqrt()) / (2 * k) for sign in (1, -1))
        determinant = 1 - (falling - rising).exp()
        right = (1 - falling.exp()) / determinant * (rising * (x - 1)).exp()
        left = (1 - (-rising).exp()) / determinant * (falling * x).exp()
        return float((1 - right - left) / sigma), float(-(rising * right + falling * left) / sigma)


@pytest.mark.parametrize("k", [1e-10, 1e-6, 1e-2, 1.0, 100.0])
@pytest.mark.parametrize(("a", "sigma"), [(0, 0), (1, 0), (0, 1), (-2, 3), (1e-3, 1e-3)])
def test_the_exact_solution_matches_long_arithmetic(k, a, sigma):
    near_a_wall = np.geomspace(1e-12, 0.5, 12)
    x = np.r_[near_a_wall, 1 - near_a_wall]
    true_u, true_slope = np.array([textbook_solution(place, k, a, sigma) for place in x]).T
    u, slope = exact(x, k, a, sigma)
    np.testing.assert_allclose(u, true_u, rtol=1e-13)
    np.testing.assert_allclose(slope, true_slope, rtol=0, atol=1e-13 * np.abs(true_slope).max())


@pytest.mark.parametrize(("k", "a", "sigma"), [(1, 0, 0), (30, 1e-3, 1e-3), (1e-3, -2, 3), (1e-9, 1, 0), (1e-10, 0, 4)])
def test_the_exact_solution_matches_elements_and_its_own_slope(k, a, sigma):
    x = elements.graded(0.02 * min(k, 0.1), 0.002, 0.02)
    u, slope = exact(x, k, a, sigma)
    np.testing.assert_allclose(u, elements.solve([x], k, [a], sigma, 1), atol=1e-6 * u.max())
    np.testing.assert_allclose(cumulative_simpson(slope, x=x, initial=0), u, atol=1e-5 * u.max())


def test_one_model_holds_eight_decades(family):
    k = np.geomspace(1e-8, 1, 25)
    predicted = benard.predict(family, {"x": X, "y": 0.3, "k": k}, derivatives=True, flux=True)
    u, slope = exact(X[:, None], k, 1.0)
    error = np.abs(predicted["u"] - u).max()
    assert error < 1e-5
    assert not predicted["u"][[0, -1]].any()
    np.testing.assert_allclose(predicted["wall_flux"][[0, -1]], k * slope[[0, -1]] * [[1], [-1]], rtol=1e-3)
    assert predicted["wall_flux"][1:-1].isnull().all()
    np.testing.assert_allclose(predicted["flux_x"], u - k * slope, atol=1e-4)
    by_log_k = (exact(X[:, None], k * 1.0001, 1.0)[0] - exact(X[:, None], k / 1.0001, 1.0)[0]) / (2 * np.log(1.0001))
    np.testing.assert_allclose(predicted["du_dk"] * k, by_log_k, atol=2e-4)
    assert family.summary["verdict"] == "trusted"
    assert error < family.summary["estimated_largest_error"]["u"] < 100 * error


def test_a_query_outside_the_range_is_refused_unless_asked_for(family):
    assert benard.predict(family, {"x": 1 + 1e-7, "y": 0.5, "k": 1e-8})["u"] == 0
    query = pd.DataFrame({"x": 0.5, "y": 0.5, "K": [1.1]})
    with pytest.raises(benard.InputError, match=r"k from 1\.1 to 1\.1, outside"):
        benard.predict(family, query)
    with pytest.raises(benard.InputError, match="outside"):
        benard.predict(family, query.assign(K=5e-9))
    assert benard.predict(family, query, extrapolate=True)["u"][0] == pytest.approx(exact(0.5, 1.1, 1)[0], rel=1e-2)


def test_the_model_file_stands_alone_and_the_report_shows_the_family(family, tmp_path):
    query = {"x": X, "y": 0.5, "k": 1e-5}
    assert benard.predict(shutil.copy(family.path / "model.npz", tmp_path), query).equals(benard.predict(family, query))
    page = benard.report(family).read_text()
    assert all(f"<h2>{title}" in page for title in ("Profiles", "Layers", "Residual along each axis and parameter"))
    assert family.diagnostics["residual_largest_k"].max() < 1e-3


@pytest.mark.slow
def test_a_fit_resumes_exactly_and_a_short_one_is_doubtful(tmp_path):
    tables = case(k={"range": [1e-4, 1.0]}, sigma=1.0, f=1.0)
    whole = solved(tables, tmp_path / "whole", 12)
    benard.fit(None, tables, out=tmp_path / "parts", steps=12, time=1e-3, progress=False)
    parts = benard.fit(out=tmp_path / "parts", resume=True, progress=False)
    assert all(np.array_equal(a, b) for a, b in zip(whole.fitted.model.layers, parts.fitted.model.layers))
    assert whole.summary["verdict"] == "doubtful"


@pytest.mark.parametrize("length", [1e-3, 100.0])
def test_variable_coefficients_and_wall_values_on_any_length(tmp_path, length):
    s = f"((x - 5) / {length})"
    tables = case(
        {"x_min": {"u": 300.0}, "x_max": {"u": 302.0}},
        tables={"domain": {"x": [5.0, 5.0 + length]}},
        k=f"1e-4 * {length**2} * (1 + {s})",
        a=f"-{length} * (1 + {s} / 2)",
        sigma=f"1.5 + cos(4 * {s})",
        f=f"300 * (1 + cos(4 * {s})) + 1",
    )
    x = elements.graded(1e-6, 0.002, 0.03)
    truth = elements.solve(
        [x],
        lambda x: 1e-4 * (1 + x[0]),
        [lambda x: -1 - x[0] / 2],
        lambda x: 1.5 + np.cos(4 * x[0]),
        1,
        lambda x: 2 * x[0],
    )
    np.testing.assert_allclose(
        benard.predict(solved(tables, tmp_path, 100), {"x": 5 + length * x})["u"], 300 + truth, atol=1e-4, rtol=0
    )


@pytest.mark.slow
def test_a_transient_with_neumann_and_robin_walls(tmp_path):
    """u = exp(-k t) cos x, for a range of k."""
    walls = {"x_min": {"du_dn": 0.0}, "x_max": {"du_dn": "-tan(1) * u"}}
    run = solved(case(walls, "tx", {"initial": {"u": "cos(x)"}}, k={"range": [0.01, 1.0]}), tmp_path, 80)
    predicted = benard.predict(run, {"t": np.linspace(0, 1, 9), "x": X, "k": [0.01, 0.2, 1]})
    assert np.abs(predicted["u"] - np.exp(-predicted["t"] * predicted["k"]) * np.cos(predicted["x"])).max() < 1e-4


@pytest.mark.slow
def test_walls_that_disagree_in_their_corners(tmp_path):
    run = solved(case({"x_min": {"u": 1.0}}, "xy", k=1.0), tmp_path, 80)
    predicted = benard.predict(run, {"x": np.geomspace(1e-3, 1, 20), "y": np.geomspace(1e-3, 0.5, 20)})["u"]
    x, y, n = predicted["x"].values[:, None, None], predicted["y"].values[:, None], np.pi * np.arange(1, 9000, 2)
    series = (4 / n * np.sin(n * y) * np.exp(-n * x) * np.expm1(-2 * n * (1 - x)) / np.expm1(-2 * n)).sum(-1)
    np.testing.assert_allclose(predicted, series, atol=2e-3)


def test_data_stand_in_for_a_wall(tmp_path):
    x = np.linspace(0.5, 0.9, 9)
    tables = case(k=0.5, a=1.0, f=1.0) | {"boundary": {"x_min": {"u": 0.0}}}
    run = solved(tables, tmp_path, 60, pd.DataFrame({"x": x, "u": exact(x, 0.5, 1.0)[0]}))
    np.testing.assert_allclose(benard.predict(run, {"x": X})["u"], exact(X, 0.5, 1.0)[0], atol=1e-5)


def test_data_count_by_their_stated_noise(tmp_path):
    x, spoilt = np.linspace(0.5, 0.9, 9), np.arange(9) % 3 == 0
    data = pd.DataFrame({"x": x, "u": exact(x, 0.5, 1.0)[0] + 0.1 * spoilt, "u_std": np.where(spoilt, 0.1, 1e-4)})
    run = solved(case(k=0.5, a=1.0, f=1.0) | {"boundary": {"x_min": {"u": 0.0}}}, tmp_path, 60, data)
    np.testing.assert_allclose(benard.predict(run, {"x": X})["u"], exact(X, 0.5, 1.0)[0], atol=1e-4)


def test_too_few_conditions_are_doubted_however_small_the_residual(tmp_path):
    tables = {"equation": {"name": "custom"}, "domain": {"x": [0, 1]}, "boundary": {"x_min": {"c": 0}}}
    poisson = benard.Equation("poisson", lambda f: f.lap("c") + 1)
    summary = benard.fit(None, tables, out=tmp_path / "run", equations=[poisson], steps=40, progress=False).summary
    assert summary["residual_pct"]["poisson"] < 0.1
    assert "too few conditions" in summary["reasons"][-1]


@pytest.mark.slow
def test_a_step_in_the_source(tmp_path):
    run = solved(case(k={"range": [1e-5, 1.0]}, sigma=1.0, f="where(x < 0.5, 1, 0)"), tmp_path, 120)
    x = np.linspace(0, 1, 4001)
    for k in (1e-5, 1e-2, 1.0):
        truth = elements.solve([x], k, [0], 1, lambda x: 1.0 * (x[0] < 0.5))
        np.testing.assert_allclose(benard.predict(run, {"x": x, "k": k})["u"], truth, atol=1e-4)


@pytest.mark.slow
def test_the_oscillatory_example(tmp_path):
    x, amplitude, w = np.linspace(0, 1, 801)[:, None], np.array([0.0, 0.3, 0.8]), 40 * np.pi
    first, second = (
        x + amplitude * (1 - np.cos(w * x)) / w,
        x**2 / 2 + amplitude * (np.sin(w * x) / w - x * np.cos(w * x)) / w,
    )
    predicted = benard.predict(
        solved(EXAMPLES / "oscillatory.toml", tmp_path, 200), {"x": x[:, 0], "amplitude": amplitude}
    )
    np.testing.assert_allclose(predicted["u"], first * second[-1] / first[-1] - second, atol=5e-4)


@pytest.mark.slow
def test_the_wave_example(tmp_path):
    run = waves.solve(tmp_path / "run", steps=150, progress=False)
    predicted = benard.predict(run, {"x": np.linspace(0, 1, 41), "omega": np.linspace(1, 10, 29)})
    x, omega = predicted["x"], predicted["omega"]
    wave = (np.exp(1j * (x - 1) * omega) + np.exp(-1j * (x - 1) * omega) / 3) / (
        np.exp(-1j * omega) + np.exp(1j * omega) / 3
    )
    assert np.abs(predicted["re"] + 1j * predicted["im"] - wave).max() < 5e-3


@jax.enable_x64(True)
@pytest.mark.slow
def test_derivatives_match_autodiff_and_walls_are_exact_before_any_training():
    g = "sin(x + 2*y) + t"
    walls = {f"{axis}_{side}": {"u": g} for axis in "xy" for side in ("min", "max")}
    tables = case(walls, "txy", {"initial": {"u": g}}, k={"range": [0.01, 1.0]}, a=["1 + y", 0.0], f=1.0)
    problem = build_problem([], load_case(tables))
    normalization, rng = problem.normalization, np.random.default_rng(0)
    model = LayerNetwork.initial(normalization, problem.structure, 5, 1, "tanh", rng)

    def plain(unit):
        features = Features(problem.structure, list(unit[:, None]))
        lift, factor = features.envelope("u", normalization.scales["u"])
        hidden = jax.numpy.tanh(jax.numpy.append(features.inputs(), 1.0) @ model.layers[0])
        return lift + factor * (jax.numpy.append(hidden, 1.0) @ model.layers[1])

    unit = rng.uniform(-1, 1, (40, 4))
    unit[np.arange(20), 1 + np.arange(20) % 2], unit[20:25, 0] = rng.choice([-1, 1], 20), -1
    requests = [("u", ()), ("u", ("k",)), ("u", LAPLACIAN)]
    predicted = model.evaluate(requests, Points(tuple(unit.T), False))
    for request, expected in jax.jit(lambda unit: autodiff(plain, normalization, requests, unit))(unit).items():
        np.testing.assert_allclose(predicted[request], expected, rtol=1e-7, atol=1e-9)
    at = normalization.coordinates_at(unit[:25].T)
    np.testing.assert_allclose(
        normalization.denormalize(("u", ()), predicted["u", ()][:25], ()), np.sin(at["x"] + 2 * at["y"]) + at["t"]
    )


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        (case(k=0.0), "equation.k = '0.0' must be positive"),
        (case(k="x - 0.5"), "must be positive, but is not at x ="),
        (case(k={"range": [-1.0, 1.0]}), "must be positive"),
        (case(k={"range": [0.0, 1.0], "scale": "log"}), "equation.k: a range on a log scale must be positive"),
        (case(k={"range": [1.0, 1.0]}), "equation.k: the range [1, 1] is empty"),
        (case(k={"rnage": [0.1, 1.0]}), "Did you mean 'range'"),
        (case(k=1.0, sigma="1 + q"), "equation.sigma uses the unknown name 'q'"),
        (case(k=1.0, f="log(x - 0.5)"), "is not finite"),
        (case(k="where(x < 0.5, 1, 100)"), "may jump"),
        (case(k=1e-15, a=1.0), "double precision"),
        (case(axes="xy", k=1.0, a=1.0), "one for each"),
        (case(), "needs the diffusion coefficient"),
        (case(k=1.0) | {"boundary": {"x_min": {"u": 0.0}}}, "x_max has no condition"),
        (case({"x_min": {"du_dn": 0.0}, "x_max": {"du_dn": 0.0}}, k=1.0), "level is free"),
        (case(axes="tx", k=1.0), "[initial]"),
        (case(k=1.0, tables={"parameters": {"X": 1.0}}), "name is taken"),
        (case(k=1.0, tables={"training": {"model": "spline"}}), "cannot solve"),
        (case(k=1.0, tables={"training": {"width": 500}}), "at most"),
    ],
)
def test_a_bad_case_exits_2_with_its_cause(tmp_path, tables, cause):
    (tmp_path / "case.toml").write_text(tomli_w.dumps(tables))
    result = CliRunner().invoke(app, ["fit", "--case", str(tmp_path / "case.toml"), "-o", str(tmp_path / "run")])
    assert result.exit_code == 2
    assert cause in result.output
    assert not (tmp_path / "run").exists()
