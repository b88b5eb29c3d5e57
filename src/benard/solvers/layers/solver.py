"""The solver for boundary layers: Levenberg-Marquardt, on fresh points that crowd where the residual is large."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from threadpoolctl import threadpool_limits

from benard.errors import InputError
from benard.models.base import Model
from benard.models.fitted import FittedModel
from benard.models.layers.network import LayerNetwork, Prepared, layered_forward, prepare
from benard.models.mlp import BATCH, Layers
from benard.models.streams import DerivativeStreams
from benard.physics.record import Array
from benard.problem.blocks import Residual, ResidualBlock
from benard.problem.equation_problem import EquationProblem
from benard.problem.random_streams import RandomStream
from benard.solvers.budget import Budget
from benard.solvers.evidence import Evidence
from benard.solvers.history import FitState, HistoryEntry, Stage, has_stalled
from benard.solvers.layers.collocation import GradedBatch, GradedCollocation
from benard.solvers.layers.marquardt import FactoredJacobian, marquardt_step
from benard.solvers.layers.tuning import TUNING
from benard.solvers.layers.validation import GradedValidator, solution_evidence
from benard.solvers.solver import Progress, Round, SolverState
from benard.solvers.validation import Validation

STAGE = Stage("Levenberg-Marquardt", 1)


class NetworkParameters(NamedTuple):
    """The parameters of the solver's residual block."""

    weights: Array
    """Those of all layers, as one vector."""
    offsets: Sequence[list[Array]] = ()
    """Added to what leaves each layer. They are zero, and the residuals' slopes by them give the Jacobian cheaply."""


class LayerSolver:
    """Solves an equation with the layer-aware network.

    It is also the `Descent` of each round that it plans, through `advance` and `model`.
    """

    def __init__(self, problem: EquationProblem, budget: Budget, seed: int) -> None:
        self.problem, self.budget, self.seed = problem, budget, seed
        self.collocation = GradedCollocation(problem)
        self.streams = DerivativeStreams.for_requests(problem.normalization, self.collocation.requests)
        self.first_network = self._first_network()
        self.weights = _flattened(self.first_network.layers)
        if len(self.weights) > TUNING.most_weights:
            raise InputError(
                f"The network has {len(self.weights):,} weights, and Levenberg-Marquardt takes {TUNING.most_weights:,} "
                "at most. Lower training.width or training.depth."
            )
        self.validator = GradedValidator(self.collocation)
        points = problem.case.training.batch or TUNING.points_per_weight * len(self.weights)
        self.batches_per_step = max(round(points / BATCH), 1)
        self.damping = TUNING.first_damping
        self.worst_draws = np.empty(0)
        """Draws of the last step's points, picked by their squared residual."""
        self._residual_vector = jax.jit(self._residuals_only)
        self._residuals_and_jacobian = jax.jit(self._linearised)

    def first_model(self, earlier: FittedModel | None = None) -> LayerNetwork:
        if earlier:
            raise InputError("The layer-aware network's inputs follow from its own case. Leave out --start.")
        return self.first_network

    def validate(self, model: Model) -> Validation:
        return self.validator.validate(model)

    def plan_round(self, model: Model, validation: Validation, history: Sequence[HistoryEntry]) -> Round | str:
        assert isinstance(model, LayerNetwork)
        budget, self.weights = self.budget, _flattened(model.layers)
        # The loss is made of squares, so the limit on the residual is squared too.
        if history[-1].validation_loss < TUNING.final_residuals[0 if budget.limited else 1] ** 2:
            return "the residual is small enough"
        if budget.steps is not None:
            return Round(STAGE, self, steps=max(budget.steps // TUNING.rounds, TUNING.least_round_steps[0]))
        if budget.timed:
            return Round(STAGE, self, seconds=max(budget.seconds_for_steps / TUNING.rounds, 1))
        if has_stalled(history, TUNING.stall_factor):
            return "the residual stopped improving"
        return Round(STAGE, self, steps=max(TUNING.least_round_steps[1], budget.steps_taken // 8))

    @jax.enable_x64(True)
    @threadpool_limits.wrap(1, "blas")  # Its idle threads would spin on the cores that JAX needs.
    def advance(self, count: int, progress: Progress) -> dict[str, float]:
        terms: dict[str, float] = {}
        for i in range(count):
            is_late = progress.now + i * progress.per_step > TUNING.late_progress
            batches = self.batches_per_step * (TUNING.late_batch_factor if is_late else 1)
            squares, weights = self._step(self.budget.steps_taken + i, batches) ** 2, self.problem.weights
            terms = {
                name: float(squares[:, rows].mean()) / weights[name] for name, rows in self.collocation.rows.items()
            }
        return terms

    def model(self) -> LayerNetwork:
        return replace(self.first_network, layers=self._layers(self.weights))

    def evidence(self, fit: FitState, validation: Validation) -> Evidence:
        return solution_evidence(fit.history, fit.best_index)

    def state(self) -> SolverState:
        return SolverState({"damping": self.damping}, {"revisit": self.worst_draws})

    def restore(self, state: SolverState) -> None:
        self.damping, self.worst_draws = state.numbers["damping"], state.arrays["revisit"]

    def prepared(self, batch: GradedBatch) -> Prepared:
        """The network's inputs and envelope at a batch's points, which do not depend on its weights."""
        return prepare(self.problem.structure, self.problem.normalization, self.streams, batch.points)

    def block(self, batch: GradedBatch, prepared: Prepared) -> ResidualBlock:
        """All terms on one batch, as a function of `NetworkParameters`."""

        def residuals(parameters: NetworkParameters) -> dict[str, Residual]:
            return self.collocation.residuals(self._forward(parameters, prepared)[0], batch)

        return ResidualBlock(residuals, self.problem.weights)

    def _first_network(self) -> LayerNetwork:
        normalization, structure, training = (
            self.problem.normalization,
            self.problem.structure,
            self.problem.case.training,
        )
        axis_count = sum(
            0.5 if axis.parameter else 1.0 for axis in normalization.axes if axis.name not in structure.invariant_axes
        )
        width = TUNING.width_per_axis * axis_count + TUNING.width_per_field * len(normalization.outputs)
        width, depth = training.width or int(np.clip(width, *TUNING.width_limits)), training.depth or TUNING.depth
        rng = np.random.default_rng([self.seed, RandomStream.FIRST_WEIGHTS])
        with jax.enable_x64(True):
            return LayerNetwork.initial(normalization, structure, int(width), depth, training.activation or "tanh", rng)

    def _layers(self, weights: Array) -> Layers:
        """The vector of all weights, cut into one matrix for each layer. This is the inverse of `_flattened`."""
        shapes = self.first_network.layers
        ends = np.cumsum([layer.size for layer in shapes])
        return [weights[end - layer.size : end].reshape(layer.shape) for layer, end in zip(shapes, ends)]

    def _forward(self, parameters: NetworkParameters, prepared: Prepared) -> tuple[dict, list[list[Array]]]:
        """The network's outputs, and the streams that enter each of its layers."""
        layers, activation = self._layers(parameters.weights), self.first_network.activation
        requests = self.collocation.requests
        return layered_forward(layers, self.problem.normalization, activation, requests, prepared, parameters.offsets)

    def _as_vector(self, residuals: dict[str, Array]) -> Array:
        return jnp.concatenate([residuals[name] for name in self.collocation.rows])

    def _residuals_only(self, weights: Array, batch: GradedBatch, prepared: Prepared) -> Array:
        return self._as_vector(self.block(batch, prepared).weighted_residuals(NetworkParameters(weights)))

    def _linearised(self, weights: Array, batch: GradedBatch, prepared: Prepared) -> tuple[Array, FactoredJacobian]:
        """A batch's residuals, and their Jacobian by the weights in factored form.

        A residual's slope by a weight is that weight's input times the residual's slope by the layer's output. The
        latter comes from `offsets`, which are zeros that are added to each layer's output. Rows do not mix, so one
        product with the transposed Jacobian gives every row's slopes by the offsets.
        """
        offsets = [[jnp.zeros((BATCH, layer.shape[1]))] * len(prepared) for layer in self.first_network.layers]
        parameters = NetworkParameters(weights, offsets)
        jacobian = self.block(batch, prepared).jacobian(parameters)
        slopes = jacobian.transposed_times(jax.tree.map(jnp.ones_like, jacobian.residuals)).offsets
        _, entering = self._forward(parameters, prepared)  # The compiler shares this pass with the block's own.

        def with_bias_row(stream: Array, is_value: bool) -> Array:
            """A layer's inputs as (inputs + 1, points). The bias' input is 1 for the value, 0 for a derivative."""
            return jnp.r_[stream.T, jnp.full((1, BATCH), float(is_value))]

        factors = [
            [(with_bias_row(stream, i == 0), slope.T) for i, (stream, slope) in enumerate(zip(streams, layer_slopes))]
            for streams, layer_slopes in zip(entering, slopes)
        ]
        return self._as_vector(jacobian.residuals), factors

    def _step(self, step: int, batch_count: int) -> np.ndarray:
        """Take one step, and return the weighted residuals before it, by batch and row."""
        rng = np.random.default_rng([self.seed, RandomStream.BATCHES, step])
        draws = self._draws(batch_count, rng)
        batches = [jax.device_put(self.collocation.batch(own_draws, rng)) for own_draws in draws]
        arguments = [(batch, self.prepared(batch)) for batch in batches]
        vectors, jacobians = zip(*(self._residuals_and_jacobian(self.weights, *pair) for pair in arguments))
        residuals = np.stack(vectors)
        if not np.isfinite(residuals).all():
            return residuals

        def residuals_at(weights: np.ndarray) -> np.ndarray:
            return np.stack([self._residual_vector(weights, *pair) for pair in arguments])

        self.weights, self.damping = marquardt_step(self.weights, self.damping, residuals_at, residuals, jacobians)
        # For each term, resample its draws in proportion to their squared residuals, for the next step to revisit.
        self.worst_draws = draws.copy()
        for rows in self.collocation.rows.values():
            chances = residuals[:, rows].ravel() ** 2 + 1e-300
            candidates = draws[:, rows].reshape(len(chances), -1)
            self.worst_draws[:, rows] = rng.choice(candidates, residuals[:, rows].shape, p=chances / chances.sum())
        return residuals

    def _draws(self, batch_count: int, rng: np.random.Generator) -> np.ndarray:
        """Fresh draws, of which some give way to neighbours of the last step's worst."""
        draws = self.collocation.draws(batch_count, rng)
        if not self.worst_draws.size:
            return draws
        worst = self.worst_draws[np.arange(batch_count) % len(self.worst_draws)]
        neighbours = worst + TUNING.revisit_jitter * rng.standard_normal(draws.shape)
        reflected = 1 - np.abs(1 - np.abs(neighbours))  # Back into the unit cube.
        return np.where(rng.random((batch_count, BATCH, 1)) < TUNING.revisited_share, reflected, draws)


def _flattened(layers: Layers) -> np.ndarray:
    return np.concatenate([layer.ravel() for layer in layers])
