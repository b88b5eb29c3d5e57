"""A fitted model with all that it needs to stand alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from benard.models.base import Model
from benard.models.basis import Basis
from benard.models.normalization import Normalization
from benard.models.points import Points
from benard.physics.fields import PRESSURE
from benard.physics.flow import Flow
from benard.physics.pressure import depends_on_gauge, has_gauge
from benard.physics.record import Request
from benard.physics.shapes import Shape
from benard.units import Units


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A model with its case and its flow. All are in the model's units, which `units` converts to the user's."""

    model: Model
    case: dict[str, Any]
    gauged: bool
    """Whether nothing fixed the level of the pressure, which is then given zero mean over the fluid at each time."""
    flow: Flow | None = None
    solids: tuple[Shape, ...] = ()
    units: Units = field(default_factory=Units)
    other_members: tuple[Model, ...] = ()
    """The members of an ensemble besides `model`."""
    shared_errors: dict[str, float] = field(default_factory=dict)
    """In an ensemble of format 1, each field's RMS error that all members may share, and that their scatter misses."""
    field_units: dict[str, str] = field(default_factory=dict)
    """The units of stored variables that no equation reads, such as a salinity."""

    @property
    def normalization(self) -> Normalization:
        return self.model.normalization

    @property
    def up(self) -> str | None:
        """The axis along which pressure has a hydrostatic slope, if it has one."""
        for name, scale in self.normalization.scales.items():
            if has_gauge(name):
                return next(iter(scale.slope), None)
        return None

    @cached_property
    def members(self) -> list["FittedModel"]:
        """Each member of an ensemble by itself. A single model is its own only member."""
        if not self.other_members:
            return [self]
        return [replace(self, model=model, other_members=()) for model in (self.model, *self.other_members)]

    def shifted_pairs(self) -> Iterator[tuple["FittedModel", "FittedModel"]]:
        """For each of its error fields, the model plus and minus that field."""
        for index in range(self.model.error_count):
            yield replace(self, model=self.model.shifted(index, 1)), replace(self, model=self.model.shifted(index, -1))

    @cached_property
    def parameters(self) -> dict[str, float]:
        """The unknown numbers as they were fitted. They are constant fields, so any one point gives them."""
        requests = [(name, ()) for name in self.normalization.unknowns]
        if not requests:
            return {}
        corner = Points(tuple(np.array([axis.low]) for axis in self.normalization.axes), gridded=True)
        return {name: value.item() for (name, _), value in self.evaluate(requests, corner).items()}

    @cached_property
    def _mean_pressure(self) -> tuple[Basis, np.ndarray]:
        """The mean over the fluid that the gauge removes, as a spline in time."""
        return self.model.space_mean(PRESSURE, self.solids)

    def evaluate(self, requests: Sequence[Request], points: Points) -> dict[Request, np.ndarray]:
        """The requested values and derivatives, in the model's units. An ensemble gives its members' mean."""
        if self.other_members:
            by_member = [member.evaluate(requests, points) for member in self.members]
            return {request: np.mean([values[request] for values in by_member], 0) for request in requests}
        box_points = self.normalization.to_unit_box(points)
        outputs = self.model.evaluate(requests, box_points)
        for request in requests:
            if self.gauged and depends_on_gauge(request):
                _, derivative = request
                time_order = len(derivative)
                basis, coefficients = self._mean_pressure
                outputs[request] = outputs[request] - basis.values(coefficients, box_points.mesh[0], time_order)
        # Each output is released as soon as it is converted, which lowers the peak of memory.
        return {
            request: self.normalization.denormalize(request, outputs.pop(request).astype(np.float64), box_points.mesh)
            for request in requests
        }
