"""One tile's work, wherever it runs: read its data, fit them, and pack the result."""

import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import xarray as xr

from benard.compression.packing import Packing
from benard.config.case import Case, load_case
from benard.diagnostics.merging import PACKED_WITHOUT_FIT
from benard.errors import InputError
from benard.io.stored.schema import FitRecord
from benard.models.fitted import FittedModel
from benard.physics.equation import Equation
from benard.problem.stated_noise import with_noise
from benard.runs.folder import DIAGNOSTICS, HISTORY, MODEL, SUMMARY
from benard.runs.inputs import ModelInputs
from benard.runs.model_file import write_model
from benard.runs.results import read_summary, write_summary
from benard.runs.run import Run
from benard.runs.single import SingleFit
from benard.tiles.data import DataOnDisk
from benard.tiles.layout import TileBox
from benard.units import DEVIATION

PACKING_SECONDS = 4.0
"""Kept back from a tile's time, to pack its fit."""


@dataclass(frozen=True, eq=False)
class Tile:
    """A task for a worker. The `data` have been cut to the `box`. With no `record`, they are packed without a fit."""

    data: DataOnDisk
    box: TileBox
    case: Case
    record: FitRecord | None = None
    packing: Packing | None = None
    equations: Sequence[Equation] = ()
    from_neighbours: Sequence[xr.Dataset] = ()
    """Its neighbours' fields at its open faces, which are the faces beyond which another tile lies."""
    borrowed_fields: frozenset[str] = frozenset()
    """The fields that it knows only from its neighbours, or from an earlier window."""
    noise: Mapping[str, float] = field(default_factory=dict)
    """The standard deviation that the case states for each field. It holds for the data, and not for neighbours."""
    start: FittedModel | None = None
    """The model whose fields are the first guess."""
    progress: bool = False
    clock: Callable[[], float] = time.monotonic

    def __call__(self, out: Path, seconds: float) -> None:
        """Write the tile's model and summary into a folder, within so many seconds."""
        deadline = self.clock() + seconds - (PACKING_SECONDS if self.packing else 0)
        datasets = self.data.load(self.box)
        run = self._fit(datasets, out / "fit", deadline) if self.record else None
        fitted = run.fitted if run else None
        if self.packing:
            packed = self.packing.pack(datasets, self.box, fitted)
            # Nothing but its values is asked of a tile, so it needs no case.
            fitted = replace(fitted, model=packed, case={}) if fitted else FittedModel(packed, {}, False)
        assert fitted
        write_model(fitted, out / MODEL)
        if run:
            for name in (HISTORY, DIAGNOSTICS):
                shutil.copyfile(run.path / name, out / name)
        write_summary(out / SUMMARY, read_summary(run) if run else PACKED_WITHOUT_FIT)
        shutil.rmtree(out / "fit", ignore_errors=True)

    def _fit(self, datasets: Sequence[xr.Dataset], path: Path, deadline: float) -> Run:
        """Fit the tile's data and its neighbours' values, as a run in the folder at `path`."""
        assert self.record
        extra_variables = self.packing.extra_variables if self.packing else ()
        # A stated noise, such as u_std, is packed as an extra variable, but the fit needs it too.
        unused = [name for name in extra_variables if not name.endswith(DEVIATION)]
        observed = [with_noise(dataset.drop_vars(unused, errors="ignore"), self.noise) for dataset in datasets]
        inputs = ModelInputs(self._own_case(), [*observed, *self.from_neighbours], self.data.units)
        start = self.start
        load_start = (lambda: start) if start else None
        single = SingleFit(inputs, self.equations, load_start, self.progress, self.clock, self.borrowed_fields)
        try:
            single.run_as_part(self.record, path, deadline - self.clock())
        except InputError as error:
            divided_axes = dict.fromkeys(axis for axis, _ in self.box.open_faces)
            if not divided_axes:
                raise
            ranges = ", ".join(f"{axis.name} from {axis.low:g} to {axis.high:g}" for axis in divided_axes)
            raise InputError(f"In the tile with {ranges}: {error}") from error
        return Run(path)

    def _own_case(self) -> Case:
        """The case in the tile's box, with only those walls and periods that the tile has."""
        tables = self.case.tables()
        open_faces = [f"{axis.name}_{side}" for axis, side in self.box.open_faces]
        tables["domain"] |= {axis.name: [axis.low, axis.high] for axis in self.box.axes}
        tables["domain"]["periodic"] = [axis.name for axis in self.box.axes if axis.periodic]
        tables["boundary"] = {face: wall for face, wall in tables["boundary"].items() if face not in open_faces}
        return load_case(tables)
