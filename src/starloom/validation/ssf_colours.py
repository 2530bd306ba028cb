"""Magnitudes of predicted spectra against observed ones (SSF paper, §4.1.2).

A star that trained a model is judged by the prediction of the fold that left it out.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from starloom.project import Project
from starloom.schema import Array
from starloom.spectra import miles
from starloom.spectra.inputs import data_files
from starloom.spectral.extinction import transmission
from starloom.spectral.photometry import covers, magnitude
from starloom.ssf.models import LABELS_OF, read_model_file, restored, within
from starloom.ssf.submodel import SubModel, banded
from starloom.ssf.training.selection import best_visits, describe, with_labels
from starloom.store.rows import frame_of
from starloom.store.verified import open_store
from starloom.tables.files import naming, read_head
from starloom.tables.hdus import MAGIC, read_hdus
from starloom.tables.headings import match_headings, split_heading
from starloom.tables.labels import as_labels
from starloom.tables.matching import MATCHED_BY, survey_stars
from starloom.tables.reader import parse_table
from starloom.validation.check import Metrics, spread

NEARBY = 20
"""mas; stars of larger parallax are taken to be unreddened."""
_MILES_FILE = r"MILES_res2\.50_star_m(\d{4})V"
_FILTERS = {"PS1": "panstarrs", "APASS": "sdss2010"}
_SURVEY_NAMES = {"PS1": ("ps1", "panstarrs"), "APASS": ("apass",)}
_OWN_HEADINGS = {"PS1": "{0}meanpsfmag {0}p1", "APASS": "sloan{0} {0}pmag"}
"""Each survey's own spellings, in which {0} stands for the band."""
_MAX_STARS = 5000
"""Of a table, evenly spaced, for each model."""
_PAPER: dict[str, dict[str, Metrics]] = {
    "PS1": {
        "N": {"stars": 484, "r_offset": 0.01, "i_offset": 0.01, "scatter_below": 0.04},
        "dM": {"stars": 108, "r_offset": -0.05, "i_offset": -0.07, "scatter_below": 0.08},
        "B": {"stars": 14, "r_offset": -0.001, "i_offset": -0.003, "scatter_below": 0.018},
    },
    "APASS": {
        "N": {"stars": 242, "r_offset": -0.05, "i_offset": -0.11, "scatter_below": 0.31},
        "gM": {"stars": 106, "r_offset": -0.169, "i_offset": -0.256, "scatter_below": 0.18},
    },
}


@dataclass(frozen=True)
class _Judged:
    """A trained model, with the binned held-out spectra of its own stars."""

    model: SubModel
    held_out: pd.DataFrame

    def covered(self, stars: pd.DataFrame) -> pd.DataFrame:
        stars = stars[within(self.model.domain.ranges, stars)]
        labels = {name: stars[name].to_numpy(float) for name in self.model.domain.labels}
        stars = stars[self.model.remoteness(labels) <= 1]
        return stars.iloc[:: len(stars) // _MAX_STARS + 1]

    def has(self, name: str) -> bool:
        return covers(banded(self.model.wavelength), name)

    def colour(self, stars: pd.DataFrame, first: str, second: str, av: Array | float = 0) -> Array:
        """``first`` − ``second``, behind dust (Eq. 2). A star of no ``star_id`` trained nothing."""
        model, own = self.model, stars["star_id"].isin(self.held_out.index).to_numpy()
        flux = banded(model.flux(model.domain.points(stars)))
        flux[own] = self.held_out.loc[stars["star_id"][own]]
        flux *= transmission(banded(model.extinction), av)
        wavelength = banded(model.wavelength)
        return magnitude(wavelength, flux, first) - magnitude(wavelength, flux, second)


def _models(project: Project) -> Iterator[tuple[str, _Judged]]:
    for name in LABELS_OF:
        arrays, attrs = read_model_file(project.product(f"ssf/{name}.zarr"))
        if attrs["trained"]:
            held_out = pd.DataFrame(arrays["held_out_flux"], list(arrays["tested"]))
            yield name, _Judged(restored(SubModel, arrays, attrs), held_out)


def _labelled(project: Project, table: pd.DataFrame, model: SubModel) -> pd.DataFrame:
    """One row a star, from its best visit."""
    return best_visits(with_labels(table, model.domain, project.params.ssf.selection))


def _summary(differences: Array) -> Metrics:
    rms = float(np.sqrt(np.mean(differences**2)))
    return {"stars": len(differences)} | spread(differences) | {"rms": rms}


def b_minus_v(project: Project) -> Metrics:
    """Predicted − Hipparcos B−V, in mag, of the nearby MILES stars in either library."""
    hipparcos = miles.hipparcos().set_index("miles_id")
    observed = hipparcos["b_v"][hipparcos["parallax_mas"] > NEARBY]
    survey = _of_miles(project.product("survey.zarr"), project.product("catalogue.zarr"))
    calibrators = _of_miles(project.product("calibrators.zarr"), None)
    table = pd.concat([survey, calibrators], ignore_index=True)
    table["b_v"] = table["miles_id"].map(observed)
    table = table.dropna(subset="b_v").drop_duplicates("miles_id")
    found = {}
    for name, judged in _models(project):
        stars = judged.covered(_labelled(project, table, judged.model))
        if len(stars) and judged.has("B") and judged.has("V"):
            found[name] = judged.colour(stars, "B", "V") - stars["b_v"]
    if not found:
        return {"not_run": "no model covers B, V and a nearby MILES star of either library"}
    each = {name: _summary(differences.to_numpy()) for name, differences in found.items()}
    return _summary(pd.DataFrame(found).mean(axis=1).to_numpy()) | each


def _of_miles(spectra: Path, catalogue: Path | None) -> pd.DataFrame:
    """As ``describe``, for the rows from MILES's files, with each star's number as ``miles_id``."""
    sources = frame_of(open_store(spectra, "spectra", load_text=False), ["source"])["source"]
    sources = sources[sources.str.contains("MILES_", regex=False)]
    number = sources.str.extract(_MILES_FILE, expand=False).dropna().astype(float)
    return describe(spectra, catalogue, rows=number.index.to_numpy()).assign(miles_id=number)


def anchored_photometry(project: Project) -> Metrics:
    """Observed − predicted r and i, in mag, once the prediction is scaled to the observed g.

    A row is a star of the survey, or has its own labels. Its A_V is the table's, or else the
    survey's; ``without_av`` counts the stars for which neither has one, and 0 is taken.
    """
    folder = project.root / project.params.validation.folder
    found: Metrics = {}
    for inner in data_files(folder):
        with naming(folder / inner):
            table, systems = _read_magnitudes(folder / inner)
        for system, magnitudes in systems.items():
            key = f"{inner.as_posix()}: {system}"
            if system not in _FILTERS:
                found[key] = {"not_run": "put PS1 or APASS in the name of the file or its columns"}
                continue
            found[key] = _anchored(project, table, magnitudes, system)
    return found or {"not_run": "no reference table gives PS1 or APASS g with r or i"}


def _anchored(project: Project, table: pd.DataFrame, mags: pd.DataFrame, system: str) -> Metrics:
    survey = describe(project.product("survey.zarr"), project.product("catalogue.zarr"), MATCHED_BY)
    group = _FILTERS[system]
    ids = survey_stars(table, survey, project.params.validation.match_radius)
    table = table.reindex(columns=["teff", "logg", "feh", "abs_g", "av"]).join(mags)
    found: Metrics = {}
    for name, judged in _models(project):
        ours = _labelled(project, survey, judged.model).set_index("star_id")
        fitted = ours["fit_av"].where(ours["fit_av_valid"] & ~ours["dereddened"])
        ours = ours.assign(av=ours["known_av"].fillna(fitted)).reindex(ids).set_axis(table.index)
        stars = ours[list(judged.model.domain.ranges)].combine_first(table)
        stars = judged.covered(stars.assign(star_id=ids, av=table["av"].fillna(ours["av"])))
        bands: Metrics = {}
        for band in mags.columns.drop("g"):
            rows = stars.dropna(subset=["g", band])
            if not (judged.has(f"{group}-g") and judged.has(f"{group}-{band}")):
                bands[band] = {"not_run": "the model's wavelengths do not cover the filter"}
            elif len(rows):
                av = rows["av"].fillna(0).to_numpy()
                predicted = judged.colour(rows, f"{group}-{band}", f"{group}-g", av)
                bands[band] = _summary((rows[band] - rows["g"]).to_numpy() - predicted)
                bands[band]["without_av"] = int(rows["av"].isna().sum())
        if len(stars) and bands:
            paper = _PAPER[system].get(name)
            found[name] = bands | {"paper": paper} if paper else bands
    why_not = "no row is a star of the survey, or has labels, that a model covers"
    return found or {"not_run": why_not}


def _read_magnitudes(path: Path) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """A table's labels, and its g, r and i in each system that it has."""
    if read_head(path).startswith(MAGIC):  # other checks' tables can be too large to read
        first = next((hdu.headings for hdu in read_hdus(path) if hdu.is_table), ())
        if not _bands(list(first), path):
            return pd.DataFrame(), {}
    table = parse_table(path)
    systems = {
        system: pd.DataFrame({band: pd.to_numeric(table[h], errors="coerce") for band, h in own})
        for system, own in _bands(list(table.columns), path).items()
    }
    systems = {name: values[(values > -2) & (values < 30)] for name, values in systems.items()}
    return as_labels(table) if systems else table, systems


def _bands(headings: list[str], path: Path) -> dict[str, list[tuple[str, str]]]:
    """Each system's bands and their headings. Plain headings take the file name's system."""
    stem = split_heading(path.name)[0]
    named = [s for s, names in _SURVEY_NAMES.items() if any(name in stem for name in names)]
    patterns = {
        system: _OWN_HEADINGS[system] + "".join(f" {n}{{0}} {{0}}{n} {n}{{0}}mag" for n in names)
        for system, names in _SURVEY_NAMES.items()
    }
    plain = named[0] if len(named) == 1 else "unknown system"
    patterns[plain] = patterns.get(plain, "") + " {0} {0}mag mag{0}"
    found = {
        s: match_headings(headings, {b: p.format(b) for b in "gri"}) for s, p in patterns.items()
    }
    return {s: list(bands.items()) for s, bands in found.items() if "g" in bands and len(bands) > 1}
