"""Fits against the clock and against free memory."""

import psutil
import pytest
from flows import errors, kovasznay, thinned

import benard
from benard.solvers.mlp.solver import MLPSolver
from benard.solvers.spline import solver as spline_solver
from benard.solvers.spline.level import LevelDescent

FLOW, CASE = kovasznay()
OBSERVED = thinned(FLOW, "uv", 0.2)


class SimulatedMachine:
    """A clock on which each step of a fit or of its posterior takes a fixed time, and all else takes none."""

    def __init__(self, monkeypatch, seconds_per_step):
        self.now = 0.0
        for solver in (LevelDescent, MLPSolver):
            monkeypatch.setattr(solver, "advance", self._timed(solver.advance, seconds_per_step))
        sample = LevelDescent.response_to_noise

        def timed_sample(descent, deviation, steps, rng):
            self.now += steps * seconds_per_step
            return sample(descent, deviation, steps, rng)

        monkeypatch.setattr(LevelDescent, "response_to_noise", timed_sample)

    def _timed(self, advance, seconds_per_step):
        def timed_advance(solver, count, progress):
            self.now += count * seconds_per_step
            return advance(solver, count, progress)

        return timed_advance

    def __call__(self):
        return self.now


@pytest.mark.slow
def test_a_timed_mlp_uses_its_time_and_ends_within_it(tmp_path, monkeypatch):
    clock, case = SimulatedMachine(monkeypatch, 0.1), CASE | {"training": {"width": 24, "depth": 3, "batch": 128}}
    run = benard.fit(OBSERVED, case, out=tmp_path, time=100, model="mlp", clock=clock, progress=False)
    assert run.summary["stopped"] == "the time is used up"
    assert 95 < run.summary["seconds"] <= 100
    assert run.summary["steps"] == pytest.approx(run.summary["seconds"] / 0.1)
    assert errors(run, FLOW).max() < 2  # It takes a rate that has fallen to zero by the deadline.


@pytest.mark.slow
def test_a_timed_spline_refines_ends_in_time_and_takes_more_time_later(tmp_path, monkeypatch):
    clock = SimulatedMachine(monkeypatch, 0.5)
    run = benard.fit(OBSERVED, CASE, out=tmp_path, time=40, clock=clock, progress=False)
    first_steps, first_error = run.summary["steps"], errors(run, FLOW).max()
    assert run.summary["stopped"] == "the time is used up"
    assert 35 < clock.now <= 40
    run = benard.fit(OBSERVED, out=tmp_path, time=400, resume=True, clock=clock, progress=False)
    assert clock.now <= 440
    assert run.summary["steps"] > 2 * first_steps
    assert "level 2" in set(run.history["stage"])
    assert errors(run, FLOW).max() < min(first_error / 2, 0.5)


@pytest.mark.slow
def test_steps_repeat_whatever_memory_is_free_or_else_pause(tmp_path, monkeypatch):
    def fit(name, **options):
        return benard.fit(OBSERVED, CASE, out=tmp_path / name, steps=330, progress=False, **options)

    expected, machine = fit("roomy"), psutil.virtual_memory()
    assert "level 2" in set(expected.history["stage"])
    with monkeypatch.context() as patch, pytest.raises(benard.FitError, match="too little memory"):
        patch.setattr(psutil, "virtual_memory", lambda: machine._replace(available=0))
        patch.setattr(spline_solver, "memory_in_reach", lambda: 1e9)
        fit("crowded")
    assert fit("crowded", resume=True).model_path.read_bytes() == expected.model_path.read_bytes()
