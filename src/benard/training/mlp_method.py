"""Training an MLP on random batches: the optimisers in turn, under a rate that falls to zero."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import jax
import numpy as np
import optax

from benard.equations.record import Array
from benard.models.base import Model
from benard.models.frame import Face
from benard.models.mlp import MLP, Layers, forward, initial_layers
from benard.problem.observations import sample
from benard.problem.problem import PHYSICS, Problem
from benard.problem.terms import requests_in
from benard.training.budget import Budget
from benard.training.lbfgs import LBFGS
from benard.training.loss import Loss, combined, weighted
from benard.training.method import Check, Round, stalled
from benard.training.optimisers import CHUNK, FirstOrder, Optimiser, stepper
from benard.training.soap import scale_by_soap
from benard.training.survey import Survey

RATES = {"adam": 2e-3, "soap": 8e-3, "lbfgs": 0.0}
WARM_UP = 100
LBFGS_BATCHES = 8
"""L-BFGS needs one fixed loss, so it gets one batch, this many times larger."""


def optimiser_named(name: str) -> Optimiser:
    return (
        LBFGS(memory=20)
        if name == "lbfgs"
        else FirstOrder(scale_by_soap() if name == "soap" else optax.scale_by_adam())
    )


@cache
def _compiler_options() -> dict[str, Any]:
    """XLA's plain matrix products beat its fused ones by a fifth here. The switch is experimental, and may go."""
    options = {"xla_cpu_experimental_ynn_fusion_type": ""}
    try:
        jax.jit(lambda: 0, compiler_options=options)()
    except jax.errors.JaxRuntimeError:
        return {}
    return options


class MLPMethod:
    def __init__(self, problem: Problem, budget: Budget, seed: int) -> None:
        self.problem, self.budget, self.seed = problem, budget, seed
        self.settings = problem.case.training
        axes = len(problem.frame.axes)
        self.width = self.settings.width or (144 if axes > 3 else 96 if axes == 3 else 48)
        self.batch = self.settings.batch or (512 if axes > 2 else 256)
        self.optimisers, self.activation = self.settings.optimisers or ("soap",), self.settings.activation or "sine"
        self.faces = problem.groups
        # A network's residuals are smoother than a spline's, so they deserve more weight; a stiff one slows it down.
        self.weights = problem.weights
        for term in self.faces[None] if not problem.geometry else ():
            self.weights[term.name] *= 5.5 / (term.weight / PHYSICS) ** (2 / 3)
        if not self.settings.scaled:
            sizes = {term.name: term.size for term in problem.terms}
            sizes |= {f"data_{name}": problem.frame.scales[name].size for name in problem.observed}
            self.weights = {name: self.settings.weights.get(name, 1.0) * size**2 for name, size in sizes.items()}
        self.notes: dict[str, Any] = {"stage": -1, "began": 0, "anneal": None}
        self.state: Any = None
        self.steppers = {
            name: stepper(optimiser_named(name), self.loss, problem.names, _compiler_options())
            for name in self.optimisers
        }

    def start(self) -> MLP:
        rng = np.random.default_rng([self.seed, 2])
        frequencies = (
            0.55 * self.problem.wavenumbers if self.activation == "sine" else np.ones(len(self.problem.wavenumbers))
        )
        layers = initial_layers(self.problem.frame, frequencies, self.width, self.settings.depth or 4, rng)
        return MLP(self.problem.frame, layers, self.activation)

    def draw(self, key: int, size: int) -> dict[str, Any]:
        """One step's points, which depend on the seed and the step alone."""
        rng, axes = np.random.default_rng([self.seed, 3, key]), len(self.problem.frame.axes)
        places = []
        for face in self.faces:
            places.append(
                self._fixed(face, rng)
                if self.settings.points
                else rng.uniform(-1, 1, (max(size // 8, 1) if face else size, axes)).astype(np.float32)
            )
            if face:
                places[-1][:, face[0]] = face[1]
        data = {}
        for name in self.problem.observed:
            share = 2 * size // max(len(self.problem.observed), 2)
            cloud = sample(self.problem.blocks(name), max(share, 1), rng)
            data[name] = np.stack(cloud.points.columns, 1, dtype=np.float32), cloud.values
        return {"places": places, "data": data}

    def _fixed(self, face: Face | None, rng: np.random.Generator) -> np.ndarray:
        """The same points at every step, each with one of a fixed set of parameter values, spread evenly in decades."""
        table, frame = self.settings.points, self.problem.frame
        assert table
        fluxes = {(frame.names.index(wall.axis), wall.side): wall.flux for wall in self.problem.walls}
        alike = list(fluxes.values()).count(fluxes[face]) if face else 1
        count = (table.flux if fluxes[face] else table.value) if face else table.interior
        own = np.random.default_rng([self.seed, 4, list(self.faces).index(face)])
        unit = own.uniform(-1, 1, (max(count // alike, 1), len(frame.axes)))
        draws = np.random.default_rng([self.seed, 5]).uniform(-1, 1, (table.parameters, len(frame.axes)))
        picks = rng.integers(table.parameters, size=len(unit))
        for i, axis in enumerate(frame.axes):
            if axis.parameter:
                unit[:, i] = axis.to_unit(replace(axis, log=axis.low > 0).from_unit(draws[picks, i]))
        return unit.astype(np.float32)

    def loss(self, layers: Layers, batches: Any, step: Array) -> Loss:
        frame, weights, losses = self.problem.frame, self.weights, []
        batch = jax.tree.map(lambda stack: stack[step % len(stack)], batches)
        for terms, unit in zip(self.faces.values(), batch["places"]):
            outputs = forward(layers, frame, self.activation, requests_in(terms), unit)
            losses.append(weighted({term.name: term(frame, outputs, unit.T) for term in terms}, 1 / len(unit), weights))
        if not batch["data"]:
            return combined(losses)
        values = tuple((name, ()) for name in batch["data"])
        unit = jax.numpy.concatenate([unit for unit, _ in batch["data"].values()])
        outputs = forward(layers, frame, self.activation, values, unit)
        for i, (name, (_, seen)) in enumerate(batch["data"].items()):
            residual = outputs[name, ()][i * len(seen) : (i + 1) * len(seen)] - seen
            losses.append(weighted({f"data_{name}": residual}, 1 / len(seen), weights))
        return combined(losses)

    def plan(self, model: Model, survey: Survey, history: list[Check]) -> Round | str:
        assert isinstance(model, MLP)
        budget, names, unlimited = self.budget, self.optimisers, not self.budget.limited
        if unlimited and self.notes["anneal"] is None and stalled(history, 0.9):
            self.notes["anneal"] = budget.step
        progress = self._progress(budget.progress, 0)[0]
        if unlimited and progress >= 1:
            return "the held-out error stopped improving"
        stage = min(int(progress * len(names) + 1e-9), len(names) - 1)
        if stage != self.notes["stage"]:
            self.notes |= {"stage": stage, "began": budget.step}
            self.state = optimiser_named(names[stage]).init(jax.device_put([np.array(w) for w in model.layers]))
        if budget.steps is not None:
            until = math.ceil(budget.steps * (stage + 1) / len(names)) - budget.step
            return Round(names[stage], self, min(max(budget.steps // 16, 25), 2000, until))
        if unlimited:
            return Round(names[stage], self, max(250, budget.step // 12))
        return Round(names[stage], self, 10**9, max((budget.spent + budget.seconds_left) / 16, 1))

    def _progress(self, now: float, per_step: float) -> tuple[float, float]:
        """With no limit, the schedule begins when the loss stalls, and lasts half as long again."""
        began = self.notes["anneal"]
        return (now, per_step) if began is None else (2 * (self.budget.step - began) / began, 2 / began)

    def advance(self, count: int, progress: tuple[float, float]) -> dict[str, float]:
        name, step = self.optimisers[self.notes["stage"]], self.budget.step
        if name == "lbfgs":
            batches = [self.draw(self.notes["began"], LBFGS_BATCHES * self.batch)]
        else:
            batches = [self.draw(step + i, self.batch) for i in range(max(count, 1))]
            batches += batches[-1:] * (CHUNK - len(batches))
        now, per_step = self._progress(*progress)
        ahead = np.arange(CHUNK)
        left = self.notes["stage"] + 1 - len(self.optimisers) * (now + per_step * ahead)
        rates = (self.settings.rate or RATES[name]) * np.minimum((step + ahead + 1 - self.notes["began"]) / WARM_UP, 1)
        rates *= np.clip(left.round(9), 0, 1)
        stacked = jax.tree.map(lambda *arrays: np.stack(arrays), *batches)
        self.state, terms = self.steppers[name](self.state, stacked, rates.astype(np.float32), count)
        return {name: float(value) for name, value in terms.items()}

    def model(self) -> MLP:
        return MLP(self.problem.frame, [np.array(w) for w in self.state.params], self.activation)

    def memory(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return self.notes, {str(i): np.array(leaf) for i, leaf in enumerate(jax.tree.leaves(self.state))}

    def recall(self, notes: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        self.notes = dict(notes)
        if arrays:
            optimiser = optimiser_named(self.optimisers[notes["stage"]])
            structure = jax.tree.structure(jax.eval_shape(optimiser.init, self.start().layers))
            self.state = jax.tree.unflatten(structure, [jax.numpy.array(arrays[str(i)]) for i in range(len(arrays))])
