"""The options that several commands share, and the parsing of their lists."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from benard.errors import InputError

RunFolder = Annotated[Path, Argument(metavar="RUN", help="The folder that `fit` wrote.")]
NewRunFolder = Annotated[Path, Option("--out", "-o", help="The folder for the run. It is made if it does not exist.")]
ResultFile = Annotated[Path, Option("--out", "-o", help="The file to write: .nc, .csv, or .pvd for ParaView.")]
OverwriteRun = Annotated[bool, Option("--overwrite", help="Replace a run that is already in the folder.")]
OverwriteFile = Annotated[bool, Option("--overwrite", help="Replace an existing file. An input is never replaced.")]
Verbose = Annotated[bool, Option("--verbose", help="Print what is being done, besides the warnings.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress.")]
Std = Annotated[
    bool, Option("--std", help="Add each result's standard deviation, such as T_std. An ensemble always does.")
]
Extrapolate = Annotated[
    bool, Option("--extrapolate", help="Allow points outside the fitted box and ranges, where errors are not known.")
]

# How data are read. These set keys of the case's [data] table.
DataFiles = Annotated[list[Path], Argument(metavar="DATA...", help="Data files, or folders of numbered files.")]
DataCase = Annotated[Path | None, Option("--case", help="A case file, whose [data] table says how to read the data.")]
Names = Annotated[str, Option(help="The files' own names for coordinates and fields, such as u=Speed1,T=Probe.")]
DataUnits = Annotated[str, Option(help="The units of the data, by quantity or name, such as length=mm,velocity=mm/s.")]
FrameInterval = Annotated[
    str | None, Option(help='The time between numbered files or frames, or their rate, such as "0.1 s" or "15 Hz".')
]
PixelSize = Annotated[str | None, Option(help='For PIV in pixels: the length of one pixel, such as "0.02 mm".')]
PulseInterval = Annotated[
    str | None, Option(help='For PIV displacements: the time between the two images of a pair, such as "2 ms".')
]
At = Annotated[str | None, Option("--at", help="For VTK and OpenFOAM files: read the values at points or at cells.")]
Trajectory = Annotated[int | None, Option(help="For files of The Well: the trajectory to read, counted from 1.")]
Encoding = Annotated[str | None, Option(help="The encoding of text files, such as cp1252 or utf-16 (default: UTF-8).")]


def parse_words(text: str) -> list[str]:
    """The items of a list such as "u, v,T"."""
    return [word.strip() for word in text.split(",") if word.strip()]


def parse_numbers(text: str) -> dict[str, float]:
    """The items of a list such as "T=0.25,u=0.1"."""
    numbers = {}
    for word in parse_words(text):
        name, _, value = word.partition("=")
        try:
            numbers[name.strip()] = float(value)
        except ValueError as error:
            raise InputError(f"'{text}' is not a list of name=number. Write it like T=0.25,u=0.1.") from error
    return numbers


def _parse_texts(option: str, text: str) -> dict[str, str]:
    """The items of a list such as "u=Speed,T=Probe"."""
    texts = {}
    for word in parse_words(text):
        name, equals, value = word.partition("=")
        if not equals:
            raise InputError(f"{option} '{text}' is not a list of name=value, with commas between them.")
        texts[name.strip()] = value.strip()
    return texts


def data_keys(
    names: str,
    units: str,
    frame_interval: str | float | None,
    pixel_size: str | None,
    pulse_interval: str | None,
    at: str | None,
    trajectory: int | None,
    encoding: str | None,
) -> dict[str, Any]:
    """The keys of a case's [data] table that the options set. None leaves a key as the case has it."""
    if frame_interval is not None:
        with suppress(ValueError):  # With a unit, it stays a text.
            frame_interval = float(frame_interval)
    return {
        "names": _parse_texts("--names", names) or None,
        "units": _parse_texts("--units", units) or None,
        "frame_interval": frame_interval,
        "pixel_size": pixel_size,
        "pulse_interval": pulse_interval,
        "at": at,
        "trajectory": trajectory,
        "encoding": encoding,
    }
