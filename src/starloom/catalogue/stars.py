"""One row a star."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import chdtrc

from starloom.catalogue.ages import Placer
from starloom.catalogue.build import as_dataset, number_stars
from starloom.catalogue.errors import written_covariance
from starloom.schema import ELEMENTS, LABELS, QUANTITIES, Array
from starloom.schema.catalogue import (
    CATALOGUE,
    FLAG_BITS,
    GIVEN,
    PHYSICAL,
    STARS,
    VALID_WITH,
    VALIDITY,
    has_flag,
)
from starloom.schema.fits import Columns

_DISAGREEMENT = 5
"""Standard deviations, of the total error, between one visit and the mean of the others."""
_VARIABLE_PVALUE = 0.003
_LOGG_SCALE = 1.0
"""The change in log g over which a fit's errors can change by a factor e."""
_CORRELATIONS = [name for name in CATALOGUE if name.endswith("_corr")]
FROM_VISITS = [
    *("ra", "dec", "flags", "joint_visits", *VALIDITY, *PHYSICAL, *GIVEN, *_CORRELATIONS),
    *(name + kind for name in QUANTITIES for kind in ("", "_err", "_err_sys", "_err_total")),
]
"""The columns of a catalogue from which the stars' are made."""


@dataclass(frozen=True)
class _Visits:
    """A catalogue's rows, grouped by star."""

    columns: Columns
    star: Array
    ids: Array

    def __getitem__(self, column: str) -> Array:
        return self.columns[column]

    def sum(self, values: Array) -> Array:
        return np.bincount(self.star, values, len(self.ids))

    def mean(self, values: Array, weight: Array) -> Array:
        """NaN for a star whose visits all have weight 0."""
        return self.sum(np.where(weight > 0, weight * values, 0)) / self.sum(weight)

    def preferring(self, best: Array, others: Array | bool = True) -> Array:
        """The ``best`` visits of a star that has any, and else its ``others``."""
        return np.asarray(best | (self.sum(best) == 0)[self.star] & others)

    def chosen(self, name: str) -> Array:
        """The visits that give a quantity: those valid for it, or else the valid, or else all."""
        return self.preferring(self[VALID_WITH[name]], self.preferring(self["valid"]))

    def weight(self, name: str, used: Array) -> Array:
        """1 / total error², and 0 for the visits that are not used or have no value."""
        error = self[f"{name}_err_total"]
        return np.where(used & np.isfinite(error + self[name]), np.maximum(error, 1e-9) ** -2.0, 0)

    def own_weight(self, name: str, used: Array) -> Array:
        """As ``weight``, without the smallest systematic error, which all the visits share."""
        # An infinite error must leave a little weight, for a star that has no better visit.
        random, systematic = (np.minimum(self[f"{name}_{k}"], 1e9) for k in ("err", "err_sys"))
        variance = np.nan_to_num(systematic) ** 2
        used = used & np.isfinite(random + self[name])
        shared = np.full(len(self.ids), np.inf)
        np.minimum.at(shared, self.star[used], variance[used])
        ln_variance = np.log(np.maximum(random**2 + variance - shared[self.star], 1e-18))
        # An error is reckoned where its visit landed, so noise changes it too. Such differences
        # must not set the weights, or the visits that landed where errors are small would decide.
        usual = self.mean(ln_variance, used.astype(float))[self.star]
        by_noise = 2 * np.nan_to_num(self["logg_err"]) / _LOGG_SCALE
        return np.where(
            used, np.exp((ln_variance - usual).clip(-by_noise, by_noise) - ln_variance), 0
        )


def combine_visits(catalogue: xr.Dataset, placer: Placer | None = None) -> xr.Dataset:
    """A catalogue's table of stars: the columns of ``STARS`` along "star", in the order of the ids.

    Each value is a mean over the star's valid visits, or over all if none is valid. Random errors
    shrink with the visits, and systematic ones do not. ``flags`` holds every flag of the visits
    that gave Teff, and the ``STAR_FLAGS``. Without a ``placer``, the shipped isochrones are used.
    """
    ids, star = number_stars(catalogue)
    columns = {name: catalogue.variables[name].values[star >= 0] for name in FROM_VISITS}
    stars = star_table(columns, star[star >= 0], ids, placer or Placer())
    return stars.assign_attrs(catalogue.attrs)


def star_table(columns: Columns, star: Array, ids: Array, placer: Placer) -> xr.Dataset:
    """As ``combine_visits``, from the columns ``FROM_VISITS`` and each row's place in ``ids``."""
    visits = _Visits(columns, star, ids)
    placed = np.flatnonzero(visits.preferring(np.isfinite(visits["ra"] + visits["dec"])))
    first = placed[np.unique(star[placed], return_index=True)[1]]
    rows = {"star_id": ids, "ra": visits["ra"][first], "dec": visits["dec"][first]}
    rows |= {"visits": np.bincount(visits.star), "valid_visits": visits.sum(visits["valid"])}
    with np.errstate(invalid="ignore", divide="ignore"):  # a star without any fit is NaN
        for name in QUANTITIES:
            rows |= _combined(visits, name)
        for name in _CORRELATIONS:
            used = visits.chosen("teff") & np.isfinite(visits[name])
            rows[name] = visits.mean(visits[name], visits.weight("teff", used))
        disagree = _disagree(visits)
        rows |= _velocity_statistics(visits)

    variable = rows["rv_pvalue"] < _VARIABLE_PVALUE
    flags = FLAG_BITS["visits_disagree"] * disagree.astype(np.int64)
    flags |= FLAG_BITS["rv_variable"] * (variable & ~disagree).astype(np.int64)
    np.bitwise_or.at(flags, visits.star, visits["flags"] * visits.chosen("teff"))
    rows |= {name: (visits.sum(visits[name]) > 0) & ~disagree for name in VALIDITY}
    return as_dataset(rows | _placed(visits, rows | {"flags": flags}, placer), STARS, "star")


def _placed(visits: _Visits, stars: Columns, placer: Placer) -> Columns:
    """The stars' places on the isochrones, and their flags. A lone visit has its star's already."""
    given = pd.DataFrame({name: visits[name] for name in GIVEN}).groupby(visits.star).first()
    rows = {name: given[name].to_numpy() for name in GIVEN}
    rows["dereddened"] = visits.sum(visits["dereddened"]) > 0
    several, lone = stars["visits"] > 1, (stars["visits"] == 1)[visits.star]
    wanted = stars["valid"] & several & np.isfinite(sum(stars[name] for name in LABELS[:3]))
    combined = {"covariance": written_covariance(stars), "valid": wanted}
    rows |= placer.columns(stars | rows | combined)
    for name in (*PHYSICAL, "flags"):
        rows[name][visits.star[lone]] = visits[name][lone]
    return rows


def _combined(visits: _Visits, name: str) -> dict[str, Array]:
    random, systematic = visits[f"{name}_err"], visits[f"{name}_err_sys"]
    weight = visits.own_weight(name, visits.chosen(name))
    used = weight > 0
    error = np.sqrt(visits.sum(np.where(used, weight * random, 0) ** 2)) / visits.sum(weight)
    if name in (*LABELS, *ELEMENTS):  # after a joint fit, a visit has the star's error already
        joint = visits.sum(used & (visits["joint_visits"] > 1)) > 0
        error = np.where(joint, visits.mean(random, weight), error)
    common = visits.mean(systematic, weight)
    return {
        name: visits.mean(visits[name], weight),
        f"{name}_err": error,
        f"{name}_err_sys": common,
        f"{name}_err_total": np.hypot(error, np.where(np.isnan(common), 0, common)),
    }


def _disagree(visits: _Visits) -> Array:
    """Whether any valid visit's Teff, log g or [Fe/H] lies far from the mean of the others'."""
    found = np.zeros(len(visits.ids), bool)
    for name in LABELS[:3]:
        weight = visits.weight(name, visits[VALID_WITH[name]])
        miss = visits[name] - visits.mean(visits[name], weight)[visits.star]
        variance = 1 / weight - 1 / visits.sum(weight)[visits.star]
        far = (weight > 0) & (variance > 0) & (miss**2 > _DISAGREEMENT**2 * variance)
        found |= visits.sum(far) > 0
    return found


def _velocity_statistics(visits: _Visits) -> dict[str, Array]:
    """A visit with double lines is not valid, but the velocity of its stronger lines counts."""
    flags = visits["flags"]
    unusable = has_flag(flags, "rv_frame_unknown") | has_flag(flags, "bad_velocity")
    double = has_flag(flags, "binary") & ~unusable
    weight = visits.own_weight("rv", (visits.chosen("rv") | double) & ~has_flag(flags, "no_signal"))
    used, rv = (weight > 0).astype(float), visits["rv"]
    freedom = np.where(visits.sum(used) > 1, visits.sum(used) - 1, np.nan)

    def squares(weight: Array) -> Array:
        misses = rv - visits.mean(rv, weight)[visits.star]
        return visits.sum(np.where(weight > 0, weight * misses**2, 0))

    return {
        "rv_scatter": np.sqrt(squares(used) / freedom),
        "rv_chi2": squares(weight) / freedom,
        "rv_pvalue": chdtrc(freedom, squares(weight)),
    }
