"""How many knots each field gets along each axis, where they go, and what a step then costs."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.ndimage import gaussian_filter1d

from benard.models.basis import CONSTANT, DEGREE, Basis
from benard.models.spline import Spline
from benard.physics.fields import TIME, VELOCITY
from benard.physics.pressure import has_gauge
from benard.problem.boundary_layers import BoundaryLayers, boundary_layers
from benard.problem.reconstruction import Reconstruction
from benard.problem.terms import requests_in
from benard.solvers.spline.collocation import Bases, collocation_grids, surface_points
from benard.solvers.spline.roughness import roughness
from benard.solvers.spline.tuning import TUNING


@dataclass(frozen=True)
class KnotDensity:
    """The density of knots that one axis asks for, as its integral from the start of the axis to some points."""

    points: np.ndarray
    integral: np.ndarray
    most_cells: int = TUNING.most_cells

    def breaks(self, factor: float, periodic: bool) -> np.ndarray:
        """The ends of cells that hold equal parts of the integral, with `factor` cells for each unit of it."""
        cells = int(np.clip(round(factor * self.integral[-1]), DEGREE + 2 if periodic else 2, self.most_cells))
        return np.interp(np.linspace(0, self.integral[-1], cells + 1), self.integral, self.points)

    def raised_to(self, total: float) -> "KnotDensity":
        """The same shape, with an integral of at least this total."""
        return KnotDensity(self.points, self.integral * max(1, total / self.integral[-1]))

    def resolving(self, layers: BoundaryLayers) -> "KnotDensity":
        """The same density, raised where boundary layers need more knots than it has."""
        if not layers.sides:
            return self
        # Chebyshev's points crowd toward the ends, as the layers do.
        points = np.interp(-np.cos(np.linspace(0, np.pi, 400)), [-1, 1], self.points[[0, -1]])
        middles, widths = (points[1:] + points[:-1]) / 2, np.diff(points)
        density = np.diff(np.interp(points, self.points, self.integral)) / widths
        least = np.median(density[abs(middles) < 0.5]) / layers.feature_size(middles) ** TUNING.layer_knot_exponent
        return KnotDensity(points, np.r_[0, np.cumsum(np.maximum(density, least) * widths)])


KnotDensities = Mapping[tuple[str, ...], list[KnotDensity]]
"""For each group of fields that share their knots, the density along each axis."""


def initial_knot_densities(problem: Reconstruction) -> KnotDensities:
    """Knots in proportion to the data's wavenumbers, and closer toward walls, where layers form."""
    densities = []
    for axis, (wavenumber, (low, high)) in enumerate(zip(problem.wavenumbers, problem.padded_bounds)):
        points = np.linspace(low, high, 41)
        sides = problem.walled_sides(axis)
        layers = [TUNING.knot_stretch * np.exp(-TUNING.wall_layer_decay * (1 - side * points)) for side in sides]
        integral = cumulative_trapezoid(np.ones_like(points) + sum(layers), points, initial=0)
        densities.append(KnotDensity(points, wavenumber * (high - low) / 2 * integral / integral[-1]))
    if problem.normalization.axis_names[0] == TIME and not problem.normalization.axes[0].periodic:
        # Knots between the snapshots that the flow does not ask for would leave the acceleration at the ends free.
        cells = max(problem.snapshot_count / 2, TUNING.cells_per_frequency * problem.wavenumbers[0])
        densities[0] = replace(densities[0], most_cells=int(min(cells, TUNING.most_cells)))
    return _resolving_layers(problem, dict.fromkeys(_groups_sharing_knots(problem), densities))


def measured_knot_densities(problem: Reconstruction, model: Spline) -> KnotDensities:
    """Knots that would spread a model's roughness evenly over fields, axes and cells."""
    densities = {}
    for group in _groups_sharing_knots(problem):
        # The pressure only follows the velocity, so its roughness says nothing new.
        fields = [name for name in group if not has_gauge(name)] or group
        # For each axis, every cell's largest roughness among the fields.
        roughest = [
            np.max(cells, 0) for cells in zip(*(roughness(model.bases[n], model.coefficients[n]) for n in fields))
        ]
        bases = model.bases[fields[0]]
        densities[group] = [_density_for(basis, cells, len(group)) for basis, cells in zip(bases, roughest)]
    most_knots = [max(density.integral[-1] for density in axis) for axis in zip(*densities.values())]
    raised = {
        group: [density.raised_to(TUNING.least_knot_share * most) for density, most in zip(along_axes, most_knots)]
        for group, along_axes in densities.items()
    }
    return _resolving_layers(problem, raised)


def _resolving_layers(problem: Reconstruction, densities: KnotDensities) -> KnotDensities:
    return {
        group: [density.resolving(boundary_layers(problem, group[0], axis)) for axis, density in enumerate(along_axes)]
        for group, along_axes in densities.items()
    }


def bases_for(problem: Reconstruction, densities: KnotDensities, factor: float) -> Bases:
    """The bases with `factor` times these densities of knots. An unknown number gets the constant basis.

    A velocity component has one degree more along its own axis, so that a stream function's curl lies in its basis.
    """
    axes = problem.normalization.axes
    bases = dict.fromkeys(problem.normalization.outputs, (CONSTANT,) * len(axes))
    for group, along_axes in densities.items():
        shared = [
            Basis(density.breaks(factor, axis.periodic), axis.periodic) for density, axis in zip(along_axes, axes)
        ]
        for name in group:
            is_own_axis = [bool(problem.flow) and VELOCITY.get(axis.name) == name for axis in axes]
            bases[name] = tuple(replace(basis, degree=DEGREE + extra) for basis, extra in zip(shared, is_own_axis))
    return bases


def finest_bases(
    problem: Reconstruction,
    densities: KnotDensities,
    cost: float,
    memory: float,
    most_factor: float = 1e3,
    most_splines: float = math.inf,
) -> Bases:
    """The finest bases within a cost for each step, within `memory` bytes, and within so many splines for a field.

    `cost` is in the seconds of `step_cost`, and `most_factor` is the largest multiple of the `densities` that is
    tried. If nothing is affordable, the coarsest bases are returned, though they exceed the limits.
    """

    def is_affordable(factor: float) -> bool:
        bases = bases_for(problem, densities, factor)
        if max(spline_count(along_axes) for along_axes in bases.values()) > most_splines:
            return False
        return memory_needed(problem, bases) <= memory and step_cost(problem, bases) <= cost

    return bases_for(problem, densities, _largest(is_affordable, 1e-2, most_factor))


def data_cost(problem: Reconstruction) -> float:
    """The part of `step_cost` that no choice of knots lowers."""
    axes = problem.normalization.axis_names
    frame_by_frame = axes[0] == TIME and problem.snapshot_count < TUNING.most_camera_frames
    # The number of coefficients that one scattered value reads.
    window = (DEGREE + 1) ** (len(axes) - 1 if frame_by_frame else len(axes))
    scattered = TUNING.cost_per_scattered_value + TUNING.cost_per_window_coefficient * window
    return _sum_over_values(problem, TUNING.cost_per_gridded_value, scattered)


def step_cost(problem: Reconstruction, bases: Bases) -> float:
    """The seconds that a step takes on two ordinary cores. A fit corrects it by its own measured speed."""
    outputs = sum(grid.size * len(requests_in(grid.terms)) for grid in collocation_grids(problem, bases))
    on_surfaces = sum(surface_points(problem, t, bases).size * len(t.requests) for t in problem.terms if t.surface)
    of_equations = TUNING.cost_per_output * (outputs + TUNING.scattered_output_factor * on_surfaces)
    # The products along an axis are dense, so their cost for each number grows with the axis' length.
    mean_length = max(np.mean([basis.size for basis in along_axes]) for along_axes in bases.values())
    dense_factor = TUNING.least_cost_share + mean_length / TUNING.dense_axis_length
    of_variables = TUNING.cost_per_variable * _variable_count(problem, bases)
    return float(dense_factor * (of_equations + of_variables)) + data_cost(problem)


def memory_needed(problem: Reconstruction, bases: Bases) -> float:
    """The bytes that the whole process takes during a fit on these bases."""
    of_data = _sum_over_values(problem, TUNING.bytes_per_gridded_value, TUNING.bytes_per_scattered_value)
    return TUNING.runtime_bytes + of_data + TUNING.bytes_per_variable * _variable_count(problem, bases)


def _groups_sharing_knots(problem: Reconstruction) -> list[tuple[str, ...]]:
    """A flow's velocity and pressure share their knots, so that potentials lie exactly in their bases."""
    fields = problem.normalization.fields
    shared = tuple(name for name in fields if problem.flow and (name in VELOCITY.values() or has_gauge(name)))
    return [group for group in [shared, *((name,) for name in fields if name not in shared)] if group]


def _density_for(basis: Basis, roughness_by_cell: np.ndarray, field_count: int) -> KnotDensity:
    """The density of knots along one axis that would make all cells equally rough, for `field_count` fields.

    Roughness per unit of length grows as a cell's width to the power 2 * `roughness_order`, so that root of it says
    into how many cells each should be divided. The density is then smoothed over neighbouring cells, and held within
    the factor `knot_stretch` of its mean.
    """
    widths = np.diff(basis.breaks)
    density = (roughness_by_cell * 2 / widths + 1e-20) ** (0.5 / TUNING.roughness_order) / widths
    density = gaussian_filter1d(density, 1.0, mode="wrap" if basis.periodic else "nearest")
    mean = max(density @ widths / widths.sum(), 0.1)
    density = np.clip(density, mean / TUNING.knot_stretch, mean * TUNING.knot_stretch)
    density *= field_count**-TUNING.shared_knot_exponent
    return KnotDensity(basis.breaks, np.r_[0, np.cumsum(density * widths)])


def _sum_over_values(problem: Reconstruction, for_gridded: float, for_scattered: float) -> float:
    """An amount for each node of an observed grid, and for each place that a scattered value reads."""
    observations = [split.training for split in problem.splits]
    return sum(
        o.values.size * (for_gridded if o.points.gridded else for_scattered * len(o.operator.weights))
        for o in observations
    )


def spline_count(bases: tuple[Basis, ...]) -> int:
    """The number of one field's coefficients."""
    return math.prod(basis.size for basis in bases)


def _variable_count(problem: Reconstruction, bases: Bases) -> int:
    """A stream function has about as many variables as its first field, and a profile has few."""
    like_fields = [potential.parts[0][0] for potential in problem.potentials if not potential.constant_along]
    return sum(spline_count(bases[name]) for name in (*bases, *like_fields))


def _largest(is_allowed: Callable[[float], bool], low: float, high: float) -> float:
    """The largest allowed number between `low` and `high`, found by bisection of the logarithm."""
    for _ in range(12):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if is_allowed(middle) else (low, middle)
    return low
