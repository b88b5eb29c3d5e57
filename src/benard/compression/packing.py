"""A tile's smallest model within a tolerance: from the data where they fill a grid, and else from a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr
from scipy.ndimage import distance_transform_edt

from benard.compression.moments import FieldMoments, grid_covers_tile
from benard.compression.packed import Packed
from benard.compression.tucker import compress
from benard.models.basis import Basis
from benard.models.fitted import FittedModel
from benard.models.normalization import Normalization, Scale
from benard.models.points import Points
from benard.models.spline import Spline
from benard.models.spread import spread_of
from benard.physics.pressure import has_gauge
from benard.tiles.data import WeightedValues, distinct_nodes, values_in_tile
from benard.tiles.layout import TileBox

LARGEST_INTERPOLATION_ERROR = 0.08
"""If interpolation between snapshots misses by more than this fraction of the spread, the equations fill in."""

MOST_GAPS = 0.5
"""A grid with gaps at up to this fraction of its nodes is stored as it is, and a fit only fills the gaps."""

FIT_ERROR_FACTOR = 4
"""Between snapshots, a fit's mean squared error is taken to be so many times that at the data."""

MISFIT_MARGIN = 1.1
LEAST_BUDGET = 0.1
OFF_GRID_MARGIN = 0.9
"""A fit that is stored on a grid of its own leaves this much error for quantisation:

    OFF_GRID_MARGIN * sqrt(max(allowed^2 - MISFIT_MARGIN * misfit^2, LEAST_BUDGET * allowed^2))

The two errors are independent, so their squares add. The margins allow for data that lie between the nodes.
"""

ROUNDING_MARGIN = 0.9995
"""Quantisation aims just below the allowed error, since the stored model is evaluated in single precision."""

NODES_PER_COEFFICIENT = 1.1
SPARE_NODES = 5
"""Along each axis, a spline is sampled at NODES_PER_COEFFICIENT * its coefficients + SPARE_NODES nodes."""

NETWORK_POINTS = 2e6
NETWORK_NODES = 256
"""A neural network is sampled on a grid of at most so many points in all, and so many nodes along an axis."""


@dataclass(frozen=True)
class Packing:
    """How all tiles of a run are packed."""

    tolerance: float
    """The allowed RMS error of each field, against its spread."""
    moments: Mapping[str, FieldMoments]
    """Each field's moments over all tiles, so that a tile in which it hardly varies is stored in few bytes."""
    up: str | None
    """The axis along which the pressure has a hydrostatic slope, if it has one."""
    extra_variables: frozenset[str]
    """The variables that no equation reads, so that a fit cannot help with them."""

    def is_coarse_in_time(self, name: str) -> bool:
        """Whether a field's snapshots are so far apart that the equations have to fill in between them."""
        if name in self.extra_variables:
            return False
        return self.moments[name].error_between_snapshots > max(LARGEST_INTERPOLATION_ERROR, self.tolerance)

    @property
    def needs_fit(self) -> bool:
        return any(not moments.fills_grid or self.is_coarse_in_time(name) for name, moments in self.moments.items())

    def pack(self, datasets: Sequence[xr.Dataset], box: TileBox, fit: FittedModel | None) -> Packed:
        """The packed model of one tile, from its data and any fit to them."""
        scales, lines, codes = {}, {}, {}
        for name in self.moments:
            sources = values_in_tile(datasets, box, name)
            grid, allowed_error = self._values_to_store(name, sources, box, fit)
            packed = self._packed_field(name, grid, allowed_error, box)
            if fit and sources and not self.moments[name].fills_grid:
                shrinkage = self._shrinkage(name, sources, fit, packed)
                packed = self._packed_field(name, grid, shrinkage * allowed_error, box) if shrinkage < 1 else packed
            scales[name], lines[name], codes[name] = (
                packed.normalization.scales[name],
                packed.lines[name],
                packed.codes[name],
            )
        return Packed(Normalization(box.axes, scales), dict(lines), codes)

    def _packed_field(self, name: str, grid: WeightedValues, allowed_error: float, box: TileBox) -> Packed:
        """The packed model of one field."""
        offset = float(grid.values.mean(dtype=float))
        size = max(float(grid.values.std(dtype=float)), allowed_error)
        # A slope of zero changes no value, but tells those who read the model which axis is upright.
        scale = Scale(offset, size, {self.up: 0.0} if self.up and has_gauge(name) else {})
        lines = [axis.to_unit_box(line) for axis, line in zip(box.axes, grid.points.columns)]
        scaled_values = ((grid.values - np.float64(offset)) / size).astype(np.float32)
        code = _encode(scaled_values, grid.weights, allowed_error / size)
        return Packed(Normalization(box.axes, {name: scale}), {name: lines}, {name: code})

    def _shrinkage(self, name: str, sources: Sequence[WeightedValues], fit: FittedModel, packed: Packed) -> float:
        """The factor on the error of quantisation that keeps a packed fit within the tolerance at its data.

        That error was set for the fit's own grid, and the data may crowd where it is largest.
        """
        allowed = (self.tolerance * self.moments[name].spread) ** 2
        of_fit, of_packed = (_mean_squared_misfit(m, name, sources) for m in (fit, FittedModel(packed, {}, False)))
        if of_packed <= max(allowed, of_fit) or of_fit > allowed:
            return 1.0
        return OFF_GRID_MARGIN * (max(allowed - of_fit, LEAST_BUDGET * allowed) / (of_packed - of_fit)) ** 0.5

    def _values_to_store(
        self, name: str, sources: Sequence[WeightedValues], box: TileBox, fit: FittedModel | None
    ) -> tuple[WeightedValues, float]:
        """A field on a grid without gaps, and the RMS error that quantisation may add to it.

        Data that fill a grid are stored themselves, and so are those with few gaps, which the `fit` fills. Otherwise
        the fit is stored on a grid of its own, and its misfit uses up part of the error, as `OFF_GRID_MARGIN` explains.
        """
        moments = self.moments[name]
        allowed_error = self.tolerance * moments.spread
        if name in self.extra_variables:
            return _with_gaps_from_neighbours(_in_rising_order(sources[0], box)), allowed_error
        if moments.fills_grid:
            grid = _in_rising_order(sources[0], box)
            if fit and self._fit_helps_between_snapshots(name, sources, fit):
                grid = _with_fitted_midpoints(grid, fit, name)
            return grid, allowed_error

        assert fit
        if grid_covers_tile(sources, box) and np.isnan(sources[0].values).mean() <= MOST_GAPS:
            grid = _in_rising_order(sources[0], box)
            fitted_values = fit.evaluate([(name, ())], grid.points)[name, ()]
            return replace(grid, values=np.where(np.isnan(grid.values), fitted_values, grid.values)), allowed_error

        grid = _on_own_grid(fit, name)
        # A hidden field has no data to give its spread, so that of the fit serves.
        if not moments.count:
            allowed_error = self.tolerance * spread_of(name, grid.values, grid.points, fit.normalization, self.up)
        budget = allowed_error**2 - MISFIT_MARGIN * _mean_squared_misfit(fit, name, sources)
        error_left = max(budget, LEAST_BUDGET * allowed_error**2) ** 0.5
        return grid, error_left * OFF_GRID_MARGIN if sources else error_left

    def _fit_helps_between_snapshots(self, name: str, sources: Sequence[WeightedValues], fit: FittedModel) -> bool:
        """Whether the fit should be stored midway between the snapshots.

        That is so if they are far apart, or if the mean squared error of interpolating them exceeds the allowed one
        and the fit's own together.
        """
        if self.is_coarse_in_time(name):
            return True
        moments = self.moments[name]
        interpolation_error = moments.squared_interpolation_errors / moments.count
        fit_error = FIT_ERROR_FACTOR * _mean_squared_misfit(fit, name, sources)
        return interpolation_error > (self.tolerance * moments.spread) ** 2 + fit_error


def _encode(values: np.ndarray, weights: np.ndarray, allowed_error: float) -> np.ndarray:
    """The bytes of an array whose weighted RMS error is within the allowed one."""
    total_weight = float(weights.sum(dtype=float)) or 1.0

    def rms_error(approximation: np.ndarray) -> float:
        return (float(np.sum(weights * np.square(approximation - values), dtype=float)) / total_weight) ** 0.5

    return compress(values, ROUNDING_MARGIN * allowed_error, rms_error).to_bytes()


def _in_rising_order(grid: WeightedValues, box: TileBox) -> WeightedValues:
    """The same values on rising lines, with no node twice."""
    columns, values, weights = [], grid.values, grid.weights
    for index, (axis, line) in enumerate(zip(box.axes, grid.points.columns)):
        rows = distinct_nodes(axis, line)[1]
        columns.append(line[rows])
        if not np.array_equal(rows, np.arange(len(line))):
            values, weights = values.take(rows, index), weights.take(rows, index)
    return WeightedValues(Points(tuple(columns), gridded=True), values, weights)


def _with_gaps_from_neighbours(grid: WeightedValues) -> WeightedValues:
    """Each gap takes the value of the nearest known node."""
    gaps = np.isnan(grid.values)
    if not gaps.any():
        return grid
    nearest = distance_transform_edt(gaps, return_distances=False, return_indices=True)
    return replace(grid, values=grid.values[tuple(nearest)])


def _with_fitted_midpoints(grid: WeightedValues, fit: FittedModel, name: str) -> WeightedValues:
    """The snapshots, and midway between each two the fit, less its mean error at those two."""
    times, *space = grid.points.columns
    times_and_midpoints = np.interp(np.arange(2 * len(times) - 1) / 2, np.arange(len(times)), times)
    points = Points((times_and_midpoints, *space), gridded=True)
    values, weights = fit.evaluate([(name, ())], points)[name, ()], np.zeros(points.shape, np.float32)
    errors = values[::2] - grid.values
    values[1::2] -= (errors[1:] + errors[:-1]) / 2
    values[::2], weights[::2] = grid.values, grid.weights
    return WeightedValues(points, values, weights)


def _on_own_grid(fit: FittedModel, name: str) -> WeightedValues:
    """A fitted field on a grid that holds all its detail. A spline needs a few more nodes than it has coefficients."""
    axes, columns = fit.normalization.axes, []
    for index, axis in enumerate(axes):
        if isinstance(fit.model, Spline):
            basis = fit.model.bases[name][index]
            within_box = Basis(np.unique(np.clip(basis.breaks, -1, 1)))
            nodes = within_box.resized(round(NODES_PER_COEFFICIENT * basis.size) + SPARE_NODES).nodes()[0]
        else:
            nodes = np.linspace(-1, 1, min(round(NETWORK_POINTS ** (1 / len(axes))), NETWORK_NODES))
        # On a periodic axis, the last node would repeat the first.
        columns.append(axis.from_unit_box(nodes[:-1] if axis.periodic else nodes))
    points = Points(tuple(columns), gridded=True)
    return WeightedValues(points, fit.evaluate([(name, ())], points)[name, ()], np.ones(points.shape, np.float32))


def _mean_squared_misfit(fit: FittedModel, name: str, sources: Sequence[WeightedValues]) -> float:
    squares = sum(np.nansum(source.weights * source.errors_of(fit, name) ** 2) for source in sources)
    total_weight = sum(source.weights.sum(dtype=float) for source in sources)
    return float(squares / (total_weight or 1.0))
