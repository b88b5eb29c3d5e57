"""The run that a further window of time is added to. Its own last moments stand in for the data that are gone."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from benard.api import run as names
from benard.api.inputs import Order, rayleighs
from benard.api.predicting import evaluated
from benard.api.run import Run
from benard.errors import InputError
from benard.models.blend import WHOLE
from benard.models.fitted import Fitted
from benard.models.frame import Axis
from benard.models.tiled import Tiled
from benard.problem.case import Case, load_case
from benard.tiles.judging import SHARES
from benard.tiles.layout import Box
from benard.tiles.seams import nodes_in
from benard.tiles.store import coordinate, extent

SNAPSHOTS = 4
"""So many of the old model's lead into the new data."""

WIDEST_GAP = 4.0


@dataclass(eq=False)
class Earlier:
    """The first so many `tiles` of the `model`, which reach to the `end`. Any others are from an attempt before."""

    fitted: Fitted
    model: Tiled
    tiles: int
    end: float
    summary: dict[str, Any]
    step: float = 0.0
    """From the end to the first new time."""
    lent: set[str] = field(default_factory=set)
    """The fields that the new data lack."""

    @property
    def notes(self) -> dict[str, Any]:
        return {"earlier": {"tiles": self.tiles, "end": self.end, "summary": self.summary}}

    @property
    def case(self) -> Case:
        tables = self.fitted.case
        return load_case(tables | {"domain": {key: value for key, value in tables["domain"].items() if key != "t"}})

    @property
    def seam(self) -> tuple[float, float]:
        """It lies between two snapshots, so that no error at the data changes."""
        return self.end, self.end + self.step / 2

    def joined_to(self, parts: Sequence[xr.Dataset], fields: Sequence[str]) -> list[xr.Dataset]:
        """The sources' later times, after some snapshots from the old model."""
        frame, units = self.fitted.frame, self.fitted.units
        later = []
        for part in parts:
            new = coordinate(part, "t", units) > self.end + 1e-9 * frame.axes[0].half + np.spacing(self.end)
            if new.ndim > 1 and not new.all():
                raise InputError(
                    "The new data's times vary along two dimensions, and overlap the run's. Cut them first."
                )
            later += [part if new.all() else part.isel({part["t"].dims[0]: np.flatnonzero(new)})] if new.any() else []
        if not later:
            raise InputError(
                f"The run reaches t = {units.from_core('t', self.end):.13g}, and the data hold nothing later."
            )
        lines = [extent(part, frame.names, units) for part in later]
        times = np.unique(np.concatenate([each[0] for each in lines]))
        self.step = float(times[0] - self.end)
        usual = np.median(np.diff(times)) if len(times) > 1 else (self.end - frame.axes[0].low) / WIDEST_GAP
        if self.step > WIDEST_GAP * usual:
            ends = units.from_core("t", np.array([self.end, times[0]]))
            raise InputError(
                f"The run ends at t = {ends[0]:.13g}, and the data begin at {ends[1]:.13g}. Give the times between."
            )
        lead = self.end - max(self.step, usual if len(times) > 1 else 0) * np.arange(SNAPSHOTS)[::-1]
        lead = {"t": ("t", units.from_core("t", lead[lead >= frame.axes[0].low]), units.label("t"))}
        self.lent = {name for name in fields if not any(name in part for part in later)}
        space, left, found = frame.names[1:], list(fields), []
        for part in (part for part in later if set(space) <= set(part.dims)):
            if mine := [name for name in left if name in part]:
                grid = xr.Dataset(coords=lead | {name: part[name].variable for name in space})
                snapshots = evaluated(self.fitted, grid, mine, True).drop_attrs(deep=False).assign_attrs(part.attrs)
                found.append(snapshots.transpose("t", *(dim for dim in part[mine[0]].dims if dim in space)))
                left = [name for name in left if name not in mine]
        if left := [name for name in left if name != "p"]:
            nodes = {a.name: units.from_core(a.name, nodes_in(a, a, x)) for a, x in zip(frame.axes[1:], lines[0][1:])}
            found.append(evaluated(self.fitted, xr.Dataset(coords=lead | nodes), left, True))
        return [*found, *later]

    def checked(self, axes: Sequence[Axis]) -> tuple[Axis, ...]:
        """The new window's axes, which are the old ones but for time."""
        old = self.fitted.frame.axes
        for before, after in zip(old[1:], axes[1:]):
            if max(abs(before.low - after.low), abs(before.high - after.high)) > 0.04 * before.half:
                raise InputError(f"The new data span another range of {before.name} than the run. Give the same box.")
        return axes[0], *old[1:]

    def followed_by(self, box: Box) -> Box:
        ramps = box.ramps.copy()
        ramps[0, :2] = np.maximum(ramps[0, :2], self.seam)
        ramps[0, 2:] = np.maximum(ramps[0, 2:], self.seam)
        return replace(box, ramps=ramps)

    def before(self, new: Tiled) -> Tiled:
        ramps = self.model.ramps[: self.tiles].copy()
        ramps[:, 0, 2:] = np.minimum(ramps[:, 0, 2:], self.seam)
        frame, levels = self.model.frame, {i: level for i, level in self.model.levels.items() if i < self.tiles}
        frame = replace(frame, axes=(replace(frame.axes[0], high=new.frame.axes[0].high), *frame.axes[1:]))
        return Tiled(frame, np.r_[ramps, new.ramps], [*self.model.files[: self.tiles], *new.files], levels)


def earlier_run(order: Order, plan: dict[str, Any], given: Case, sample: Sequence[xr.Dataset]) -> Earlier:
    run = Run(order.out)
    fitted, stored = run.fitted, load_case(run.path / names.CASE)
    frame, model = fitted.frame, fitted.model
    if frame.names[0] != "t" or frame.axes[-1].parameter or fitted.others or not fitted.flow:
        raise InputError("--append is for an unsteady flow at one Ra, with no ensemble. Start a new run.")
    if not all("t" in data.variables for data in sample):
        raise InputError("The data to append have no times. Add a coordinate named t.")
    changed = [key for key in ("equation", "fluid", "boundary", "solid") if getattr(given, key) != getattr(stored, key)]
    changed += ["tolerance"] * (given.training.tolerance != stored.training.tolerance)
    changed += ["Ra"] * any(rayleighs(data) not in ([], [stored.equation.Ra]) for data in sample if not stored.fluid)
    if changed:
        raise InputError(f"The new window differs from {run.path} in its {changed[0]}. Keep that, or start a new run.")
    if not isinstance(model, Tiled):
        whole = np.fromfile(run.path / names.MODEL, np.uint8)
        model = Tiled.over(frame.axes, np.array([[WHOLE] * len(frame.axes)]), [partial(np.asarray, whole)])
    if "earlier" in plan:
        return Earlier(fitted, model, **plan["earlier"])
    summary = {
        key: value for key, value in run.summary.items() if key in ("verdict", "reasons", "steps", "surrogate", *SHARES)
    }
    return Earlier(fitted, model, len(model.files), frame.axes[0].high, summary)
