"""From stars to their spectra or magnitudes, a block of stars at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from starloom.schema import Array
from starloom.spectral import photometry
from starloom.spectral.extinction import transmission
from starloom.ssf.blend import Blend
from starloom.ssf.domain import Labels
from starloom.ssf.prediction import Column
from starloom.ssf.sampling import Sampling
from starloom.ssf.whole import WholeModel

_BLOCK = 128
"""Stars predicted together, so that their kernel rows stay in the processor's cache."""
_BLOCK_VALUES = 2_000_000
"""A block is smaller where its stars' returned pixels would pass this."""


@dataclass(frozen=True)
class Measurer:
    """Takes stars to spectra on the pixels asked for or, given filters, to magnitudes."""

    model: WholeModel | Blend
    sampling: Sampling
    filters: Sequence[str]

    @property
    def width(self) -> int:
        return len(self.filters or self.sampling.wavelength)

    def axis(self) -> dict[str, Column]:
        """The coordinates of the last dimension, its own first."""
        model, sampling = self.model, self.sampling
        if not self.filters:
            axis = {"wavelength": Column.wavelength(sampling.wavelength, sampling.air)}
            if isinstance(model, WholeModel):
                shares = sampling.interpolated(model.empirical).copy()
                axis["in_library"] = Column.named("in_library", ("wavelength",), shares)
            return axis
        columns = {
            "filter": np.array(self.filters, object),
            "system": np.array(list(map(photometry.system_of, self.filters)), object),
        }
        if isinstance(model, WholeModel):
            library = model.wavelength[model.empirical > 0]
            missing = [photometry.missing_share(library, name) for name in self.filters]
            columns["in_library"] = 1 - np.array(missing)
        return {name: Column.named(name, ("filter",), values) for name, values in columns.items()}

    def measure(self, stars: Labels, wanted: Array, quantity: str) -> Array:
        """(star, width), with NaN for the stars that are not wanted."""
        # Physical units need double precision for their range.
        dtype = float if "luminosity" in stars or self.filters else np.float32
        values = np.empty((len(wanted), self.width), dtype)
        values[~wanted] = np.nan
        for rows, block in star_blocks(stars, wanted, min(_BLOCK, _BLOCK_VALUES // self.width + 1)):
            flux = self.model.spectra(block, self.sampling.smoothed, quantity == "uncertainty")
            if self.filters:
                values[rows] = self._magnitudes(flux, block)
            else:
                values[rows] = self.sampling.rebinned(_reddened(flux, self.model.extinction, block))
        return values

    def _magnitudes(self, flux: Array, stars: Labels) -> Array:
        model = self.model
        wavelength, extinction = model.wavelength, model.extinction
        if isinstance(model, WholeModel):
            wavelength, extinction = model.wide_wavelength, model.wide_extinction
            flux = model.widened(flux, stars["teff"])
        flux = _reddened(flux, extinction, stars)
        found = np.stack(
            [photometry.absolute_magnitude(wavelength, flux, f) for f in self.filters], 1
        )
        return found if "luminosity" in stars else found - found[:, :1]


def star_blocks(stars: Labels, chosen: Array, size: int = _BLOCK) -> Iterator[tuple[Array, Labels]]:
    """The rows of the chosen stars, a few at a time, and their values."""
    index = np.flatnonzero(chosen)
    for start in range(0, len(index), size):
        rows = index[start : start + size]
        yield rows, {name: values[rows] for name, values in stars.items()}


def _reddened(flux: Array, extinction: Array, stars: Labels) -> Array:
    if "av" in stars:
        flux *= transmission(extinction, stars["av"])
    return flux
