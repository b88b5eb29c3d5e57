"""What a fit would make of some data: their description, and the mistakes that show without a fit."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import xarray as xr

from benard.checks.data import mistakes_in_sources, mistakes_in_values
from benard.checks.mistake import Mistake
from benard.config.case import Case
from benard.errors import InputError
from benard.io import files, series
from benard.io.inspection import describe
from benard.observations.from_datasets import observations_of
from benard.observations.tracks import with_velocities
from benard.physics.fields import COORDINATES, FIELDS, TIME, spatial
from benard.units import stated_unit


def inspect_sources(sources: Sequence[files.Source], case: Case, folder: Path) -> pd.DataFrame:
    """The table of `describe`, whose notes begin with the mistakes. Paths in the case count from the `folder`."""
    datasets = series.read_all(sources, case.data, override_units=True)
    description, mistakes = describe(datasets), mistakes_in_sources(datasets, case.equation.steady)
    try:
        mistakes += _with_case(case, datasets, folder) if case.boundary or case.mask or case.solid else _alone(datasets)
    except InputError as error:
        mistakes = mistakes or [Mistake(f"A fit would stop: {error}")]
    description.attrs["notes"][:0] = [mistake.text for mistake in mistakes]
    return description


def _with_case(case: Case, datasets: Sequence[xr.Dataset], folder: Path) -> Sequence[Mistake]:
    """Walls and masks take the whole problem."""
    from benard.problem.building import build_problem  # It loads JAX.
    from benard.runs.inputs import completed_inputs, in_model_inputs

    inputs = in_model_inputs(*completed_inputs(case, datasets, folder, case_was_given=True))
    return build_problem(inputs.datasets, inputs.case).mistakes


def _alone(datasets: Sequence[xr.Dataset]) -> Sequence[Mistake]:
    """The sources that have the axes of the largest, in their own units. Frames stand in for times."""
    timed = [
        data.rename(frame=TIME) if "frame" in data.variables and TIME not in data.variables else data
        for data in datasets
    ]
    largest = max(timed, key=lambda data: data.nbytes)
    axes = [axis for axis in COORDINATES if axis in largest.variables and largest[axis].min() < largest[axis].max()]
    if not spatial(axes):
        return []
    alike = [with_velocities(data, {}) for data in timed if set(axes) <= set(data.variables)]
    on_nodes = [
        name for name in FIELDS if all(set(data[name].dims) <= _dimensions(data) for data in alike if name in data)
    ]
    return mistakes_in_values(observations_of(alike, axes, on_nodes), axes, {}, stated_unit(largest[axes[-1]]))


def _dimensions(data: xr.Dataset) -> set[object]:
    """Those of the coordinates. A field on a staggered grid has others."""
    return {dim for axis in COORDINATES if axis in data.variables for dim in data[axis].dims}
