"""The case file: equation, domain, walls and training settings, checked strictly."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from pydantic import Discriminator, Field, Tag

from benard.errors import InputError, suggestion

Number = Annotated[float, Field(allow_inf_nan=False, strict=True)]
Positive = Annotated[Number, Field(gt=0)]
Interval = tuple[Number, Number]
FACES = tuple(f"{axis}_{side}" for axis in "xyz" for side in ("min", "max"))
TRANSPORT = "reaction-advection-diffusion"
COEFFICIENTS = ("k", "a", "sigma", "f")
NEEDED_KEYS = {"boussinesq": ("Ra", "Pr", "scaling"), "navier-stokes": ("viscosity",), TRANSPORT: (), "custom": ()}
FLOW_KEYS = tuple(key for keys in NEEDED_KEYS.values() for key in keys)
LARGEST_FILE = 1_000_000


class Table(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'. {suggestion(key, cls.model_fields)}")
        return given

    @pydantic.field_validator(
        *("name", "scaling", "up", "model", "activation", "scale", "local", "grading", "preset", "schedule"),
        *("initialiser", "residual_points", "incompressibility"),
        mode="before",
        check_fields=False,
    )
    @classmethod
    def _any_letter_case(cls, given: Any) -> Any:
        return given.lower() if isinstance(given, str) else given


class Range(Table):
    """The values of a parameter, which becomes an input of the model. By default, two decades make the scale `log`."""

    range: Interval
    scale: Literal["linear", "log"] | None = None

    @property
    def log(self) -> bool:
        return self.scale == "log" if self.scale else 0 < 100 * self.range[0] <= self.range[1]

    @pydantic.model_validator(mode="after")
    def _ordered(self) -> "Range":
        low, high = self.range
        if low >= high:
            raise ValueError(f"the range [{low:g}, {high:g}] is empty. Put the smaller end first, or give one number.")
        if self.log and low <= 0:
            raise ValueError(f"a range on a log scale must be positive, but it starts at {low:g}. Raise that end.")
        return self


def _form(given: Any) -> str:
    """Which member of a union a value is meant as, so that only that member's error is shown."""
    tags = {"<range>": Mapping | Range, "<list>": list | tuple, "<text>": str}
    return next((tag for tag, kind in tags.items() if isinstance(given, kind)), "<number>")  # type: ignore[arg-type]


Constant = Annotated[Number, Tag("<number>")]
Ranged = Annotated[Range, Tag("<range>")]
Formula = Annotated[str, Tag("<text>")]
Parameter = Annotated[
    Constant | Ranged,
    Discriminator(_form, custom_error_type="form", custom_error_message="Give a number or { range = [low, high] }"),
]
Coefficient = Annotated[
    Constant | Ranged | Formula,
    Discriminator(_form, custom_error_type="form", custom_error_message="Give a number, an expression or a range"),
]
Vector = Annotated[Constant | Ranged | Formula | Annotated[list[Coefficient], Tag("<list>")], Discriminator(_form)]


class EquationTable(Table):
    name: Literal["boussinesq", "navier-stokes", "reaction-advection-diffusion", "custom"] = "boussinesq"
    Ra: Positive | None = None
    Pr: Positive | None = None
    scaling: Literal["thermal", "freefall"] | None = None
    viscosity: Positive | None = None
    steady: bool = False
    dimensions: Literal[1, 2, 3] | None = None
    up: Literal["x", "y", "z"] | None = None
    k: Coefficient | None = None
    a: Vector | None = None
    sigma: Coefficient | None = None
    f: Coefficient | None = None


class DomainTable(Table):
    t: Interval | None = None
    x: Interval | None = None
    y: Interval | None = None
    z: Interval | None = None
    periodic: tuple[Literal["x", "y", "z"], ...] = ()

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        return {name: getattr(self, name) for name in "txyz" if getattr(self, name)}

    @pydantic.model_validator(mode="after")
    def _ordered(self) -> "DomainTable":
        for name, (low, high) in self.intervals.items():
            if low >= high:
                raise ValueError(f"{name} = [{low:g}, {high:g}] is empty. Put the smaller end first.")
        for name in self.periodic:
            if name not in self.intervals:
                raise ValueError(f"{name} is periodic, so it needs its period: add {name} = [start, end].")
        return self


Count = Annotated[int, Field(ge=1, le=1_000_000, strict=True)]


class PointsTable(Table):
    """Fixed, uniformly drawn points: inside, on all walls with a value, and on all walls with a flux."""

    interior: Count
    value: Count
    flux: Count
    parameters: Count = 20


Share = Annotated[Number, Field(ge=0, le=4)]
Margin = Annotated[
    Annotated[Share, Tag("<number>")] | Annotated[tuple[Share, Share], Tag("<list>")], Discriminator(_form)
]


class PaddingTable(Table):
    """How far the equations reach beyond the box, in its lengths: at both ends of an axis, or [below, above]."""

    t: Margin = 0.0
    x: Margin = 0.0
    y: Margin = 0.0
    z: Margin = 0.0


PRESETS: dict[str, dict[str, Any]] = {
    "convection-paper": {
        "model": "mlp",
        "width": 300,
        "depth": 10,
        "activation": "tanh",
        "initialiser": "xavier",
        "optimisers": ["adam"],
        "schedule": "cycles",
        "batch": 2000,
        "scaled": False,
        "auxiliary": True,
        "residual_points": "grid",
    }
}


class TrainingTable(Table):
    preset: Literal["convection-paper"] | None = None
    model: Literal["auto", "mlp", "spline"] = "auto"
    held_out: Annotated[Number, Field(ge=0, le=0.5)] = 0.03
    memory: Positive = 4.0
    weights: dict[str, Positive] = {}
    optimisers: Annotated[tuple[Literal["adam", "soap", "lbfgs"], ...], Field(min_length=1)] | None = None
    rate: Positive | None = None
    width: Annotated[int, Field(ge=1, le=4096)] | None = None
    depth: Annotated[int, Field(ge=1, le=64)] | None = None
    batch: Count | None = None
    activation: Literal["sine", "tanh"] | None = None
    layer_aware: bool = True
    scaled: bool = True
    points: PointsTable | None = None
    initialiser: Literal["xavier"] | None = None
    schedule: Literal["linear", "cycles"] | None = None
    residual_points: Literal["grid", "anywhere"] | None = None
    residual_count: Annotated[int, Field(ge=1, le=10**8, strict=True)] | None = None
    importance: tuple[Literal["residuals", "data"], ...] = ()
    physics: bool = True
    incompressibility: Literal["strict", "weight", "pressure"] = "strict"
    relaxation: Positive = 0.01
    auxiliary: bool = False
    gradients: bool = False
    balance: bool = False
    l1: Annotated[Number, Field(ge=0)] = 0.0
    l2: Annotated[Number, Field(ge=0)] = 0.0

    @pydantic.model_validator(mode="before")
    @classmethod
    def _preset(cls, given: Any) -> Any:
        return PRESETS.get(str(given.get("preset")), {}) | dict(given) if isinstance(given, Mapping) else given

    @property
    def network_only(self) -> list[str]:
        """The chosen methods that work on batches or rates, of which a spline has neither."""
        chosen = {
            "schedule": self.schedule,
            "residual_points = 'anywhere'": self.residual_points == "anywhere",
            "residual_count": self.residual_count,
            "importance": self.importance,
            "physics = false": not self.physics,
        }
        return [key for key, value in chosen.items() if value]


class MultiscaleTable(Table):
    cells: tuple[Count, Count] | None = None
    medium: str | None = None
    degree: Annotated[int, Field(ge=0, le=5, strict=True)] = 3
    grading: Literal["walls", "all", "none"] = "walls"
    local: Literal["auto", "direct", "learned"] = "auto"


class RegionTable(Table):
    x: Interval | None = None
    y: Interval | None = None
    z: Interval | None = None


class BlockTable(RegionTable):
    T: Number


class BoxTable(RegionTable):
    points: tuple[Count, ...] | None = None


class SimulationTable(Table):
    cells: tuple[Annotated[int, Field(ge=6, le=4096, strict=True)], ...]
    every: Positive = 0.1
    stretch: Annotated[Number, Field(ge=0, le=3)] | None = None
    courant: Annotated[Number, Field(ge=0.001)] = 1.0
    settle: Annotated[Number, Field(ge=0)] = 10.0
    initial: Annotated[Constant | Formula, Discriminator(_form)] | None = None
    noise: Annotated[Number, Field(ge=0)] = 0.01
    seed: Annotated[int, Field(ge=0, strict=True)] = 0
    blocks: tuple[BlockTable, ...] = ()
    box: BoxTable = BoxTable()
    probes: tuple[tuple[Number, ...], ...] = ()
    tracers: Annotated[int, Field(ge=0, le=10_000_000, strict=True)] = 0


class Case(Table):
    equation: EquationTable = EquationTable()
    domain: DomainTable = DomainTable()
    boundary: dict[str, dict[str, Any]] = {}
    initial: dict[str, Any] | None = None
    parameters: dict[str, Parameter] | None = None
    training: TrainingTable = TrainingTable()
    padding: PaddingTable | None = None
    multiscale: MultiscaleTable | None = None
    simulation: SimulationTable | None = None

    @pydantic.model_validator(mode="after")
    def _consistent(self) -> "Case":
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
        """A copy with those values that are not None."""
        tables = self.tables()
        return load_case(tables | {table: tables.get(table, {}) | {k: v for k, v in values.items() if v is not None}})


def load_case(source: str | Path | Mapping[str, Any] | Case | None) -> Case:
    """A case from a TOML file, or from the same tables as a dictionary."""
    label = "The case"
    if isinstance(source, str | Path):
        label = str(source)
        try:
            if Path(source).stat().st_size > LARGEST_FILE:
                raise InputError(f"{label} is over {LARGEST_FILE:,} bytes, too large for a case. Is it a data file?")
            source = tomllib.loads(Path(source).read_text("utf-8-sig"))
            if not source:
                raise InputError(f"The case file {label} is empty. Fill it in, or leave out --case.")
        except OSError as error:
            raise InputError(f"Cannot read the case file {label}: {error.strerror}.") from error
        except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(f"{label} is not valid TOML in UTF-8: {error}") from error
    try:
        return Case.model_validate(source or {})
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(key) for key in first["loc"] if not str(key).startswith("<")) or "top level"
        cause = first["ctx"]["error"] if first["type"] == "value_error" else f"{first['msg']}, not {first['input']!r}."
        cause = "this key is missing. Add it." if first["type"] == "missing" else cause
        raise InputError(f"{label}, {place}: {cause}") from error
