"""The one entry point for judging a single fit, whatever its kind of problem."""

import xarray as xr

from benard.diagnostics import unknowns
from benard.diagnostics.accuracy import judge_solution
from benard.diagnostics.statistical_model import statistical_model
from benard.diagnostics.statistics import flow_statistics
from benard.diagnostics.summary import Summary
from benard.diagnostics.verdict import judge_reconstruction
from benard.problem.problem import Problem
from benard.problem.reconstruction import Reconstruction
from benard.solvers.evidence import Evidence
from benard.solvers.loop import FitState
from benard.solvers.validation import Validation
from benard.units import Units


def judge_fit(
    problem: Problem, fit: FitState, validation: Validation, evidence: Evidence, units: Units
) -> tuple[Summary, xr.Dataset]:
    """The summary of a fit's best state, and the contents of `diagnostics.nc`, in the user's `units`."""
    fitted = problem.standalone(fit.best, units)
    statistics = flow_statistics(fitted).updated(parameters=unknowns.fitted_values(fitted) or None)
    if isinstance(problem, Reconstruction):
        summary, maps = judge_reconstruction(problem, fit, validation, evidence, statistics)
        if evidence.variances:
            summary = summary.updated(
                statistical_model=statistical_model(problem, evidence.variances, validation, units)
            )
    else:
        summary, maps = judge_solution(problem, fit, validation, evidence)
    for axis, line in maps.coords.items():
        maps[axis] = axis, units.from_model(str(axis), line.values), units.label(str(axis))
    return summary.updated(**dict(statistics), model=fit.best.kind, stopped=fit.stop_reason), maps
