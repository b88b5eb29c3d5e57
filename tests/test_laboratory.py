"""Real measurements: units, noise, tracks, solids, unknown numbers and ensembles, on exact flows."""

import tomllib

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from flows import VISCOSITY, VORTEX_CASE, beltrami_fields, errors, kovasznay, sampled, slot, thinned
from PIL import Image

import benard
from benard import InputError
from benard.observations.tracks import with_velocities
from benard.physics import fluids
from benard.problem.building import build_problem
from benard.runs.inputs import FitInput, in_model_inputs, read_inputs
from benard.units import parse_quantity

LAYER = {"x": ["0 mm", "80 mm"], "z": ["0 mm", "40 mm"], "periodic": ["x"]}
WATER = {
    "fluid": {"name": "water"},
    "domain": LAYER,
    "boundary": {"z_min": {"T": "41 degC"}, "z_max": {"T": "39 degC"}},
}
SMALL = {"training": {"memory": 1.01}}
RNG = np.random.default_rng(0)
PARTICLES = pd.DataFrame(
    RNG.random((300, 5)) * [9, 80, 40, 1, 1], columns=["t [s]", "x [mm]", "z [mm]", "u [mm/s]", "w [mm/s]"]
)


def fit(tmp_path, data, case, name="run", **options):
    return benard.fit(data, case, out=tmp_path / name, progress=False, **options)


def problem_of(data, case):
    inputs = in_model_inputs(*read_inputs(FitInput([data], case)))
    return build_problem(inputs.datasets, inputs.case)


@pytest.mark.parametrize(
    ("name", "celsius", "viscosity", "prandtl", "expansion"),
    [
        ("water", 20, 1.0034e-6, 7.008, 2.068e-4),
        ("water", 40, 6.579e-7, 4.341, 3.855e-4),
        ("air", 20, 1.5114e-5, 0.708, 3.42e-3),
    ],
)
def test_fluids_have_their_published_properties(name, celsius, viscosity, prandtl, expansion):
    properties = fluids.properties(name, celsius)
    ours = properties["viscosity"], properties["viscosity"] / properties["diffusivity"], properties["expansion"]
    assert ours == pytest.approx((viscosity, prandtl, expansion), rel=0.002 if name == "water" else 0.01)


@pytest.mark.parametrize(
    ("text", "unit", "value"),
    [
        ("2,5 MM", "m", 2.5e-3),
        ("68 °F", "degC", 20),
        ("1 mm²/s", "m^2/s", 1e-6),
        ("2e-4 /K", "1/K", 2e-4),
        ("1 kg m-3", "g/l", 1),
    ],
)
def test_quantities_as_people_write_them(text, unit, value):
    assert parse_quantity(text, unit, "it") == pytest.approx(value)


def test_other_units_and_a_clock_give_the_same_problem():
    other = pd.DataFrame(
        PARTICLES.to_numpy() * [1e3, 1e-3, 1e-3, 0.1, 0.1], columns=["t [ms]", "x [m]", "z [m]", "u [cm/s]", "w [cm/s]"]
    )
    other["t [ms]"] += 1.7e12
    kelvins = WATER | {"boundary": {"z_min": {"T": "314.15 K"}, "z_max": {"T": "312.15 K"}}}
    first, second = problem_of(PARTICLES, WATER), problem_of(other, kelvins)
    for ours, theirs in zip(first.splits, second.splits):
        np.testing.assert_allclose(ours.training.values, theirs.training.values, atol=1e-6)
        np.testing.assert_allclose(ours.training.points.columns, theirs.training.points.columns, atol=1e-6)
    np.testing.assert_allclose([term.size for term in first.terms], [term.size for term in second.terms], rtol=1e-3)


@pytest.mark.parametrize(
    ("data", "tables", "message"),
    [
        (PARTICLES.rename(columns={"x [mm]": "x"}), {}, "x states no unit.*--units"),
        (PARTICLES, {"domain": LAYER | {"z": [0, 40]}}, "domain.z = 40.0 needs a number and its unit"),
        (PARTICLES, {"boundary": {"z_min": {"T": "41"}}}, "needs a number and its unit"),
        (PARTICLES, {"boundary": {}}, "reference_temperature"),
        (PARTICLES, {"fluid": {"viscosity": "1 mm"}}, "fluid.viscosity has the unit 'mm'"),
        (PARTICLES, {"fluid": {"viscosity": "1e-6 m^2/s"}}, "needs diffusivity"),
        (PARTICLES, {"fluid": {"name": "water", "reference_temperature": "2 degC"}}, "expansion is not positive"),
        (PARTICLES, {"equation": {"Ra": 1e6}}, "Ra follows from the fluid"),
        (PARTICLES, {"solid": [{"x": ["1 m", "2 m"]}]}, "touches no fluid"),
        (PARTICLES, {"parameters": {"a": {"guess": 1.0}}}, "No equation or wall reads"),
        (
            PARTICLES,
            {"boundary": {"z_min": {"T": {"t": ["0 s", "5 s"], "values": ["300 K", "301 K"]}}}},
            "log that covers",
        ),
    ],
)
def test_what_is_missing_or_wrong_is_named(data, tables, message):
    with pytest.raises(InputError, match=message):
        problem_of(data, WATER | tables)


def test_a_plate_follows_its_log_on_the_datas_clock(tmp_path):
    (tmp_path / "plates.csv").write_text("time [s];Hot [K]\n1699999999;313,15\n1700000011;319,15\n")
    boundary = {"z_min": {"T": {"file": str(tmp_path / "plates.csv"), "column": "Hot"}}}
    data = PARTICLES.assign(**{"t [s]": 1.7e9 + np.linspace(0, 9, 300)})
    (wall,) = problem_of(data, WATER | {"boundary": boundary}).walls
    np.testing.assert_allclose(wall.target({"t": np.array([0.0, 9.0])}), [40.5, 45.0], rtol=1e-6)


def test_tracks_give_velocities_across_a_periodic_seam_and_are_held_out_whole():
    t, speed = np.meshgrid(np.arange(12) ** 1.2 / 20, np.linspace(1, 2, 200))
    places = {"x": (speed * t + t**3) % (2 * np.pi / 3), "y": speed + t**2 / 9}
    table = pd.DataFrame({"t": t.ravel(), "TrackID": speed.ravel()} | {k: v.ravel() for k, v in places.items()})
    table = table.sample(frac=1, random_state=0)
    domain = {"x": [0, 2 * np.pi / 3], "periodic": ["x"]}
    tracks = with_velocities(
        in_model_inputs(*read_inputs(FitInput([table], VORTEX_CASE))).datasets[0], {"x": 2 * np.pi / 3}
    )
    np.testing.assert_allclose(tracks["u"], tracks["track"] + 3 * tracks["t"] ** 2, atol=1e-9)
    np.testing.assert_allclose(tracks["v"], 2 * tracks["t"] / 9, atol=1e-9)
    case = {"equation": VORTEX_CASE["equation"] | {"dimensions": 2}, "domain": domain}
    u, v = problem_of(table, case).splits
    of_tracks = u.held_out[: u.in_whole_tracks]
    assert np.array_equal(of_tracks, v.held_out[: v.in_whole_tracks])
    assert np.unique(u.training.track_id[of_tracks], return_counts=True)[1].tolist() == [12] * 6
    assert 0 < len(u.held_out) - len(of_tracks) < len(of_tracks) / 2


@pytest.mark.slow
def test_wild_vectors_noise_and_stated_uncertainties(tmp_path):
    rng = np.random.default_rng(1)
    fields, case = kovasznay()[0].interp, kovasznay()[1]
    place = {axis: rng.uniform(*ends, 4000) for axis, ends in (("x", (-0.5, 1)), ("y", (-0.5, 0.5)))}
    exact = fields({axis: xr.DataArray(line, dims="point") for axis, line in place.items()}, "cubic")
    table = pd.DataFrame(place)
    for name in "uv":
        spread = float(exact[name].std()) * np.where(rng.random(4000) < 0.2, 0.3, 0.02)
        table[name] = exact[name] + spread * rng.standard_normal(4000) * np.where(rng.random(4000) < 0.03, 300, 1)
        table[f"sigma_{name}"] = spread
    table.loc[0, "u"] = 9999.0
    table.loc[table["x"].between(0.2, 0.3), ["u", "v"]] = 0.1
    tables = {"domain": {"x": [-0.5, 1], "y": [-0.5, 0.5]}, "mask": [{"x": [0.2, 0.3]}], "training": {"held_out": 0.1}}
    run = fit(tmp_path, table, case | tables, steps=250)
    assert errors(run, kovasznay()[0]).max() < 2.5
    assert run.summary["noise_pct"]["u"] == pytest.approx(2, rel=0.25)
    assert run.summary["wild_pct"]["u"] == pytest.approx(3, abs=2)


@pytest.mark.slow
def test_a_tilted_slot_of_a_real_fluid_in_its_own_units(tmp_path):
    """The upright slot, seen by a camera that lies on its side: gravity points along +x."""
    _, flow, _ = slot()
    height, delta, speed = 0.01, 2.0, (9.81 * 3e-3 * 2.0 * 0.01) ** 0.5
    viscosity = speed * height * (0.7 / 1000) ** 0.5
    turned = {"u": (-1e3 * speed * flow.w, "mm/s"), "v": (0 * flow.u, "mm/s"), "T": (293.15 + delta * flow["T"], "K")}
    data = xr.Dataset({name: (("y", "x"), a.values, {"units": unit}) for name, (a, unit) in turned.items()})
    data = data.assign_coords(
        y=("y", 10 * flow.x.values, {"units": "mm"}), x=("x", -10 * flow.z.values, {"units": "mm"})
    )
    fluid = {"viscosity": f"{1.2 * viscosity} Pa s", "diffusivity": f"{viscosity / 0.7} m^2/s", "expansion": "3e-3 1/K"}
    fluid |= {"density": "1.2 kg/m^3", "reference_temperature": "20 degC"}
    case = {"equation": {"steady": True, "dimensions": 2, "up": "-x"}, "fluid": fluid}
    run = fit(tmp_path, data, case, steps=200)
    predicted = benard.predict(run, {"x": ("x", [-0.009, -0.001], {"units": "m"}), "y": 0.0}, derivatives=True)
    assert (predicted["T"].units, predicted["p"].units, predicted["dT_dx"].units) == ("K", "Pa", "K/mm")
    np.testing.assert_allclose(predicted["T"], 293.15 + delta * 0.3 * np.array([0.9, 0.1]), atol=1e-3)
    np.testing.assert_allclose(predicted["dT_dx"], -0.3 * delta / 10, rtol=0.01)
    assert -np.diff(predicted["p"]) == pytest.approx(1.2 * speed**2 * 0.3 * (0.81 - 0.01) / 2, rel=0.01)
    assert run.summary["Pr"] == pytest.approx(0.7)
    assert run.summary["boussinesq"]["holds"]
    assert tomllib.loads((run.path / "case.toml").read_text())["fluid"] == fluid


def test_gravity_may_point_anywhere():
    flow = problem_of(PARTICLES, WATER | {"equation": {"up": [3, -4]}}).flow
    assert (flow.up, flow.up_vector) == ("z", pytest.approx({"x": 0.6, "z": -0.8}))


@pytest.mark.slow
def test_ra_and_a_walls_temperature_are_fitted_and_stored(tmp_path):
    _, flow, case = slot()
    flow = flow.sel(x=slice(-0.45, None))
    case["equation"]["Ra"] = {"guess": 5000.0}
    case["parameters"] = {"cold": {"guess": -0.25}}
    case["boundary"]["x_min"]["T"] = "0.3 * z + cold"
    run = fit(tmp_path, flow[["u", "w", "T"]], case | SMALL, steps=500)
    assert run.summary["parameters"] == pytest.approx({"Ra": 1000, "cold": -0.5}, rel=0.01)
    assert benard.Run(run.path / "model.npz").parameters == run.summary["parameters"]


def test_two_unknowns_that_enter_as_a_ratio_cannot_be_separated(tmp_path):
    @benard.equation
    def decay(f):
        return f.d("T", "x") + f["a"] / f["b"] * f["T"]

    data = sampled(lambda x: {"T": np.exp(-2 * x)}, x=np.linspace(0, 1, 60))
    case = {
        "equation": {"name": "custom", "dimensions": 1, "steady": True},
        "parameters": {name: {"guess": 1.0} for name in "ab"},
    }
    run = fit(tmp_path, data, case | {"training": {"width": 12, "depth": 2}}, steps=600, equations=[decay], model="mlp")
    assert run.parameters["a"] / run.parameters["b"] == pytest.approx(2, rel=0.02)
    assert "a and b cannot be separated" in benard.report(run).read_text()


def couette(x, z):
    """Between a turning cylinder of radius 0.3 and a vessel of radius 1 at rest, with heat conducted outward."""
    square = x**2 + z**2 + 1e-12
    turn = (1 / square - 1) / (1 / 0.09 - 1)
    return {"u": -z * turn, "w": x * turn, "T": np.log(square) / np.log(0.09)}


@pytest.mark.slow
def test_a_cylindrical_cell_with_an_obstacle_follows_from_its_walls_and_an_unknown_temperature(tmp_path):
    @benard.equation
    def conduction(f):
        return f.lap("T")

    flow = sampled(couette, x=np.linspace(-1, 1, 41), z=np.linspace(-1, 1, 41))
    inner = {"u": "-z", "w": "x", "dT_dn": -2 / (0.3 * np.log(0.09))}
    case = {
        "equation": {"name": "navier-stokes", "viscosity": 0.1, "steady": True},
        "domain": {"x": [-1, 1], "z": [-1, 1], "shape": "cylinder"},
        "boundary": {"side": {"velocity": 0, "T": {"guess": 0.3}}},
        "solid": [{"centre": {"x": 0, "z": 0}, "radius": 0.3, "wall": inner}],
    }
    seen = thinned(flow, "uwT", 0.3).where(flow.x**2 + flow.z**2 < 0.8)
    run = fit(tmp_path, seen, case | SMALL, steps=300, equations=[conduction])
    assert errors(run, flow).max() < 2
    assert run.parameters["T_side"] == pytest.approx(0, abs=0.01)
    predicted = benard.predict(run, {"x": np.linspace(-1, 1, 200), "z": np.linspace(-1, 1, 200)})
    assert float(predicted["u"].notnull().mean()) == pytest.approx(np.pi * 0.91 / 4, abs=0.01)
    assert abs(predicted["p"].mean()) < 0.02 * predicted["p"].std()


@pytest.mark.slow
def test_a_single_plane_in_a_slab_gives_the_gradient_across_it(tmp_path):
    line = np.linspace(0, 2, 14)
    plane = sampled(beltrami_fields, t=np.linspace(0, 1, 4), x=line, y=[1.0], z=line)
    case = {"equation": {"name": "navier-stokes", "viscosity": VISCOSITY}, "domain": {"y": [0.9, 1.1]}}
    run = fit(tmp_path, plane[["u", "v", "w"]], case, steps=100)
    assert errors(run, plane)[["u", "v", "w"]].max() < 1
    assert abs(benard.predict(run, plane, fields=["dv_dy"])["dv_dy"]).mean() < 0.02


def test_the_statistics_of_a_vortex_are_exact_and_it_exports(vortex_run, tmp_path):
    summary, mean_decay = vortex_run.summary, (1 - np.exp(-8 * VISCOSITY)) / (8 * VISCOSITY)
    assert summary["dissipation"] == pytest.approx(VISCOSITY * mean_decay, rel=0.005)
    assert summary["Re"] == pytest.approx((0.25 + mean_decay / 2) ** 0.5 * np.pi / VISCOSITY, rel=0.005)
    assert summary["spectra"]["v"][0] * summary["spectra"]["wavenumber"][0] == pytest.approx(mean_decay / 4, rel=0.01)
    np.testing.assert_allclose(summary["profiles"]["u_mean"], 0.5, atol=2e-3)
    benard.export(vortex_run, tmp_path / "a.nc", times=3, points=40)
    exported = xr.load_dataset(tmp_path / "a.nc").isel(t=0)
    assert abs(exported["Q"] + (np.cos(2 * exported.x) + np.cos(2 * exported.y)) / 2).mean() < 0.01
    assert (exported["t"].axis, exported["u"].dims) == ("T", ("y", "x"))
    benard.export(vortex_run, tmp_path / "a.gif", times=3, points=20)
    assert Image.open(tmp_path / "a.gif").n_frames == 3


@pytest.mark.slow
def test_an_ensemble_gives_bands_that_cover_the_truth_and_resumes(tmp_path):
    flow, case = kovasznay()
    noisy = flow[["u", "v"]].map(
        lambda a: a + 0.05 * float(a.std()) * np.random.default_rng(int(1e3 * a.max())).standard_normal(a.shape)
    )
    run = fit(tmp_path, noisy, case, steps=100, ensemble=3)
    predicted = benard.predict(run.path / "model.npz", flow)
    assert 0.8 < float((abs(predicted["u"] - flow["u"]) < 2 * predicted["u_std"]).mean()) <= 1
    assert predicted["u_std"].mean() < 0.1 * flow["u"].std()
    assert 0 < run.summary["std"]["Re"] < 0.02 * run.summary["Re"]
    assert f"± {run.summary['std']['Re']:.2g}" in benard.report(run).read_text()
    (run.path / "members" / "3" / "summary.json").unlink()
    again = benard.fit(noisy, out=run.path, resume=True, progress=False)
    xr.testing.assert_equal(benard.predict(again, flow), predicted)
