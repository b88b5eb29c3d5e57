"""The commands that work on data files: inspect, convert and thin."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import benard
from benard.cli import options
from benard.cli.messages import reporting_errors
from benard.cli.options import data_keys, parse_numbers, parse_words
from benard.cli.printing import print_list
from benard.physics.fields import FIELDS


def inspect(
    data: options.DataFiles,
    case: options.DataCase = None,
    names: options.Names = "",
    units: options.DataUnits = "",
    frame_interval: options.FrameInterval = None,
    pixel_size: options.PixelSize = None,
    pulse_interval: options.PulseInterval = None,
    at: options.At = None,
    trajectory: options.Trajectory = None,
    encoding: options.Encoding = None,
    verbose: options.Verbose = False,
) -> None:
    """Show how some files are read.

    The table gives each variable's role, unit, extent and percentage of gaps. The notes below it name any mistakes,
    such as a flipped sign. They also say what a fit would still need, and what the readers masked or assumed.
    """
    with reporting_errors(verbose):
        reading = data_keys(names, units, frame_interval, pixel_size, pulse_interval, at, trajectory, encoding)
        description = benard.inspect(data, case, **reading)
        print(description.round({"unknown_pct": 2}).to_string(float_format="{:.12g}".format, na_rep="-"))
        print_list(description.attrs["notes"])


def convert(
    data: options.DataFiles,
    out: options.ResultFile,
    case: options.DataCase = None,
    names: options.Names = "",
    units: options.DataUnits = "",
    frame_interval: options.FrameInterval = None,
    pixel_size: options.PixelSize = None,
    pulse_interval: options.PulseInterval = None,
    at: options.At = None,
    trajectory: options.Trajectory = None,
    encoding: options.Encoding = None,
    overwrite: options.OverwriteFile = False,
    verbose: options.Verbose = False,
) -> None:
    """Join files into one, with the usual names and SI units.

    Values that state no unit stay as they are. The printed notes say what was masked or assumed, and what the result
    could not hold.
    """
    with reporting_errors(verbose):
        reading = data_keys(names, units, frame_interval, pixel_size, pulse_interval, at, trajectory, encoding)
        converted = benard.convert(data, out, case, overwrite, **reading)
        print_list(converted.attrs["notes"])


def thin(
    reference: Annotated[Path, Argument(help="A file with the whole flow.")],
    out: options.ResultFile,
    bulk: Annotated[
        str, Option(help="The fraction of all points to keep, by field, such as T=0.25,velocity=0.01.")
    ] = "",
    faces: Annotated[
        str, Option(help="Keep the velocity on these faces of the box, such as x_min,z_max, or on all.")
    ] = "",
    face_share: Annotated[float, Option(help="The fraction of those faces' points to keep.")] = 1.0,
    first: Annotated[
        float, Option(help="The fraction of the first snapshot's points at which to keep the velocity and T.")
    ] = 0.0,
    plane: Annotated[str, Option(help="Draw --bulk only from the grid plane nearest to this one, such as y=0.6.")] = "",
    every: Annotated[int, Option(help="Keep only every nth snapshot, beginning with the first.")] = 1,
    noise: Annotated[
        float, Option(help="Add Gaussian noise of this size, as a fraction of each field's standard deviation.")
    ] = 0.0,
    seed: Annotated[int, Option(help="The seed of the random numbers.")] = 0,
    overwrite: options.OverwriteFile = False,
    verbose: options.Verbose = False,
) -> None:
    """Keep some values of a known flow, as a measurement would.

    A value is kept if any of --bulk, --faces and --first selects it. Fractions are from 0 to 1, and each point is
    drawn at random with that probability.
    """
    with reporting_errors(verbose):
        observed = benard.thin(
            reference,
            out,
            bulk=parse_numbers(bulk),
            faces=parse_words(faces),
            face_share=face_share,
            first=first,
            plane=parse_numbers(plane),
            every=every,
            noise=noise,
            seed=seed,
            overwrite=overwrite,
        )
        print(", ".join(f"{name}: {int(observed[name].count()):,} values" for name in FIELDS if name in observed))
