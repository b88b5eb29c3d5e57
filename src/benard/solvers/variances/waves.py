"""How the degrees of freedom of the data are shared among the equations and the prior.

Let H0 be the curvature of the equations and the prior, H that with the data too, and H_k one term's part. Then

    freedom of term k = trace of H_k (H0^-1 - H^-1)

is the loss that the term is expected to have at the optimum, if all variances are right. Such traces would each need
many solves. Local Fourier analysis gives them at once: with the coefficients frozen at a point, a plane wave turns each
matrix into a small one, with a row for each field and all cross terms. A trace is then a sum over points and waves.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from benard.physics.fields import TIME
from benard.problem.reconstruction import Reconstruction
from benard.solvers.validation import Linearization
from benard.solvers.variances.modes import FieldModes
from benard.solvers.variances.tuning import TUNING

LOW_MODE_OFFSET = 3.0
"""Mode n of an axis is drawn with a chance of 1 / (n + this), since the few low modes hold most of the information."""


@dataclass(frozen=True, eq=False)
class Waves:
    """A sample of plane waves, each at a point of the validation grid."""

    nodes: tuple[np.ndarray, ...]
    """For each axis, the index of each wave's point."""
    numbers: tuple[np.ndarray, ...]
    """For each axis, the number of each wave's mode."""
    wavenumbers: tuple[np.ndarray, ...]
    count: np.ndarray
    """The number of modes that each wave stands for."""

    def is_mode_of(self, modes: FieldModes) -> np.ndarray:
        """Whether a field's knots can hold each wave."""
        return np.all([number < size for number, size in zip(self.numbers, modes.coefficients.shape)], 0)

    def index_in(self, modes: FieldModes) -> np.ndarray:
        """Each wave's flat place among a field's modes. One that is too fine gets the finest."""
        return np.ravel_multi_index(self.numbers, modes.coefficients.shape, mode="clip")


@dataclass(frozen=True, eq=False)
class Response:
    """What the data do to each wave. The arrays have a row for each wave, and a column for each field."""

    freedom: dict[str, float]
    """The degrees of freedom of each equation."""
    total_freedom: float
    """Those of the equations and the prior together, which is the number that the data determine."""
    held_by_prior: np.ndarray
    """The prior's degrees of freedom."""
    informed: np.ndarray
    """The share of a field's variance, given the equations, that the data explain."""
    determined: np.ndarray
    """The share of the prior's variance that the data and the equations together explain."""

    @property
    def physics_share(self) -> float:
        """The equations' share of all degrees of freedom."""
        return sum(self.freedom.values()) / self.total_freedom if self.total_freedom else 1.0


def draw_waves(problem: Reconstruction, modes: Mapping[str, FieldModes], linearization: Linearization) -> Waves:
    """Waves up to the finest that any field holds. The sample is the same every time, so that a fit repeats."""
    rng, size = np.random.default_rng(0), TUNING.waves
    lines = linearization.points[problem.interior_terms[0].name].columns
    nodes, numbers, wavenumbers, count = [], [], [], np.full(size, 1 / size)
    for index, (line, bounds) in enumerate(zip(lines, problem.padded_bounds)):
        finest = max((field.axes[index] for field in modes.values()), key=lambda axis: len(axis.wavenumbers))
        chances = 1 / (np.arange(len(finest.wavenumbers)) + LOW_MODE_OFFSET)
        nodes.append(rng.integers(len(line), size=size))
        numbers.append(rng.choice(len(chances), size, p=chances / chances.sum()))
        count *= chances.sum() / chances[numbers[-1]]
        # Mode n has about n half waves, which run either way, and crowd together near a wall.
        half_waves = (numbers[-1] + rng.uniform(-0.5, 0.5, size)) * rng.choice([-1, 1], size)
        crowding = 1 / finest.layers.feature_size(line)
        wavenumbers.append(half_waves * np.pi / np.ptp(bounds) * crowding[nodes[-1]] / crowding.mean())
    return Waves(tuple(nodes), tuple(numbers), tuple(wavenumbers), count)


def equation_symbols(
    problem: Reconstruction, modes: Mapping[str, FieldModes], linearization: Linearization, waves: Waves
) -> dict[str, np.ndarray]:
    """For each equation, the residual that a wave (rows) of unit amplitude in each field (columns) gives."""
    symbols, fields = {}, list(modes)
    is_held = np.stack([waves.is_mode_of(field) for field in modes.values()], 1)
    for term in problem.interior_terms:
        symbol = np.zeros(is_held.shape, complex)
        for request, slope in linearization.slopes[term.name].items():
            name, _ = request
            for orders, factor in problem.normalization.partial_derivatives(request) if name in fields else ():
                derivative = math.prod((1j * k) ** order for k, order in zip(waves.wavenumbers, orders))
                symbol[:, fields.index(name)] += factor * slope[waves.nodes] * derivative
        symbols[term.name] = symbol * is_held
    return symbols


def data_precision(
    problem: Reconstruction, modes: Mapping[str, FieldModes], waves: Waves, noise: Sequence[float]
) -> np.ndarray:
    """What the data weigh for each wave and field. Along an axis, n frames or grid lines tell of n modes only."""
    precision, fields = np.zeros((len(waves.count), len(modes))), list(modes)
    for split, deviation in zip(problem.splits, noise):
        observation = split.training
        is_seen = waves.is_mode_of(modes[observation.field])
        if observation.points.gridded:
            is_seen &= np.all([number < size for number, size in zip(waves.numbers, observation.points.shape)], 0)
        elif problem.normalization.axis_names[0] == TIME:
            is_seen &= waves.numbers[0] < problem.snapshot_count
        precision[:, fields.index(observation.field)] += is_seen * observation.count / deviation**2
    return precision


def response(waves: Waves, weighted_symbols: Mapping[str, np.ndarray], prior: np.ndarray, data: np.ndarray) -> Response:
    """The traces, from each equation's symbol times the root of its weight, and the precisions of prior and data."""
    identity = np.eye(prior.shape[1])
    of_equations = np.sum([row.conj()[:, :, None] * row[:, None, :] for row in weighted_symbols.values()], 0)
    prior = np.maximum(prior, 1e-12 * _diagonal(of_equations))  # A weaker one would be lost in rounding.
    without_data = np.linalg.inv(of_equations + prior[:, None] * identity)
    with_data = np.linalg.inv(of_equations + (prior + data)[:, None] * identity)
    explained = without_data - with_data
    return Response(
        freedom={
            name: float(waves.count @ np.einsum("wi,wij,wj->w", row, explained, row.conj()).real)
            for name, row in weighted_symbols.items()
        },
        total_freedom=float(waves.count @ np.sum(data * _diagonal(with_data), 1)),
        held_by_prior=np.clip(prior * _diagonal(explained), 0, 1),
        informed=np.clip(_diagonal(explained) / _diagonal(without_data), 0, 1),
        determined=np.clip(1 - prior * _diagonal(with_data), 0, 1),
    )


def _diagonal(matrices: np.ndarray) -> np.ndarray:
    return np.einsum("wii->wi", matrices).real
