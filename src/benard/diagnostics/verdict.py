"""Whether to trust a reconstruction, judged without any reference.

A field's RMS error, against its spread, is estimated as the largest of three signs of it:

    error = max(movement, error_per_residual * worst relative residual, HELD_OUT_FACTOR * held-out misfit)

The movement is by how much the field would still change with more steps, finer knots or another start. The solver
hands it over in its `Evidence`. A fit is trusted if no error exceeds `TRUSTED_ERROR` and no other check raises a doubt.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from benard.diagnostics import unknowns
from benard.diagnostics.summary import FlowStatistics, Summary, percent
from benard.physics.fields import VELOCITY
from benard.problem.blocks import data_term
from benard.problem.problem import Problem
from benard.problem.reconstruction import Reconstruction
from benard.solvers.evidence import Evidence, field_spread, rms
from benard.solvers.history import HistoryEntry
from benard.solvers.loop import FitState
from benard.solvers.validation import Validation

TRUSTED_ERROR = 0.16
"""The largest estimated error of a trusted field: midway, by ratio, between 10% (trust) and 25% (never trust)."""

NOTABLE_ERROR = TRUSTED_ERROR / 2
"""When an error is too large, a movement or a residual above this is named as its cause."""

HELD_OUT_FACTOR = 0.6
"""The part of a held-out misfit that counts as the model's error. The rest is put down to the noise of the data."""

FEWEST_STEPS = 50
"""With fewer steps, the history is too short to show how far the fields will still move."""

MOST_OUTLIERS = 0.08
"""If a larger fraction of a field's values are outliers, the fit may have rejected real features of the flow."""

LEAST_PHYSICS_SHARE = 0.5
"""If the equations govern less of what the data determine, the result is mostly an interpolation."""

SPEED_AT_REST = 0.05
"""A velocity that varies by less than this fraction of its expected size has collapsed to rest."""

LEAST_SQUARED_SIZE = 1e-4
"""An equation's terms count as at least 1% of their expected size, so that 0 = 0 is not judged by its rounding."""

# For each kind of movement, the words that follow "it" in a doubt about a field.
MOVEMENT_CAUSES = {
    "steps": "still moves with further steps. Give the fit more time",
    "levels": "still moves with finer knots. Give the fit more time or more data",
    "starts": "depends on the starting guess. Add walls or observations, or give the fit more time",
}


@dataclass(frozen=True)
class Errors:
    """The relative errors of a fit, as fractions."""

    estimated: Mapping[str, float]
    """Each field's estimated error."""
    held_out: Mapping[str, float]
    """Each observed field's misfit at the values that the fit did not see."""
    residuals: Mapping[str, float]
    """The residual of each equation and wall condition."""


def conclude(fit: FitState, errors: Errors, doubts: Sequence[str], support: Sequence[str]) -> Summary:
    """The verdict: "failed" after a breakdown, "doubtful" with any `doubts`, and else "trusted" for its `support`."""
    if unknown := [name for name, error in errors.estimated.items() if not np.isfinite(error)]:
        doubts = [*doubts, f"The error of {', '.join(unknown)} could not be estimated. Check the data and the case."]
    summary = Summary(
        verdict="doubtful" if doubts else "trusted",
        reasons=list(doubts or support),
        estimated_error_pct=percent(errors.estimated),
        held_out_error_pct=percent(errors.held_out),
        residual_pct=percent(errors.residuals),
    )
    if not fit.broken_terms:
        return summary
    reason = f"The fit broke down: {fit.stop_reason}. Check that term for a root, logarithm or quotient."
    return summary.updated(verdict="failed", reasons=[reason])


def held_out_misfits(problem: Problem, validation: Validation) -> dict[str, float]:
    """The RMS misfit of each field that has held-out values, in units of the field's expected size."""
    return {
        name: validation.mean_squares[data_term(name)] ** 0.5
        for name in problem.observed_fields
        if data_term(name) in validation.mean_squares
    }


def doubts_about_steps(best: HistoryEntry, fewest_steps: int) -> Iterator[str]:
    if best.step < fewest_steps:
        yield f"The model has had only {best.step} steps. Give it more time or steps."


def judge_reconstruction(
    problem: Reconstruction, fit: FitState, validation: Validation, evidence: Evidence, statistics: FlowStatistics
) -> tuple[Summary, xr.Dataset]:
    """The verdict on a fit, and maps of its residuals and uncertainties on the validation grid."""
    best = fit.history[fit.best_index]
    # Misfits and residuals come in units of expected sizes. These are the actual sizes, in the same units.
    spreads = {name: field_spread(problem, name, best.fields[name]) for name in problem.observed_fields}
    equation_sizes = _equation_sizes(problem, validation)
    equations = {name: validation.mean_squares[name] ** 0.5 / size for name, size in equation_sizes.items()}
    walls = {
        term.name: validation.mean_squares[term.name] ** 0.5 for term in problem.terms if term.place or term.is_bound
    }
    held_out = {name: misfit / spreads[name] for name, misfit in held_out_misfits(problem, validation).items()}
    movements = {
        kind: {name: rms(change) for name, change in changes.items()}
        for kind, changes in evidence.movements.items()
        if changes
    }

    least_error = evidence.error_per_residual * max(equations.values())
    estimated = {}
    for name in best.fields:
        # The kinds of movement are views of one error, so the largest counts and not their sum.
        movement = max(by_field[name] for by_field in movements.values())
        estimated[name] = max(movement, least_error, HELD_OUT_FACTOR * held_out.get(name, 0.0))
    errors = Errors(estimated, held_out, equations | walls)

    doubts = [
        *doubts_about_steps(best, FEWEST_STEPS),
        *_doubts_about_missing_data(problem, best),
        *_doubts_about_physics(evidence, equations),
        *_doubts_about_errors(errors, movements),
        *unknowns.doubts_about_separation(problem, validation),
        *_doubts_about_assumptions(validation, statistics),
    ]
    summary = conclude(fit, errors, doubts, _support(errors, max(equations.values()))).updated(
        movement_pct={kind: percent(by_field) for kind, by_field in movements.items()},
        noise_pct=percent(
            {name: noise.of_all_sources.level / spreads[name] for name, noise in validation.noise.items()}
        ),
        wild_pct=percent({name: noise.outlier_share for name, noise in validation.noise.items()}),
    )
    return summary, _maps(problem, validation, evidence, equation_sizes)


def _equation_sizes(problem: Reconstruction, validation: Validation) -> dict[str, float]:
    """The RMS size of each equation's terms in the fitted fields, against the size that was expected."""
    sizes = {}
    for equation in problem.interior_terms:
        if len(equation.requests) == 1:  # Nothing cancels in a single term, such as a lone Laplacian.
            sizes[equation.name] = 1.0
        else:
            sizes[equation.name] = max(validation.linearization.squared_parts[equation.name], LEAST_SQUARED_SIZE) ** 0.5
    return sizes


def _support(errors: Errors, worst_residual: float) -> list[str]:
    """The reasons to trust a fit about which there is no doubt."""
    worst_field = max(errors.estimated, key=errors.estimated.__getitem__)
    reasons = [
        f"No field's estimated error is above {errors.estimated[worst_field]:.1%} ({worst_field}).",
        f"The equations balance to {worst_residual:.1%} of their terms.",
    ]
    if errors.held_out:
        reasons.append(f"Held-out values are matched to {max(errors.held_out.values()):.1%}.")
    return reasons


def _doubts_about_missing_data(problem: Reconstruction, best: HistoryEntry) -> Iterator[str]:
    """The two ways in which a flow can meet its data and its equations, and yet be wrong."""
    if not problem.flow:
        return
    temperature = problem.flow.temperature
    if temperature and temperature.name not in problem.anchored_fields:
        yield (
            f"No temperature was observed, so {temperature.name} is known only up to a constant, and its mean profile "
            "only weakly. Give a wall's temperature, or a probe's."
        )
    velocity = {name for name in VELOCITY.values() if name in best.fields}
    at_rest = all(best.fields[name].std() < SPEED_AT_REST for name in velocity)
    if at_rest and not velocity & problem.measured_fields:
        yield "The fitted fluid is at rest, which any layered temperature allows. If it moves, add velocity data."


def _doubts_about_physics(evidence: Evidence, residuals: Mapping[str, float]) -> Iterator[str]:
    """Say so if the equations are so far off for these data that the fit has fallen back on interpolation."""
    worst = max(residuals, key=residuals.__getitem__)
    if (
        evidence.variances
        and evidence.variances.physics_share < LEAST_PHYSICS_SHARE
        and residuals[worst] > TRUSTED_ERROR
    ):
        yield (
            f"The equations do not describe these data ({worst} is off by {residuals[worst]:.0%} of its size), so the "
            "observed fields are mostly a statistical interpolation, and the others are not to be relied on."
        )


def _doubts_about_errors(errors: Errors, movements: Mapping[str, Mapping[str, float]]) -> Iterator[str]:
    """The causes of errors that are too large: movement, residuals or held-out misfits.

    `movements` holds the RMS movement by kind, and then by field.
    """
    for name, error in errors.estimated.items():
        movement, kind = max((by_field[name], kind) for kind, by_field in movements.items())
        if error > TRUSTED_ERROR and movement > NOTABLE_ERROR:
            yield f"{name} may be {error:.0%} off: it {MOVEMENT_CAUSES[kind]}."

    worst_term = max(errors.residuals, key=errors.residuals.__getitem__)
    residual = errors.residuals[worst_term]
    # The residuals set a floor under every estimate, so they are the cause when all estimates are too large.
    all_too_large = min(errors.estimated.values()) > TRUSTED_ERROR
    any_too_large = max(errors.estimated.values()) > TRUSTED_ERROR
    if residual > TRUSTED_ERROR or all_too_large or (any_too_large and residual > NOTABLE_ERROR):
        yield (
            f"{worst_term} is off by {residual:.0%} of its size. Give the fit more time, "
            "or check the equation's numbers, scaling and walls against the data."
        )

    for name, misfit in errors.held_out.items():
        if HELD_OUT_FACTOR * misfit > TRUSTED_ERROR:
            yield f"Held-out values of {name} are missed by {misfit:.0%} of its spread: they are noisy or unresolved."


def _doubts_about_assumptions(validation: Validation, statistics: FlowStatistics) -> Iterator[str]:
    """The fit assumes that outliers are rare, and that the fluid's properties are constant."""
    for name, noise in validation.noise.items():
        if noise.outlier_share > MOST_OUTLIERS:
            yield f"{noise.outlier_share:.0%} of the values of {name} are outliers. Check the data, or mask them."
    if statistics.boussinesq and not statistics.boussinesq.holds:
        name, change = max(statistics.boussinesq.change_pct.items(), key=lambda item: item[1])
        yield f"The fluid's {name} changes by {change:.0f}% in this cell: too much for the Boussinesq approximation."


def _maps(
    problem: Reconstruction, validation: Validation, evidence: Evidence, equation_sizes: Mapping[str, float]
) -> xr.Dataset:
    """At each node of the validation grid, each field's largest movement and each equation's residual, in percent."""
    normalization, linearization = problem.normalization, validation.linearization
    maps = {}
    for name in normalization.fields:
        largest_movement = np.max([abs(changes[name]) for changes in evidence.movements.values()], 0)
        maps[f"uncertainty_{name}"] = 100 * largest_movement
    for name, size in equation_sizes.items():
        maps[f"residual_{name}"] = 100 * linearization.residuals[name] / size
    grid = linearization.points[problem.interior_terms[0].name]
    return xr.Dataset(
        {name: (normalization.axis_names, values.astype(np.float32), {"units": "%"}) for name, values in maps.items()},
        {axis.name: axis.from_unit_box(line) for axis, line in zip(normalization.axes, grid.columns)},
    )
