"""Incompressible flow: Boussinesq convection, and Navier-Stokes when there is no temperature."""

from dataclasses import dataclass
from functools import partial
from itertools import combinations

from benard.equations.base import Equation, Potential
from benard.equations.record import VELOCITY, Array, Fields

CONSTRAINT = 300.0
"""The weight of continuity. Pressure is what enforces it, so a small leak makes a large error in pressure."""


@dataclass(frozen=True)
class Flow:
    """Du/Dt = -grad p + viscosity lap u + buoyancy T e_up,  DT/Dt = diffusivity lap T,  div u = 0."""

    viscosity: float
    diffusivity: float | None = None
    buoyancy: float = 0.0
    up: str = "z"

    @classmethod
    def boussinesq(cls, Ra: float, Pr: float, scaling: str, up: str) -> "Flow":
        """The velocity unit is kappa sqrt(Ra) / H when `thermal`, and sqrt(g beta dT H) when `freefall`."""
        if scaling == "thermal":
            return cls(Pr / Ra**0.5, 1 / Ra**0.5, Pr, up)
        return cls((Pr / Ra) ** 0.5, 1 / (Ra * Pr) ** 0.5, 1.0, up)

    def momentum(self, axis: str, f: Fields) -> Array:
        name = VELOCITY[axis]
        force = self.buoyancy * f["T"] if self.buoyancy and axis == self.up else 0.0
        return f.material(name) + f.d("p", axis) - self.viscosity * f.lap(name) - force

    def heat(self, f: Fields, name: str = "T") -> Array:
        return f.material(name) - self.diffusivity * f.lap(name)

    def equations(self, space: tuple[str, ...]) -> list[Equation]:
        found = [Equation(f"momentum_{axis}", partial(self.momentum, axis), 2.0) for axis in space]
        found.append(Equation("continuity", Fields.divergence, CONSTRAINT))
        return found if self.diffusivity is None else [*found, Equation("heat", self.heat)]

    def potentials(self, space: tuple[str, ...]) -> list[Potential]:
        """A stream function in each plane, and a hydrostatic pressure with the temperature profile that it holds."""
        found = [
            Potential(f"stream_{a}{b}", "continuity", ((VELOCITY[a], b, 1.0), (VELOCITY[b], a, -1.0)))
            for a, b in combinations(space, 2)
        ]
        if self.buoyancy:
            parts = (("p", None, self.buoyancy), ("T", self.up, 1.0))
            found.append(
                Potential("hydrostatic", f"momentum_{self.up}", parts, tuple(a for a in space if a != self.up))
            )
        return found
