"""The points at which a spline's equations and wall conditions are imposed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benard.models.basis import Basis
from benard.models.normalization import Face
from benard.models.points import Points
from benard.physics.fields import TIME
from benard.problem.problem import Problem
from benard.problem.terms import Term
from benard.solvers.spline.tuning import TUNING

Bases = dict[str, tuple[Basis, ...]]
"""For each output of the model, its basis along each axis."""


@dataclass(frozen=True, eq=False)
class CollocationGrid:
    """Terms that share a grid, with its nodes and quadrature weights along each axis."""

    terms: list[Term]
    nodes: list[np.ndarray]
    quadrature_weights: list[np.ndarray]
    slabs: int
    """The number of equal parts of the first axis that are evaluated one after another."""

    @property
    def size(self) -> int:
        return math.prod(map(len, self.nodes))


def collocation_grids(problem: Problem, bases: Bases) -> list[CollocationGrid]:
    """Each term gets a grid a little finer than the finest field that it differentiates."""
    # Terms share a grid if they have the same finest knots along every axis, and the same face or none.
    groups: dict[tuple[tuple[tuple[float, ...], ...], Face | None], list[Term]] = {}
    for term in (term for term in problem.terms if not term.surface):
        fields = [name for name, derivative in term.requests if derivative] or [name for name, _ in term.requests]
        finest = [max(choices, key=lambda basis: basis.cells) for choices in zip(*(bases[name] for name in fields))]
        groups.setdefault((tuple(tuple(basis.breaks) for basis in finest), term.face), []).append(term)
    periodic = [axis.periodic for axis in problem.normalization.axes]
    return [
        _grid(terms, [Basis(np.array(line), wraps) for line, wraps in zip(breaks, periodic)], face)
        for (breaks, face), terms in groups.items()
    ]


def surface_points(problem: Problem, term: Term, bases: Bases) -> Points:
    """On a solid's surface: a few points for each spline that a surface through the whole box would cut."""
    assert term.surface
    finest = max((bases[name] for name, _ in term.requests), key=lambda along_axes: along_axes[-1].size)
    times = None
    if problem.normalization.axis_names[0] == TIME:
        times, finest = finest[0].resized(finest[0].size + 2).nodes()[0], finest[1:]
    # The largest cross-section of the box leaves out the axis of space that has the fewest splines.
    splines_cut = math.prod(sorted(basis.size for basis in finest)[1:]) * (1 if times is None else len(times))
    return term.surface.points(int(np.clip(TUNING.surface_points, 3 * splines_cut, 16 * splines_cut)), times)


def _grid(terms: list[Term], bases: Sequence[Basis], face: Face | None) -> CollocationGrid:
    """A quadrature grid with somewhat more nodes along each axis than `bases` have functions.

    In the interior, the first axis is rounded up to equal slabs of about `TUNING.slab_points` points at most. On a
    `face`, the grid is a single layer of nodes.
    """
    sizes = [max(round(TUNING.oversampling * basis.size), basis.size + 2) for basis in bases]
    slabs = 1 if face else math.ceil(sizes[0] / max(TUNING.slab_points // math.prod(sizes[1:]), 2))
    sizes[0] = slabs * math.ceil(sizes[0] / slabs)
    rules = [basis.resized(size).nodes() for basis, size in zip(bases, sizes)]
    if face:
        axis, side = face
        rules[axis] = np.array([side]), np.ones(1)
    return CollocationGrid(terms, [nodes for nodes, _ in rules], [weights for _, weights in rules], slabs)


def linear_interpolation(line: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """The matrix that takes values on a line to values at the nodes. Beyond the line's ends they stay constant."""
    return np.stack([np.interp(nodes, line, unit_vector) for unit_vector in np.eye(len(line))], 1)
