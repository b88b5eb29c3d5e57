"""Incompressible flow, composed of a viscosity, the scalars that it carries, and the forces on it.

    Du/Dt = -grad p + viscosity lap u + sum of forces        (momentum)
    div u = 0                                                (continuity)
    Ds/Dt = diffusivity lap s                                (one for each scalar s)

With the temperature as its one scalar, this is Boussinesq convection. With none, it is the Navier-Stokes equations.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from typing import Any

from benard.physics.equation import Equation, Potential
from benard.physics.fields import PRESSURE, TEMPERATURE, VELOCITY, velocity_along
from benard.physics.forces import Force
from benard.physics.record import Array, Fields

MOMENTUM_WEIGHT = 2.0
"""The first weight, against a scalar's equation. Momentum alone ties the pressure to the other fields."""

CONTINUITY_WEIGHT = 300.0
"""Pressure is what enforces continuity, so a small leak makes a large error in pressure."""


@dataclass(frozen=True)
class Coefficient:
    """A coefficient of the equations, which may depend on unknown numbers such as Ra.

    coefficient = value * product over the unknown numbers of (number / guess) ** power
    """

    value: float
    powers: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """For each unknown number that it depends on, the guess and the power."""

    def at(self, numbers: Any) -> Array:
        """The coefficient, given anything that holds the unknown numbers by name."""
        factors = [(numbers[name] / guess) ** power for name, (guess, power) in self.powers.items()]
        return math.prod(factors, start=self.value)


@dataclass(frozen=True)
class Scalar:
    """A field that the flow carries, such as the temperature. The registry of fields gives its unit."""

    name: str
    equation_name: str
    diffusivity: Coefficient
    buoyancy: Coefficient = Coefficient(0.0)
    """The upward acceleration for each unit by which the scalar exceeds its `reference`."""
    reference: float = 0.0

    def transport(self, f: Fields) -> Array:
        """The residual of Ds/Dt = diffusivity lap s."""
        return f.material(self.name) - self.diffusivity.at(f) * f.lap(self.name)


@dataclass(frozen=True)
class Buoyancy:
    """The Boussinesq force of one scalar: buoyancy * (s - reference), against gravity."""

    scalar: Scalar
    up_vector: Mapping[str, float]

    def acceleration(self, axis: str, f: Fields) -> Array:
        if axis not in self.up_vector:
            return 0.0
        return self.scalar.buoyancy.at(f) * self.up_vector[axis] * (f[self.scalar.name] - self.scalar.reference)


@dataclass(frozen=True)
class Flow:
    """The equations of a flow."""

    viscosity: Coefficient
    scalars: tuple[Scalar, ...] = ()
    up_vector: Mapping[str, float] = field(default_factory=lambda: {"z": 1.0})
    """The unit vector against gravity, without its zeros, and with its largest component first."""
    forces: Mapping[str, Force] = field(default_factory=dict)
    """Those besides buoyancy, by their key in the case."""
    equation_names: Mapping[str, str] = field(default_factory=dict)
    """For equations that a user has typed in, their own names by the built-in ones, such as "continuity"."""

    def name_of(self, equation: str) -> str:
        """The name under which the loss has one of the built-in equations."""
        return self.equation_names.get(equation, equation)

    @property
    def up(self) -> str:
        """The axis that is nearest to upright."""
        return next(iter(self.up_vector))

    @property
    def buoyant_scalars(self) -> list[Scalar]:
        return [scalar for scalar in self.scalars if scalar.buoyancy.value]

    @property
    def temperature(self) -> Scalar | None:
        return next((scalar for scalar in self.scalars if scalar.name == TEMPERATURE), None)

    def carried_fields(self, axes: Iterable[str]) -> list[str]:
        """The fields that have an equation in time: the velocity along these axes, and the scalars."""
        return [*velocity_along(axes), *(scalar.name for scalar in self.scalars)]

    def momentum(self, axis: str, f: Fields) -> Array:
        """The residual of the momentum equation along an axis."""
        name = VELOCITY[axis]
        forces = [*(Buoyancy(scalar, self.up_vector) for scalar in self.buoyant_scalars), *self.forces.values()]
        residual = f.material(name) + f.d(PRESSURE, axis) - self.viscosity.at(f) * f.lap(name)
        for force in forces:
            residual = residual - force.acceleration(axis, f)
        return residual

    def equations(self, space: tuple[str, ...]) -> list[Equation]:
        """Momentum along each axis of space, continuity, and the transport of each scalar."""
        return [
            *(Equation(self.name_of(f"momentum_{a}"), partial(self.momentum, a), MOMENTUM_WEIGHT) for a in space),
            Equation(self.name_of("continuity"), Fields.divergence, CONTINUITY_WEIGHT),
            *(Equation(scalar.equation_name, scalar.transport) for scalar in self.scalars),
        ]

    def potentials(self, space: tuple[str, ...]) -> list[Potential]:
        """The changes of several fields together that one equation does not notice.

        A stream function psi in each plane gives (u, w) = (dpsi/dz, -dpsi/dx), which has no divergence. A profile
        phi(z) for each buoyant scalar gives p = buoyancy * phi and s = dphi/dz, which are in hydrostatic balance.
        """
        stream_functions = [
            Potential(f"stream_{a}{b}", self.name_of("continuity"), ((VELOCITY[a], b, 1.0), (VELOCITY[b], a, -1.0)))
            for a, b in combinations(space, 2)
        ]
        profiles = [
            Potential(
                f"hydrostatic_{scalar.name}",
                self.name_of(f"momentum_{self.up}"),
                ((PRESSURE, None, scalar.buoyancy.value * self.up_vector[self.up]), (scalar.name, self.up, 1.0)),
                constant_along=tuple(axis for axis in space if axis != self.up),
            )
            for scalar in self.buoyant_scalars
        ]
        return stream_functions + profiles

    def typical_sizes(
        self, space: tuple[str, ...], means: Mapping[str, float], spreads: Mapping[str, float], height: float
    ) -> dict[str, float]:
        """By how much each of the flow's fields varies, given the `spreads` that are known (zero for the others).

        An unknown speed U is half the free-fall speed, sqrt(buoyancy * spread * height), or a hundredth of the speed
        of creeping flow if that is less. The pressure balances inertia and friction, U^2 + 4 viscosity U / height,
        and an unknown buoyant scalar balances that pressure.

        `means` and `spreads` hold each field's mean and standard deviation, and `height` is the box's extent along
        `up`. If the speed comes out as zero, the largest mean velocity takes its place, or else viscosity / height.
        """
        viscosity, velocity = self.viscosity.value, velocity_along(space)
        measured = [spreads[name] for name in velocity if spreads[name]]
        if measured:
            speed = math.sqrt(sum(spread**2 for spread in measured) / len(measured))
        else:
            acceleration = sum(abs(scalar.buoyancy.value) * spreads[scalar.name] for scalar in self.buoyant_scalars)
            free_fall = (acceleration * height) ** 0.5
            speed = min(0.5 * free_fall, 0.01 * (free_fall**2 * height / viscosity))
        speed = speed or max(abs(means[name]) for name in velocity) or viscosity / height
        sizes = dict.fromkeys(velocity, speed)
        sizes[PRESSURE] = spreads[PRESSURE] or speed**2 + 4 * viscosity * speed / height
        for scalar in self.buoyant_scalars:
            sizes[scalar.name] = spreads[scalar.name] or 4 * sizes[PRESSURE] / (abs(scalar.buoyancy.value) * height)
        return sizes


def boussinesq_coefficients(Ra: float, Pr: float, scaling: str) -> tuple[float, float, float]:
    """The viscosity, diffusivity and buoyancy of dimensionless convection.

    The unit of velocity is kappa sqrt(Ra) / H when the scaling is "thermal", and sqrt(g beta dT H) when "freefall".
    """
    if scaling == "thermal":
        return Pr / Ra**0.5, 1 / Ra**0.5, Pr
    return (Pr / Ra) ** 0.5, 1 / (Ra * Pr) ** 0.5, 1.0


def temperature_scalar(diffusivity: Coefficient, buoyancy: Coefficient, reference: float = 0.0) -> Scalar:
    """The temperature, whose equation is named "heat"."""
    return Scalar(TEMPERATURE, "heat", diffusivity, buoyancy, reference)
