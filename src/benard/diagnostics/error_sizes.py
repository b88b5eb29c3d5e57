"""How large each field's error is, and what it comes from.

    error^2 = posterior^2 + convergence^2 + resolution^2

The posterior takes an equation's error as random. What the knots or the data do not resolve is not: it follows the
flow, and passes into a field that is inferred through that equation. All sizes here are RMS values over the region
that the data cover, against the fitted field's spread there. The factors were fitted to the tuning half of
`benchmarks/calibration.py`.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from benard.diagnostics.coverage import CoveredRegion, inferred_share
from benard.diagnostics.residuals import relative_residuals
from benard.physics.fields import PRESSURE, TIME, spatial, velocity_along
from benard.problem.reconstruction import Reconstruction
from benard.solvers.evidence import Change, rms
from benard.solvers.noise import Noise
from benard.solvers.validation import Validation

PARTS = ("posterior", "convergence", "resolution")

MEASURED_CONVERGENCE, INFERRED_CONVERGENCE = 0.47, 0.77
"""The share of a field's remaining change that would bring it closer to the truth."""

PER_EXCESS_MISFIT = 0.58
"""A measured field's error of resolution, against its held-out misfit without the noise."""

PER_MISFIT = 0.55
"""What is not resolved passes for noise. So this share of the whole misfit is added, or of the relative residual of
the field's own equation if that is less."""

MOST_PER_MISFIT = 1.3
"""The held-out misfit bounds a measured field's whole error."""

ERROR_PER_RESIDUAL = 2.0
"""The error of a field that is inferred through an equation, against that equation's relative residual."""

SCALAR_ERROR_PER_ROOT = 1.1
"""The same for a scalar that only its buoyancy shows, against the root of momentum's relative residual."""

USUAL_SNAPSHOTS, MOST_SNAPSHOTS = 12, 100
"""Those two hold for the first number of snapshots. They fall with its root, up to the second."""

PRESSURE_OWN, PRESSURE_INERTIA = 0.28, 1.65
PRESSURE_BUOYANCY = {2: 0.08, 3: 0.08}
"""A pressure's error against its own posterior and remaining change, against speed * the velocity's error, and by the
number of dimensions against buoyancy * height * a scalar's error."""


def error_parts(
    problem: Reconstruction,
    validation: Validation,
    region: CoveredRegion,
    samples: Sequence[Change],
    solved: Mapping[str, np.ndarray],
) -> dict[str, np.ndarray]:
    """The three `PARTS` of each output's error. `solved` holds the sizes of its samples and of its remaining change."""
    residuals, parts = relative_residuals(problem, validation), {}
    of_equations = _errors_through_equations(problem, residuals)
    shares = {name: inferred_share(problem, name) for name in solved}
    if (unreached := min(shares.values())) > 0.5:  # Small residuals prove nothing where no field has any data.
        of_equations = {name: max(error, unreached) for name, error in of_equations.items()}
    for name, (posterior, remaining) in solved.items():
        share = shares[name]
        parts[name] = np.array([posterior, INFERRED_CONVERGENCE * remaining, of_equations.get(name, 0.0)])
        if share < 1:
            # Held-out values lie among the others. In the gaps between the data, the error grows as the samples do.
            growth = max(posterior / (region.at_held_out(name, samples) or np.inf), 1)
            noise, residual = validation.noise[name], _residual(residuals, _own_equations(problem, name))
            measured = _measured_error(posterior, remaining, noise, growth / region.spreads[name], residual)
            parts[name] = np.sqrt(share**2 * parts[name] ** 2 + (1 - share**2) * measured**2)
    if problem.flow and (share := shares[PRESSURE]):
        inferred = np.hypot(_pressure_error(problem, region, parts), PRESSURE_OWN * np.r_[solved[PRESSURE], 0])
        parts[PRESSURE] = inferred if share == 1 else np.minimum(inferred, parts[PRESSURE])
    return parts


def _measured_error(posterior: float, remaining: float, noise: Noise, factor: float, residual: float) -> np.ndarray:
    """`factor` takes a misfit to the relative error that it stands for."""
    misfit, level = factor * noise.mean_square**0.5, factor * noise.of_all_sources.level
    by_chance = 1 + 1 / max(noise.of_all_sources.single_values, 1) ** 0.5  # Few values can exceed the noise by this.
    excess = max(misfit**2 - by_chance * level**2, 0) ** 0.5
    resolution = np.hypot(PER_EXCESS_MISFIT * excess, PER_MISFIT * min(misfit, residual))
    parts = np.array([posterior, MEASURED_CONVERGENCE * remaining, resolution])
    total, bound = np.linalg.norm(parts), MOST_PER_MISFIT * misfit
    return parts * bound / total if noise.is_held_out and total > bound else parts


def _own_equations(problem: Reconstruction, field: str) -> list[str]:
    """Those that govern a flow's field."""
    scalars = problem.flow.scalars if problem.flow else ()
    return [scalar.equation_name for scalar in scalars if scalar.name == field] or problem.momentum


def _residual(residuals: Mapping[str, float], names: Sequence[str]) -> float:
    """The RMS relative residual of some equations, or without any the worst one."""
    return rms(np.array([residuals[name] for name in names if name in residuals] or [max(residuals.values())]))


def _errors_through_equations(problem: Reconstruction, residuals: Mapping[str, float]) -> dict[str, float]:
    """Each field's error of resolution, were it wholly inferred."""
    flow, axes = problem.flow, problem.normalization.axis_names
    errors = dict.fromkeys(problem.normalization.fields, ERROR_PER_RESIDUAL * max(residuals.values()))
    if flow:
        transport = _residual(residuals, [scalar.equation_name for scalar in flow.scalars])
        errors |= dict.fromkeys(velocity_along(axes), ERROR_PER_RESIDUAL * transport)
        of_scalar = SCALAR_ERROR_PER_ROOT * _residual(residuals, problem.momentum) ** 0.5
        errors |= {scalar.name: of_scalar for scalar in flow.buoyant_scalars}
    # A steady flow is its own past, however long.
    snapshots = np.clip(problem.snapshot_count, USUAL_SNAPSHOTS / 2, MOST_SNAPSHOTS) if TIME in axes else MOST_SNAPSHOTS
    return {name: error * (USUAL_SNAPSHOTS / snapshots) ** 0.5 for name, error in errors.items()}


def _pressure_error(problem: Reconstruction, region: CoveredRegion, parts: Mapping[str, np.ndarray]) -> np.ndarray:
    """The pressure follows from the other fields by the momentum equation, and so does its error.

    Its own posterior is far too wide, since it sums a random error of momentum over the whole box.
    """
    flow, normalization = problem.flow, problem.normalization
    assert flow

    def spread(name: str) -> float:
        return region.spreads[name] * normalization.scales[name].size

    velocity, dimensions = velocity_along(normalization.axis_names), len(spatial(normalization.axis_names))
    speed = rms(np.array([region.rms_value(name) for name in velocity]))
    of_velocity = np.sqrt(np.mean([(parts[name] * spread(name)) ** 2 for name in velocity], 0))
    height = 2 * normalization.axis(flow.up).half_width
    buoyancy = [scalar.buoyancy.value * parts[scalar.name] * spread(scalar.name) for scalar in flow.buoyant_scalars]
    terms = [
        PRESSURE_INERTIA * speed * of_velocity,
        *(PRESSURE_BUOYANCY[dimensions] * height * own for own in buoyancy),
    ]
    return np.linalg.norm(terms, axis=0) / spread(PRESSURE)
