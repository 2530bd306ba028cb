"""The options and the warnings that ``starloom predict`` and ``starloom ssp`` share."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from typer import Option

ResolvingPower = Annotated[float | None, Option(help="Smooth to this λ / FWHM.")]
Fwhm = Annotated[float | None, Option(help="Smooth to this FWHM, in Å.")]
Wavelengths = Annotated[
    tuple[float, float, float] | None,
    Option(metavar="FIRST LAST STEP", help="Give the flux on this even grid of wavelengths, in Å."),
]
Air = Annotated[bool, Option("--air", help="Wavelengths in air, not vacuum.")]
Repo = Annotated[
    str | None,
    Option(
        help="A project's folder or git URL. By default it is the project that you are in, and "
        "outside a project the models that come with starloom are used."
    ),
]
Rev = Annotated[str | None, Option(help="A git revision; by default the workspace.")]
Shipped = Annotated[
    bool, Option("--shipped", help="Use the models that come with starloom, even in a project.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output.")]


@contextmanager
def printing_warnings() -> Iterator[None]:
    """Print each distinct warning as one line, without Python's file and line."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        print(f"starloom: warning: {message}", file=sys.stderr)
