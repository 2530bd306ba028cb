"""How every kernel is compiled, and where its machine code is kept."""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from starloom.store.cache import cache_folder
from starloom.store.sources import code_key

F = TypeVar("F", bound=Callable[..., Any])
COMPILING = "Compiling the fit for this processor, once"
_OPTIONS: dict[str, Any] = {
    # Enough freedom to vectorise sums, while NaN and infinity keep their meaning.
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
}


def kernel(function: F) -> F:
    """Compile a function on first use, and keep its code in the user's cache.

    numba notices an edit only in a kernel's own file, and not in one whose kernels it calls. So
    the cache's folder is named after all the code that the kernel's module imports.
    """
    folder = cache_folder("kernels") / code_key(function.__module__)[:16]
    _FOLDERS.add(folder)
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)  # type: ignore[attr-defined]
    try:
        return cast(F, numba.njit(cache=True, **_OPTIONS)(function))
    finally:
        numba.config.CACHE_DIR = usual  # type: ignore[attr-defined]


def inlined(function: F) -> F:
    """For a kernel that another calls in its innermost loop."""
    return cast(F, numba.njit(inline="always", **_OPTIONS)(function))


def defer_compiler() -> None:
    """Put off the loading of numba's compiler until something has to be compiled, and say so then.

    Before it reads a kernel from its cache, numba imports its implementations of all of Python and
    NumPy, and SciPy's linear algebra. That takes a fifth of a small fit's time, and our kernels
    need only its memory manager. Other programs' kernels may need more, so this is only for a
    process that runs starloom alone.
    """
    context, first_process = cpu_target.target_context, os.getpid()

    class Restorer(event.Listener):
        def on_start(self, _: event.Event) -> None:
            if vars(context).pop("refresh", None):
                if os.getpid() == first_process:  # and not one of its workers
                    print(COMPILING, file=sys.stderr)
                context.refresh()

        def on_end(self, _: event.Event) -> None:
            pass

    context.refresh = lambda: rtsys.initialize(context)
    event.register("numba:compile", Restorer())


def forget_kernels() -> None:
    """Delete the kept machine code, so that what is damaged is compiled again."""
    for folder in _FOLDERS:
        shutil.rmtree(folder, ignore_errors=True)


_FOLDERS: set[Path] = set()
