"""The noise that a case states under [data], as a standard deviation beside each observed field."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr

from benard.config.case import FLOWS, Case
from benard.errors import InputError, suggestion
from benard.observations.tracks import TRACK_LABELS, with_velocities
from benard.physics.fields import COORDINATES, FIELDS, PRESSURE, TEMPERATURE, VELOCITY, in_order
from benard.units import DEVIATION, MODEL_UNITS, Units, conversion, converted, kind_of, split_quantity

ALL_COMPONENTS = "velocity"
"""The key that stands for every component of the velocity."""


def check_noise(case: Case, sources: Sequence[xr.Dataset], has_own_equations: bool) -> None:
    """Refuse a noise that is malformed, or that belongs to no observed field."""
    stated = case.data.noise
    if not stated:
        return
    is_flow = case.equation.name in FLOWS
    velocity_keys = [key for key in stated if key in (ALL_COMPONENTS, *VELOCITY.values())]
    if is_flow and velocity_keys and any(map(_holds_only_positions, sources)):
        raise InputError(
            f"data.noise.{velocity_keys[0]} is for measured velocities, but these tracks hold only positions, from "
            "which the velocities are derived. Remove it, and the fit estimates their noise."
        )
    observed = {str(name) for data in sources for name in data.data_vars if not str(name).endswith(DEVIATION)}
    observed -= {*COORDINATES, *TRACK_LABELS, "frame", "Ra"}
    if is_flow and not has_own_equations:
        observed &= set(FIELDS) if case.equation.name == "boussinesq" else set(FIELDS) - {TEMPERATURE}
    known = in_order(observed) + ([ALL_COMPONENTS] if observed & set(VELOCITY.values()) else [])
    for key, given in stated.items():
        if key not in known:
            fix = suggestion(key, known) if known else "Remove it."
            raise InputError(f"data.noise names '{key}', which is no observed field. {fix}")
        _number_and_unit(case, key, given)


def noise_by_field(case: Case, sources: Sequence[xr.Dataset]) -> dict[str, float | str]:
    """The stated noise of each field that the sources hold. A component's own key comes before `velocity`."""
    stated = dict(case.data.noise or {})
    if ALL_COMPONENTS in stated:
        stated = dict.fromkeys(VELOCITY.values(), stated.pop(ALL_COMPONENTS)) | stated
    return {name: given for name, given in stated.items() if any(name in data for data in sources)}


def noise_in_model_units(case: Case, sources: Sequence[xr.Dataset], units: Units) -> dict[str, float]:
    """The stated standard deviation of each field that the sources hold, in model units."""
    return {
        name: float(units.to_model(name + DEVIATION, *_number_and_unit(case, name, given)))
        for name, given in noise_by_field(case, sources).items()
    }


def with_noise(data: xr.Dataset, noise: Mapping[str, float]) -> xr.Dataset:
    """The dataset with a variable such as `u_std` for each field that it holds without one.

    That variable has the field's shape, but is a read-only view of one number, so it takes no memory.
    """
    deviations = {
        name + DEVIATION: (data[name].dims, np.broadcast_to(deviation, data[name].shape))
        for name, deviation in noise.items()
        if name in data and name + DEVIATION not in data
    }
    return data.assign(deviations) if deviations else data


def _holds_only_positions(data: xr.Dataset) -> bool:
    """Whether the data are tracks whose velocities the fit will derive."""
    has_labels = any(name in data.variables or name in data.dims for name in TRACK_LABELS)
    return has_labels and with_velocities(data, {}) is not data


def _number_and_unit(case: Case, key: str, given: float | str) -> tuple[float, str]:
    """A stated noise as a positive number and its unit, which is empty for a number in the data's own unit."""
    label, kind = f"data.noise.{key}", key if key == ALL_COMPONENTS else kind_of(key)
    if case.fluid and kind:
        number, unit = split_quantity(given, kind, label)
        if not (key == PRESSURE and conversion(unit, "Pa")):
            converted(number, unit, MODEL_UNITS[kind], label)  # This refuses a unit of another kind.
    elif isinstance(given, str):
        fix = "" if case.fluid else ", or add a [fluid] table for units"
        raise InputError(f"{label} holds text. Give a number in the data's unit{fix}.")
    else:
        number, unit = given, ""
    if number <= 0:
        raise InputError(f"{label} = {given!r} is not positive. Give a standard deviation, or leave it out.")
    return number, unit
