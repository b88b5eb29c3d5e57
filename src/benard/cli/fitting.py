"""The commands that fit models: demo, fit and reproduce."""

import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import benard
from benard.cli import options
from benard.cli.messages import reporting_errors
from benard.cli.options import data_keys, parse_numbers
from benard.cli.printing import print_scores, print_summary

STARTED = time.monotonic()
"""--time counts from here, so that it includes the seconds in which JAX loads."""


def demo(
    out: options.NewRunFolder = Path("demo-run"),
    seconds: Annotated[float, Option("--time", help="The wall time for the fit, in seconds.")] = 65.0,
    overwrite: options.OverwriteRun = False,
    verbose: options.Verbose = False,
) -> None:
    """Recover a 3D plume's velocity and pressure from packaged data.

    The fit sees half of the temperatures, the velocity on the faces of the box, and the first snapshot. Besides the
    run and its report, the folder gets observed.nc and truth.nc, to try the other commands on.
    """
    with reporting_errors(verbose):
        run, scores = benard.demo(out, time=seconds, overwrite=overwrite)
        print("Against the simulation that the data came from:")
        print_scores(scores[["correlation", "r2", "rel_l2_centred_pct"]])
        print_summary(run.summary)
        print(f"Report: {run.path / 'report.html'}")


def fit(
    out: options.NewRunFolder,
    data: Annotated[
        list[Path] | None,
        Argument(help="Data files, or folders of numbered files. Every value that is not NaN is observed."),
    ] = None,
    case: Annotated[Path | None, Option(help="A TOML file with the equation, domain and walls.")] = None,
    seconds: Annotated[
        float | None,
        Option(
            "--time", help="The wall time for the whole command, in seconds. With --steps, it can only pause the fit."
        ),
    ] = None,
    steps: Annotated[
        int | None, Option(help="The total number of optimiser steps. Such a run repeats exactly, and resumes exactly.")
    ] = None,
    seed: Annotated[int | None, Option(help="The seed of the random numbers (default: 0).")] = None,
    model: Annotated[
        str | None,
        Option(help="spline for B-splines, mlp for a neural network, or auto (default) to choose from the problem."),
    ] = None,
    ensemble: Annotated[
        int | None,
        Option(help="Fit so many independent models, such as 5, to check the error bars. They share the time."),
    ] = None,
    tolerance: Annotated[
        str | None,
        Option(help="Compress the data to within this RMS error, such as 1% of each field's standard deviation."),
    ] = None,
    tiles: Annotated[
        str, Option(help="Fit the box in so many parts along each axis, such as t=4,x=2 (default: as the data need).")
    ] = "",
    workers: Annotated[
        int | None, Option(help="The number of local processes that fit tiles or an ensemble's members side by side.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(help="The address of a Dask cluster that fits the tiles or members.")
    ] = None,
    append: Annotated[bool, Option("--append", help="Add the data's later times to the run in the folder.")] = False,
    start: Annotated[Path | None, Option(help="The folder of another run, whose fields are the first guess.")] = None,
    resume: Annotated[
        bool, Option("--resume", help="Continue the run in the folder. The data and the case need not be repeated.")
    ] = False,
    overwrite: options.OverwriteRun = False,
    ra: Annotated[float | None, Option("--Ra", "--ra", help="The Rayleigh number.")] = None,
    pr: Annotated[float | None, Option("--Pr", "--pr", help="The Prandtl number.")] = None,
    scaling: Annotated[
        str | None,
        Option(help="The unit of velocity: thermal for kappa sqrt(Ra) / H, or freefall for sqrt(g beta dT H)."),
    ] = None,
    viscosity: Annotated[
        float | None, Option(help="The kinematic viscosity of a flow without temperature, in the data's units.")
    ] = None,
    steady: Annotated[bool | None, Option("--steady", help="The flow does not change in time.")] = None,
    dimensions: Annotated[
        int | None, Option(help="Give 2 to state that a flow whose data lie on one plane is two-dimensional.")
    ] = None,
    names: options.Names = "",
    units: options.DataUnits = "",
    frame_interval: options.FrameInterval = None,
    pixel_size: options.PixelSize = None,
    pulse_interval: options.PulseInterval = None,
    at: options.At = None,
    trajectory: options.Trajectory = None,
    encoding: options.Encoding = None,
    quiet: options.Quiet = False,
    verbose: options.Verbose = False,
) -> None:
    """Fit a model of all fields to the equations and any data.

    With neither --time nor --steps, the fit stops when it no longer improves. It prints a verdict (trusted, doubtful
    or failed) with its reasons, and each field's estimated error. Options take precedence over the case, and the case
    over the attributes of the files. After Ctrl-C, --resume continues.
    """
    with reporting_errors(verbose):
        reading = data_keys(names, units, frame_interval, pixel_size, pulse_interval, at, trajectory, encoding)
        # A count that is no whole number is passed on, so that the check of the case names it.
        tile_counts = {axis: int(n) if n.is_integer() else n for axis, n in parse_numbers(tiles).items()}
        run = benard.fit(
            data,
            case,
            out=out,
            time=seconds,
            steps=steps,
            seed=seed,
            model=model,
            ensemble=ensemble,
            tolerance=tolerance,
            tiles=tile_counts or None,
            workers=workers,
            scheduler=scheduler,
            start=start,
            resume=resume,
            overwrite=overwrite,
            append=append,
            progress=not quiet,
            started=STARTED,
            Ra=ra,
            Pr=pr,
            scaling=scaling,
            viscosity=viscosity,
            steady=steady,
            dimensions=dimensions,
            **reading,
        )
        print_summary(run.summary)


def reproduce(
    name: Annotated[str, Argument(help="The study: boundary-layers or convection.")],
    out: Annotated[
        Path | None, Option("--out", "-o", help="The folder for the runs and the report (default: NAME, or NAME-full).")
    ] = None,
    full: Annotated[
        bool, Option("--full", help="Run the convection study at the paper's size, which takes weeks on a GPU.")
    ] = False,
    seconds: Annotated[
        float | None, Option("--time", help="The seconds for each fit, in place of the study's own budgets.")
    ] = None,
    quiet: options.Quiet = False,
    verbose: options.Verbose = False,
) -> None:
    """Run the experiments of one of the two papers.

    The paper's own setup runs beside benard's defaults, and the folder gets scores.csv and report.html. After an
    interruption, the same command goes on where it was.
    """
    with reporting_errors(verbose):
        table = benard.reproduce(name, out, full=full, time=seconds, progress=not quiet)
        print_scores(table)
        print(f"Report: {table.attrs['report']}")
