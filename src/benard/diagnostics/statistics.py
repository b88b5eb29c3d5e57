"""A flow in numbers: Nusselt and Reynolds numbers, dissipation, mean profiles, PDFs and spectra."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.signal import periodogram

from benard.diagnostics.quadrature import ROUGH_FACTOR, Quadrature
from benard.diagnostics.quantities import quantities
from benard.diagnostics.summary import BoussinesqCheck, FlowStatistics, Histogram, NusseltNumbers
from benard.models.fitted import FittedModel
from benard.models.spread import cell_midpoints
from benard.physics import fluids
from benard.physics.fields import SPACE, spatial, velocity_along
from benard.physics.flow import Flow, Scalar
from benard.physics.record import Fields

HISTOGRAM_BINS = 60
HISTOGRAM_STRIDE = 3
"""Every third node of the grid is enough for a histogram."""

SPECTRUM_NODES = 128
SPECTRUM_LINES = 12
"""A spectrum is the mean over so many lines along each other axis."""

LEAST_PLATE_DIFFERENCE = 0.1
"""Plates whose temperatures differ by less than this fraction of the field's size give no Nusselt number."""

LARGEST_DENSITY_CHANGE = 0.1
LARGEST_PROPERTY_CHANGE = 0.2
"""The limits of the Boussinesq approximation. The second is for any property, from the reference temperature."""


class Plate(NamedTuple):
    """The mean temperature of a wall, and the mean of its derivative along the axis that crosses the cell."""

    temperature: float
    gradient: float


def flow_statistics(fitted: FittedModel, rough: bool = False) -> FlowStatistics:
    """Means over the fluid and over time. They are empty for a model that is no flow.

    `rough` ones come from fewer points, and have their profiles at the same heights.

    The height H is the cell's extent from plate to plate, or along gravity if it has no plates, and

        Re = sqrt(mean |u|^2) H / viscosity.
    """
    flow, normalization = fitted.flow, fitted.normalization
    if not flow:
        return FlowStatistics()
    axes, temperature, available = normalization.axis_names, flow.temperature, quantities(fitted, prefer_derived=True)
    names, plate_axis = flow.carried_fields(axes), _plate_axis(fitted, flow)
    height_axis = plate_axis or flow.up
    height = 2 * normalization.axis(height_axis).half_width
    grid = Quadrature(fitted, only_fine=height_axis if rough else None)
    f = grid.fields(names, gradients=True)

    averaged = {"dissipation": available["dissipation"]}
    if temperature:
        averaged |= {"thermal_dissipation": available["thermal_dissipation"]}
        averaged |= {"heat_flux": available[f"heat_flux_{height_axis}"]}
    values = {key: quantity.value(f) for key, quantity in averaged.items()}
    means = {key: grid.mean(array) for key, array in values.items()}
    speed = math.sqrt(grid.mean(sum(f[name] ** 2 for name in velocity_along(axes))))

    profiles = _field_profiles(grid, f, names, height_axis)
    if temperature:
        profiles["heat_flux"] = averaged["heat_flux"].to_user_units(grid.profile(values["heat_flux"], height_axis))
    units = {key: quantity.unit for key, quantity in averaged.items()}
    units |= {name: fitted.units.label(name).get("units", "") for name in (*axes, *normalization.fields)}
    statistics = FlowStatistics(
        Re=speed * height / flow.viscosity.at(fitted.parameters),
        units={key: unit for key, unit in units.items() if unit},
        profiles={key: rounded(profile) for key, profile in profiles.items()},
        pdfs={name: _histogram(grid, name, f[name]) for name in names if not rough},
        spectra=_spectra(fitted, names, next(axis for axis in spatial(axes) if axis != height_axis), rough),
    ).updated(**{key: averaged[key].to_user_units(mean) for key, mean in means.items()})
    if not temperature:
        return statistics

    plates = _plates(fitted, temperature, plate_axis) if plate_axis else None
    if plate_axis and plates:
        nusselt = _nusselt_numbers(fitted, flow, temperature, plate_axis, plates, means)
        numbers = list(nusselt.to_dict().values())
        statistics = statistics.updated(Nu=nusselt, Nu_disagreement_pct=100 * np.ptp(numbers) / abs(np.mean(numbers)))
    if fitted.units.real_fluid:
        cold, hot = sorted(plate.temperature for plate in plates) if plates else grid.extremes(f[temperature.name])
        viscosity, diffusivity, buoyancy = (
            coefficient.at(fitted.parameters)
            for coefficient in (flow.viscosity, temperature.diffusivity, temperature.buoyancy)
        )
        statistics = statistics.updated(
            Ra=buoyancy * (hot - cold) * height**3 / (viscosity * diffusivity),
            Pr=viscosity / diffusivity,
            boussinesq=_boussinesq_check(fitted, temperature, cold, hot),
        )
    return statistics


def rounded(values: np.ndarray, digits: int = 7) -> list[float]:
    """An array as a flat list with few digits, which keeps the summary's file small."""
    return [float(f"{value:.{digits}g}") for value in np.nan_to_num(np.ravel(values))]


def _field_profiles(grid: Quadrature, f: Fields, names: Sequence[str], axis: str) -> dict[str, np.ndarray]:
    """The places along an axis, and there each field's mean and RMS fluctuation, in the user's units."""
    units = grid.fitted.units
    profiles = {axis: units.from_model(axis, grid.coordinates[axis])}
    for name in names:
        mean = grid.profile(f[name], axis)
        fluctuation = np.sqrt(grid.profile((f[name] - mean) ** 2, axis))
        profiles[f"{name}_mean"] = units.from_model(name, mean)
        profiles[f"{name}_rms"] = units.from_model(name, fluctuation, difference=True)
    return profiles


def _histogram(grid: Quadrature, name: str, values: np.ndarray) -> Histogram:
    weights, values = grid.weights.ravel()[::HISTOGRAM_STRIDE], values.ravel()[::HISTOGRAM_STRIDE]
    fluid = weights > 0
    values = grid.fitted.units.from_model(name, values[fluid])
    density, edges = np.histogram(values, HISTOGRAM_BINS, density=True, weights=weights[fluid])
    return Histogram(value=rounded((edges[1:] + edges[:-1]) / 2), density=rounded(density))


def _plate_axis(fitted: FittedModel, flow: Flow) -> str | None:
    """An axis at both of whose ends a wall gives the temperature. The upright one is preferred."""
    if not flow.temperature:
        return None
    walls = fitted.case["boundary"]
    for axis in (flow.up, *SPACE):
        if all(flow.temperature.name in walls.get(f"{axis}_{side}", {}) for side in ("min", "max")):
            return axis
    return None


def _plates(fitted: FittedModel, temperature: Scalar, axis: str) -> tuple[Plate, Plate] | None:
    """The walls at the low and the high end of an axis, or None if they are about equally warm."""
    name = temperature.name

    def plate_at(end: float) -> Plate:
        wall = Quadrature(fitted, {axis: np.array([end])})
        f = wall.fields([name], gradients=True)
        return Plate(wall.mean(f[name]), wall.mean(f.d(name, axis)))

    low, high = plate_at(-1.0), plate_at(1.0)
    least_difference = LEAST_PLATE_DIFFERENCE * fitted.normalization.scales[name].size
    return (low, high) if abs(high.temperature - low.temperature) > least_difference else None


def _nusselt_numbers(
    fitted: FittedModel,
    flow: Flow,
    temperature: Scalar,
    axis: str,
    plates: tuple[Plate, Plate],
    means: Mapping[str, float],
) -> NusseltNumbers:
    """The Nusselt number by each method that applies.

    `plates` are those at the low and the high end of `axis`, and `means` holds the mean heat flux and dissipations in
    the model's units. With the diffusivity kappa, and the gradient G that conduction alone would give:

        at a plate            Nu = mean(dT/dz) / G
        in the volume         Nu = -mean(heat flux) / (kappa G)
        thermal dissipation   Nu = mean(thermal dissipation) / (kappa G^2)
        kinetic dissipation   Nu = 1 + mean(dissipation) / (buoyancy kappa |G|)

    The last two are the exact balances of a statistically steady cell with plain plates.
    """
    kappa, buoyancy = temperature.diffusivity.at(fitted.parameters), temperature.buoyancy.at(fitted.parameters)
    low, high = plates
    gradient = (high.temperature - low.temperature) / (2 * fitted.normalization.axis(axis).half_width)
    cold, hot = sorted(plates)
    nusselt = NusseltNumbers(
        hot_plate=hot.gradient / gradient,
        cold_plate=cold.gradient / gradient,
        volume=-means["heat_flux"] / (kappa * gradient),
    )
    # A hollow solid is a container around the fluid, and no obstacle within it.
    has_obstacles = not all(shape.hollow for shape in fitted.solids)
    if has_obstacles:
        return nusselt
    nusselt = nusselt.updated(thermal_dissipation=means["thermal_dissipation"] / (kappa * gradient**2))
    # This holds only if gravity lies exactly along the axis, and the temperature falls upwards.
    heated_from_below = flow.up_vector.get(axis, 0.0) * np.sign(gradient) == -1
    if heated_from_below:
        nusselt = nusselt.updated(kinetic_dissipation=1 + means["dissipation"] / (buoyancy * kappa * abs(gradient)))
    return nusselt


def _boussinesq_check(fitted: FittedModel, temperature: Scalar, cold: float, hot: float) -> BoussinesqCheck:
    """Whether the fluid's properties vary little enough between two temperatures for the Boussinesq approximation.

    The relative change of density is expansion * (hot - cold), where expansion = buoyancy / gravity. For a named
    fluid, its other properties at both temperatures are also compared with those at the reference temperature.
    """
    fluid = fitted.case["fluid"]
    changes = {"density": temperature.buoyancy.at(fitted.parameters) / fluid["gravity"] * (hot - cold)}
    if "name" in fluid:
        reference, *extremes = (
            fluids.properties(fluid["name"], float(np.clip(celsius, *fluids.RANGES[fluid["name"]])))
            for celsius in (temperature.reference, cold, hot)
        )
        for key in ("viscosity", "diffusivity", "expansion"):
            changes[key] = max(abs(extreme[key] / reference[key] - 1) for extreme in extremes)
    return BoussinesqCheck(
        holds=bool(changes["density"] <= LARGEST_DENSITY_CHANGE and max(changes.values()) <= LARGEST_PROPERTY_CHANGE),
        change_pct={key: round(100 * change, 3) for key, change in changes.items()},
    )


def _spectra(fitted: FittedModel, names: Sequence[str], along: str, rough: bool) -> dict[str, str | list[float]]:
    """Each field's variance per unit of wavenumber along one axis, averaged over the lines that cross no solid."""
    normalization, units = fitted.normalization, fitted.units
    axis, index = normalization.axis(along), normalization.axis_names.index(along)
    nodes = {
        name: cell_midpoints(SPECTRUM_LINES // ROUGH_FACTOR if rough else SPECTRUM_LINES)
        for name in normalization.axis_names
    }
    grid = Quadrature(fitted, nodes | {along: cell_midpoints(SPECTRUM_NODES)})
    spectra: dict[str, str | list[float]] = {"axis": along}
    all_fluid = np.moveaxis(grid.weights > 0, index, -1).all(-1)
    if not all_fluid.any():
        return spectra
    f = grid.fields(names)
    nodes_per_length = SPECTRUM_NODES / units.from_model(along, 2 * axis.half_width, difference=True)
    for name in names:
        lines = units.from_model(name, np.moveaxis(f[name], index, -1)[all_fluid], difference=True)
        wavenumbers, power = periodogram(lines, nodes_per_length, "boxcar" if axis.periodic else "hann")
        # The first entry, at wavenumber zero, is left out.
        spectra |= {"wavenumber": rounded(wavenumbers[1:]), name: rounded(power.mean(0)[1:])}
    return spectra
