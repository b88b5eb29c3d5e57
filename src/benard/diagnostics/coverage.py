"""Where the data are: the region over which errors are stated, and how much of it each field's own values fill."""

from dataclasses import replace

import numpy as np

from benard.models.points import Points
from benard.models.spline import Spline
from benard.models.spread import cell_midpoints, spread_of
from benard.physics.fields import SPACE, TIME
from benard.physics.pressure import without_gauge
from benard.physics.shapes import in_fluid
from benard.problem.reconstruction import Reconstruction
from benard.solvers.evidence import Change

MOST_TIMES = 50
POINTS_IN_SPACE = 3000

COVERAGE_CELLS = 6
"""The cells along each axis of space by which a field's values are counted."""


class CoveredRegion:
    """A grid over the fluid in the smallest box around all data. Its times include the first and the last."""

    def __init__(self, problem: Reconstruction, model: Spline) -> None:
        normalization, self.problem, self.model = problem.normalization, problem, model
        dimensions = sum(name != TIME for name in normalization.axis_names)
        nodes, lines = (cell_midpoints(round(POINTS_IN_SPACE ** (1 / dimensions))) + 1) / 2, []
        for name, (low, high) in zip(normalization.axis_names, data_box(problem)):
            shares = np.linspace(0, 1, min(problem.snapshot_count, MOST_TIMES)) if name == TIME else nodes
            lines.append(low + (high - low) * shares)
        self.points = Points(tuple(lines), gridded=True)
        self.at = normalization.coordinates_at(self.points.mesh)
        self.times = np.ravel(self.at[TIME]) if TIME in self.at else None
        fluid = np.broadcast_to(in_fluid(problem.solids, self.at, np), self.points.shape)
        self.fluid = fluid if fluid.any() else ~fluid

        self.values, up = self._evaluated(model.coefficients), problem.flow.up if problem.flow else None
        self.spreads = dict.fromkeys(normalization.unknowns, 1.0)
        """Each output's spread, in scaled units."""
        for name in normalization.fields:
            size = normalization.scales[name].size
            self.spreads[name] = spread_of(name, size * self.values[name], self.points, normalization, up) / size

    def rms_value(self, name: str) -> float:
        """That of a field with its mean, in the model's units."""
        values = self.problem.normalization.denormalize((name, ()), self.values[name], self.points.mesh)
        return float(np.nanmean(values**2) ** 0.5)

    def mean_squares(self, change: Change) -> dict[str, np.ndarray]:
        """At each time, the mean square of a change of each output, against its spread. A change of gauge is none."""
        squares = {}
        for name, values in self._evaluated(change).items():
            relative = (without_gauge(name, values, self.at) if self.problem.flow else values) / self.spreads[name]
            squares[name] = np.nanmean(relative.reshape(1 if self.times is None else len(self.times), -1) ** 2, 1)
        return squares

    def _evaluated(self, coefficients: Change) -> dict[str, np.ndarray]:
        requests = [(name, ()) for name in coefficients]
        outputs = replace(self.model, coefficients=coefficients).evaluate(requests, self.points)
        return {name: np.where(self.fluid, values.astype(float), np.nan) for (name, _), values in outputs.items()}


def data_box(problem: Reconstruction) -> list[tuple[float, float]]:
    """The ends of the smallest box around all data, along each axis of the unit box."""
    along_axes = zip(*(split.training.points.columns for split in problem.splits))
    return [(min(map(np.min, columns)), max(map(np.max, columns))) for columns in along_axes]


def inferred_share(problem: Reconstruction, name: str) -> float:
    """One for a field without values, and zero once they reach half of the box. A face or a probe does little."""
    space = [index for index, axis in enumerate(problem.normalization.axis_names) if axis in SPACE]
    counts = np.zeros([COVERAGE_CELLS] * len(space))
    for observation in problem.observations(name) if name in problem.measured_fields else ():
        cloud = observation.points.take(observation.draw(5000, np.random.default_rng(0)))
        counts += np.histogramdd([cloud.columns[i] for i in space], COVERAGE_CELLS, [(-1, 1)] * len(space))[0]
    return max(1 - 2 * float(np.mean(counts > 0)), 0.0)
