"""The flow that a user's own equations describe, if they describe one.

A fit knows much about flows: the sizes of hidden fields, the boundary layers, and the changes of several fields that
leave an equation as it is. To give typed-in equations the same, their coefficients are read off the residuals.
The residuals themselves stay the user's, with any further terms that they have.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from benard.physics.equation import Equation
from benard.physics.fields import PRESSURE, VELOCITY, spatial
from benard.physics.flow import Coefficient, Flow, Scalar
from benard.physics.record import LAPLACIAN, Fields, Request, requests_of

Slopes = dict[Request, float]
"""The factor of each value and derivative in a residual, for a fluid that is nearly at rest."""


def implied_flow(equations: Sequence[Equation], axes: Sequence[str], guesses: Mapping[str, float]) -> Flow | None:
    """The flow, if one equation is the velocity's divergence, and one along each axis has grad p and friction.

    `guesses` holds a value for each unknown number.
    """
    space = spatial(axes)
    at_rest, slopes = {}, {}
    for equation in equations:
        at_rest[equation.name], slopes[equation.name] = _near_rest(equation, axes, guesses)

    divergence = {(VELOCITY[axis], (axis,)) for axis in space if axis in VELOCITY}
    continuity = [name for name, own in slopes.items() if set(own) == divergence and np.ptp([*own.values()]) == 0]
    momentum = {axis: name for axis in space for name, own in slopes.items() if (PRESSURE, (axis,)) in own}
    if len(space) < 2 or not continuity or len(set(momentum.values())) < len(space):
        return None
    # Each equation may have been multiplied by any number. Here the pressure's gradient gets the factor one.
    factors = {axis: slopes[name][PRESSURE, (axis,)] for axis, name in momentum.items()}
    viscosity = -_diffusion(slopes[momentum[space[0]]], VELOCITY[space[0]], space) / factors[space[0]]
    if not viscosity > 0:
        return None

    scalars: list[Scalar] = []
    up_vector = {space[-1]: 1.0}
    for name in (name for name in slopes if name not in (*continuity, *momentum.values())):
        for field in sorted({field for field, _ in slopes[name]} - {PRESSURE, *VELOCITY.values()}):
            # A steady equation has no time derivative whose factor could be divided out.
            diffusivity = abs(_diffusion(slopes[name], field, space) / slopes[name].get((field, ("t",)), 1.0))
            if not diffusivity or field in (scalar.name for scalar in scalars):
                continue
            force = {axis: -slopes[momentum[axis]].get((field, ()), 0.0) / factors[axis] for axis in space}
            buoyancy, reference = float(np.linalg.norm([*force.values()])), 0.0
            if buoyancy:
                strongest_first = sorted((axis for axis in space if force[axis]), key=lambda axis: -abs(force[axis]))
                up = strongest_first[0]
                if not any(scalar.buoyancy.value for scalar in scalars):
                    up_vector = {axis: force[axis] / buoyancy for axis in strongest_first}
                    reference = at_rest[momentum[up]] / factors[up] / force[up]
                buoyancy = sum(force[axis] * component for axis, component in up_vector.items())
            scalars.append(Scalar(field, name, Coefficient(diffusivity), Coefficient(buoyancy), reference))
    names = {f"momentum_{axis}": name for axis, name in momentum.items()} | {"continuity": continuity[0]}
    return Flow(Coefficient(viscosity), tuple(scalars), up_vector, equation_names=names)


def _near_rest(equation: Equation, axes: Sequence[str], guesses: Mapping[str, float]) -> tuple[float, Slopes]:
    """An equation's residual where all fields vanish, and those of its slopes there that are finite and not zero."""
    requests = [request for request in requests_of(equation.residual, axes) if request[0] not in guesses]
    # Point 0 has all fields at zero, and each further point has one value or derivative at one.
    values = dict(zip(requests, np.eye(len(requests) + 1)[1:]))
    coordinates = {axis: np.ones(len(requests) + 1) for axis in axes}
    with np.errstate(all="ignore"):
        residuals = equation.residual(Fields(values.__getitem__, coordinates).with_constants(guesses))
        at_rest, *moved = np.resize(np.asarray(residuals, float), len(requests) + 1)
        slopes = {request: float(residual - at_rest) for request, residual in zip(requests, moved)}
    return float(at_rest), {request: slope for request, slope in slopes.items() if slope and np.isfinite(slope)}


def _diffusion(slopes: Slopes, field: str, space: Sequence[str]) -> float:
    """The factor of a field's Laplacian, which may be written out as second derivatives."""
    return slopes.get((field, LAPLACIAN), slopes.get((field, (space[0], space[0])), 0.0))
