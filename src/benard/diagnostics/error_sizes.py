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
from benard.solvers.evidence import rms
from benard.solvers.noise import Noise
from benard.solvers.validation import Validation

PARTS = ("posterior", "convergence", "resolution")

MEASURED_CONVERGENCE, INFERRED_CONVERGENCE = 0.45, 0.78
"""The share of a field's remaining change that would bring it closer to the truth."""

PER_EXCESS_MISFIT, PER_MISFIT = 0.62, 0.47
"""A measured field's error of resolution, against its held-out misfit without the noise and with it. The second is
there because what is not resolved passes for noise."""

MOST_PER_MISFIT = 1.4
"""The held-out misfit bounds a measured field's whole error."""

ERROR_PER_RESIDUAL = 2.0
"""The error of a field that is inferred through an equation, against that equation's relative residual."""

SCALAR_ERROR_PER_ROOT = 1.1
"""The same for a scalar that only its buoyancy shows, against the root of momentum's relative residual."""

USUAL_SNAPSHOTS, MOST_SNAPSHOTS = 12, 24
"""Those two hold for the first number of snapshots. They fall with its root, which was measured up to the second."""

PRESSURE_OWN, PRESSURE_INERTIA = 0.28, 1.5
PRESSURE_BUOYANCY = {2: 0.083, 3: 0.1}
"""A pressure's error against its own posterior and remaining change, against speed * the velocity's error, and by the
number of dimensions against buoyancy * height * a scalar's error."""


def error_parts(
    problem: Reconstruction, validation: Validation, region: CoveredRegion, solved: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """The three `PARTS` of each output's error. `solved` holds the sizes of its samples and of its remaining change."""
    of_equations, parts = _errors_through_equations(problem, validation), {}
    shares = {name: inferred_share(problem, name) for name in solved}
    if (unreached := min(shares.values())) > 0.5:  # Small residuals prove nothing where no field has any data.
        of_equations = {name: max(error, unreached) for name, error in of_equations.items()}
    for name, (posterior, remaining) in solved.items():
        share = shares[name]
        parts[name] = np.array([posterior, INFERRED_CONVERGENCE * remaining, of_equations.get(name, 0.0)])
        if share < 1:
            measured = _measured_error(posterior, remaining, validation.noise[name], region.spreads[name])
            parts[name] = np.sqrt(share**2 * parts[name] ** 2 + (1 - share**2) * measured**2)
    if problem.flow and (share := shares[PRESSURE]):
        inferred = np.hypot(_pressure_error(problem, region, parts), PRESSURE_OWN * np.r_[solved[PRESSURE], 0])
        parts[PRESSURE] = inferred if share == 1 else np.minimum(inferred, parts[PRESSURE])
    return parts


def _measured_error(posterior: float, remaining: float, noise: Noise, spread: float) -> np.ndarray:
    misfit, level = noise.mean_square**0.5 / spread, noise.of_all_sources.level / spread
    by_chance = 1 + 1 / max(noise.of_all_sources.single_values, 1) ** 0.5  # Few values can exceed the noise by this.
    resolution = np.hypot(PER_EXCESS_MISFIT * max(misfit**2 - by_chance * level**2, 0) ** 0.5, PER_MISFIT * misfit)
    parts = np.array([posterior, MEASURED_CONVERGENCE * remaining, resolution])
    total, bound = np.linalg.norm(parts), MOST_PER_MISFIT * misfit
    return parts * bound / total if noise.is_held_out and total > bound else parts


def _errors_through_equations(problem: Reconstruction, validation: Validation) -> dict[str, float]:
    """Each field's error of resolution, were it wholly inferred."""
    flow, axes, residuals = problem.flow, problem.normalization.axis_names, relative_residuals(problem, validation)

    def residual_of(names: Sequence[str]) -> float:
        return rms(np.array([residuals[name] for name in names if name in residuals] or [max(residuals.values())]))

    errors = dict.fromkeys(problem.normalization.fields, ERROR_PER_RESIDUAL * max(residuals.values()))
    if flow:
        transport = residual_of([scalar.equation_name for scalar in flow.scalars])
        errors |= dict.fromkeys(velocity_along(axes), ERROR_PER_RESIDUAL * transport)
        of_scalar = SCALAR_ERROR_PER_ROOT * residual_of(problem.momentum) ** 0.5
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
