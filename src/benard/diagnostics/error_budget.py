"""A spline's error fields: changes of all its outputs, whose squares add up to the variance of its error.

They are the samples of its posterior, the change that further steps would make, the fields themselves, and profiles of
an inferred scalar. Each is scaled so that together they have the sizes of `error_parts`.
"""

from dataclasses import dataclass, replace

import numpy as np

from benard.diagnostics.coverage import CoveredRegion
from benard.diagnostics.error_sizes import PARTS, error_parts
from benard.diagnostics.profile_errors import bulk_offsets, wavy_profiles
from benard.models.error_fields import ErrorFields
from benard.models.spline import Spline
from benard.problem.reconstruction import Reconstruction
from benard.solvers.evidence import Change, Posterior, rms
from benard.solvers.validation import Validation

RESOLUTION_SHARES = np.array([0.37, 0.37, 0.26, 0.7])
"""In proportion to these, the resolution's variance lies where the posterior's does, where the fit still moves, in the
amplitude of the field itself, and in any profiles. The last two do not average out of a mean such as Nu."""

MISSING_AMPLITUDE = 0.85
"""A fit that is in doubt shrinks toward the mean, so the true field's spread is larger by this share of the error."""


@dataclass(frozen=True, eq=False)
class ErrorBudget:
    """A spline with its error fields, and their sizes as fractions of the true fields' spreads."""

    model: Spline
    parts: dict[str, dict[str, float]]
    """For each of the `PARTS`, each output's error."""
    times: np.ndarray | None
    """In the model's units, if the flow is unsteady."""
    over_time: dict[str, np.ndarray]

    @property
    def errors(self) -> dict[str, float]:
        return {name: rms(values) for name, values in self.over_time.items()}


def error_budget(problem: Reconstruction, model: Spline, posterior: Posterior, validation: Validation) -> ErrorBudget:
    region, offsets = CoveredRegion(problem, model), bulk_offsets(problem, model)
    kinds = [posterior.samples, [posterior.remaining], [_variation(model)], wavy_profiles(problem, model)]
    changes = [change for own in (*kinds, offsets) for change in own]
    kind_of_change = np.repeat(range(len(kinds)), [len(own) for own in kinds])
    squares = [region.mean_squares(change) for change in changes]
    # For each output, the mean square of each change (rows) at each time (columns), and its sum over each kind.
    tables = {name: np.array([own[name] for own in squares]) for name in model.coefficients}
    sums = {
        name: np.bincount(kind_of_change, table.mean(1)[: len(kind_of_change)], len(kinds))
        for name, table in tables.items()
    }
    solved = {name: np.sqrt(own[:2] / [len(posterior.samples), 1]) for name, own in sums.items()}

    parts, over_time = error_parts(problem, validation, region, posterior.samples, solved), {}
    for name, table in tables.items():
        gains = np.r_[_gains(parts[name], sums[name])[kind_of_change], np.ones(len(offsets))]
        changes = [change | {name: np.float32(gain**0.5) * change[name]} for change, gain in zip(changes, gains)]
        is_field = name in model.normalization.fields
        true_spread = 1 + is_field * MISSING_AMPLITUDE * np.linalg.norm(parts[name])
        over_time[name] = np.sqrt(gains @ table) / true_spread
        of_offsets = table[len(kind_of_change) :].mean(1).sum() ** 0.5
        parts[name] = np.hypot(parts[name], [of_offsets, 0, 0]) / true_spread
    by_part = {part: {name: float(own[index]) for name, own in parts.items()} for index, part in enumerate(PARTS)}
    return ErrorBudget(replace(model, errors=ErrorFields.of(changes)), by_part, region.times, over_time)


def _gains(parts: np.ndarray, present: np.ndarray) -> np.ndarray:
    """The factor on the variance of each kind of change, from that which is `present` to that which is wanted."""
    posterior, convergence, resolution = parts**2
    shares = RESOLUTION_SHARES * (present > 0)
    wanted = np.array([posterior, convergence, 0, 0]) + resolution * shares / (shares.sum() or 1)
    return np.divide(wanted, present, np.zeros(len(wanted)), where=present > 0)


def _variation(model: Spline) -> Change:
    """Each field less its mean. An unknown number has none."""
    return {name: own - own.mean() for name, own in model.coefficients.items()}
