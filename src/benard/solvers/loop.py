"""The one loop of every fit: rounds of steps, each followed by a validation on points that the steps do not see."""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from benard.solvers.budget import Budget
from benard.solvers.history import INTERRUPTED, START, STEPS_USED_UP, TIME_USED_UP, FitState, HistoryEntry, Stage
from benard.solvers.solver import Progress, Round, Solver
from benard.solvers.tuning import TUNING
from benard.solvers.validation import Validation

logger = logging.getLogger(__name__)


@dataclass
class Loop:
    """Carries out the rounds that a solver plans, within a budget."""

    solver: Solver
    budget: Budget
    on_steps: Callable[[str], None] = lambda label: None
    """Called with the stage's label after every few steps."""
    on_round: Callable[[FitState], None] = lambda fit: None
    """Called whenever the fit is in a state from which it resumes exactly."""
    interrupted: Callable[[], bool] = lambda: False
    origin: float = 0.0
    """The reading of the budget's clock from which the history counts its seconds."""

    def run(self, fit: FitState) -> Validation:
        """Fit until the budget or the solver ends it. Returns the validation of the best model."""
        solver, clock = self.solver, self.budget.clock
        validation = solver.validate(fit.model)
        best_validation = validation if fit.best is fit.model else solver.validate(fit.best)
        if not fit.history:
            fit.history.append(self._entry(START, {}, validation, solver.problem.weights))
        self.on_round(fit)

        overhead = 0.0  # The seconds that the last round took apart from its steps.
        while not (stop_reason := self._reason_to_stop(fit, overhead)):
            began = clock()
            planned = solver.plan_round(fit.model, validation, fit.history)
            if isinstance(planned, str):
                stop_reason = planned
                break
            # A new stage compiles, which its further rounds do not.
            overhead = clock() - began if planned.stage == fit.history[-1].stage else 0.0
            training_terms, repeatable = self._descend(planned, fit)

            began = clock()
            validation = self._record(planned, training_terms, fit) or validation
            if fit.best is fit.model:
                best_validation = validation
            del planned  # Its arrays are large, and the next round allocates its own.
            if repeatable and not fit.broken_terms:
                self.on_round(fit)
            overhead += clock() - began
        fit.stop_reason = stop_reason
        logger.info("The fit ends after %d steps: %s.", self.budget.steps_taken, stop_reason)
        return best_validation

    def _reason_to_stop(self, fit: FitState, overhead: float) -> str:
        if fit.broken_terms:
            return f"{', '.join(fit.broken_terms)} is not finite"
        if self.interrupted():
            return INTERRUPTED
        if self.budget.steps_left <= 0:
            return STEPS_USED_UP
        # Another round needs time for its planning and validation too. The first round is exempt.
        if self.budget.seconds_left <= 1.5 * overhead and len(fit.history) > 1:
            return TIME_USED_UP
        return ""

    def _descend(self, planned: Round, fit: FitState) -> tuple[dict[str, float], bool]:
        """Take a round's steps. Returns the last loss terms, and whether a repeat would have ended here too.

        The steps go to compiled code in short calls, each sized from the speed of the one before. If the loss stays
        infinite or NaN, the terms at fault are put into `fit.broken_terms`.
        """
        budget = self.budget
        steps_left, seconds_left = min(planned.steps, budget.steps_left), planned.seconds
        training_terms = planned.descent.advance(0, Progress(budget.progress, 0.0))  # This compiles, untimed.
        seconds_per_step, failures = 0.0, 0
        broken_terms: list[str] = []
        while steps_left and seconds_left > 0 and failures < TUNING.failed_dispatches and not self.interrupted():
            if seconds_per_step and budget.seconds_left <= 0:
                break
            seconds = min(TUNING.dispatch_seconds, seconds_left, budget.seconds_left)
            affordable = seconds / seconds_per_step if seconds_per_step else 0
            count = int(min(max(affordable, 2), TUNING.dispatch_steps, steps_left))
            began = budget.clock()
            terms = planned.descent.advance(count, Progress(budget.progress, budget.share_of_step(seconds_per_step)))
            took = budget.clock() - began
            seconds_per_step, steps_left, seconds_left = took / count, steps_left - count, seconds_left - took
            budget.spend(count, took)
            self.on_steps(planned.stage.label)

            # An optimiser backs off from a trial step whose loss is not finite, so one such step is no failure yet.
            if not_finite := [name for name, value in terms.items() if not math.isfinite(value)]:
                failures, broken_terms = failures + 1, broken_terms or not_finite
            else:
                failures, broken_terms, training_terms = 0, [], terms
        gave_up = failures >= TUNING.failed_dispatches
        if broken_terms and (gave_up or self.solver.validate(planned.descent.model()).linearization.broken_terms):
            fit.broken_terms = broken_terms
        # A round that was cut short would not repeat. With a timed budget, no round does, so any end will serve.
        return training_terms, not steps_left or budget.timed

    def _record(self, planned: Round, training_terms: dict[str, float], fit: FitState) -> Validation | None:
        """Validate a round's model, and note it in the history. Returns its validation, unless it has broken down."""
        model = planned.descent.model()
        validation = self.solver.validate(model)
        fit.broken_terms = fit.broken_terms or validation.linearization.broken_terms
        if fit.broken_terms:
            return None
        training = self.solver.problem.case.training
        gradient_norms = planned.gradient_norms() if training.gradients or training.balance else {}
        weights = planned.estimated_weights or self.solver.problem.weights
        entry = self._entry(planned.stage, training_terms | planned.final_terms(), validation, weights)
        entry = replace(entry, gradient_norms=gradient_norms)
        fit.history.append(entry)
        logger.info("Step %d, %s: the validation loss is %.3g.", entry.step, entry.stage.label, entry.validation_loss)
        fit.model = model
        # A later model counts as the best while its loss is within the factor `tie` of the lowest.
        tie = TUNING.tie_with_variances if planned.estimated_weights else TUNING.tie
        if entry.validation_loss <= tie * min(earlier.validation_loss for earlier in fit.history):
            fit.best, fit.best_index = model, len(fit.history) - 1
        return validation

    def _entry(
        self, stage: Stage, training_terms: dict[str, float], validation: Validation, weights: Mapping[str, float]
    ) -> HistoryEntry:
        problem = self.solver.problem
        # A field with no held-out values counts with its training misfit, and before the first step as wholly missed.
        terms = dict.fromkeys(problem.exact_terms, 0.0) | training_terms | validation.mean_squares
        loss = sum(weight * terms.get(name, 1.0) for name, weight in weights.items())
        return HistoryEntry(
            step=self.budget.steps_taken,
            seconds=self.budget.clock() - self.origin,
            stage=stage,
            validation_loss=loss if math.isfinite(loss) else math.inf,
            training_terms=training_terms,
            validation_terms=validation.mean_squares,
            fields=validation.fields,
        )
