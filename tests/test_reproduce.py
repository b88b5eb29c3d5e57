import shutil

import numpy as np
import pandas as pd
import pytest

import benard
from benard.api import reproducing
from benard.problem.case import load_case
from benard.problem.problem import build_problem
from benard.studies import boundary_layers as study
from benard.training.budget import Budget
from benard.training.mlp_method import MLPMethod


def test_the_papers_loss_has_its_points_and_weights():
    problem = build_problem([], load_case(study.Experiment(study.REACTION, study.REACTION.range).case()))
    method = MLPMethod(problem, Budget(), 0)
    first, second = (method.draw(step, 1) for step in (0, 1))
    assert [len(unit) for unit in first["places"]] == [1000, 100, 100, 100, 100]
    assert np.array_equal(first["places"][0][:, :2], second["places"][0][:, :2])
    assert len(np.unique([first["places"][0][:, 2], second["places"][0][:, 2]])) == 20

    # A network that gives u = 3 everywhere misses the value walls by 3, and the equation by 2.
    layers = [0 * layer for layer in method.start().layers]
    assert [layer.shape for layer in layers] == [(4, 24), *[(25, 24)] * 3, (25, 1)]
    layers[-1][-1] = 3 / problem.frame.scales["u"].size
    loss, _ = method.loss(layers, {"places": [unit[None] for unit in first["places"]], "data": {}}, 0)
    assert loss == pytest.approx(2 * 3**2 + 0.01 * 2**2, rel=1e-5)


def test_the_study_scores_every_experiment_and_goes_on_after_an_interruption(tmp_path, monkeypatch):
    """One real fit of each kind stands in for the others, which differ in their numbers alone."""
    done, calls = {}, []

    def fit(data, case, *, out, **options):
        kind = "training" in case, isinstance(case["equation"]["k"], dict)
        calls.append(out)
        if len(calls) == 5:
            raise KeyboardInterrupt
        if kind in done:
            shutil.copytree(done[kind], out)
        else:
            done[kind] = benard.fit(data, case, out=out, **options).path

    monkeypatch.setattr(reproducing, "fit", fit)
    with pytest.raises(KeyboardInterrupt):
        benard.reproduce("boundary-layers", tmp_path, steps=40, progress=False)
    table = benard.reproduce("boundary-layers", tmp_path, steps=40, progress=False)
    assert len(calls) == 21 == len(set(calls)) + 1
    assert table.loc[("reaction", "default, k from 1e-08", False), "largest_error"] < 1e-3
    assert table.loc[("reaction", "scenario 2, 200 and 1000 points", False), "verdict"] == "doubtful"
    assert set(pd.read_csv(tmp_path / "scores.csv").query("extrapolated")["k"]) == {1e-5, 1.2}
    assert (tmp_path / "report.html").read_text().count("<img") == 9


def test_an_unknown_study_is_named():
    with pytest.raises(benard.InputError, match="Did you mean 'boundary-layers'"):
        benard.reproduce("boundary")
