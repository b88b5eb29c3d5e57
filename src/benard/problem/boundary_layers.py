"""What to expect of a field near a wall: finer features, and a scalar's steep profile. Prior and knots follow it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benard.physics.fields import SPACE, velocity_along
from benard.problem.lone_plate import lone_plates, uniform_change
from benard.problem.reconstruction import Reconstruction
from benard.problem.walls import wall_values

BULK_DISTANCE = 0.5
"""From this distance on, in the unit box, a wall no longer limits the size of eddies. It is a quarter of the axis."""

SLOPE_THICKNESS = 0.5
"""A scalar's difference between wall and bulk over its slope at the wall, against the `thickness` of its layer."""


@dataclass(frozen=True)
class BoundaryLayers:
    """The walls at the ends of one axis, and the thickness of a field's layers there, in the unit box."""

    sides: tuple[float, ...]
    thickness: float

    def feature_size(self, x: np.ndarray) -> np.ndarray:
        """The size of features across the walls, against that in the bulk.

        It begins with the layer's thickness, and grows with the distance from the wall, as attached eddies do.
        """
        distances = [np.maximum(1 - side * x, 0) + self.thickness for side in self.sides]
        return math.prod((np.minimum(distance / BULK_DISTANCE, 1) for distance in distances), start=np.ones_like(x))


def boundary_layers(problem: Reconstruction, field: str, axis_index: int) -> BoundaryLayers:
    """A layer is as thick as diffusion reaches while the flow crosses the box: sqrt(diffusivity * length / speed)."""
    flow, normalization = problem.flow, problem.normalization
    axis = normalization.axes[axis_index]
    if not flow or axis.name not in SPACE:
        return BoundaryLayers((), 1.0)
    diffusivity = next((scalar.diffusivity for scalar in flow.scalars if scalar.name == field), flow.viscosity).value
    speed = normalization.scales[velocity_along(normalization.axis_names)[0]].size
    return BoundaryLayers(problem.walled_sides(axis_index), math.sqrt(2 * diffusivity / (speed * axis.half_width)))


def expected_field(problem: Reconstruction, field: str, lines: Sequence[np.ndarray]) -> np.ndarray:
    """A scaled field before any data are fitted, on a grid. It has the length one along axes where it is constant.

    It is the field's mean, which is zero except beside a lone plate. A scalar that a face holds at a known value
    decays from that value.
    """
    normalization, mesh = problem.normalization, np.ix_(*lines)
    bulk = uniform_change(
        problem, {plate.scalar: plate.sign * plate.difference for plate in lone_plates(problem)}, field, lines
    )
    weighted_values = total_weight = np.zeros((1,) * len(lines))
    is_scalar = bool(problem.flow and field in (scalar.name for scalar in problem.flow.scalars))
    for wall in problem.walls if is_scalar else ():
        if wall.field == field and wall.axis in SPACE and not wall.flux and wall.guess is None:
            index, scale = normalization.axis_names.index(wall.axis), normalization.scales[field]
            thickness = SLOPE_THICKNESS * boundary_layers(problem, field, index).thickness
            weight = np.exp(-np.maximum(1 - wall.side * mesh[index], 0) / thickness)
            value = (wall_values(wall, normalization.axes).mean() - scale.offset) / scale.size
            weighted_values, total_weight = weighted_values + weight * (value - bulk), total_weight + weight
    return (bulk + weighted_values / np.maximum(total_weight, 1)).astype(np.float32)  # In a corner, the walls share it.


def bulk_share(problem: Reconstruction, field: str, axis_index: int, line: np.ndarray) -> np.ndarray:
    """Along one axis, zero on the walls that hold a scalar's value, and one beyond their layers."""
    axis = problem.normalization.axis_names[axis_index]
    thickness = SLOPE_THICKNESS * boundary_layers(problem, field, axis_index).thickness
    sides = [wall.side for wall in problem.walls if (wall.field, wall.axis) == (field, axis) and not wall.flux]
    return math.prod(
        (-np.expm1(-np.maximum(1 - side * line, 0) / thickness) for side in sides), start=np.ones_like(line)
    )
