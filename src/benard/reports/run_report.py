"""The report of a run: which sections it has, and what they show."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from benard.diagnostics import metrics
from benard.diagnostics.quantities import quantities
from benard.io.files import Sources
from benard.io.storage import write_text
from benard.models.fitted import FittedModel
from benard.physics.fields import PRESSURE, SPACE, TIME, spatial
from benard.physics.pressure import DYNAMIC
from benard.reports import figures, profiles, statistics
from benard.reports.page import Section, render
from benard.runs.comparison import Comparison, compare
from benard.runs.folder import CASE, DIAGNOSTICS, HISTORY, REPORT
from benard.runs.prediction import evaluate_at
from benard.runs.queries import grid_query
from benard.runs.run import Run

SLICE_POINTS = 161
"""The number of points along each side of the slice that shows the fields."""

WALL_DISTANCES = np.geomspace(1e-10, 0.5, 300)
"""Distances from a wall, in lengths of the box. They resolve the thinnest layer that a model can hold."""

PARAMETER_VALUES = 5
"""The number of curves in a panel that varies a parameter."""


def write_report(run: Run, truth: Sources | None) -> Path:
    """Write the run's report.html, with a comparison if a reference is given, and return its path."""
    comparison = None if truth is None else compare(run.fitted, truth)
    case, summary = run.text(CASE), run.summary
    plane = _middle_slice(run.fitted)

    sections = [_fields_section(plane)]
    if "profiles" in summary:
        sections += statistics.sections(summary)
    if "estimated_largest_error" in summary:
        sections += _solution_sections(run.fitted, run.diagnostics)
    elif run.has(DIAGNOSTICS):
        sections += _flow_sections(run.diagnostics, plane)
    if run.has(HISTORY):
        sections += _history_sections(run.history, is_tiled=summary.get("tiles", 1) > 1)
    if comparison:
        sections += _comparison_sections(comparison, plane)

    scores = metrics.score_table(*comparison) if comparison else None
    page = render("report.html", sections, title=run.path.resolve().name, summary=summary, case=case, scores=scores)
    write_text(run.path / REPORT, page)
    return run.path / REPORT


def _sample(fitted: FittedModel, unit_lines: Mapping[str, np.ndarray], derived: Sequence[str] = ()) -> xr.Dataset:
    """The fields and some derived quantities on the grid of these lines, which run from -1 to 1 across the box."""
    names = [*fitted.normalization.fields, *derived]
    grid = evaluate_at(
        fitted, grid_query(fitted, unit_lines), names, extrapolate=False, with_std=bool(fitted.other_members)
    )
    return grid.transpose(*unit_lines)


def _middle_slice(fitted: FittedModel) -> xr.Dataset:
    """The fields on an upright slice through the middle of the box. With one axis of space, the other is time."""
    coordinates = [axis.name for axis in fitted.normalization.axes if not axis.parameter]
    up = fitted.up or coordinates[-1]
    # Time is sorted last, so that it is chosen only if there is no other axis of space.
    others = sorted((name for name in coordinates if name != up), key=lambda name: name == TIME)
    slice_axes = [*others[:1], up]
    normal_vorticity = [f"vorticity_{axis}" for axis in SPACE if axis not in slice_axes]
    available = quantities(fitted)
    derived = [name for name in (*normal_vorticity, "Q", "dissipation", f"heat_flux_{up}") if name in available]
    plane = _sample(fitted, dict.fromkeys(slice_axes, np.linspace(-1, 1, SLICE_POINTS)), derived)
    if fitted.up and PRESSURE in plane:
        dynamic_pressure = metrics.with_dynamic_pressure(plane, plane, up)[DYNAMIC]
        plane = plane.assign({PRESSURE: dynamic_pressure}).rename({PRESSURE: DYNAMIC})
    return plane


def _slice_axes(plane: xr.Dataset) -> tuple[Hashable, ...]:
    return next(iter(plane.values())).dims


def _position_text(plane: xr.Dataset) -> str:
    """Where a slice lies, such as "At t = 1, y = 0.5."."""
    fixed = [f"{name} = {float(value):.6g}" for name, value in plane.coords.items() if value.ndim == 0]
    return f"At {', '.join(fixed)}." if fixed else ""


def _fields_section(plane: xr.Dataset) -> Section:
    text = _position_text(plane)
    if DYNAMIC in plane:
        text += " The dynamic pressure is p without its hydrostatic slope."
    return "Fields", text, figures.maps([{str(name): array for name, array in plane.items()}])


def _flow_sections(diagnostics: xr.Dataset, plane: xr.Dataset) -> Iterator[Section]:
    """Maps of each field's uncertainty and of each equation's residual."""
    slice_axes = _slice_axes(plane)
    views = [slice_axes]
    if TIME in diagnostics.dims and TIME not in slice_axes:
        views.append((TIME, slice_axes[-1]))
    if any(str(name).startswith("uncertainty_") for name in diagnostics):
        yield (
            "Where the data say little",
            "Each field's estimated error, in % of its standard deviation. The maps show the RMS over the other axes. "
            "More data in the bright parts would help most.",
            figures.maps([_rms_maps(diagnostics, "uncertainty_", view) for view in views], signed=False),
        )
    yield (
        "Residuals",
        "Each equation's residual, in % of the size of its terms. The maps show the RMS over the other axes.",
        figures.maps([_rms_maps(diagnostics, "residual_", slice_axes)], signed=False),
    )


def _rms_maps(diagnostics: xr.Dataset, prefix: str, dims: tuple[Hashable, ...]) -> dict[str, xr.DataArray]:
    """Each variable whose name has this prefix, as its RMS over all dimensions but `dims`."""
    maps = {}
    for name, array in diagnostics.items():
        if str(name).startswith(prefix):
            mean_square = (array**2).mean([dim for dim in array.dims if dim not in dims])
            maps[str(name).removeprefix(prefix)] = mean_square.transpose(*dims) ** 0.5
    return maps


def _solution_sections(fitted: FittedModel, diagnostics: xr.Dataset) -> Iterator[Section]:
    """The profiles, boundary layers and residuals of a solved equation."""
    normalization = fitted.normalization
    parameters = [name for name in normalization.axis_names if name not in SPACE]
    # Each sweep varies one parameter, or time. With neither, a single empty sweep gives one curve.
    sweeps = [{name: np.linspace(-1, 1, PARAMETER_VALUES)} for name in parameters] or [{}]
    # Places in the unit box, from -1 to 1: graded toward the upper wall, and then toward both and even between.
    near_max = 1 - 2 * WALL_DISTANCES
    across = np.unique(np.r_[-near_max, near_max, np.linspace(-1, 1, 801)])
    text = "Every other axis and parameter is at the middle of its range."

    curves = {}
    for axis in spatial(normalization.axis_names):
        for sweep in sweeps:
            legend = "".join(f", by {name}" for name in sweep)
            for field, array in _sample(fitted, sweep | {axis: across}).items():
                curves[f"{field} along {axis}{legend}"] = array
    yield "Profiles", text, profiles.profiles(curves)

    layers = {}
    for face in fitted.case["boundary"]:
        axis = face[0]  # A face has a name such as "x_min".
        line = _sample(fitted, sweeps[-1] | {axis: near_max if face.endswith("max") else -near_max})
        distance = 2 * normalization.axis(axis).half_width * WALL_DISTANCES
        for field, array in line.assign_coords({axis: distance}).rename({axis: "distance"}).items():
            layers[f"{field} beside {face}"] = array
    if layers:
        yield "Layers", text, profiles.profiles(layers, logarithmic=True)

    yield (
        "Residual along each axis and parameter",
        "At points that the fit did not use, which are densest in the layers. The residual is scaled so that it "
        "reads as a relative error of the solution.",
        profiles.residuals(diagnostics, {axis.name: axis.log for axis in normalization.axes}),
    )


def _history_sections(history: pd.DataFrame, is_tiled: bool) -> Iterator[Section]:
    text = "The validation points are not fitted: they are held-out observations, and separate points for equations."
    if is_tiled:
        text += " These curves are of the tile with the largest estimated error."
    yield "Loss terms", text, figures.losses(history)
    if history.columns.str.startswith("gradient_").any():
        yield "Gradients", "A term far below the others hardly affects the fit.", figures.gradients(history)


def _comparison_sections(comparison: Comparison, plane: xr.Dataset) -> Iterator[Section]:
    prediction, reference = (side[[name for name in plane if name in side]] for side in comparison)
    if set(plane.coords) <= set(reference.indexes):  # Only a grid has a slice to show.
        model_slice, true_slice = _nearest_slice(prediction, plane), _nearest_slice(reference, plane)
        sides = {"reference": true_slice, "model": model_slice, "error": model_slice - true_slice}
        rows = [{f"{name}, {label}": array for name, array in side.items()} for label, side in sides.items()]
        yield "Model and reference", _position_text(true_slice), figures.maps(rows)
    yield "Model against reference", "Brighter cells hold more points.", figures.scatter(prediction, reference)
    text = "The pressure's mean at each time is subtracted." if PRESSURE in reference else ""
    yield "Distributions", text, figures.distributions(prediction, reference)
    if TIME in plane.coords and reference[TIME].size > 1:
        yield "Error over time", "", figures.errors_over_time(prediction, reference)


def _nearest_slice(grid: xr.Dataset, plane: xr.Dataset) -> xr.Dataset:
    """The slice of a grid that lies nearest to `plane`, with its axes in the same order, and ascending."""
    indices = {}
    for name, position in plane.coords.items():
        if position.ndim == 0:
            indices[name] = int(abs(grid[name] - float(position)).values.argmin())
    return grid.isel(indices).transpose(*_slice_axes(plane)).sortby(list(_slice_axes(plane)))
