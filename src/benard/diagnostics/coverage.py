"""Where the data are: the region over which errors are stated, and how much of it each field's own values fill."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from benard.models.points import Points
from benard.models.spline import Spline
from benard.models.spread import cell_midpoints, spread_of
from benard.physics.fields import SPACE, TIME, velocity_along
from benard.physics.pressure import without_gauge
from benard.physics.shapes import in_fluid
from benard.problem.reconstruction import Reconstruction
from benard.solvers.evidence import Change, rms

MOST_TIMES = 50
POINTS_IN_SPACE = 3000

COVERAGE_CELLS, COVERAGE_PERIODS = 35, 3
"""About so many cells in space, and periods in time, are those by which a field's values are counted."""

FLAT, FACE_MARGIN = 0.02, 0.002
"""A box is flat if thinner than the first. A value is on its face if within the second share of its width."""

LEAST_COMPONENT = 0.2
"""A component of the velocity is judged against at least this share of the largest one's spread."""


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
        velocity = velocity_along(normalization.axis_names) if problem.flow else []
        for name in velocity:
            self.spreads[name] = max(self.spreads[name], *(LEAST_COMPONENT * self.spreads[own] for own in velocity))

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

    def at_held_out(self, name: str, changes: Sequence[Change]) -> float:
        """The RMS size of some changes at a field's held-out values, against its spread. It is zero if it has none."""
        values = [
            split.training.predicted(
                replace(self.model, coefficients=change), split.held_out[:: 1 + len(split.held_out) // 1000]
            )
            for split in self.problem.splits
            for change in changes
            if split.training.field == name and len(split.held_out)
        ]
        return rms(np.concatenate(values)) / self.spreads[name] if values else 0.0

    def _evaluated(self, coefficients: Change) -> dict[str, np.ndarray]:
        requests = [(name, ()) for name in coefficients]
        outputs = replace(self.model, coefficients=coefficients).evaluate(requests, self.points)
        return {name: np.where(self.fluid, values.astype(float), np.nan) for (name, _), values in outputs.items()}


def data_box(problem: Reconstruction) -> list[tuple[float, float]]:
    """The ends of the smallest box around all data, in the unit box. Where that is flat, it spans the whole axis."""
    along_axes = zip(*(split.training.points.columns for split in problem.splits))
    ends = [(min(map(np.min, columns)), max(map(np.max, columns))) for columns in along_axes]
    return [(low, high) if high - low > FLAT else (-1.0, 1.0) for low, high in ends]


def inferred_share(problem: Reconstruction, name: str) -> float:
    """One for a field without values, and zero once they reach half of the data's box for most of the time.

    Values on the faces of that box do not count, and probes or a first snapshot do little.
    """
    if name not in problem.measured_fields:
        return 1.0
    axes, box = problem.normalization.axis_names, np.array(data_box(problem))
    is_space = np.isin(axes, SPACE)
    cells = np.where(
        is_space, math.ceil(COVERAGE_CELLS ** (1 / is_space.sum())), min(COVERAGE_PERIODS, problem.snapshot_count)
    )
    inner = box + FACE_MARGIN * np.outer(np.where(is_space, 1, -1) * np.ptp(box, axis=1), [1, -1])
    counts = np.zeros(cells)
    for observation in problem.observations(name):
        cloud = observation.points.take(observation.draw(10_000, np.random.default_rng(0)))
        counts += np.histogramdd(cloud.columns, cells, inner)[0]
    reached = np.mean(counts > 0, tuple(np.flatnonzero(is_space)))
    return max(1 - 2 * float(np.median(reached)), 0.0)
