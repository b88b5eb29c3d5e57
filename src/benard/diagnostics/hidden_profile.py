"""The error in the mean profile of a scalar that is inferred from its buoyancy.

The pressure balances any profile g(z), so momentum tells nothing of it. Only the scalar's own equation resists it, by
the residual w g'. That makes it a random walk in height, whose steps are large where the upward velocity w is small:

    -2 log probability = integral of (<w^2> + floor) g'^2 + mean(w^2) (g / height)^2

A wall that holds the scalar pins it. The posterior's short solves hardly reach this error, but it is what a few probes
mend. It draws them to different heights, and to calm places, whose values stand for their whole layer.
"""

import numpy as np

from benard.diagnostics.error_covariance import FieldErrors
from benard.models.fitted import FittedModel
from benard.models.tiled import Tiled
from benard.physics.fields import VELOCITY, velocity_along
from benard.physics.flow import Flow

PROFILE_SHARE = 0.5
"""The profile's share of the variance. In closed cells, that of the true error was from 0.1 to 0.75."""

LEAST_ERROR_RATIO = 2.0
"""A scalar counts as inferred if its relative error is so many times that of the velocity's best component."""

SPEED_FLOOR = 0.1
"""Against the mean of w^2. It stands for diffusion, which resists a kink where nothing moves."""


def with_hidden_profile(fitted: FittedModel, errors: FieldErrors) -> np.ndarray:
    """A field's covariance between all places. If it has a hidden profile, that takes over a share of the variance."""
    covariance, flow = errors.covariance(), fitted.flow
    if not flow or not _has_hidden_profile(fitted, flow, errors):
        return covariance
    places = errors.places
    levels = np.searchsorted(places.lines[flow.up], places.coordinates[flow.up])
    profile = _profile_covariance(fitted, flow.up, errors, levels)[np.ix_(levels, levels)]
    return (1 - PROFILE_SHARE) * covariance + PROFILE_SHARE * np.trace(covariance) / np.trace(profile) * profile


def pressure_level_is_free(fitted: FittedModel) -> bool:
    """Whether no data and no wall give the pressure. Tiles say that each for itself."""
    model = fitted.model
    if isinstance(model, Tiled):
        return all(pressure_level_is_free(model.tile(index)) for index in range(len(model.files)))
    return fitted.gauged


def _has_hidden_profile(fitted: FittedModel, flow: Flow, errors: FieldErrors) -> bool:
    """A measured pressure would tell the profile, and a periodic one could not balance it."""
    normalization = fitted.normalization
    is_buoyant = errors.name in (scalar.name for scalar in flow.buoyant_scalars)
    if not (is_buoyant and pressure_level_is_free(fitted)) or normalization.axis(flow.up).periodic:
        return False
    velocity = (FieldErrors.of(fitted, name, errors.places) for name in velocity_along(normalization.axis_names))
    return any(errors.error > LEAST_ERROR_RATIO * component.error for component in velocity)


def _profile_covariance(fitted: FittedModel, up: str, errors: FieldErrors, levels: np.ndarray) -> np.ndarray:
    """That of g between all levels, up to a factor. `levels` holds the level of each place."""
    places, request = errors.places, (VELOCITY[up], ())
    count = len(places.lines[up])
    squares = np.mean(places.snapshots(fitted.evaluate([request], places.grid)[request]) ** 2, 0)[places.fluid]
    by_level = np.bincount(levels, squares, count) / np.maximum(np.bincount(levels, minlength=count), 1)

    # The steps of g lead from the lower face through all levels to the upper one. The outer two are half as long.
    padded = np.pad(by_level / (by_level.mean() or 1), 1, mode="edge")
    stiffness = (padded[1:] + padded[:-1]) / 2 + SPEED_FLOOR
    for end, side in ((0, "min"), (-1, "max")):
        stiffness[end] *= 2 * (errors.name in fitted.case.get("boundary", {}).get(f"{up}_{side}", {}))
    steps = np.diff(np.eye(count), axis=0, prepend=0, append=0)
    return np.linalg.inv(steps.T * stiffness @ steps + np.eye(count) / count**2)
