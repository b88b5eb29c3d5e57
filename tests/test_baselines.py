"""Simple interpolation of a run's data, against fields that each method gives exactly."""

import json
from dataclasses import replace

import numpy as np
import pytest
from flows import sampled
from typer.testing import CliRunner

import benard
from benard.cli import app
from benard.diagnostics.interpolation import Frames, best_interpolation, grid_points, in_space, in_time
from benard.runs.comparison import regression_scores

LINE = np.linspace(0, 1, 7)
GRID = grid_points(LINE, LINE, LINE)
T, X, Y = GRID.T
ROUGH = np.sin(40 * X + 90 * Y**2)


def cloud(times, count, seed=0):
    return np.c_[np.repeat(times, count), np.random.default_rng(seed).random((count * len(times), 2))]


def plane(points):
    return points @ [3.0, 2.0, -1.0]


def test_a_cubic_in_time_is_exact_at_the_withheld_frame_despite_rounded_coordinates():
    truth = ROUGH * (1 + T**3)
    data = Frames(GRID.astype(np.float32).astype(float), np.where(T == 0.5, np.nan, truth))
    best = best_interpolation(data, GRID, truth)
    assert (best.method, best.withheld) == ("cubic in time", True)
    np.testing.assert_array_equal(best.rows, np.flatnonzero(T == 0.5))
    np.testing.assert_allclose(best.values, truth[best.rows], atol=1e-6)


def test_linear_interpolation_in_time_needs_an_earlier_and_a_later_value_at_the_place():
    data = Frames(np.array([[0.0, 0.0], [2.0, 0.0], [2.0, 0.0], [3.0, 0.0], [0.0, 1.0]]), np.array([0, 3, 5, 0, 7.0]))
    linear, _ = in_time(data, np.array([[0.5, 0.0], [2.5, 0.0], [4.0, 0.0], [1.0, 1.0], [1.0, 0.5]]))
    np.testing.assert_allclose(linear, [1, 2, np.nan, np.nan, np.nan])


def test_space_fills_in_where_time_cannot():
    truth, gaps = ROUGH * T**3, (T == 0.5) | ((T == 0) & (X == 0.5))
    best = best_interpolation(Frames(GRID, np.where(gaps, np.nan, truth)), GRID, truth)
    assert (best.method, len(best.rows)) == ("cubic in time and RBF in space", gaps.sum())
    np.testing.assert_allclose(best.values, truth[gaps], atol=1e-9)


def test_scattered_frames_give_a_linear_field_exactly_between_them_on_a_fixed_sample():
    seen, points = cloud([0.0, 1.0], 30), cloud([0.0, 0.3], 50, seed=1)
    data = Frames(seen, plane(seen))
    best, again = (best_interpolation(data, points, plane(points), most_points=40) for _ in range(2))
    assert (best.method, len(best.rows)) == ("RBF in space", 40)
    np.testing.assert_array_equal(best.rows, again.rows)
    np.testing.assert_allclose(best.values, plane(points[best.rows]), atol=1e-9)


def test_noise_is_smoothed_where_no_point_is_withheld():
    points = cloud([0.0], 200)
    noisy = plane(points) + np.random.default_rng(1).normal(0, 0.1, 200)
    best = best_interpolation(Frames(points, noisy), points, plane(points))
    assert (best.method, best.withheld) == ("RBF in space", False)
    assert np.std(best.values - plane(points)) < 0.05


def test_a_periodic_axis_has_no_ends():
    seen, points = cloud([0.0], 300), cloud([0.0], 50, seed=1)
    values = np.sin(2 * np.pi * seen[:, 1])
    moved = [(array + np.array([0, 0.5, 0])) % [9, 1, 9] - [0, 0, 3] for array in (seen, points)]
    expected = in_space(Frames(seen, values, [1, 0]), points)
    np.testing.assert_allclose(in_space(Frames(moved[0], values, [1, 0]), moved[1]), expected, atol=1e-9)


def test_data_on_one_line_are_interpolated_along_it_and_a_lone_probe_is_not():
    seen = grid_points([0.0], LINE, [0.5])
    np.testing.assert_allclose(in_space(Frames(seen, plane(seen)), np.array([[0, 0.25, 0.9]])), 0, atol=1e-9)
    probe = grid_points(LINE, [0.1], [0.1])
    assert best_interpolation(Frames(probe, plane(probe)), GRID, plane(GRID)) is None


def test_a_free_level_is_no_error():
    seen, points = cloud([0.0, 1.0], 30), cloud([0.0, 1.0], 20, seed=1)
    best = best_interpolation(Frames(seen, plane(seen) + 5 * seen[:, 0]), points, plane(points), free_level=True)
    np.testing.assert_allclose(best.values, plane(points), atol=1e-9)


def flow(times):
    data = sampled(lambda t, x, y: {"u": np.sin(9 * x * y) * (1 + t**3), "v": x + y + t}, t=times, x=LINE, y=LINE)
    for name, unit in {"t": "s", "x": "mm", "y": "mm", "u": "mm/s", "v": "mm/s"}.items():
        data[name].attrs["units"] = unit
    return data


SEEN, TRUTH = flow(np.delete(LINE, 3)), flow(LINE)
CUBIC_ROW = "u (withheld, cubic in time)"


def packed(data, folder):
    case = {
        "equation": {"name": "navier-stokes", "dimensions": 2},
        "fluid": {"viscosity": "1e-6 m^2/s"},
        "training": {"physics": False},
    }
    return benard.fit(data, case, out=folder / "run", tolerance="1%", progress=False)


@pytest.fixture
def run(tmp_path):
    SEEN.to_netcdf(tmp_path / "seen.nc")
    return packed(tmp_path / "seen.nc", tmp_path)


def test_the_run_and_the_interpolation_of_its_files_are_scored_at_the_same_withheld_points(run):
    in_metres = TRUTH.assign_coords(x=("x", LINE / 1000, {"units": "m"}))
    scores, plain = benard.score(run, in_metres, baseline=True), benard.score(run, in_metres)
    assert scores.iloc[:3].equals(plain)
    assert list(scores.index[3:8]) == ["u (linear)", "v (linear)", "average (linear)", "u (withheld)", CUBIC_ROW]
    assert scores.loc[CUBIC_ROW, "rmse"] < 1e-9
    np.testing.assert_allclose(scores.loc["u (withheld)"], benard.score(run, TRUTH.isel(t=[3])).loc["u"], rtol=1e-3)
    assert benard.score(run, SEEN, baseline=True).loc["u (observed, as measured)", "rmse"] < 1e-9


def test_masked_data_are_withheld_from_the_interpolation_too(run):
    run.fitted = replace(run.fitted, case=run.fitted.case | {"mask": [{"x": [4e-4, 6e-4]}]})
    spoilt = SEEN.assign(v=SEEN.v.where(SEEN.x != 0.5, 99.0))
    assert benard.score(run, SEEN, data=spoilt).loc["v (withheld, RBF in space)", "rmse"] < 1e-9


def test_tracks_without_velocities_are_interpolated_with_derived_ones(run):
    start = np.random.default_rng(0).random((2, 12)) / 2
    tracks = sampled(lambda t, particle: {"x": start[0] + 0.3 * t, "y": start[1] + 0 * t}, t=LINE, particle=range(12))
    scores = benard.score(run, TRUTH.assign(u=0 * TRUTH.u + 0.3), data=tracks)
    assert scores.loc["u (withheld, RBF in space)", "rmse"] < 1e-9


@pytest.mark.parametrize("fate", ["are gone", "have changed", "records no data files"])
def test_data_that_the_run_cannot_find_cost_a_warning_and_can_be_named(run, fate, tmp_path, caplog):
    (tmp_path / "seen.nc").rename(tmp_path / "moved.nc")
    if fate == "have changed":
        TRUTH.to_netcdf(tmp_path / "seen.nc")
    elif fate == "records no data files":
        run = packed(SEEN, tmp_path / "in-memory")
    assert benard.score(run, TRUTH, baseline=True).index[-1] == "average (linear)"
    assert fate in caplog.text and "--data" in caplog.text
    assert benard.score(run, TRUTH, data=tmp_path / "moved.nc").loc[CUBIC_ROW, "rmse"] < 1e-9


def test_the_command_takes_the_data_and_refuses_a_wrong_path(run, tmp_path):
    TRUTH.to_netcdf(tmp_path / "truth.nc")
    command = ["score", str(run.path), str(tmp_path / "truth.nc"), "--baseline", "--json", "--data"]
    assert CUBIC_ROW in json.loads(CliRunner().invoke(app, [*command, str(tmp_path / "seen.nc")]).stdout)
    assert CliRunner().invoke(app, [*command, str(tmp_path / "absent.nc")]).exit_code == 2


def test_the_regression_leaves_out_a_field_at_whose_points_there_is_no_temperature(caplog):
    left = TRUTH.x < 0.5
    reference = TRUTH.assign(u=TRUTH.u.where(~left), T=TRUTH.u.where(left))
    assert list(regression_scores(reference).index) == ["v (linear)", "average (linear)"]
    assert "leaves out u" in caplog.text
    assert regression_scores(reference[["T"]]).empty
