"""The named models behind a predictor: one alone, or all four, chosen by the labels.

The four are blended only for releases of format 1, which have no whole model.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from starloom.errors import StarloomError
from starloom.schema import Array
from starloom.ssf import routing
from starloom.ssf.domain import LABELS_OF, Labels
from starloom.ssf.source import Smoother
from starloom.ssf.submodel import SubModel, Untrained, trained
from starloom.ssf.whole import WholeModel


class Blend:
    """``whole`` loads the model whose grid gives the response to [α/Fe]."""

    def __init__(self, models: list[SubModel | Untrained], whole: Callable[[], WholeModel]) -> None:
        self.name = f"SSF-{models[0].domain.name}" if len(models) == 1 else "SSF"
        self.labels = models[0].domain.labels if len(models) == 1 else LABELS_OF["N"]
        self._models, self._domains = trained(models), routing.reaches(models)
        self._load_whole = whole
        untrained = [model for model in models if isinstance(model, Untrained)]
        self.scope = ". ".join(map(str, [*self._domains, *untrained]))
        first = self._models[0]
        self.origin = first.origin
        self.wavelength = _shared_wavelengths(self._models)
        widths = [model.lsf_sigma[self._shared(model.wavelength)] for model in self._models]
        self.lsf_sigma = np.max(widths, axis=0)
        self.extinction = first.extinction[self._shared(first.wavelength)]

    @cached_property
    def whole(self) -> WholeModel:
        return self._load_whole()

    def _shared(self, wavelength: Array) -> slice:
        start = int(wavelength.searchsorted(self.wavelength[0]))
        return slice(start, start + len(self.wavelength))

    def coverage(self, stars: Labels) -> Array:
        """(star,): as ``WholeModel.coverage``; between models, the weighted mean of theirs."""
        remoteness, served = np.zeros(len(stars["teff"])), np.zeros(len(stars["teff"]), bool)
        for share in routing.shares(self._models, self._domains, stars):
            remoteness[share.rows] += share.weight * share.remoteness
            served[share.rows] = True
        if "alpha" in stars:
            served &= self.whole.has_alpha(stars["alpha"])
        return np.where(served, remoteness, np.nan)

    def spectra(self, stars: Labels, smooth: Smoother, uncertainty: bool) -> Array:
        """(star, pixel): as ``WholeModel.spectra``."""
        count, physical = len(stars["teff"]), "luminosity" in stars
        total = np.zeros((count, len(self.wavelength)), float if physical else np.float32)
        for share in routing.shares(self._models, self._domains, stars):
            model, rows = share.model, share.rows
            flux, labels = model.flux(share.points), routing.atmospheres(model, stars, rows)
            if physical:
                scale = model.anchor.luminosity_density(flux, labels, stars["luminosity"][rows])
            if "alpha" in stars and len(rows):
                response = self.whole.alpha_response(np.c_[labels, stars["alpha"][rows]])
                nearest = self.whole.wavelength.searchsorted(model.wavelength)
                flux *= response.take(nearest, axis=1, mode="clip")
            if not physical:
                scale = 1 / flux[:, self._shared(model.wavelength)].mean(axis=1)
            if uncertainty:
                flux *= model.scatter(share.points)
            factor = (scale * share.weight).astype(total.dtype)[:, None]
            total[slice(None) if len(rows) == count else rows] += (
                smooth(flux, model.wavelength, model.lsf_sigma) * factor
            )
        return total


def _shared_wavelengths(models: list[SubModel]) -> Array:
    first, last = max(m.wavelength[0] for m in models), min(m.wavelength[-1] for m in models)
    if first >= last:
        raise StarloomError("The SSF models share no wavelengths. Load one of them by its name.")
    own = models[0].wavelength
    return own[(own >= first) & (own <= last)]
