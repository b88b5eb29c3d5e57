"""Many fitted models as one: tiles that blend where they overlap, or whole runs at several values of a parameter.

    f = sum over tiles of w_i f_i

The weights w_i sum to one. Along time and space they are smooth steps, and along a parameter they interpolate.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from benard.models.base import Model
from benard.models.basis import DEGREE, Basis, interpolation
from benard.models.blend import unwrapped, weight
from benard.models.fitted import FittedModel
from benard.models.lazy import Lazy
from benard.models.normalization import Axis, Normalization
from benard.models.points import Points
from benard.physics.fields import spatial
from benard.physics.pressure import depends_on_gauge
from benard.physics.record import LAPLACIAN, Array, Request

TILES_IN_MEMORY = 4
"""The tiles that were used last are kept, up to this number."""


@dataclass(frozen=True)
class TileFile:
    """A tile's own model file, which is read only when it is needed: as bytes to store, or as a model to evaluate."""

    read_bytes: Callable[[], np.ndarray]
    read_model: Callable[[], FittedModel]


@dataclass(frozen=True, eq=False)
class Tiled(Model):
    """A model that blends the models of its tiles."""

    normalization: Normalization
    ramps: np.ndarray
    """The ramps (see `blend`) in the model's units, shaped (tiles, axes, 4).

    Along a parameter, the first entry is the tile's own value of that parameter.
    """
    files: Sequence[TileFile]
    levels: Mapping[int, np.ndarray] = field(default_factory=dict)
    """By tile, the coefficients of a spline in time that shifts its pressure to the level of its neighbours."""
    kind = "tiles"

    @classmethod
    def over(cls, axes: Sequence[Axis], ramps: np.ndarray, files: Sequence[TileFile]) -> "Tiled":
        """A tiled model with the first tile's scales. Their slopes are set to zero, and only mark the upright axis."""
        scales = files[0].read_model().normalization.scales
        scales = {name: replace(scale, slope=dict.fromkeys(scale.slope, 0.0)) for name, scale in scales.items()}
        return cls(Normalization(tuple(axes), scales), ramps, files)

    @cached_property
    def tile(self) -> Callable[[int], FittedModel]:
        """A function from the number of a tile to its model, which reads the file if need be."""
        files = self.files
        return lru_cache(TILES_IN_MEMORY)(lambda index: files[index].read_model())

    @cached_property
    def error_count(self) -> int:
        """Zero unless all tiles have error fields. The first without ends the count, as reading is slow."""
        counts = list(itertools.takewhile(bool, (self.tile(i).model.error_count for i in range(len(self.files)))))
        return max(counts) if len(counts) == len(self.files) else 0

    def shifted(self, index: int, factor: float) -> "Tiled":
        def read_shifted(number: int) -> FittedModel:
            return replace(self.tile(number), model=self.tile(number).model.shifted(index, factor))

        files = [replace(file, read_model=partial(read_shifted, number)) for number, file in enumerate(self.files)]
        return replace(self, files=files)

    def covers(self, points: Points) -> Iterator[tuple[int, Any, Points]]:
        """The tiles that have weight at any of the points, which are in the model's units.

        Each item is the tile's number, the index of its points within all points, and those points, unwrapped.
        """
        axes = self.normalization.axes
        lowest = [np.min(column) for column in points.columns]
        highest = [np.max(column) for column in points.columns]
        overlaps = (self.ramps[..., 0] < highest) & (self.ramps[..., 3] > lowest)
        always_overlaps = np.array([axis.periodic or axis.parameter for axis in axes])
        for index in np.flatnonzero((always_overlaps | overlaps).all(1)).tolist():
            columns, inside = [], []
            for axis, ramp, column in zip(axes, self.ramps[index], points.columns):
                x = unwrapped(axis, ramp[0], column)
                columns.append(x)
                inside.append(axis.parameter | (x > ramp[0]) & (x < ramp[3]))
            # A grid has a selection for each axis. A cloud has one, which serves all its columns.
            masks = inside if points.gridded else [np.all(inside, 0)]
            selections = [np.flatnonzero(mask) for mask in masks]
            if all(len(rows) for rows in selections):
                own_columns = tuple(x[rows] for x, rows in zip(columns, itertools.cycle(selections)))
                yield index, _array_index(selections), Points(own_columns, points.gridded)

    def weights(self, index: int, points: Points, derivative: Sequence[str] = ()) -> Array:
        """A derivative of a tile's weight at unwrapped points. It is the number 1 where the tile is alone."""
        factors = []
        for position, (axis, x) in enumerate(zip(self.normalization.axes, points.mesh)):
            ramp, order = self.ramps[index, position], derivative.count(axis.name)
            if axis.parameter:
                # The weight is the spline that is one at this tile's value, and zero at those of the others.
                basis, matrix = interpolation(axis.to_unit_box(self.ramps[:, position, 0]))
                in_box = axis.to_unit_box(x)
                factors.append(basis.values(matrix[:, index], in_box, order) / axis.jacobian(in_box) ** order)
            elif order or not ramp[1] <= x.min() <= x.max() <= ramp[2]:
                # This is skipped if all points lie on the flat top of the ramp, where the factor would be one.
                factors.append(weight(ramp, x, order))
        return math.prod(factors)

    def values(self, index: int, requests: Sequence[Request], points: Points) -> dict[Request, np.ndarray]:
        """A tile's own results in the model's units, with its pressure shifted to the common level."""
        tile = self.tile(index)
        # A run at one value of a parameter lacks that axis.
        own_points = Points(points.columns[: len(tile.normalization.axes)], points.gridded)
        missing_axes = tuple(range(len(own_points.shape), len(points.shape)))
        values = {
            request: np.expand_dims(array, missing_axes)
            for request, array in tile.evaluate(requests, own_points).items()
        }
        for request in requests:
            if index in self.levels and depends_on_gauge(request):
                _, derivative = request
                time, level, order = tile.normalization.axes[0], self.levels[index], len(derivative)
                shift = level_basis(len(level)).values(level, time.to_unit_box(points.mesh[0]), order)
                values[request] = values[request] + shift / time.half_width**order
        return values

    def evaluate(self, requests: Sequence[Request], points: Points) -> dict[Request, np.ndarray]:
        totals = {request: np.zeros(points.shape) for request in requests}
        all_terms = [(request, *term) for request in totals for term in self._product_rule(request)]
        weight_derivatives = {derivative for _, derivative, _ in all_terms}
        in_model_units = Points(tuple(self.normalization.coordinates_at(points.columns).values()), points.gridded)
        for index, where, own_points in self.covers(in_model_units):
            weights = {derivative: self.weights(index, own_points, derivative) for derivative in weight_derivatives}
            terms = [
                (request, weights[derivative], tile_request)
                for request, derivative, tile_request in all_terms
                if np.any(weights[derivative])
            ]
            if not terms:
                continue
            values = self.values(index, sorted({tile_request for *_, tile_request in terms}), own_points)
            for request, factor, tile_request in terms:
                # A factor that is no array is the number 1, where the tile is alone.
                totals[request][where] += factor * values[tile_request] if np.ndim(factor) else values[tile_request]
        for request, total in totals.items():
            self._normalize_in_place(request, total, points)
        return totals

    def _normalize_in_place(self, request: Request, values: np.ndarray, points: Points) -> None:
        """The inverse of `Normalization.denormalize`. That map is affine, so its values at 0 and 1 define it."""
        name, _ = request
        without_slope = replace(self.normalization, scales={name: replace(self.normalization.scales[name], slope={})})
        at_zero = without_slope.denormalize(request, 0.0, points.mesh)
        values -= at_zero
        values /= without_slope.denormalize(request, 1.0, points.mesh) - at_zero

    def _product_rule(self, request: Request) -> Iterator[tuple[tuple[str, ...], Request]]:
        """The terms of a derivative of w f, as pairs of a derivative of the weight w and a request to the tile f."""
        name, derivative = request
        if derivative == LAPLACIAN:
            partials: list[Any] = [(axis, axis) for axis in spatial(self.normalization.axis_names)]
        else:
            partials = [derivative]
        for axes in partials:
            # Each differentiation falls either on the weight or on the tile.
            for on_weight in itertools.product((False, True), repeat=len(axes)):
                on_tile = tuple(axis for axis, taken in zip(axes, on_weight) if not taken)
                # A tile does not vary with a parameter.
                if not any(self.normalization.axis(axis).parameter for axis in on_tile):
                    yield tuple(itertools.compress(axes, on_weight)), (name, on_tile)

    def arrays(self) -> Lazy:
        """The stored arrays. A tile is read only while it is written, since all may not fit in memory."""
        levels = {f"level:{index}": level.copy for index, level in self.levels.items()}
        return Lazy(
            {"ramps": self.ramps.copy} | levels | {f"tile:{i}": file.read_bytes for i, file in enumerate(self.files)}
        )


def _array_index(selections: Sequence[np.ndarray]) -> Any:
    """An index that takes these rows along each axis. Slices are much faster, and serve where no rows are skipped."""
    if all(rows[-1] - rows[0] < len(rows) for rows in selections):
        return tuple(slice(rows[0], rows[-1] + 1) for rows in selections)
    return np.ix_(*selections)


def level_basis(size: int) -> Basis:
    """The basis of a tile's pressure level, for so many coefficients."""
    degree = min(DEGREE, size - 1)
    return Basis(np.linspace(-1, 1, size - degree + 1), degree=degree)
