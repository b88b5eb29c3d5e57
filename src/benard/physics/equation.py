"""The form in which every equation is stated, the built-in ones and a user's own."""

from collections.abc import Callable
from dataclasses import dataclass

from benard.physics.record import Array, Fields


@dataclass(frozen=True)
class Equation:
    """A named residual that the fit drives to zero at every point.

    Args:
        name: The name under which the history, the summary and the report show it.
        residual: A function of the fields at some points. It must work point by point.
        weight: A factor on the weight that the fit starts it with. With any but 1, that weight is not estimated.

    Example:
        >>> import benard
        >>> dye = benard.Equation("dye", lambda f: f.material("c") - 1e-3 * f.lap("c"), weight=2.0)
        >>> dye.name, dye.weight
        ('dye', 2.0)
    """

    name: str
    residual: Callable[[Fields], Array]
    weight: float = 1.0


def equation(residual: Callable[[Fields], Array]) -> Equation:
    """Make an equation of a function, under the function's name.

    Every name that the function reads becomes a field of the model, unless it is a coordinate or a number of the case.

    Args:
        residual: A function of the fields at some points, which is zero where the equation holds.

    Returns:
        The equation, to pass to `fit` among its `equations`.

    Example:
        >>> import benard
        >>> @benard.equation
        ... def dye(f):
        ...     return f.material("c") - 1e-3 * f.lap("c")
        >>> dye.name
        'dye'
    """
    return Equation(residual.__name__, residual)


@dataclass(frozen=True)
class Potential:
    """A function from which changes of several fields derive, such that one equation's residual stays as it is.

    Field by field, such a change looks costly, so an optimiser moves slowly along it unless it is told of it.
    """

    name: str
    satisfies: str
    """The name of the equation that it satisfies identically."""
    parts: tuple[tuple[str, str | None, float], ...]
    """Each (field, axis, factor) adds factor * d(potential)/d(axis) to a field, or with no axis the potential."""
    constant_along: tuple[str, ...] = ()
