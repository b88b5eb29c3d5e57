"""Mistakes in a flow's case or data that only a fit brings to light, each with its remedy."""

from collections.abc import Iterator, Mapping

import numpy as np

from benard.diagnostics.coefficients import too, wrong_coefficient
from benard.diagnostics.summary import FlowStatistics
from benard.diagnostics.verdict import TRUSTED_ERROR, Doubt
from benard.models.base import Model
from benard.physics.fields import TIME, spatial, velocity_along
from benard.problem.reconstruction import Reconstruction
from benard.solvers.validation import Validation

LARGEST_DIVERGENCE = 0.3
"""In a plane, a larger share of the continuity equation's terms has to be balanced by a flow across it."""

STRAINED, BROKEN = 0.2, 0.5
"""The relative residuals from which the heat equation is hard to meet, and cannot be met."""

HEAT_BUDGET_FACTOR = 3.0
"""The Nusselt numbers of a short record may differ by less than this."""

USUAL_PACE, PACE_FACTOR = {True: 1.0, False: 0.3}, 30.0
"""A pattern's frequency against its wavenumber times the speed, if that is measured and if it is only expected, and the
factor by which the frequency may differ from this."""

MOST_EXCESS_NOISE, LEAST_MISFIT = 3.0, 0.05
"""A misfit stands out if it is so many times the stated noise, and this share of its field's size."""


def mistakes_in_fit(
    problem: Reconstruction,
    model: Model,
    validation: Validation,
    residuals: Mapping[str, float],
    statistics: FlowStatistics,
) -> Iterator[Doubt]:
    """The likeliest cause comes first. `residuals` holds the relative ones of the equations and the walls."""
    if not problem.case.training.physics:
        return
    if problem.flow:
        if crossing := list(_flow_across_the_sheet(problem, residuals)):
            yield from crossing
        elif words := wrong_coefficient(problem, model) or _wrong_pace(problem, residuals):
            yield Doubt(words)
        else:
            yield from _broken_heat_budget(problem, residuals, statistics)
    for wall in problem.walls:
        if (residual := residuals.get(wall.name, 0.0)) > TRUSTED_ERROR:
            yield Doubt(f"The condition {wall.name} is off by {residual:.0%}. Check that wall's value and position.")
    yield from _misfits_above_stated_noise(problem, validation)


def _flow_across_the_sheet(problem: Reconstruction, residuals: Mapping[str, float]) -> Iterator[Doubt]:
    flow, axes = problem.flow, problem.normalization.axis_names
    divergence = residuals.get(problem.continuity or "", 0.0)
    if flow and len(spatial(axes)) == 2 and _velocity_is_measured(problem) and divergence > LARGEST_DIVERGENCE:
        cause = "Gravity points across it, or it" if flow.buoyant_scalars else "It"
        yield Doubt(
            f"The fluid crosses the sheet: continuity within it is off by {divergence:.0%} of its terms. {cause} cuts "
            "through a 3D flow. No 2D equation holds there, so use only the fields that were measured.",
            set(problem.normalization.outputs) - problem.measured_fields or None,
        )


def _wrong_pace(problem: Reconstruction, residuals: Mapping[str, float]) -> str | None:
    """A field that is not measured bends to any times, but the flow's speed sets the pace at which patterns change."""
    normalization, axes = problem.normalization, problem.normalization.axis_names
    if TIME not in axes or max(residuals.values()) < BROKEN:
        return None
    frequency, *wavenumbers = problem.wavenumbers / [axis.half_width for axis in normalization.axes]
    speed = normalization.scales[velocity_along(axes)[0]].size
    slowness = float(USUAL_PACE[_velocity_is_measured(problem)] * speed * np.linalg.norm(wavenumbers) / frequency)
    if max(slowness, 1 / slowness) < PACE_FACTOR:
        return None
    return (
        f"The times seem to be roughly {too(slowness, ('long', 'short'))}, by the pace at which the flow would change "
        "this pattern, and the equations cannot be met. Check the frame interval, and all units."
    )


def _broken_heat_budget(
    problem: Reconstruction, residuals: Mapping[str, float], statistics: FlowStatistics
) -> Iterator[Doubt]:
    """A temperature that is not measured bends to any coefficient of momentum. The plates then give the mistake away.

    In a steady state, the buoyancy of the heat that they pass pays for the flow's dissipation.
    """
    flow, Nu = problem.flow, statistics.Nu
    if not flow or not flow.temperature or not Nu:
        return
    heat = residuals[flow.temperature.equation_name]
    is_inferred = _velocity_is_measured(problem) and flow.temperature.name not in problem.measured_fields
    plates = {wall.axis for wall in problem.walls if wall.field == flow.temperature.name and not wall.flux}
    if is_inferred and heat > BROKEN and flow.up not in plates:
        yield Doubt(
            f"Gravity seems to lie along the wrong axis: with up along {flow.up}, no temperature that these plates "
            f"allow can drive the flow (the heat equation is off by {heat:.0%}). Check up under [equation]."
        )
    elif (lowest := min(Nu.hot_plate, Nu.cold_plate, Nu.volume)) < 0:
        yield Doubt(
            f"The Nusselt number is negative ({lowest:.3g}), so heat would flow from the cold plate to the hot one. "
            "Check which plate is which, and the direction of up."
        )
    elif is_inferred and heat > STRAINED and Nu.kinetic_dissipation:
        ratio = (Nu.hot_plate + Nu.cold_plate) / 2 / Nu.kinetic_dissipation
        if max(ratio, 1 / ratio) > HEAT_BUDGET_FACTOR:
            # In a given flow, a plate's Nu goes as diffusivity^(-1/2), which is Ra^(1/4).
            suspects = "Ra may be" if problem.case.equation.Ra else "The fluid's Ra may be"
            other = "the scaling" if problem.case.equation.scaling else "its expansion"
            yield Doubt(
                f"{suspects} roughly {too(ratio**4)}, or {other} is wrong: the plates pass {ratio:.2g} times the heat "
                f"that the flow's dissipation asks for, and the heat equation is off by {heat:.0%}. Check both."
            )


def _misfits_above_stated_noise(problem: Reconstruction, validation: Validation) -> Iterator[Doubt]:
    stated = {(split.training.field, split.training.source): split.training.stated_noise for split in problem.splits}
    for (name, source), deviation in stated.items():
        level = validation.noise[name].by_source[source].level
        if deviation and level > max(MOST_EXCESS_NOISE * deviation, LEAST_MISFIT):
            yield Doubt(
                f"The misfit of {name} in source {source + 1} is {level / deviation:.2g} times its stated noise. Check "
                "that noise and its unit, and whether the sources agree in position, time and calibration.",
                [name],
            )


def _velocity_is_measured(problem: Reconstruction) -> bool:
    return set(velocity_along(problem.normalization.axis_names)) <= problem.measured_fields
