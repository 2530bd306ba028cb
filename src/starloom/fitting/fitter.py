"""The fit of a batch of spectra, one after another."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import xarray as xr

from starloom.errors import StarloomError
from starloom.fitting.chain import run_chain
from starloom.fitting.correction import Corrections
from starloom.fitting.estimates import agrees, estimate
from starloom.fitting.grid import Grid
from starloom.fitting.kernels.jit import forget_kernels
from starloom.fitting.model import Model
from starloom.fitting.observation import Unfittable, prepare
from starloom.fitting.oddities import Oddities, Templates
from starloom.fitting.outcome import Outcome
from starloom.fitting.rows import Row
from starloom.fitting.search import Search
from starloom.fitting.solve import fit_corrected, fit_paper
from starloom.fitting.spectrum import Spectrum, each
from starloom.fitting.weights import CorrectedWeights, PaperWeights
from starloom.fitting.zones import Zones
from starloom.grid.basis import Basis
from starloom.params.fit import Fit
from starloom.project import Project
from starloom.schema.fits import FITS, Columns
from starloom.spectral.lattice import Lattice
from starloom.store.sources import code_key

NO_FIT = (Unfittable, FloatingPointError, np.linalg.LinAlgError)
"""What ``Fitter.solve`` raises for a spectrum that it cannot fit."""


@dataclass(frozen=True)
class Fitter:
    """Uses the corrected method if it has ``corrections``, and the paper's otherwise."""

    basis: Basis
    corrections: Corrections | None
    settings: Fit
    _grids: dict[int, Grid] = field(default_factory=dict, init=False, repr=False)
    _searches: dict[Grid, Search] = field(default_factory=dict, init=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Fitter, (self.basis, self.corrections, self.settings)

    @cached_property
    def key(self) -> str:
        """A hash of all that a result depends on, besides the spectrum."""
        parts = self.basis.key, self.corrections.key if self.corrections else "", code_key(__name__)
        return hashlib.sha256(
            " ".join([*parts, self.settings.model_dump_json()]).encode()
        ).hexdigest()

    def fit(self, spectra: xr.Dataset) -> xr.Dataset:
        """The variables of ``schema.fits``, with a row for every spectrum."""
        return as_fits(self.columns(spectra))

    def columns(self, spectra: xr.Dataset, joint: bool = False) -> Columns:
        """As ``fit``, in plain arrays.

        With ``joint``, the spectra are visits of one star, and share its labels but not their
        velocities. If a visit's own fit contradicts the joint one, each keeps its own.
        """
        self._check(spectra)
        groups = [list(each(spectra))] if joint else ([spectrum] for spectrum in each(spectra))
        rows = [row for visits in groups for row in self._star(visits)]
        return {
            name: np.array([row.get(name, kind.missing) for row in rows], kind.dtype)
            for name, kind in FITS.items()
        }

    def grid_for(self, star: str) -> Grid:
        """The models, with the correction that never saw this star."""
        fold = self.corrections.choose(star) if self.corrections else 0
        if fold not in self._grids:
            correction = self.corrections.folds[fold] if self.corrections else None
            self._grids[fold] = Grid(self._zones, correction)
        return self._grids[fold]

    def model_of(self, spectra: Sequence[Spectrum], rotating: bool = False) -> Model:
        """The model of these visits of one star."""
        grid = self.grid_for(spectra[0].star)
        observation = prepare(spectra, grid, self.settings)
        return Model(grid, observation, self.settings.max_velocity, rotating)

    def weights_of(self, model: Model) -> CorrectedWeights | PaperWeights:
        """How the method weighs the pixels for this model."""
        if model.grid.correction is None:
            return PaperWeights(self.settings)
        return CorrectedWeights(self.settings, model.grid.correction)

    @np.errstate(all="raise", under="ignore")
    def solve(self, spectra: Sequence[Spectrum]) -> Outcome:
        """The minima of χ² for these visits of one star."""
        model = self.model_of(spectra)
        if model.grid not in self._searches:
            self._searches[model.grid] = Search(model.grid)
        search, weights = self._searches[model.grid], self.weights_of(model)
        if isinstance(weights, CorrectedWeights):
            outcome = fit_corrected(model, search, weights)
        else:
            outcome = fit_paper(model, search, weights)
        if not np.isfinite(outcome.best.chi2.matrix).all():
            raise FloatingPointError("χ² is not finite")
        if isinstance(weights, CorrectedWeights) or not self.settings.mcmc:
            return outcome
        seed = hashlib.sha256(spectra[0].spectrum_id.encode()).digest()[:8]
        return run_chain(outcome, self.settings.chain, int.from_bytes(seed))

    def with_corrections(self, corrections: Corrections) -> "Fitter":
        """Another fitter, which shares the tables that this one has made of the basis."""
        other = Fitter(self.basis, corrections, self.settings)
        other.__dict__.update(_zones=self._zones)
        return other

    @cached_property
    def _zones(self) -> Zones:
        return Zones(self.basis)

    @cached_property
    def _templates(self) -> Templates:
        return Templates(self._zones)

    def _check(self, spectra: xr.Dataset) -> None:
        if (lattice := Lattice.of(spectra["wavelength"].values)) != self.basis.lattice:
            raise StarloomError(
                f"The spectra lie on {lattice}, and the models on {self.basis.lattice}."
            )

    def _star(self, spectra: Sequence[Spectrum]) -> list[Row]:
        rows = [self._rows([spectrum])[0] for spectrum in spectra]
        fitted = [index for index, row in enumerate(rows) if "failure" not in row]
        if len(fitted) > 1:
            joint = self._rows([spectra[index] for index in fitted])
            if all(agrees(rows[index], row) for index, row in zip(fitted, joint, strict=True)):
                for index, row in zip(fitted, joint, strict=True):
                    rows[index] = row | {name: rows[index][name] for name in Oddities._fields}
        return rows

    def _rows(self, spectra: Sequence[Spectrum], repaired: bool = False) -> list[Row]:
        try:
            outcome = self.solve(spectra)
            return estimate(spectra, outcome, self.weights_of(outcome.model), self._templates)
        except Unfittable as error:
            failure, reason = error.args
        except NO_FIT as error:
            failure, reason = "poor_fit", f"no model could be compared: {error}"
        except (UnpicklingError, EOFError):  # numba found its cache damaged
            if repaired:
                raise
            forget_kernels()
            return self._rows(spectra, repaired=True)
        return [{"failure": failure, "reason": reason}] * len(spectra)


def as_fits(columns: Columns) -> xr.Dataset:
    """Columns of ``schema.fits`` as a dataset along "spectrum"."""
    return xr.Dataset({n: ("spectrum", v, FITS[n].attrs) for n, v in columns.items()})


def open_fitter(basis: Basis, correction: Path, settings: Fit) -> Fitter:
    """With the store of corrections at ``correction``, unless the method is the paper's."""
    corrected = settings.method == "corrected"
    return Fitter(basis, Corrections.open(correction) if corrected else None, settings)


def project_fitter(project: Project, settings: Fit | None = None) -> Fitter:
    """From a project's products; by default with its own settings."""
    basis, correction = project.product("basis.zarr"), project.product("correction.zarr")
    return open_fitter(Basis.open(basis), correction, settings or project.params.fit)
