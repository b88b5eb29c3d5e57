"""A spline at scattered points, each of which reads a small window of coefficients.

XLA takes 10 to 20 times as long over these short loops, so Numba compiles them, and JAX calls back to the host.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial

import jax
import numpy as np
from jax.custom_derivatives import linear_call
from jax.experimental.buffer_callback import buffer_callback

from benard.models.basis import DEGREE, Basis
from benard.models.kernels import kernel
from benard.physics.record import Array

AXES = 4
"""The compiled loops are written for time and three axes of space. Missing axes are given a length of one."""

LAST_WIDTH = DEGREE + 2
"""Windows are this wide along the last axis, with zeros to spare, so that the innermost loop has a fixed length."""

THREADS = 4
"""The points are split into this many parts. It is fixed, so that sums do not depend on the machine."""

FEWEST_PER_THREAD = 5000
"""Fewer points are not worth handing to another thread."""

MOST_COEFFICIENTS_PER_POINT = 12
"""An axis with few distinct values, such as a camera's frames, is evaluated at those first, but only if the array
that results has at most this many entries for each point."""

MOST_FRAMES_PER_FUNCTION = 8
"""Such an axis may also have at most this many distinct values for each of its basis functions."""


@kernel(fastmath=True)
def _gather(coefficients: Array, strides: Array, corners: Array, weights: Array, values: Array) -> None:
    """values[n] = sum over i, j, k, m of a[n, i] b[n, j] c[n, k] d[n, m] times the window's entry (i, j, k, m).

    The `coefficients` are flat, with the `strides` along the four axes, and point n's window starts at `corners[n]`.
    The `weights` are the arrays a, b, c and d, each shaped (points, width of the window along its axis).
    """
    a, b, c, d = weights
    for n in range(len(corners)):
        total = np.float32(0)
        for i in range(a.shape[1]):
            for j in range(b.shape[1]):
                for k in range(c.shape[1]):
                    # An unsigned index spares Numba its test for negative ones, which prevents vectorisation.
                    start = np.uint64(corners[n] + i * strides[0] + j * strides[1] + k * strides[2])
                    row_sum = np.float32(0)
                    for m in range(LAST_WIDTH):
                        row_sum += d[n, m] * coefficients[start + np.uint64(m)]
                    total += a[n, i] * b[n, j] * c[n, k] * row_sum
        values[n] = total


@kernel(fastmath=True)
def _scatter(coefficients: Array, strides: Array, corners: Array, weights: Array, values: Array) -> None:
    """The transpose of `_gather`: each point adds its value, times its weights, to its window of coefficients."""
    a, b, c, d = weights
    for n in range(len(corners)):
        for i in range(a.shape[1]):
            for j in range(b.shape[1]):
                for k in range(c.shape[1]):
                    start = np.uint64(corners[n] + i * strides[0] + j * strides[1] + k * strides[2])
                    row_weight = values[n] * a[n, i] * b[n, j] * c[n, k]
                    for m in range(LAST_WIDTH):
                        coefficients[start + np.uint64(m)] += row_weight * d[n, m]


@cache
def _thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS)


def _few_distinct_values(column: np.ndarray, most: float) -> np.ndarray | None:
    """The distinct values of a column, or None if there are more than `most`."""
    # A look at the column's start spares most columns a full sort.
    if len(np.unique(column[: 4 * int(most) + 2])) > most:
        return None
    distinct = np.unique(column)
    return distinct if len(distinct) <= most else None


@dataclass(frozen=True, eq=False)
class CoefficientWindows:
    """For each point, the window of coefficients whose basis functions are nonzero there."""

    bases: Sequence[Basis]
    columns: Sequence[np.ndarray]
    frames: list[np.ndarray | None]
    """For each axis, its distinct values if they are few. Windows along such an axis are one entry wide."""
    shape: tuple[int, ...]
    """The shape of the coefficients, after the product with each `axis_matrix`."""
    order: np.ndarray
    """Sorts the points by their windows, so that successive points read nearby memory."""
    corners: np.ndarray
    """The flat index of each sorted point's first coefficient."""

    @classmethod
    def build(cls, bases: Sequence[Basis], columns: Sequence[np.ndarray]) -> "CoefficientWindows":
        """The windows of the points with these coordinates in the unit box."""
        count, shape = len(columns[0]), [len(basis.unfold) for basis in bases]
        frames, starts = [], []
        for axis, (basis, column) in enumerate(zip(bases, columns)):
            # This is the length of the axis at which the array reaches its limit of entries.
            affordable = MOST_COEFFICIENTS_PER_POINT * count * shape[axis] / math.prod(shape)
            distinct = _few_distinct_values(column, min(affordable, MOST_FRAMES_PER_FUNCTION * shape[axis]))
            frames.append(distinct)
            if distinct is None:
                starts.append(basis.cell_of(column))
            else:
                starts.append(np.searchsorted(distinct, column))
                shape[axis] = len(distinct)
        corners = np.ravel_multi_index(starts, shape)
        order = np.argsort(corners, kind="stable")
        return cls(bases, columns, frames, tuple(shape), order, corners[order])

    def axis_matrix(self, axis: int, order: int = 0) -> np.ndarray:
        """The matrix to apply to the coefficients along an axis, before windows are cut from them."""
        frames = self.frames[axis]
        return self.bases[axis].unfold if frames is None else self.bases[axis].matrix(frames, order)

    def weights(self, axis: int, order: int = 0) -> np.ndarray:
        """For each sorted point, a derivative of the basis functions in its window along an axis."""
        if self.frames[axis] is None:
            weights = self.bases[axis].local(self.columns[axis][self.order], order).astype(np.float32)
        else:
            weights = np.ones((len(self.order), 1), np.float32)
        spare = LAST_WIDTH - weights.shape[1] if axis == len(self.bases) - 1 else 0
        return np.ascontiguousarray(np.pad(weights, [(0, 0), (0, spare)]))

    def _in_threads(self, work: Callable[..., Array], weights: Sequence[np.ndarray]) -> list[Array]:
        """The results of `work(rows, strides, weights of those rows)` for each part of the points."""
        missing_axes, count = AXES - len(weights), len(self.order)
        strides = np.array([0] * missing_axes + [math.prod(self.shape[axis + 1 :]) for axis in range(len(weights))])
        all_weights = [np.ones((count, 1), np.float32)] * missing_axes + list(weights)
        part_size = max(math.ceil(count / THREADS), FEWEST_PER_THREAD)
        parts = [slice(start, start + part_size) for start in range(0, count, part_size)]

        def work_on(rows: slice) -> Array:
            return work(rows, strides, tuple(along_axis[rows] for along_axis in all_weights))

        return list(_thread_pool().map(work_on, parts))

    def values(self, coefficients: Array, weights: Sequence[np.ndarray]) -> np.ndarray:
        """The spline at the sorted points. Each `axis_matrix` must have been applied to the coefficients.

        `weights` holds the result of the method `weights` for each axis, which selects the derivative.
        """
        # Windows have spare entries of zero weight, so the last ones reach beyond the end of the coefficients.
        padded = np.r_[np.asarray(coefficients).ravel(), np.zeros(LAST_WIDTH, np.float32)]
        values = np.empty(len(self.order), np.float32)

        def work(rows: slice, strides: np.ndarray, own_weights: Sequence[np.ndarray]) -> None:
            _gather(padded, strides, self.corners[rows], own_weights, values[rows])

        self._in_threads(work, weights)
        return values

    def transposed(self, values: Array, weights: Sequence[np.ndarray]) -> np.ndarray:
        """The transpose of `values`. Each thread sums into an array of its own, and those are added in order."""
        values, total = np.array(values), np.zeros(math.prod(self.shape) + LAST_WIDTH, np.float32)

        def work(rows: slice, strides: np.ndarray, own_weights: Sequence[np.ndarray]) -> tuple[int, np.ndarray]:
            corners = self.corners[rows]
            # The points are sorted, so this part reaches only from its first corner to the end of its last window.
            window_span = sum((along_axis.shape[1] - 1) * stride for along_axis, stride in zip(own_weights, strides))
            part = np.zeros(corners[-1] - corners[0] + window_span + 1, np.float32)
            _scatter(part, strides, corners - corners[0], own_weights, values[rows])
            return corners[0], part

        for start, part in self._in_threads(work, weights):
            total[start : start + len(part)] += part
        return total[:-LAST_WIDTH].reshape(self.shape)

    def jax_function(self, orders: Sequence[int]) -> Callable[[Array], Array]:
        """`values` for one partial derivative, as a function that JAX can compile and differentiate."""
        weights = [self.weights(axis, order) for axis, order in enumerate(orders)]

        def on_host(function: Callable[..., np.ndarray], shape: tuple[int, ...], array: Array) -> Array:
            result_type = jax.ShapeDtypeStruct(shape, np.float32)
            if jax.default_backend() != "cpu":
                return jax.pure_callback(lambda argument: function(argument, weights), result_type, array)

            # A pure callback copies its argument on JAX's own threads, and with a single core would wait for ever.
            def fill(_: object, result: Array, argument: Array) -> None:
                np.asarray(result)[...] = function(np.asarray(argument), weights)

            return buffer_callback(fill, result_type)(array)

        def forward(_: tuple[()], coefficients: Array) -> Array:
            return on_host(self.values, self.order.shape, coefficients)

        def transposed(_: tuple[()], values: Array) -> Array:
            return on_host(self.transposed, self.shape, values)

        # `linear_call` declares a linear function with its transpose. The empty tuple is its non-linear argument.
        return partial(linear_call, forward, transposed, ())
