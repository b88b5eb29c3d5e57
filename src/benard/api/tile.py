"""One tile's work, wherever it runs: read its data, fit them, and pack the result."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic
from typing import Any

import xarray as xr

from benard.api import run as names
from benard.api.inputs import Inputs
from benard.api.job import Job
from benard.api.parts import write_summary
from benard.api.run import Run
from benard.equations.base import Equation
from benard.errors import InputError
from benard.models.base import Model
from benard.models.fitted import Fitted
from benard.problem.case import Case, load_case
from benard.tiles.judging import blank
from benard.tiles.layout import Box
from benard.tiles.packing import Packing
from benard.tiles.store import Store

PACKING_SECONDS = 4.0


@dataclass(frozen=True, eq=False)
class Tile:
    """The `store` has been cut to the `box`. With no `settings`, the data are packed without a fit."""

    store: Store
    box: Box
    case: Case
    settings: dict[str, Any] | None
    packing: Packing | None
    equations: Sequence[Equation] = ()
    heard: Sequence[xr.Dataset] = ()
    """What its neighbours say at its cuts."""
    borrowed: frozenset[str] = frozenset()
    earlier: Model | None = None
    progress: bool = False

    def __call__(self, out: Path, seconds: float) -> None:
        began, datasets, fit = monotonic(), self.store.load(self.box), Run(out / "fit")
        try:
            if self.settings:
                case = self._own_case()
                inputs = Inputs(case, case, [*datasets, *self.heard], self.store.units)
                seconds -= monotonic() - began + PACKING_SECONDS * bool(self.packing)
                Job(inputs, self.equations, self.earlier, self.progress, self.borrowed).within(
                    self.settings, fit.path, seconds
                )
        except InputError as error:
            place = ", ".join(dict.fromkeys(f"{a.name} from {a.low:g} to {a.high:g}" for a, _ in self.box.cuts))
            raise InputError(f"In the tile with {place}: {error}" if place else str(error)) from error
        fitted = fit.fitted if self.settings else None
        if self.packing:
            packed = self.packing.packed(datasets, self.box, fitted)
            # Nothing but its values is asked of a tile, so it needs no case.
            fitted = replace(fitted, model=packed, case={}) if fitted else Fitted(packed, {}, False)
        assert fitted
        fitted.save(out / names.MODEL)
        for name in (names.HISTORY, names.DIAGNOSTICS) if self.settings else ():
            shutil.copyfile(fit.path / name, out / name)
        write_summary(out, fit.summary if self.settings else blank())
        shutil.rmtree(fit.path, ignore_errors=True)

    def _own_case(self) -> Case:
        """In the tile's box, with only those walls and periods that it has."""
        tables, cuts = self.case.tables(), [f"{axis.name}_{side}" for axis, side in self.box.cuts]
        tables["domain"] |= {axis.name: [axis.low, axis.high] for axis in self.box.axes}
        tables["domain"]["periodic"] = [axis.name for axis in self.box.axes if axis.periodic]
        tables["boundary"] = {face: wall for face, wall in tables["boundary"].items() if face not in cuts}
        return load_case(tables)
