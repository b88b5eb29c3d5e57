"""The standard deviation of any quantity at any point, from a model's error fields e:

    variance of Q = sum over e of ((Q(f + e) - Q(f - e)) / 2)^2

A few fields give a noisy sum, so it is taken at the nodes of the knots, and averaged over the neighbouring ones.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy.ndimage import gaussian_filter

from benard.diagnostics.quantities import quantities
from benard.errors import InputError
from benard.models.fitted import FittedModel
from benard.models.normalization import ROUNDING, Scale
from benard.models.points import Points
from benard.models.spline import Spline
from benard.models.tiled import TILES_IN_MEMORY, Tiled
from benard.physics.record import Fields, requests_of
from benard.physics.shapes import in_fluid

BLUR = 1.3
"""The standard deviation, in cells, of the average over neighbouring nodes."""


def require_error_bars(fitted: FittedModel) -> None:
    """Refuse a model that has neither a posterior nor members."""
    if not fitted.model.error_count and not fitted.other_members:
        raise InputError(
            "This run has no error bars, so leave out --std. They come with a spline that is not packed to a "
            "tolerance, and with any --ensemble. A single spline that was cut off, or is from an earlier release, gets "
            "them by fit --resume."
        )


class ErrorBars:
    """The standard deviations of some quantities of one model, in the user's units."""

    def __init__(self, fitted: FittedModel, names: Sequence[str]) -> None:
        self.fitted, self.names, model = fitted, names, fitted.model
        if isinstance(model, Tiled):
            self.of_tile = lru_cache(TILES_IN_MEMORY)(lambda index: ErrorBars(model.tile(index), names))
        else:
            self.maps, self.largest = _deviation_maps(fitted, names)

    def at(self, points: Points) -> dict[str, np.ndarray]:
        """At points in the model's units. They are NaN where the fit does not reach."""
        if isinstance(self.fitted.model, Tiled):
            return self._blended(self.fitted.model, points)
        in_box = self.fitted.normalization.to_unit_box(points)
        values = self.maps.evaluate([(name, ()) for name in self.names], in_box)
        inside = np.ones(points.shape, bool)
        for basis, x in zip(self.maps.bases[self.names[0]], in_box.mesh):
            inside &= (x > basis.breaks[0] - 2 * ROUNDING) & (x < basis.breaks[-1] + 2 * ROUNDING)
        return {name: np.where(inside, self.largest[name] * abs(values[name, ()]), np.nan) for name in self.names}

    def _blended(self, model: Tiled, points: Points) -> dict[str, np.ndarray]:
        """Tiles share their data where they overlap, so their errors do not average out there."""
        totals = {name: np.zeros(points.shape) for name in self.names}
        for index, where, own_points in model.covers(points):
            weights = np.abs(model.weights(index, own_points))
            # A run at one value of a parameter lacks that axis.
            in_tile = Points(own_points.columns[: len(model.tile(index).normalization.axes)], points.gridded)
            missing_axes = tuple(range(len(in_tile.shape), len(points.shape)))
            for name, values in self.of_tile(index).at(in_tile).items():
                totals[name][where] += weights * np.expand_dims(values, missing_axes)
        return totals


def variances_on(fitted: FittedModel, names: Sequence[str], grid: Points) -> dict[str, np.ndarray]:
    """Each quantity's variance at the nodes of a grid in the model's units, before any average over neighbours."""
    variances = {name: np.zeros(grid.shape) for name in names}
    for changes in changes_on(fitted, names, grid):
        for name, change in changes.items():
            variances[name] += change**2
    return variances


def changes_on(fitted: FittedModel, names: Sequence[str], grid: Points) -> Iterator[dict[str, np.ndarray]]:
    """For each error field, what it changes in each quantity on a grid."""
    axes, available = fitted.normalization.axis_names, quantities(fitted)
    for name in set(names) - set(available):
        raise InputError(f"{name} has no error bar, since it compares runs that were fitted apart. Leave out --std.")
    requests = sorted({request for name in names for request in requests_of(available[name].value, axes)})
    for pair in fitted.shifted_pairs():
        plus, minus = (Fields(own.evaluate(requests, grid).__getitem__, dict(zip(axes, grid.mesh))) for own in pair)
        yield {
            name: (own.to_user_units(own.value(plus)) - own.to_user_units(own.value(minus))) / 2
            for name, own in ((name, available[name]) for name in names)
        }


def _deviation_maps(fitted: FittedModel, names: Sequence[str]) -> tuple[Spline, dict[str, float]]:
    """Splines of the standard deviations over their largest value, and those values.

    Their coefficients are the values at the nodes, so they are never negative.
    """
    model, normalization = fitted.model, fitted.normalization
    assert isinstance(model, Spline)
    bases = tuple(max(along_axis, key=lambda basis: basis.size) for along_axis in zip(*model.bases.values()))
    nodes = Points(tuple(normalization.coordinates_at([basis.nodes()[0] for basis in bases]).values()), gridded=True)
    fluid = np.ones(nodes.shape) * in_fluid(fitted.solids, dict(zip(normalization.axis_names, nodes.mesh)), np)
    modes = ["wrap" if basis.periodic else "nearest" for basis in bases]
    fluid_share = gaussian_filter(fluid, BLUR, mode=modes) + 1e-30
    coefficients, largest = {}, {}
    for name, variance in variances_on(fitted, names, nodes).items():
        deviation = np.sqrt(gaussian_filter(fluid * np.nan_to_num(variance), BLUR, mode=modes) / fluid_share)
        largest[name] = float(deviation.max())
        coefficients[name] = (deviation / (largest[name] or 1)).astype(np.float32)
    unscaled = replace(normalization, scales=dict.fromkeys(names, Scale(0.0, 1.0)))
    return Spline(unscaled, dict.fromkeys(names, bases), coefficients), largest
