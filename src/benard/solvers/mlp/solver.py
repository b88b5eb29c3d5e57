"""Training an MLP on random batches: its optimisers in turn, under a learning rate that falls to zero."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import jax
import numpy as np
import optax

from benard.memory import require_memory
from benard.models.base import Model
from benard.models.fitted import FittedModel
from benard.models.mlp import BATCH, MLP, Layers, initial_layers, xavier
from benard.physics.record import Array
from benard.problem.blocks import PENALTY, Loss, Weights, data_term, total_loss
from benard.problem.problem import Problem
from benard.problem.random_streams import RandomStream
from benard.solvers import tuning
from benard.solvers.budget import Budget
from benard.solvers.gradient_balance import balanced, gradient_norms
from benard.solvers.history import GradientNorms, HistoryEntry, Stage, has_stalled
from benard.solvers.lbfgs import LBFGS
from benard.solvers.mlp import paper
from benard.solvers.mlp.batches import Batch, BatchSampler
from benard.solvers.mlp.blocks import network_blocks
from benard.solvers.mlp.first_guess import disturbed, network_from
from benard.solvers.mlp.soap import scale_by_soap
from benard.solvers.mlp.tuning import TUNING
from benard.solvers.noise import outlier_thresholds
from benard.solvers.optimisers import FirstOrder, Optimiser, compiled_steps
from benard.solvers.solver import Progress, Round, SolverState
from benard.solvers.validation import Validation


def optimiser_named(name: str) -> Optimiser:
    if name == "lbfgs":
        return LBFGS(TUNING.lbfgs_memory)
    return FirstOrder(scale_by_soap() if name == "soap" else optax.scale_by_adam())


class MLPSolver(ABC):
    """What training an MLP has in common for a reconstruction and for an equation to solve.

    It is also the `Descent` of each round that it plans, through `advance` and `model`. A stage is the turn of one
    optimiser.
    """

    def __init__(self, problem: Problem, budget: Budget, seed: int) -> None:
        self.problem, self.budget, self.seed = problem, budget, seed
        self.training = training = problem.case.training
        inputs = len(problem.normalization.axes)
        # Problems with more input axes get a wider network and larger batches.
        self.width = training.width or TUNING.widths[int(np.clip(inputs - 2, 0, 2))]
        self.batch_size = training.batch or TUNING.batches[1 if inputs > 2 else 0]
        self.depth, self.activation = training.depth or TUNING.depth, training.activation or "sine"
        self.optimisers = training.optimisers or ("soap",)
        require_memory(
            max(map(self._bytes_needed, self.optimisers)),
            f"A network of width {self.width} and depth {self.depth}, with batches of {self.batch_size:,} points,",
            "Lower width, depth or batch under [training]",
        )
        if training.schedule == "cycles" and problem.observed_fields and not budget.limited:
            budget.steps = paper.cycle_steps(problem, self.batch_size)

        self.sampler = BatchSampler(problem, seed)
        self.term_names = [name for name, factor in problem.weight_factors.items() if factor]
        term_weights = self.term_weights() if training.scaled else _weights_of_plain_mean_squares(problem)
        thresholds = outlier_thresholds(problem, {})
        self.first_weights = self.weights = Weights(term_weights, thresholds, l1=training.l1, l2=training.l2)
        self.stage_index, self.stage_first_step = -1, 0
        self.stalled_at_step: int | None = None
        self.optimiser_state: Any = None

        names = (*self.term_names, *([PENALTY] if training.l1 or training.l2 else []))
        self._take_steps = {
            name: compiled_steps(optimiser_named(name), self.loss, names, _compiler_options())
            for name in self.optimisers
        }
        self._gradient = jax.jit(jax.grad(lambda layers, arrays: self.loss(layers, arrays, 0).total))

    @abstractmethod
    def term_weights(self) -> dict[str, float]:
        """The weight with which each term of the loss begins."""

    @abstractmethod
    def adapted_weights(self, validation: Validation, history: Sequence[HistoryEntry]) -> Weights:
        """The weights of the next round, from what the last one showed."""

    def first_model(self, earlier: FittedModel | None = None) -> MLP:
        normalization, rng = self.problem.normalization, np.random.default_rng([self.seed, RandomStream.FIRST_WEIGHTS])
        if earlier:
            network = network_from(earlier.model, normalization)
            return disturbed(network, rng) if self.training.ensemble else network
        frequencies = np.ones(len(normalization.axes))
        if self.activation == "sine":
            frequencies = TUNING.first_layer_frequency * self.problem.wavenumbers
        layers = initial_layers(normalization, frequencies, self.width, self.depth, rng)
        if self.training.initialiser == "xavier":
            layers = [xavier(layer, rng) for layer in layers]
        return MLP(normalization, layers, self.activation)

    def loss(self, layers: Layers, arrays: tuple[Batch, Weights], step: Array) -> Loss:
        """The loss on one of a stack of batches."""
        batches, weights = arrays
        batch = jax.tree.map(lambda stack: stack[step % len(stack)], batches)
        return total_loss(network_blocks(self.problem, self.activation, batch, weights), layers)

    def plan_round(self, model: Model, validation: Validation, history: Sequence[HistoryEntry]) -> Round | str:
        """The optimisers get equal shares of the budget, one after another."""
        assert isinstance(model, MLP)
        budget, stages = self.budget, len(self.optimisers)
        if not budget.limited and self.stalled_at_step is None and has_stalled(history, TUNING.stall_factor):
            self.stalled_at_step = budget.steps_taken
        progress = self._schedule_progress(Progress(budget.progress, 0.0)).now
        if not budget.limited and progress >= 1:
            return "the held-out error stopped improving"

        # The 1e-9 keeps rounding from holding the fit in a stage that has just ended.
        index = min(int(progress * stages + 1e-9), stages - 1)
        optimiser = self.optimisers[index]
        if index != self.stage_index:
            self.stage_index, self.stage_first_step = index, budget.steps_taken
            self.optimiser_state = optimiser_named(optimiser).init(jax.device_put([np.array(w) for w in model.layers]))
        if optimiser != "lbfgs":  # That needs one fixed loss.
            self._adapt(model, validation, history)

        round_of = partial(
            Round,
            Stage(optimiser, index + 1),
            self,
            gradient_norms=self.gradient_norms,
            estimated_weights=self._lightened_weights(),
        )
        if budget.steps is not None:
            left_in_stage = math.ceil(budget.steps * (index + 1) / stages) - budget.steps_taken
            return round_of(steps=min(int(np.clip(budget.steps // TUNING.rounds, *TUNING.round_steps)), left_in_stage))
        if budget.timed:
            return round_of(seconds=max(budget.seconds_for_steps / TUNING.rounds, 1))
        return round_of(steps=max(TUNING.unlimited_round_steps, budget.steps_taken // 12))

    def advance(self, count: int, progress: Progress) -> dict[str, float]:
        optimiser, step = self.optimisers[self.stage_index], self.budget.steps_taken
        if optimiser == "lbfgs":
            batches = [self.sampler.draw(self.stage_first_step, TUNING.lbfgs_batches * self.batch_size)]
        else:  # The stack always has one length, so that it is compiled once.
            batches = [self.sampler.draw(step + i, self.batch_size) for i in range(max(count, 1))]
            batches += batches[-1:] * (tuning.TUNING.dispatch_steps - len(batches))
        # The batches carry the sources' factors.
        arrays = _stacked(batches), jax.tree.map(np.float32, self.weights._replace(sources=()))
        rates = self._rates(optimiser, progress).astype(np.float32)
        self.optimiser_state, terms = self._take_steps[optimiser](self.optimiser_state, arrays, rates, count)
        return {name: float(value) for name, value in terms.items()}

    def model(self) -> MLP:
        layers = [np.array(layer) for layer in self.optimiser_state.parameters]
        return MLP(self.problem.normalization, layers, self.activation)

    def gradient_norms(self) -> GradientNorms:
        batches = _stacked([self.sampler.draw(self.budget.steps_taken, self.batch_size)])

        def gradient(weights: Weights) -> dict[str, Array]:
            by_layer = self._gradient(self.optimiser_state.parameters, (batches, weights))
            return {f"layer {number}": array for number, array in enumerate(by_layer, 1)}

        return gradient_norms(gradient, self.first_weights, self.term_names)

    def state(self) -> SolverState:
        thresholds = {f"cut_{name}": threshold for name, threshold in self.weights.outlier_thresholds.items()}
        numbers = {"stage": self.stage_index, "began": self.stage_first_step, "anneal": self.stalled_at_step}
        arrays = {str(i): np.array(leaf) for i, leaf in enumerate(jax.tree.leaves(self.optimiser_state))}
        return SolverState(
            numbers | {"weights": {**self.weights.terms, **thresholds}, "sources": list(self.weights.sources)}, arrays
        )

    def restore(self, state: SolverState) -> None:
        numbers, arrays = state
        self.stage_index, self.stage_first_step = numbers["stage"], numbers["began"]
        self.stalled_at_step, stored = numbers["anneal"], numbers["weights"]
        self.weights = self.weights._replace(
            terms={name: stored.get(name, weight) for name, weight in self.weights.terms.items()},
            sources=numbers.get("sources", ()),
            outlier_thresholds={name: stored[f"cut_{name}"] for name in self.weights.outlier_thresholds},
        )
        self.sampler.source_factors = self.weights.sources
        if arrays:
            optimiser = optimiser_named(self.optimisers[self.stage_index])
            structure = jax.tree.structure(jax.eval_shape(optimiser.init, self.first_model().layers))
            leaves = [jax.numpy.array(arrays[str(i)]) for i in range(len(arrays))]
            self.optimiser_state = jax.tree.unflatten(structure, leaves)

    def _adapt(self, model: MLP, validation: Validation, history: Sequence[HistoryEntry]) -> None:
        """Let the next round's weights and points follow what the last one showed."""
        self.sampler.error_maps = paper.error_maps(self.problem, model, validation, self.seed)
        adapts = self.training.scaled and not validation.linearization.broken_terms
        self.weights = self.adapted_weights(validation, history) if adapts else self.first_weights
        if self.training.balance:
            self.weights = self.weights._replace(terms=balanced(self.weights.terms, history))
        self.sampler.source_factors = self.weights.sources

    def _lightened_weights(self) -> dict[str, float] | None:
        """The problem's weights with the estimated factors, if model error has made any equation lighter."""
        now, first = self.weights.terms, self.first_weights.terms
        lighter = [term.name for term in self.problem.interior_terms if now[term.name] < first[term.name]]
        if not lighter or self.training.balance:
            return None
        weights = self.problem.weights
        return weights | {name: weights[name] * now[name] / first[name] for name in lighter}

    def _schedule_progress(self, of_budget: Progress) -> Progress:
        """With no budget, the schedule begins when the loss stalls, and lasts half as many steps again."""
        if self.stalled_at_step is None:
            return of_budget
        length = self.stalled_at_step / 2
        return Progress((self.budget.steps_taken - self.stalled_at_step) / length, 1 / length)

    def _rates(self, optimiser: str, progress: Progress) -> np.ndarray:
        """The learning rates of the next steps. Each stage warms up, and then falls linearly to zero."""
        now, per_step = self._schedule_progress(progress)
        ahead = np.arange(tuning.TUNING.dispatch_steps)
        # The share of this stage that is left at each of those steps: 1 at its start, and 0 at its end.
        left_of_stage = (self.stage_index + 1 - len(self.optimisers) * (now + per_step * ahead)).round(9)
        if self.training.schedule == "cycles":
            return (self.training.rate or paper.FIRST_RATE) * paper.cycle_rates(1 - left_of_stage)
        warm_up = np.minimum((self.budget.steps_taken + ahead + 1 - self.stage_first_step) / TUNING.warm_up_steps, 1)
        return (self.training.rate or TUNING.rates[optimiser]) * warm_up * np.clip(left_of_stage, 0, 1)

    def _bytes_needed(self, optimiser: str) -> float:
        """An estimate of the memory for training: the compiler, the optimiser's state, one step, and its batches."""
        inputs, fixed = len(self.problem.normalization.axes), self.training.points
        points = fixed.interior + fixed.value + fixed.flux if fixed else self.batch_size
        points *= TUNING.lbfgs_batches if optimiser == "lbfgs" and not fixed else 1
        weights = self.width * (self.width * (self.depth - 1) + inputs + len(self.problem.normalization.outputs))
        # A neuron carries its value, a slope along each axis, and the Laplacian. A step keeps them for every layer.
        activations = 13 * (inputs + 2) * self.width * max(points * self.depth, BATCH)
        batches = 48 * (inputs + 1) * points * (1 if optimiser == "lbfgs" else tuning.TUNING.dispatch_steps)
        return TUNING.compiler_bytes + 4 * TUNING.weight_copies[optimiser] * weights + activations + batches


def _weights_of_plain_mean_squares(problem: Problem) -> dict[str, float]:
    """The weights that undo the scaling of every term, so that the case's factors are the whole weights."""
    sizes = {term.name: term.size for term in problem.terms}
    sizes |= {data_term(name): problem.normalization.scales[name].size for name in problem.observed_fields}
    return {name: problem.weight_factors[name] * size**2 for name, size in sizes.items()}


def _stacked(batches: Sequence[Batch]) -> Batch:
    return jax.tree.map(lambda *arrays: np.stack(arrays), *batches)


@cache
def _compiler_options() -> dict[str, Any]:
    """XLA's plain matrix products beat its fused ones by a fifth here. Not every version of JAX has the switch."""
    options = {"xla_cpu_experimental_ynn_fusion_type": ""}
    try:
        jax.jit(lambda: 0, compiler_options=options)()
    except jax.errors.JaxRuntimeError:
        return {}
    return options
