"""Mistakes in the data or the case are named, and right data raise no alarm."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from flows import VISCOSITY, VORTEX_CASE, beltrami_fields, sampled, slot, thinned, vortex

import benard
from benard.config.case import load_case
from benard.diagnostics.coefficients import wrong_coefficient
from benard.diagnostics.mistakes import mistakes_in_fit
from benard.diagnostics.summary import FlowStatistics, NusseltNumbers
from benard.models.spline import Spline
from benard.models.tensor import transform
from benard.problem.reconstruction import build_reconstruction
from benard.solvers.spline import resolution
from benard.solvers.validation import GridValidator

OPEN_CASE = {"equation": {"name": "navier-stokes", "viscosity": VISCOSITY, "dimensions": 2}}


def eddies(times=(0.0, 0.1, 0.2, 0.3), seed=0, noise=0.0, drift=1.0):
    """A random flow without divergence, which drifts along x."""
    rng = np.random.default_rng(seed)
    waves = [(*rng.normal(0, 5, 2), rng.uniform(0, 7)) for _ in range(12)]

    def fields(t, x, y):
        phases = [(k, m, np.cos(k * (x - drift * t) + m * y + phase)) for k, m, phase in waves]
        return {"u": sum(m * wave for _, m, wave in phases), "v": sum(-k * wave for k, _, wave in phases)}

    flow = sampled(fields, t=np.array(times), x=np.linspace(0, 2, 48), y=np.linspace(0, 1, 24))
    return flow.map(lambda values: values + noise * float(values.std()) * rng.standard_normal(values.shape))


def mistakes(data, case=None):
    return [note for note in benard.inspect(data, case).attrs["notes"] if "no unit is stated" not in note]


def refusal(data, case, tmp_path):
    with pytest.raises(benard.InputError) as error:
        benard.fit(data, case, out=tmp_path / "run", steps=2, progress=False)
    assert not list(tmp_path.glob("run/*.npz"))
    return str(error.value)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("share", [1.0, 0.3])
def test_noisy_data_are_passed_as_they_are_and_refused_with_a_flipped_sign(seed, share):
    flow = thinned(eddies(np.arange(4) / 50, seed, noise=0.05), "uv", share, seed)
    assert mistakes(flow) == []
    (named,) = mistakes(flow.assign(v=-flow.v))
    assert named.startswith("v has the opposite sign to y")


def test_pure_noise_and_a_flow_across_the_sheet_have_no_better_orientation():
    line = np.linspace(0, 3, 24)
    sheet = sampled(beltrami_fields, t=[0.0, 0.1], x=line, y=line, z=[0.3]).squeeze("z", drop=True)
    spreading = sheet[["u", "v"]].assign(u=sheet.u + np.sin(sheet.x + sheet.y), v=sheet.v + np.sin(2 * sheet.y))
    assert mistakes(spreading) == mistakes(eddies((0.0, 0.01), noise=100)) == []


def test_swapped_components_stop_a_fit_unless_it_is_told_to_go_on(tmp_path):
    swapped = eddies().rename(u="v", v="u")
    assert "The axes are swapped, so that v points along x and u points along y" in refusal(
        swapped, OPEN_CASE, tmp_path
    )
    case = OPEN_CASE | {"training": {"stop_on_mistakes": False}}
    summary = benard.fit(swapped, case, out=tmp_path / "run", steps=2, progress=False).summary
    assert summary["reasons"][0].startswith("The axes are swapped")
    assert set(summary["verdict_by_field"].values()) == {"doubtful"}


@pytest.mark.parametrize("name", "uvw")
def test_the_flipped_one_of_three_components_is_named_in_a_cloud(name):
    x, y, z = np.random.default_rng(0).uniform(0, 3, (3, 3000))
    cloud = pd.DataFrame({"t": 0.0, "x": x, "y": y, "z": z})
    cloud = cloud.assign(u=np.sin(x) * np.cos(y), v=np.sin(y) * (np.cos(z) - np.cos(x)), w=-np.cos(y) * np.sin(z))
    assert mistakes(cloud) == []
    assert mistakes(cloud.assign(**{name: -cloud[name]}))[0].startswith(f"{name} has the opposite sign")


def test_a_patch_of_zeros_is_placed_and_a_mask_or_a_solid_mends_it(tmp_path):
    flow = eddies()
    flow = flow.where((abs(flow.x - 1) > 0.2) | (abs(flow.y - 0.5) > 0.2), 0.0)
    assert "exactly zero in a patch (x from 0.8085 to 1.191, y from 0.3043 to 0.6957)" in refusal(
        flow, OPEN_CASE, tmp_path
    )
    block = {"x": [0.79, 1.21], "y": [0.29, 0.71]}
    assert mistakes(flow, OPEN_CASE | {"mask": [block]}) == []
    assert mistakes(flow, OPEN_CASE | {"solid": [block | {"wall": {"velocity": 0.0}}]}) == []


def test_zeros_on_walls_and_fluid_that_starts_from_rest_are_no_mask():
    flow = eddies(np.arange(8) / 100)
    walled = flow.where((flow.x > 0) & (flow.x < 2) & (flow.y > 0) & (flow.y < 1), 0.0)
    starting = flow.where((flow.t > 0.02) | (flow.x < 1), 0.0)
    assert not any("zero" in note for data in (walled, starting) for note in mistakes(data))


def test_frames_are_too_far_apart_only_if_the_flow_changes():
    times = 3.0 * np.arange(6)
    assert mistakes(eddies(times))[0].startswith("The frames are too far apart")
    assert mistakes(eddies(times, noise=0.2, drift=0.0)) == []


def test_a_logger_needs_positions_and_the_clock_of_the_frames(tmp_path):
    log = tmp_path / "logger.csv"
    log.write_text("Timestamp,T1,T2\n2026-03-02 10:00:00,20.1,20.4\n2026-03-02 10:00:01,20.2,20.4\n")
    message = refusal([eddies(), log], OPEN_CASE, tmp_path)
    assert "(T1, T2) need positions" in message and "clocks do not overlap" in message
    assert [note[:12] for note in mistakes([eddies(), log])] == ["The channels", "The clocks d"]


def test_records_may_follow_on_and_a_first_snapshot_may_come_earlier():
    flow = eddies(np.arange(8) / 100)
    early, late = flow.isel(t=slice(4)), flow.isel(t=slice(4, None))
    assert mistakes([early, late]) == mistakes([late, early.u.isel(t=[3]).to_dataset(name="T")]) == []
    assert "clocks do not overlap" in mistakes([late, early.u.to_dataset(name="T")])[0]


def test_a_temperature_in_another_scale_than_its_walls_is_named(tmp_path):
    _, flow, case = slot()
    case = case | {"boundary": {face: case["boundary"][face] for face in ("x_min", "x_max")}}
    wild = flow["T"].where(np.random.default_rng(0).random(flow["T"].shape) > 0.03, 9.0)
    assert not any("range" in note for note in mistakes(flow.assign(T=wild), case))
    assert mistakes(flow.assign(T=flow["T"] + 0.5), case)[0].startswith(
        "T lies outside its walls' range of -0.5 to 0.8"
    )
    assert "outside its walls' range" in refusal(flow.assign(T=flow["T"] + 273), case, tmp_path)


def interpolated(flow, case):
    """A problem, and the spline that a fit comes to if it follows the data whatever the equations say."""
    problem = build_reconstruction([flow.copy(deep=True)], load_case(case | {"training": {"held_out": 0}}))
    bases = resolution.bases_for(problem, resolution.initial_knot_densities(problem), 1.0)
    coefficients = {}
    for observation in (split.training for split in problem.splits):
        lines = zip(bases[observation.field], observation.points.columns)
        least_squares = [np.linalg.pinv(basis.matrix(line)) for basis, line in lines]
        coefficients[observation.field] = transform(observation.values, least_squares).astype(np.float32)
    return problem, Spline(problem.normalization, bases, coefficients)


def with_equation(case, **keys):
    return case | {"equation": case["equation"] | keys}


@pytest.mark.parametrize(
    ("time_factor", "viscosity", "named"),
    [
        (1000, VISCOSITY, "The times are about 1,000 times too long"),
        (1 / 60, VISCOSITY, "The times are about 60 times too short"),
        (-1, VISCOSITY, "The flow runs backwards"),
        (1, 10 * VISCOSITY, "The viscosity is about 10 times too high"),
    ],
)
def test_the_factor_that_fits_a_vortex_is_named(time_factor, viscosity, named):
    flow = vortex().assign_coords(t=lambda own: time_factor * own.t).sortby("t")
    assert wrong_coefficient(*interpolated(flow, with_equation(VORTEX_CASE, viscosity=viscosity))).startswith(named)


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"Ra": 1e5}, "Ra is about 100 times too high"),
        ({"scaling": "thermal"}, "The data are in the other scaling"),
        ({"up": "x"}, 'Gravity points the wrong way. Set up = "z"'),
        ({"up": "-z"}, 'Gravity points the wrong way. Set up = "z"'),
    ],
)
def test_a_wrong_number_of_convection_is_named(keys, named):
    _, flow, case = slot(Pr=5.0)
    assert wrong_coefficient(*interpolated(flow, with_equation(case, **keys))).startswith(named)


def test_nothing_is_named_in_right_cases():
    assert wrong_coefficient(*interpolated(vortex(), VORTEX_CASE)) is None
    assert wrong_coefficient(*interpolated(*slot(Pr=5.0)[1:])) is None


def test_residuals_and_misfits_far_above_their_variances_are_named():
    problem, model = interpolated(*slot()[1:])
    validation = GridValidator(problem).validate(model)
    residuals, statistics = dict.fromkeys(problem.term_names, 0.0), FlowStatistics()

    def named(problem=problem, validation=validation, statistics=statistics, **changes):
        return [doubt.text for doubt in mistakes_in_fit(problem, model, validation, residuals | changes, statistics)]

    assert named() == []
    assert named(x_min_T=0.4)[0].startswith("The condition x_min_T is off by 40%")
    assert "Gravity points across it" in named(continuity=0.9)[0]
    uphill = FlowStatistics(Nu=NusseltNumbers(hot_plate=3, cold_plate=3, volume=-2))
    assert named(statistics=uphill)[0].startswith("The Nusselt number is negative (-2)")

    precise = tuple(replace(own, training=replace(own.training, stated_noise=0.01)) for own in problem.splits)
    noise = validation.noise["T"]
    noisy = replace(noise, by_source={0: noise.by_source[0]._replace(level=0.1)})
    (text,) = named(replace(problem, splits=precise), replace(validation, noise=validation.noise | {"T": noisy}))
    assert text.startswith("The misfit of T in source 1 is 10 times its stated noise")


@pytest.mark.slow
def test_a_fit_of_times_in_milliseconds_names_them_first_and_does_not_ask_for_more_time(tmp_path):
    flow = thinned(vortex(), "uv", 0.3).assign_coords(t=lambda own: 1000 * own.t)
    summary = benard.fit(flow, VORTEX_CASE, out=tmp_path / "run", steps=120, progress=False).summary
    assert summary["verdict"] == "doubtful"
    assert summary["reasons"][0].startswith("The times are about") and "too long" in summary["reasons"][0]
    assert not any("more time" in reason for reason in summary["reasons"])
