"""All that a written table says besides its values."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from starloom import __version__
from starloom.schema import Array

if TYPE_CHECKING:
    import xarray as xr

ABOUT = "starloom"
"""The key under which a file keeps its description."""
PRINTABLE = "".join(map(chr, range(32, 127))).replace("%", "")
"""What percent-encoding leaves as it is, in formats whose text must be ASCII."""
_ROWS_A_PIECE = 65_536


@dataclass(frozen=True)
class Description:
    dimension: str = "spectrum"
    columns: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The CF attributes of each column."""
    attrs: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls, dimension: str, columns: Mapping[str, Mapping[str, Any]], attrs: Mapping[str, Any]
    ) -> Description:
        """In plain types, and with the version of starloom unless ``attrs`` name one."""
        kept = {key: value for key, value in attrs.items() if key != "store_sha256"}
        parts = {"columns": columns, "attrs": {"starloom_version": __version__} | kept}
        return cls(dimension, **json.loads(to_json(parts)))

    @classmethod
    def of_dataset(cls, dataset: xr.Dataset) -> Description:
        """That of a dataset whose variables all start with one dimension."""
        (dimension,) = {variable.dims[0] for variable in dataset.variables.values()}
        columns = {str(name): variable.attrs for name, variable in dataset.variables.items()}
        return cls.of(str(dimension), columns, dataset.attrs)

    def json(self) -> str:
        """As a file keeps it under ``ABOUT``."""
        return to_json(asdict(self))

    def standard_unit(self, name: str) -> tuple[str | None, str]:
        """A column's unit and meaning, for FITS and VOTable. Neither standard knows the dex."""
        unit, meaning = self.columns[name].get("units"), self.columns[name].get("long_name", "")
        if unit and unit.startswith("dex"):
            return None, f"{meaning} [{unit}]".strip()
        return unit, meaning

    def flags(self, name: str) -> dict[str, int]:
        """The mask of each flag that a column holds."""
        column = self.columns[name]
        meanings = column.get("flag_meanings", "").split()
        return dict(zip(meanings, column.get("flag_masks", []), strict=True))


def variables_of(dataset: xr.Dataset) -> dict[str, xr.Variable]:
    """A dataset's variables, coordinates first. Lazy ones stay lazy."""
    return {str(name): dataset.variables[name] for name in (*dataset.coords, *dataset.data_vars)}


def columns_of(dataset: xr.Dataset) -> dict[str, Array]:
    """The values of a dataset's variables, coordinates first."""
    return {name: variable.values for name, variable in variables_of(dataset).items()}


def in_pieces(columns: Mapping[str, Any]) -> Iterator[dict[str, Array]]:
    """The rows of columns that may be lazy, a few at a time. There is at least one piece."""
    for start in range(0, max([1, *map(len, columns.values())]), _ROWS_A_PIECE):
        yield {name: np.asarray(v[start : start + _ROWS_A_PIECE]) for name, v in columns.items()}


def text_widths(columns: Mapping[str, Any], encode: Callable[[str], str] = str) -> dict[str, int]:
    """The length of the longest cell of each text column, and at least 1."""
    widths = {name: 1 for name, values in columns.items() if is_text(values)}
    for piece in in_pieces({name: columns[name] for name in widths}):
        for name, cells in piece.items():
            widths[name] = max([widths[name], *(len(encode(cell)) for cell in set(cells.tolist()))])
    return widths


def is_text(values: Array) -> bool:
    """Whether a column holds strings, in any of NumPy's types."""
    return values.dtype.kind in "OUST"


def to_json(value: Any) -> str:
    """JSON with sorted keys, and with NumPy's arrays and numbers as plain ones."""
    return json.dumps(value, default=lambda array: array.tolist(), sort_keys=True)
