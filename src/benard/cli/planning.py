"""The command that plans further measurements: suggest."""

from pathlib import Path
from typing import Annotated

from typer import Option

import benard
from benard.cli import options
from benard.cli.messages import reporting_errors


def suggest(
    run: options.RunFolder,
    probes: Annotated[int, Option(help="The number of probes, from 1 to 200.")] = 5,
    field: Annotated[
        str | None, Option(help="The field that they record, such as T (default: the one with the largest error).")
    ] = None,
    noise: Annotated[
        float | None, Option(help="A probe's noise, in the field's unit (default: 1% of the field's spread).")
    ] = None,
    out: Annotated[Path | None, Option("--out", "-o", help="A .csv file to write the table to.")] = None,
    overwrite: options.OverwriteFile = False,
    verbose: options.Verbose = False,
) -> None:
    """Rank the places where further probes would most reduce a field's error.

    A probe is a fixed point that records the field at all times. Each row has a place, the present standard deviation
    there, and the error that is expected to remain with this probe and those above it.
    """
    with reporting_errors(verbose):
        plan = benard.suggest(run, out, probes=probes, field=field, noise=noise, overwrite=overwrite)
        print(f"Estimated error of {plan.attrs['field']} without further probes: {plan.attrs['error_pct']:.3g}%")
        labels = {name: f"{name} [{unit}]" for name, unit in plan.attrs["units"].items()}
        # Coordinates keep more digits, since a box may lie far from its origin.
        sizes = dict.fromkeys(plan.columns[-2:], "{:.3g}".format)
        print(plan.to_string(index=False, header=[labels.get(name, name) for name in plan], formatters=sizes))
