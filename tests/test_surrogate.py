"""Models that are packed to a tolerance: their code, their errors, lazy files, further windows, and Ra as an input."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from flows import VORTEX_CASE, errors, sampled, slot, thinned, vortex, vortex_fields
from typer.testing import CliRunner

import benard
from benard import InputError
from benard.cli import app
from benard.compression import coder, tucker
from benard.models.points import Points
from benard.runs import inputs, tiling

CASE = {"equation": VORTEX_CASE["equation"], "domain": VORTEX_CASE["domain"]}


def fine(t=None):
    t = np.linspace(0, 4, 41) if t is None else t
    return sampled(vortex_fields, t=t, x=(np.arange(48) + 0.5) * np.pi / 24, y=np.linspace(0, np.pi, 25))


def fit(tmp_path, data, name="run", case=CASE, **options):
    return benard.fit(data, case, out=tmp_path / name, progress=False, **options)


@pytest.mark.parametrize("seed", range(6))
def test_any_integers_come_back_and_cost_little_more_than_their_entropy(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, 12, rng.integers(1, 5)))
    numbers = (rng.standard_cauchy(shape) * 10.0 ** rng.integers(-2, 7)).clip(-2e9, 2e9).astype(np.int32)
    assert np.array_equal(coder.decode(coder.encode(numbers), shape), numbers)
    sparse = rng.random((300, 300)) < 0.05
    assert len(coder.encode(sparse)) < 1.04 * sparse.size * (0.2864 + 0.05) / 8


def test_the_code_is_that_of_stored_models():
    numbers = np.array([[90, -7, 3, 0], [12, 0, -1, 0], [0, 1, 0, 70000]])
    assert np.array_equal(
        coder.decode(np.frombuffer(bytes.fromhex("019620b141389d002098fff74f"), np.uint8), (3, 4)), numbers
    )


@pytest.mark.parametrize("bound", [1e-4, 0.03, 5.0])
def test_rounding_keeps_its_bound_and_uses_it(bound):
    values = np.random.default_rng(0).standard_normal((9, 30, 17)).cumsum(1).astype(np.float32)
    stored = tucker.compress(values, bound, lambda guess: np.sqrt(np.mean((guess - values) ** 2))).to_bytes()
    error = np.sqrt(np.mean((tucker.Tucker.from_bytes(stored, 3).values() - values) ** 2))
    assert 0.95 * min(bound, values.std()) < error <= bound


@pytest.mark.parametrize("tiles", [None, {"t": 2, "x": 3, "y": 2}])
def test_the_stated_errors_are_the_true_ones_and_hold_between_nodes(tmp_path, tiles):
    flow = fine().isel(y=slice(None, None, -1))
    run = fit(tmp_path, flow, tolerance="0,1 %", tiles=tiles)
    stated, misses = run.summary["surrogate"], benard.predict(run.path / "model.npz", flow) - flow
    for name in "uv":
        shares = (100 * misses[name] / flow[name].std()).values
        assert stated["rms_error_pct"][name] == pytest.approx(np.sqrt(np.mean(shares**2)), 0.01)
        assert stated["max_error_pct"][name] == pytest.approx(np.abs(shares).max(), 0.01)
    assert max(stated["rms_error_pct"].values()) <= 0.1
    assert stated["ratio"] == pytest.approx(4 * 3 * flow["u"].size / (run.path / "model.npz").stat().st_size, 0.01)
    assert stated["ratio"] > (10 if tiles else 100)
    assert run.summary["verdict"] == "trusted"
    assert errors(run, vortex()).max() < 0.2
    assert sorted(path.name for path in run.path.iterdir()) == [
        "case.toml",
        "checkpoint.npz",
        "model.npz",
        "summary.json",
    ]
    assert "Compression" in benard.report(run).read_text()


def test_a_blend_is_smooth_has_true_derivatives_and_opens_only_what_it_needs(tmp_path):
    noisy = fine().map(lambda a: a + 0.05 * np.random.default_rng(0).standard_normal(a.shape))
    fitted = fit(
        tmp_path, noisy, case=CASE | {"training": {"physics": False}}, tolerance=0.1, tiles={"t": 2, "x": 3, "y": 2}
    ).fitted
    fitted.evaluate([("u", ())], Points((np.array([0.5]), np.array([3.0]), np.array([0.5])), False))
    assert fitted.model.tile.cache_info().currsize == 1
    x = np.linspace(-1, 7, 4001)  # Across every seam, and that of the period twice.
    requests = [("u", d) for d in ((), ("x",), ("x", "x"), ("y", "y"), ("lap",))]
    value, slope, xx, yy, lap = fitted.evaluate(
        requests, Points((np.array([1.97]), x, np.array([1.55])), True)
    ).values()
    for function, derivative in ((value, slope), (slope, xx)):
        central = np.gradient(function.ravel(), x)[1:-1]
        np.testing.assert_allclose(central, derivative.ravel()[1:-1], atol=0.02 * abs(derivative).max())
    np.testing.assert_allclose(lap, xx + yy, atol=1e-4)
    cloud = Points((np.full_like(x, 1.97), x, np.full_like(x, 1.55)), False)
    np.testing.assert_allclose(fitted.evaluate(requests[1:2], cloud)["u", ("x",)], slope.ravel(), atol=1e-4)


@pytest.mark.parametrize("layout", ["flow.nc", "flow.zarr", "flow.h5", "series"])
def test_large_files_are_tiled_by_themselves_and_never_read_whole(tmp_path, monkeypatch, layout):
    flow, path = fine(), tmp_path / layout
    if layout == "series":
        path.mkdir()
        for index in range(flow.sizes["t"]):
            flow.isel(t=index).to_netcdf(path / f"a{index}.nc")
    else:
        flow.to_zarr(path, consolidated=False) if "zarr" in layout else flow.to_netcdf(path, engine="h5netcdf")
    monkeypatch.setattr(inputs, "IN_MEMORY", 1000)
    monkeypatch.setattr(tiling, "PACKED_VALUES", 10_000)
    sizes, compute = [], xr.Dataset.compute
    monkeypatch.setattr(xr.Dataset, "compute", lambda data: sizes.append(data.nbytes) or compute(data))
    run = fit(tmp_path, path, tolerance=0.002)
    assert max(sizes) < 0.4 * flow.nbytes
    assert run.summary["tiles"] >= 5
    assert errors(run, flow).max() <= 0.2


def test_windows_are_appended_without_the_old_data_and_without_a_jump(tmp_path):
    flow = fine()
    for end in (15, 16, 41):  # The last file holds old times too.
        run = fit(tmp_path, flow.isel(t=slice({15: 0, 16: 15, 41: 10}[end], end)), tolerance=0.001, append=True)
    field_errors = errors(run, flow)
    assert field_errors.max() <= 0.1
    assert run.summary["surrogate"]["rms_error_pct"]["u"] == pytest.approx(field_errors["u"], 0.01)
    assert run.summary["surrogate"]["sums"]["u"]["count"] == pytest.approx(flow["u"].size)
    assert errors(run, fine(np.linspace(1.35, 1.65, 40))).max() < 0.3
    stored = (run.path / "model.npz").read_bytes()
    other = {"equation": CASE["equation"] | {"viscosity": 1.0}, "domain": CASE["domain"]}
    for data, case, message in (
        (flow, None, "nothing later"),
        (fine([9.0, 9.1]), None, "times between"),
        (fine([4.1, 4.2]), other, "differs .* in its equation"),
        (fine([4.1, 4.2]).assign_coords(y=flow.y + 1), None, "another range of y"),
    ):
        with pytest.raises(InputError, match=message):
            fit(tmp_path, data, case=case, append=True)
    assert (run.path / "model.npz").read_bytes() == stored


def test_partial_data_are_fitted_first_and_hidden_fields_are_packed_too(tmp_path):
    run = fit(tmp_path, thinned(vortex(), "uv", 0.3), case=VORTEX_CASE, tolerance=0.01, steps=150)
    assert errors(run, vortex())[["u", "v"]].max() < 1
    assert errors(run, vortex())["p"] < 2
    assert run.summary["verdict"] == "trusted"
    assert (run.path / "model.npz").stat().st_size < 10_000


@pytest.mark.slow
def test_the_equations_fill_in_between_snapshots_that_are_too_far_apart(tmp_path):
    flow, between = fine(np.arange(9) * 2.4), fine(np.arange(8) * 2.4 + 1.2)
    plain = fit(tmp_path, flow, "plain", case=CASE | {"training": {"physics": False}}, tolerance=0.005)
    run = fit(tmp_path, flow, case=CASE | {"training": {"memory": 1.01}}, tolerance=0.005, steps=150)
    assert errors(run, flow).max() <= 0.5
    assert errors(run, between)["p"] < errors(plain, between)["p"] / 2


def test_fields_in_a_laboratorys_units_come_back_in_them(tmp_path):
    flow = fine().rename(y="z", v="w", p="T").drop_vars("u").assign(T=lambda d: d["T"] + 300)
    flow = flow.assign_coords(t=flow.t + 1.7e9)
    for name, unit in {"t": "s", "x": "mm", "z": "mm", "w": "mm/s", "T": "K"}.items():
        flow[name].attrs["units"] = unit
    case = {"fluid": {"name": "water"}, "equation": {"dimensions": 2}, "training": {"physics": False}}
    for window in (slice(20), slice(20, None)):
        run = fit(tmp_path, flow.isel(t=window), case=case, tolerance=0.01, append=True)
    predicted = benard.predict(run, flow)
    assert (list(predicted), predicted["T"].units) == (["w", "T"], "K")
    assert errors(run, flow).max() <= 1


def test_one_model_holds_runs_at_several_ra(tmp_path):
    def flow(ra):
        return slot(ra)[1].assign_attrs(Ra=ra, Pr=0.7, scaling="freefall")

    for index, ra in enumerate(np.geomspace(1e3, 1e4, 6)):
        flow(ra).to_netcdf(tmp_path / f"a{index}.nc")
    words = ["fit", str(tmp_path), "--steady", "--dimensions", "2", "--tolerance", "0.02%", "-o", str(tmp_path / "run")]
    assert CliRunner().invoke(app, words).exit_code == 0
    run = benard.Run(tmp_path / "run")
    assert errors(run, flow(2900.0))[["w", "T"]].max() < 0.1
    assert run.summary["verdict"] == "trusted"
    predicted = benard.predict(
        run, pd.DataFrame({"x": [0.3], "z": 0.5, "ra": 2900.0}), fields=["dw_dRa", "dissipation"]
    )
    exact = [slot(ra)[0](0.3, 0.5)["w"] for ra in (2899.0, 2901.0)]
    assert predicted["dw_dRa"][0] == pytest.approx(np.diff(exact)[0] / 2, rel=0.03)
    assert "2512" in benard.report(run).read_text()
    with pytest.raises(InputError, match="outside the fitted range"):
        benard.predict(run, {"x": 0.0, "z": 0.5, "Ra": 2e4})
    assert json.loads(run.text("summary.json"))["runs"][0]["Ra"] == 1000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tolerance": "1"}, "1% or 0.01"),
        ({"tolerance": 0.01, "tiles": {"t": 20}}, "too few for 20 tiles"),
        ({"tiles": {"z": 2}}, "no tiles along z"),
        ({"tiles": {"t": 3}, "time": 20}, "need a --time"),
        ({"tolerance": 0.01, "ensemble": 3}, "no ensemble"),
        ({"tolerance": 0.01, "workers": 0}, "--workers from 1"),
    ],
)
def test_what_cannot_be_done_is_named_and_leaves_nothing(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        fit(tmp_path, fine(), **options)
    assert not list(tmp_path.rglob("*.*"))
