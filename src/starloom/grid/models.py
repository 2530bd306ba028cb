"""Model spectra, as readers hand them over and as they lie on a lattice, and the starter grid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from starloom.schema import Array
from starloom.spectral.lattice import Lattice

SEARCH_WINDOW_KMS = 20_709.0
"""The width of the running mean that parts a model's lines from its continuum, in the search."""


@dataclass(frozen=True)
class ModelGrid:
    """Labelled model spectra that are read on demand."""

    name: str
    labels: Array
    """(model, 4): Teff, log g, [Fe/H] and [α/Fe]; no two rows are equal."""
    resolving_power: float
    """λ / FWHM of the models as they are stored; infinite if they are not broadened."""
    read: Callable[[int], tuple[Array, Array]]
    """A model's ascending vacuum wavelengths in Å, and its surface flux in erg/s/cm²/Å."""
    files: Sequence[str] = ()
    """Each model's file, for messages; empty if the models are not in files of their own."""


@dataclass(frozen=True)
class Planes:
    """Models on a lattice, one plane for each line width: a stored cube, or one made on demand."""

    name: str
    labels: Array
    """(model, 4): Teff, log g, [Fe/H] and [α/Fe]."""
    lattice: Lattice
    sigma: Array
    """(plane,): the Gaussian sigma before pixelisation, in lattice pixels, ascending."""
    read: Callable[[Array, slice], Array]
    """Takes ascending rows and a slice of planes, and gives (plane, model, wavelength) surface
    flux in erg/s/cm²/Å, which is NaN where a model has no data."""
    files: Sequence[str] = ()

    def without(self, rows: Array) -> "Planes":
        """The same planes, with holes in place of these models."""
        kept = np.delete(np.arange(len(self.labels)), rows)
        return replace(
            self,
            labels=self.labels[kept],
            read=lambda wanted, planes: self.read(kept[wanted], planes),
            files=[self.files[row] for row in kept.tolist()] if self.files else (),
        )


def describe(models: ModelGrid | Planes, row: int) -> str:
    """One model's grid and labels, and its file if that is known, for a message."""
    words = "Teff {:g}, log g {:g}, [Fe/H] {:g}, [α/Fe] {:g}".format(*models.labels[row])
    model = f"{models.files[row]} ({words})" if models.files else f"the model at {words}"
    return f"{models.name}: {model}"


STARTER = "starter"
_STARTER_POWER = 10_000.0
_STARTER_FILE = Path(__file__).parents[1] / "data" / "starter_grid.npz"
_BLOCK = 128
"""Models are unpacked this many at a time, when the first of them is read."""


def starter_grid() -> ModelGrid:
    """The 3,354 starter models, unpacked from their principal components (recipes/pack.py).

    They ship with the package, and data/CREDITS.md says where they come from.
    """
    with np.load(_STARTER_FILE) as file:
        packed = dict(file)
    folded = np.stack(packed["planes"], axis=-1).view("<i4")[..., 0]
    components = ((folded >> 1) ^ -(folded & 1)).astype(np.float32)
    wavelength, level = packed["wavelength"], packed["level"]

    @cache
    def unpack(block: int) -> Array:
        rows = slice(block * _BLOCK, (block + 1) * _BLOCK)
        return np.asarray(packed["weights"][rows] @ components + packed["mean"])

    def read(index: int) -> tuple[Array, Array]:
        block, row = divmod(index, _BLOCK)
        return wavelength, np.exp(unpack(block)[row]) * np.exp(level[index])

    return ModelGrid(STARTER, packed["labels"], _STARTER_POWER, read)
