"""The command line. Each command parses its options, calls one public function, and prints.

Nothing here imports JAX or the numerical packages, so that `--help` answers at once.
"""

import typer

from benard.cli import data, fitting, options, planning, results, solving
from benard.cli.messages import logging_to_stderr

app = typer.Typer(
    help="""Reconstruct all fields of a buoyant flow from partial data, and solve boundary-layer problems.

    The exit status is 0 on success, 2 for bad input or a lack of memory, 3 if a fit or a simulation broke down, and
    130 after Ctrl-C.
    """,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

COMMANDS = (
    fitting.demo,
    fitting.fit,
    results.predict,
    results.score,
    results.report,
    results.export,
    planning.suggest,
    data.inspect,
    data.convert,
    solving.simulate,
    data.thin,
    solving.multiscale,
    fitting.reproduce,
)

for command in COMMANDS:
    app.command()(command)


@app.callback()
def _global_options(context: typer.Context, verbose: options.Verbose = False) -> None:
    context.with_resource(logging_to_stderr(verbose))


def main() -> None:
    app(prog_name="benard")
