"""The commands that use a run: predict, score, report and export."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import benard
from benard.cli import options
from benard.cli.messages import reporting_errors
from benard.cli.options import parse_numbers, parse_words
from benard.cli.printing import print_scores


def predict(
    run: options.RunFolder,
    like: Annotated[Path, Option(help="A file or a folder, whose coordinates are the points at which to evaluate.")],
    out: options.ResultFile,
    fields: Annotated[str | None, Option(help="Results by name, such as u,T,dT_dz (default: all fields).")] = None,
    derivatives: Annotated[bool, Option("--derivatives", help="Add every first derivative of these fields.")] = False,
    vorticity: Annotated[bool, Option("--vorticity", help="Add the components of the vorticity.")] = False,
    flux: Annotated[
        bool, Option("--flux", help="Add the heat flux, or a transport equation's flux -k grad u + a u.")
    ] = False,
    std: options.Std = False,
    extrapolate: options.Extrapolate = False,
    overwrite: options.OverwriteFile = False,
    verbose: options.Verbose = False,
) -> None:
    """Evaluate a run at the coordinates of a file.

    The results are in that file's order, and in the units of the run's data. An ensemble gives its mean.
    """
    with reporting_errors(verbose):
        names = parse_words(fields or "")
        benard.predict(
            run,
            like,
            out,
            fields=names,
            derivatives=derivatives,
            vorticity=vorticity,
            flux=flux,
            std=std,
            extrapolate=extrapolate,
            overwrite=overwrite,
        )


def score(
    run: options.RunFolder,
    truth: Annotated[
        list[Path], Argument(metavar="TRUTH...", help="The reference: files or folders, as `fit` takes them.")
    ],
    json: Annotated[bool, Option("--json", help="Print JSON in place of a table.")] = False,
    baseline: Annotated[
        bool,
        Option(
            "--baseline",
            help="Add the errors of the best simple interpolation of the run's data, and of a linear regression on "
            "the coordinates and T.",
        ),
    ] = False,
    data: Annotated[
        list[Path] | None,
        Option(
            help="The data that were fitted, if they are no longer where the run records them. Repeat it for several "
            "files. It implies --baseline."
        ),
    ] = None,
    extrapolate: options.Extrapolate = False,
    verbose: options.Verbose = False,
) -> None:
    """Measure a run's errors against a reference.

    The table has a row for each field, and their average. rmse and mae are in the field's unit, and the columns that
    end in _pct are percentages. The pressure's mean at each time is subtracted first.
    """
    with reporting_errors(verbose):
        scores = benard.score(run, truth, baseline=baseline, data=data or None, extrapolate=extrapolate)
        if json:
            print(scores.to_json(orient="index", indent=2))
        else:
            print_scores(scores)


def report(
    run: options.RunFolder,
    truth: Annotated[
        list[Path] | None, Option(help="A reference file or folder to compare with. Repeat the option for several.")
    ] = None,
    verbose: options.Verbose = False,
) -> None:
    """Write a run's report, and print its path.

    RUN/report.html is one self-contained page with the verdict, the error estimates, the notes on the data, and
    figures of the fields, the statistics and the residuals.
    """
    with reporting_errors(verbose):
        print(benard.report(run, truth or None))


def export(
    run: options.RunFolder,
    out: Annotated[
        Path, Option("--out", "-o", help="The file to write: .nc, .csv, .pvd for ParaView, or .gif for an animation.")
    ],
    fields: Annotated[str, Option(help="Results by name, such as T,w,Q (default: the fields and derived ones).")] = "",
    points: Annotated[
        int | None, Option(help="The number of points along the longest side (default: 64 in 3D, otherwise 192).")
    ] = None,
    times: Annotated[int, Option(help="The number of evenly spaced times.")] = 50,
    at: Annotated[str, Option(help="Axes to hold fixed, in the units of the run's data, such as y=20.")] = "",
    std: options.Std = False,
    overwrite: options.OverwriteFile = False,
    verbose: options.Verbose = False,
) -> None:
    """Write a run on an even grid, or animate a slice of it.

    By default the result holds all fields, with the vorticity, Q, the dissipation and the heat flux. An animation
    shows an upright slice through the middle of the box, unless --at chooses another.
    """
    with reporting_errors(verbose):
        benard.export(
            run,
            out,
            fields=parse_words(fields),
            points=points,
            times=times,
            at=parse_numbers(at),
            std=std,
            overwrite=overwrite,
        )
