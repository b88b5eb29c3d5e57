"""A fitted model in the user's units, and its file."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from benard.equations.record import Request
from benard.errors import InputError
from benard.models.base import Model
from benard.models.basis import Basis
from benard.models.frame import Axis, Frame, Scale
from benard.models.layered import Layered
from benard.models.mlp import MLP
from benard.models.points import Points
from benard.models.spline import Spline
from benard.storage import read_archive, write_archive

KINDS: dict[str, type[Model]] = {"mlp": MLP, "spline": Spline, "layers": Layered}


@dataclass(frozen=True, eq=False)
class Fitted:
    """`gauged` says that nothing fixed the level of p, which is then given zero mean over the box at each time."""

    model: Model
    case: dict[str, Any]
    gauged: bool

    @property
    def frame(self) -> Frame:
        return self.model.frame

    @property
    def up(self) -> str | None:
        """The axis along which pressure has a hydrostatic slope, if it has one."""
        return next(iter(self.frame.scales["p"].slope), None) if "p" in self.frame.scales else None

    @cached_property
    def _gauge(self) -> tuple[Basis, np.ndarray]:
        return self.model.space_mean("p")

    def evaluate(self, requests: Sequence[Request], points: Points) -> dict[Request, np.ndarray]:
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
        write_archive(path, header, self.model.arrays())

    @classmethod
    def load(cls, path: Path) -> "Fitted":
        header, arrays = read_archive(path)
        try:
            return cls(KINDS[header["kind"]].restore(_frame(header["frame"]), arrays), header["case"], header["gauged"])
        except KeyError as error:
            raise InputError(
                f"{path} is not a model: it lacks {error}. Give a run's folder or its model.npz."
            ) from error


def _frame(stored: Mapping[str, Any]) -> Frame:
    axes = tuple(Axis(**axis) for axis in stored["axes"])
    return Frame(axes, {name: Scale(**scale) for name, scale in stored["scales"].items()})
