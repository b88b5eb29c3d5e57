"""MHM's local problems on the unit square, and their direct solution.

A cell of side h is known by P = h a / (2k) and Da = sigma h² / k. Its problems are -lap e + 2 P.grad e + Da e = s with
(grad e - P e).n = psi, for each face function psi and each source s. The *moments* of a function are its integrals
against those same loads: face by face, then over the cell, with the mean last. The *response* maps a solution's moments
to its loads. It is the inverse of the usual matrix G, and unlike G it stays finite for pure diffusion.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre
from scipy.interpolate import BSpline
from scipy.linalg import block_diag, lapack, solve_triangular

Bases = tuple[np.ndarray, np.ndarray]

CHUNK = 512
USUAL_DEPTH = 8
LEAST_DA = 1e-6
"""Keeps the constant from being a kernel. It changes a response by about 1e-8, and the conservation law not at all."""


def steepness(cells: np.ndarray) -> np.ndarray:
    """The cell's side over its thinnest layer, for rows of (P_x, P_y, Da)."""
    fast, slow = np.abs(cells[:, :2]).max(1), np.abs(cells[:, :2]).min(1)
    return fast + np.sqrt(fast**2 + 2 * slow + cells[:, 2])


def depth_for(cells: np.ndarray) -> np.ndarray:
    """How often the knots must halve toward a cell's sides to resolve its layers."""
    return np.maximum(np.ceil(np.log2(steepness(cells) + 1e-300)) + 1, USUAL_DEPTH).astype(int)


def face_count(degree: int, depth: np.ndarray | int) -> np.ndarray:
    """The number of functions on a face that is graded to this depth. A plain face has the depth zero."""
    return degree + 1 + 2 * np.maximum(np.asarray(depth) - 3, 0)


def polynomials(t: np.ndarray, degree: int) -> np.ndarray:
    """Legendre's, orthonormal on [0, 1]."""
    return legendre.legvander(2 * t - 1, degree) * np.sqrt(2 * np.arange(degree + 1) + 1)


def source_orders(degree: int) -> np.ndarray:
    """The orders in x and y of the sources: as many as keep the faces' order of convergence, with the constant last."""
    top = max(degree - 1, 1)
    return np.array([(i, total - i) for total in range(top, -1, -1) for i in range(total + 1)])


@dataclass(frozen=True)
class Element:
    """Splines on knots that halve toward the sides. Faces hold polynomials and, if `graded`, splines that do so too."""

    degree: int
    depth: int
    graded: bool

    @cached_property
    def splines(self) -> BSpline:
        order, half = 7, 0.5 ** np.arange(self.depth, 0, -1)
        knots = np.r_[np.zeros(order + 1), half, 1 - half[-2::-1], np.ones(order + 1)]
        return BSpline(knots, np.eye(len(knots) - order - 1), order)

    @cached_property
    def quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        ends, (nodes, weights) = np.unique(self.splines.t), legendre.leggauss(self.splines.k + 1)
        halves = np.diff(ends)[:, None] / 2
        return (ends[:-1, None] + halves * (nodes + 1)).ravel(), (halves * weights).ravel()

    @cached_property
    def face_functions(self) -> np.ndarray:
        """Their values at the quadrature's nodes. They are orthonormal, even or odd, and begin with a shallower set."""
        t, weights = self.quadrature
        columns = [polynomials(t, self.degree)]
        for knot in 0.5 ** np.arange(2, self.depth - 1) if self.graded else ():
            low, high = ((d < knot) * (1 - d / knot) ** self.degree for d in (t, 1 - t))
            columns.append(np.c_[low + high, low - high])
        q, r = np.linalg.qr(np.hstack(columns) * np.sqrt(weights)[:, None])
        return q * np.sign(r.diagonal()) / np.sqrt(weights)[:, None]

    @property
    def per_face(self) -> int:
        return self.face_functions.shape[1]

    @cached_property
    def _orthonormal(self) -> np.ndarray:
        """Spline coefficients of functions whose mass matrix is the identity."""
        t, weights = self.quadrature
        r = np.linalg.qr(self.splines(t) * np.sqrt(weights)[:, None], "r")
        return solve_triangular(r, np.eye(len(r)))

    @cached_property
    def _operators(self) -> tuple[np.ndarray, np.ndarray]:
        """Diffusion, and advection in its skew form, along one axis."""
        t, weights = self.quadrature
        values, slopes = (self.splines(t, order) @ self._orthonormal for order in (0, 1))
        carried = values.T * weights @ slopes
        return slopes.T * weights @ slopes, carried - carried.T

    @cached_property
    def _loads(self) -> tuple[np.ndarray, np.ndarray]:
        """Each load is a product of a factor in x and one in y. Faces come as x_min, x_max, y_min, y_max."""
        t, weights = self.quadrature
        tested = self._orthonormal.T @ (self.splines(t).T * weights)
        along = np.tile((tested @ self.face_functions).T, (2, 1))
        across = np.repeat(self.splines([0.0, 1.0]) @ self._orthonormal, self.per_face, 0)
        i, j = source_orders(self.degree).T
        inside = (tested @ polynomials(t, i.max())).T
        return np.r_[across, along, inside[i]], np.r_[along, across, inside[j]]

    @cached_property
    def constant(self) -> np.ndarray:
        """The moments of the function 1."""
        return np.eye(len(self._loads[0]))[[*range(0, 4 * self.per_face, self.per_face), -1]].sum(0)

    @cached_property
    def symmetries(self) -> list[np.ndarray]:
        """The matrices that take a function's moments to those of its image along x, along y, and in the diagonal."""
        orders, turn = source_orders(self.degree), [[0, 1], [1, 0]]
        parity = np.round(self.quadrature[1] @ (self.face_functions * self.face_functions[::-1]))
        crossing, running = np.kron(turn, np.eye(self.per_face)), np.diag(np.tile(parity, 2))
        return [
            block_diag(crossing, running, np.diag((-1.0) ** orders[:, 0])),
            block_diag(running, crossing, np.diag((-1.0) ** orders[:, 1])),
            block_diag(np.kron(turn, np.eye(2 * self.per_face)), (orders[:, None] == orders[:, ::-1]).all(2)),
        ]

    def _solver(self, cell: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray], Bases]:
        """The operator is a Kronecker sum, so each load is a Sylvester equation in the Schur bases of its two parts."""
        diffusion, advection = self._operators
        shift = max(cell[2], LEAST_DA) / 2 * np.eye(len(diffusion))
        (tx, _, _, _, ux, *_), (ty, _, _, _, uy, *_) = (
            lapack.dgees(lambda *_: None, diffusion + p * advection + shift) for p in cell[:2]
        )

        def solve(loads: np.ndarray) -> np.ndarray:
            return np.array([lapack.dtrsyl(tx, ty, load, tranb="T")[0] for load in loads])

        loads = (self._loads[0] @ ux)[:, :, None] * (self._loads[1] @ uy)[:, None, :]
        return loads, solve, (ux, uy)

    def solved(self, cell: np.ndarray, shapes: bool = False) -> tuple[np.ndarray, np.ndarray | None]:
        """A cell's response without the mean's row and column; if asked, the function with each of those moments."""
        loads, solve, bases = self._solver(cell)
        solutions = solve(loads).reshape(len(loads), -1)
        response = np.linalg.inv(loads.reshape(len(loads), -1) @ solutions.T)
        functions = (
            self._coefficients((response.T[:-1] @ solutions).reshape(loads[1:].shape), bases) if shapes else None
        )
        return response[:-1, :-1], functions

    def _coefficients(self, solutions: np.ndarray, bases: Bases) -> np.ndarray:
        return self._orthonormal @ bases[0] @ solutions @ (self._orthonormal @ bases[1]).T

    def responses(self, cells: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """A few rows of the cells at a time, and their responses, yet to be completed. Equal cells are solved once."""
        order = np.lexsort(cells.T)
        for rows in np.array_split(order, -(-len(order) // CHUNK)):
            distinct, which = np.unique(cells[rows], axis=0, return_inverse=True)
            yield rows, np.array([self.solved(cell)[0] for cell in distinct])[which]

    def functions(self, cells: np.ndarray, moments: np.ndarray, loads: np.ndarray) -> np.ndarray:
        """Spline coefficients of solutions with the mean zero, from their moments and the loads that those imply."""
        distinct, which = np.unique(cells, axis=0, return_inverse=True)
        found = np.empty((len(cells), *self._orthonormal.shape))
        members = np.split(np.argsort(which), np.cumsum(np.bincount(which))[:-1])
        for cell, rows in zip(distinct, members):
            each, solve, bases = self._solver(cell)
            solutions = solve(np.tensordot(loads[rows], each, 1))
            # Near pure diffusion the loads say little about the level.
            found[rows] = self._coefficients(solutions, bases) - np.tensordot(solutions, each[-1], 2)[:, None, None]
        return found

    def completed(self, inner: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Responses with the mean's row and column, which make a cell conserve its flux and hold a constant exactly."""
        found = np.empty((len(cells), *(len(self.constant),) * 2))
        found[:, :-1, :-1] = inner
        means = slice(0, 4 * self.per_face, self.per_face)
        level = self.constant_loads(cells)
        found[:, -1, :-1] = -np.einsum("nij->nj", found[:, means, :-1])
        found[:, -1, means] -= level[:, means]
        found[:, :, -1] = level - sum(found[:, :, i] for i in range(0, means.stop, means.step))
        return found

    def constant_loads(self, cells: np.ndarray) -> np.ndarray:
        """The loads whose solution is 1: -P.n on the faces, and Da inside."""
        loads = np.zeros((len(cells), len(self.constant)))
        loads[:, self.constant > 0] = cells[:, [0, 0, 1, 1, 2]] * [1, -1, 1, -1, 1]
        return loads
