"""A fitted model with all that it needs to stand alone, and its file."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from benard.equations.flow import Flow
from benard.equations.record import Request
from benard.equations.shapes import Shape
from benard.errors import InputError
from benard.models.base import Model
from benard.models.basis import Basis
from benard.models.frame import Axis, Frame, Scale
from benard.models.layered import Layered
from benard.models.mlp import MLP
from benard.models.packed import Packed
from benard.models.points import Points
from benard.models.spline import Spline
from benard.models.tiled import Tiled
from benard.storage import group, open_archive, write_archive
from benard.units import Units

KINDS: dict[str, type[Model]] = {"mlp": MLP, "spline": Spline, "layers": Layered, "packed": Packed, "tiles": Tiled}


@dataclass(frozen=True, eq=False)
class Fitted:
    """The model, the case and the flow are in the core's units, from which `units` lead to the user's.

    `gauged` says that nothing fixed the level of p, which is then given zero mean over the fluid at each time.
    An ensemble has `others` beside its first model, and for each field the RMS error that they may have in `common`.
    """

    model: Model
    case: dict[str, Any]
    gauged: bool
    flow: Flow | None = None
    solids: tuple[Shape, ...] = ()
    units: Units = field(default_factory=Units)
    others: tuple[Model, ...] = ()
    common: dict[str, float] = field(default_factory=dict)

    @property
    def frame(self) -> Frame:
        return self.model.frame

    @property
    def up(self) -> str | None:
        """The axis along which pressure has a hydrostatic slope, if it has one."""
        return next(iter(self.frame.scales["p"].slope), None) if "p" in self.frame.scales else None

    @cached_property
    def members(self) -> list["Fitted"]:
        return (
            [replace(self, model=model, others=()) for model in (self.model, *self.others)] if self.others else [self]
        )

    @cached_property
    def parameters(self) -> dict[str, float]:
        """The unknown numbers as they were fitted."""
        corner = Points(tuple(np.array([axis.low]) for axis in self.frame.axes), True)
        requests = [(name, ()) for name in self.frame.unknowns]
        return {name: value.item() for (name, _), value in self.evaluate(requests, corner).items()} if requests else {}

    @cached_property
    def _gauge(self) -> tuple[Basis, np.ndarray]:
        return self.model.space_mean("p", self.solids)

    def evaluate(self, requests: Sequence[Request], points: Points) -> dict[Request, np.ndarray]:
        """Of an ensemble, the members' mean."""
        if self.others:
            found = [member.evaluate(requests, points) for member in self.members]
            return {request: np.mean([each[request] for each in found], 0) for request in requests}
        unit = self.frame.to_unit(points)
        outputs = self.model.evaluate(requests, unit)
        for name, derivative in requests:
            if self.gauged and name == "p" and set(derivative) <= {"t"}:
                basis, coefficients = self._gauge
                outputs[name, derivative] = outputs[name, derivative] - basis.values(
                    coefficients, unit.mesh[0], len(derivative)
                )
        return {r: self.frame.physical(r, outputs.pop(r).astype(np.float64), unit.mesh) for r in requests}

    def save(self, path: Path) -> None:
        header = {"kind": self.model.kind, "frame": asdict(self.frame), "case": self.case, "gauged": self.gauged}
        header |= {"flow": self.flow and asdict(self.flow), "solids": [asdict(shape) for shape in self.solids]}
        header |= {"units": asdict(self.units), "others": len(self.others), "common": self.common}
        others = {f"{i}:{name}": a for i, model in enumerate(self.others) for name, a in model.arrays().items()}
        write_archive(path, header, self.model.arrays(), others)

    @classmethod
    def load(cls, path: Path | BinaryIO) -> "Fitted":
        header, arrays = open_archive(path)
        try:
            kind, frame = KINDS[header["kind"]], _frame(header["frame"])
            return cls(
                kind.restore(frame, arrays),
                header["case"],
                header["gauged"],
                Flow(**header["flow"]) if header.get("flow") else None,
                tuple(Shape(**shape) for shape in header.get("solids", ())),
                Units(**header.get("units", {})),
                tuple(kind.restore(frame, group(arrays, str(i))) for i in range(header.get("others", 0))),
                header.get("common", {}),
            )
        except KeyError as error:
            raise InputError(
                f"{path} is not a model: it lacks {error}. Give a run's folder or its model.npz."
            ) from error


def _frame(stored: Mapping[str, Any]) -> Frame:
    axes = tuple(Axis(**axis) for axis in stored["axes"])
    return Frame(axes, {name: Scale(**scale) for name, scale in stored["scales"].items()})
