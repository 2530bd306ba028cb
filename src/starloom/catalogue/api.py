"""``starloom.fit``, ``starloom.best_models`` and ``starloom.sample_posterior``."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from starloom.catalogue import inputs
from starloom.catalogue.ages import Placer
from starloom.catalogue.build import Builder, number_stars
from starloom.catalogue.fitters import ProjectFolder, choose_fitter, on_finer
from starloom.catalogue.models import models_of
from starloom.catalogue.native import NativeFitter
from starloom.catalogue.posterior import draws_of
from starloom.errors import StarloomError
from starloom.execution.fits import fit_spectra
from starloom.io.spectra import concatenated
from starloom.schema.spectra import PER_SPECTRUM, PIXELS
from starloom.store.verified import completed

Spectra = xr.Dataset | Iterable[xr.Dataset]


def fit(
    spectra: Spectra,
    *,
    priors: Mapping[str, Any] | None = None,
    joint: bool = False,
    method: str | None = None,
    mcmc: bool | None = None,
    project: ProjectFolder = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    memo: str | PathLike[str] | None = None,
    progress: bool = False,
) -> xr.Dataset:
    """Fit Teff, log g, [Fe/H], [α/Fe], A_V and the radial velocity.

    Parameters
    ----------
    spectra
        From ``read_spectra`` or ``make_spectra``, whole or in pieces. Those that were read with
        ``native=True`` get their velocities and rotation from their own, finer pixels.
    priors
        Gaussian priors, such as ``{"logg": (2.5, 0.02)}``, on any of teff (K), logg, feh, alpha,
        av (mag), rv (km/s), c_fe, n_fe, mg_fe and ba_fe. Each mean and error is a number, or has
        one for each spectrum. A mean of NaN is no prior, and an error of 0 holds the value.
    joint
        Fit the visits of each star together: they share its labels, and keep their velocities.
    method
        "corrected", the default, or "paper" for Lazarz et al. 2022 as published.
    mcmc
        False leaves out the ``*_bayes`` columns, and with them the paper's chain.
    project
        A built project's folder, whose grid and settings replace the defaults.
    jobs, scheduler
        Large inputs run on this many local processes, or on the dask cluster at this address.
        With neither, an active ``distributed.Client`` is used.
    memo
        A folder that keeps each result, so that a run that is repeated fits only what is new.
    progress
        Show a progress bar.

    Returns
    -------
    xarray.Dataset
        The catalogue, along "spectrum". A spectrum that cannot be fitted is a flagged row.

    Examples
    --------
    >>> import starloom
    >>> flux = starloom.load_ssf().predict(teff=4800, logg=2.5, feh=-0.2, resolving_power=1500)
    >>> spectra = starloom.make_spectra(flux.wavelength, flux, resolving_power=1500, air=False)
    >>> catalogue = starloom.fit(spectra, priors={"logg": (2.5, 0.02)})
    >>> round(catalogue["logg"].item(), 1), catalogue["valid"].item()
    (2.5, True)
    """
    options = {"jobs": jobs, "scheduler": scheduler, "progress": progress}
    kept = memo and Path(memo)
    return _fitted(spectra, priors, project, method, mcmc, joint, memo=kept, **options).catalogue()


def sample_posterior(
    spectra: Spectra,
    n: int = 1000,
    *,
    priors: Mapping[str, Any] | None = None,
    joint: bool = False,
    project: ProjectFolder = None,
    seed: int = 0,
) -> xr.Dataset:
    """Fit spectra, and draw from the posterior of each, with random and systematic errors.

    Parameters
    ----------
    spectra, priors, joint, project
        As for ``fit``.
    n
        The number of independent draws for each spectrum.
    seed
        With each spectrum's id, it sets the draws.

    Returns
    -------
    xarray.Dataset
        teff, logg, feh, alpha, av, rv and the elements on ("spectrum", "draw"), and each spectrum's
        ids and validity columns. A spectrum without a fit has NaN. So are drawn age, mass and
        distance, together, from the star's place on the isochrones, but independently of the rest.

    Examples
    --------
    >>> import starloom
    >>> flux = starloom.load_ssf().predict(teff=4800, logg=2.5, feh=-0.2, resolving_power=1500)
    >>> spectra = starloom.make_spectra(flux.wavelength, flux, resolving_power=1500, air=False)
    >>> starloom.sample_posterior(spectra, 500)["teff"].shape
    (1, 500)
    """
    if not (isinstance(n, int | np.integer) and n > 0):
        raise StarloomError(f"The number of draws must be a whole number above 0, not {n!r}")
    found = _fitted(spectra, priors, project, None, False, joint=joint)
    return draws_of(found.rows(), found.fitter.basis.limits, found.placer, n, seed)


def best_models(
    spectra: xr.Dataset, catalogue: xr.Dataset, *, project: ProjectFolder = None
) -> xr.Dataset:
    """The best model of each spectrum, from its row of a catalogue. Nothing is fitted again.

    Parameters
    ----------
    spectra
        As they were given to ``fit``, or any selection of them.
    catalogue
        Has a row for each of their ``spectrum_id``.
    project
        The project that the fit used, if any.

    Returns
    -------
    xarray.Dataset
        On ("spectrum", "wavelength"), in the observed frame and the units of the spectra: the
        ``flux``; the ``model``, put on the data's continuum; that ``continuum``, a running mean;
        whether each pixel was ``used``; and its ``weight``. The sum of weight × (flux − model)²,
        over the used pixels less one, is ``chi2_hf``, which is given too.

    Examples
    --------
    >>> import starloom
    >>> flux = starloom.load_ssf().predict(teff=4800, logg=2.5, feh=-0.2, resolving_power=1500)
    >>> spectra = starloom.make_spectra(flux.wavelength, flux, resolving_power=1500, air=False)
    >>> models = starloom.best_models(spectra, starloom.fit(spectra))
    >>> residuals = (models["flux"] / models["model"]).where(models["used"])
    >>> round(residuals.median().item(), 2)
    1.0
    """
    spectra = inputs.checked(spectra)
    fitter, _ = choose_fitter(project, catalogue.attrs.get("method"))
    fitter = on_finer(fitter, project, inputs.finer_lattice(spectra, fitter.basis.lattice))
    whole = models_of(inputs.on_lattice(spectra, fitter.basis.lattice), catalogue, fitter)
    return whole.reindex(
        wavelength=spectra["wavelength"],
        method="nearest",
        tolerance=0.01,
        fill_value={"used": False},
    )


def _fitted(
    spectra: Spectra,
    priors: Mapping[str, Any] | None,
    project: ProjectFolder,
    method: str | None,
    mcmc: bool | None,
    joint: bool,
    **options: Any,
) -> Builder:
    whole = isinstance(spectra, xr.Dataset) or not isinstance(spectra, Iterable)
    pieces = inputs.with_priors(map(inputs.checked, [spectra] if whole else spectra), priors)
    first = _until_readable(pieces)  # before the grid, which may have to be built
    fitter, params = choose_fitter(project, method, mcmc)
    fine = on_finer(fitter, project, inputs.finer_lattice(first[0], fitter.basis.lattice))
    is_split = fine is not fitter and fitter.corrections is not None
    facts: list[xr.Dataset] = []

    def prepared() -> Iterator[xr.Dataset]:
        for piece in chain(first, pieces):
            facts.append(piece[list(PER_SPECTRUM)])
            yield inputs.on_lattice(piece, fine.basis.lattice)

    ready = concatenated(prepared()) if whole or joint else prepared()
    stars = number_stars(concatenated(facts))[1] if joint else None
    fits = fit_spectra(
        ready, NativeFitter(fitter, fine) if is_split else fine, stars=stars, **options
    )
    of_labels = fitter if is_split else fine
    return Builder(concatenated(facts), fits, of_labels, params.catalogue, Placer.of(project))


def _until_readable(pieces: Iterator[xr.Dataset]) -> list[xr.Dataset]:
    """The pieces up to the first that has a spectrum which could be read. There must be one."""
    found: list[xr.Dataset] = []
    for piece in pieces:
        if (piece["read_error"].values == "").any():
            return [*found, piece]
        if piece.sizes["spectrum"]:  # its pixels hold nothing, so they need take no memory
            found.append(completed(piece.drop_vars(PIXELS)))
    if not found:
        raise StarloomError("There are no spectra to fit")
    raise StarloomError(
        f"None of the {sum(piece.sizes['spectrum'] for piece in found):,} spectra could be read. "
        f"{found[0]['source'].values[0]}: {found[0]['read_error'].values[0]}"
    )
