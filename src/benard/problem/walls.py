"""A case's wall conditions: a fixed value, a flux, Robin, no-slip, free-slip, and the state at the start."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from benard.equations.record import SPACE, VELOCITY
from benard.equations.wall import START, Wall, flux_key
from benard.errors import InputError, suggestion
from benard.models.frame import Axis
from benard.problem.case import Case
from benard.problem.coefficients import Symbols, probes


def face_probes(wall: Wall, axes: Sequence[Axis]) -> dict[str, np.ndarray]:
    at = probes(axes, 2000)
    return at | {a.name: a.from_unit(np.full(2000, wall.side)) for a in axes if a.name == wall.axis}


def targets(wall: Wall, axes: Sequence[Axis]) -> np.ndarray:
    """A condition's values at points spread over its face, with any field that it reads at one."""
    return wall.target.finite(dict.fromkeys(wall.target.names, np.ones(1)) | face_probes(wall, axes))


def build_walls(case: Case, axes: Sequence[Axis], fields: Sequence[str], symbols: Symbols) -> list[Wall]:
    names = [axis.name for axis in axes if not axis.parameter]
    walls: dict[tuple[str, str, bool], Wall] = {}
    for face, conditions in (case.boundary | ({START: case.initial} if case.initial else {})).items():
        table = "initial" if face == START else f"boundary.{face}"
        if face[0] not in case.domain.intervals and (face == START or face[0] in names):
            raise InputError(f"The wall {face} has no position. Add {face[0]} = [start, end] under [domain].")
        if face[0] not in names:
            raise InputError(f"The wall {face} lies outside the domain, whose axes are {names}. Remove or rename it.")
        if face[0] in case.domain.periodic:
            raise InputError(f"The wall {face} lies on a periodic axis. Remove the wall, or the axis from 'periodic'.")
        known = {name: name for name in fields} | {flux_key(face, name): name for name in fields}
        for key, value in _spelt_out(face, conditions, [name for name in SPACE if name in names]):
            if key not in known:
                raise InputError(f"The case, {table}: unknown key '{key}'. {suggestion(key, ['velocity', *known])}")
            flux, field = key not in fields, known[key]
            slot = face, field, flux and face == START
            if slot in walls:
                raise InputError(f"The wall {face} has two conditions on {field}. Keep one.")
            target = symbols.expression(value, [*names, *(fields if flux else ())], f"{table}.{key}")
            walls[slot] = Wall(face, field, flux, target)
            targets(walls[slot], axes)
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
