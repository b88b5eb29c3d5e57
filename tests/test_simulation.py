import shutil
import signal
from types import SimpleNamespace

import numpy as np
import published
import pytest
import tomli_w
import xarray as xr
from flows import vortex
from published import case, simulated
from typer.testing import CliRunner

import benard
from benard.cli import app
from benard.config.case import load_case
from benard.dns import marching, simulation
from benard.dns.from_case import build_cell, check_simulated
from benard.dns.grid import Line
from benard.dns.marching import TimeStepper
from benard.dns.sampling import at_points
from benard.errors import InputError
from benard.io.storage import read_archive
from benard.physics.flow import Coefficient, Flow, Scalar, temperature_scalar


def invoked(tables, folder, *options):
    (folder / "case.toml").write_text(tomli_w.dumps(tables))
    return CliRunner().invoke(
        app, ["simulate", str(folder / "case.toml"), "-o", str(folder / "flow.nc"), "-q", *options]
    )


def test_convection_sets_in_at_the_published_rayleigh_number():
    assert published.onset() == pytest.approx(1707.76, rel=0.005)


@pytest.mark.parametrize("name", ["rolls 10000", "square 100000", "cube 1000"])
def test_nusselt_numbers_match_published_ones(name):
    value, tables = published.STEADY[name]
    flow = simulated(tables)
    assert flow.Nu == pytest.approx(value, rel=0.01)
    assert flow.heat_imbalance < 1e-3
    assert not flow.warnings


def test_the_error_is_of_second_order_in_space():
    box = {"x": [0.1, 0.9], "z": [0.1, 0.9], "points": [9, 9]}
    flows = [simulated(case(1e4, 1, [n, n], [0, 2], "x", stretch=1.0, initial="1 - x", box=box)) for n in (16, 32, 64)]
    for name in "uwT":
        coarse, fine = (float((a[name] - b[name])[-1].std()) for a, b in (flows[:2], flows[1:]))
        assert np.log2(coarse / fine) == pytest.approx(2, abs=0.25)


def test_the_error_is_of_second_order_in_time():
    tables = load_case(case(1e6, 1, [16, 16], [0, 1], "x", stretch=0.0))
    stepper, velocities = TimeStepper(build_cell(tables, tables.simulation), 1.0), []
    for steps in (20, 40, 80):
        stepper.begin({"T": np.linspace(1, 0, 16, dtype=np.float32)})
        velocities.append(
            np.array(stepper._steps(stepper.state, stepper.tracers, np.float32(3 / steps), steps)[0]["w"])
        )
    assert np.log2((velocities[0] - velocities[1]).std() / (velocities[1] - velocities[2]).std()) > 1.8


HEAT = temperature_scalar(Coefficient(0.1), Coefficient(1.0))


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"scalars": (HEAT,), "forces": {"rotation": object()}}, "no term for equation.rotation"),
        ({"scalars": (HEAT, Scalar("S", "salt", Coefficient(0.01)))}, "temperature alone, and not S"),
        ({}, "carries a temperature"),
    ],
)
def test_a_term_that_is_not_simulated_is_refused(parts, cause):
    with pytest.raises(InputError, match=cause):
        check_simulated(Flow(Coefficient(0.1), **parts))


def test_a_block_that_covers_the_floor_is_a_raised_floor():
    seed = "1 - z + 0.1 * sin(pi * z) * cos(pi * x)"
    plain = case(
        1e4, 1, [24, 16], [8, 10], period=2, stretch=0.0, initial=seed, box={"z": [0.1, 1.0]}, settle=99, courant=0.3
    )
    raised = plain | {"domain": plain["domain"] | {"z": [-0.25, 1]}}
    raised["simulation"] = plain["simulation"] | {"cells": [24, 20], "blocks": [{"z": [-0.25, 0], "T": 1}]}
    plain, raised = simulated(plain), simulated(raised)
    for name in "uwT":
        np.testing.assert_allclose(raised[name], plain[name], atol=2e-3)
    np.testing.assert_allclose(raised["Nu_blocks"] / 1.25, plain["Nu_z_min"], rtol=0.01)


@pytest.mark.slow
def test_tracers_follow_the_flow_and_a_fit_recovers_it_from_them(tmp_path):
    tables = case(2e4, 1, [48, 32], [5, 7], period=2, every=0.1, tracers=300, probes=[[0.4, 0.3]], settle=99)
    flow = benard.simulate(tables, tmp_path / "flow.nc", progress=False).load()
    tracks, probes = (xr.load_dataset(tmp_path / f"flow-{kind}.nc") for kind in ("tracks", "probes"))
    rise = tracks["z"].differentiate("t") - tracks["w"]
    assert rise[1:-1].std() < 0.005 * tracks["w"].std()
    np.testing.assert_allclose(probes["T"][:, 0], flow["T"].interp(x=0.4, z=0.3), atol=2e-3)
    observed = benard.thin(tracks, bulk={"velocity": 1.0})
    run = benard.fit(observed, tables | {"training": {"memory": 1.03}}, out=tmp_path / "run", steps=400, progress=False)
    assert benard.score(run, flow).loc[["u", "w", "T", "p"], "rel_l2_centred_pct"].max() < 5


def test_values_at_points_are_exact_for_a_cubic_on_a_stretched_grid():
    cell = SimpleNamespace(lines=[Line("x", 0, 2, 9, False, 0.0), Line("z", 0, 1, 12, False, 1.5)])
    points = np.random.default_rng(0).uniform(0, [[2], [1]], (2, 50)).astype(np.float32)

    def cubic(x, z):
        return x**3 * z - 2 * x * z**3 + z**2

    on_grid = cubic(cell.lines[0].centres[:, None], cell.lines[1].faces).astype(np.float32)
    np.testing.assert_allclose(at_points(cell, "w", on_grid, points), cubic(*points), atol=1e-5)


@pytest.mark.slow
def test_an_interrupted_run_resumes_exactly_and_extends(tmp_path, monkeypatch):
    def tables(end):
        return case(1e6, 1, [32, 32], [4, end], "x", every=0.5, settle=1.0, tracers=20, noise=0.01)

    benard.simulate(tables(6), tmp_path / "whole.nc", progress=False).close()
    run_to = TimeStepper.run_to

    def killed(stepper, stop, update):
        if stop == 3 and not hasattr(killed, "once"):
            killed.once = True
            raise KeyboardInterrupt
        run_to(stepper, stop, update)

    monkeypatch.setattr(TimeStepper, "run_to", killed)
    monkeypatch.setattr(simulation, "RESTART_SECONDS", 0.0)
    with pytest.raises(KeyboardInterrupt):
        benard.simulate(tables(5), tmp_path / "flow.nc", progress=False)
    assert "exists" in invoked(tables(5), tmp_path).output
    assert "another case" in invoked(case(2e6, 1, [32, 32], [4, 5], "x"), tmp_path, "--resume").output
    for end in (5, 6):
        assert invoked(tables(end), tmp_path, "--resume").exit_code == 0
    for ending in (".nc", "-tracks.nc"):
        assert xr.load_dataset(tmp_path / f"flow{ending}").identical(xr.load_dataset(tmp_path / f"whole{ending}"))


@pytest.mark.slow
def test_ctrl_c_stops_between_two_steps_and_the_run_resumes_exactly(tmp_path, monkeypatch):
    tables = case(1e6, 1, [48, 48], [2, 3], "x", every=0.5, settle=1.0, tracers=20, noise=0.01)
    benard.simulate(tables, tmp_path / "whole.nc", progress=False).close()
    monkeypatch.setattr(marching, "UPDATES_PER_CALL", 1, raising=False)  # As on a large grid.
    run_to, presses = TimeStepper.run_to, [0.3, 1.3, 2.2]  # On the coarse grid, just after it, and within the record.

    def pressed(stepper, stop, on_steps):
        def after_steps(time):
            if presses and time > presses[0] and stepper.steps % marching.BURST:
                presses.pop(0)
                signal.raise_signal(signal.SIGINT)
            on_steps(time)

        run_to(stepper, stop, after_steps)

    monkeypatch.setattr(TimeStepper, "run_to", pressed)
    for options, time in zip(([], ["--resume"], ["--resume"]), list(presses)):
        assert invoked(tables, tmp_path, *options).exit_code == 130
        assert time < read_archive(tmp_path / "flow-restart.npz")[0]["time"] < time + 0.15
    assert invoked(tables, tmp_path, "--resume").exit_code == 0
    for ending in (".nc", "-tracks.nc"):
        assert xr.load_dataset(tmp_path / f"flow{ending}").identical(xr.load_dataset(tmp_path / f"whole{ending}"))


def test_resume_refuses_files_that_were_moved_or_swapped(tmp_path):
    def tables(end):
        return case(1e4, 1, [8, 8], [0, end], every=0.5, probes=[[0.5, 0.5]])

    def refusal(end):
        before = {path: path.read_bytes() for path in tmp_path.glob("flow*")}
        result = invoked(tables(end), tmp_path, "--resume")
        assert (result.exit_code, len(result.stderr.splitlines())) == (2, 1)
        assert {path: path.read_bytes() for path in tmp_path.glob("flow*")} == before
        return result.stderr

    benard.simulate(tables(1), tmp_path / "flow.nc", progress=False).close()
    (tmp_path / "flow.nc").rename(tmp_path / "moved.nc")
    assert "flow.nc is missing" in refusal(1)
    assert "flow.nc is missing" in refusal(2)
    other = xr.load_dataset(tmp_path / "moved.nc")
    other.assign(T=other["T"] + 0.01).to_netcdf(tmp_path / "flow.nc")
    assert "does not hold" in refusal(2)
    shutil.move(tmp_path / "moved.nc", tmp_path / "flow.nc")
    (tmp_path / "flow-probes.nc").unlink()
    assert "flow-probes.nc is missing" in refusal(2)


def test_a_simulation_never_replaces_its_case(tmp_path):
    (tmp_path / "flow-tracks.nc").write_text(tomli_w.dumps(case(1e4, 1, [8, 8], [0, 1])))
    with pytest.raises(benard.InputError, match="is an input"):
        benard.simulate(tmp_path / "flow-tracks.nc", tmp_path / "flow.nc", overwrite=True)


def test_a_blow_up_exits_3_and_keeps_what_was_written(tmp_path):
    result = invoked(case(1e5, 1, [32, 32], [0, 20], "x", courant=4.0, every=0.2), tmp_path)
    assert result.exit_code == 3
    assert "blew up" in result.output
    kept = xr.load_dataset(tmp_path / "flow.nc")
    assert kept.sizes["t"] >= 1
    assert np.isfinite(kept["T"]).all()


def test_a_coarse_grid_is_called_out(tmp_path):
    output = invoked(case(1e8, 1, [16, 16], [60, 70], period=2, stretch=0.0, noise=0.01), tmp_path).output
    assert "boundary layer holds only" in output
    assert "widest cell" in output


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"simulation": {"cells": [8, 8, 8]}}, "a number for each"),
        ({"simulation": {"every": 0.1}}, "simulation.cells: this key is missing"),
        ({"simulation": {"cells": [8, 8], "probes": [[2, 0.5]]}}, "not a point of the domain"),
        ({"simulation": {"cells": [8, 8], "blocks": [{"x": [0.5, 0.501], "T": 1}]}}, "thinner than a cell"),
        ({"simulation": {"cells": [8, 8], "box": {"y": [0, 1]}}}, "not a range within"),
        ({"boundary": {"x_min": {"T": 1}}}, "x_min needs a velocity"),
        ({"domain": {"x": [0, 1], "z": [0, 1]}}, "times to record"),
    ],
)
def test_a_bad_case_exits_2_and_writes_nothing(tmp_path, change, cause):
    result = invoked(case(1e4, 1, [8, 8], [0, 2], "x") | change, tmp_path)
    assert result.exit_code == 2
    assert cause in result.output
    assert [path.name for path in tmp_path.iterdir()] == ["case.toml"]


def test_thinning_keeps_what_is_asked_for():
    flow = vortex()
    kept = benard.thin(flow, bulk={"p": 0.3}, faces=["x_min"], first=1.0, every=2)
    assert np.array_equal(kept["t"], flow["t"][::2])
    assert float(kept["p"].notnull().mean()) == pytest.approx(0.3, abs=0.03)
    wanted = (kept["x"] == flow["x"].min()) | (kept["t"] == flow["t"][0])
    assert (kept["u"].notnull() == wanted).all()
    assert np.abs(kept["u"] - flow["u"]).max() == 0

    plane = benard.thin(flow, bulk={"velocity": 1.0}, plane={"y": float(flow["y"][3]) + 1e-3}, noise=0.1)
    assert set(plane) == {"u", "v"}
    assert np.flatnonzero(plane["v"].notnull().any(["t", "x"])).tolist() == [3]
    assert float((plane["u"] - flow["u"]).std() / flow["u"].std()) == pytest.approx(0.1, rel=0.2)
    for options in ({}, {"bulk": {"T": 0.5}}, {"bulk": {"u": 25}}, {"faces": ["top"]}):
        with pytest.raises(benard.InputError):
            benard.thin(flow, **options)
