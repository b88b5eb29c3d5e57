"""Fields away from their nodes: on other grids, and at tracers, which the flow carries."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from benard.dns.cell import Cell
from benard.dns.grid import CUBIC_NODES
from benard.dns.scheme import State
from benard.physics.fields import VELOCITY
from benard.physics.record import Array

POINTS_AT_ONCE = 8192
"""The values around so many points fit the processor's cache."""


class Resampler:
    """A field's cubic interpolation onto a grid. Only the part of it that the grid covers is read."""

    def __init__(self, cell: Cell, field: str, targets: Sequence[np.ndarray]) -> None:
        matrices = [line.interpolation(x, VELOCITY[line.name] == field) for line, x in zip(cell.lines, targets)]
        used = [np.flatnonzero(matrix.any(0)) for matrix in matrices]
        self.covered = tuple(slice(columns[0], columns[-1] + 1) for columns in used)
        self.matrices = [matrix[:, part].astype(np.float32) for matrix, part in zip(matrices, self.covered)]

    def __call__(self, values: Array) -> Array:
        values = values[self.covered]
        for matrix in self.matrices:
            values = jnp.tensordot(values, matrix, (0, 1), precision="highest")
        return values


def at_points(cell: Cell, field: str, values: Array, points: Array) -> Array:
    """Cubic interpolation at points shaped (axes, count)."""

    def at_point(point: Array) -> Array:
        stencils = [line.cubic_weights(x, VELOCITY[line.name] == field, jnp) for line, x in zip(cell.lines, point)]
        near = jax.lax.dynamic_slice(values, [first for first, _ in stencils], [CUBIC_NODES] * values.ndim)
        for _, weights in reversed(stencils):
            near = (near * weights).sum(-1)
        return near

    return jax.lax.map(at_point, points.T, batch_size=POINTS_AT_ONCE)


def advect_tracers(cell: Cell, before: State, after: State, points: Array, dt: Array) -> Array:
    """Tracers after one step of Heun's method: x + dt / 2 * (u_before(x) + u_after(x + dt u_before(x)))."""

    def velocity(state: State, at: Array) -> Array:
        return jnp.stack([at_points(cell, name, state[name], at) for name in cell.velocity])

    def inside(at: Array) -> Array:
        return jnp.stack(
            [
                line.low + (x - line.low) % line.length if line.periodic else jnp.clip(x, line.low, line.high)
                for line, x in zip(cell.lines, at)
            ]
        )

    first = velocity(before, points)
    half_step = 0.5 * dt
    predicted = inside(points + dt * first)
    return inside(points + half_step * (first + velocity(after, predicted)))


def scattered(cell: Cell, count: int, rng: np.random.Generator) -> np.ndarray:
    """Random points with a uniform density in the fluid, shaped (axes, count). Those in a block are drawn again."""
    points = np.empty((len(cell.lines), 0))
    while points.shape[1] < count:
        candidates = np.array([rng.uniform(line.low, line.high, count) for line in cell.lines])
        # A point between the faces i and i + 1 lies in the cell i + 1, since the cell 0 is a ghost.
        cells = tuple(line.index(x).astype(int) + 1 for line, x in zip(cell.lines, candidates))
        is_in_fluid = np.isnan(cell.solid[cells])
        points = np.c_[points, candidates[:, is_in_fluid]]
    return points[:, :count].astype(np.float32)
