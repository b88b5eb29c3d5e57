"""The convection paper's methods, as options of a fit."""

import jax
import numpy as np
import pytest
from flows import errors, kovasznay, slot, thinned, vortex

import benard
from benard.config.case import load_case
from benard.models.points import Points
from benard.problem.building import build_problem
from benard.solvers.budget import Budget
from benard.solvers.gradient_balance import balanced
from benard.solvers.history import HistoryEntry, Stage
from benard.solvers.mlp.batches import BatchSampler
from benard.solvers.mlp.first_guess import network_from
from benard.solvers.mlp.paper import cycle_rates, cycle_steps
from benard.solvers.selection import solver_for
from benard.solvers.validation import GridValidator

FLOW, CASE = kovasznay()
SEEN = thinned(FLOW, "uv", 0.4)
SMALL = {"model": "mlp", "width": 24, "depth": 3, "batch": 128}


def problem_with(padding=None, **training):
    return build_problem([SEEN], load_case(CASE | {"training": training, "padding": padding}))


@pytest.mark.slow
def test_a_padded_spline_solves_the_equations_beyond_its_data_and_keeps_its_box_and_gauge(tmp_path):
    case = CASE | {"padding": {"x": [0, 0.3]}, "training": {"gradients": True, "l2": 1e-9, "l1": 1e-9}}
    run = benard.fit(SEEN.sel(x=slice(None, 0.63)), case, out=tmp_path, steps=250, progress=False)
    inside, beyond = FLOW.sel(x=slice(None, 0.63)), FLOW.sel(x=slice(0.63, 0.85))
    assert errors(run, inside).max() < 1.5
    with pytest.raises(benard.InputError, match="outside the fitted range"):
        benard.predict(run, beyond)
    assert abs(benard.predict(run, beyond, extrapolate=True)["u"] - beyond["u"]).mean() < 0.01
    midpoints = (np.arange(200) + 0.5) / 200
    assert abs(benard.predict(run, {"x": 1.125 * midpoints - 0.5, "y": midpoints - 0.5})["p"].mean()) < 1e-4
    last = run.history.iloc[-1]
    assert last["gradient_momentum_x:p"] > 0 == last["gradient_data_u:v"]
    assert "Gradients" in benard.report(run).read_text()

    warm = benard.fit(SEEN, CASE, out=tmp_path / "warm", steps=1, start=run, progress=False)
    assert errors(warm, inside)[["u", "p"]].max() < 10


def test_residual_points_fill_the_padding_at_an_equal_budget_on_the_grid_or_anywhere():
    for kind, lines in (("anywhere", 3000), ("grid", 37)):
        unit, shares = (
            BatchSampler(problem_with({"x": [0, 0.52]}, residual_points=kind), 0).draw(0, 3000).term_points[0]
        )
        assert len(unit) == 3000
        assert shares.sum() == pytest.approx(1, abs=1e-4)
        assert len(np.unique(unit[:, 0].round(7))) == pytest.approx(lines, rel=0.01)
        assert np.mean(unit[:, 0] > 1.001) == pytest.approx(1 / 3, abs=0.04)
    few = BatchSampler(problem_with(residual_count=50), 0)
    assert len(np.unique([few.draw(step, 500).term_points[0][0][:, 0] for step in range(3)])) == 50


def test_importance_sampling_follows_the_error_and_keeps_the_mean():
    batches = BatchSampler(problem_with(), 0)
    batches.error_maps = dict.fromkeys([None, "u"], np.array([[1.0], [9.0]]))
    batch = batches.draw(0, 20_000)
    for unit, *_, shares in (batch.term_points[0], batch.observed["u"]):
        assert np.mean(unit[:, 0] >= 0) > 0.8
        assert shares @ unit[:, 0] == pytest.approx(0, abs=0.06)


@pytest.mark.parametrize(
    "training",
    [
        {"importance": ["residuals", "data"], "balance": True, "incompressibility": "pressure", "relaxation": 1e-3},
        {"schedule": "cycles", "rate": 0.02, "incompressibility": "weight", "relaxation": 0.1, "l1": 1e-9},
    ],
)
@pytest.mark.slow
def test_the_mlp_finds_the_pressure_with_the_papers_methods(tmp_path, training):
    run = benard.fit(SEEN, CASE | {"training": SMALL | training}, out=tmp_path, steps=1200, progress=False)
    assert errors(run, FLOW).max() < 8


def test_relaxation_has_both_readings():
    strict, lighter, leaky = (problem_with(incompressibility=kind) for kind in ("strict", "weight", "pressure"))
    assert lighter.weights["continuity"] == pytest.approx(0.01 * strict.weights["continuity"])
    term, normalization = next(term for term in leaky.terms if term.name == "continuity"), leaky.normalization
    outputs = {request: np.full(1, float(request[0] == "p")) for request in term.requests}
    assert term(normalization, outputs, [np.zeros(1)] * 2) * term.size == pytest.approx(
        0.01 * normalization.scales["u"].size / 0.5
    )


def test_the_preset_is_the_papers_setup():
    _, flow, case = slot()
    problem = build_problem(
        [flow[["T"]]], load_case(case | {"training": {"preset": "convection-paper", "held_out": 0}})
    )
    solver = solver_for(problem, Budget(), 0, "mlp")
    layers = solver.first_model().layers
    assert [layer.shape for layer in layers] == [(3, 300), *[(301, 300)] * 9, (301, 5)]
    assert layers[1][:-1].std() == pytest.approx(300**-0.5, rel=0.02)
    assert cycle_steps(problem, 2000) == solver.budget.steps == np.ceil(1337 * flow["T"].size / 2000)
    rates = 1e-3 * cycle_rates(np.array([0, 49, 51, 113, 251, 560, 869, 1178, 1337]) / 1337)
    np.testing.assert_allclose(rates, [1e-3, 1e-3, 6.683e-4, 2.992e-4, 1.337e-4, 5.98e-5, 1e-5, 1e-6, 1e-6])
    values = [
        problem.normalization.denormalize((name, ()), problem.observations(name)[0].values, [])
        for name in ("T", "Tbar")
    ]
    np.testing.assert_allclose(sum(values), 1, atol=1e-6)
    assert "heat_Tbar" in problem.term_names


def test_the_plain_network_has_data_terms_alone_and_penalties_are_sums():
    solver = solver_for(problem_with(physics=False, l1=0.5, l2=2.0, width=3, depth=1), Budget(), 0, "mlp")
    batches = jax.tree.map(lambda array: array[None], solver.sampler.draw(0, 4))
    _, terms = solver.loss([0 * layer - 2 for layer in solver.first_model().layers], (batches, solver.first_weights), 0)
    assert set(terms) == {"data_u", "data_v", "penalty"}
    assert terms["penalty"] == pytest.approx((2 * 3 + 3 * 3) * (0.5 * 2 + 2.0 * 4))


def test_balanced_weights_even_out_the_gradients():
    check = HistoryEntry(0, 0.0, Stage("soap", 1), 0.0, {}, {}, {}, {"a": {"1": 3.0, "2": 4.0}, "b": {"1": 0.05}})
    weights = balanced({"a": 1.0, "b": 1.0, "l1": 7.0}, [check] * 40)
    assert weights == pytest.approx({"a": 0.1, "b": 10.0, "l1": 7.0}, rel=1e-4)


def test_a_network_carries_over_to_an_overlapping_box_with_other_scales():
    old, new = (build_problem([data], load_case(CASE)) for data in (SEEN, 3 * SEEN.sel(x=slice(0, None))))
    before = solver_for(old, Budget(), 0, "mlp").first_model()
    after, points = network_from(before, new.normalization), Points((np.array([0.1, 0.9]), np.array([0.0, 0.3])), True)
    velocities = [
        m.normalization.denormalize(
            ("u", ()), m.evaluate([("u", ())], m.normalization.to_unit_box(points))["u", ()], []
        )
        for m in (before, after)
    ]
    np.testing.assert_allclose(*velocities, atol=1e-5)
    assert not GridValidator(new).validate(after).linearization.broken_terms


def test_the_linear_baseline_is_exact_for_a_linear_field_and_poor_for_a_vortex(vortex_run):
    truth = vortex()
    scores = benard.score(vortex_run, truth.assign(v=1 + 2 * truth.x - truth.t + 0 * truth.v), baseline=True)
    assert scores.loc["v (linear)", "rmse"] < 1e-9
    assert scores.loc["p (linear)", "r2"] < 0.1 < 0.99 < scores.loc["p", "r2"]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"training": {"model": "spline", "importance": ["data"]}}, "importance is for the MLP"),
        ({"training": {"auxiliary": True}}, "needs observed temperatures"),
        ({"padding": {"t": 0.1}}, "no such axis"),
        ({"padding": {"x": -1}}, "padding.x"),
        ({"padding": {"y": 0.1}, "domain": {"y": [-0.5, 0.5], "periodic": ["y"]}}, "past a wall or a period"),
    ],
)
def test_a_method_that_does_not_apply_is_refused(tmp_path, tables, message):
    with pytest.raises(benard.InputError, match=message):
        benard.fit(SEEN, CASE | tables, out=tmp_path)
