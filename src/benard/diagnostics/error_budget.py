"""A spline's error fields: the samples of its posterior, with the errors of convergence and resolution added.

    error^2 = posterior^2 + convergence^2 + resolution^2

The posterior takes an equation's error as random. What the knots or the data do not resolve is not: it follows the
flow, and passes into a field that is inferred through that equation. All sizes here are RMS values over the region
that the data cover, against the field's spread there. The factors were measured by `benchmarks/calibration.py`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from benard.diagnostics.coverage import CoveredRegion, inferred_share
from benard.diagnostics.residuals import relative_residuals
from benard.models.error_fields import ErrorFields
from benard.models.spline import Spline
from benard.physics.fields import PRESSURE, spatial, velocity_along
from benard.problem.lone_plate import lone_plates, uniform_change
from benard.problem.reconstruction import Reconstruction
from benard.solvers.evidence import Change, Posterior, rms
from benard.solvers.validation import Validation

HELD_OUT_FACTOR = 0.7
"""The error of an observed field that the posterior misses, against its held-out misfit without the noise."""

ERROR_PER_RESIDUAL = 1.45
"""The error of a field that is inferred through an equation, against that equation's relative residual."""

SCALAR_ERROR_PER_ROOT = 0.63
"""The same for a scalar that only its buoyancy shows, against the root of momentum's relative residual."""

RESOLUTION_SHARES = (0.4, 0.35, 0.25)
"""The shares of the resolution's variance that lie where the posterior's does, where the fit still moves, and in the
amplitude of the field itself. Only the last does not average out of a mean such as the Nusselt number."""

PRESSURE_OWN, PRESSURE_INERTIA = 0.25, 1.3
PRESSURE_BUOYANCY = {2: 0.12, 3: 0.06}
"""A pressure's error against its own posterior, against speed * the velocity's error, and by the number of dimensions
against buoyancy * height * a scalar's error."""

BULK_UNCERTAINTY = 0.35
"""The error of the expected difference between a lone plate and the bulk, against that difference."""


@dataclass(frozen=True, eq=False)
class ErrorBudget:
    """A spline with its error fields, and their sizes as fractions."""

    model: Spline
    parts: dict[str, dict[str, float]]
    """Each output's error from the "posterior", from "convergence" and from "resolution"."""
    times: np.ndarray | None
    """In the model's units, if the flow is unsteady."""
    over_time: dict[str, np.ndarray]

    @property
    def errors(self) -> dict[str, float]:
        return {name: rms(values) for name, values in self.over_time.items()}


def error_budget(problem: Reconstruction, model: Spline, posterior: Posterior, validation: Validation) -> ErrorBudget:
    """The error fields are the samples, the remaining change, and one that is in proportion to the fields."""
    region, count = CoveredRegion(problem, model), len(posterior.samples)
    changes = [*posterior.samples, posterior.remaining, _variation(model)]
    squares = [region.mean_squares(change) for change in changes]
    # For each output, the mean square of each change (rows) at each time (columns).
    tables = {name: np.array([own[name] for own in squares]) for name in model.coefficients}
    sizes = {name: table.mean(1) for name, table in tables.items()}
    parts = {
        "posterior": {name: float(own[:count].mean() ** 0.5) for name, own in sizes.items()},
        "convergence": {name: float(own[count] ** 0.5) for name, own in sizes.items()},
        "resolution": _resolution_errors(problem, validation, region),
    }
    if problem.flow and PRESSURE not in problem.measured_fields:
        parts = {kind: own | {PRESSURE: _pressure_error(problem, region, own, kind)} for kind, own in parts.items()}

    over_time = {}
    for name, table in tables.items():
        variances = np.array([parts["posterior"][name] ** 2, parts["convergence"][name] ** 2, 0.0])
        variances += np.multiply(RESOLUTION_SHARES, parts["resolution"][name] ** 2)
        present = np.array([sizes[name][:count].sum(), *sizes[name][count:]])
        gains = np.repeat(np.divide(variances, present, np.zeros(3), where=present > 0), [count, 1, 1])
        changes = [change | {name: np.float32(gain**0.5) * change[name]} for change, gain in zip(changes, gains)]
        over_time[name] = gains @ table

    if offset := _bulk_offset(problem, model):
        changes.append(offset)
        for name, own in region.mean_squares(offset).items():
            over_time[name] = over_time[name] + own
            parts["posterior"][name] = float(np.hypot(parts["posterior"][name], own.mean() ** 0.5))
    with_errors = replace(model, errors=ErrorFields.of(changes))
    return ErrorBudget(with_errors, parts, region.times, {name: own**0.5 for name, own in over_time.items()})


def _variation(model: Spline) -> Change:
    """Each field less its mean. An unknown number has none."""
    return {name: own - own.mean() for name, own in model.coefficients.items()}


def _resolution_errors(problem: Reconstruction, validation: Validation, region: CoveredRegion) -> dict[str, float]:
    """From the misfits where a field is observed, and from the residuals as far as it is inferred."""
    flow, normalization, residuals = problem.flow, problem.normalization, relative_residuals(problem, validation)

    def residual_of(names: Sequence[str]) -> float:
        return rms(np.array([residuals[name] for name in names if name in residuals] or [max(residuals.values())]))

    inferred = dict.fromkeys(normalization.fields, ERROR_PER_RESIDUAL * max(residuals.values()))
    if flow:
        transport = residual_of([scalar.equation_name for scalar in flow.scalars])
        inferred |= dict.fromkeys(velocity_along(normalization.axis_names), ERROR_PER_RESIDUAL * transport)
        of_scalar = SCALAR_ERROR_PER_ROOT * residual_of(problem.momentum) ** 0.5
        inferred |= {scalar.name: of_scalar for scalar in flow.buoyant_scalars}
    errors = dict.fromkeys(normalization.unknowns, 0.0)
    for name, error in inferred.items():
        noise = validation.noise.get(name)
        misfit = max(noise.mean_square - noise.of_all_sources.level**2, 0) ** 0.5 if noise else 0.0
        errors[name] = float(
            np.hypot(inferred_share(problem, name) * error, HELD_OUT_FACTOR * misfit / region.spreads[name])
        )
    return errors


def _pressure_error(problem: Reconstruction, region: CoveredRegion, errors: Mapping[str, float], kind: str) -> float:
    """The pressure follows from the other fields by the momentum equation, and so does its error.

    Its own posterior is far too wide, since it sums a random error of momentum over the whole box.
    """
    flow, normalization = problem.flow, problem.normalization
    assert flow

    def spread(name: str) -> float:
        return region.spreads[name] * normalization.scales[name].size

    velocity, space = velocity_along(normalization.axis_names), spatial(normalization.axis_names)
    speed, error = (
        rms(np.array(values))
        for values in (
            [region.rms_value(name) for name in velocity],
            [errors[name] * spread(name) for name in velocity],
        )
    )
    height = 2 * normalization.axis(flow.up).half_width
    buoyancy = [scalar.buoyancy.value * errors[scalar.name] * spread(scalar.name) for scalar in flow.buoyant_scalars]
    terms = [PRESSURE_INERTIA * speed * error, *(PRESSURE_BUOYANCY[len(space)] * height * own for own in buoyancy)]
    own_error = PRESSURE_OWN * errors[PRESSURE] if kind != "resolution" else 0.0
    return float(np.hypot(np.linalg.norm(terms) / spread(PRESSURE), own_error))


def _bulk_offset(problem: Reconstruction, model: Spline) -> Change:
    """A uniform change of each scalar that only a lone plate holds, with its hydrostatic pressure.

    Only that plate's thin layer resists this change, so no sample of the posterior gets far along it.
    """
    offsets = {plate.scalar: BULK_UNCERTAINTY * plate.difference for plate in lone_plates(problem)}
    change = {name: np.zeros_like(own) for name, own in model.coefficients.items() if offsets}
    for name in set(change) & set(problem.normalization.fields):
        change[name] += uniform_change(problem, offsets, name, [basis.nodes()[0] for basis in model.bases[name]])
    return change
