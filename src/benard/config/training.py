"""A case's tables that say how to fit: [training] and [padding]."""

import re
from typing import Annotated, Any, Literal

import pydantic
from pydantic import Discriminator, Field, Tag

from benard.config.paper import PaperOptions
from benard.config.values import Count, Number, Positive, Table, union_tag

SMALLEST_TOLERANCE, LARGEST_TOLERANCE = 1e-4, 0.5
PERCENTAGE = re.compile(r"\s*(?P<number>\d*[.,]?\d+(?:[eE]-?\d+)?)\s*(?P<percent>%?)\s*")

RelativeLength = Annotated[Number, Field(ge=0, le=4)]
Margin = Annotated[
    Annotated[RelativeLength, Tag("<number>")] | Annotated[tuple[RelativeLength, RelativeLength], Tag("<list>")],
    Discriminator(union_tag),
]


class PaddingTable(Table):
    """How far beyond the data the equations are imposed, past open faces and in time.

    Each key is a fraction of the domain's length along its axis: one number for both ends, or `[below, above]`.
    """

    t: Margin = 0.0
    """The padding before the first time and after the last, as a fraction of the time span. The default is 0."""
    x: Margin = 0.0
    """The padding along x, as a fraction of the domain's length along x. The default is 0."""
    y: Margin = 0.0
    """The padding along y, as a fraction of the domain's length along y. The default is 0."""
    z: Margin = 0.0
    """The padding along z, as a fraction of the domain's length along z. The default is 0."""


class CommonOptions(Table):
    """The options that an ordinary fit may need."""

    model: Literal["auto", "mlp", "spline"] = "auto"
    """How the fields are represented: by a tensor-product `spline`, or by a neural network, `mlp`. The default, `auto`,
    takes the spline unless it would not fit in memory or another option needs the MLP."""
    held_out: Annotated[Number, Field(ge=0, le=0.5)] = 0.03
    """The fraction of the observations that is not fitted, and serves to validate the fit. At most 20,000 values of a
    field are held out. The default is 0.03."""
    memory: Positive = 4.0
    """The most memory that a fit may use, in GB. A spline lowers its resolution, and large data are split into tiles,
    to stay under this and under what the machine has free. The default is 4."""
    ensemble: Annotated[int, Field(ge=3, le=100, strict=True)] | None = None
    """The number of independent fits, from 3 to 100, whose mean is the result and whose scatter checks the error bars.
    They share the time budget. By default there is one fit."""
    tolerance: Annotated[Number, Field(ge=SMALLEST_TOLERANCE, le=LARGEST_TOLERANCE)] | None = None
    """Compress the data so that each field's RMS error is at most this fraction of its standard deviation. It is from
    0.01% to 50%, written as `"1%"` or `0.01`. By default the data are fitted, and not compressed."""
    tiles: dict[Literal["t", "x", "y", "z"], Annotated[int, Field(ge=1, le=10_000, strict=True)]] | None = None
    """The number of overlapping tiles into which each axis is split, such as `{ t = 4, x = 2 }`. By default, data are
    split only as far as memory requires."""
    robust: bool = True
    """Whether outliers are detected, and lose their influence on the fit. With `false`, every value counts. The default
    is `true`."""
    stop_on_mistakes: bool = True
    """Whether a fit is refused if it could only be wrong, as with a flipped sign. With `false` it runs, and the verdict
    names the mistake. The default is `true`."""
    weights: dict[str, Positive] = {}
    """Factors on the automatic weights of the terms of the loss, by name, such as `{ heat = 3.0, data_T = 0.5 }`. Each
    is 1 by default. An equation with another factor keeps the weight that it starts with, times that factor."""

    @pydantic.field_validator("tolerance", mode="before")
    @classmethod
    def _parse_percentage(cls, given: Any) -> Any:
        if isinstance(given, str) and (match := PERCENTAGE.fullmatch(given)):
            given = float(match["number"].replace(",", ".")) / (100 if match["percent"] else 1)
        if given is not None and not (isinstance(given, float) and SMALLEST_TOLERANCE <= given <= LARGEST_TOLERANCE):
            raise ValueError(f"{given!r} is not a fraction from 0.01% to 50%. Write one percent as 1% or 0.01.")
        return given


class NetworkOptions(Table):
    """The shape and the training of a neural network. A spline does not use them."""

    optimisers: Annotated[tuple[Literal["adam", "soap", "lbfgs"], ...], Field(min_length=1)] | None = None
    """The MLP's optimisers: any of `adam`, `soap` and `lbfgs`. They run in turn, with equal parts of the budget. The
    default is `["soap"]`."""
    rate: Positive | None = None
    """The MLP's peak learning rate. The default is 0.008 for SOAP, 0.002 for Adam, and 0.001 with the cyclic
    schedule."""
    width: Annotated[int, Field(ge=1, le=4096)] | None = None
    """The number of neurons in a hidden layer. By default, the MLP has 48 to 144, by its number of inputs, and the
    boundary-layer network has 12 to 24."""
    depth: Annotated[int, Field(ge=1, le=64)] | None = None
    """The number of hidden layers. The default is 4 for the MLP, and 3 for the boundary-layer network."""
    batch: Count | None = None
    """The number of collocation points, at which the equations are evaluated, in one step. By default, the MLP has 256
    with up to two inputs and 512 with more, and the boundary-layer network about twice as many as it has weights."""
    activation: Literal["sine", "tanh"] | None = None
    """The activation function. The default is `sine` for the MLP, and `tanh` for the boundary-layer network."""


class TrainingTable(PaperOptions, NetworkOptions, CommonOptions):
    """How the model is fitted. None of these keys is required."""
