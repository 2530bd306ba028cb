"""What ``starloom predict`` does: from options and a table of stars to a file."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from starloom.ssf import files
from starloom.ssf.prediction import Column, Prediction
from starloom.ssf.predictor import Predictor
from starloom.ssf.request import Request


def predict_file(
    predictor: Predictor,
    request: Request,
    table: Path | None,
    filters: list[str],
    output: Path,
    overwrite: bool,
) -> str:
    """Write spectra, or magnitudes in any ``filters``, and give a line that says what was written.

    The request's own labels fill the columns that the ``table`` of stars lacks.
    """
    count, more = 1, {}
    if table:
        from starloom.ssf.star_table import read_stars

        read = read_stars(table, predictor.labels, request.stated())
        columns: dict[str, Any] = read.columns
        count, request = max(map(len, columns.values())), replace(request, **columns)
        more = {name: Column(("spectrum",), values, {}) for name, values in read.names.items()}
        unused = f" Not used: {', '.join(read.unused)}." * bool(read.unused)
        print(f"{table} gives {', '.join(columns)}.{unused}")
    if not filters:
        more |= files.spectrum_facts(predictor.sampling(request).resolving_power, request.air)
    files.check_size(output, count * len(filters or more["resolving_power"].values))
    quantities = ["magnitude"] if filters else ["flux", "uncertainty"]
    most = files.PIECES.get(output.suffix.lower())
    covered, scale = 0, ""

    def counted() -> Iterator[list[Prediction]]:
        nonlocal covered, scale
        for piece in predictor.pieces(request, quantities, filters, most):
            covered += int(piece[0].coords["covered"].values.sum())
            scale = piece[0].data.attrs["normalisation"]
            yield piece

    files.write_predictions(counted(), more, output, overwrite)
    return (
        f"Wrote {output}; {covered:,} of {count:,} stars are covered. Normalisation: {scale}. "
        f"Library: {predictor.library}. Grid: {predictor.grid}."
    )
