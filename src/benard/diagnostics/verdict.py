"""The verdict on a run and on each of its fields, from their estimated errors and from any doubts."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from benard.diagnostics.summary import Summary, percent
from benard.problem.blocks import data_term
from benard.problem.problem import Problem
from benard.solvers.history import FitState, HistoryEntry
from benard.solvers.validation import Validation

TRUSTED_ERROR = 0.18
"""The largest estimated error of a trusted field: midway between 10% (trust) and 25% (never trust)."""


@dataclass(frozen=True)
class Doubt:
    """A cause for doubt with its remedy, and the fields that it falls on. None stands for all."""

    text: str
    fields: Collection[str] | None = None

    def concerns(self, name: str) -> bool:
        return self.fields is None or name in self.fields

    def covers(self, other: "Doubt") -> bool:
        """Whether it falls on every field that the other does."""
        return self.fields is None or (other.fields is not None and set(other.fields) <= set(self.fields))


@dataclass(frozen=True)
class Errors:
    """The relative errors of a fit, as fractions."""

    estimated: Mapping[str, float]
    """Each field's estimated error."""
    held_out: Mapping[str, float]
    """Each observed field's misfit at the values that the fit did not see."""
    residuals: Mapping[str, float]
    """The residual of each equation and wall condition."""


def conclude(fit: FitState, errors: Errors, doubts: Sequence[Doubt], support: Sequence[str]) -> Summary:
    """The verdict: "failed" after a breakdown, "doubtful" with any `doubts`, and else "trusted" for its `support`."""
    unknown = [name for name, error in errors.estimated.items() if not np.isfinite(error)]
    if unknown := [name for name in unknown if not any(doubt.concerns(name) for doubt in doubts)]:
        text = f"The error of {', '.join(unknown)} could not be estimated. Check the data and the case."
        doubts = [*doubts, Doubt(text, unknown)]
    summary = Summary(
        verdict="doubtful" if doubts else "trusted",
        verdict_by_field={
            name: "doubtful" if any(doubt.concerns(name) for doubt in doubts) else "trusted"
            for name in errors.estimated
        },
        reasons=[doubt.text for doubt in doubts] or list(support),
        estimated_error_pct=percent(errors.estimated),
        held_out_error_pct=percent(errors.held_out),
        residual_pct=percent(errors.residuals),
    )
    if not fit.broken_terms:
        return summary
    reason = f"The fit broke down: {fit.stop_reason}. Check that term for a root, logarithm or quotient."
    return summary.updated(
        verdict="failed", verdict_by_field=dict.fromkeys(errors.estimated, "failed"), reasons=[reason]
    )


def held_out_misfits(problem: Problem, validation: Validation) -> dict[str, float]:
    """The RMS misfit of each field that has held-out values, in units of the field's expected size."""
    return {
        name: validation.mean_squares[data_term(name)] ** 0.5
        for name in problem.observed_fields
        if data_term(name) in validation.mean_squares
    }


def doubts_about_steps(best: HistoryEntry, fewest_steps: int) -> Iterator[Doubt]:
    if best.step < fewest_steps:
        yield Doubt(f"The model has had only {best.step} steps. Give it the time for {4 * fewest_steps} or more.")
