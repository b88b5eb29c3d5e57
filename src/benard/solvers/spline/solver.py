"""The spline solver: Gauss-Newton steps from coarse knots to fine, and then samples of the posterior."""

from collections.abc import Sequence
from dataclasses import replace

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
from benard.solvers.history import SHORT_OF_MEMORY, FitState, HistoryEntry
from benard.solvers.solver import Round, SolverState
from benard.solvers.spline import resolution
from benard.solvers.spline.collocation import Bases
from benard.solvers.spline.first_guess import disturbed, first_spline, on_bases
from benard.solvers.spline.level import Level, LevelDescent, Objective
from benard.solvers.spline.posterior import posterior, steps_for_sample
from benard.solvers.spline.schedule import Schedule, first_level_cost
from benard.solvers.spline.tuning import TUNING
from benard.solvers.validation import GridValidator, Validation
from benard.solvers.variances.estimation import estimated
from benard.solvers.variances.model import Variances, error_maps, heaviest_data_weight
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
        self.round_starts: list[Spline] = []
        """The models that the last two rounds began with."""

    def first_model(self, earlier: FittedModel | None = None) -> Spline:
        model = first_spline(self.problem, self.first_bases, earlier)
        if self.problem.case.training.ensemble:  # Members that began alike would agree too readily.
            return disturbed(model, np.random.default_rng([self.seed, RandomStream.MEMBER_START]))
        return model

    def validate(self, model: Model) -> Validation:
        return self.validator.validate(model)

    def plan_round(self, model: Model, validation: Validation, history: Sequence[HistoryEntry]) -> Round | str:
        """Go on with the level until it is done, and then refine."""
        assert isinstance(model, Spline)
        budget = self.budget
        budget.reserve = self.schedule.posterior_seconds(budget)
        on_this_level = [entry for entry in history if entry.stage.number == self.schedule.level]
        if not on_this_level:
            return self._round(model, model.bases, validation, history)

        movement = max(map(rms, relative_change(self.problem, history[-2].fields, history[-1].fields).values()))
        if self._is_within_tolerance(history[-1], movement):
            return "the tolerance is met"
        if not self.schedule.level_is_done(on_this_level, movement, budget):
            reason = self.schedule.reason_to_stop(on_this_level, movement, budget)
            return reason or self._round(model, model.bases, validation, history)
        return self._refined_round(model, validation, history)

    def evidence(self, fit: FitState, validation: Validation) -> Evidence:
        best, last, history = fit.best, fit.model, fit.history[: fit.best_index + 1]
        assert isinstance(best, Spline) and isinstance(last, Spline)
        if not fit.has_ended or not fit.best_index:
            return Evidence(variances=self.variances)
        descent, variances = self._descent(best, validation, history)
        deviation = heaviest_data_weight(self.problem, variances.noise) ** -0.5  # The loss counts in that weight.
        earlier = self.round_starts[0] if best is last and self.round_starts else last
        steps, rng = (
            steps_for_sample(self.schedule, self.budget),
            np.random.default_rng([self.seed, RandomStream.POSTERIOR]),
        )
        return Evidence(posterior(descent, deviation, earlier, history, steps, rng), self.variances)

    def state(self) -> SolverState:
        schedule = self.schedule
        numbers = {"level": schedule.level, "step": schedule.first_step, "spent": schedule.first_second}
        arrays = {f"{i}:{name}": a for i, model in enumerate(self.round_starts) for name, a in model.arrays().items()}
        return SolverState(
            numbers | {"last": schedule.is_last, "variances": self.variances and self.variances.numbers()}, arrays
        )

    def restore(self, state: SolverState) -> None:
        numbers, arrays = state
        is_last = numbers["last"] and not self.budget.timed  # More time may be worth another level.
        self.schedule = Schedule(numbers["level"], numbers["step"], numbers["spent"], is_last)
        self.variances = Variances.restore(numbers["variances"]) if numbers.get("variances") else None
        starts = ({key[2:]: array for key, array in arrays.items() if key.startswith(f"{i}:")} for i in range(2))
        self.round_starts = [Spline.restore(self.problem.normalization, own) for own in starts if own]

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
                budget.reserve = self.schedule.posterior_seconds(budget)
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
        descent, _ = self._descent(model, validation, rounds)
        self.round_starts = [*self.round_starts[-1:], model]
        steps, seconds = self.schedule.round_limits(self.budget, resolution.step_cost(problem, bases))
        return Round(
            self.schedule.stage,
            descent,
            steps,
            seconds,
            descent.gradient_norms,
            descent.final_terms,
            descent.weights.terms,
        )

    def _descent(
        self, model: Spline, validation: Validation, rounds: Sequence[HistoryEntry]
    ) -> tuple[LevelDescent, Variances]:
        """A step from a model, and its variances. Its maps, prior's modes and preconditioner suit that model."""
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
        objective = Objective(weights, modes, linearization)
        return LevelDescent(self.level, model, objective, hold_unknowns=first_round), variances

    def _is_recurrent(self, rounds: Sequence[HistoryEntry]) -> bool:
        """Whether the fields have come far enough to show their own patterns in time."""
        return rounds[-1].step > TUNING.recurrence_steps


def _spline_count(bases: Bases) -> int:
    return sum(map(resolution.spline_count, bases.values()))
