"""The state of a single fit between two rounds, as the stored schema."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from benard.io.storage import group, write_archive
from benard.io.stored.schema import Checkpoint, FitRecord, StoredRound, StoredSolver
from benard.runs.model_file import RESTORERS, stored_normalization
from benard.solvers.budget import Budget
from benard.solvers.history import FitState, HistoryEntry, Stage
from benard.solvers.solver import Solver, SolverState


class Snapshot:
    """A checkpoint in memory: the `header` and the `arrays` of a fit's state, which can be written later."""

    def __init__(self, fit: FitState, solver: Solver, budget: Budget, record: FitRecord) -> None:
        state = solver.state()
        stored = StoredSolver(
            kind=fit.model.kind,
            normalization=stored_normalization(fit.model.normalization),
            numbers=dict(state.numbers),
            best_index=fit.best_index,
            seconds_in_steps=budget.seconds_in_steps,
            history=[_stored_round(entry) for entry in fit.history],
        )
        seconds_left = max(budget.seconds_to_deadline, 1.0) if budget.timed else None
        spent = {"steps": budget.steps, "steps_done": budget.steps_taken, "seconds_left": seconds_left}
        self.header = Checkpoint(record=record.model_copy(update=spent), solver=stored)
        # The prefixes are part of the stored format, which io/stored/schema.py describes.
        groups = {
            "model": fit.model.arrays(),
            "method": state.arrays,
            "best": {} if fit.best is fit.model else fit.best.arrays(),
        }
        groups |= {f"check {i}": entry.fields for i, entry in enumerate(fit.history)}
        self.arrays = {f"{prefix}:{name}": array for prefix, arrays in groups.items() for name, array in arrays.items()}

    def write(self, path: Path) -> None:
        write_archive(path, self.header.model_dump(), self.arrays)


def restore_fit(checkpoint: Checkpoint, arrays: Mapping[str, np.ndarray], solver: Solver, budget: Budget) -> FitState:
    """The fit that a checkpoint holds. The solver and the budget are put back into their states too."""
    stored, record, normalization = checkpoint.solver, checkpoint.record, solver.problem.normalization
    assert stored and record
    restore_model = RESTORERS[stored.kind]
    model = restore_model(normalization, group(arrays, "model"))
    best = restore_model(normalization, group(arrays, "best")) if group(arrays, "best") else model
    history = [_restored_round(row, group(arrays, f"check {i}")) for i, row in enumerate(stored.history)]
    solver.restore(SolverState(stored.numbers, group(arrays, "method")))
    budget.spend(record.steps_done, stored.seconds_in_steps)
    return FitState(model, best, stored.best_index, history)


def _stored_round(entry: HistoryEntry) -> StoredRound:
    return StoredRound(
        step=entry.step,
        seconds=entry.seconds,
        stage_label=entry.stage.label,
        stage_number=entry.stage.number,
        validation_loss=entry.validation_loss,
        training_terms=entry.training_terms,
        validation_terms=entry.validation_terms,
        gradient_norms=entry.gradient_norms,
    )


def _restored_round(row: StoredRound, fields: dict[str, np.ndarray]) -> HistoryEntry:
    return HistoryEntry(
        step=row.step,
        seconds=row.seconds,
        stage=Stage(row.stage_label, row.stage_number),
        validation_loss=row.validation_loss,
        training_terms=row.training_terms,
        validation_terms=row.validation_terms,
        fields=fields,
        gradient_norms=row.gradient_norms,
    )
