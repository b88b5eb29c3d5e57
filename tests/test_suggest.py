"""Places for further probes, on models whose error fields are set by hand."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import pdist
from typer.testing import CliRunner

import benard
from benard import InputError
from benard.cli import app
from benard.diagnostics import places
from benard.diagnostics.probe_placement import best_places
from benard.models.basis import Basis
from benard.models.blend import WHOLE
from benard.models.error_fields import ErrorFields
from benard.models.fitted import FittedModel
from benard.models.normalization import Axis, Normalization, Scale
from benard.models.spline import Spline
from benard.models.tiled import Tiled
from benard.physics.flow import Coefficient, Flow, Scalar
from benard.physics.shapes import Shape
from benard.runs.model_file import tile_files, write_model
from benard.units import Units

SQUARE = (Axis("x", 0.0, 1.0), Axis("z", 0.0, 1.0))
CASE = {"equation": {"name": "boussinesq"}}


@pytest.fixture(autouse=True)
def coarse_places(monkeypatch):
    monkeypatch.setattr(places, "PLACES", 400)


def bump(centre_x, centre_z):
    return lambda x, z, **_: 0.002 + 0.2 * np.exp(-((x - centre_x) ** 2 + (z - centre_z) ** 2) / 0.08)


def even(size):
    return lambda **_: size


def model_with(sizes, axes=SQUARE, seed=0, **parts):
    """Each field is z, and has five smooth random error fields of the given local size."""
    rng, normalization = np.random.default_rng(seed), Normalization(axes, dict.fromkeys(sizes, Scale(0.0, 1.0)))
    bases = tuple(Basis(np.linspace(-1, 1, 6 if axis.name == "t" else 21), axis.periodic, 3) for axis in axes)
    at = normalization.coordinates_at(np.ix_(*(basis.nodes()[0] for basis in bases)))
    shape = [basis.size for basis in bases]

    def noise():
        smooth = gaussian_filter(rng.standard_normal(shape), 1.0, mode="wrap")
        return smooth / smooth.std() / 5**0.5

    errors = ErrorFields.of([{name: size(**at) * noise() for name, size in sizes.items()} for _ in range(5)])
    coefficients = dict.fromkeys(sizes, np.broadcast_to(at["z"], shape).astype(np.float32))
    spline = Spline(normalization, dict.fromkeys(sizes, bases), coefficients, errors)
    return replace(FittedModel(spline, CASE, False), **parts)


@pytest.fixture
def stored(tmp_path):
    def write(fitted, name="model.npz"):
        write_model(fitted, tmp_path / name)
        return tmp_path / name

    return write


def test_each_place_is_the_best_by_exact_conditioning():
    root = np.random.default_rng(0).standard_normal((12, 12))
    covariance, chosen = root @ root.T, []

    def left(rows):
        gain = np.linalg.solve(covariance[np.ix_(rows, rows)] + 0.25 * np.eye(len(rows)), covariance[rows])
        return np.trace(covariance - covariance[:, rows] @ gain) / 12

    for place, variance in islice(best_places(covariance, 0.5), 4):
        assert variance == pytest.approx(min(left([*chosen, other]) for other in range(12) if other not in chosen))
        chosen.append(place)
        assert variance == pytest.approx(left(chosen))


def test_probes_go_where_the_error_is_and_keep_apart(stored):
    run = stored(model_with({"T": bump(0.8, 0.2)}, (Axis("t", 0.0, 3.0), *SQUARE)))
    plan = benard.suggest(run)
    assert list(plan) == ["rank", "x", "z", "T_std", "remaining_error_pct"]
    assert list(plan["rank"]) == [1, 2, 3, 4, 5]
    assert np.hypot(plan.x - 0.8, plan.z - 0.2).max() < 0.25
    assert pdist(plan[["x", "z"]]).min() > 0.09
    assert (np.diff([plan.attrs["error_pct"], *plan.remaining_error_pct]) < 0).all()
    pd.testing.assert_frame_equal(benard.suggest(run, probes=2), plan[:2])

    line = benard.predict(run, {"t": np.linspace(0, 3, 99), "x": plan.x[0], "z": plan.z[0]}, std=True)
    assert plan.T_std[0] == pytest.approx(float((line["T_std"] ** 2).mean()) ** 0.5, rel=0.02)


def test_noisy_probes_help_less(stored):
    run = stored(model_with({"T": even(0.05)}))
    exact, noisy = (benard.suggest(run, noise=noise) for noise in (0.0, 5.0))
    assert exact.attrs["error_pct"] == pytest.approx(100 * 0.05 * 12**0.5, rel=0.2)
    assert exact.remaining_error_pct[4] < 0.95 * exact.attrs["error_pct"]
    assert noisy.remaining_error_pct[4] == pytest.approx(noisy.attrs["error_pct"], rel=0.02)


def test_one_probe_removes_a_uniform_offset(stored):
    fitted = model_with({"T": even(0.0)})
    offset = ErrorFields.of([{"T": np.full_like(fitted.model.coefficients["T"], 0.3)}])
    plan = benard.suggest(stored(replace(fitted, model=replace(fitted.model, errors=offset))), probes=1, noise=0.003)
    assert plan.remaining_error_pct[0] == pytest.approx(plan.attrs["error_pct"] / 100, rel=0.05)


def test_an_inferred_temperature_is_probed_in_calm_places_at_different_heights(stored):
    def rough_on_the_left(x, z):
        return np.where(x < 0.5, 0.1, 0.02)

    flow = Flow(Coefficient(0.01), (Scalar("T", "heat", Coefficient(0.01), Coefficient(1.0)),))
    case = CASE | {"boundary": {"z_min": {"T": 0.0}, "z_max": {"T": 1.0}}}

    def plan_with(velocity_error):
        sizes = {"u": even(velocity_error), "w": even(velocity_error), "p": even(0.1), "T": rough_on_the_left}
        return benard.suggest(stored(model_with(sizes, flow=flow, case=case, gauged=True)), probes=3, field="T")

    inferred, measured = plan_with(0.001), plan_with(0.2)
    assert inferred.x[0] > 0.5
    assert abs(inferred.z[0] - inferred.z[1]) > 0.14
    assert (measured.x < 0.5).all()


def test_no_probe_stands_in_a_solid_or_on_a_wall(stored):
    disc = Shape({}, {"x": 0.9, "z": 0.1}, 0.25)
    plan = benard.suggest(stored(model_with({"T": bump(0.9, 0.1)}, solids=(disc,))), probes=40)
    assert np.hypot(plan.x - 0.9, plan.z - 0.1).min() > 0.25
    assert plan[["x", "z"]].stack().between(0.01, 0.99).all()
    assert plan.notna().all(axis=None)
    assert not plan.duplicated(["x", "z"]).any()


def test_probes_keep_apart_across_a_periodic_seam(stored):
    def at_the_seam(x, z):
        return bump(0.0, 0.5)(2 * np.sin(np.pi * x) / np.pi, z)

    plan = benard.suggest(stored(model_with({"T": at_the_seam}, (Axis("x", 0.0, 1.0, True), SQUARE[1]))), probes=3)
    unwrapped = (plan.x + 0.5) % 1 - 0.5
    assert unwrapped.abs().max() < 0.15
    assert pdist(np.c_[unwrapped, plan.z]).min() > 0.09


def test_the_default_field_is_the_worst_but_no_pressure_of_a_free_level(stored):
    sizes = {"u": even(0.01), "w": even(0.05), "p": even(0.2)}
    assert benard.suggest(stored(model_with(sizes))).attrs["field"] == "p"
    gauged = stored(model_with(sizes, gauged=True))
    assert benard.suggest(gauged).attrs["field"] == "w"
    first, second = benard.suggest(gauged, field="p", probes=2).remaining_error_pct
    assert first == pytest.approx(benard.suggest(gauged, field="p").attrs["error_pct"], rel=0.03)
    assert second < 0.995 * first


def test_tiles_are_searched_as_one_box(stored):
    halves = {"left.npz": (Axis("x", 0.0, 0.6), even(0.002)), "right.npz": (Axis("x", 0.4, 1.0), bump(0.8, 0.7))}
    paths = [
        stored(model_with({"p": even(0.5), "T": size}, (axis, SQUARE[1]), gauged=True), name)
        for name, (axis, size) in halves.items()
    ]
    ramps = np.array([[(-np.inf, -np.inf, 0.4, 0.6), WHOLE], [(0.4, 0.6, np.inf, np.inf), WHOLE]])
    plan = benard.suggest(stored(FittedModel(Tiled.over(SQUARE, ramps, tile_files(paths)), CASE, False)), probes=3)
    assert plan.attrs["field"] == "T"
    assert np.hypot(plan.x - 0.8, plan.z - 0.7).max() < 0.25


@pytest.mark.parametrize("has_posterior", [False, True])
def test_an_ensemble_is_probed_where_its_members_disagree(stored, has_posterior):
    fitted = model_with({"T": bump(0.2, 0.8)})
    errors = model_with({"T": even(0.001)}).model.errors if has_posterior else None
    first, *others = (replace(fitted.model.shifted(index, 1), errors=errors) for index in range(4))
    plan = benard.suggest(stored(replace(fitted, model=first, other_members=tuple(others))), probes=3)
    assert np.hypot(plan.x - 0.2, plan.z - 0.8).max() < 0.25


def test_the_command_prints_and_writes_in_the_users_units(stored, tmp_path):
    fitted, out = model_with({"T": bump(0.8, 0.2)}), tmp_path / "probes.csv"
    plain = benard.suggest(stored(fitted), noise=0.05)
    run = stored(replace(fitted, units=Units({"length": "mm", "temperature": "degF"}, real_fluid=True)))
    words = ["suggest", str(run), "--field", "T", "--noise", "0.09", "-o", str(out)]
    assert "x [mm]" in CliRunner().invoke(app, words).output
    written = pd.read_csv(out)
    assert list(written) == ["rank", "x [mm]", "z [mm]", "T_std [degR]", "remaining_error_pct"]
    np.testing.assert_allclose(written, plain * [1, 1000, 1000, 1.8, 1], rtol=1e-3)

    out.write_text("mine")
    assert (CliRunner().invoke(app, words).exit_code, out.read_text()) == (2, "mine")
    assert CliRunner().invoke(app, [*words, "--overwrite"]).exit_code == 0
    assert len(pd.read_csv(out)) == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"field": "t"}, "Did you mean 'T'"),
        ({"probes": 0}, "from 1 to 200"),
        ({"probes": 201}, "from 1 to 200"),
        ({"probes": 2.5}, "whole number"),
        ({"noise": -1.0}, "--noise from 0"),
        ({"noise": np.nan}, "--noise from 0"),
        ({"out": "probes.nc"}, r"\.csv"),
    ],
)
def test_a_bad_option_is_refused(stored, options, message):
    with pytest.raises(InputError, match=message):
        benard.suggest(stored(model_with({"T": even(0.1)})), **options)


def test_a_run_without_error_bars_or_room_is_refused(stored):
    fitted = model_with({"T": even(0.1)})
    with pytest.raises(InputError, match="no error bars"):
        benard.suggest(stored(replace(fitted, model=replace(fitted.model, errors=None))))
    with pytest.raises(InputError, match="leave only 4 places"):
        benard.suggest(stored(replace(fitted, solids=(Shape({}, {"x": 0.5, "z": 0.5}, 0.06, hollow=True),))))
