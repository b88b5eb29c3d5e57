"""The spline solver: Gauss-Newton steps from coarse knots to fine, with one second start on the way."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from benard.errors import InputError
from benard.models.base import Model
from benard.models.fitted import FittedModel
from benard.models.spline import Spline
from benard.problem.blocks import data_term
from benard.problem.random_streams import RandomStream
from benard.problem.reconstruction import Reconstruction
from benard.solvers.budget import Budget, memory_in_reach
from benard.solvers.evidence import Evidence, field_spread, relative_change, rms
from benard.solvers.gradient_balance import balanced
from benard.solvers.history import SHORT_OF_MEMORY, HistoryEntry, Stage, kept_rounds
from benard.solvers.solver import Round, SolverState
from benard.solvers.spline import resolution
from benard.solvers.spline.collocation import Bases
from benard.solvers.spline.evidence import spline_evidence
from benard.solvers.spline.first_guess import disturbed, first_spline, on_bases
from benard.solvers.spline.level import Level, LevelDescent, Objective
from benard.solvers.spline.schedule import Schedule, first_level_cost
from benard.solvers.spline.tuning import TUNING
from benard.solvers.validation import GridValidator, Validation
from benard.solvers.variances.estimation import estimated
from benard.solvers.variances.model import Variances, error_maps
from benard.solvers.variances.modes import prior_modes


class SplineSolver:
    """Reconstructs fields as tensor products of B-splines."""

    def __init__(self, problem: Reconstruction, budget: Budget, seed: int) -> None:
        self.problem, self.budget, self.seed = problem, budget, seed
        self.first_bases = self._first_bases()
        self.validator = GridValidator(problem)
        self.schedule = Schedule()
        self.level: Level | None = None
        self.variances: Variances | None = None
        self.second_start_model: Callable[[], Spline] | None = None
        """Between the two rounds of the second start, this gives the state that the first has reached."""

    def first_model(self, earlier: FittedModel | None = None) -> Spline:
        model = first_spline(self.problem, self.first_bases, earlier)
        if self.problem.case.training.ensemble:  # Members that began alike would agree too readily.
            return disturbed(model, np.random.default_rng([self.seed, RandomStream.MEMBER_START]))
        return model

    def validate(self, model: Model) -> Validation:
        return self.validator.validate(model)

    def plan_round(self, model: Model, validation: Validation, history: Sequence[HistoryEntry]) -> Round | str:
        """Go on with the level until it is done, then make the second start if it is still due, and then refine."""
        assert isinstance(model, Spline)
        rounds, budget = kept_rounds(history), self.budget
        on_this_level = [entry for entry in rounds if entry.stage.number == self.schedule.level]
        if not on_this_level:
            return self._round(model, model.bases, validation, rounds)

        movement = max(map(rms, relative_change(self.problem, rounds[-2].fields, rounds[-1].fields).values()))
        # A second start has two rounds, and they are the only ones that are not kept.
        second_start_is_done = len(history) - len(rounds) == 2
        if second_start_is_done and self._is_within_tolerance(rounds[-1], movement):
            return "the tolerance is met"
        if not history[-1].stage.second_start and not self.schedule.level_is_done(on_this_level, movement, budget):
            reason = self.schedule.reason_to_stop(on_this_level, movement, budget)
            return reason or self._round(model, model.bases, validation, rounds)
        if not second_start_is_done and not self.problem.case.training.ensemble:  # Its members are other starts.
            return self._second_start(model, validation, rounds)
        return self._refined_round(model, validation, rounds)

    def evidence(self, history: Sequence[HistoryEntry], best_index: int) -> Evidence:
        return replace(spline_evidence(self.problem, history, best_index), variances=self.variances)

    def state(self) -> SolverState:
        schedule = self.schedule
        numbers = {"level": schedule.level, "step": schedule.first_step, "spent": schedule.first_second}
        arrays = self.second_start_model().arrays() if self.second_start_model else {}
        return SolverState(
            numbers | {"last": schedule.is_last, "variances": self.variances and self.variances.numbers()}, arrays
        )

    def restore(self, state: SolverState) -> None:
        numbers, arrays = state
        is_last = numbers["last"] and not self.budget.timed  # More time may be worth another level.
        self.schedule = Schedule(numbers["level"], numbers["step"], numbers["spent"], is_last)
        self.variances = Variances.restore(numbers["variances"]) if numbers.get("variances") else None
        self.second_start_model = partial(Spline.restore, self.problem.normalization, arrays) if arrays else None

    def _first_bases(self) -> Bases:
        problem, memory = self.problem, self.budget.memory(self.problem.case.training.memory)
        # With more unknowns than observations, the first level would chase single values and converge slowly.
        most_splines = max(map(problem.value_count, problem.observed_fields))
        if problem.solids:
            most_splines = max(most_splines, TUNING.least_first_level_size)
        cost, densities = (
            first_level_cost(self.budget, resolution.data_cost(problem)),
            resolution.initial_knot_densities(problem),
        )
        bases = resolution.finest_bases(problem, densities, cost, memory, TUNING.most_first_level_factor, most_splines)
        if (needed := resolution.memory_needed(problem, bases)) > memory:
            raise InputError(
                f"A spline needs {needed / 1e9:.1f} GB for these data even at its coarsest, and {memory / 1e9:.1f} GB "
                "are allowed. Raise training.memory, thin the data, or use --model mlp."
            )
        return bases

    def _is_within_tolerance(self, entry: HistoryEntry, movement: float) -> bool:
        """Within half of the case's tolerance, which leaves room for packing. The held-out errors have to show it."""
        problem, tolerance = self.problem, self.problem.case.training.tolerance
        if not tolerance:
            return False
        held_out_errors = [
            entry.validation_terms.get(data_term(name), 1) ** 0.5 / field_spread(problem, name, entry.fields[name])
            for name in problem.observed_fields
        ]
        return max(2 * movement, *held_out_errors) < 0.5 * tolerance

    def _refined_round(self, model: Spline, validation: Validation, rounds: Sequence[HistoryEntry]) -> Round | str:
        """The first round of a finer level, if one is worth its cost, and else one more of what is now the last.

        `growth` is the factor by which the cost of a step may rise. A string in place of a round is the reason to stop.
        """
        problem, budget = self.problem, self.budget
        weights = self.variances.weights(problem, {}).terms if self.variances else problem.weights
        lightest = min(weights[term.name] for term in problem.interior_terms)
        growth, is_last = self.schedule.refinement(problem, rounds, budget, lightest)
        if growth > TUNING.least_growth:
            cost = resolution.step_cost(problem, model.bases)
            densities = resolution.measured_knot_densities(problem, model)
            bases = resolution.finest_bases(
                problem, densities, growth * cost, budget.memory(problem.case.training.memory)
            )
            if resolution.step_cost(problem, bases) > TUNING.least_growth * cost:
                if budget.steps and resolution.memory_needed(problem, bases) > memory_in_reach():
                    return SHORT_OF_MEMORY  # Coarser knots would fit, but the run would not repeat.
                self.schedule = Schedule(self.schedule.level + 1, budget.steps_taken, budget.seconds_in_steps, is_last)
                return self._round(model, bases, validation, rounds)
        self.schedule = replace(self.schedule, is_last=True)
        return self._round(model, model.bases, validation, rounds)

    def _round(self, model: Spline, bases: Bases, validation: Validation, rounds: Sequence[HistoryEntry]) -> Round:
        """A step on some knots, under variances that are estimated anew from the model."""
        problem = self.problem
        if len(rounds) > 1:
            modes = prior_modes(problem, model, self._is_recurrent(rounds))
            earlier_squares = rounds[-2].validation_terms if self.variances and len(rounds) > 2 else None
            old = self.variances or Variances.first(problem, modes)
            self.variances = estimated(problem, old, modes, validation, earlier_squares)
            self.variances = self.variances.refined(problem, _spline_count(bases) / _spline_count(model.bases))
        model = on_bases(model, bases)
        descent = self._descent(model, model, validation, rounds)
        steps, seconds = self.schedule.round_limits(self.budget, resolution.step_cost(problem, bases))
        return replace(_round_of(self.schedule.stage, descent, steps, seconds), gradient_norms=descent.gradient_norms)

    def _second_start(self, model: Spline, validation: Validation, rounds: Sequence[HistoryEntry]) -> Round:
        """One of two rounds from a disturbed model. The second shows how fast the disturbance fades."""
        if self.second_start_model:
            descent = self._descent(self.second_start_model(), model, validation, rounds)
            self.second_start_model = None
        else:
            # At first the disturbed model misses all data, and they must not count as outliers for that.
            start = disturbed(model, np.random.default_rng([self.seed, RandomStream.SECOND_START]))
            descent = self._descent(start, model, replace(validation, noise={}), rounds)
            self.second_start_model = descent.model

        budget, seconds = self.budget, math.inf
        most_steps = TUNING.second_start_step_share * budget.steps_left + 1
        # Each round takes half as many steps as the fit has so far, but enough to show a recovery.
        steps = int(min(max(rounds[-1].step / 2, TUNING.fewest_second_start_steps), most_steps))
        if budget.timed:  # A few steps show no rate of recovery, so slow ones get a larger share of the time.
            # A round gets the time of 100 steps, within these limits, and at least half a second.
            limits = np.multiply(TUNING.second_start_time_shares, budget.seconds_left)
            seconds = max(float(np.clip(100 * budget.seconds_in_steps / budget.steps_taken, *limits)), 0.5)
        return _round_of(Stage("second start", self.schedule.level, second_start=True), descent, steps, seconds)

    def _descent(
        self, start: Spline, model: Spline, validation: Validation, rounds: Sequence[HistoryEntry]
    ) -> LevelDescent:
        """A step from `start`, with the maps, the prior's modes and the preconditioner that suit `model`."""
        problem, first_round = self.problem, len(rounds) == 1
        if self.level is None or self.level.bases is not model.bases:
            self.level = Level(problem, model.bases)
        modes = prior_modes(problem, model, self._is_recurrent(rounds))
        variances = self.variances or Variances.first(problem, modes)
        # Before the first step, the model says nothing about the noise or about the size of the equations' terms.
        linearization = self.validator.typical_linearization() if first_round else validation.linearization
        weights = variances.weights(problem, {} if first_round else validation.noise)
        maps = error_maps(problem, linearization, uniform=first_round)
        weights = weights._replace(error_maps=maps, precisions=variances.precisions(problem, modes))
        if problem.case.training.balance:
            weights = weights._replace(terms=balanced(weights.terms, rounds))
        return LevelDescent(self.level, start, Objective(weights, modes, linearization), hold_unknowns=first_round)

    def _is_recurrent(self, rounds: Sequence[HistoryEntry]) -> bool:
        """Whether the fields have come far enough to show their own patterns in time."""
        return rounds[-1].step > TUNING.recurrence_steps


def _spline_count(bases: Bases) -> int:
    return sum(map(resolution.spline_count, bases.values()))


def _round_of(stage: Stage, descent: LevelDescent, steps: int, seconds: float) -> Round:
    return Round(
        stage, descent, steps, seconds, final_terms=descent.final_terms, estimated_weights=descent.weights.terms
    )
