"""The bulk of a scalar that is not measured, and whose walls all give one value, as in a window on a heated plate.

The data tell its variations, but hardly its difference from the wall. In convection the buoyancy flux pays for the
dissipation, and that flux has been conducted through the plate's layer:

    difference = dissipation / buoyancy * thickness / diffusivity
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from benard.physics.fields import SPACE, velocity_along
from benard.physics.pressure import gauge_is_free, has_gauge
from benard.problem.reconstruction import Reconstruction
from benard.problem.walls import wall_values

LAYER_THICKNESS = 2.0
"""The slope thickness of a laminar layer, against sqrt(diffusivity * height / speed)."""

LARGEST_DIFFERENCE = 50.0
"""Against the scalar's expected size. A flow that would need more is not driven by that plate."""


class LonePlate(NamedTuple):
    """What to expect of a scalar's bulk, less its value on the wall."""

    scalar: str
    difference: float
    sign: float
    """The bulk is heavier than a plate below it, and lighter than one above. An upright plate gives zero."""


def lone_plates(problem: Reconstruction) -> Iterator[LonePlate]:
    """Those of a problem. There are none if the pressure is measured, since that tells the bulk's weight."""
    flow, normalization = problem.flow, problem.normalization
    if not flow or not gauge_is_free(problem.observed_fields):
        return
    velocity = velocity_along(normalization.axis_names)
    speed, height = normalization.scales[velocity[0]].size, 2 * normalization.axis(flow.up).half_width
    along_axes = zip(problem.wavenumbers, normalization.axes)
    squared_wavenumber = sum((k / axis.half_width) ** 2 for k, axis in along_axes if axis.name in SPACE)
    dissipation = flow.viscosity.value * len(velocity) * speed**2 * squared_wavenumber
    for scalar in (scalar for scalar in flow.buoyant_scalars if scalar.name not in problem.observed_fields):
        plates = [wall for wall in problem.walls if wall.field == scalar.name and not wall.flux]
        values = np.ravel([wall_values(wall, normalization.axes) for wall in plates])
        if len(values) and not np.ptp(values):
            buoyancy, diffusivity = scalar.buoyancy.value, scalar.diffusivity.value
            thickness = LAYER_THICKNESS * (diffusivity * height / speed) ** 0.5
            difference = dissipation / abs(buoyancy) * thickness / diffusivity
            upward = sum(wall.side * flow.up_vector.get(wall.axis, 0.0) for wall in plates)
            largest = LARGEST_DIFFERENCE * normalization.scales[scalar.name].size
            yield LonePlate(scalar.name, min(difference, largest), float(np.sign(upward * buoyancy)))


def uniform_change(
    problem: Reconstruction, offsets: Mapping[str, float], field: str, lines: Sequence[np.ndarray]
) -> np.ndarray:
    """A scaled field's part in uniform `offsets` of some scalars and in their hydrostatic pressure, on a grid.

    It has the length one along axes where it is constant.
    """
    normalization, flow = problem.normalization, problem.flow
    change = np.full((1,) * len(lines), offsets.get(field, 0.0))
    if flow and offsets and has_gauge(field):
        force = sum(scalar.buoyancy.value * offsets.get(scalar.name, 0.0) for scalar in flow.scalars)
        for axis, line in zip(normalization.axes, np.ix_(*lines)):
            if axis.name in flow.up_vector and not axis.periodic:
                change = change + force * flow.up_vector[axis.name] * axis.half_width * line
    return (change / normalization.scales[field].size).astype(np.float32)
