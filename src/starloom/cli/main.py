"""The ``starloom`` command."""

import atexit
import errno
import gc
import os
import signal
import sys
from typing import Annotated

import typer

from starloom import __version__
from starloom.cli import fit, predict, project
from starloom.errors import StarloomError

_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG

app = typer.Typer(
    help="Fit stellar spectra, predict them from labels, and version the results.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    fit.fit,
    fit.plot,
    predict.predict,
    predict.ssp,
    project.anchor,
    project.init,
    project.release,
    project.refill,
    project.diff,
    project.export,
    project.upgrade,
    project.stage,
):
    # Left to itself, the list of commands cuts each summary short.
    app.command(short_help=str(command.__doc__).splitlines()[0])(command)


@app.callback(invoke_without_command=True)
def _options(
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    if version:
        print(f"starloom {__version__}")
        raise typer.Exit


def main() -> None:
    """Run the command. Bad input and a full disk end it with one line, and status 1."""
    signal.signal(signal.SIGTERM, _stop)
    gc.set_threshold(50_000, 20)  # imports make many objects and no garbage
    atexit.register(gc.freeze)  # or Python would search them all for garbage as it exits
    try:
        try:
            app()
        finally:
            print(end="", flush=True)
    except StarloomError as error:
        sys.exit(f"starloom: {error}")
    except OSError as error:
        if error.errno not in (*_NO_ROOM, errno.EPIPE):
            raise
        # Python would try to write what is left when it exits, and report that too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        reason = f"starloom: {error.filename or 'The output'} cannot be written: {error.strerror}"
        sys.exit(reason if error.errno in _NO_ROOM else 1)  # a reader such as `head` has had enough


def _stop(number: int, _: object) -> None:
    """Leave as an interrupt does, so that drafts are removed and workers are stopped."""
    signal.signal(number, signal.SIG_IGN)  # a second signal must not cut the cleaning short
    sys.exit(128 + number)
