"""The ``starloom`` command."""

from typing import Annotated

import typer

from starloom import __version__
from starloom.cli import (
    anchor,
    diff,
    export,
    fit,
    init,
    plot,
    predict,
    process,
    release,
    ssp,
    stage,
    upgrade,
)

app = typer.Typer(
    help="Fit stellar spectra, predict them from labels, and version the results.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    fit.fit,
    plot.plot,
    predict.predict,
    ssp.ssp,
    anchor.anchor,
    init.init,
    release.release,
    diff.diff,
    export.export,
    upgrade.upgrade,
    stage.stage,
):
    # Left to itself, the list of commands cuts each summary short.
    app.command(short_help=str(command.__doc__).splitlines()[0])(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"starloom {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    if context.invoked_subcommand not in ("fit", "stage"):  # only these two can use a cluster
        process.hide("dask")


def main() -> None:
    process.run(app)
