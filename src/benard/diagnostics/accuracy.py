"""Whether to trust the solution of an equation, judged from its residuals and its movement.

Unlike those of a reconstruction, the estimates are of the largest error at any point and for any parameter:

    error = max(largest movement with further steps, largest relative residual / min(size of the solution, 1))

Residuals are in units of the size that was expected, so a solution that came out smaller is held to its own size.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import xarray as xr

from benard.diagnostics.summary import Summary, percent
from benard.diagnostics.verdict import Doubt, Errors, conclude, doubts_about_steps, held_out_misfits
from benard.models.spread import cell_midpoints
from benard.physics.fields import TIME
from benard.problem.problem import Problem
from benard.problem.terms import requests_in
from benard.solvers.evidence import Evidence, rms
from benard.solvers.history import FitState
from benard.solvers.layers.validation import solution_size
from benard.solvers.validation import Validation

TRUSTED_ERROR = 0.02
"""The largest estimated error of a trusted solution, against its size."""

TRUSTED_MISFIT = 10 * TRUSTED_ERROR
"""Held-out values carry noise of their own, so they may be missed by more."""

LARGEST_QUANTILE = 0.999
"""This quantile stands for the largest residual, so that a few points in a singular corner do not decide."""

FEWEST_STEPS = 20
"""With fewer steps, the history is too short to show how far the solution will still move."""

PROFILE_BINS = 24


def judge_solution(
    problem: Problem, fit: FitState, validation: Validation, evidence: Evidence
) -> tuple[Summary, xr.Dataset]:
    """The verdict on a fit, and profiles of its residuals along each axis."""
    best = fit.history[fit.best_index]
    residuals = {
        name: float(np.quantile(np.abs(values), LARGEST_QUANTILE))
        for name, values in validation.linearization.residuals.items()
    }
    sizes = {name: solution_size(values) for name, values in best.fields.items()}
    movements = {name: float(np.abs(change).max()) for name, change in evidence.movement.items()}
    estimated = {name: max(movements[name], max(residuals.values()) / min(size, 1.0)) for name, size in sizes.items()}
    errors = Errors(estimated, held_out_misfits(problem, validation), residuals)

    doubts = list(doubts_about_steps(best, FEWEST_STEPS))
    doubts += map(Doubt, _doubts_about_errors(problem, validation, errors, movements))
    if not errors.held_out:  # Data can take the place of conditions at the walls.
        doubts += map(Doubt, _doubts_about_walls(problem))
    support = [
        f"The largest error in {name} is estimated at {error:.1e} of its size." for name, error in estimated.items()
    ]
    absolute_errors = {}
    for name, error in estimated.items():
        absolute = error * sizes[name] * problem.normalization.scales[name].size
        absolute_errors[name] = float(f"{absolute:.3g}") if np.isfinite(error) else None
    summary = conclude(fit, errors, doubts, support).updated(
        movement_pct={"steps": percent(movements)}, estimated_largest_error=absolute_errors
    )
    return summary, _residual_profiles(problem, validation)


def _doubts_about_errors(
    problem: Problem, validation: Validation, errors: Errors, movements: Mapping[str, float]
) -> Iterator[str]:
    """A sentence for each estimated error and each held-out misfit that is too large, with its likely cause."""
    worst_term = max(errors.residuals, key=errors.residuals.__getitem__)
    for name, error in errors.estimated.items():
        if error <= TRUSTED_ERROR:  # An error that is NaN does not pass this test.
            continue
        if movements[name] >= error:
            cause = "it still moves"
        else:
            cause = f"{worst_term} is not met near {_place_of_largest_residual(problem, validation, worst_term)}"
        yield f"{name} may be {error:.1%} off: {cause}. Give the fit more time, or narrow the ranges."
    for name, misfit in errors.held_out.items():
        if misfit > TRUSTED_MISFIT:
            yield f"Held-out values of {name} are missed by {misfit:.0%}: they are noisy, or against the equation."


def _doubts_about_walls(problem: Problem) -> Iterator[str]:
    """A warning for each axis along which the walls give fewer conditions than the equations need.

    For each field, a second derivative needs two conditions on its axis, and a first derivative by time needs one.
    """
    normalization = problem.normalization
    requests = requests_in(term for term in problem.terms if not term.face)
    for index, axis in enumerate(normalization.axes):
        needed = 0
        for name in normalization.outputs:
            highest_order = max(
                orders[index]
                for field, derivative in requests
                if field == name
                for orders, _ in normalization.partial_derivatives((field, derivative))
            )
            if highest_order == 2 or axis.name == TIME:
                needed += highest_order
        given = sum(wall.axis == axis.name for wall in problem.walls)
        if given < needed and not axis.periodic:
            yield f"The walls along {axis.name} give too few conditions, so the solution may not be unique. Add some."


def _place_of_largest_residual(problem: Problem, validation: Validation, term: str) -> str:
    linearization = validation.linearization
    row = np.nan_to_num(np.abs(linearization.residuals[term]), nan=np.inf).argmax()
    place = problem.normalization.coordinates_at([column[row] for column in linearization.points[term].columns])
    return ", ".join(f"{axis} = {value:.4g}" for axis, value in place.items())


def _residual_profiles(problem: Problem, validation: Validation) -> xr.Dataset:
    """The RMS and the largest of the equations' relative residuals, in bins along each axis."""
    linearization = validation.linearization
    equations = [term.name for term in problem.terms if not term.face]
    residuals = np.abs(np.concatenate([linearization.residuals[name] for name in equations]))
    columns = np.hstack([linearization.points[name].columns for name in equations])
    profiles = xr.Dataset()
    for axis, column in zip(problem.normalization.axes, columns):
        # The coordinates run from -1 to 1. A point at 1 goes into the last bin.
        bin_of_point = np.minimum(((column + 1) * PROFILE_BINS / 2).astype(int), PROFILE_BINS - 1)
        bins = [residuals[bin_of_point == index] for index in range(PROFILE_BINS)]
        profiles.coords[axis.name] = axis.from_unit_box(cell_midpoints(PROFILE_BINS))
        for kind, measure in (("rms", rms), ("largest", np.max)):
            profile = [measure(values) if len(values) else np.nan for values in bins]
            profiles[f"residual_{kind}_{axis.name}"] = axis.name, profile
    return profiles
