"""From datasets to observations, each arranged as the grid or cloud that is cheapest to evaluate."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from benard.errors import InputError
from benard.observations.coordinates import aligned, locate
from benard.observations.observation import Observation
from benard.observations.operators import Operator
from benard.observations.tracks import RELATIVE, track_numbers
from benard.physics.shapes import Shape, in_fluid
from benard.units import DEVIATION

SPARSEST_GRID = 0.02
"""Below this share of known nodes, a grid costs more than the cloud of its values."""

LEAST_NOISE = 1 / 3
"""No value counts as more precise than this, against its source's median, so that a few cannot rule the fit."""


def observations_of(
    sources: Sequence[xr.Dataset], axes: Sequence[str], fields: Sequence[str], hidden: Sequence[Shape] = ()
) -> list[Observation]:
    """Every known value of the `fields` outside the `hidden` shapes, as point values."""
    return [
        replace(observation, source=number)
        for number, data in enumerate(sources)
        for observation in _of_dataset(data, axes, fields, hidden)
    ]


def _of_dataset(
    data: xr.Dataset, axes: Sequence[str], fields: Sequence[str], hidden: Sequence[Shape]
) -> Iterator[Observation]:
    points, dims = locate(data, axes)
    tracks = track_numbers(data, dims)
    track_id = None if tracks is None else tracks.reshape(points.shape)
    for name in (name for name in fields if name in data.variables):
        values = aligned(data[name], points, dims)
        if values.dtype.kind != "f":
            values = values.astype(float)
        if hidden:
            unplaced = np.isnan(sum(points.mesh))  # These stay, so that they are refused by name below.
            values = np.where(in_fluid(hidden, dict(zip(axes, points.mesh)), np) | unplaced, values, np.nan)
        observation = Observation(name, points, values, Operator.point_value(len(axes)), track_id=track_id)
        if observation.count:
            if name + DEVIATION in data:
                observation = _with_stated_noise(observation, data[name + DEVIATION], dims)
            yield from _arranged(observation, axes)


def _with_stated_noise(observation: Observation, deviations: xr.DataArray, dims: tuple[str, ...]) -> Observation:
    """The median of the standard deviations, and each one against it. One that is missing counts as that median."""
    stated = deviations.values
    if (stated < 0).any():
        raise InputError(f"{observation.field}{DEVIATION} has negative values. Give standard deviations.")
    if not (stated > 0).any():
        return observation
    median = float(np.median(stated[stated > 0]))
    observation = replace(observation, stated_noise=0.0 if deviations.attrs.get(RELATIVE) else median)
    if (stated == median).all():
        return observation
    ratio = np.nan_to_num(aligned(deviations, observation.points, dims) / median, nan=1.0)
    return replace(observation, noise=np.maximum(ratio, LEAST_NOISE, dtype=np.float32))


def _arranged(observation: Observation, axes: Sequence[str]) -> list[Observation]:
    """The observation as one or more grids or clouds, whichever is cheaper to evaluate.

    Empty slices of a grid and unknown values of a cloud are dropped, and a cloud whose points lie on a grid becomes
    that grid. A sparse grid is then split into parts, if they have at most half as many entries in all.
    """
    if observation.points.gridded:
        for axis in range(len(axes)):
            observation = observation.slices(axis, observation.known_share(axis) > 0)
    else:
        observation = observation.known_values()
    for name, column in zip(axes, observation.points.columns):
        if np.isnan(column).any():
            raise InputError(
                f"{observation.field} has values where {name} is missing. Give every value its coordinates."
            )
    if not observation.points.gridded:
        observation = _as_grid(observation)
    if not observation.points.gridded:
        return [observation]
    parts = list(_full_slices_and_rest(observation))
    halves_the_work = 2 * sum(part.values.size for part in parts) <= observation.values.size
    return parts if halves_the_work else [observation]


def _as_grid(cloud: Observation) -> Observation:
    """A cloud whose points are distinct nodes of a grid, as that grid. Any other stays as it is."""
    lattice = cloud.points.lattice(SPARSEST_GRID)
    if not lattice:
        return cloud
    grid_points, node_of_point = lattice

    def on_grid(array: np.ndarray) -> np.ndarray:
        nodes = np.full(grid_points.shape, np.nan)
        nodes.flat[node_of_point] = array
        return nodes

    grid = cloud.rearranged(grid_points, on_grid)
    return grid if grid.count == cloud.count else cloud


def _full_slices_and_rest(grid: Observation) -> Iterator[Observation]:
    """A sparse grid's few full slices, such as faces or a first snapshot, and then the rest.

    A slice counts as full if over 75% of its values are known. Such slices are split off if they are at most a
    quarter of those across their axis. The rest becomes a cloud if it is sparser than `SPARSEST_GRID`.
    """
    for axis in range(grid.values.ndim):
        full = grid.known_share(axis) > 0.75
        if 0 < 4 * full.sum() <= len(full):
            yield grid.slices(axis, full)
            grid = grid.slices(axis, ~full)
    if grid.count >= SPARSEST_GRID * grid.values.size:
        yield grid
    elif grid.count:
        yield grid.known_values()
