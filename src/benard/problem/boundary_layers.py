"""How much finer than in the bulk a field's features are near a wall. The prior and the knots both follow it."""

import math
from dataclasses import dataclass

import numpy as np

from benard.physics.fields import SPACE, velocity_along
from benard.problem.reconstruction import Reconstruction

BULK_DISTANCE = 0.5
"""From this distance on, in the unit box, a wall no longer limits the size of eddies. It is a quarter of the axis."""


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
