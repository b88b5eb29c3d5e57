"""The prior's spectrum: the variance that a field is expected to have in each mode.

Its inverse, the precision, is a polynomial in the squared frequency and the squared length of the wave vector:

    precision = sum over (a, b) of coefficient_ab * frequency^(2 a) * wavenumber^(2 b),   coefficient_ab >= 0

So it is alike along all axes of space, it can bend from a flat range to a steep one, and it never rises again.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benard.solvers.variances.modes import FieldModes
from benard.solvers.variances.tuning import TUNING

POWERS = np.array([(a, b) for a in TUNING.exponents for b in TUNING.exponents if a + b <= TUNING.exponents[-1]])
"""The pairs (a, b), beginning with (0, 0)."""

LEAST_PRECISION = 0.1
"""No mode is expected to be more than a few times as large as its field."""


@dataclass(frozen=True, eq=False)
class ModeSample:
    """Some modes of one field, which stand for all, and what the data say about each."""

    index: np.ndarray
    """The flat place in the field's table of modes."""
    count: np.ndarray
    """The number of modes that each stands for."""
    informed: np.ndarray
    """The share of its variance that the data explain."""
    held_by_prior: np.ndarray
    """The part of that share for which the prior, and no equation, gives way."""


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The coefficients of `POWERS`, and the precision at which the polynomial is cut off."""

    coefficients: np.ndarray
    largest: float

    @classmethod
    def weak(cls, modes: FieldModes, data_weight: float) -> "Spectrum":
        """A spectrum for a field that is not known yet. It holds nothing but the finest modes."""
        coefficients, order = np.zeros(len(POWERS)), TUNING.mode_order
        coefficients[0] = 1.0
        for power, scale in (
            ((order, 0), np.quantile(modes.frequencies, 0.8)),
            ((0, order), np.median(modes.wavenumbers)),
        ):
            if scale:
                coefficients[np.equal(POWERS, power).all(1)] = TUNING.first_prior * data_weight / scale ** (2 * order)
        return cls(coefficients, TUNING.steepest_prior * data_weight)

    def scaled(self, factor: float) -> "Spectrum":
        return Spectrum(factor * self.coefficients, factor * self.largest)

    def amplitude(self, frequency: float, wavenumber: float) -> float:
        """The RMS amplitude that is expected of one mode, against the size of its field."""
        precision = self.coefficients @ np.prod(np.array([frequency, wavenumber], float) ** (2 * POWERS), 1)
        return float(min(precision, self.largest) ** -0.5)

    def table(self, modes: FieldModes) -> np.ndarray:
        """The precision of each of a field's modes, in the shape of its coefficients."""
        in_time, in_space = _powers(modes)
        return np.minimum(in_time * self.coefficients @ in_space.T, self.largest).reshape(modes.coefficients.shape)

    def at(self, modes: FieldModes, index: np.ndarray) -> np.ndarray:
        """The precision of the modes at these flat places."""
        return np.minimum(_monomials(modes, index) @ self.coefficients, self.largest)

    def refitted(self, fields: Sequence[tuple[FieldModes, ModeSample]], stiffness: float) -> "Spectrum":
        """The spectrum that the fields' amplitudes c ask for, where other terms have this typical `stiffness`.

        The evidence is stationary if precision * c^2 equals `held_by_prior`, in the mean over the modes that each
        coefficient acts on (MacKay 1992). Modes count as far as they are `informed`, since the others hold only what
        the prior has put there, or what the solver has not yet removed.
        """
        energies, monomials, freedom = np.full(len(POWERS), 1e-30), [], []
        for modes, sample in fields:
            weights, (in_time, in_space) = _mean_informed(modes, sample), _powers(modes)
            energies += np.sum(in_time * ((weights * modes.amplitudes**2) @ in_space), 0)
            monomials.append(_monomials(modes, sample.index))
            freedom.append(sample.count * weights.flat[sample.index] * sample.held_by_prior)
        basis, degrees = np.vstack(monomials), np.concatenate(freedom)
        if not degrees.sum() > 0:
            return self

        # Each coefficient is held as its share of the prior's loss. Multiplying by the ratio of the two sides of its
        # condition keeps it positive, and converges.
        unit = degrees.sum() / energies
        terms, shares = basis * unit, np.full(len(POWERS), 1 / len(POWERS))
        for _ in range(TUNING.spectrum_iterations):
            shares = np.maximum(shares * ((degrees / (terms @ shares)) @ terms) / degrees.sum(), 1e-14)
        coefficients = unit * shares * basis.any(0)

        change = np.exp(np.average(np.log((basis @ coefficients) / (basis @ self.coefficients)), weights=degrees))
        coefficients *= np.clip(change, 1 / TUNING.largest_change, TUNING.largest_change) / change
        coefficients[0] = max(coefficients[0], LEAST_PRECISION)
        return Spectrum(coefficients, TUNING.steepest_prior * stiffness)


def _powers(modes: FieldModes) -> tuple[np.ndarray, np.ndarray]:
    """The two factors of each term of the polynomial (columns), for the rows and for the columns of a table."""
    return modes.frequencies[:, None] ** (2 * POWERS[:, 0]), modes.wavenumbers[:, None] ** (2 * POWERS[:, 1])


def _monomials(modes: FieldModes, index: np.ndarray) -> np.ndarray:
    """Each term of the polynomial (columns), without its coefficient, for some modes (rows)."""
    row, column = np.divmod(index, len(modes.wavenumbers))
    return modes.frequencies[row, None] ** (2 * POWERS[:, 0]) * modes.wavenumbers[column, None] ** (2 * POWERS[:, 1])


def _mean_informed(modes: FieldModes, sample: ModeSample) -> np.ndarray:
    """The table of how informed each mode is, from the sample's mean in bins of frequency and wavenumber."""
    bins, (row, column) = TUNING.spectrum_bins, np.divmod(sample.index, len(modes.wavenumbers))
    row_bins, column_bins = _logarithmic_bins(modes.frequencies), _logarithmic_bins(modes.wavenumbers)
    sample_bins = row_bins[row] * bins + column_bins[column]
    informed, count = (np.bincount(sample_bins, w, bins**2) for w in (sample.count * sample.informed, sample.count))
    return (informed / (count + 1e-30)).astype(np.float32).reshape(bins, bins)[row_bins][:, column_bins]


def _logarithmic_bins(values: np.ndarray) -> np.ndarray:
    """The bin of each value. The first bin holds the zeros alone."""
    lowest = values.min(where=values > 0, initial=max(values.max(), 1.0))
    return np.searchsorted(np.geomspace(0.9 * lowest, max(values.max(), lowest), TUNING.spectrum_bins)[:-1], values)
