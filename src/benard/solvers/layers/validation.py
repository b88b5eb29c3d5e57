"""The validation of a solved equation, and the evidence on its error."""

from collections.abc import Sequence

import jax
import numpy as np

from benard.models.base import Model
from benard.models.mlp import BATCH
from benard.models.points import Points
from benard.solvers.evidence import Evidence
from benard.solvers.history import HistoryEntry
from benard.solvers.layers.collocation import GradedCollocation
from benard.solvers.layers.tuning import TUNING
from benard.solvers.noise import measured_noise
from benard.solvers.validation import Linearization, Validation

LEAST_SIZE = 1e-3
"""A solution is taken to reach at least this share of its expected size, so that one of zero can be judged."""


class GradedValidator:
    """Validates any model on one fixed set of points that crowd into the layers."""

    @jax.enable_x64(True)
    def __init__(self, collocation: GradedCollocation) -> None:
        self.collocation, rng = collocation, np.random.default_rng(0)
        self.batches = [collocation.batch(draws, rng) for draws in collocation.draws(TUNING.validation_batches, rng)]
        self.points = Points(tuple(np.concatenate([batch.points for batch in self.batches]).T), gridded=False)
        self._residuals = jax.jit(collocation.residuals)

    def validate(self, model: Model) -> Validation:
        """A model's residuals and fields at the fixed points, and its misfits to the held-out data.

        Each term of the loss owns the same rows of every batch, which are gathered here. No slopes are computed.
        """
        collocation, problem = self.collocation, self.collocation.problem
        outputs = {
            request: values.astype(float)
            for request, values in model.evaluate(collocation.requests, self.points).items()
        }
        by_batch = []
        with jax.enable_x64(True):
            for index, batch in enumerate(self.batches):
                own_outputs = {request: values.reshape(-1, BATCH)[index] for request, values in outputs.items()}
                by_batch.append(self._residuals(own_outputs, batch))

        names = [term.name for term in collocation.terms]
        point_index = np.arange(self.points.size).reshape(-1, BATCH)
        linearization = Linearization(
            points={name: self.points.take(point_index[:, collocation.rows[name]].ravel()) for name in names},
            residuals={name: np.concatenate([residuals[name].values for residuals in by_batch]) for name in names},
            slopes={name: {} for name in names},
            squared_parts={},
        )
        fields = {name: outputs[name, ()] for name in problem.normalization.outputs}
        return Validation(linearization, measured_noise(problem, model), fields)


def solution_size(values: np.ndarray) -> float:
    """The largest value of a solved field, against the size that was expected of it."""
    return max(float(np.abs(values).max()), LEAST_SIZE)


def solution_evidence(history: Sequence[HistoryEntry], best_index: int) -> Evidence:
    """The movement over the last steps, against the solution's size. The residuals read as errors already."""
    best, before_best = history[best_index], history[: max(best_index, 1)]
    earlier = min(before_best, key=lambda entry: abs(entry.step - TUNING.comparison_progress * best.step))
    movement = {name: (values - earlier.fields[name]) / solution_size(values) for name, values in best.fields.items()}
    return Evidence(movement=movement)
