"""Writing a single fit's files, while it goes on and when it ends."""

import math
from collections.abc import Sequence

import pandas as pd
import tomli_w

from benard.diagnostics.judging import judge_fit
from benard.io.storage import write_text
from benard.io.stored.schema import FitRecord
from benard.runs.checkpoint import Snapshot
from benard.runs.folder import CASE, CHECKPOINT, DIAGNOSTICS, HISTORY, MODEL, PLAN, SUMMARY, RunFolder
from benard.runs.model_file import write_model
from benard.runs.results import write_diagnostics, write_summary
from benard.solvers.budget import Budget
from benard.solvers.history import FitState, HistoryEntry
from benard.solvers.solver import Solver
from benard.solvers.validation import Validation
from benard.units import Units

CHECKPOINT_SECONDS = 20.0
"""A fit is saved about this often, so a kill loses no more work than that."""


class Recorder:
    """Saves a fit. An older run in the folder stays whole until the new one has a state to save."""

    def __init__(self, folder: RunFolder, solver: Solver, units: Units, budget: Budget, record: FitRecord) -> None:
        self.folder, self.problem, self.units = folder, solver.problem, units
        self.solver, self.budget, self.record = solver, budget, record
        self.unwritten: Snapshot | None = None
        """The latest state that `note` kept, until it is written as the checkpoint."""
        # A new folder is written to at once, so that one that cannot be written is found before any work is lost.
        self.last_saved = budget.clock() if folder.has(MODEL) or folder.has(PLAN) else -math.inf

    def note(self, fit: FitState) -> None:
        """Keep a state from which the fit resumes exactly, and save it if the last one is old."""
        self.unwritten = Snapshot(fit, self.solver, self.budget, self.record)
        if self.budget.clock() - self.last_saved > CHECKPOINT_SECONDS:
            self._save(fit)

    def close(self, fit: FitState, validation: Validation, started: float) -> None:
        """Save the fit, judge it, and write its error fields, summary and maps.

        `started` is the clock's reading at its start.
        """
        self._save(fit)
        evidence = self.solver.evidence(fit, validation)
        fitted, summary, maps = judge_fit(self.problem, fit, validation, evidence, self.units)
        summary = summary.updated(
            steps=self.budget.steps_taken,
            seed=self.record.seed,
            seconds=round(self.budget.clock() - started, 2),
            notes=self.record.notes,
        )
        with self.folder.publishing(keep=(MODEL, CHECKPOINT, CASE, HISTORY)) as scratch_path:
            if fitted.model.error_count:
                write_model(fitted, scratch_path(MODEL))
            write_diagnostics(scratch_path(DIAGNOSTICS), maps)
            write_summary(scratch_path(SUMMARY), summary)

    def _save(self, fit: FitState) -> None:
        """Write the best model, the case, the history and any new checkpoint, in place of the folder's run."""
        with self.folder.publishing(keep=[CHECKPOINT]) as scratch_path:
            write_model(self.problem.standalone(fit.best, self.units), scratch_path(MODEL))
            if self.unwritten:
                self.unwritten.write(scratch_path(CHECKPOINT))
            write_text(scratch_path(CASE), tomli_w.dumps(self.record.case))
            write_text(scratch_path(HISTORY), _history_table(fit.history).to_csv(index=False, float_format="%.6g"))
        self.unwritten, self.last_saved = None, self.budget.clock()


def _history_table(history: Sequence[HistoryEntry]) -> pd.DataFrame:
    """The contents of `history.csv`: a row for each round of steps."""
    rows = []
    for entry in history:
        row = {"step": entry.step, "seconds": round(entry.seconds, 2), "stage": entry.stage.label}
        row |= {"validation_loss": entry.validation_loss}
        row |= {f"trained_{term}": value for term, value in entry.training_terms.items()}
        row |= {f"checked_{term}": value for term, value in entry.validation_terms.items()}
        for term, norms in entry.gradient_norms.items():
            row |= {f"gradient_{term}:{part}": norm for part, norm in norms.items()}
        rows.append(row)
    return pd.DataFrame(rows)
