"""The roughness of a spline, which tells where the knots are needed.

Along an axis with cells of width h, the roughness of a field f is the mean of ((h / pi)^2 d^2f/dx^2)^2. So the shortest
wave that the knots can hold has a roughness of about its own mean square, on any level.
"""

from collections.abc import Sequence

import numpy as np

from benard.models.basis import Basis
from benard.models.tensor import along, transform
from benard.solvers.spline.tuning import TUNING


def roughness(bases: Sequence[Basis], coefficients: np.ndarray) -> list[np.ndarray]:
    """Along each axis, every cell's part of a field's roughness."""
    # In coefficients that are orthonormal along each axis, a mean square over the other axes is a plain sum.
    mass_roots = [np.linalg.cholesky(basis.mass).T for basis in bases]
    orthonormal = transform(coefficients, [root.astype(np.float32) for root in mass_roots])
    by_axis = []
    for axis, (basis, root) in enumerate(zip(bases, mass_roots)):
        # Differentiating first keeps a large smooth part from drowning the roughness in rounding.
        to_points, derivative = np.linalg.qr(_roughness_matrix(basis) @ np.linalg.inv(root))
        rough = np.moveaxis(along(orthonormal, derivative.astype(np.float32), axis), axis, 0).reshape(basis.size, -1)
        # The diagonal of Q (rough rough^T) Q^T, with Q = to_points, is the roughness at each of Gauss's points.
        at_points = np.abs(np.sum(to_points @ (rough @ rough.T) * to_points, 1))
        by_axis.append(at_points.reshape(basis.cells, -1).sum(1))
    return by_axis


def _roughness_matrix(basis: Basis) -> np.ndarray:
    """The matrix that takes coefficients to numbers whose squares sum to the roughness."""
    points, weights = basis.gauss()
    widths = np.diff(basis.breaks)[basis.cell_of(points)]
    factors = np.sqrt(weights) * (widths / np.pi) ** TUNING.roughness_order
    return factors[:, None] * basis.matrix(points, TUNING.roughness_order)
