"""The one entry point for judging a single fit, whatever its kind of problem."""

import numpy as np
import xarray as xr

from benard.diagnostics import unknowns
from benard.diagnostics.accuracy import judge_solution
from benard.diagnostics.error_budget import ErrorBudget, error_budget
from benard.diagnostics.reconstruction import judge_reconstruction
from benard.diagnostics.statistical_model import statistical_model
from benard.diagnostics.statistics import flow_statistics, rounded
from benard.diagnostics.statistics_errors import statistics_deviations
from benard.diagnostics.summary import Summary
from benard.models.fitted import FittedModel
from benard.models.spline import Spline
from benard.physics.fields import TIME
from benard.problem.problem import Problem
from benard.problem.reconstruction import Reconstruction
from benard.solvers.evidence import Evidence
from benard.solvers.history import FitState
from benard.solvers.validation import Validation
from benard.units import Units


def judge_fit(
    problem: Problem, fit: FitState, validation: Validation, evidence: Evidence, units: Units
) -> tuple[FittedModel, Summary, xr.Dataset]:
    """A fit's best model with its error fields, its summary, and the contents of `diagnostics.nc`."""
    budget = None
    if evidence.posterior:
        assert isinstance(problem, Reconstruction) and isinstance(fit.best, Spline)
        budget = error_budget(problem, fit.best, evidence.posterior, validation)
    fitted = problem.standalone(budget.model if budget else fit.best, units)
    statistics = flow_statistics(fitted).updated(parameters=unknowns.fitted_values(fitted) or None)
    if isinstance(problem, Reconstruction):
        summary, maps = judge_reconstruction(problem, fit, validation, evidence, budget, statistics)
        if evidence.variances:
            summary = summary.updated(
                statistical_model=statistical_model(problem, evidence.variances, validation, units)
            )
    else:
        summary, maps = judge_solution(problem, fit, validation, evidence)
    if budget:
        summary = summary.updated(std=statistics_deviations(fitted), error_over_time_pct=_over_time(budget, units))
    for axis, line in maps.coords.items():
        maps[axis] = axis, units.from_model(str(axis), line.values), units.label(str(axis))
    return fitted, summary.updated(**dict(statistics), model=fit.best.kind, stopped=fit.stop_reason), maps


def _over_time(budget: ErrorBudget, units: Units) -> dict[str, list[float]] | None:
    if budget.times is None:
        return None
    errors = {name: rounded(100 * budget.over_time[name], 3) for name in budget.model.normalization.fields}
    return {TIME: np.asarray(units.from_model(TIME, budget.times)).tolist(), **errors}
