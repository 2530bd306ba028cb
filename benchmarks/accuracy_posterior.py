"""Sections of accuracy.py on the posterior and the priors."""

import emcee
import numpy as np
from libraries import REFERENCE_ERRORS, THREE, cut, fit, noisy, summary
from scipy.special import logsumexp

import starloom
from starloom.catalogue.build import Builder
from starloom.catalogue.fitters import choose_fitter
from starloom.catalogue.posterior import Posterior
from starloom.schema import QUANTITIES
from starloom.schema.catalogue import has_flag

REFERENCES = [f"ref_{name}" for name in THREE]


def _labelled(library):
    spectra, references = library
    kept = (
        references[REFERENCES].notna().all(axis=1) & references["ref_teff"].between(4000, 7000)
    ).to_numpy()
    return spectra.isel(spectrum=kept), references[kept].reset_index(drop=True)


def _errors(references):
    errors = np.array([REFERENCE_ERRORS[source] for source in references["reference"]])
    errors[:, 0] *= references["ref_teff"]
    return errors


def coverage(accuracy):
    """How often the regions in (Teff, log g, [Fe/H]) hold the reference, its errors added"""
    miles, references = _labelled(accuracy.libraries["MILES"])
    samples = {"ELODIE": _labelled(accuracy.libraries["ELODIE"])}
    samples |= {f"MILES at S/N {snr}": (noisy(miles, snr), references) for snr in (10, 100)}
    for title, (spectra, references) in samples.items():
        draws = starloom.sample_posterior(spectra, 1000)
        ranks, valid, random = [], draws["feh_valid"].values, np.random.default_rng(0)
        stars = zip(
            np.stack([draws[name] for name in THREE], 2),
            references[REFERENCES].values,
            _errors(references),
            strict=True,
        )
        for own, known, errors in stars:
            points = np.vstack([known, own + errors * random.normal(size=own.shape)])
            gaps = points - own.mean(axis=0)
            squares = np.sum(gaps * np.linalg.solve(np.cov(gaps[1:].T), gaps.T).T, axis=1)
            ranks.append(np.mean(squares[1:] < squares[0]))
        inside = {f"{p:.0%}": np.mean(np.array(ranks)[valid] < p) for p in (0.68, 0.95)}
        spread = (0.68 * 0.32 / valid.sum()) ** 0.5, (0.95 * 0.05 / valid.sum()) ** 0.5
        rates = {k: f"{v:.0%} ± {s:.0%}" for (k, v), s in zip(inside.items(), spread, strict=True)}
        yield {"Stars": title, "N": valid.sum()} | rates


def priors(accuracy):
    """MILES's FGK stars cut to 6100–6800 Å, with the reference's Teff and log g as priors"""
    spectra, references = _labelled(accuracy.libraries["MILES"])
    spectra, errors = cut(spectra, 6100, 6800), _errors(references)
    given = {
        name: (references[f"ref_{name}"].values, errors[:, i]) for i, name in enumerate(THREE[:2])
    }
    free = fit(spectra, references)
    wrong = references["ref_teff"] + 5 * np.hypot(free["teff_err_total"], errors[:, 0])
    for title, chosen in (
        ("None", None),
        ("Right", given),
        ("Teff 5σ too high", {"teff": (wrong.values, errors[:, 0])}),
    ):
        rows = fit(spectra, references, priors=chosen)
        yield {
            "Priors": title,
            "N": len(rows),
            "[Fe/H]": summary("feh", rows["feh"] - rows["ref_feh"]),
            "Flagged": f"{has_flag(rows['flags'], 'prior_conflict').mean():.0%}",
        }


def sampler(accuracy):
    """Against emcee on the same density: the largest shift of a mean in σ, and ratios of widths"""
    spectra, rows = accuracy.libraries["MILES"][0], accuracy.miles
    fitter, params = choose_fitter(None)
    chosen = [rows["model_feh"].idxmax(), (rows["teff"] - 9250).abs().idxmin()]
    chosen += list(rows.drop(chosen).query("valid").sample(8, random_state=0).index)
    spectra = spectra.isel(spectrum=chosen)
    columns = Builder(spectra, fitter.fit(spectra), fitter, params.catalogue).rows()
    draws = starloom.sample_posterior(spectra, 4000)[list(QUANTITIES)[:5]].to_array()
    for index, ours in enumerate(draws.transpose("spectrum", "draw", ...).values):
        row = {name: column[index] for name, column in columns.items()}
        whole = Posterior.of(row, fitter.basis.limits)  # of the labels and A_V
        parts = (
            whole.centres[:, :5],
            whole.weights,
            whole.widths,
            whole.covariance[:5, :5],
            whole.limits[:, :5],
        )
        theirs = _emcee(Posterior(*parts), ours[:32])
        shifts = abs(ours.mean(axis=0) - theirs.mean(axis=0)) / theirs.std(axis=0)
        ratios = ours.std(axis=0) / theirs.std(axis=0)
        yield {
            "Star": row["star_id"],
            "Teff": f"{row['teff']:.0f}",
            "[Fe/H]": f"{row['feh']:+.2f}",
            "Shift": f"{shifts.max():.2f}",
            "Widths": f"{ratios.min():.2f}–{ratios.max():.2f}",
        }


def _emcee(posterior, start):
    precision = np.linalg.inv(posterior.covariance)

    def ln_density(points):
        gaps = points[:, None] - posterior.centres
        chi2 = np.einsum("pmi,ij,pmj->pm", gaps, precision, gaps) / posterior.widths**2
        inside = ((points >= posterior.limits[0]) & (points <= posterior.limits[1])).all(axis=1)
        return np.where(
            inside,
            logsumexp(-chi2 / 2, axis=1, b=posterior.weights / posterior.widths ** len(precision)),
            -np.inf,
        )

    ensemble = emcee.EnsembleSampler(*start.shape, ln_density, vectorize=True)
    ensemble.random_state = np.random.RandomState(0).get_state()
    ensemble.run_mcmc(start, 3000)
    return ensemble.get_chain(discard=500, flat=True)
