"""Mistakes in the case that put a factor on some terms of the equations, and the one that explains a fit best."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from benard.diagnostics.coverage import inferred_share
from benard.diagnostics.term_balance import TermBalance
from benard.models.base import Model
from benard.physics.fields import TIME, spatial, velocity_along
from benard.physics.flow import boussinesq_coefficients
from benard.physics.record import Array
from benard.problem.reconstruction import Reconstruction

FACTORS = 10.0 ** np.r_[-7:-0.2:0.01, 0.2:7:0.01]
"""Those that are tried. One that is nearer to unity is within what noise and coarse knots can feign."""

LEAST_FACTOR_WITH_HIDDEN_FIELDS = 3.0
"""Fields that are not measured come out too smooth, which feigns a larger factor."""

LEAST_IMBALANCE, LEAST_GAIN = 0.1, 1.4
"""A mistake is named if the equations are off by more than the first, and its correction divides that by the second."""

PREFERENCE = 1.1
"""A suspect gives way to a later one only if it leaves so much more imbalance."""


@dataclass(frozen=True)
class Suspect:
    """A possible mistake: the factors on the terms that would correct it, and its words. Both depend on one number."""

    factors: Callable[[Array], Mapping[str, Array]]
    words: Callable[[float], str]
    has_number: bool = True


def wrong_coefficient(problem: Reconstruction, model: Model) -> str | None:
    """The cause and the remedy, if correcting one mistake would balance the equations much better."""
    flow, axes, balance = problem.flow, problem.normalization.axis_names, TermBalance(problem, model)
    assert flow
    hidden = {name for name in flow.carried_fields(axes) if inferred_share(problem, name) > 0.5}
    buoyancy_is_hidden = any(scalar.name in hidden for scalar in flow.buoyant_scalars)
    tried = FACTORS[abs(np.log(FACTORS)) > np.log(LEAST_FACTOR_WITH_HIDDEN_FIELDS)] if hidden else FACTORS

    def imbalance(factors: Mapping[str, Array]) -> np.ndarray:
        if not buoyancy_is_hidden:
            return balance.imbalance(factors)
        # Such a scalar has been bent to make up for the mistake, so any share of its torque may be spurious.
        weakened = {key: np.linspace(0, 1, 11)[:, None] * component for key, component in balance.stated.items()}
        return balance.imbalances({**factors, **weakened})["momentum"].min(0)

    suspects = [] if buoyancy_is_hidden else list(_suspects_in_buoyancy(problem, balance.stated))
    suspects += _suspects_in_inertia_and_friction(problem, balance.stated, hidden)
    before, trials = float(imbalance({}).min()), []
    for suspect in sorted(suspects, key=lambda suspect: suspect.has_number):
        numbers = tried if suspect.has_number else np.ones(1)
        imbalances = np.broadcast_to(imbalance(suspect.factors(numbers)), numbers.shape)
        number = float(numbers[np.argmin(imbalances)])
        if FACTORS[0] < number < FACTORS[-1]:  # At the end of the range, a term has only been removed.
            trials.append((float(imbalances.min()), suspect.words(number)))
    least = min((after for after, _ in trials), default=before)
    if before < max(LEAST_IMBALANCE, LEAST_GAIN * least):
        return None
    after, words = next(trial for trial in trials if trial[0] <= PREFERENCE * least)
    return f"{words} That takes the imbalance of the equations from {before:.0%} to {after:.0%}."


def too(factor: float, words: tuple[str, str] = ("high", "low")) -> str:
    """Such as "30 times too high", for a number that is so many times its right value."""
    return f"{float(f'{max(factor, 1 / factor):.2g}'):,g} times too {words[1] if factor < 1 else words[0]}"


def _suspects_in_inertia_and_friction(
    problem: Reconstruction, up: Mapping[str, float], hidden: Collection[str]
) -> Iterator[Suspect]:
    axes, has_Ra = problem.normalization.axis_names, bool(problem.case.equation.Ra)

    def faster(f: Array) -> dict[str, Array]:
        """For velocities that are f times too high."""
        return {"time": f, "viscous": f, "diffusive": f} | _times(up, f**2)

    def of_time(f: float) -> str:
        return f"The times are about {too(f, ('long', 'short'))}. Check the frame interval, and all units."

    velocity_is_hidden = set(velocity_along(axes)) <= set(hidden)
    if TIME in axes:
        yield Suspect(lambda f: {"time": f}, of_time)
        backwards = "The flow runs backwards in time. Check the order of the frames, and the sign of the velocity."
        yield Suspect(lambda f: {"time": -f}, lambda f: backwards, has_number=False)
    if not set(problem.normalization.unknowns) & {"Ra", "viscosity"}:
        remedy = "Correct it, or let the fit find it from a { guess }."
        if has_Ra:
            yield Suspect(lambda f: {"viscous": f, "diffusive": f}, lambda f: f"Ra is about {too(f**2)}. {remedy}")
        else:
            yield Suspect(lambda f: {"viscous": f}, lambda f: f"The viscosity is about {too(1 / f)}. {remedy}")
    if not hidden:  # Otherwise this cannot be told from wrong times.
        yield Suspect(faster, lambda f: f"The velocities are about {too(f)}. Check their unit, and the pulse interval.")
    elif velocity_is_hidden and TIME in axes:  # The fitted velocity has followed the wrong times.
        yield Suspect(lambda f: faster(1 / f) | {"time": 1.0}, of_time)


def _suspects_in_buoyancy(problem: Reconstruction, up: Mapping[str, float]) -> Iterator[Suspect]:
    flow, scaling = problem.flow, problem.case.equation.scaling
    if not flow or not flow.buoyant_scalars:
        return
    if scaling:
        other = "thermal" if scaling == "freefall" else "freefall"
        Pr = flow.viscosity.value / flow.scalars[0].diffusivity.value
        viscous, diffusive, buoyant = np.divide(
            boussinesq_coefficients(1, Pr, other), boussinesq_coefficients(1, Pr, scaling)
        )
        yield _fixed_suspect(
            {"viscous": viscous, "diffusive": diffusive} | _times(up, buoyant),
            f'The data are in the other scaling, with {buoyant:.3g} times the buoyancy. Set scaling = "{other}".',
        )
    for axis, sign in product(spatial(problem.normalization.axis_names), ("", "-")):
        yield _fixed_suspect(
            _times(up, 0.0) | {f"up_{axis}": -1.0 if sign else 1.0},
            f'Gravity points the wrong way. Set up = "{sign}{axis}" under [equation].',
        )
    remedy = "Check the scaling or the expansion, and the unit of T."
    yield Suspect(lambda f: _times(up, f), lambda f: f"The buoyancy is about {too(1 / f)}. {remedy}")


def _fixed_suspect(factors: Mapping[str, Array], words: str) -> Suspect:
    return Suspect(lambda f: factors, lambda f: words, has_number=False)


def _times(up: Mapping[str, float], factor: Array) -> dict[str, Array]:
    return {key: factor * component for key, component in up.items()}
