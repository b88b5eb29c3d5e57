"""From the arguments of `fit` to datasets and a complete case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from benard.checks.data import mistakes_in_sources, refuse_certain
from benard.config.case import FLOW_KEYS, FLOWS, NEEDED_KEYS, Case, CaseSource, DataTable, case_folder, load_case
from benard.errors import InputError
from benard.io import files, notes, series
from benard.io.arrays import netcdf
from benard.io.conventions import calibration
from benard.observations.coordinates import with_names
from benard.physics.fields import SPACE, TIME
from benard.problem.domain import reconstruction_axes
from benard.problem.model_units import in_model_units
from benard.problem.stated_noise import noise_in_model_units, with_noise
from benard.tiles.data import sample_of
from benard.units import Units, stated_unit

IN_MEMORY = 1e8
"""The most bytes of gridded data that are read before it is known whether they need tiles."""


@dataclass(frozen=True, eq=False)
class FitInput:
    """The data and the case as they were given, with the flags that set keys of the case."""

    data: Sequence[files.Source]
    case: CaseSource = None
    keys: Mapping[str, Any] = field(default_factory=dict)
    """Keys of [data] and of [equation]."""
    training: Mapping[str, Any] = field(default_factory=dict)
    """Keys of [training]."""

    @property
    def is_empty(self) -> bool:
        """Whether no data, case or flag was given."""
        flags = [*self.keys.values(), *self.training.values()]
        return not self.data and self.case is None and all(flag is None for flag in flags)

    @property
    def wall_log_paths(self) -> list[Path]:
        """The files from which walls take their values in time."""
        return [
            case_folder(self.case) / str(wall[name]["file"])
            for wall, name in _logged_conditions(load_case(self.case).tables())
        ]

    @property
    def data_paths(self) -> list[Path]:
        """The files and folders among the data, and the files that datasets among them were opened from."""
        paths = [source.encoding.get("source") if isinstance(source, xr.Dataset) else source for source in self.data]
        return [Path(path) for path in paths if isinstance(path, str | Path)]


@dataclass(frozen=True, eq=False)
class ModelInputs:
    """The case and the data in the units that the equations see, and the way back to the user's."""

    case: Case
    datasets: list[xr.Dataset]
    units: Units


def read_inputs(given: FitInput) -> tuple[Case, list[xr.Dataset]]:
    """The whole case, and the data, which stay on disk if they are large.

    Flags come first, then the case, then what the files state.
    """
    data_keys = {key: value for key, value in given.keys.items() if key in DataTable.known_keys()}
    equation_keys = {key: value for key, value in given.keys.items() if key not in data_keys}
    case = load_case(given.case).updated("data", **data_keys).updated("training", **given.training)
    case = case.updated("equation", **equation_keys)
    datasets = series.read_all(given.data, case.data, IN_MEMORY, override_units=True)
    return completed_inputs(case, datasets, case_folder(given.case), case_was_given=given.case is not None)


def completed_inputs(
    case: Case, datasets: Sequence[xr.Dataset], folder: Path, case_was_given: bool
) -> tuple[Case, list[xr.Dataset]]:
    """The case with its walls' logs from the `folder` and with what the files state, and a source for each grid."""
    case = _with_wall_logs(case, folder)
    case = case.updated("data", wrong_units=calibration.remembered(case.data, datasets).wrong_units)
    sources = [part for data in datasets for part in _split_by_grid(data, all_grids=bool(case.training.tolerance))]
    for data in sources:
        # A steady flow needs no times, so its frames need no frame rate.
        checked = data.drop_vars("frame", errors="ignore") if case.equation.steady else data
        if faults := list(files.lacks(checked)):
            raise InputError(faults[0])
    if case.equation.name in FLOWS and not case.training.tolerance:
        refuse_certain(mistakes_in_sources(sources, case.equation.steady), case.training.stop_on_mistakes)
    if not case.fluid:
        case = _with_stated_numbers(case, sources, case_was_given)
    return _with_stated_up(case, sources), sources


def in_model_inputs(case: Case, sources: Sequence[xr.Dataset]) -> ModelInputs:
    """Load the data into memory, and convert them and the case to the units that the equations see.

    The noise that the case states is added to the data.
    """
    on_disk = sum(source.nbytes for source in sources) > IN_MEMORY
    model_case, datasets, units = in_model_units(case, series.loaded(sources) if on_disk else sources)
    noise = noise_in_model_units(case, sources, units)
    return ModelInputs(model_case, [with_noise(data, noise) for data in datasets], units)


def rayleigh_numbers(data: xr.Dataset) -> list[float]:
    """The values of Ra that a source states, as a variable or as an attribute."""
    values = np.ravel(with_names(data, ["Ra"]).get("Ra", []))
    return np.unique(values[np.isfinite(values)]).astype(float).tolist() if values.dtype.kind in "fiu" else []


def stated_numbers(sources: Sequence[xr.Dataset]) -> dict[str, list[Any]]:
    """The distinct values of Ra, Pr, scaling and viscosity that the sources state."""
    values = {key: [_number_or_text(data.attrs[key]) for data in sources if key in data.attrs] for key in FLOW_KEYS}
    values["Ra"] = [number for data in sources for number in rayleigh_numbers(data)] or values["Ra"]
    return {key: list(dict.fromkeys(numbers)) for key, numbers in values.items() if numbers}


def _split_by_grid(data: xr.Dataset, all_grids: bool) -> list[xr.Dataset]:
    """Split staggered data into one dataset for each grid.

    Without `all_grids`, a staggered grid that holds no known field is left out. Only the first part keeps the reader's
    notes, so that nothing is counted twice.
    """
    first, *others = netcdf.unstaggered(data, all_grids) or [data]
    return [first, *(notes.with_notes(part, {}) for part in others)]


def _number_or_text(attribute: Any) -> Any:
    value = np.asarray(attribute).item() if np.size(attribute) == 1 else attribute
    return value if isinstance(value, int | float) else str(value)


def _with_stated_numbers(case: Case, sources: Sequence[xr.Dataset], case_was_given: bool) -> Case:
    """Fill in the equation's numbers that the case lacks from the files. Several values of Ra make it a range."""
    table, stated_values = case.equation, stated_numbers(sources)
    only_viscosity = table.viscosity or ("viscosity" in stated_values and "Ra" not in stated_values)
    if not case_was_given and table.Ra is None and only_viscosity:
        case = case.updated("equation", name="navier-stokes")
    for key in NEEDED_KEYS[case.equation.name]:
        values = stated_values.get(key)
        if getattr(table, key) is not None or not values:
            continue
        if len(values) == 1:
            case = case.updated("equation", **{key: values[0]})
        elif key == "Ra":
            case = case.updated("equation", Ra={"range": [min(values), max(values)]})
        else:
            raise InputError(f"The data files disagree about {key}: {sorted(map(str, values))}. Pass --{key}.")
    return case


def _with_stated_up(case: Case, sources: Sequence[xr.Dataset]) -> Case:
    """The direction against gravity that the files state, unless the case gives one, or has no buoyancy."""
    if case.equation.up is not None or case.equation.name != "boussinesq":
        return case
    directions = {_up_vector(data.attrs["up"]) for data in sources if "up" in data.attrs}
    if not directions:
        return case
    if len(directions) > 1:
        raise InputError("The data files disagree about the direction of up. Give it as up under [equation].")
    model_case, sample, _ = in_model_units(case, sample_of(sources))
    components = {
        axis: part for axis, part in zip(SPACE, directions.pop()) if axis in reconstruction_axes(model_case, sample)
    }
    axes_with_gravity = [axis for axis, part in components.items() if part]
    if not axes_with_gravity:
        raise InputError(
            f"The data files say that gravity points out of the flow's plane ({', '.join(components)}). "
            "If it lies within it, give its opposite as up under [equation]."
        )
    if len(axes_with_gravity) > 1:
        return case.updated("equation", up=list(components.values()))
    up_axis = axes_with_gravity[0]
    return case.updated("equation", up=up_axis if components[up_axis] > 0 else f"-{up_axis}")


def _up_vector(attribute: Any) -> tuple[float, ...]:
    """The components along x, y and z of an attribute such as "-y" or [0, 1, 0]."""
    if isinstance(attribute, str) and attribute.removeprefix("-") in SPACE:
        sign = -1.0 if attribute.startswith("-") else 1.0
        return tuple(sign if axis == attribute[-1] else 0.0 for axis in SPACE)
    vector = np.ravel(attribute)
    if vector.dtype.kind not in "fiu" or len(vector) != len(SPACE) or not np.linalg.norm(vector) > 0:
        raise InputError(f"A data file states up = {attribute!r}, which is no direction. Give up under [equation].")
    return tuple((vector / np.linalg.norm(vector)).round(9).tolist())


def _with_wall_logs(case: Case, folder: Path) -> Case:
    """The case with each wall's log file replaced by its times and values, so that the run needs no such file."""
    tables = case.tables()
    for wall, name in _logged_conditions(tables):
        wall[name] = _read_wall_log(folder / str(wall[name]["file"]), name, wall[name].get("column"), case.data)
    return load_case(tables)


def _logged_conditions(tables: Mapping[str, Any]) -> list[tuple[dict[str, Any], str]]:
    """The conditions that are given as a log file, each as the wall's own table and the field's key in it."""
    walls = [*tables["boundary"].values(), *(solid["wall"] for solid in tables.get("solid", ()))]
    return [
        (wall, name)
        for wall in walls
        for name, value in wall.items()
        if isinstance(value, Mapping) and "file" in value and set(value) <= {"file", "column"}
    ]


def _read_wall_log(path: Path, name: str, column: object, options: DataTable) -> dict[str, list[Any]]:
    """The times and values of a wall's log, as the case would state them."""
    names = {} if column is None else {name: str(column)}
    (log,) = series.read_all([path], options.model_copy(update={"names": names}))
    if not {TIME, name} <= set(log.variables) or log[name].dims != log[TIME].dims or log[TIME].ndim != 1:
        raise InputError(f"{path} needs a column of times, and one of {name}. Name that with column = ...")
    log = log[[TIME, name]].dropna(log[TIME].dims[0])

    def quantities(variable: xr.DataArray) -> list[Any]:
        return [
            f"{value!r} {stated_unit(variable)}" if stated_unit(variable) else value
            for value in variable.values.tolist()
        ]

    return {TIME: quantities(log[TIME]), "values": quantities(log[name])}
