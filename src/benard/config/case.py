"""The case file: equation, domain, walls and training settings, checked strictly."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import pydantic
from pydantic import Field, Tag

from benard.config.training import PaddingTable, TrainingTable
from benard.config.values import (
    Coefficient,
    Count,
    ExtensibleTable,
    Interval,
    Measure,
    NonNegative,
    Number,
    Parameter,
    Positive,
    PositiveOrUnknown,
    PositiveUnknownOrRange,
    Property,
    Table,
    Vector,
    either,
)
from benard.errors import InputError, suggestion
from benard.observations.operators import OPERATORS
from benard.physics.fields import COORDINATES, SPACE, VARIABLES
from benard.physics.forces import FORCES

SIDE = "side"
"""The name under [boundary] of a cylinder's curved wall."""

FACES = (*(f"{axis}_{side}" for axis in SPACE for side in ("min", "max")), SIDE)
TRANSPORT = "reaction-advection-diffusion"
COEFFICIENTS = ("k", "a", "sigma", "f")
"""The keys under [equation] that only the equation `TRANSPORT` takes."""

NEEDED_KEYS = {"boussinesq": ("Ra", "Pr", "scaling"), "navier-stokes": ("viscosity",), TRANSPORT: (), "custom": ()}
"""For each equation, the keys under [equation] that give the numbers of its flow."""

FLOWS = ("boussinesq", "navier-stokes")
FLOW_KEYS = tuple(key for keys in NEEDED_KEYS.values() for key in keys)
LARGEST_FILE = 1_000_000
"""The size in bytes above which a file is refused as a case."""


CaseSource = str | Path | Mapping[str, Any] | None
"""A case as a user gives it: a TOML file, its tables as a dictionary, or nothing."""

Span = tuple[Measure, Measure]
Direction = Annotated[
    Annotated[Literal["x", "y", "z", "-x", "-y", "-z"], Tag("<text>")] | Annotated[list[Number], Tag("<list>")],
    either("an axis, such as 'z' or '-y', or a list of components"),
]


class EquationTable(ExtensibleTable):
    """The governing equation and its numbers. For a real fluid, the numbers follow from [fluid] instead."""

    registry: ClassVar = FORCES

    name: Literal["boussinesq", "navier-stokes", "reaction-advection-diffusion", "custom"] = "boussinesq"
    """The equation: `boussinesq` for a buoyant flow, which is the default; `navier-stokes` for a flow without
    temperature; `reaction-advection-diffusion` for ∂u/∂t + ∇·(-k∇u + a u) + sigma u = f; or `custom` for equations of
    your own alone."""
    Ra: PositiveUnknownOrRange | None = None
    """The Rayleigh number, for `boussinesq` with dimensionless data. It is a number, a `{ guess = ... }` that is
    fitted, or a `{ range = [low, high] }` over data at several Ra. The default is the data's attribute `Ra`."""
    Pr: PositiveOrUnknown | None = None
    """The Prandtl number, for `boussinesq` with dimensionless data. It is a number, or a `{ guess = ... }` that is
    fitted. The default is the data's attribute `Pr`."""
    scaling: Literal["thermal", "freefall"] | None = None
    """The velocity unit of dimensionless `boussinesq` data: √(gβΔT H) for `freefall`, and κ√Ra / H for `thermal`.
    Lengths are in the cell's height H, and temperatures in the plates' difference ΔT. The default is the data's
    attribute `scaling`; it is never guessed."""
    viscosity: PositiveOrUnknown | None = None
    """The kinematic viscosity in the data's units, or 1/Re, for `navier-stokes`. It is a number, or a `{ guess = ... }`
    that is fitted. The default is the data's attribute `viscosity`."""
    steady: bool = False
    """Whether the flow is steady, so that the data need no times. The default is `false`."""
    dimensions: Literal[1, 2, 3] | None = None
    """The number of dimensions of space. `2` says that data on one plane are a 2D flow. So does a [domain] with
    just their two axes. Without either, such data are refused, as they may be a slice of a 3D flow."""
    up: Direction | None = None
    """The direction against gravity: an axis such as `"z"` or `"-y"`, or a list of components. By default it is what
    the files state, or else the last of the axes x, y and z."""
    k: Coefficient | None = None
    """The diffusivity in `reaction-advection-diffusion`, which requires it. It is a number, an expression, or a `{
    range = [low, high] }`. It must be positive."""
    a: Vector | None = None
    """The advecting velocity in `reaction-advection-diffusion`. In 2D it is a list with one component for each axis. A
    component is a number, an expression, or a `{ range = [low, high] }`. The default is 0."""
    sigma: Coefficient | None = None
    """The reaction rate in `reaction-advection-diffusion`. It is a number, an expression, or a `{ range = [low, high]
    }`. The default is 0."""
    f: Coefficient | None = None
    """The source in `reaction-advection-diffusion`. It is a number, an expression, or a `{ range = [low, high] }`. The
    default is 0."""


class FluidTable(Table):
    """The properties of a real fluid. With this table, the data and the case must state their units."""

    name: Literal["water", "air"] | None = None
    """The fluid: `water` (0 to 100 °C) or `air` (-80 to 500 °C), at one atmosphere. It gives all properties, and any
    other key replaces one of them. By default no fluid is assumed."""
    reference_temperature: Measure | None = None
    """The temperature at which the properties are taken and the buoyancy is zero, such as `"20 degC"`. By default it is
    midway between the walls' temperatures, or else the data's."""
    viscosity: Property | None = None
    """The kinematic viscosity, such as `"1e-6 m^2/s"`, or the dynamic one if the density is known. A `{ guess = ... }`
    is fitted. The default is the named fluid's."""
    diffusivity: Property | None = None
    """The thermal diffusivity, such as `"0.14 mm^2/s"`. A `{ guess = ... }` is fitted. The default is the named
    fluid's."""
    expansion: Property | None = None
    """The coefficient of thermal expansion, such as `"2e-4 1/K"`. A `{ guess = ... }` is fitted. The default is the
    named fluid's."""
    density: Measure | None = None
    """The density, such as `"998 kg/m^3"`. The default is the named fluid's. If it is unknown, p is pressure over
    density."""
    conductivity: Measure | None = None
    """The thermal conductivity, such as `"0.6 W/m/K"`. The default is the named fluid's. If it is unknown, heat fluxes
    are in K m/s."""
    gravity: Measure | None = None
    """The acceleration of gravity. By default it is what the files state, or else `"9.81 m/s^2"`. Its direction is set
    by `up` under [equation]."""


class DataTable(ExtensibleTable):
    """What the data files themselves do not say. A run remembers it for the files that `predict` and `score` read."""

    registry: ClassVar = OPERATORS

    names: dict[str, str] = {}
    """Which column or variable holds which coordinate or field, such as `{ u = "Speed1" }`. The key `velocity` names a
    vector. By default, the usual spellings are recognised."""
    units: dict[str, str] = {}
    """Units by name, such as `{ T = "degC" }`, or for all of `time`, `length`, `velocity`, `pressure` or `temperature`.
    A unit is for the files that state none. If all state one, it replaces theirs, and the numbers stay as they are. By
    default, units come from the files."""
    frame_interval: Measure | None = None
    """The time between files or frames that have no times, such as `"0.1 s"`. A rate such as `"15 Hz"` will do, and for
    dimensionless data a number. There is no default."""
    pixel_size: str | None = None
    """The size of a pixel, such as `"0.02 mm"`, for lengths that are in pixels. There is no default."""
    pulse_interval: str | None = None
    """The time between the two exposures of PIV, such as `"2 ms"`, for vectors that are displacements. By default it is
    what the file states, as TSI's files do."""
    at: Literal["points", "cells"] | None = None
    """Whether VTK and OpenFOAM files are read at their `points` or at the centres of their `cells`. By default, a VTK
    file is read at its points if it has data there, and an OpenFOAM case at its cells."""
    trajectory: Count | None = None
    """Which simulation to read from a file of The Well, counted from 1. The default is the first."""
    encoding: str | None = None
    """The encoding of text files, such as `cp1252`. The default is UTF-8; it is never guessed."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of tables, for those that are ambiguous or have thousands separators. By default it follows from
    the table."""
    noise: dict[str, Measure] | None = None
    """The standard deviation of the noise in each observed field, such as `{ velocity = "0.1 mm/s", T = "0.02 K" }`, or
    without [fluid] as numbers in the data's units. The key `velocity` stands for all components. A file's own column,
    such as `u_std`, comes first. By default, the fit estimates the noise."""
    wrong_units: list[str] | None = None
    """The units in the files that `units` replaces, such as `["x [m]"]`. An empty list replaces none. By default, a
    unit is replaced only if all files state one for that key."""

    @pydantic.field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            "".encode(encoding or "utf-8")
        except (LookupError, ValueError) as error:
            raise ValueError(f"'{encoding}' is not a text encoding. Give one such as cp1252 or utf-16.") from error
        return encoding

    @pydantic.field_validator("units")
    @classmethod
    def _known_kinds(cls, units: dict[str, str]) -> dict[str, str]:
        quantities = dict.fromkeys(variable.quantity for variable in VARIABLES.values())
        known = (*quantities, *VARIABLES)
        for key in units:
            if key not in known:
                raise ValueError(f"unknown key '{key}'. {suggestion(key, known)}")
        return units


class ShapeTable(Table):
    """A block, disc, cylinder or sphere: what lies within all of the ranges, and within `radius` of `centre`."""

    x: Span | None = None
    """The shape's range `[low, high]` along x, in the domain's units. By default, x does not limit it."""
    y: Span | None = None
    """The shape's range `[low, high]` along y, in the domain's units. By default, y does not limit it."""
    z: Span | None = None
    """The shape's range `[low, high]` along z, in the domain's units. By default, z does not limit it."""
    centre: dict[Literal["x", "y", "z"], Measure] = {}
    """The centre of a round shape, such as `{ x = 0.5, y = 0.5 }`. The distance from it is measured along the named
    axes alone, so two axes in 3D make a cylinder. By default the shape is not round."""
    radius: Measure | None = None
    """The radius of a round shape, in the domain's units. It is required with `centre`."""


class SolidTable(ShapeTable):
    """An obstacle in the flow. Data inside it are ignored, and results there are NaN."""

    wall: dict[str, Any] = {}
    """The conditions on the solid's surface, written as under [boundary]. The surface is no-slip unless they give a
    velocity."""


def _holds_text(ends: Span) -> bool:
    return any(isinstance(end, str) for end in ends)


class DomainTable(Table):
    """The region of space and time. The model covers these ranges and the extent of the data."""

    t: Span | None = None
    """The range of time, `[start, end]`, in the data's units, or with [fluid] as quantities such as `"10 s"`. The
    default is the data's range."""
    x: Span | None = None
    """The range of x, `[low, high]`, in the data's units, or with [fluid] as quantities such as `"50 mm"`. Walls lie at
    its ends. The default is the data's range."""
    y: Span | None = None
    """The range of y, `[low, high]`, in the data's units, or with [fluid] as quantities such as `"50 mm"`. Walls lie at
    its ends. The default is the data's range."""
    z: Span | None = None
    """The range of z, `[low, high]`, in the data's units, or with [fluid] as quantities such as `"50 mm"`. Walls lie at
    its ends. The default is the data's range."""
    shape: Literal["box", "cylinder"] = "box"
    """The shape of the cell. The default is `box`. A `cylinder` is the upright cylinder within the box, or in 2D the
    disc, and its wall is named `side` under [boundary]."""
    periodic: tuple[Literal["x", "y", "z"], ...] = ()
    """The periodic axes, such as `["x"]`. Each needs its range, which is the period. By default there is none."""

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """The ranges that are given, by axis. Quantities with units must have been converted to numbers."""
        for name, ends in self._ranges().items():
            if _holds_text(ends):
                raise InputError(
                    f"domain.{name} holds text. Give numbers, or with `fit` add a [fluid] table for units."
                )
        return self._ranges()

    def _ranges(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in COORDINATES if getattr(self, name)}

    @pydantic.model_validator(mode="after")
    def _ordered(self) -> "DomainTable":
        """Refuse an empty range, and a periodic axis that has no range."""
        for name, (low, high) in self._ranges().items():
            if not _holds_text((low, high)) and low >= high:
                raise ValueError(f"{name} = [{low:g}, {high:g}] is empty. Put the smaller end first.")
        for name in self.periodic:
            if not getattr(self, name):
                raise ValueError(f"{name} is periodic, so it needs its period: add {name} = [start, end].")
        return self


class MultiscaleTable(Table):
    """The grid and the method of `benard multiscale`, which solves a steady equation on square cells."""

    cells: tuple[Count, Count] | None = None
    """The number of cells along x and y. With a `medium`, they are whole multiples of its own, which are the
    default."""
    medium: str | None = None
    """A NetCDF or CSV file, relative to the case, with any of `k`, `a_x`, `a_y`, `sigma` and `f` at the centres `x`,
    `y` of the cells. By default, all coefficients come from [equation]."""
    degree: Annotated[int, Field(ge=0, le=5, strict=True)] = 3
    """The polynomial degree of the flux on a face, from 0 to 5. The L2 error falls as the cell's side to the power
    `degree` + 2. The default is 3."""
    grading: Literal["walls", "all", "none"] = "walls"
    """Which faces get basis functions that resolve a thin layer across them: those that touch the `walls`, which is the
    default, `all` or `none`."""
    local: Literal["auto", "direct", "learned"] = "auto"
    """How each cell's local problems are solved: by a `direct` solver, or by a `learned` model. The default, `auto`,
    takes the learned model when more than 1,000 cells differ."""


class RegionTable(Table):
    """A rectangular part of a simulation's domain."""

    x: Interval | None = None
    """The range `[low, high]` along x, in the domain's units. The default is the whole domain."""
    y: Interval | None = None
    """The range `[low, high]` along y, in the domain's units. The default is the whole domain."""
    z: Interval | None = None
    """The range `[low, high]` along z, in the domain's units. The default is the whole domain."""


class BlockTable(RegionTable):
    """A solid block in a simulation. Its sides move to the nearest faces of the grid's cells."""

    T: Number
    """The block's dimensionless temperature. It is required."""


class BoxTable(RegionTable):
    """The part of a simulation's domain that is recorded."""

    points: tuple[Count, ...] | None = None
    """The number of points of a uniform grid along each axis, such as `[26, 26, 38]`, to which the fields are
    interpolated. By default they are recorded at the centres of the cells."""


class SimulationTable(Table):
    """The grid and the output of `benard simulate`. Times and lengths are in the units of the equation's scaling."""

    cells: tuple[Annotated[int, Field(ge=6, le=4096, strict=True)], ...]
    """The number of cells along each axis, in the order x, y, z. It is required."""
    every: Positive = 0.1
    """The time between snapshots. The default is 0.1."""
    stretch: Annotated[Number, Field(ge=0, le=3)] | None = None
    """How much the cells crowd toward walls, from 0 (uniform) to 3. By default it follows from Ra, so that the cell at
    a wall is about a fifth of the thermal boundary layer, or a tenth if a side is heated."""
    courant: Annotated[Number, Field(ge=0.001)] = 1.0
    """The time step, as a fraction of the largest stable one. The default is 1."""
    settle: NonNegative = 10.0
    """How long the flow runs on the full grid before the record begins. Until then, the grid has half the resolution.
    The default is 10."""
    initial: Measure | None = None
    """The initial temperature, as a number or an expression in the coordinates. The default is the mean of the walls'
    temperatures."""
    noise: NonNegative = 0.01
    """The size of the random perturbation of the initial temperature, as a fraction of the walls' temperature
    difference. The default is 0.01."""
    seed: Annotated[int, Field(ge=0, strict=True)] = 0
    """The seed of the random numbers. The default is 0."""
    blocks: tuple[BlockTable, ...] = ()
    """Solid blocks, such as `[{ x = [0.3, 0.4], z = [0, 0.05], T = 1 }]`. By default there is none."""
    box: BoxTable = BoxTable()
    """The part of the domain that is recorded, such as `{ x = [0.5, 0.7] }`. The default is all of it."""
    probes: tuple[tuple[Number, ...], ...] = ()
    """Points at which all fields are recorded with each snapshot, such as `[[0.5, 0.6, 0.1]]`. By default there is
    none."""
    tracers: Annotated[int, Field(ge=0, le=10_000_000, strict=True)] = 0
    """The number of particles that are released uniformly at the first snapshot, and follow the flow. The default is
    0."""


class Case(Table):
    """All that describes a problem, apart from its data. Every table is optional, and an unknown key is an error."""

    equation: EquationTable = EquationTable()
    """The governing equation and its numbers. The default is the Boussinesq equations, with the numbers in the data's
    attributes."""
    fluid: FluidTable | None = None
    """The properties of a real fluid, for data with units. Without this table, Boussinesq data must be
    dimensionless."""
    data: DataTable = DataTable()
    """What the data files do not say, such as names and units. By default, all comes from the files."""
    domain: DomainTable = DomainTable()
    """The region of space and time. The default is the extent of the data."""
    boundary: dict[str, dict[str, Any]] = {}
    """The conditions on each wall: `x_min`, `x_max`, `y_min` and so on, and a cylinder's `side`. A condition is a value
    such as `T = 1.0`, a derivative along the outward normal such as `dT_dn = 0.0`, or a `velocity`, which is
    `"no-slip"`, `"free-slip"` or a list of components. A value may be an expression, a `{ guess = ... }`, or a record
    over time, `{ file, column }`. A face that is not listed is open: nothing is assumed there."""
    solid: tuple[SolidTable, ...] | None = None
    """Obstacles in the flow, each in a [[solid]] table. By default there is none."""
    mask: tuple[ShapeTable, ...] | None = None
    """Regions in which the data are ignored while the equations still hold, such as a reflection, each in a [[mask]]
    table. By default there is none."""
    initial: dict[str, Any] | None = None
    """The initial condition of an equation that is solved over time: `u`, as a number or an expression, and also
    `du_dt` if the equation is of second order in time. There is no default."""
    parameters: dict[str, Parameter] | None = None
    """Named values that expressions and your own equations may use. Each is a number, a `{ guess = ... }` that is
    fitted, or a `{ range = [low, high] }` that becomes an input of the model. By default there is none."""
    training: TrainingTable = TrainingTable()
    """How the model is fitted. The defaults need no tuning."""
    padding: PaddingTable | None = None
    """How far beyond the data the equations are imposed. By default, a spline that infers a flow from its temperature
    is padded by 0.15 at each open face where few velocities are known. This table, even if empty, replaces that."""
    multiscale: MultiscaleTable | None = None
    """The grid and the method of `benard multiscale`, which alone reads this table."""
    simulation: SimulationTable | None = None
    """The grid and the output of `benard simulate`, which requires this table."""

    @pydantic.model_validator(mode="after")
    def _consistent(self) -> "Case":
        """Refuse the coefficients of the transport equation if the case names another equation."""
        name = self.equation.name
        for key in COEFFICIENTS:
            if name != TRANSPORT and getattr(self.equation, key) is not None:
                raise ValueError(f"the equation '{name}' takes no {key}. Remove it, or set name = '{TRANSPORT}'.")
        return self

    @pydantic.field_validator("boundary")
    @classmethod
    def _known_faces(cls, faces: dict[str, Any]) -> dict[str, Any]:
        for face in faces:
            if face not in FACES:
                raise ValueError(f"unknown key '{face}'. {suggestion(face, FACES)}")
        return faces

    def tables(self) -> dict[str, Any]:
        """The case as plain tables, without the keys that have no value."""
        return self.model_dump(mode="json", exclude_none=True)

    def updated(self, table: str, **values: Any) -> "Case":
        """A copy in which one table has new values. Values that are None change nothing."""
        given = {key: value for key, value in values.items() if value is not None}
        if not given:
            return self
        tables = self.tables()
        return load_case(tables | {table: tables.get(table, {}) | given})


def case_folder(source: CaseSource) -> Path:
    """The folder that paths within a case count from."""
    return Path(source).parent if isinstance(source, str | Path) else Path()


def load_case(source: str | Path | Mapping[str, Any] | Case | None) -> Case:
    """A case from a TOML file, or from the same tables as a dictionary."""
    label = "The case"
    if isinstance(source, str | Path):
        label, source = str(source), _read_toml(source)
    try:
        return Case.model_validate(source or {})
    except pydantic.ValidationError as error:
        raise InputError(f"{label}, {_describe_first_fault(error)}") from error


def _read_toml(path: str | Path) -> dict[str, Any]:
    try:
        if Path(path).stat().st_size > LARGEST_FILE:
            raise InputError(f"{path} is over {LARGEST_FILE:,} bytes, too large for a case. Is it a data file?")
        tables = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the case file {path}: {error.strerror}.") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}") from error
    if not tables:
        raise InputError(f"The case file {path} is empty. Fill it in, or leave out --case.")
    return tables


def _describe_first_fault(error: pydantic.ValidationError) -> str:
    """The key at fault and the cause. The tags of unions, such as <number>, are no part of the key."""
    fault = error.errors()[0]
    key = ".".join(str(part) for part in fault["loc"] if not str(part).startswith("<")) or "top level"
    if fault["type"] == "missing":
        return f"{key}: this key is missing. Add it."
    if fault["type"] == "value_error":
        return f"{key}: {fault['ctx']['error']}"
    return f"{key}: {fault['msg']}, not {fault['input']!r}."
