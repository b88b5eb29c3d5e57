"""Whether to trust a reconstruction, judged without any reference."""

import math
from collections.abc import Mapping

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter

from benard.diagnostics import doubts, unknowns
from benard.diagnostics.error_budget import ErrorBudget
from benard.diagnostics.mistakes import mistakes_in_fit
from benard.diagnostics.residuals import equation_sizes, relative_residuals
from benard.diagnostics.summary import FlowStatistics, Summary, percent
from benard.diagnostics.verdict import Doubt, Errors, conclude, doubts_about_steps, held_out_misfits
from benard.models.spline import Spline
from benard.problem.reconstruction import Reconstruction
from benard.solvers.evidence import Evidence, field_spread, relative_change
from benard.solvers.history import FitState
from benard.solvers.validation import Validation

FEWEST_STEPS = 50
"""With fewer steps, the variances have not settled, and the posterior says little."""


def judge_reconstruction(
    problem: Reconstruction,
    fit: FitState,
    validation: Validation,
    evidence: Evidence,
    budget: ErrorBudget | None,
    statistics: FlowStatistics,
) -> tuple[Summary, xr.Dataset]:
    """The verdict on a fit, and maps of its residuals and uncertainties on the validation grid."""
    best = fit.history[fit.best_index]
    # Misfits come in units of expected sizes. These are the actual sizes, in the same units.
    spreads = {name: field_spread(problem, name, best.fields[name]) for name in problem.observed_fields}
    equations = relative_residuals(problem, validation)
    walls = {
        term.name: validation.mean_squares[term.name] ** 0.5 for term in problem.terms if term.place or term.is_bound
    }
    held_out = {name: misfit / spreads[name] for name, misfit in held_out_misfits(problem, validation).items()}
    errors = Errors(budget.errors if budget else dict.fromkeys(best.fields, math.nan), held_out, equations | walls)

    # A mistake comes first, and leaves nothing to say about the size of the errors in the fields that it falls on.
    mistakes = [Doubt(mistake.text) for mistake in problem.mistakes]
    if best.step >= FEWEST_STEPS:
        mistakes += mistakes_in_fit(problem, fit.best, validation, errors.residuals, statistics)
    of_errors = doubts.doubts_about_errors(problem, fit, budget) if budget and best.step >= FEWEST_STEPS else ()
    found = [
        *mistakes,
        *doubts_about_steps(best, FEWEST_STEPS),
        *doubts.doubts_about_missing_data(problem, best),
        *doubts.doubts_about_physics(problem, evidence, equations),
        *map(Doubt, unknowns.doubts_about_separation(problem, validation)),
        *(doubt for doubt in of_errors if not any(own.covers(doubt) for own in mistakes)),
        *doubts.doubts_about_assumptions(validation, statistics),
        *(() if budget else doubts.doubts_without_posterior(fit)),
    ]
    summary = conclude(fit, errors, found, _support(errors, max(equations.values()))).updated(
        error_parts_pct={kind: percent(part) for kind, part in budget.parts.items()} if budget else None,
        noise_pct=percent(
            {name: noise.of_all_sources.level / spreads[name] for name, noise in validation.noise.items()}
        ),
        wild_pct=percent({name: noise.outlier_share for name, noise in validation.noise.items()}),
    )
    return summary, _maps(problem, validation, budget.model if budget else None)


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


def _maps(problem: Reconstruction, validation: Validation, model: Spline | None) -> xr.Dataset:
    """At each node of the validation grid, each field's standard deviation and each equation's residual, in percent."""
    normalization, linearization = problem.normalization, validation.linearization
    grid = linearization.points[problem.interior_terms[0].name]
    maps = {f"uncertainty_{name}": own for name, own in _deviations(problem, validation, model).items()}
    for name, size in equation_sizes(problem, validation).items():
        maps[f"residual_{name}"] = linearization.residuals[name] / size
    return xr.Dataset(
        {name: (normalization.axis_names, np.float32(100 * own), {"units": "%"}) for name, own in maps.items()},
        {axis.name: axis.from_unit_box(line) for axis, line in zip(normalization.axes, grid.columns)},
    )


def _deviations(problem: Reconstruction, validation: Validation, model: Spline | None) -> Mapping[str, np.ndarray]:
    """Each field's standard deviation on the validation grid, against its spread."""
    if not model or not model.errors:
        return {}
    grid = validation.linearization.points[problem.interior_terms[0].name]
    fields = {name: validation.fields[name] for name in problem.normalization.fields}
    variances = dict.fromkeys(fields, np.zeros(grid.shape))
    for index in range(model.error_count):
        error = Spline(model.normalization, model.bases, model.errors.coefficients(index))
        values = error.evaluate([(name, ()) for name in fields], grid)
        changes = relative_change(problem, {name: own - values[name, ()] for name, own in fields.items()}, fields)
        variances = {name: variances[name] + changes[name] ** 2 for name in fields}
    return {name: np.sqrt(gaussian_filter(own, 1.0)) for name, own in variances.items()}
