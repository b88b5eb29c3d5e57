"""Error bars: who gets them, their units, their storage, and whether they cover exact solutions."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from flows import sampled, vortex
from typer.testing import CliRunner

import benard
from benard import InputError
from benard.cli import app
from benard.cli.printing import print_summary
from benard.models.blend import WHOLE
from benard.models.error_fields import ErrorFields
from benard.models.tiled import Tiled
from benard.reports import export
from benard.runs import recording
from benard.runs.model_file import tile_files, write_model

RELEASED = Path(__file__).parent / "stored_runs" / "format_1"
QUERY = {"t": [0.0, 0.7, 2.0], "x": np.linspace(0, 6, 13), "y": np.linspace(0, np.pi, 9)}

GAP, DIFFERENCE, VISCOSITY, BUOYANCY = 0.01, 2.0, 1e-5, 10 * 3e-3
"""An upright slot between a cold and a hot wall, in SI units."""
SHEAR = BUOYANCY * DIFFERENCE * GAP / VISCOSITY
SLOT_CASE = {
    "equation": {"steady": True, "dimensions": 2},
    "fluid": {
        "viscosity": {"guess": "1.3e-5 m^2/s"},
        "diffusivity": "2e-5 m^2/s",
        "expansion": "3e-3 1/K",
        "gravity": "10 m/s^2",
    },
    "domain": {"x": ["-5 mm", "5 mm"]},
    "boundary": {"x_min": {"velocity": "no-slip", "T": "19 degC"}, "x_max": {"velocity": "no-slip", "T": "21 degC"}},
}


def conducting_slot():
    """Batchelor's flow, in which heat is only conducted across, in mm, mm/s and degrees Celsius."""

    def fields(x, z):
        across = 1e-3 * x / GAP
        return {"u": 0 * x, "w": 1e3 * SHEAR * GAP * across * (0.25 - across**2) / 6, "T": 20 + DIFFERENCE * across}

    flow = sampled(fields, x=np.linspace(-5, 5, 25), z=np.linspace(0, 10, 20))
    for name, unit in {"x": "mm", "z": "mm", "u": "mm/s", "w": "mm/s", "T": "degC"}.items():
        flow[name].attrs["units"] = unit
    return flow


def noisy_slot():
    flow, rng = conducting_slot(), np.random.default_rng(0)
    noise = {"u": 0.2, "w": 0.2, "T": 0.03}
    return flow.map(lambda field: field.copy(data=rng.normal(field, noise[field.name])), keep_attrs=True)


@pytest.fixture(scope="module")
def slot_run(tmp_path_factory):
    """A fit on one level, which compiles once. Beside it lies `halfway`, the folder that a kill would have left."""
    folder, note = tmp_path_factory.mktemp("slot"), recording.Recorder.note

    def note_and_copy(recorder, state):
        note(recorder, state)
        if recorder.budget.steps_taken >= 50 and not (folder / "halfway").exists():
            shutil.copytree(folder / "run", folder / "halfway")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recording, "CHECKPOINT_SECONDS", -1.0)
        patch.setattr(recording.Recorder, "note", note_and_copy)
        return benard.fit(noisy_slot(), SLOT_CASE, out=folder / "run", steps=100, progress=False)


def stored(fitted, folder):
    write_model(fitted, folder / "model.npz")
    return folder / "model.npz"


def command(*words):
    return CliRunner().invoke(app, [str(word) for word in words])


def test_every_result_gets_a_bar_on_request_and_stays_as_it_was(vortex_run):
    options = {"fields": ["u", "p", "dissipation", "Q"], "derivatives": True, "vorticity": True}
    plain, with_bars = (benard.predict(vortex_run, QUERY, std=std, **options) for std in (False, True))
    assert set(with_bars) == {*plain, *(f"{name}_std" for name in plain)}
    xr.testing.assert_identical(with_bars[list(plain)], plain)
    for name in plain:
        assert 0 < with_bars[f"{name}_std"].min() < with_bars[f"{name}_std"].max() < 0.2 * plain[name].std(), name


def test_a_bar_that_is_asked_for_by_name_leads_to_the_option(vortex_run):
    with pytest.raises(InputError, match="Ask for du_dx, and add --std"):
        benard.predict(vortex_run, QUERY, fields=["du_dx_std"])


def test_a_bar_depends_only_on_its_point_and_wraps_around_a_period(vortex_run):
    grid = benard.predict(vortex_run, QUERY, std=True).to_dataframe().reset_index()
    rows = grid.sample(20, random_state=0)
    alone = benard.predict(vortex_run, rows[["t", "y"]].assign(x=rows["x"] - 4 * np.pi), fields=["p"], std=True)
    np.testing.assert_allclose(alone["p_std"], rows["p_std"], rtol=1e-4)


def test_there_is_no_bar_beyond_the_fit(vortex_run):
    predicted = benard.predict(vortex_run, {"t": [2.0, 3.0], "x": 1.0, "y": 1.0}, std=True, extrapolate=True)
    assert predicted["u"].notnull().all()
    assert predicted["u_std"].isnull().values.tolist() == [False, True]


def test_the_bars_add_up_to_the_estimates_in_the_summary(vortex_run):
    evenly_spaced = vortex().assign_coords(y=(np.arange(20) + 0.5) * np.pi / 20)
    summary, predicted = vortex_run.summary, benard.predict(vortex_run, evenly_spaced, std=True)
    assert summary["verdict_by_field"] == dict.fromkeys("uvp", "trusted")
    assert summary["error_over_time_pct"]["t"] == pytest.approx(vortex()["t"].values)
    for name, estimate in summary["estimated_error_pct"].items():
        parts = [part[name] for part in summary["error_parts_pct"].values()]
        over_time = np.array(summary["error_over_time_pct"][name])
        of_bars = 100 * float((predicted[f"{name}_std"] ** 2).mean() ** 0.5 / predicted[name].std())
        assert np.linalg.norm(parts) == pytest.approx(estimate, rel=0.02)
        assert np.mean(over_time**2) ** 0.5 == pytest.approx(estimate, rel=0.02)
        assert of_bars == pytest.approx(estimate, rel=0.3)


def test_bands_cover_the_exact_flow_and_are_narrower_than_the_noise(slot_run):
    truth = conducting_slot()
    predicted = benard.predict(slot_run, truth, std=True)
    for name, values in truth.items():
        assert (abs(predicted[name] - values) < 2 * predicted[f"{name}_std"]).mean() > 0.85, name
        assert predicted[f"{name}_std"].mean() < (noisy_slot()[name] - values).std(), name


def test_bars_are_differences_in_the_users_units(slot_run, tmp_path):
    names = ["T", "w", "dT_dx", "dw_dx", "heat_flux_x"]
    ours = benard.predict(slot_run, conducting_slot(), fields=names, std=True)
    assert [ours[f"{name}_std"].units for name in names] == ["K", "mm/s", "K/mm", ours["dw_dx"].units, "K m/s"]
    units = slot_run.fitted.units
    in_si = replace(units, by_kind=units.by_kind | {"length": "m", "velocity": "m/s", "temperature": "K"})
    theirs = benard.predict(
        stored(replace(slot_run.fitted, units=in_si), tmp_path), conducting_slot(), fields=names, std=True
    )
    for name, factor in zip(names, (1, 1e-3, 1e3, 1, 1)):
        np.testing.assert_allclose(theirs[f"{name}_std"], factor * ours[f"{name}_std"], rtol=1e-4, err_msg=name)


def test_numbers_and_profiles_come_with_bars_that_cover_the_exact_ones(slot_run):
    summary, std = slot_run.summary, slot_run.summary["std"]
    exact_numbers = [
        (summary["parameters"]["viscosity"], std["parameters"]["viscosity"], VISCOSITY),
        (summary["dissipation"], std["dissipation"], VISCOSITY * SHEAR**2 / 720),
        *((value, std["Nu"][method], 1.0) for method, value in summary["Nu"].items()),
    ]
    for value, deviation, exact in exact_numbers:
        assert abs(value - exact) < 3 * deviation < 0.3 * exact
    assert set(std["profiles"]) == set(summary["profiles"])
    error = summary["profiles"]["T_mean"] - (20 + DIFFERENCE * np.array(summary["profiles"]["x"]) / 10)
    assert np.mean(abs(error) < 3 * np.array(std["profiles"]["T_mean"])) > 0.85


def test_only_numbers_that_have_an_error_are_printed_with_one(vortex_run, capsys):
    print_summary(vortex_run.summary | {"Pr": 7.0, "Re": 50.0, "std": {"Pr": 0.0, "Re": 0.5}})
    assert "Pr 7, Re 50 ± 0.5" in capsys.readouterr().out


def test_the_commands_write_the_bars_of_the_functions(slot_run, tmp_path):
    names, points = ["T", "dw_dx", "dissipation"], tmp_path / "points.csv"
    points.write_text("x [mm],z [mm]\n-5,0\n0,5\n")
    options = ["--std", "--fields", ",".join(names)]
    assert command("predict", slot_run.path, "--like", points, "-o", tmp_path / "rows.csv", *options).exit_code == 0
    assert command("export", slot_run.path, "--points", 3, "-o", tmp_path / "grid.nc", *options).exit_code == 0
    grid = benard.predict(slot_run, {"z": [0.0, 5.0, 10.0], "x": [-5.0, 0.0, 5.0]}, fields=names, std=True)
    xr.testing.assert_allclose(xr.load_dataset(tmp_path / "grid.nc"), grid)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "rows.csv")["T_std [K]"], np.diag(grid["T_std"])[:2], rtol=1e-4)


def test_an_animation_shows_the_bars_too(vortex_run, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "animate", lambda slices, path: shown.append(list(slices)))
    shown = []
    for std in (False, True):
        benard.export(vortex_run, tmp_path / "a.gif", fields=["p"], points=8, times=2, std=std)
    assert shown == [["p"], ["p", "p_std"]]


def test_a_reopened_model_gives_the_same_bars(slot_run, tmp_path):
    expected = benard.predict(slot_run, conducting_slot(), std=True)
    for path in (slot_run.path, stored(slot_run.fitted, tmp_path)):
        xr.testing.assert_identical(benard.predict(path, conducting_slot(), std=True), expected)


def test_a_fit_that_was_killed_halfway_has_no_bars_and_resumes_to_the_same_ones(slot_run, tmp_path):
    folder = shutil.copytree(slot_run.path.with_name("halfway"), tmp_path / "run")
    with pytest.raises(InputError, match=r"no error bars.*--resume"):
        benard.predict(folder, conducting_slot(), std=True)
    resumed = benard.fit(noisy_slot(), out=folder, resume=True, progress=False)
    np.testing.assert_equal(resumed.fitted.model.arrays(), slot_run.fitted.model.arrays())
    for key in ("steps", "estimated_error_pct", "error_parts_pct", "std"):
        assert resumed.summary[key] == slot_run.summary[key]


def test_error_fields_keep_their_stated_accuracy_in_one_byte():
    change = np.random.default_rng(0).choice([-1, 1], 2000) * np.geomspace(1e-5, 1, 2000)
    sizes = (1e-12, 1.0, 1e6)
    fields = ErrorFields.of([{"u": size * change, "p": 0 * change} for size in sizes])
    assert fields.codes["u"].nbytes == len(sizes) * len(change)
    for index, size in enumerate(sizes):
        restored = fields.coefficients(index)
        error, large = abs(restored["u"] / size - change), abs(change) >= 0.01
        assert error.max() < 0.008
        assert np.all(error[large] < 0.08 * abs(change[large]))
        assert not restored["p"].any()


def test_tiles_blend_their_bars_as_their_fields(vortex_run, tmp_path):
    fitted, errors, tiles = vortex_run.fitted, vortex_run.fitted.model.errors, []
    for factor in (100, 300):  # These lift the errors well above those of rounding.
        larger = replace(errors, steps={name: factor * steps for name, steps in errors.steps.items()})
        tile = stored(replace(fitted, model=replace(fitted.model, errors=larger)), tmp_path)
        tiles.append(tile.rename(tmp_path / f"{factor}.npz"))
    zones = np.array([[(*WHOLE[:2], 0.8, 1.2), WHOLE, WHOLE], [(0.8, 1.2, *WHOLE[2:]), WHOLE, WHOLE]])
    tiled = Tiled.over(fitted.normalization.axes, zones, tile_files(tiles))
    model, query = stored(replace(fitted, model=tiled, gauged=False), tmp_path), QUERY | {"t": [0.5, 1.0, 1.5]}
    first, blended = (benard.predict(run, query, fields=["p", "du_dy"], std=True) for run in (tiles[0], model))
    for name in ("p_std", "du_dy_std"):
        np.testing.assert_allclose(blended[name], first[name] * xr.DataArray([1, 2, 3], dims="t"), rtol=0.01)


def test_an_ensemble_has_the_larger_of_its_members_bars_and_their_scatter(slot_run, tmp_path):
    fitted, model, offset = slot_run.fitted, slot_run.fitted.model, 0.2
    others = [model.coefficients | {"T": model.coefficients["T"] + shift} for shift in (-offset, offset)]
    ensemble = stored(replace(fitted, other_members=tuple(replace(model, coefficients=c) for c in others)), tmp_path)
    alone, together = benard.predict(slot_run, conducting_slot(), std=True), benard.predict(ensemble, conducting_slot())
    scatter = 2.263 * offset * fitted.normalization.scales["T"].size  # With Student's factor for three members.
    np.testing.assert_allclose(together["T_std"], scatter, rtol=0.01)
    np.testing.assert_allclose(together["w_std"], alone["w_std"], rtol=0.01)
    beyond = benard.predict(ensemble, {"x": 0.0, "z": 11.0}, extrapolate=True)
    assert beyond["T_std"].item() == pytest.approx(scatter, rel=0.01)


@pytest.mark.parametrize("kind", ["spline", "mlp", "packed", "tiled", "several_ra", "layers"])
def test_a_run_without_bars_says_so_and_writes_nothing(kind, tmp_path):
    for words in (["predict", RELEASED / kind, "--like", RELEASED / f"{kind}.csv"], ["export", RELEASED / kind]):
        result = command(*words, "--std", "-o", tmp_path / "out.nc")
        assert result.exit_code == 2
        assert "has no error bars" in result.output
    assert not any(tmp_path.iterdir())
