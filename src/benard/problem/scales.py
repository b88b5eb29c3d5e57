"""The mean and the size of each field, from the data, the walls and the equations."""

from collections.abc import Sequence

import numpy as np

from benard.models.normalization import Axis, Scale
from benard.observations.observation import Observation, sample
from benard.observations.probes import probed_fields
from benard.physics.fields import spatial, velocity_along
from benard.physics.flow import Flow
from benard.physics.pressure import hydrostatic_gradient
from benard.physics.wall import Wall
from benard.problem.walls import wall_values

OUTLIER_DISTANCE = 5.0
"""A value sets no scale if it lies further from the median than so many times the range of the middle 96%."""


def reconstruction_scales(
    fields: Sequence[str],
    axes: Sequence[Axis],
    observations: Sequence[Observation],
    walls: Sequence[Wall],
    flow: Flow | None,
) -> dict[str, Scale]:
    """Measured fields take their own mean and spread. A flow's hidden ones follow from the balance of its forces."""
    means = {scalar.name: scalar.reference for scalar in flow.scalars} if flow else {}
    spreads = {}
    for name in fields:
        mean, spreads[name] = _mean_and_spread(name, axes, observations, walls)
        means[name] = means.get(name, 0.0) if mean is None else mean
    # A few probes tell too little of a buoyant scalar. Its walls tell more, or else the velocity that it drives.
    if flow and any(spreads.get(name) for name in velocity_along(axis.name for axis in axes)):
        for name in probed_fields(observations, axes) & {scalar.name for scalar in flow.buoyant_scalars}:
            mean, spreads[name] = _mean_and_spread(name, axes, [], walls)
            means[name] = mean if mean is not None and spreads[name] else means[name]
    half_widths = {axis.name: axis.half_width for axis in axes}
    if flow:
        spreads |= flow.typical_sizes(spatial(half_widths), means, spreads, height=2 * half_widths[flow.up])
    scales = {}
    for name in fields:
        gradient = hydrostatic_gradient(flow, name, means) if flow else {}
        slope = {axis: component * half_widths[axis] for axis, component in gradient.items()}
        scales[name] = Scale(means[name], spreads[name] or abs(means[name]) or 1.0, slope)
    return scales


def solution_scales(
    fields: Sequence[str], axes: Sequence[Axis], observations: Sequence[Observation], walls: Sequence[Wall]
) -> dict[str, Scale]:
    """For an equation to solve. A field with nothing to go by has the size zero, until its sources give it one."""
    moments = {name: _mean_and_spread(name, axes, observations, walls) for name in fields}
    return {name: Scale(mean or 0.0, spread) for name, (mean, spread) in moments.items()}


def without_outliers(values: np.ndarray) -> np.ndarray:
    """The values without any that lie very far from the rest."""
    if not len(values):
        return values
    low, median, high = np.quantile(values, [0.02, 0.5, 0.98])
    return values[np.abs(values - median) <= OUTLIER_DISTANCE * (high - low)] if high > low else values


def _mean_and_spread(
    name: str, axes: Sequence[Axis], observations: Sequence[Observation], walls: Sequence[Wall]
) -> tuple[float | None, float]:
    """From a field's observations, or else from its values on walls. With neither, there is no mean."""
    own = [observation for observation in observations if observation.field == name]
    observed = without_outliers(
        sample(own, 50_000, np.random.default_rng(0)).values.astype(float) if own else np.empty(0)
    )
    on_walls = np.ravel([wall_values(wall, axes) for wall in walls if wall.field == name and not wall.flux])
    values = observed if len(observed) else on_walls
    # Most of a field lies well inside the range of its values on the walls.
    spread = _standard_deviation(observed) or _standard_deviation(np.r_[observed, on_walls]) / 2
    return float(values.mean()) if len(values) else None, spread


def _standard_deviation(values: np.ndarray) -> float:
    """Exactly zero for values that are all alike, whatever their rounding."""
    return float(values.std()) if len(values) and np.ptp(values) else 0.0
