"""What can be wrong with a reconstruction although its case is right, and what would help."""

import math
from collections.abc import Iterator, Mapping

from benard.diagnostics.error_budget import ErrorBudget
from benard.diagnostics.profile_errors import inferred_scalars
from benard.diagnostics.summary import FlowStatistics
from benard.diagnostics.verdict import TRUSTED_ERROR, Doubt
from benard.physics.fields import PRESSURE, VELOCITY
from benard.problem.lone_plate import lone_plates
from benard.problem.reconstruction import Reconstruction
from benard.solvers.evidence import Evidence
from benard.solvers.history import STEPS_USED_UP, TIME_USED_UP, FitState, HistoryEntry
from benard.solvers.validation import Validation

TRUSTED_HYDROSTATIC_ERROR = 0.1
"""The limit for a pressure that bears the weight of an inferred scalar. Its estimate can be 2.5 times too low."""

AIMED_ERROR = 0.08
"""The advice on more time is for an error of this size."""

MOST_TIME_FACTOR = 20
"""The errors of a short fit say little about one that is longer than this."""

REFINEMENT_GAIN = 0.5
"""Finer knots still help if the last ones cut the squared residuals to this share."""

MOST_OUTLIERS = 0.08
"""If a larger fraction of a field's values are outliers, the fit may have rejected real features of the flow."""

LEAST_PHYSICS_SHARE = 0.5
"""If the equations govern less of what the data determine, the result is mostly an interpolation."""

SPEED_AT_REST = 0.05
"""A velocity that varies by less than this fraction of its expected size has collapsed to rest."""


def doubts_without_posterior(fit: FitState) -> Iterator[Doubt]:
    if fit.best.kind == "mlp":
        yield Doubt("A network has no estimate of its error. Use the spline, which has, or compare with a reference.")
    else:
        yield Doubt("The fit was cut off before it could estimate its error. Continue it with --resume.")


def doubts_about_errors(problem: Reconstruction, fit: FitState, budget: ErrorBudget) -> Iterator[Doubt]:
    """One for each field whose error is too large, with the remedy for the largest part of that error."""
    ran_out = fit.stop_reason in (STEPS_USED_UP, TIME_USED_UP)
    could_refine = _finer_knots_help(problem, fit.history[: fit.best_index + 1])
    lone = {plate.scalar for plate in lone_plates(problem)}
    has_inferred_buoyancy = bool(inferred_scalars(problem))
    for name, error in budget.errors.items():
        if error <= (TRUSTED_HYDROSTATIC_ERROR if name == PRESSURE and has_inferred_buoyancy else TRUSTED_ERROR):
            continue
        largest = max(budget.parts, key=lambda kind: budget.parts[kind][name])
        if lone and name in (*lone, PRESSURE) and largest == "posterior":
            cause = f"one wall hardly fixes the level of {', '.join(sorted(lone))}. Add a probe in the bulk"
        elif ran_out and (largest == "convergence" or (largest == "resolution" and could_refine)):
            # Errors of convergence fall about as 1 / time, and those of resolution as its root.
            factor = (error / AIMED_ERROR) ** (1 if largest == "convergence" else 2)
            cause = "it is still moving" if largest == "convergence" else "its knots are too coarse"
            cause += f". Give it more time: about {min(math.ceil(factor), MOST_TIME_FACTOR)} times as much"
        elif name in problem.normalization.unknowns:
            cause = "the data hardly depend on it. Give it a value"
        else:
            cause = "the data do not determine it. Add walls, probes or denser data"
        yield Doubt(f"{name} may be {error:.0%} off: {cause}.", [name])


def doubts_about_missing_data(problem: Reconstruction, best: HistoryEntry) -> Iterator[Doubt]:
    """The two ways in which a flow can meet its data and its equations, and yet be wrong."""
    if not problem.flow:
        return
    temperature = problem.flow.temperature
    if temperature and temperature.name not in problem.anchored_fields:
        yield Doubt(
            f"No temperature was observed, so {temperature.name} is known only up to a constant, and its mean profile "
            "only weakly. Give a wall's temperature, or a probe's.",
            [temperature.name, PRESSURE],
        )
    velocity = {name for name in VELOCITY.values() if name in best.fields}
    at_rest = all(best.fields[name].std() < SPEED_AT_REST for name in velocity)
    if at_rest and not velocity & problem.measured_fields:
        yield Doubt(
            "The fitted fluid is at rest, which any layered temperature allows. If it moves, add velocity data.",
            [*velocity, PRESSURE],
        )


def doubts_about_physics(
    problem: Reconstruction, evidence: Evidence, residuals: Mapping[str, float]
) -> Iterator[Doubt]:
    """Say so if the equations are so far off for these data that the fit has fallen back on interpolation."""
    worst, variances = max(residuals, key=residuals.__getitem__), evidence.variances
    if variances and variances.physics_share < LEAST_PHYSICS_SHARE and residuals[worst] > TRUSTED_ERROR:
        yield Doubt(
            f"The equations do not describe these data ({worst} is off by {residuals[worst]:.0%} of its size), so the "
            "observed fields are mostly a statistical interpolation, and the others are not to be relied on. Unless "
            "the data are too sparse for the flow, check the units, the equation's numbers and gravity's direction.",
            set(problem.normalization.outputs) - problem.measured_fields or None,
        )


def doubts_about_assumptions(validation: Validation, statistics: FlowStatistics) -> Iterator[Doubt]:
    """The fit assumes that outliers are rare, and that the fluid's properties are constant."""
    for name, noise in validation.noise.items():
        if (share := noise.outlier_share) > MOST_OUTLIERS:
            yield Doubt(f"{share:.0%} of the values of {name} are outliers. Check the data, or mask them.")
    if statistics.boussinesq and not statistics.boussinesq.holds:
        name, change = max(statistics.boussinesq.change_pct.items(), key=lambda item: item[1])
        yield Doubt(
            f"The fluid's {name} changes by {change:.0f}% in this cell: too much for the Boussinesq approximation."
        )


def _finer_knots_help(problem: Reconstruction, history: list[HistoryEntry]) -> bool:
    """Whether the last refinement cut the residuals, or none has been tried."""
    coarser = [entry for entry in history if 0 < entry.stage.number < history[-1].stage.number]
    if not coarser:
        return True
    before, after = (
        sum(entry.validation_terms[term.name] for term in problem.interior_terms)
        for entry in (coarser[-1], history[-1])
    )
    return after < REFINEMENT_GAIN * before
