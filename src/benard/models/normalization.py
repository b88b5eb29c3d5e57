"""The map between the model's units and the unit box, in which coordinates and fields are of order one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from benard.models.points import Points
from benard.models.tensor import DerivativeSum
from benard.physics.fields import COORDINATES, SPACE
from benard.physics.record import LAPLACIAN, Array, Fields, Request

ROUNDING = 1e-6
"""Coordinates may overshoot an end by this fraction of the axis, as they do after a trip through float32 or text."""

Face = tuple[int, float]
"""A face of the box: the index of its axis, and -1 or 1 for the lower or the upper end."""


@dataclass(frozen=True)
class Axis:
    """One input of a model: a coordinate or a parameter. The unit box holds it, or its logarithm, as [-1, 1]."""

    name: str
    low: float
    high: float
    periodic: bool = False
    log: bool = field(default=False, repr=False)

    @property
    def half_width(self) -> float:
        """Half of the axis' length, or of that of its logarithm."""
        return (math.log(self.high / self.low) if self.log else self.high - self.low) / 2

    @property
    def parameter(self) -> bool:
        """Whether this is a parameter of the equation, such as Ra, and not time or space."""
        return self.name not in COORDINATES

    def to_unit_box(self, values: Array) -> np.ndarray:
        """(x - low) / half_width - 1, in float64, so that clock times and far-off boxes lose no digits."""
        values = np.asarray(values, np.float64)
        from_low_end = (np.log(values / self.low) if self.log else values - self.low) / self.half_width
        if self.periodic:
            from_low_end = from_low_end % 2
        return from_low_end - 1

    def from_unit_box(self, box_coordinate: Array) -> Array:
        """The inverse of `to_unit_box`."""
        span = self.half_width * (box_coordinate + 1)
        return self.low * math.e**span if self.log else self.low + span

    def jacobian(self, box_coordinate: Array) -> Array:
        """The derivative of `from_unit_box`."""
        return self.half_width * self.from_unit_box(box_coordinate) if self.log else self.half_width


@dataclass(frozen=True)
class Scale:
    """How a field follows from a model's output: field = offset + size * output + sum of slope * box coordinate.

    The slope carries the hydrostatic pressure. An unknown number is a field that is `constant`. With `log`, it is
    offset * exp(output).
    """

    offset: float
    size: float
    slope: dict[str, float] = field(default_factory=dict)
    """By the name of an axis, the field's linear rise for each unit of that box coordinate."""
    constant: bool = field(default=False, repr=False)
    log: bool = field(default=False, repr=False)


@dataclass(frozen=True)
class Normalization:
    """A model's inputs with their ranges, and its outputs with their scales."""

    axes: tuple[Axis, ...]
    scales: dict[str, Scale] = field(hash=False)

    @property
    def axis_names(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.axes)

    @property
    def periods(self) -> dict[str, float]:
        """The length of each periodic axis."""
        return {axis.name: axis.high - axis.low for axis in self.axes if axis.periodic}

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of all outputs: the fields and the unknown numbers."""
        return tuple(self.scales)

    @property
    def unknowns(self) -> tuple[str, ...]:
        """The names of the unknown numbers, such as a fitted Ra."""
        return tuple(name for name, scale in self.scales.items() if scale.constant)

    @property
    def fields(self) -> tuple[str, ...]:
        """The names of the outputs that vary from point to point."""
        return tuple(name for name, scale in self.scales.items() if not scale.constant)

    @property
    def length(self) -> float:
        """The length L in which a model measures its Laplacian: half of the shortest side."""
        return min((axis.half_width for axis in self.axes if axis.name in SPACE), default=1.0)

    @property
    def metric(self) -> tuple[float, ...]:
        """Each axis' factor in a model's Laplacian: L^2 lap = sum of (L / half_width)^2 d^2/d(box coordinate)^2."""
        return tuple((self.length / axis.half_width) ** 2 if axis.name in SPACE else 0.0 for axis in self.axes)

    def axis(self, name: str) -> Axis:
        return self.axes[self.axis_names.index(name)]

    def to_unit_box(self, points: Points) -> Points:
        return Points(
            tuple(axis.to_unit_box(column) for axis, column in zip(self.axes, points.columns)), points.gridded
        )

    def coordinates_at(self, box_coordinates: Sequence[Array]) -> dict[str, Array]:
        """Points of the unit box in the model's units, by the name of the axis."""
        return {axis.name: axis.from_unit_box(column) for axis, column in zip(self.axes, box_coordinates)}

    def partial_derivatives(self, request: Request) -> DerivativeSum:
        """A request as a sum of partial derivatives in the unit box. Only a Laplacian has several terms."""
        _, derivative = request
        if derivative != LAPLACIAN:
            return ((tuple(derivative.count(name) for name in self.axis_names), 1.0),)
        return tuple(
            (tuple(2 if name == axis else 0 for name in self.axis_names), factor)
            for axis, factor in zip(self.axis_names, self.metric)
            if factor
        )

    def denormalize(self, request: Request, output: Array, box_coordinates: Sequence[Array]) -> Array:
        """A model's output for a request, in the model's units: the formula of `Scale`, and the chain rule."""

        def coordinate(axis: str) -> Array:
            return box_coordinates[self.axis_names.index(axis)]

        name, derivative = request
        scale = self.scales[name]
        if derivative == LAPLACIAN:
            return scale.size / self.length**2 * output
        if scale.log and not derivative:
            return scale.offset * math.e**output
        value = scale.size * output
        if not derivative:
            return value + scale.offset + sum(slope * coordinate(axis) for axis, slope in scale.slope.items())
        if len(derivative) == 1 and derivative[0] in scale.slope:
            value = value + scale.slope[derivative[0]]
        return value * (1 / math.prod(self.axis(axis).jacobian(coordinate(axis)) for axis in derivative))

    def physical_fields(self, outputs: Mapping[Request, Array], box_coordinates: Sequence[Array]) -> Fields:
        """What an equation sees of a model's outputs: fields, derivatives and coordinates in the model's units."""
        return Fields(
            # Terms that read one output then share one array, and so do their slopes.
            cache(lambda request: self.denormalize(request, outputs[request], box_coordinates)),
            self.coordinates_at(box_coordinates),
        )
