"""The changes to a flow's equations that Lucor, Agrawal and Sergent (2021) try. No default uses them."""

from collections.abc import Sequence
from dataclasses import replace

from benard.errors import InputError
from benard.models.normalization import Normalization, Scale
from benard.observations.split import ValidationSplit
from benard.physics.fields import PRESSURE, velocity_along
from benard.physics.flow import Flow
from benard.physics.record import Array, Fields, requests_of
from benard.problem.terms import Term

AUXILIARY = "Tbar"
"""The name of the auxiliary field 1 - T."""


def with_relaxed_continuity(terms: Sequence[Term], normalization: Normalization, relaxation: float) -> list[Term]:
    """Continuity as div u + eps p = 0, where eps p is `relaxation` times a typical velocity over the box's size.

    Here p is the pressure without its mean and its hydrostatic slope.
    """
    speed = normalization.scales[velocity_along(normalization.axis_names)[0]].size
    eps = relaxation * speed / (normalization.length * normalization.scales[PRESSURE].size)

    def residual(f: Fields) -> Array:
        in_unit_box = [(f[axis.name] - axis.low) / axis.half_width - 1 for axis in normalization.axes]
        at_rest = normalization.denormalize((PRESSURE, ()), 0.0, in_unit_box)
        return f.divergence() + eps * (f[PRESSURE] - at_rest)

    requests = requests_of(residual, normalization.axis_names)
    return [replace(t, residual=residual, requests=requests) if t.name == "continuity" else t for t in terms]


def with_auxiliary_field(
    flow: Flow | None, normalization: Normalization, terms: Sequence[Term], splits: Sequence[ValidationSplit]
) -> tuple[Normalization, list[Term], list[ValidationSplit]]:
    """Add the field 1 - T, with a heat equation of its own, and observed wherever T is."""
    temperature = flow.temperature if flow else None
    observed = [split for split in splits if temperature and split.training.field == temperature.name]
    if not (temperature and observed):
        raise InputError("training.auxiliary needs observed temperatures in a buoyant flow. Set it to false.")

    heat = next(term for term in terms if term.name == temperature.equation_name)
    residual = replace(temperature, name=AUXILIARY).transport
    requests = requests_of(residual, normalization.axis_names)
    term = replace(heat, name=f"{heat.name}_{AUXILIARY}", residual=residual, requests=requests)
    # The observed values are scaled. With the offset 1 - mean(T), the scaled 1 - T is minus the scaled T.
    mirrored = [
        replace(
            split,
            training=replace(split.training, field=AUXILIARY, values=-split.training.values),
            held_out_values=-split.held_out_values,
        )
        for split in observed
    ]
    scale = normalization.scales[temperature.name]
    scales = normalization.scales | {AUXILIARY: Scale(1 - scale.offset, scale.size)}
    return replace(normalization, scales=scales), [*terms, term], [*splits, *mirrored]
