"""A model's residuals and misfits at points that take no part in its fit. All values are in scaled units."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np

from benard.models.base import Model
from benard.models.points import Points
from benard.models.spread import cell_midpoints
from benard.physics.fields import TIME
from benard.physics.record import Array, Request
from benard.physics.shapes import in_fluid
from benard.problem.blocks import data_term
from benard.problem.reconstruction import Reconstruction
from benard.problem.solids import Surface
from benard.problem.terms import Place, requests_in, squared_parts
from benard.solvers.noise import Noise, measured_noise
from benard.solvers.tuning import TUNING


@dataclass(frozen=True, eq=False)
class Linearization:
    """Each equation's and wall condition's residual at some points, and its slope by every output that it reads."""

    points: Mapping[str, Points]
    residuals: dict[str, np.ndarray]
    slopes: dict[str, dict[Request, np.ndarray]]
    squared_parts: dict[str, float]
    """The mean square of each residual's parts, before they cancel."""

    @property
    def broken_terms(self) -> list[str]:
        """Those whose value or slope is not finite somewhere."""
        arrays = {name: [residual, *self.slopes[name].values()] for name, residual in self.residuals.items()}
        return [name for name in arrays if not all(np.isfinite(array).all() for array in arrays[name])]


@dataclass(frozen=True, eq=False)
class Validation:
    """How well a model meets the equations, the walls and the held-out observations."""

    linearization: Linearization
    noise: dict[str, Noise]
    fields: dict[str, np.ndarray]
    """The model's outputs at the interior points."""

    @cached_property
    def mean_squares(self) -> dict[str, float]:
        """The mean square of every term of the loss. For data, it covers the held-out misfits but no outliers."""
        residuals = self.linearization.residuals
        of_data = {data_term(name): noise.mean_square for name, noise in self.noise.items() if noise.is_held_out}
        return of_data | {name: float(np.mean(np.square(values, dtype=float))) for name, values in residuals.items()}


def validation_line(axes: int) -> np.ndarray:
    """The nodes of the validation grid along each of so many axes."""
    return cell_midpoints(min(round(TUNING.validation_points ** (1 / axes)), TUNING.validation_points_per_axis))


class GridValidator:
    """Validates a reconstruction at the midpoints of an even grid, and at their projections onto the faces."""

    def __init__(self, problem: Reconstruction) -> None:
        self.problem, line = problem, validation_line(len(problem.normalization.axes))
        self.terms_by_place = problem.terms_by_place
        self.points = {place: self._points_on(place, line) for place in self.terms_by_place}
        self._linearised_terms = jax.jit(self._linearise_terms)

    def validate(self, model: Model) -> Validation:
        values = [(name, ()) for name in self.problem.normalization.outputs]
        outputs = [
            model.evaluate(sorted({*requests_in(terms), *(() if place else values)}), self.points[place])
            for place, terms in self.terms_by_place.items()
        ]
        interior, in_interior = self.points[None], outputs[list(self.points).index(None)]
        return Validation(
            self._linearization(outputs),
            measured_noise(self.problem, model),
            {name: self._without_solids(in_interior[name, ()], interior) for name, _ in values},
        )

    def typical_linearization(self) -> Linearization:
        """The linearization about random fields of the expected sizes, for a fit that has no model yet."""
        return self._linearization([self.problem.typical_outputs(points.shape) for points in self.points.values()])

    def _points_on(self, place: Place, line: np.ndarray) -> Points:
        """The validation points of the interior, a face or a solid's surface. `line` holds the nodes of every axis."""
        names = self.problem.normalization.axis_names
        if isinstance(place, Surface):
            return place.points(TUNING.validation_points // 8, line if names[0] == TIME else None)
        lines = [line] * len(names)
        if place:
            axis, side = place
            lines[axis] = np.array([side])
        return Points(tuple(lines), gridded=True)

    def _linearization(self, outputs: list[dict[Request, np.ndarray]]) -> Linearization:
        residuals, slopes, parts = jax.device_get(self._linearised_terms(outputs))
        points = {term.name: self.points[term.place] for term in self.problem.terms}
        return Linearization(points, residuals, slopes, {name: float(square) for name, square in parts.items()})

    def _linearise_terms(self, outputs: list[dict[Request, Array]]) -> tuple[dict[str, Array], ...]:
        """Each term's residual, slopes and mean squared parts, from the outputs at each place of `terms_by_place`."""
        residuals, slopes, parts = {}, {}, {}
        for (place, terms), outputs_there in zip(self.terms_by_place.items(), outputs):
            for term in terms:
                residuals[term.name], slopes[term.name] = term.linearised(
                    self.problem.normalization, outputs_there, self.points[place].mesh
                )
                parts[term.name] = squared_parts(outputs_there, slopes[term.name]).mean()
        return residuals, slopes, parts

    def _without_solids(self, values: np.ndarray, points: Points) -> np.ndarray:
        """A field with the fluid's mean at each time in place of its values inside solids, which mean nothing."""
        normalization, solids = self.problem.normalization, self.problem.solids
        if not solids:
            return values
        fluid = np.broadcast_to(in_fluid(solids, normalization.coordinates_at(points.mesh), np), values.shape)
        space = tuple(axis for axis, name in enumerate(normalization.axis_names) if name != TIME)
        means = (values * fluid).sum(space, keepdims=True) / np.maximum(fluid.sum(space, keepdims=True), 1)
        return np.where(fluid, values, means)
