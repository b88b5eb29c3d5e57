"""The modes in which a field's prior is diagonal: products of one function along each axis.

Along an axis they are the vibrations of a free beam, each with its wavenumber. Unlike cosines, they do not force a
slope of zero at the ends. In time, they give way to the patterns that the flow itself shows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.linalg

from benard.models.basis import Basis
from benard.models.spline import Spline
from benard.models.tensor import transform
from benard.physics.fields import SPACE, TIME, velocity_along
from benard.problem.boundary_layers import BoundaryLayers, boundary_layers, expected_field
from benard.problem.reconstruction import Reconstruction
from benard.solvers.variances.tuning import TUNING

VELOCITY_GROUP = "velocity"


@dataclass(frozen=True, eq=False)
class AxisModes:
    """Orthonormal modes along one axis, from the smoothest to the roughest."""

    analysis: np.ndarray
    """The matrix from a spline's coefficients to the amplitudes of the modes."""
    wavenumbers: np.ndarray
    """In the unit box. Near a wall, a mode is finer than its wavenumber says, as the `layers` are."""
    layers: BoundaryLayers


@dataclass(frozen=True, eq=False)
class FieldModes:
    """A field's modes. Tables over them have a row for each mode in time, and a column for each one in space."""

    axes: list[AxisModes]
    frequencies: np.ndarray
    """For each row, against the data's typical frequency. A steady field has one row, of frequency zero."""
    wavenumbers: np.ndarray
    """For each column, the length of the wave vector in physical units, against the data's typical one."""
    coefficients: np.ndarray
    expected: np.ndarray | float = 0.0
    """The coefficients of the prior's mean, in a shape that broadcasts."""

    @cached_property
    def amplitudes(self) -> np.ndarray:
        """The table of the amplitudes by which the field departs from the prior's mean."""
        return self.amplitudes_of(self.coefficients - self.expected).reshape(len(self.frequencies), -1)

    def amplitudes_of(self, coefficients: np.ndarray | float) -> np.ndarray:
        """The amplitudes of a spline on the field's knots, in the shape of its coefficients."""
        matrices = [axis.analysis.astype(np.float32) for axis in self.axes]
        return transform(np.broadcast_to(coefficients, self.coefficients.shape), matrices)


def groups_sharing_spectra(problem: Reconstruction) -> dict[str, list[str]]:
    """The fields under the name of their spectrum. The components of a flow's velocity share one."""
    velocity = velocity_along(problem.normalization.axis_names) if problem.flow else ()
    others = {name: [name] for name in problem.normalization.fields if name not in velocity}
    return ({VELOCITY_GROUP: velocity} if velocity else {}) | others


def prior_modes(problem: Reconstruction, model: Spline, recurrent: bool) -> dict[str, FieldModes]:
    """Each field's modes on a model's knots. With `recurrent`, those in time may follow the model's own fields."""
    modes = {name: _smooth_modes(problem, model, name) for name in problem.normalization.fields}
    first_axis = problem.normalization.axes[0]
    has_history = problem.snapshot_count >= TUNING.fewest_recurrence_snapshots
    if recurrent and has_history and first_axis.name == TIME and not first_axis.periodic:
        for fields in groups_sharing_spectra(problem).values():
            in_time = _recurrent_modes(model.bases[fields[0]][0], [modes[name] for name in fields])
            modes |= {name: replace(modes[name], axes=[in_time, *modes[name].axes[1:]]) for name in fields}
    return modes


def prior_mean(problem: Reconstruction, name: str, bases: Sequence[Basis]) -> np.ndarray:
    """The coefficients that the prior expects of a field, in a shape that broadcasts.

    They are its values at the nodes. Unlike a least-squares fit, those do not ring about a thin layer.
    """
    return expected_field(problem, name, [basis.nodes()[0] for basis in bases])


def _smooth_modes(problem: Reconstruction, model: Spline, name: str) -> FieldModes:
    axes = problem.normalization.axes
    along_axes = [_beam_modes(basis, boundary_layers(problem, name, i)) for i, basis in enumerate(model.bases[name])]
    space = [i for i, axis in enumerate(axes) if axis.name in SPACE]
    typical_square = np.mean([(problem.wavenumbers[i] / axes[i].half_width) ** 2 for i in space])
    squares = np.ix_(*((along_axes[i].wavenumbers / axes[i].half_width) ** 2 for i in space))
    frequencies = along_axes[0].wavenumbers / problem.wavenumbers[0] if axes[0].name == TIME else np.zeros(1)
    wavenumbers = np.sqrt(np.ravel(sum(squares)) / typical_square)
    expected = prior_mean(problem, name, model.bases[name])
    return FieldModes(along_axes, frequencies, wavenumbers, model.coefficients[name], expected)


def _beam_modes(basis: Basis, layers: BoundaryLayers) -> AxisModes:
    """The modes that make the mean of (size^3 f''')^2 stationary, where size is the `feature_size` of the layers.

    Lower derivatives are added with the wavenumber of half a wave, so that lines and parabolas get their order too.
    The eigenvalues span too many decades for `eigh`, so they come as singular values of a square root.
    """
    points, weights = basis.gauss()
    order, half_wave, size = TUNING.mode_order, np.pi / np.ptp(basis.breaks), layers.feature_size(points)
    mass_root = scipy.linalg.cholesky(basis.mass)
    derivatives = [
        half_wave ** (order - n) * (np.sqrt(weights) * size**n)[:, None] * basis.matrix(points, n)
        for n in range(1, order + 1)
    ]
    root = np.linalg.qr(np.vstack(derivatives), "r") @ np.linalg.inv(mass_root)
    _, singular_values, vectors = np.linalg.svd(root)
    wavenumbers = np.r_[0, singular_values[-2::-1] ** (1 / order)]  # The first mode is the constant.
    return AxisModes(vectors[::-1] @ mass_root, wavenumbers, layers)


def _recurrent_modes(basis: Basis, fields: Sequence[FieldModes]) -> AxisModes:
    """The modes in time of a stationary process that has the fields' own correlation in time.

    The covariance C within a window is averaged over all shifts, and both directions of time. The precision of the
    whole record is the sum of C^-1 over the shifts. So what happens in the middle of the record tells what is likely at
    its ends. The modes keep the frequencies of the beam's modes, in their order.
    """
    smooth, times = fields[0].axes[0], np.linspace(basis.breaks[0], basis.breaks[-1], 3 * basis.size)
    at_times = basis.matrix(times)
    synthesis = at_times @ np.linalg.inv(smooth.analysis)
    amplitudes = [field.amplitudes.astype(float) for field in fields]
    products = synthesis @ sum(table @ table.T for table in amplitudes) @ synthesis.T

    width = int(TUNING.recurrence_window * len(times))
    windows = [slice(start, start + width) for start in range(len(times) - width + 1)]
    covariance = np.sum([products[window, window] for window in windows], 0)
    variances, patterns = np.linalg.eigh(covariance + covariance[::-1, ::-1])
    if not variances[-1] > 0:
        return smooth
    window_precision = patterns / (np.maximum(variances / variances[-1], 0) + TUNING.recurrence_floor) @ patterns.T
    precision = np.zeros_like(products)
    for window in windows:
        precision[window, window] += window_precision / (width * len(times))

    # Patterns that the fields do not show are all equally unlikely, and their roughness puts them in order.
    roughness = (smooth.wavenumbers / smooth.wavenumbers[-1]) ** (2 * TUNING.mode_order) / TUNING.recurrence_floor
    stiffness = at_times.T @ precision @ at_times + (smooth.analysis.T * roughness) @ smooth.analysis
    return replace(smooth, analysis=scipy.linalg.eigh(stiffness, basis.mass)[1].T @ basis.mass)
