"""The statistical model: the prior's modes and spectrum, the traces, and the variances that fits estimate."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from flows import (
    VISCOSITY,
    VORTEX_CASE,
    beltrami_fields,
    errors,
    kovasznay,
    sampled,
    slot,
    thinned,
    vortex,
    vortex_fields,
)
from splines import random_spline

import benard
from benard.config.case import load_case
from benard.models.basis import Basis
from benard.physics.equation import Equation
from benard.physics.record import Fields
from benard.problem.boundary_layers import BoundaryLayers, expected_field
from benard.problem.building import build_problem
from benard.solvers.noise import _Misfits, _source_noise
from benard.solvers.variances.model import Variances
from benard.solvers.variances.modes import FieldModes, _beam_modes, _recurrent_modes, prior_modes
from benard.solvers.variances.spectrum import ModeSample, Spectrum
from benard.solvers.variances.waves import Waves, response

NO_WALLS = BoundaryLayers((), 1.0)


def test_periodic_modes_are_orthonormal_and_have_the_wavenumbers_of_sines():
    basis = Basis(np.linspace(-1, 1, 41), periodic=True)
    modes = _beam_modes(basis, NO_WALLS)
    np.testing.assert_allclose(modes.analysis.T @ modes.analysis, basis.mass, atol=1e-12)
    np.testing.assert_allclose(modes.wavenumbers[5:15], np.pi * np.repeat(np.arange(3, 8), 2), rtol=0.01)


def test_the_prior_is_alike_along_all_axes_of_a_box_with_unequal_sides():
    lines = {name: np.linspace(0, side, 8) for name, side in zip("txyz", (1, 1, 2, 4))}
    case = load_case({"equation": {"name": "navier-stokes", "viscosity": VISCOSITY}})
    problem = build_problem([sampled(beltrami_fields, **lines)[["u", "v", "w"]]], case)
    bases = (Basis(np.linspace(-1, 1, 12)),) * 4
    model = random_spline(problem)
    model = replace(model, bases=dict.fromkeys("uvwp", bases), coefficients=dict.fromkeys("uvwp", np.zeros([16] * 4)))
    wavenumbers = prior_modes(problem, model, recurrent=False)["u"].wavenumbers.reshape(16, 16, 16)
    # The same mode is twice as long in an axis of twice the length.
    np.testing.assert_allclose(wavenumbers[:, 0, 0], 2 * wavenumbers[0, :, 0])
    np.testing.assert_allclose(wavenumbers[:, 0, 0], 4 * wavenumbers[0, 0, :])


def test_the_first_modes_in_time_span_a_periodic_signal_up_to_its_ends():
    basis, times = Basis(np.linspace(-1, 1, 40)), np.linspace(-1, 1, 200)
    smooth = _beam_modes(basis, NO_WALLS)
    signals = np.linalg.lstsq(basis.matrix(times), np.stack([np.sin(17 * times), np.cos(17 * times)], 1))[0]
    in_space = replace(smooth, analysis=np.eye(2))
    field = FieldModes([smooth, in_space], smooth.wavenumbers, np.zeros(2), signals.astype(np.float32))
    energies = [np.sum((modes.analysis @ signals) ** 2, 1) for modes in (_recurrent_modes(basis, [field]), smooth)]
    assert energies[0][:4].sum() > 0.9999 * energies[0].sum()
    assert np.sort(energies[1])[-4:].sum() < 0.99 * energies[1].sum()


@pytest.mark.parametrize("seed", range(3))
def test_a_spectrum_is_recovered_from_one_random_field(seed):
    rng, frequencies, wavenumbers = np.random.default_rng(seed), np.linspace(0, 6, 40), np.linspace(0, 6, 500)
    precision = 100 * (1 + frequencies[:, None] ** 2 + 0.1 * wavenumbers**6)
    axes = [replace(_beam_modes(Basis(np.linspace(-1, 1, 3)), NO_WALLS), analysis=np.eye(n)) for n in precision.shape]
    amplitudes = (rng.standard_normal(precision.shape) / precision**0.5).astype(np.float32)
    modes, ones = FieldModes(axes, frequencies, wavenumbers, amplitudes), np.ones(precision.size)
    spectrum = Spectrum.weak(modes, 1e6)
    for _ in range(4):
        spectrum = spectrum.refitted([(modes, ModeSample(np.arange(precision.size), ones, ones, ones))], 1e9)
    assert np.abs(np.log(spectrum.table(modes) / precision)).mean() < 0.05


def test_the_degrees_of_freedom_are_the_expected_losses_of_a_gaussian_model():
    rng, symbol, prior, data = (
        np.random.default_rng(0),
        np.array([[2.0, -1.0]]),
        np.array([1.0, 0.3]),
        np.array([5.0, 0]),
    )
    result = response(Waves((), (), (), np.ones(1)), {"equation": symbol + 0j}, prior[None], data[None])
    without_data = symbol.T @ symbol + np.diag(prior)
    truths = rng.multivariate_normal([0, 0], np.linalg.inv(without_data), 200_000)
    observed = truths + rng.standard_normal(truths.shape) / data[0] ** 0.5
    fits = np.linalg.solve(without_data + np.diag(data), (data * observed).T).T
    assert result.freedom["equation"] == pytest.approx(np.mean((fits @ symbol.T) ** 2), rel=0.02)
    np.testing.assert_allclose(result.held_by_prior[0], prior * np.mean(fits**2, 0), rtol=0.02)
    assert result.freedom["equation"] + result.held_by_prior.sum() == pytest.approx(result.total_freedom)


def typed_in_convection(viscosity, diffusivity, buoyancy=0.8, reference=0.25):
    def momentum(axis, name):
        def residual(f):
            force = buoyancy * (f["T"] - reference) if axis == "z" else 0
            return 3 * (f.material(name) + f.d("p", axis) - viscosity * f.lap(name) - force)

        return Equation(f"along_{axis}", residual)

    heat = Equation("energy", lambda f: f.material("T") - diffusivity * (f.d("T", "x", "x") + f.d("T", "z", "z")))
    return [momentum("x", "u"), momentum("z", "w"), Equation("mass", Fields.divergence), heat]


def test_typed_in_equations_are_understood_as_a_flow():
    _, grid, case = slot()
    case = load_case(case | {"equation": {"name": "custom", "steady": True}})
    problem = build_problem([grid[["w"]]], case, typed_in_convection(0.02, 0.03))
    (temperature,) = problem.flow.scalars
    assert (problem.flow.viscosity.value, temperature.diffusivity.value) == pytest.approx((0.02, 0.03))
    assert (temperature.buoyancy.value, temperature.reference) == pytest.approx((0.8, 0.25))
    assert [potential.satisfies for potential in problem.potentials] == ["mass", "along_z"]
    assert build_problem([grid[["w"]]], case, typed_in_convection(0.02, 0.03)[1:]).flow is None


@pytest.mark.parametrize(
    ("side", "bounded"), [({"dT_dn": 0.0}, True), ({"dT_dn": 1.0}, False), ({"T": {"guess": 0}}, False)]
)
def test_the_temperature_is_bounded_only_if_no_wall_can_take_it_further(side, bounded):
    _, grid, case = slot()
    case["boundary"] = {"z_min": {"T": 0.5}, "z_max": {"T": -0.5}, "x_min": side}
    bounds = [term for term in build_problem([grid[["w"]]], load_case(case)).terms if term.is_bound]
    assert len(bounds) == bounded
    for term in bounds:
        excess = term.residual(Fields(lambda _: np.array([-0.75, 0.1, 0.5, 1.0]), {}))
        np.testing.assert_allclose(excess, [-0.25, 0, 0, 0.5])


def test_the_prior_expects_layers_at_walls_of_known_temperature_that_thin_with_the_diffusivity():
    def expected_temperature(Ra):
        _, grid, case = slot()
        case["equation"]["Ra"] = Ra
        case["boundary"] = {"z_min": {"T": 3.0}, "z_max": {"T": 1.0}, "x_min": {"T": {"guess": 2.0}}}
        problem = build_problem([100 * grid[["w"]]], load_case(case))
        lines, scale = [np.zeros(1), np.array([-1, -0.99, 0, 1])], problem.normalization.scales["T"]
        assert not expected_field(problem, "w", lines).any()
        return scale.offset + scale.size * expected_field(problem, "T", lines).ravel()

    thick, thin = expected_temperature(1e4), expected_temperature(16e4)
    np.testing.assert_allclose(thick[[0, 2, 3]], [3, 2, 1], atol=1e-5)
    # A sixteen times higher Ra quarters the diffusivity, and so halves the thickness.
    assert np.log(thin[1] - 2) == pytest.approx(2 * np.log(thick[1] - 2), rel=1e-3)


def test_finer_knots_expect_less_noise_but_never_less_than_is_stated():
    problem = build_problem([noisy_cloud(500, 0.0, 0).assign(u_std=0.05).to_xarray()], load_case(VORTEX_CASE))
    coarse = Variances.first(problem, prior_modes(problem, random_spline(problem), recurrent=False))
    fine = coarse.refined(problem, 100.0)
    assert fine.noise == pytest.approx((problem.splits[0].training.stated_noise, coarse.noise[1] / 10))
    assert fine.equation_weights["momentum_x"] == pytest.approx(100 * coarse.equation_weights["momentum_x"])


def test_one_wild_held_out_value_does_not_set_the_noise():
    sizes = np.abs(np.random.default_rng(0).normal(0, 0.01, 400))
    noise = _source_noise(_Misfits(sizes[:200], sizes[:0], np.r_[sizes[200:], 1.0]), outlier_threshold=30.0)
    assert noise.mean_square**0.5 == pytest.approx(0.01, rel=0.1)


def noisy_cloud(count, noise, seed):
    rng = np.random.default_rng(seed)
    places = {"t": rng.integers(11, size=count) / 5, "x": rng.uniform(0, 6.28, count), "y": rng.uniform(0, 3.14, count)}
    exact = vortex_fields(**places)
    return pd.DataFrame(places | {name: exact[name] + noise * rng.standard_normal(count) for name in "uv"})


@pytest.mark.slow
def test_each_source_gets_its_own_noise_and_a_poor_one_does_no_harm(tmp_path):
    good, poor = noisy_cloud(6000, 0.002, 0), noisy_cloud(6000, 0.09, 1).to_xarray().rename(index="probe")
    run = benard.fit([good, poor], VORTEX_CASE, out=tmp_path, steps=300, progress=False)
    noise = run.summary["statistical_model"]["noise"]
    assert [row["estimated"] for row in noise] == pytest.approx([0.002, 0.002, 0.09, 0.09], rel=0.2)
    assert errors(run, vortex())[["u", "v"]].max() < 0.15


@pytest.mark.slow
def test_more_data_carry_more_weight(tmp_path):
    runs = [
        benard.fit(noisy_cloud(count, 0.05, 0), VORTEX_CASE, out=tmp_path / str(count), steps=250, progress=False)
        for count in (1000, 16_000)
    ]
    few, many = (errors(run, vortex())["u"] for run in runs)
    assert many < few / 2


@pytest.mark.slow
def test_a_field_that_breaks_the_equations_is_interpolated_and_the_verdict_says_so(tmp_path):
    flow, case = kovasznay()
    wrong = flow.assign(u=flow.u + np.sin(5 * flow.x) * np.cos(7 * flow.y), v=flow.v + np.cos(6 * flow.x + 4 * flow.y))
    seen = wrong[["u", "v"]].where(np.random.default_rng(0).random(wrong.u.shape) < 0.6)
    run = benard.fit(seen, case, out=tmp_path, steps=500, progress=False)
    assert errors(run, wrong[["u", "v"]]).max() < 2
    assert run.summary["verdict"] == "doubtful"
    assert "statistical interpolation" in " ".join(run.summary["reasons"])


@pytest.mark.slow
@pytest.mark.parametrize("steps", [150, 1500])
def test_the_pressure_is_right_at_both_ends_of_a_short_record(tmp_path, steps):
    flow = sampled(vortex_fields, t=0.2 * np.arange(6), x=np.linspace(0, 3, 16), y=np.linspace(0, 3, 16))
    case = {"equation": VORTEX_CASE["equation"] | {"dimensions": 2}}
    run = benard.fit(flow[["u", "v"]], case, out=tmp_path, steps=steps, progress=False)
    misses = (benard.predict(run, flow).p - flow.p).std(["x", "y"]) / flow.p.std()
    assert misses.max() < 0.005


@pytest.mark.slow
def test_typed_in_convection_gives_the_velocity_from_the_temperature(tmp_path):
    _, flow, case = slot()
    viscosity, diffusivity = (0.7 / 1000) ** 0.5, (0.7 * 1000) ** -0.5
    equations = typed_in_convection(viscosity, diffusivity, buoyancy=1.0, reference=0.0)
    case |= {"equation": {"name": "custom", "steady": True}}
    run = benard.fit(thinned(flow, "T", 0.2), case, out=tmp_path, equations=equations, steps=4000, progress=False)
    assert errors(run, flow[["w", "T"]]).max() < 0.5
