"""Wall conditions: a fixed value, a flux, no-slip and free-slip."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from benard.equations.expression import Expression
from benard.equations.record import SPACE, VELOCITY, Array, Fields
from benard.errors import InputError, suggestion
from benard.models.frame import Axis
from benard.problem.case import Case


@dataclass(frozen=True)
class Wall:
    """A field's value, or its derivative along the outward normal, on one face of the box."""

    face: str
    field: str
    flux: bool
    target: Expression

    @property
    def name(self) -> str:
        return f"{self.face}_d{self.field}_dn" if self.flux else f"{self.face}_{self.field}"

    @property
    def axis(self) -> str:
        return self.face[0]

    @property
    def side(self) -> float:
        return 1.0 if self.face.endswith("max") else -1.0

    def residual(self, f: Fields) -> Array:
        return (self.side * f.d(self.field, self.axis) if self.flux else f[self.field]) - self.target(f.coordinates)

    def targets(self, axes: Sequence[Axis]) -> np.ndarray:
        """The condition's values at points spread over the face."""
        unit = np.random.default_rng(0).uniform(-1, 1, (len(axes), 256))
        place = {a.name: a.from_unit(np.full(256, self.side) if a.name == self.axis else u) for a, u in zip(axes, unit)}
        with np.errstate(all="ignore"):
            values = np.broadcast_to(self.target(place, np), 256)
        if not np.isfinite(values).all():
            raise InputError(f"The wall value {self.name} = '{self.target.source}' is not finite. Correct it.")
        return values


def build_walls(case: Case, axes: Sequence[Axis], fields: Sequence[str]) -> list[Wall]:
    names = [axis.name for axis in axes]
    known = ["velocity", *fields, *(f"d{name}_dn" for name in fields)]
    walls: dict[tuple[str, str], Wall] = {}
    for face, conditions in case.boundary.items():
        if face[0] not in names:
            raise InputError(f"The wall {face} lies outside the domain, whose axes are {names}. Remove or rename it.")
        if face[0] in case.domain.periodic:
            raise InputError(f"The wall {face} lies on a periodic axis. Remove the wall, or the axis from 'periodic'.")
        if face[0] not in case.domain.intervals:
            raise InputError(f"The wall {face} has no position. Add {face[0]} = [start, end] under [domain].")
        for key, value in _spelt_out(face, conditions, [name for name in SPACE if name in names]):
            if key not in known:
                raise InputError(f"The case, boundary.{face}: unknown key '{key}'. {suggestion(key, known)}")
            flux = key not in fields
            field = re.sub("^d|_dn$", "", key) if flux else key
            if (face, field) in walls:
                raise InputError(f"The wall {face} has two conditions on {field}. Keep one.")
            walls[face, field] = Wall(face, field, flux, Expression(value, names, f"boundary.{face}.{key}"))
    return list(walls.values())


def _spelt_out(face: str, conditions: dict[str, Any], space: list[str]) -> Iterator[tuple[str, Any]]:
    """A face's conditions, with `velocity` replaced by one for each component."""
    for key, value in conditions.items():
        if key != "velocity":
            yield key, value
        elif value == "free-slip":
            yield from ((VELOCITY[axis] if axis == face[0] else f"d{VELOCITY[axis]}_dn", 0.0) for axis in space)
        elif value in (0, "no-slip"):
            yield from ((VELOCITY[axis], 0.0) for axis in space)
        elif isinstance(value, list) and len(value) == len(space):
            yield from ((VELOCITY[axis], component) for axis, component in zip(space, value))
        else:
            raise InputError(
                f"boundary.{face}.velocity = {value!r} is not understood. "
                f"Give 0, 'no-slip', 'free-slip', or a list of {len(space)} components."
            )
