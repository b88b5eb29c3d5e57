"""The points of a network's step. They depend on the seed, the step's number and the round's first model alone."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from benard.observations.observation import sample
from benard.physics.record import Array
from benard.problem.problem import Problem
from benard.problem.random_streams import RandomStream
from benard.problem.solids import Surface
from benard.problem.terms import Place
from benard.solvers.mlp import paper
from benard.solvers.mlp.tuning import TUNING


class TermPoints(NamedTuple):
    """Points of the unit box, one to a row, at which some terms are imposed."""

    points: Array
    quadrature_weights: Array


class ObservedValues(NamedTuple):
    """Some values of one field, with the places that their operator reads, in the order of `Operator.places`."""

    places: Array
    values: Array
    value_weights: Array
    quadrature_weights: Array


class Batch(NamedTuple):
    """The points of each place that has terms, and the values of each observed field."""

    term_points: list[TermPoints]
    observed: dict[str, ObservedValues]


class BatchSampler:
    """Draws batches at random."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem, self.seed, self.training = problem, seed, problem.case.training
        self.terms_by_place = problem.terms_by_place if self.training.physics else {}
        self.error_maps: dict[str | None, np.ndarray] = {}
        """Those of `paper.error_maps`, if the case asks for importance sampling."""
        self.source_factors: Sequence[float] = ()
        """Those of `Weights.sources`, once the noise has been estimated."""

    def draw(self, step: int, size: int) -> Batch:
        """A batch with `size` points in the interior."""
        rng, fields = np.random.default_rng([self.seed, RandomStream.BATCHES, step]), self.problem.observed_fields
        term_points = [self._term_points(place, size, rng) for place in self.terms_by_place]
        # A value costs a fraction of an equation's point, so the fields share twice as many. The paper gives each all.
        count = max(2 * size // max(len(fields), 2), 1) if self.training.scaled else size
        return Batch(term_points, {name: self._observed_values(name, count, rng) for name in fields})

    def _term_points(self, place: Place, size: int, rng: np.random.Generator) -> TermPoints:
        errors = None if place else self.error_maps.get(None)
        count = max(size // TUNING.wall_batch_divisor, 1) if place else _candidate_count(size, errors)
        if isinstance(place, Surface):
            points = self._random_points(count, rng)
            # The axes of space come last. They are put on the surface, and the time stays random.
            points[:, -place.places.shape[1] :] = rng.choice(place.places, count)
        else:
            fixed = self.training.points
            points = (
                paper.fixed_points(self.problem, place, self.seed, rng) if fixed else self._random_points(count, rng)
            )
            if place:
                axis, side = place
                points[:, axis] = side
        rows, quadrature_weights = _pick(errors, points, rng)
        return TermPoints(points[rows], quadrature_weights)

    def _observed_values(self, name: str, count: int, rng: np.random.Generator) -> ObservedValues:
        errors = self.error_maps.get(name)
        by_split = zip(self.problem.splits, self.source_factors)
        noise_factors = [factor**-0.5 for split, factor in by_split if split.training.field == name]
        cloud = sample(self.problem.observations(name), _candidate_count(count, errors), rng, noise_factors)
        rows, quadrature_weights = _pick(errors, np.stack(cloud.points.columns, 1, dtype=np.float32), rng)
        places = np.stack(cloud.operator.places(cloud.points.take(rows)).columns, 1, dtype=np.float32)
        return ObservedValues(places, cloud.values[rows], cloud.weights_at(rows), quadrature_weights)

    def _random_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Points in the padded box, as (count, axes). The case may confine them to a fixed pool, or to the data's
        grid.
        """
        low, high = self.problem.padded_bounds.T
        if self.training.residual_count:
            in_unit_cube = self._fixed_pool[rng.integers(len(self._fixed_pool), size=count)]
        else:
            in_unit_cube = rng.random((count, len(low)))
        if self.training.residual_points != "grid":
            return (low + (high - low) * in_unit_cube).astype(np.float32)
        nodes = [line[(x * len(line)).astype(int)] for line, x in zip(self._grid_lines, in_unit_cube.T.astype(float))]
        return np.stack(nodes, 1, dtype=np.float32)

    @cached_property
    def _fixed_pool(self) -> np.ndarray:
        shape = self.training.residual_count or 0, len(self.problem.padded_bounds)
        return np.random.default_rng([self.seed, RandomStream.RESIDUAL_POOL]).random(shape, np.float32)

    @cached_property
    def _grid_lines(self) -> list[np.ndarray]:
        return paper.data_grid_lines(self.problem)


def _candidate_count(count: int, errors: np.ndarray | None) -> int:
    return count if errors is None else count * TUNING.importance_candidates


def _pick(errors: np.ndarray | None, points: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The rows to keep, and their quadrature weights: all rows alike, unless there is a map of errors."""
    if errors is None:
        return np.arange(len(points)), np.full(len(points), 1 / len(points), np.float32)
    return paper.pick_by_importance(errors, points, rng)
