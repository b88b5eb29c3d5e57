"""One fit from start to end: its problem, its solver, the loop, and the files of its run."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import jax

from benard.checks.data import refuse_certain
from benard.errors import FitError
from benard.io.storage import read_archive
from benard.io.stored.schema import Checkpoint, FitRecord, StoredSolver
from benard.models.fitted import FittedModel
from benard.models.normalization import Normalization
from benard.physics.equation import Equation
from benard.problem.building import build_problem
from benard.problem.reconstruction import Reconstruction
from benard.progress import deferred_interrupt, progress_bar
from benard.runs.checkpoint import restore_fit
from benard.runs.fingerprint import check_same_normalization
from benard.runs.folder import CHECKPOINT, MODEL, RunFolder
from benard.runs.inputs import ModelInputs
from benard.runs.model_file import read_model, restored_normalization
from benard.runs.recording import Recorder
from benard.solvers.budget import Budget
from benard.solvers.history import SHORT_OF_MEMORY, FitState
from benard.solvers.loop import Loop
from benard.solvers.selection import solver_for

CLOSING_SECONDS = 2.0
"""Kept back from the time budget, to judge and save the fit."""


@dataclass(frozen=True)
class SingleFit:
    """A fit of one model. It can be sent to a worker."""

    inputs: ModelInputs
    equations: Sequence[Equation] = ()
    load_start: Callable[[], FittedModel] | None = None
    """Gives the model whose fields are the first guess."""
    progress: bool = False
    clock: Callable[[], float] = time.monotonic
    borrowed_fields: frozenset[str] = frozenset()
    """The fields whose only data come from another model, such as a tile's neighbours."""

    def run_as_part(self, record: FitRecord, path: Path, seconds: float) -> None:
        """Fit as one of many: for so many seconds from now on, and from a checkpoint if the folder has one."""
        folder, now = RunFolder(path), self.clock()
        self.run(folder, record, now, now + seconds, folder.read_checkpoint())

    @jax.enable_x64(False)  # Each model has its own precision, whatever the caller's program has set.
    def run(
        self, folder: RunFolder, record: FitRecord, started: float, deadline: float, checkpoint: Checkpoint | None
    ) -> None:
        """Fit until the budget ends, from the folder's `checkpoint` if one is given. Times are on the `clock`."""
        problem = build_problem(self.inputs.datasets, self.inputs.case, self.equations, record.seed)
        refuse_certain(problem.mistakes, problem.case.training.stop_on_mistakes and not checkpoint)
        if isinstance(problem, Reconstruction):
            problem = replace(problem, borrowed_fields=self.borrowed_fields)
        if not problem.case.training.ensemble:  # The problem holds its own copy, and no other member needs them.
            self.inputs.datasets.clear()
        budget = Budget(record.steps, deadline - CLOSING_SECONDS, self.clock)

        stored = checkpoint.solver if checkpoint else None
        solver = solver_for(problem, budget, record.seed, stored.kind if stored else None)
        if checkpoint and stored:
            check_same_normalization(_normalization_of(stored, folder), problem.normalization, folder.path)
            fit = restore_fit(checkpoint, read_archive(folder.path / CHECKPOINT)[1], solver, budget)
        else:
            first_model = solver.first_model(self.load_start() if self.load_start else None)
            fit = FitState(first_model, first_model)

        # The history counts its seconds on through a resume, as if the fit had never paused.
        history_origin = started - (fit.history[-1].seconds if fit.history else 0.0)
        recorder = Recorder(folder, solver, self.inputs.units, budget, record)
        with deferred_interrupt() as interrupted, _fit_progress(fit, budget, self.progress) as update:
            loop = Loop(solver, budget, update, recorder.note, interrupted, history_origin)
            recorder.close(fit, loop.run(fit), started)
        if fit.broken_terms:
            raise FitError(f"The fit failed: {fit.stop_reason}. The best state before that is saved in {folder.path}.")
        if fit.stop_reason == SHORT_OF_MEMORY:
            raise FitError(
                f"The fit is paused in {folder.path}: {fit.stop_reason}. Free some and continue with --resume, "
                "or start again with a lower memory under [training]."
            )
        if interrupted():
            raise KeyboardInterrupt(f"The best state so far is saved in {folder.path}. Continue with --resume.")


def _normalization_of(stored: StoredSolver, folder: RunFolder) -> Normalization:
    """A checkpoint's normalization. In format 1, only the model file beside the checkpoint holds it."""
    if stored.normalization:
        return restored_normalization(stored.normalization)
    return read_model(folder.path / MODEL).normalization


@contextmanager
def _fit_progress(fit: FitState, budget: Budget, shown: bool) -> Iterator[Callable[[str], None]]:
    """Yields a function that redraws the progress bar, given the label of the present stage."""
    with progress_bar(shown, 1 if budget.limited else None) as redraw:

        def update(label: str) -> None:
            text = f"{label}, step {budget.steps_taken}"
            if fit.best_index:
                text += f", misfit {100 * fit.history[fit.best_index].validation_loss ** 0.5:.3g}%"
            redraw(label, text, budget.progress)

        yield update
