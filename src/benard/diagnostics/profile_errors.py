"""Errors in the mean profile of a scalar that is inferred from its buoyancy, with their hydrostatic pressure.

The pressure balances any such profile, so only the scalar's own equation and its walls resist it. The short solves of
the posterior do not get far along these changes, and they have to be added to its samples.
"""

from collections.abc import Callable, Mapping

import numpy as np
from scipy.integrate import cumulative_trapezoid

from benard.models.spline import Spline
from benard.physics.pressure import gauge_is_free, has_gauge
from benard.problem.boundary_layers import bulk_share
from benard.problem.lone_plate import lone_plates
from benard.problem.reconstruction import Reconstruction
from benard.solvers.evidence import Change

WAVES = 0.75
"""The number of waves of a profile's error over the height."""

BULK_UNCERTAINTY = 0.22
"""The error of the expected difference between a lone plate and the bulk, against that difference."""


def inferred_scalars(problem: Reconstruction) -> list[str]:
    """The buoyant ones whose profile neither their own data tell, nor the pressure's."""
    flow = problem.flow
    if not flow or not gauge_is_free(problem.observed_fields) or problem.normalization.axis(flow.up).periodic:
        return []
    return [scalar.name for scalar in flow.buoyant_scalars if scalar.name not in problem.mapped_fields]


def wavy_profiles(problem: Reconstruction, model: Spline) -> list[Change]:
    """A sine and a cosine in height, whose squares add up to the same throughout the bulk."""
    sizes = {name: problem.normalization.scales[name].size for name in inferred_scalars(problem)}
    return [_profile(problem, model, sizes, wave) for wave in (np.sin, np.cos) if sizes]


def bulk_offsets(problem: Reconstruction, model: Spline) -> list[Change]:
    """A uniform change of the scalars that only a lone plate holds, in the size of its standard deviation."""
    sizes = {plate.scalar: BULK_UNCERTAINTY * plate.difference for plate in lone_plates(problem)}
    return [_profile(problem, model, sizes, np.ones_like)] if sizes else []


def _profile(
    problem: Reconstruction, model: Spline, sizes: Mapping[str, float], wave: Callable[[np.ndarray], np.ndarray]
) -> Change:
    """The coefficients are the values at the nodes. `sizes` are in the model's units."""
    flow, normalization = problem.flow, problem.normalization
    assert flow
    up, heights = normalization.axis_names.index(flow.up), np.linspace(-1, 1, 1000)
    shape = wave(np.pi * WAVES * heights)
    profiles = {name: size * shape * bulk_share(problem, name, up, heights) for name, size in sizes.items()}
    force = flow.up_vector[flow.up] * sum(own.buoyancy.value * profiles.get(own.name, 0.0) for own in flow.scalars)
    pressure = cumulative_trapezoid(force, normalization.axes[up].from_unit_box(heights), initial=0)
    change = {name: np.zeros_like(own) for name, own in model.coefficients.items()}
    for name in (name for name in change if name in profiles or has_gauge(name)):
        values = np.interp(model.bases[name][up].nodes()[0], heights, profiles.get(name, pressure - pressure.mean()))
        np.moveaxis(change[name], up, -1)[...] = values / normalization.scales[name].size
    return change
