"""The fit of a batch of spectra, one after another."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from starloom.errors import StarloomError
from starloom.fitting.corrected import Corrected
from starloom.fitting.correction import Corrections
from starloom.fitting.grid import Zones
from starloom.fitting.joint import fit_jointly
from starloom.fitting.method import Method, Outcome, Row
from starloom.fitting.observation import Unfittable
from starloom.fitting.oddities import Oddities, Templates
from starloom.fitting.paper import Paper
from starloom.fitting.parameters import MAPPED
from starloom.fitting.rows import Draft, completed, drafts_of
from starloom.fitting.spectrum import Spectrum, each
from starloom.grid.basis import Basis
from starloom.params.fit import Fit
from starloom.project import Project
from starloom.schema import LABELS
from starloom.schema.fits import FITS, Columns
from starloom.spectral.lattice import Lattice
from starloom.store.sources import code_key

NO_FIT = (Unfittable, FloatingPointError, np.linalg.LinAlgError)
"""What is raised for a spectrum that cannot be fitted."""
_DISAGREEMENT = 5
"""Standard deviations between a visit's own fit and the joint one."""


@dataclass(frozen=True)
class Fitter:
    """Uses the corrected method if it has ``corrections``, and the paper's otherwise."""

    basis: Basis
    corrections: Corrections | None
    settings: Fit
    _methods: dict[int, Method] = field(default_factory=dict, init=False, repr=False)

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

        With ``joint``, the spectra are visits of one star, and share its labels but nothing else.
        If a visit's own fit contradicts the joint one, each keeps its own.
        """
        if (lattice := Lattice.of(spectra["wavelength"].values)) != self.basis.lattice:
            raise StarloomError(
                f"The spectra lie on {lattice}, and the models on {self.basis.lattice}."
            )
        if joint:
            rows = self._star(list(each(spectra)))
        else:
            rows = completed([self._alone(spectrum)[0] for spectrum in each(spectra)])
        return {
            name: np.array([row.get(name, kind.missing) for row in rows], kind.dtype)
            for name, kind in FITS.items()
        }

    @property
    def kind(self) -> type[Method]:
        """The class of the method."""
        return Corrected if self.corrections else Paper

    def method_for(self, star: str) -> Method:
        """The method, with the models whose correction never saw this star."""
        fold = self.corrections.choose(star) if self.corrections else 0
        if fold not in self._methods:
            self._methods[fold] = (
                Corrected(self.zones, self.corrections.folds[fold], self.settings)
                if self.corrections
                else Paper(self.zones, self.settings)
            )
        return self._methods[fold]

    @np.errstate(all="raise", under="ignore")
    def solve(self, spectra: Sequence[Spectrum], alone: Sequence[Outcome] = ()) -> list[Outcome]:
        """The minima of χ² for one spectrum, or for visits, whose fits ``alone`` may be known."""
        method = self.method_for(spectra[0].star)
        outcomes = list(alone) or [method.solve(spectrum) for spectrum in spectra]
        if len(outcomes) > 1:
            outcomes = fit_jointly(outcomes)
        return method.sample(outcomes, spectra[0].spectrum_id)

    @cached_property
    def zones(self) -> Zones:
        """The tables that are made of the basis, which methods can share."""
        return Zones(self.basis)

    @cached_property
    def _templates(self) -> Templates:
        return Templates(self.zones)

    @np.errstate(all="raise", under="ignore")
    def _alone(self, spectrum: Spectrum) -> tuple[Draft, list[Outcome]]:
        """Its row; and its outcome, unless it has no fit."""
        try:
            outcomes = self.solve([spectrum])
            return drafts_of([spectrum], outcomes, self._templates)[0], outcomes
        except Unfittable as error:
            failure, reason = error.args
        except NO_FIT as error:
            failure, reason = "poor_fit", f"no model could be compared: {error}"
        return Draft({"failure": failure, "reason": reason}), []

    def _star(self, spectra: Sequence[Spectrum]) -> list[Row]:
        drafts, outcomes = zip(*map(self._alone, spectra), strict=True)
        rows, fitted = completed(drafts), [index for index, own in enumerate(outcomes) if own]
        if len(fitted) > 1:
            with suppress(*NO_FIT), np.errstate(all="raise", under="ignore"):  # each keeps its own
                visits, alone = [spectra[k] for k in fitted], [outcomes[k][0] for k in fitted]
                joint = completed(drafts_of(visits, self.solve(visits, alone), self._templates))
                if all(map(_agrees, (rows[index] for index in fitted), joint)):
                    for index, row in zip(fitted, joint, strict=True):
                        rows[index] = row | {name: rows[index][name] for name in Oddities._fields}
        return rows


def _agrees(alone: Row, joint: Row) -> bool:
    """Whether a visit can be of the star that a joint fit found. One without clear lines can."""
    if alone["chi2_featureless"] < 1.5 * alone["chi2_noise"]:
        return True
    variances = (alone["noise_covariance"] + alone["systematic_covariance"]).diagonal()
    return all(
        (alone[name] - joint[name]) ** 2 < _DISAGREEMENT**2 * variance
        for name, variance in zip(LABELS[MAPPED], variances, strict=False)
    )


def as_fits(columns: Columns) -> xr.Dataset:
    """Columns of ``schema.fits`` as a dataset along "spectrum"."""
    return xr.Dataset(
        {n: (("spectrum", *FITS[n].axes), v, FITS[n].attrs) for n, v in columns.items()}
    )


def open_fitter(basis: Basis, correction: Path, settings: Fit) -> Fitter:
    """With the store of corrections at ``correction``, unless the method is the paper's."""
    corrected = settings.method == "corrected"
    return Fitter(basis, Corrections.open(correction) if corrected else None, settings)


def project_fitter(project: Project, settings: Fit | None = None) -> Fitter:
    """From a project's products; by default with its own settings."""
    basis, settings = Basis.open(project.product("basis.zarr")), settings or project.params.fit
    if settings.method == "paper":  # it needs no correction, which a clone may lack
        return Fitter(basis, None, settings)
    return open_fitter(basis, project.correction, settings)
