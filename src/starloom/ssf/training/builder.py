"""One model, trained on a project's products and measured."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from starloom.fitting.correction import Correction, Corrections
from starloom.grid.basis import Basis
from starloom.project import Project
from starloom.schema import Array
from starloom.spectral.extinction import extinction_curve
from starloom.spectral.photometry import SOLAR_LUMINOSITY
from starloom.ssf.grid_table import DwarfScale
from starloom.ssf.models import ANY_STAR, LABELS_OF, WHOLE, Domain, Origin, by_name, stored, within
from starloom.ssf.submodel import Anchor, SubModel, banded
from starloom.ssf.training.privacy import Veil, blurred
from starloom.ssf.training.ratios import PERCENTILES, Ratios, flux_ratios
from starloom.ssf.training.regression import HeldOut, Process, cross_validate, train
from starloom.ssf.training.selection import describe, lacking_labels, select
from starloom.ssf.training.stars import TrainingStars, prepare
from starloom.ssf.training.whole import Learnt, Lesson
from starloom.ssf.whole import WholeModel
from starloom.store.manifest import read_attributes

_TOLERANCE, _PROBES = 1e-4, 300
"""The rms error in ln flux of a stored process, at its stars and at so many labels in its range."""

Built = tuple[xr.Dataset, dict[str, Any]]
"""The content of a model's store, and its metrics."""


def untrained(name: str, reason: str, stars: int = 0) -> Built:
    """A store and metrics that say why there is no model."""
    metrics = {"trained": False, "stars": stars, "reason": reason}
    return xr.Dataset(attrs={"model": name, **metrics}), metrics


class SsfBuilder:
    """Trains the model of one ``name`` on a project's spectra, and measures it."""

    def __init__(self, project: Project, name: str) -> None:
        self.project, self.name, self.settings = project, name, project.params.ssf
        self.rules, self.margin = self.settings.selection, self.settings.gp.margin * (name != WHOLE)
        self.ranges = self.settings.model_dump(include=set(LABELS_OF))
        self.domain = ANY_STAR if name == WHOLE else Domain(name, self.ranges[name])
        self.basis = Basis.open(project.product("basis.zarr"))
        self.spectra = project.product("survey.zarr")
        self.survey = describe(self.spectra, project.product("catalogue.zarr"), ["source"])

    @cached_property
    def calibrators(self) -> pd.DataFrame:
        """As ``survey``, and whether each is ``public``."""
        table = describe(self.project.product("calibrators.zarr"), None, ["source"])
        params = self.project.params
        miles = (table["library"] == "MILES") & ~table["source"].duplicated(keep=False)
        miles &= "miles" in params.calibrators.libraries
        return table.assign(public=miles | params.is_public("calibrators"))

    @cached_property
    def veil(self) -> Veil:
        """For private stars. The public calibrators lend it their vectors."""
        public = self._of_calibrators(self.calibrators[self.calibrators["public"]])
        return Veil(public, self.basis, self.settings.whole.halo_alpha)

    def training_set(self, survey: pd.DataFrame | None = None) -> TrainingStars | None:
        """Those chosen from the survey, or from some of its rows; None if there are too few."""
        rows = self.survey if survey is None else survey
        chosen = select(rows, self.domain, self.rules, self.margin)
        stars = prepare(self.spectra, chosen, self.domain, self.basis, self.rules)
        return stars if self.project.params.is_public("survey") else stars and self.veil.over(stars)

    def _of_calibrators(self, rows: pd.DataFrame) -> TrainingStars | None:
        """They are not in the catalogue, so they need known labels."""
        rules = self.rules.model_copy(update={"labels": "known"})
        store = self.project.product("calibrators.zarr")
        return prepare(store, select(rows, ANY_STAR, rules, 0), ANY_STAR, self.basis, rules)

    def libraries(self) -> list[TrainingStars]:
        """What the whole model learns from, in order: the public first, and then the larger.

        A spectrum that is in both stores counts as the survey's, unless only the other is public.
        """
        survey, others, key = self.survey, self.calibrators, ["source", "star_id"]
        ours, theirs = pd.MultiIndex.from_frame(survey[key]), pd.MultiIndex.from_frame(others[key])
        lent = others["public"].to_numpy() & (not self.project.params.is_public("survey"))
        survey, others = survey[~ours.isin(theirs[lent])], others[lent | ~theirs.isin(ours)]
        is_public = others["public"]
        public, private = (self._of_calibrators(others[rows]) for rows in (is_public, ~is_public))
        found = public, self.training_set(survey), private and self.veil.over(private)
        return sorted(filter(None, found), key=lambda own: (own.private, -len(own)))

    def origin(self, libraries: list[TrainingStars]) -> Origin:
        """A library that is not a public one is named by its store's checksum."""
        names = set()
        for own in libraries:
            checksum = read_attributes(own.store)["store_sha256"][:12]
            names |= {name or f"{own.store.name} {checksum}" for name in own.table["library"]}
        return Origin(" and ".join(sorted(names)), self.basis.name)

    def fit_correction(self) -> Correction | None:
        """What the fit learnt from all the calibrators. It would give private ones away."""
        path = self.project.correction
        wanted = self.settings.whole.fit_correction and self.project.params.is_public("calibrators")
        exists = wanted and "not_run" not in read_attributes(path)
        return Corrections.open(path).folds[-1] if exists else None

    def build(self) -> Built:
        """The model, or why it is untrained."""
        if self.name == WHOLE:
            if libraries := self.libraries():
                return self._build_whole(libraries)
        elif stars := self.training_set():
            return self._build_named(stars)
        count = int((select(self.survey, self.domain, self.rules, 0)["outside"] == 0).sum())
        reason = f"it needs {self.rules.min_stars} usable stars in its range, and found {count}"
        if count >= self.rules.min_stars:
            reason += " that share too few wavelengths"
        elif lacking := lacking_labels(self.survey, self.domain):
            reason += f"; {lacking} more need {self.domain.labels[-1]} from a label table"
        return untrained(self.name, reason, count)

    def lessons(self, libraries: list[TrainingStars]) -> tuple[list[Lesson], WholeModel]:
        """Each library beside the model that came before it, and the model of them all."""
        learnt = Learnt.of_grid(libraries, self.basis, self.settings, self.origin(libraries))
        lessons, lines = [], self.fit_correction()
        for own in libraries:
            lessons.append(Lesson(learnt, own, self.veil if own.private else None, self.settings))
            learnt = lessons[-1].learn()
            if lines and len(lessons) == 1:
                learnt = learnt.mended(lines, self.basis)
        model = learnt.model
        if self.settings.measured_m_dwarfs:
            model = replace(model, dwarfs=DwarfScale.of(model.wavelength, model.shares))
        return lessons, model

    def _build_whole(self, libraries: list[TrainingStars]) -> Built:
        """It is tested on the survey, if that teaches."""
        lessons, model = self.lessons(libraries)
        tested = max(lessons, key=lambda own: own.stars.store == self.spectra)
        stars, held_out = tested.stars, tested.cross_validate()
        store, metrics = self._built(model, pd.concat(o.table for o in libraries), stars, held_out)
        metrics["regressor"] = "gp"
        metrics["calibrators"] = sum(len(own) for own in libraries if own.store != self.spectra)
        grid_alone = lessons[0].before.flux(stars, "judged_")
        metrics["grid_alone"] = self.score(stars, grid_alone).figures
        judged = stars.table.filter(like="judged_").rename(columns=lambda k: k[len("judged_") :])
        for name, ranges in self.ranges.items():
            rows = within(ranges, judged)
            metrics[f"range_of_{name}"] = self.score(stars, held_out.flux, rows).figures
        return store, metrics

    def _build_named(self, stars: TrainingStars) -> Built:
        """One of the paper's four models."""
        names = ("gp", "svr") if self.settings.regressor == "best" else (self.settings.regressor,)
        tests = {name: self.held_out(stars, name) for name in names}
        ratios = {name: self.score(stars, own.flux) for name, own in tests.items()}
        winner = min(names, key=lambda name: ratios[name].loss)
        used = stars.table[stars.inside | (winner == "gp")]
        store, metrics = self._built(self.final_model(stars, winner), used, stars, tests[winner])
        store = store.assign(
            av_removed=("star", used["av"].to_numpy(float)),
            model_continuum=("star", used["model_continuum"].to_numpy(bool)),
            tested=stars.table["star_id"].to_numpy(object)[stars.inside],
            band=banded(stars.wavelength),
            held_out_flux=(("tested", "band"), banded(tests[winner].flux)),
        )
        metrics |= {"regressor": winner} | {name: own.figures for name, own in ratios.items()}
        return store.assign_attrs(regressor=winner), metrics

    def held_out(self, stars: TrainingStars, regressor: str) -> HeldOut:
        """What "gp" or "svr" predicts for each star that it never saw."""
        folds = self.settings.folds
        return cross_validate(stars, folds, lambda at: train(stars[at], regressor, self.settings))

    def final_model(self, stars: TrainingStars, regressor: str) -> SubModel:
        """The model that is stored, trained on all the stars with "gp" or "svr"."""
        domain, (flux, scatter) = self.domain, train(stars, regressor, self.settings)
        anchor = Anchor.of(self.basis, stars.pixels, domain.ranges["teff"])

        def shares(labels: Array) -> Array:
            own = flux(domain.points(by_name(labels)))
            return own * anchor.luminosity_density(own, labels, 1 / SOLAR_LUMINOSITY)[:, None]

        if self.name in ("N", "dM") and self.settings.measured_m_dwarfs:
            anchor = anchor.with_dwarfs(DwarfScale.of(stars.wavelength, shares))
        if isinstance(flux, Process):
            uniform = np.random.default_rng(0).uniform
            probes = domain.points({k: uniform(*domain.ranges[k], _PROBES) for k in domain.labels})
            flux = flux.compressed(np.r_[flux.centres[:1000], probes], _TOLERANCE)
        return SubModel(
            domain=domain,
            origin=self.origin([stars]),
            far=self.settings.far,
            wavelength=stars.wavelength,
            lsf_sigma=stars.lsf_sigma,
            extinction=extinction_curve(stars.wavelength, "CCM89", self.settings.r_v),
            flux=flux,
            scatter=scatter,
            anchor=anchor,
        )

    def score(self, stars: TrainingStars, predicted: Array, rows: Array | bool = True) -> Ratios:
        """The ratios of (star, pixel) spectra, predicted for the stars in range, to their own.

        ``rows`` is a mask that chooses among those. Where most have known labels, only those count.
        """
        tested = stars[stars.inside]
        known = tested.table["known"].to_numpy()
        rows = rows & (known | (known.mean() <= 0.5))
        spectra = predicted[rows], tested.flux[rows], tested.good[rows]
        return flux_ratios(stars.wavelength, *spectra, self.settings.comparison)

    def _built(
        self, model: WholeModel | SubModel, used: pd.DataFrame, stars: TrainingStars, test: HeldOut
    ) -> Built:
        """What every trained model has: the stars that it ``used``, and its test on ``stars``."""
        ratios, tested = self.score(stars, test.flux), stars[stars.inside]
        # At each pixel a percentile is some star's own value.
        curves = np.full((len(PERCENTILES), len(model.wavelength)), np.nan, np.float32)
        place = np.isin(model.wavelength, stars.wavelength)
        curves[:, place] = blurred(ratios.curves) if stars.private else ratios.curves
        store = stored(model).assign(
            cross_validation_ratio=(("percentile", "wavelength"), curves),
            star_id=("star", used["star_id"].to_numpy(object)),
            percentile=list(PERCENTILES),
        )
        store["wavelength"].attrs = {"units": "Angstrom", "long_name": "Wavelength in vacuum"}
        counts = {
            "training_stars": int((used["outside"] == 0).sum()),
            "borrowed_stars": int((used["outside"] > 0).sum()),
            "with_known_labels": int(used["known"].sum()),
            "with_model_continuum": int(used["model_continuum"].sum()),
            "with_unknown_av": int(used["av"].isna().sum()),
        }
        close = (np.abs(tested.residuals(test.flux)) <= test.sigma)[tested.good]
        metrics = {"trained": True, **ratios.figures, "within_1_sigma": 100 * float(close.mean())}
        return store.assign_attrs(model=self.name, trained=True, **counts), metrics | counts
