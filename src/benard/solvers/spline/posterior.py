"""Samples of a spline's posterior, from linear solves with random residuals.

With the Jacobian A of the weighted residuals, and random numbers xi that have the residuals' own variance,

    e = (A^T A)^-1 A^T xi

has the covariance of the posterior (Papandreou and Yuille 2010). That is a Gauss-Newton step with xi in place of the
residuals, so it runs on the code that the fit has compiled.
"""

import math
from collections.abc import Sequence

import numpy as np

from benard.models.spline import Spline
from benard.solvers.budget import Budget
from benard.solvers.evidence import Change, Posterior
from benard.solvers.history import HistoryEntry
from benard.solvers.spline.first_guess import on_bases
from benard.solvers.spline.level import LevelDescent
from benard.solvers.spline.schedule import Schedule
from benard.solvers.spline.tuning import TUNING


def posterior(
    descent: LevelDescent,
    deviation: float,
    earlier: Spline,
    history: Sequence[HistoryEntry],
    steps: int,
    rng: np.random.Generator,
) -> Posterior:
    """The posterior about a descent's start, from solves of so many `steps`.

    `deviation` is that of a weighted residual. The model has moved from the `earlier` one in its last rounds.
    """
    # Conjugate gradients reach the weakly held modes last, so a sample that is cut short is too small.
    shortfall = max(TUNING.sample_steps[0] / steps, 1) ** TUNING.sample_growth
    size = TUNING.sample_factor * shortfall * deviation
    samples = [descent.response_to_noise(size, steps, rng) for _ in range(TUNING.samples)]
    return Posterior(samples, _remaining_change(descent.start, earlier, history))


def steps_for_sample(schedule: Schedule, budget: Budget) -> int:
    """The steps of each solve: a share of those on the last level, as far as the time that was kept back allows."""
    fewest, most = TUNING.sample_steps
    wanted = TUNING.posterior_share / TUNING.samples * (budget.steps_taken - schedule.first_step)
    steps = min(float(np.clip(wanted, fewest, most)), budget.steps_taken / 4 / TUNING.samples)
    if budget.timed and budget.steps_taken > schedule.first_step:
        steps = min(steps, budget.seconds_to_deadline / TUNING.samples / schedule.seconds_per_step(budget))
    return max(math.ceil(steps), 2)  # The first step only finds the gradient.


def _remaining_change(model: Spline, earlier: Spline, history: Sequence[HistoryEntry]) -> Change:
    """What further steps would still change, as a multiple of what the last rounds did.

    The first steps on new knots mostly remove the error of the old ones, so they count for less.
    """
    last = history[-1]
    level_start = max((entry.step for entry in history if entry.stage.number < last.stage.number), default=0)
    factor = TUNING.remaining_factor * min((last.step - level_start) / TUNING.settling_steps, 1) ** 0.5
    before = on_bases(earlier, model.bases).coefficients
    return {name: np.float32(factor) * (own - before[name]) for name, own in model.coefficients.items()}
