"""Interruptions, resumption, failures and limits."""

import signal

import jax.numpy as jnp
import numpy as np
import pytest
from flows import errors, kovasznay, thinned

import benard
from benard.config.case import load_case
from benard.problem.building import build_problem
from benard.runs.recording import Recorder
from benard.solvers.mlp.tuning import TUNING
from benard.solvers.spline import resolution

FLOW, CASE = kovasznay()
SEEN = thinned(FLOW, "uv", 0.4)
SMALL = CASE | {"training": {"width": 16, "depth": 2, "batch": 64}}


@pytest.mark.parametrize(("model", "steps", "pause"), [("mlp", 200, 100), ("spline", 320, 130)])
@pytest.mark.slow
def test_ctrl_c_and_resume_give_the_uninterrupted_model(tmp_path, monkeypatch, model, steps, pause):
    options = {"steps": steps, "model": model, "progress": False}
    whole = benard.fit(SEEN, SMALL, out=tmp_path / "whole", **options)
    note = Recorder.note

    def press(recorder, state):
        note(recorder, state)
        if recorder.budget.steps_taken >= pause:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt, match="--resume"):
        patch.setattr(Recorder, "note", press)
        benard.fit(SEEN, SMALL, out=tmp_path / "parts", **options)
    paused = benard.Run(tmp_path / "parts").summary
    assert paused["stopped"] == "interrupted"
    assert pause <= paused["steps"] < steps
    with pytest.raises(benard.InputError, match="differ"):
        benard.fit(2 * SEEN, out=tmp_path / "parts", resume=True)
    parts = benard.fit(SEEN, out=tmp_path / "parts", resume=True, progress=False)
    np.testing.assert_equal(parts.fitted.model.arrays(), whole.fitted.model.arrays())
    assert parts.summary["estimated_error_pct"] == whole.summary["estimated_error_pct"]
    assert parts.summary.get("std") == whole.summary.get("std")


@pytest.mark.parametrize("model", ["mlp", "spline"])
def test_an_equation_that_gives_nan_is_named_and_a_good_state_is_kept(tmp_path, model):
    root = benard.Equation("root", lambda f: jnp.sqrt(f["v"] - 5))
    with pytest.raises(benard.FitError, match="failed: root is not finite"):
        benard.fit(SEEN, SMALL, out=tmp_path, steps=100, model=model, equations=[root], progress=False)
    assert benard.Run(tmp_path).summary["verdict"] == "failed"
    assert np.isfinite(benard.predict(tmp_path, FLOW).to_array()).all()


@pytest.mark.slow
def test_the_best_state_is_kept_when_the_last_stage_diverges(tmp_path, monkeypatch):
    monkeypatch.setitem(TUNING.rates, "adam", 50.0)
    case = CASE | {"training": SMALL["training"] | {"optimisers": ["soap", "adam"]}}
    run = benard.fit(SEEN, case, out=tmp_path, steps=1000, model="mlp", progress=False)
    assert run.history["validation_loss"].iloc[-1] > 100 * run.history["validation_loss"].min()
    assert errors(run, FLOW)["u"] < 10


def test_resolution_yields_to_memory_and_an_impossible_spline_is_refused(tmp_path):
    def tight(memory):
        return load_case(CASE | {"training": {"memory": memory}})

    sizes = []
    for memory in (1.002, 1.02):
        problem = build_problem([SEEN], tight(memory))
        sizes.append(
            resolution.memory_needed(
                problem, resolution.finest_bases(problem, resolution.initial_knot_densities(problem), 1e9, 1e9 * memory)
            )
        )
    assert 1e9 < sizes[0] <= 1.002e9 < sizes[1] <= 1.02e9
    with pytest.raises(benard.InputError, match="GB"):
        benard.fit(SEEN, tight(0.5), out=tmp_path / "run", model="spline")
    assert not (tmp_path / "run").exists()
    assert benard.fit(SEEN, tight(0.5), out=tmp_path / "run", steps=2, progress=False).summary["model"] == "mlp"
