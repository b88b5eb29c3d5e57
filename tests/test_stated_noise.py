"""The noise under [data] reaches the problem as a standard deviation in model units, in every kind of fit."""

import numpy as np
import pytest
from flows import sampled

import benard
from benard.observations.coordinates import aligned, locate
from benard.runs import single

LINE = np.linspace(0, 1, 9)
FLOW = sampled(lambda t, x, z: {"u": x + t, "w": -z, "T": 70 + x * z, "p": x * t}, t=LINE, x=LINE, z=LINE)
UNITS = {"time": "s", "length": "mm", "velocity": "mm/s", "temperature": "degF", "pressure": "Pa"}
PLAIN = {"equation": {"Ra": 1e4, "Pr": 1.0, "scaling": "freefall", "dimensions": 2}}
WATER = {"equation": {"dimensions": 2}, "fluid": {"name": "water", "density": "1000 kg/m^3"}, "data": {"units": UNITS}}


class Reached(Exception):
    """Carries the datasets out of a fit, before it takes a step."""


@pytest.fixture
def datasets_of(tmp_path, monkeypatch):
    def stop(datasets, *_):
        raise Reached(list(datasets))

    def datasets_of(data, case, noise, **options):
        case = case | {"data": case.get("data", {}) | {"noise": noise}}
        with pytest.raises(Reached) as reached:
            benard.fit(data, case, out=tmp_path / "run", steps=1, progress=False, **options)
        return reached.value.args[0]

    monkeypatch.setattr(single, "build_problem", stop)
    return datasets_of


@pytest.mark.parametrize("training", [{}, {"ensemble": 3}, {"tiles": {"t": 2}}, {"tolerance": "1%"}], ids=str)
def test_quantities_arrive_in_model_units_and_take_no_memory(datasets_of, training):
    noise = {"velocity": "0.1 mm/s", "w": "0.3 cm/s", "T": "0.02 degC", "p": "2 Pa"}
    (data,) = datasets_of(FLOW.where(FLOW.x != FLOW.z), WATER | {"training": training}, noise)
    assert "v_std" not in data
    for name, expected in {"u": 1e-4, "w": 3e-3, "T": 0.02, "p": 2e-3}.items():
        deviations = aligned(data[f"{name}_std"], *locate(data, "txz"))
        np.testing.assert_allclose(deviations, expected)
        assert not any(deviations.strides)


def test_a_dataset_keeps_its_own_deviations_and_gets_none_for_a_field_that_it_lacks(datasets_of):
    own, other = datasets_of([FLOW[["u"]].assign(u_std=0 * FLOW.u + 7), FLOW[["u", "T"]]], PLAIN, {"u": 0.1, "T": 2})
    assert (own.u_std == 7).all() and "T_std" not in own
    assert (other.u_std == 0.1).all() and (other.T_std == 2).all()


def test_each_of_several_ra_gets_the_noise_of_the_fields_that_it_holds(datasets_of):
    case = {"equation": PLAIN["equation"] | {"Ra": {"range": [1e4, 1e5]}}}
    (data,) = datasets_of([FLOW[["T"]].assign_attrs(Ra=1e4), FLOW.assign_attrs(Ra=1e5)], case, {"u": 0.1, "T": 0.2})
    assert (data.T_std == 0.2).all()


def test_an_appended_window_takes_its_own_noise(datasets_of, tmp_path):
    case = WATER | {"data": {"units": UNITS, "noise": {"u": "1 mm/s"}}}
    run = benard.fit(FLOW, case, out=tmp_path / "run", tolerance="1%", progress=False)
    assert run.fitted.normalization.fields == ("u", "w", "p", "T")
    assert not list(run.path.glob("*.nc"))
    later = FLOW.where(FLOW.x != FLOW.z).assign_coords(t=LINE + 1.125)
    for data in datasets_of(later, WATER, {"u": "2 mm/s"}, append=True):
        np.testing.assert_allclose(data.u_std, 2e-3)


TRACKS = sampled(lambda t, particle: {"x": particle / 9 + t, "z": particle / 7 + 0 * t}, t=LINE, particle=range(5))


@pytest.mark.parametrize(
    ("data", "case", "noise", "message"),
    [
        (FLOW, PLAIN, {"velocty": 0.1}, "'velocty', which is no observed field. Did you mean 'velocity'"),
        (FLOW, PLAIN, {"t": 0.1}, "Did you mean 'T'"),
        (FLOW[["T"]], PLAIN, {"velocity": 0.1}, "no observed field. Choose from: T"),
        (FLOW.assign(dye=FLOW.u), PLAIN, {"dye": 0.1}, "no observed field"),
        (FLOW, PLAIN, {"u": 0}, "not positive"),
        (FLOW, PLAIN, {"u": float("nan")}, "data.noise.u"),
        (FLOW, PLAIN, {"u": "0.1 mm/s"}, r"add a \[fluid\] table"),
        (FLOW, WATER, {"T": "-0.1 degC"}, "not positive"),
        (FLOW, WATER, {"u": 0.1}, "needs a number and its unit"),
        (FLOW, WATER, {"velocity": "0.1 mm"}, "data.noise.velocity has the unit 'mm'"),
        (TRACKS, PLAIN, {"velocity": 0.1}, "tracks hold only positions"),
        ([TRACKS, FLOW], PLAIN, {"u": 0.1}, "tracks hold only positions"),
    ],
)
def test_a_wrong_noise_is_refused_before_anything_is_written(datasets_of, tmp_path, data, case, noise, message):
    with pytest.raises(benard.InputError, match=message):
        datasets_of(data, case, noise)
    assert not (tmp_path / "run").exists()
