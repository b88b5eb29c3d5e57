"""The places at which probes lower a field's total variance most, chosen one after another.

A probe at j with the noise sigma takes c c^T from the covariance C, where c = C[:, j] / sqrt(C[j, j] + sigma^2). So the
best one has the largest |c|^2. This is a pivoted Cholesky factorisation, and the greedy form of an A-optimal design.
"""

from collections.abc import Iterator

import numpy as np

GAUGE_VARIANCE = 1e4
"""The variance of a level that nothing fixes, against the largest of the field."""


def best_places(covariance: np.ndarray, noise: float, free_level: bool = False) -> Iterator[tuple[int, float]]:
    """Each next place, with the mean variance that is left after it. No place comes twice.

    With `free_level`, the probes also see an unknown uniform level, which is no error. They then tell only differences.
    """

    def counted(matrix: np.ndarray) -> np.ndarray:
        return matrix - matrix.mean(0) if free_level else matrix

    total = np.trace(counted(covariance))
    covariance = covariance + free_level * GAUGE_VARIANCE * covariance.max()
    is_free = np.ones(len(covariance), bool)
    while is_free.any():
        # The floor stands for rounding, which an exact probe would otherwise divide by.
        variances = np.maximum(covariance.diagonal() + noise**2, 1e-9 * covariance.max() + 1e-300)
        columns = counted(covariance)
        gains = np.einsum("ij,ij->j", columns, columns) / variances
        best = int(np.argmax(np.where(is_free, gains, -1)))
        covariance -= np.outer(covariance[best], covariance[best] / variances[best])
        is_free[best], total = False, max(total - gains[best], 0.0)
        yield best, float(total / len(covariance))
