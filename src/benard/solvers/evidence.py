"""What a solver tells the diagnostics about its error, and the measure of a fit's movement that solvers share."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from benard.models.spread import LEAST_SPREAD, cell_midpoints
from benard.physics import pressure
from benard.problem.reconstruction import Reconstruction
from benard.solvers.variances.model import Variances

FieldMaps = dict[str, np.ndarray]
"""For each field, an array of values at the validation points."""

Change = dict[str, np.ndarray]
"""A change of a spline: for each output, that of its coefficients."""


@dataclass(frozen=True, eq=False)
class Posterior:
    """How far a spline may be from the truth under its statistical model, and from the optimum of that model."""

    samples: list[Change]
    remaining: Change
    """What further steps would still change."""


@dataclass(frozen=True)
class Evidence:
    """What a solver knows about the error of its best state."""

    posterior: Posterior | None = None
    variances: Variances | None = None
    """Those that the solver has estimated."""
    movement: FieldMaps = field(default_factory=dict)
    """For a solved equation, the change over the last steps, against the solution's size."""


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=float))))


def field_spread(problem: Reconstruction, name: str, values: np.ndarray) -> float:
    """A field's standard deviation on the validation grid. For a flow's pressure, it is that of its dynamic part."""
    if name in problem.normalization.unknowns:
        return 1.0
    if problem.flow:
        values = pressure.dynamic_part(name, values, _coordinates(problem, values), problem.flow.up_vector)
    return max(float(values.std()), LEAST_SPREAD)


def relative_change(problem: Reconstruction, old: Mapping[str, np.ndarray], new: Mapping[str, np.ndarray]) -> FieldMaps:
    """The difference between two states' fields, against the later one's spread. A change of gauge is none."""
    changes = {}
    for name, values in new.items():
        change = values - old[name]
        if problem.flow:
            change = pressure.without_gauge(name, change, _coordinates(problem, values))
        changes[name] = change / field_spread(problem, name, values)
    return changes


def _coordinates(problem: Reconstruction, values: np.ndarray) -> dict[str, np.ndarray]:
    """The unit box's coordinates of the validation grid that `values` lie on, by axis, shaped to broadcast."""
    return dict(zip(problem.normalization.axis_names, np.ix_(*map(cell_midpoints, values.shape))))
