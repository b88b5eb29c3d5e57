"""The steps from a case and its data to terms and observations that both kinds of problem share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from benard.config.case import Case
from benard.errors import InputError
from benard.models.normalization import Axis, Normalization, Scale
from benard.models.points import Points
from benard.observations.coordinates import locate, with_names
from benard.observations.from_datasets import observations_of
from benard.observations.observation import Observation
from benard.physics.equation import Equation
from benard.physics.fields import COORDINATES, VELOCITY, in_order, spatial, velocity_along
from benard.physics.record import requests_of
from benard.physics.wall import Wall
from benard.problem.blocks import PENALTY, PRIOR, data_term
from benard.problem.domain import build_axes, check_ranges
from benard.problem.flow_from_case import unknowns_of
from benard.problem.solids import Solid, shape_of, surface_of
from benard.problem.symbols import Symbols
from benard.problem.terms import Term, requests_in
from benard.problem.walls import build_walls


@dataclass(frozen=True, eq=False)
class Assembly:
    """A problem's parts before they are scaled."""

    axes: tuple[Axis, ...]
    fields: list[str]
    terms: list[Term]
    walls: list[Wall]
    observations: list[Observation]
    unknowns: dict[str, Scale]
    """The unknown numbers of the equations. A wall's own are in its `guess`."""


def assemble(
    sources: Sequence[xr.Dataset],
    case: Case,
    coordinates: Sequence[str],
    symbols: Symbols,
    equations: Sequence[Equation],
    solids: Mapping[str, Solid],
) -> Assembly:
    """Find the fields that the equations read, their observations, the box, and the terms of the loss."""
    parameters = [axis.name for axis in symbols.ranges]
    inputs, unknowns = (*coordinates, *parameters), unknowns_of(case)
    sources = [with_names(data, parameters) for data in sources]
    terms = [Term(e.name, e.residual, requests_of(e.residual, inputs), weight=e.weight) for e in equations]
    fields = in_order({name for name, _ in requests_in(terms)} - set(unknowns))
    _check_terms(terms, fields)
    for data in sources:
        _check_axes(data, fields, inputs)

    masks = [shape_of(table, spatial(inputs), f"Mask {number}") for number, table in enumerate(case.mask or (), 1)]
    observations = observations_of(sources, inputs, fields, [*(solid.shape for solid in solids.values()), *masks])
    if sources and not observations:
        held = ", ".join(sorted({str(name) for data in sources for name in data.data_vars})) or "no variables"
        raise InputError(f"There are no observations: none of {', '.join(fields)} has a value (found: {held}).")
    extents = [locate(data, inputs)[0].columns for data in sources]
    for extent in extents:
        check_ranges(symbols.ranges, extent[len(coordinates) :])
    axes = build_axes(case, coordinates, extents) + symbols.ranges
    walls = build_walls(case, axes, fields, symbols, solids)
    return Assembly(axes, fields, [*terms, *_wall_terms(walls, solids, axes)], walls, observations, unknowns)


def in_unit_box(observation: Observation, axes: Sequence[Axis]) -> Observation:
    """The observation with its coordinates mapped to [-1, 1]."""
    columns = tuple(np.clip(axis.to_unit_box(column), -1, 1) for axis, column in zip(axes, observation.points.columns))
    return replace(observation, points=Points(columns, observation.points.gridded))


def with_scaled_values(observation: Observation, normalization: Normalization) -> Observation:
    """An observation in the unit box, with values of order one. Their offset is removed in double precision."""
    centres = observation.operator.centres(observation.points)
    offset = normalization.denormalize((observation.field, ()), 0.0, centres.mesh)
    values = np.empty(observation.values.shape, np.float32)
    np.subtract(observation.values, offset, out=values, dtype=np.float64)
    size = normalization.scales[observation.field].size
    values /= size
    return replace(observation, values=values, stated_noise=observation.stated_noise / size)


def _wall_terms(walls: Sequence[Wall], solids: Mapping[str, Solid], axes: Sequence[Axis]) -> list[Term]:
    names, shapes = [axis.name for axis in axes], [solid.shape for solid in solids.values()]
    surfaces = {name: surface_of(name, solid.shape, shapes, axes) for name, solid in solids.items()}
    terms = []
    for wall in walls:
        face = None if wall.shape else (names.index(wall.axis), wall.side)
        terms.append(Term(wall.name, wall.residual, requests_of(wall.residual, names), face, surfaces.get(wall.face)))
    return terms


def _check_terms(terms: Sequence[Term], fields: Sequence[str]) -> None:
    if not terms:
        raise InputError("The equation 'custom' needs equations of your own. Pass them to benard.fit as `equations`.")
    names = [*(term.name for term in terms), PRIOR, PENALTY, *map(data_term, fields)]
    for term in terms:
        if not term.requests:
            raise InputError(f"The equation {term.name} reads no field, so it constrains nothing. Remove it.")
        if names.count(term.name) > 1:
            raise InputError(f"Two terms are named {term.name}. Rename your equation.")


def _check_axes(data: xr.Dataset, fields: Sequence[str], axes: Sequence[str]) -> None:
    """Refuse data that vary along an axis which the problem lacks, or whose velocity seems to be misnamed."""
    for axis in COORDINATES:
        if axis in data.variables and axis not in axes and np.unique(data[axis]).size > 1:
            raise InputError(f"The data vary along {axis}, but the case has only {', '.join(axes)}. Select one {axis}.")
    components = velocity_along(axes)
    lacks_a_component = set(components) <= set(fields) and not set(components) <= set(data)
    for axis, name in VELOCITY.items():
        if name in data and name not in fields and lacks_a_component:
            raise InputError(
                f"The data hold {name}, the velocity along {axis}, but the axes are {', '.join(axes)}, "
                f"whose components are {', '.join(components)}. Rename the field or the axis."
            )
