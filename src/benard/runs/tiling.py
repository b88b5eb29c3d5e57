"""Whether a fit needs tiles, and which: because the data are large, or for a tolerance or a further window of time."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import xarray as xr

from benard.config.case import Case
from benard.errors import InputError, suggestion
from benard.io import series
from benard.io.stored.schema import Checkpoint
from benard.physics.fields import FIELDS, TIME, in_order, spatial
from benard.physics.flow import Flow
from benard.physics.record import requests_of
from benard.physics.shapes import Shape
from benard.problem.domain import build_axes, reconstruction_axes
from benard.problem.flow_from_case import flow_of, unknowns_of
from benard.problem.model_units import in_model_units
from benard.problem.solids import shape_of, solids_of
from benard.problem.stated_noise import noise_in_model_units
from benard.problem.symbols import with_constants
from benard.runs import other_variables
from benard.runs.appending import EarlierRun
from benard.runs.folder import RunFolder
from benard.runs.options import FitOptions
from benard.solvers.budget import memory_allowance
from benard.solvers.spline.tuning import TUNING
from benard.tiles import layout
from benard.tiles.data import DataOnDisk, lines_of, sample_of
from benard.tiles.layout import TileBox
from benard.units import DEVIATION, Units

logger = logging.getLogger(__name__)

BYTES_PER_GRIDDED_VALUE, BYTES_PER_SCATTERED_VALUE = 100, 400
"""What a fit needs for each value, with knots that resolve it."""

LEAST_TILE_BYTES = 2e8
"""However little memory is allowed, tiles are not made smaller than this."""

PACKED_VALUES = 4e6
"""The number of values of one field in a packed tile. Larger tiles pack hardly better, and take longer to open."""


@dataclass(frozen=True, eq=False)
class Tiling:
    """A plan for a fit in tiles. The case and the flow are in the units that the equations see."""

    data: DataOnDisk
    case: Case
    flow: Flow
    solids: tuple[Shape, ...]
    counts: dict[str, int]
    """The number of tiles along each axis."""
    fields: list[str]
    """Those that the equations read."""
    measured_fields: set[str]
    """Those of them that the data hold."""
    extra_variables: list[str]
    """Variables that no equation reads, but that span the grid, so that they can be packed too."""
    sources: Sequence[xr.Dataset]
    """The data with all their variables."""
    earlier: EarlierRun | None
    noise: dict[str, float]
    """The standard deviation that the case states for each field."""

    @property
    def up(self) -> str | None:
        """The upright axis, if the flow has buoyancy."""
        return self.flow.up if self.flow.buoyant_scalars else None

    def boxes(self, fitted: bool) -> list[TileBox]:
        """The tiles. Those that are `fitted` overlap more than those that are only packed."""
        boxes = layout.tile_boxes(self.data.axes, self.data.lines, self.counts, fitted)
        return [self.earlier.after_seam(box) for box in boxes] if self.earlier else boxes


def plan_tiles(
    folder: RunFolder,
    given_case: Case,
    sources: list[xr.Dataset],
    options: FitOptions,
    resumed: Checkpoint | None,
) -> Tiling | None:
    """The tiles that are asked for or that the data need, or None for a fit in one piece.

    `resumed` is the checkpoint or the plan of a fit that is being resumed. Such a fit keeps the tiles that it had.
    """
    training, planned_counts = given_case.training, resumed.tile_counts if resumed else {}
    asked = bool(training.tolerance or training.tiles or options.append or planned_counts)
    memory_ratio = _memory_ratio(sources, training.memory, repeatable=bool(options.steps or training.tolerance))
    obstacle = _obstacle_to_tiles(given_case, sources)
    if asked and obstacle:
        raise InputError(obstacle)
    is_network = training.model == "mlp" or training.network_only  # Its memory does not grow with the data.
    # A resumed fit without planned tiles began in one piece, and stays so.
    if not asked and (obstacle or memory_ratio <= 1 or resumed or is_network):
        return None
    if options.start:
        raise InputError("--start is for a fit in one piece, and this one is in tiles. Leave it out.")

    sources = [series.as_grid(source) for source in sources]
    sample, earlier = sample_of(sources), None
    if options.append:
        earlier = EarlierRun.of(folder, resumed.earlier if resumed else None, sources)
        case, units, sources = earlier.case, earlier.fitted.units, earlier.later_times(sources)
    else:
        case, _, units = in_model_units(given_case, sample)
    if _has_unknown_numbers(case):
        if not asked:
            return None
        raise InputError(
            "Tiles, --tolerance and --append take no unknown numbers. Fit those to a part of the data first."
        )

    axes = reconstruction_axes(case, sample)
    space = spatial(axes)
    flow = flow_of(case, space)
    assert flow
    case = case.updated("equation", dimensions=len(space))
    solids = tuple(solid.shape for solid in solids_of(case, space, flow.up).values())
    equations = [*flow.equations(space), *with_constants(options.equations, case, space)]
    fields = in_order({name for equation in equations for name, _ in requests_of(equation.residual, axes)})
    measured_fields = {name for name in fields if any(name in source for source in sources)}
    if not measured_fields:
        raise InputError(f"There are no observations: no file has any of {', '.join(fields)}.")
    if training.tolerance and not training.physics:
        fields = [name for name in fields if name in measured_fields]
    extra_variables = _extra_variables(sources, fields, axes, earlier) if training.tolerance else []

    data = _data_on_disk(case, units, sources, axes, fields, extra_variables, earlier)
    counts = _tile_counts(given_case, data, fields, bool(solids), memory_ratio, planned_counts)
    noise = noise_in_model_units(given_case, sources, units)
    return Tiling(data, case, flow, solids, counts, fields, measured_fields, extra_variables, sources, earlier, noise)


def _obstacle_to_tiles(case: Case, sources: Sequence[xr.Dataset]) -> str | None:
    """Why this fit cannot be done in tiles, and what to do about it."""
    if case.data.registered:  # A tile would take its neighbours' values, and packing the data, as point values.
        key = next(iter(case.data.registered))
        return f"Tiles, --tolerance and --append need point values. Remove them, or data.{key}."
    if not sources or case.equation.name not in ("boussinesq", "navier-stokes") or case.training.ensemble:
        return "Tiles, --tolerance and --append are for the data of a flow, with no ensemble. Leave them out."
    return None


def _memory_ratio(sources: Sequence[xr.Dataset], gigabytes: float, repeatable: bool) -> float:
    """The memory that a fit in one piece would need, divided by what it may use.

    It may use `gigabytes` at most. A `repeatable` fit also keeps within the machine's limit, whatever is free now, and
    any other fit within the memory that it can get now.
    """
    needed = 0
    for source in sources:
        bytes_per_value = BYTES_PER_SCATTERED_VALUE if "point" in source.dims else BYTES_PER_GRIDDED_VALUE
        needed += bytes_per_value * sum(source[name].size for name in FIELDS if name in source)
    return needed / max(memory_allowance(gigabytes, repeatable) - TUNING.runtime_bytes, LEAST_TILE_BYTES)


def _has_unknown_numbers(case: Case) -> bool:
    conditions = [value for wall in case.boundary.values() for value in wall.values()]
    return bool(unknowns_of(case)) or any(isinstance(value, dict) and "guess" in value for value in conditions)


def _extra_variables(
    sources: Sequence[xr.Dataset], fields: Sequence[str], axes: Sequence[str], earlier: EarlierRun | None
) -> list[str]:
    """The unread variables that can be packed. All windows of a run must hold the same ones."""
    names = other_variables.unread_names(sources, fields)
    names = [name for name in names if other_variables.spans_grid(name, sources, axes)]
    if not earlier:
        return names
    stored = earlier.fitted.normalization.fields
    if lacking := [name for name in stored if name not in fields and name not in names]:
        raise InputError(f"The run holds {lacking[0]}, and the new window does not. Give the same, or start a new run.")
    if new := [name for name in fields if name not in stored]:
        raise InputError(f"The new window holds {new[0]}, and the run does not. Give the same, or start a new run.")
    for name, unit in earlier.fitted.field_units.items():
        if other_variables.unit_of(name, sources) != unit:
            raise InputError(f"The new window gives {name} in another unit than the run. Give the same.")
    return [name for name in stored if name not in fields]


def _data_on_disk(
    case: Case,
    units: Units,
    sources: Sequence[xr.Dataset],
    axes: Sequence[str],
    fields: Sequence[str],
    extra_variables: Sequence[str],
    earlier: EarlierRun | None,
) -> DataOnDisk:
    """The variables that tiles read, after the last snapshots of any earlier run."""
    wanted = {*axes, *fields, *extra_variables, *(name + DEVIATION for name in fields), *other_variables.TRACK_LABELS}
    sources = [source.drop_vars(set(source.data_vars) - wanted) for source in sources]
    sources = [source for source in sources if set(source.data_vars) - set(axes)]
    if earlier:
        sources = [*earlier.last_snapshots(sources, [*fields, *extra_variables]), *sources]
    box = build_axes(case, axes, [lines_of(source, axes, units) for source in sources])
    masks = [shape_of(table, spatial(axes), f"Mask {number}") for number, table in enumerate(case.mask or (), 1)]
    data = DataOnDisk(sources, box, units, case.tables().get("fluid"), masks, fields)
    return replace(data, axes=earlier.same_box(box)) if earlier else data


def _tile_counts(
    case: Case,
    data: DataOnDisk,
    fields: Sequence[str],
    has_solids: bool,
    memory_ratio: float,
    planned_counts: Mapping[str, int],
) -> dict[str, int]:
    """The number of tiles along each axis: as it was planned or asked for, or else as few as the data allow."""
    axes = data.axis_names
    asked_counts = {str(name): count for name, count in (case.training.tiles or {}).items()}
    divisible = [name for name in axes if name == TIME or not has_solids]
    for name in asked_counts:
        if name not in divisible:
            why = "A cell with solids is tiled in time alone." if name in axes else suggestion(name, axes)
            raise InputError(f"There can be no tiles along {name}. {why}")

    if planned_counts:
        counts, reason = dict(planned_counts), "as planned when the fit began"
    elif asked_counts:
        counts, reason = asked_counts, "as asked for"
    elif case.training.tolerance:
        # Packing takes about half the memory of a fit.
        needed = max(memory_ratio / 2, max(map(data.value_count, fields)) / PACKED_VALUES)
        counts = layout.tile_counts(data.lines, divisible, needed, layout.MOST_PACKED_NODES)
        reason = "so that each is small enough to pack and to open quickly"
    else:
        counts = layout.tile_counts(data.lines, divisible, memory_ratio, math.inf)
        reason = f"since one piece would need {memory_ratio:.2g} times the memory that the fit may use"
    along = ", ".join(f"{counts.get(name, 1)} along {name}" for name in axes)
    logger.info("The number of tiles is %d (%s), %s.", math.prod(counts.values()), along, reason)
    return counts
