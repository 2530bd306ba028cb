"""How ``starloom fit`` came by each row, so that ``starloom plot`` can do the same.

It is a column, since CSV has nowhere else to keep it, and so that it stays with a row that is cut
out or joined to others. Its form is a URL's query: ``file=../spectra/a.fits&fwhm=2.5&air=True``.
"""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode

import numpy as np
import xarray as xr
from pydantic import Field, ValidationError

from starloom.errors import StarloomError
from starloom.params.spectra import Unstated
from starloom.schema import text
from starloom.spectra.exposures import exposure_files
from starloom.spectral.lattice import Lattice

COLUMN = "provenance"
_MEANING = text("The file, relative to this table, and the options that starloom fit was given")
_ANY_BYTES = "surrogateescape"


class Provenance(Unstated):
    file: Path
    arms: tuple[Path, ...] = ()
    """The other files of the same exposure."""
    row: int = Field(0, ge=0)
    """Among the file's spectra."""
    project: Path | None = None
    method: str | None = None
    mcmc: bool | None = None
    lattice: tuple[float, float, int] | None = None
    """Of a native fit: the start, the step and the size."""

    @classmethod
    def parse(cls, cell: str, table: Path) -> "Provenance":
        """Paths are made to start from the folder of ``table``."""

        def placed(path: str) -> Path:
            return Path(os.path.normpath(table.resolve().parent / path))

        pairs = parse_qsl(cell, errors=_ANY_BYTES)
        fields: dict[str, Any] = dict(pairs)
        fields |= {name: placed(fields[name]) for name in {"file", "project"} & fields.keys()}
        fields["arms"] = [placed(path) for name, path in pairs if name == "arms"]
        if "lattice" in fields:
            fields["lattice"] = fields["lattice"].split(",")
        try:
            return cls(**fields)
        except ValidationError as error:
            raise StarloomError(
                f"{table}: {cell!r} in column {COLUMN} is damaged. Fit the spectrum again."
            ) from error


def with_provenance(
    catalogue: xr.Dataset,
    table: Path,
    files: Mapping[str, Path],
    project: Path | None,
    options: Mapping[str, Any],
) -> xr.Dataset:
    """For a catalogue that will be written to ``table``. ``files`` has each source's path."""
    folder = table.parent.resolve()
    shared = {"project": project and os.path.relpath(project, folder)}
    shared |= {name: _as_typed(value) for name, value in options.items()}
    sources, ids = catalogue["source"].values, catalogue["spectrum_id"].values
    joined = {s for s, name in zip(sources, ids, strict=True) if name.startswith(f"{s}+")}
    groups = {s: group for group in (exposure_files(files) if joined else ()) for s in group}
    seen, cells = Counter[str](), []
    for source in sources:
        others = groups[source].items() if source in joined else ()
        fields = {
            "file": os.path.relpath(files[source], folder),
            "arms": [os.path.relpath(path, folder) for name, path in others if name != source],
            "row": seen[source] or None,
        }
        given = {name: value for name, value in (fields | shared).items() if value is not None}
        cells.append(urlencode(given, doseq=True, safe="/:", errors=_ANY_BYTES))
        seen[source] += 1
    return catalogue.assign({COLUMN: ("spectrum", np.array(cells, object), _MEANING.attrs)})


def _as_typed(value: Any) -> Any:
    """A lattice as its three numbers, and an option that was repeated as one list."""
    if isinstance(value, Lattice):
        return f"{value.start},{value.step},{value.size}"
    return ",".join(value) if isinstance(value, list) else value
