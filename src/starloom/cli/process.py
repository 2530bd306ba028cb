"""What the command does to its own process, so that it starts and ends quickly.

A small job's time is mostly that of its imports. None of this may be done to a user's Python.
"""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

from starloom.errors import StarloomError

_is_own = False
"""Whether the process is the command's own, and not that of a program which calls it."""


def run(command: Callable[[], object]) -> None:
    """Run the command as the only job of this process, which then ends."""
    global _is_own
    _is_own = True
    status: str | int | None = None

    def leave() -> None:
        """Python would free every object, one by one."""
        if isinstance(status, int):
            with suppress(OSError, ValueError):  # Python's own exit reports a failure to write
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(status)

    atexit.register(leave)  # the first to be registered is the last to run
    signal.signal(signal.SIGTERM, _stop)
    gc.set_threshold(1_000_000)  # imports make many objects and no garbage
    try:
        command()
    except StarloomError as error:
        print(f"starloom: {error}", file=sys.stderr)
        sys.exit(status := 1)
    except SystemExit as end:
        status = end.code or 0
        raise


def hide(*packages: str) -> None:
    """Make packages that the command will not use look as if they were not installed.

    Libraries import what they could work with, if they find it: xarray imports dask's arrays,
    which takes as long as importing xarray does.
    """
    if _is_own:
        for name in packages:
            sys.modules.setdefault(name, None)  # type: ignore[arg-type]


def load_kernels_quickly() -> None:
    """For a command that fits, or that draws a fit."""
    if _is_own:
        from starloom.fitting.kernels.jit import defer_compiler

        defer_compiler()
        # A kernel that sums an array loads this module, which looks for SciPy's BLAS. None uses it.
        if (blas := "scipy.linalg.cython_blas") not in sys.modules:
            hide(blas)
            import numba.np.arraymath  # noqa: F401

            del sys.modules[blas]


def _stop(number: int, _: object) -> None:
    """Leave as an interrupt does, so that drafts are removed and workers are stopped."""
    signal.signal(number, signal.SIG_IGN)  # a second signal must not cut the cleaning short
    sys.exit(128 + number)
