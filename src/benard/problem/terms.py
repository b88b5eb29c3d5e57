"""Equations and wall conditions as named residuals of order one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp

from benard.errors import InputError
from benard.models.normalization import Face, Normalization
from benard.physics.record import Array, Fields, Request
from benard.problem.solids import Surface

Place = Face | Surface | None
"""Where a term holds: on a face of the box, on the surface of a solid, or, for None, in the interior."""


@dataclass(frozen=True, eq=False)
class Term:
    """An equation or a wall condition, with the place where it holds and the derivatives that it reads."""

    name: str
    residual: Callable[[Fields], Array]
    requests: tuple[Request, ...]
    face: Face | None = None
    surface: Surface | None = None
    size: float = 1.0
    """The typical size of the residual's parts, by which it is divided."""
    weight: float = 1.0
    is_bound: bool = False
    """Whether it only keeps a field within a range, and is zero inside of that."""

    @property
    def place(self) -> Place:
        return self.face or self.surface

    def __call__(
        self, normalization: Normalization, outputs: Mapping[Request, Array], coordinates: Sequence[Array]
    ) -> Array:
        """The residual over its size, from a model's outputs at points of the unit box."""
        return self.scaled_residual(
            normalization.physical_fields(outputs, coordinates), outputs[self.requests[0]].shape
        )

    def scaled_residual(self, fields: Fields, shape: tuple[int, ...]) -> Array:
        """The residual over its size, from the fields at points of this shape."""
        residual = self.residual(fields)
        if jnp.shape(residual) != shape:
            raise InputError(
                f"The equation {self.name} gives shape {jnp.shape(residual)} for {shape} points. Keep it pointwise."
            )
        return residual * (1 / self.size)

    def linearised(
        self, normalization: Normalization, outputs: Mapping[Request, Array], coordinates: Sequence[Array]
    ) -> tuple[Array, dict[Request, Array]]:
        """The residual, and its slope by each output that it reads. Points do not mix, so one reverse pass will do."""
        read = {request: outputs[request] for request in self.requests}
        residual, pull_back = jax.vjp(lambda read: self(normalization, read, coordinates), read)
        return residual, pull_back(jnp.ones_like(residual))[0]


def requests_in(terms: Iterable[Term]) -> tuple[Request, ...]:
    """All values and derivatives that some terms read."""
    return tuple(sorted({request for term in terms for request in term.requests}))


def squared_parts(outputs: Mapping[Request, Array], slopes: Mapping[Request, Array]) -> Array:
    """The sum of (slope * output)^2 over a residual's parts. In a solution the parts cancel, so this is its scale.

    A field's value counts only where nothing is differentiated: elsewhere it is mostly the factor of a derivative.
    """
    derivatives = [(name, axes) for name, axes in slopes if axes]
    return sum((slopes[request] * outputs[request]) ** 2 for request in derivatives or slopes)
