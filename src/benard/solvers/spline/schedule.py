"""When a spline fit moves to finer knots, how much finer, and when it ends.

Here a fit's movement is the largest RMS change of any field in the last round, against that field's spread.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from benard.problem.problem import Problem
from benard.solvers.budget import Budget
from benard.solvers.history import HistoryEntry, Stage
from benard.solvers.spline.tuning import TUNING


class Refinement(NamedTuple):
    """The cost of a step on the next level against that on this one, and whether the next is the last."""

    growth: float
    is_last: bool


NO_REFINEMENT = Refinement(1.0, True)


def first_level_cost(budget: Budget, data_cost: float) -> float:
    """The cost of a step on the first level, of which `data_cost` goes to the observations whatever the knots."""
    if budget.timed and budget.seconds_left < 4 * TUNING.setup_seconds:  # There is time for one level only.
        affordable = (budget.seconds_left - TUNING.setup_seconds) / (2 * TUNING.last_level_steps[0])
        return data_cost + max(affordable, TUNING.first_level_cost, data_cost)
    return data_cost + max(TUNING.first_level_cost, data_cost / 2)


@dataclass(frozen=True)
class Schedule:
    """The present level, and what the budget had spent when it began."""

    level: int = 1
    first_step: int = 0
    first_second: float = 0.0
    is_last: bool = False

    @property
    def stage(self) -> Stage:
        return Stage(f"level {self.level}", self.level)

    def seconds_per_step(self, budget: Budget) -> float:
        """The measured speed on this level, which has had some steps."""
        return (budget.seconds_in_steps - self.first_second) / (budget.steps_taken - self.first_step)

    def posterior_seconds(self, budget: Budget) -> float:
        """The time to keep back for the posterior, if this level should be the last."""
        on_level = budget.seconds_in_steps - self.first_second + budget.seconds_to_deadline
        return TUNING.posterior_share / (1 + TUNING.posterior_share) * on_level if budget.timed else 0.0

    def round_limits(self, budget: Budget, step_cost: float) -> tuple[int, float]:
        """The most steps and seconds of the next round, if a step has this cost."""
        fewest_at_first, fewest_later, most = TUNING.round_steps
        # Each round loses the search directions, so cheap steps should outweigh the round's own setup.
        worth_setup = min(TUNING.round_cost / step_cost, most / 3, (budget.steps or math.inf) / TUNING.fewest_rounds)
        fewest = max(fewest_at_first if self.level == 1 else fewest_later, worth_setup if budget.steps_taken else 0)
        steps = int(np.clip(TUNING.round_growth * (budget.steps_taken - self.first_step), fewest, most))
        if budget.timed and not self.is_last:
            return steps, max(TUNING.level_time_shares[1] * budget.seconds_left, 1)
        return steps, math.inf

    def level_is_done(self, rounds: Sequence[HistoryEntry], movement: float, budget: Budget) -> bool:
        """Whether the fields move less than these knots can resolve, or the level has had its share of the budget."""
        if self.is_last:
            return False
        negligible = TUNING.settled_movement * math.sqrt(rounds[-1].validation_loss) + 1e-4
        fewest_rounds, most_on_first_level = TUNING.level_rounds
        if (len(rounds) >= fewest_rounds and movement < negligible) or (
            self.level == 1 and len(rounds) >= most_on_first_level
        ):
            return True
        if budget.timed:
            share = TUNING.level_time_shares[0 if self.level == 1 else 1]
            return budget.seconds_in_steps - self.first_second > share * budget.seconds_left
        return rounds[-1].step - self.first_step > min(
            TUNING.level_step_share * budget.steps_left, TUNING.most_steps / 4
        )

    def reason_to_stop(self, rounds: Sequence[HistoryEntry], movement: float, budget: Budget) -> str:
        """The reason to stop before the budget does, if there is one. `rounds` are those of this level."""
        # With no budget to use up, a movement that is small against the remaining error is not worth waiting for.
        negligible = TUNING.least_movement + (0 if budget.limited else 0.1 * math.sqrt(rounds[-1].validation_loss))
        if len(rounds) > 3 and movement < negligible:
            return "the fields stopped changing, and finer knots would not help or do not fit the budget"
        if not budget.limited and rounds[-1].step - self.first_step > TUNING.most_steps:
            return "the held-out error stopped improving"
        return ""

    def refinement(
        self, problem: Problem, rounds: Sequence[HistoryEntry], budget: Budget, equation_weight: float
    ) -> Refinement:
        """How much finer the next level is, given the rounds of all levels so far, and the lightest equation's weight.

        There is none if the last refinement did not help, or the loss is at the level of rounding. Without a time
        limit, the cost grows by `level_growth` while enough steps are left. With one, the growth follows from the
        measured speed.
        """
        last, coarser = rounds[-1], [entry for entry in rounds if 0 < entry.stage.number < self.level]
        residuals_count = budget.timed and equation_weight < TUNING.useful_equation_weight
        has_helped = not coarser or _refining_helped(problem, coarser[-1], last, residuals_count)
        if not has_helped or last.validation_loss < TUNING.exact_loss:
            return NO_REFINEMENT
        if not budget.timed:
            enough_steps = budget.steps_left >= TUNING.last_level_steps[0] / 3
            return Refinement(TUNING.level_growth, False) if enough_steps else NO_REFINEMENT

        seconds_per_step = self.seconds_per_step(budget)
        planned_steps = np.clip(last.step - self.first_step, *TUNING.last_level_steps)
        # The factor by which a step may cost more than now, if the planned steps are to fit into the time left.
        affordable = float((budget.seconds_left - TUNING.setup_seconds) / seconds_per_step / planned_steps)
        if affordable < 2 * TUNING.level_growth:
            return Refinement(affordable, True)
        # The last level gets most of the time: with room for two, the next one is the smaller step.
        return Refinement(min(TUNING.level_growth, math.sqrt(affordable)), False)


def _refining_helped(problem: Problem, coarse: HistoryEntry, fine: HistoryEntry, residuals_count: bool) -> bool:
    """Whether the finer level cut the validation loss enough, or else the residuals, if those count."""
    before, after = (sum(entry.validation_terms[term.name] for term in problem.terms) for entry in (coarse, fine))
    residuals_fell = residuals_count and after < TUNING.least_residual_gain * before
    return fine.validation_loss < TUNING.least_gain * coarse.validation_loss or residuals_fell
