"""The JSON headers of `model.npz`, `checkpoint.npz` and `parts/plan.npz`, in the present format.

These classes are the stored format. They know nothing of the classes that compute, so those can be renamed freely.
Any change here needs a higher `storage.FORMAT`, and a step in `migrations`.

Beside its header, a model file holds the arrays of its `kind`. Fields are numbered in the order of their scales.

| Kind | Arrays |
| --- | --- |
| spline | `core_I` (coefficients), `degrees_I` and `breaks_I_AXIS` for each field I |
| | With a posterior, also `error_codes_I` and `error_steps_I`: a coefficient is step * code * abs(code) |
| mlp | `layer_I`, whose last row is the bias, and `activation` |
| layers | The same, and `geometry`: the equation's coefficients and walls as JSON |
| packed | `nodes` and `ends` (the grid lines), `fields` (each field's lines and end of code), and `codes` |
| tiles | `ramps` (where tiles blend), `tile:I` (the bytes of a model file), and `level:I` (a shift of pressure) |

The further members of an ensemble have the same arrays under the prefixes `0:`, `1:` and so on.
"""

from typing import Any, Literal

import pydantic

ModelKind = Literal["spline", "mlp", "layers", "packed", "tiles"]


class Stored(pydantic.BaseModel):
    """A table of a header. An unknown key is an error, so nothing is dropped in silence."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid")


class StoredAxis(Stored):
    """The range of a coordinate or a parameter. It is mapped to [-1, 1] linearly, or with `log` logarithmically."""

    name: str
    low: float
    high: float
    periodic: bool
    log: bool


class StoredScale(Stored):
    """field = offset + size * output + sum of slope[axis] * that axis' coordinate in [-1, 1].

    A `constant` field is an unknown number. With `log`, it is offset * exp(output).
    """

    offset: float
    size: float
    slope: dict[str, float]
    constant: bool
    log: bool


class StoredNormalization(Stored):
    """The model's inputs and outputs."""

    axes: list[StoredAxis]
    scales: dict[str, StoredScale]


class StoredCoefficient(Stored):
    """value * product over the unknown numbers of (number / guess) ** power. `powers` holds each (guess, power)."""

    value: float
    powers: dict[str, tuple[float, float]]


class StoredScalar(Stored):
    """A field that the flow carries. Its buoyancy is zero at the `reference`."""

    name: str
    equation_name: str
    diffusivity: StoredCoefficient
    buoyancy: StoredCoefficient
    reference: float


class StoredFlow(Stored):
    """The coefficients of the flow's equations. Any force besides buoyancy stands in the case."""

    viscosity: StoredCoefficient
    scalars: list[StoredScalar]
    up_vector: dict[str, float]


class StoredSolid(Stored):
    """What lies within all ranges and within `radius` of the centre, or, if `hollow`, all the rest."""

    ranges: dict[str, list[float]]
    centre: dict[str, float]
    radius: float
    hollow: bool


class StoredUnits(Stored):
    """How the units in which a run shows its results relate to those in which its equations work."""

    shown: dict[str, str]
    """The user's unit for each kind of quantity."""
    real: bool
    """Whether the fluid is a real one, which is computed in SI units."""
    origin: float
    """The time, in seconds, from which the model's time counts."""
    density: float | None
    """The fluid's density in kg/m^3. The model's pressure is the pressure over this."""


class ModelHeader(Stored):
    """The header of a model file."""

    kind: ModelKind
    normalization: StoredNormalization
    case: dict[str, Any]
    """The tables of a case file, in the units that the equations see."""
    gauged: bool
    """Whether the pressure is given zero mean at each time."""
    flow: StoredFlow | None
    solids: list[StoredSolid]
    units: StoredUnits
    field_units: dict[str, str]
    """The units of stored variables that no equation reads."""
    others: int
    """The number of an ensemble's members after the first."""
    common: dict[str, float]
    """For each field, the RMS error that an ensemble's members share."""


class Fingerprint(Stored):
    """Checksums of what a fit depends on, apart from its case and its seed."""

    data: int
    equations: dict[str, int]
    """For each equation of the user's own, a checksum of its operations."""
    jax_version: str
    """The operations of an equation can only be compared under one version of JAX."""


class FitRecord(Stored):
    """What a fit was asked to do: all that `--resume` needs besides the state of the work."""

    data: list[str]
    """The absolute paths of the data, as they were given."""
    other_inputs: list[str] = []
    """The absolute paths of the case file, and of the data of earlier windows."""
    start: str | None = None
    """The path of the model file that the fit started from, if it was given one."""
    case: dict[str, Any]
    seed: int
    steps: int | None
    """The budget of steps, if there is one."""
    steps_done: int = 0
    seconds_left: float | None
    """What remains of the budget of time, if there is one."""
    append: bool = False
    """Whether the data are a further window of time for an existing run."""
    attributes: dict[str, list[Any]] = {}
    """The values of Ra, Pr, scaling and viscosity that the data files state."""
    notes: list[str] = []
    """What the readers masked or assumed."""
    fingerprint: Fingerprint | None
    """None for a fit that was begun in format 1."""


class StoredRound(Stored):
    """One row of a fit's history. Its fields on the validation grid are the arrays `check I:NAME`."""

    step: int
    seconds: float
    stage_label: str
    stage_number: int
    validation_loss: float
    training_terms: dict[str, float]
    validation_terms: dict[str, float]
    gradient_norms: dict[str, dict[str, float]]
    """The norm of each term's gradient, by layer of a network or by field of a spline."""


class StoredSolver(Stored):
    """A single fit between two rounds. Its arrays have the prefixes `model:`, `best:` and `method:`."""

    kind: ModelKind
    normalization: StoredNormalization | None
    """None in format 1, where only the model file beside the checkpoint holds it."""
    numbers: dict[str, Any]
    """The solver's own numbers, such as its level or its damping."""
    best_index: int
    """The row of the history whose model is stored under `best:`."""
    seconds_in_steps: float
    history: list[StoredRound]


class EarlierWindows(Stored):
    """The run that a window of time is being appended to: its number of tiles, its last time, and its summary."""

    tiles: int
    end: float
    summary: dict[str, Any]


class StoredSums(Stored):
    """Sums over the values of one packed field, under `surrogate.sums` in `summary.json`. Appending builds on them."""

    count: float
    mean: float
    squares: float
    """The sum of the squared deviations from the mean."""
    between: float
    """The sum of the squared errors that are estimated midway between snapshots."""
    misses: float
    """The sum of the model's squared errors at the data."""
    largest: float
    """The model's largest error at the data."""
    filled: bool
    """Whether the data have a value at every node of their grid."""


class Checkpoint(Stored):
    """The header of `checkpoint.npz`, and of `parts/plan.npz` while a fit in parts has not ended."""

    record: FitRecord | None
    """None for a tiled or packed run of format 1, which kept none once it had ended."""
    solver: StoredSolver | None = None
    tile_counts: dict[str, int] = {}
    """The number of tiles along each axis."""
    earlier: EarlierWindows | None = None
    final: bool = False
    """Whether the run has ended and cannot be given more steps or time."""
