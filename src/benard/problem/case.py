"""The case file: equation, domain, walls and training settings, checked strictly."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from pydantic import Field

from benard.errors import InputError, suggestion

Number = Annotated[float, Field(allow_inf_nan=False, strict=True)]
Positive = Annotated[Number, Field(gt=0)]
Interval = tuple[Number, Number]
FACES = tuple(f"{axis}_{side}" for axis in "xyz" for side in ("min", "max"))
NEEDED_KEYS = {"boussinesq": ("Ra", "Pr", "scaling"), "navier-stokes": ("viscosity",), "custom": ()}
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

    @pydantic.field_validator("name", "scaling", "up", "model", "activation", mode="before", check_fields=False)
    @classmethod
    def _any_letter_case(cls, given: Any) -> Any:
        return given.lower() if isinstance(given, str) else given


class EquationTable(Table):
    name: Literal["boussinesq", "navier-stokes", "custom"] = "boussinesq"
    Ra: Positive | None = None
    Pr: Positive | None = None
    scaling: Literal["thermal", "freefall"] | None = None
    viscosity: Positive | None = None
    steady: bool = False
    dimensions: Literal[1, 2, 3] | None = None
    up: Literal["x", "y", "z"] | None = None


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


class TrainingTable(Table):
    model: Literal["auto", "mlp", "spline"] = "auto"
    held_out: Annotated[Number, Field(ge=0, le=0.5)] = 0.03
    memory: Positive = 4.0
    weights: dict[str, Positive] = {}
    optimisers: Annotated[tuple[Literal["adam", "soap", "lbfgs"], ...], Field(min_length=1)] = ("soap",)
    rate: Positive | None = None
    width: Annotated[int, Field(ge=1, le=4096)] | None = None
    depth: Annotated[int, Field(ge=1, le=64)] = 4
    batch: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    activation: Literal["sine", "tanh"] = "sine"


class Case(Table):
    equation: EquationTable = EquationTable()
    domain: DomainTable = DomainTable()
    boundary: dict[str, dict[str, Any]] = {}
    training: TrainingTable = TrainingTable()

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
        return load_case(tables | {table: tables[table] | {k: v for k, v in values.items() if v is not None}})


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
        place = ".".join(map(str, first["loc"])) or "top level"
        cause = first["ctx"]["error"] if first["type"] == "value_error" else f"{first['msg']}, not {first['input']!r}."
        raise InputError(f"{label}, {place}: {cause}") from error
