"""A run on an even grid of its own: as NetCDF, CSV or a ParaView series, or as the animation of a slice."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from benard.diagnostics.quantities import quantities
from benard.errors import InputError, suggestion
from benard.io import outputs
from benard.memory import require_memory
from benard.models.fitted import FittedModel
from benard.physics.fields import FIELDS, TIME, VELOCITY, spatial
from benard.reports.animation import ANIMATION_SUFFIX, PANELS_PER_ROW, animate
from benard.runs.prediction import evaluate_at
from benard.runs.queries import grid_query
from benard.units import DEVIATION

POINTS_IN_3D = 64
POINTS_IN_2D = 192
"""The default numbers of points along the longest side."""

MOST_POINTS = 100_000
"""The most points of an export along one axis, time included."""

MOST_FRAMES = 2000
BYTES_PER_PANEL_ROW = 1e6
"""The memory for one row of panels in one frame. An animation holds all of its frames in memory."""


def export_grid(
    fitted: FittedModel,
    out: Path,
    fields: Sequence[str] | None,
    points: int | None,
    times: int,
    at: Mapping[str, float],
    std: bool = False,
) -> xr.Dataset:
    """Evaluate a model on an even grid, and write that to `out`. `benard.export` describes the options."""
    axes = fitted.normalization.axis_names
    for name in at:
        if name not in axes:
            raise InputError(f"The model has no axis '{name}'. {suggestion(name, axes)}")
    space = [name for name in spatial(axes) if name not in at]
    has_time = TIME in axes and TIME not in at
    is_animation = out.suffix.lower() == ANIMATION_SUFFIX
    if is_animation:
        if len(space) < 2 or not has_time or times > MOST_FRAMES:
            raise InputError(f"An animation needs an unsteady run, two free axes, and at most {MOST_FRAMES:,} times.")
        space = _upright_slice(space, fitted.up)
    if points is None:
        points = POINTS_IN_3D if len(space) > 2 else POINTS_IN_2D
    if not (2 <= points <= MOST_POINTS and 2 <= times <= MOST_POINTS):
        raise InputError(f"Give --points and --times from 2 to {MOST_POINTS:,}.")

    counts = {TIME: times} if has_time else {}
    counts |= _point_counts(fitted, space, points)
    query = grid_query(fitted, {name: np.linspace(-1, 1, count) for name, count in counts.items()})
    query = query.assign_coords({name: query[name].copy(data=value) for name, value in at.items()})
    default_names = _animated_names(fitted, space) if is_animation else _exported_names(fitted)
    names = list(dict.fromkeys(fields or default_names))
    shown = [*names, *(name + DEVIATION for name in names if std)]
    if is_animation:
        needed = BYTES_PER_PANEL_ROW * math.ceil(len(shown) / PANELS_PER_ROW) * times
        require_memory(needed, f"An animation of {times:,} times", "Ask for fewer times or fields")

    grid = evaluate_at(fitted, query, names, False, std or bool(fitted.other_members), out).transpose(*counts)
    if is_animation:
        animate(grid[shown].transpose(TIME, *space), out)
    else:
        outputs.write(grid, out)
    return grid


def _upright_slice(space: list[str], up: str | None) -> list[str]:
    """The horizontal and the vertical axis of an animation. The vertical one is `up`, where that is free."""
    vertical = up if up and up in space else space[-1]
    horizontal = next(name for name in space if name != vertical)
    return [horizontal, vertical]


def _point_counts(fitted: FittedModel, space: list[str], points: int) -> dict[str, int]:
    """The points along each axis for an equal spacing. The last axis comes first, as ParaView expects it."""
    lengths = {name: fitted.normalization.axis(name).half_width for name in reversed(space)}
    return {name: max(round(points * length / max(lengths.values())), 2) for name, length in lengths.items()}


def _exported_names(fitted: FittedModel) -> list[str]:
    derived = [name for name in quantities(fitted) if name.startswith(("vorticity", "heat_flux", "Q", "dissipation"))]
    return [*fitted.normalization.fields, *derived]


def _animated_names(fitted: FittedModel, space: list[str]) -> list[str]:
    """The scalar fields of a flow and the vorticity normal to the slice, or else all of the model's fields."""
    fields = list(fitted.normalization.fields)
    scalars = [name for name in fields if name in FIELDS and name not in VELOCITY.values()]
    vorticity = [name for name in quantities(fitted) if name.startswith("vorticity") and name[-1] not in space]
    return [*scalars, *vorticity] or fields
