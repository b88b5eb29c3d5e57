"""A simulation's heat flows, and what they say of its balance and its resolution."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
import xarray as xr

from benard.dns.cell import Cell, heated_axes
from benard.dns.scheme import Scheme, State
from benard.physics.fields import TEMPERATURE, TIME, VELOCITY
from benard.physics.record import Array

FEWEST_IN_LAYER = 4
"""The cells that a thermal boundary layer needs for its heat flow to be accurate."""

WIDEST_CELL = math.pi
"""The widest cell that resolves a flow, in Kolmogorov or Batchelor lengths, whichever is smaller (Grötzbach 1983)."""

LARGEST_IMBALANCE = 0.01
"""The scheme conserves heat, so a larger error in the balance means that the record misses what happens in time."""

LARGEST_DRIFT = 0.05
"""A flow counts as settled while the fluid stores less than this fraction of the heat that passes through it."""

LEAST_DISSIPATION = 1e-30
"""Keeps the smallest scale of a fluid at rest finite."""


def _height_and_area(cell: Cell) -> tuple[float, float]:
    """The distance across which the cell is heated, and the area that the heat crosses."""
    heated = heated_axes(cell.walls)
    name = cell.flow.up if cell.flow.up in heated else min(heated)
    height = next(line.length for line in cell.lines if line.name == name)
    return height, math.prod(line.length for line in cell.lines) / height


def heat(scheme: Scheme, state: State) -> dict[str, Array]:
    """The heat flow into the fluid through each wall and from the blocks, as Nusselt numbers. `state` has ghosts.

    Their unit is what conduction alone would carry: kappa (hot - cold) area / height. The entry `heat` is the fluid's
    content, in that unit times time. `buoyancy_flux`, the mean of buoyancy * w * T, feeds the dissipation.
    """
    cell = scheme.cell

    def real_cells(array: Array, *shifts: tuple[int, int]) -> Array:
        return scheme.crop(array, 0, *shifts)

    cold, hot = cell.temperatures
    height, area = _height_and_area(cell)
    kappa, temperature = cell.diffusivity(TEMPERATURE), state[TEMPERATURE]
    conduction = kappa * (hot - cold) * area / height
    widths = [cell.along(axis, line.widths[1:-1]) for axis, line in enumerate(cell.lines)]
    volume = math.prod(widths) * np.isnan(real_cells(cell.solid))
    series = {"heat": jnp.sum(volume * (real_cells(temperature) - (cold + hot) / 2)) / conduction}
    for axis, line in enumerate(cell.lines):
        if line.periodic:
            continue
        for step, end, side in ((-1, 0, "min"), (1, -1, "max")):
            differences = volume * (real_cells(temperature, (axis, step)) - real_cells(temperature))
            # The ghost and the first cell are one width apart, and the cell's area on the wall is volume / width.
            at_wall = differences.take(end, axis).sum()
            series[f"Nu_{line.name}_{side}"] = kappa / (conduction * line.widths[0] ** 2) * at_wall
    if cell.blocks:
        # Each solid neighbour gives a cell 2 kappa volume / width^2 * (its temperature - the cell's).
        neighbours = [(axis, real_cells(cell.solid, (axis, step))) for axis in range(len(widths)) for step in (-1, 1)]
        factor = 2 * kappa / conduction * volume
        conductance = factor * sum(np.isfinite(solid) / widths[axis] ** 2 for axis, solid in neighbours)
        supply = factor * sum(np.nan_to_num(solid) / widths[axis] ** 2 for axis, solid in neighbours)
        series["Nu_blocks"] = jnp.sum(supply - conductance * real_cells(temperature))
    up, upward = [line.name for line in cell.lines].index(cell.flow.up), state[VELOCITY[cell.flow.up]]
    upward_at_centres = (real_cells(upward) + real_cells(upward, (up, -1))) / 2
    convected = upward_at_centres * (real_cells(temperature) - (cold + hot) / 2)
    return series | {"buoyancy_flux": cell.buoyancy * jnp.sum(volume * convected) / volume.sum()}


def checks(cell: Cell, series: xr.Dataset) -> dict[str, Any]:
    """Figures of the balance and the resolution over the recorded time, and a warning for each check that fails.

    A thermal layer is height / (2 Nu) thick. The smallest scale is (nu min(nu, kappa)^2 / dissipation)^(1/4),
    where the mean dissipation equals the buoyancy flux.
    """
    duration = float(series[TIME][-1] - series[TIME][0])
    means = series.astype(float).integrate(TIME) / duration
    heat_flows = [float(value) for name, value in means.items() if str(name).startswith("Nu_")]
    nusselt = sum(map(abs, heat_flows)) / 2  # This is the mean of what flows in and what flows out.
    # The heat flow is taken to be at least that of conduction, so that it can serve as a divisor.
    throughput = max(nusselt, 1.0)
    storage_rate = float(series["heat"][-1] - series["heat"][0]) / duration
    imbalance = abs(sum(heat_flows) - storage_rate) / throughput

    layer = _height_and_area(cell)[0] / (2 * throughput)
    heated_lines = [line for line in cell.lines if line.name in heated_axes(cell.walls)]
    cells_in_layer = min(float(line.index(min(line.low + layer, line.high))) for line in heated_lines)

    viscosity, kappa = cell.flow.viscosity.value, cell.diffusivity(TEMPERATURE)
    dissipation = max(float(means["buoyancy_flux"]), LEAST_DISSIPATION)
    smallest_scale = (viscosity * min(viscosity, kappa) ** 2 / dissipation) ** 0.25
    widest = max(line.widths.max() for line in cell.lines) / smallest_scale

    warnings = []
    if cells_in_layer < FEWEST_IN_LAYER:
        warnings.append(
            f"A thermal boundary layer holds only {cells_in_layer:.1f} cells. Use more cells, or more stretch."
        )
    if widest > WIDEST_CELL:
        warnings.append(f"The widest cell is {widest:.1f} times the flow's smallest scale. Use more cells.")
    if imbalance > LARGEST_IMBALANCE:
        warnings.append(f"The heat balance is off by {imbalance:.1%}. Record more often, or lower courant.")
    if abs(storage_rate) > LARGEST_DRIFT * throughput:
        warnings.append(
            f"The fluid still gains or loses {abs(storage_rate) / throughput:.0%} of the heat. For means, start later."
        )
    return {
        "Nu": nusselt,
        "heat_imbalance": imbalance,
        "cells_in_layer": cells_in_layer,
        "widest_cell": float(widest),
        "warnings": "\n".join(warnings),
    }
