"""Quality flags, and the validity columns that follow from them."""

import numpy as np

from starloom.catalogue.errors import PLACE
from starloom.fitting.elements import ELEMENT_PARAMETERS
from starloom.fitting.fitter import Fitter
from starloom.fitting.method import Method
from starloom.grid.basis import Basis
from starloom.params.catalogue import CatalogueSettings, ElementSettings
from starloom.schema import LABELS, Array
from starloom.schema.catalogue import FLAG_BITS, FLAGS, VALID_WITH, VALIDITY
from starloom.schema.fits import Columns

_STATED_BY_THE_FILE = "noise_estimated", "bad_flux", "bad_velocity", "not_a_star"
_DETECTION = 60
"""The least χ², not reduced, by which a model must beat one without lines. Noise gains 10–30."""
_MAX_CHI2_F = 2
_DWARF_LOGG = 3.5
_NEEDS_WINGS = {"teff": 7000, "feh": -1.5, "share": 0.25}
"""A hotter star, a more metal-poor one, or a range that is more Balmer line, needs its wings."""
_ALPHA_TEFF = 4250, 7000
"""K. A cooler dwarf's [α/Fe] is the prior's. A hotter star's rests on Ca II K, which is weak in the
many metallic-lined calibrators, and so looks too strong in ordinary stars."""
_WHITE_DWARF = {"teff": 6500, "logg": 5.5}
_LEAST_CALIBRATED = 0.5
_REMOTE = 0.8
"""In the label map's scales: the fifth-nearest calibrator must be nearer than this."""
_DIFFUSE = {"teff": 0.05, "logg": 0.5, "feh": 0.3}
"""How far the paper's chain may lie from the best fit: a fraction of Teff, and else dex."""
_COMPUTED_TEFF = 3800, 8000
"""K; outside this the responses are only carried on, so that the fit changes smoothly."""
_MOST_FROM_PRIOR = 0.5
"""The weight of a user's prior, past which the value is the prior's."""
_ERRORS = 2
"""By which a value must pass a limit."""
_SUPERGIANT = {"logg": 2.0, "feh": -0.7}
"""A star of lower gravity is a supergiant, unless it is so metal-poor as to be an old giant."""
_METALLIC_LINED = {
    "coolest": 6800,
    "hottest": 9500,
    "logg": 3.2,
    "feh": -0.4,
    "ba_fe": 0.0,
    "alpha": -0.05,
}


def verdicts(rows: Columns, fitter: Fitter, settings: CatalogueSettings) -> Columns:
    """``flags``, ``reason`` and the validity columns, from fits, total errors and facts."""
    flags = _raised(rows, fitter, settings)

    def clear(column: str) -> Array:
        names = (name for name, flag in FLAGS.items() if flag.is_fatal or column in flag.clears)
        return (flags & sum(FLAG_BITS[name] for name in names)) == 0

    valid = {column: clear(column) for column in VALIDITY}
    valid["alpha_valid"] &= valid["feh_valid"]
    valid["rv_valid"] &= np.isfinite(rows["rv"])
    for name, measured in _measured_elements(rows, settings.elements).items():
        valid[VALID_WITH[name]] = measured & valid["feh_valid"]

    fatal = {FLAG_BITS[name]: flag.meaning for name, flag in FLAGS.items() if flag.is_fatal}
    reasons = [
        of_the_fit or ". ".join(meaning for bit, meaning in fatal.items() if bits & bit)
        for bits, of_the_fit in zip(flags.tolist(), rows["reason"], strict=True)
    ]
    return valid | {"flags": flags, "reason": np.array(reasons, object)}


def _raised(rows: Columns, fitter: Fitter, settings: CatalogueSettings) -> Array:
    method = fitter.kind
    raised = _of_the_fit(rows, method, settings) | _of_the_star(rows, method, settings)
    raised |= _of_the_labels(rows, method, fitter.basis, settings) | {
        "av_error": rows["av_err_raw"] > settings.max_av_error,
        "av_negative": rows["av"] < settings.min_av,
        "av_uncalibrated": rows["flux_calibration"] != "absolute",
        "av_continuum": ~rows["av_in_range"]
        | (rows["continuum_rms"] > fitter.settings.continuum.max_continuum_rms)
        | (rows["chi2_f"] > _MAX_CHI2_F),
        "rv_frame_unknown": ~rows["frame_known"]
        | np.isfinite(rows["rv"]) & ~np.isin(rows["rv_frame"], ("barycentric", "heliocentric")),
        "noise_rescaled": rows["noise_factor"] > 1,
        "prior_conflict": rows["prior_tension"] > settings.max_prior_tension,
    }
    raised |= peculiar_stars(rows, settings.elements)
    raised |= {name: rows[name] for name in _STATED_BY_THE_FILE}
    flags = sum(FLAG_BITS[name] * where.astype(np.int64) for name, where in raised.items())
    failures = np.array([FLAG_BITS.get(name, 0) for name in rows["failure"]])
    return np.where(failures, failures, flags).astype(np.int64)


def _of_the_fit(rows: Columns, method: type[Method], settings: CatalogueSettings) -> Columns:
    gain = rows["chi2_featureless"] - rows["chi2_lines"]
    lines = rows["chi2_featureless"] - rows["chi2_noise"]
    excess = rows["chi2_lines"] - rows["chi2_noise"]
    drifts = {name: np.abs(rows[f"{name}_bayes"] - rows[name]) for name in _DIFFUSE}
    drifts["teff"] /= rows["teff"]
    # A rival within the errors adds nothing to them.
    rival = [abs(rows[f"rival_{n}"] - rows[n]) > 2 * rows[f"{n}_err_total"] for n in LABELS[:2]]
    return {
        "no_signal": gain * rows["chi2_pixels"] < _DETECTION * rows["chi2_noise"],
        # Stated errors are often a little off, so a small excess over them is no evidence.
        "poor_fit": (gain < settings.min_explained * lines) & (excess > rows["chi2_noise"])
        | method.meets_real_stars & (rows["chi2_lines"] > settings.max_chi2),
        "two_minima": (rows["rival_distance"] < settings.min_rival_distance)
        & np.any(rival, axis=0),
        "too_broad": rows["too_broad"],
        "rv_edge": rows["rv_at_edge"],
        "chain_capped": rows["chain_capped"],
        "chain_diffuse": np.any([drifts[n] > most for n, most in _DIFFUSE.items()], 0),
        "uncalibrated": (rows["calibrated_fraction"] < _LEAST_CALIBRATED)
        | (rows["remoteness"] > _REMOTE),
    }


def _of_the_labels(
    rows: Columns, method: type[Method], basis: Basis, settings: CatalogueSettings
) -> Columns:
    teff, logg = rows["teff"], rows["logg"]
    errors = {name: rows[f"{name}_err_total"] for name in LABELS}
    errors["teff"] = errors["teff"] / teff
    loose = {n: errors[n] > most for n, most in zip(LABELS, settings.max_spread, strict=True)}

    on_grid = np.column_stack([rows[f"grid_{name}"] for name in LABELS])
    on_grid = np.where(np.isnan(on_grid), basis.limits[0], on_grid)
    fraction, dex = settings.edge_margin
    teff_axis, logg_axis = (np.array(LABELS) == name for name in ("teff", "logg"))
    cooler, hotter = (on_grid * (1 + sign * fraction * teff_axis) for sign in (-1, 1))
    places = np.concatenate([on_grid, cooler, hotter, on_grid - dex * logg_axis])
    outside, *moved_out = ~basis.covers(places).reshape(4, -1)
    near_end = np.any(moved_out, axis=0)
    *_, (least_alpha, most_alpha) = basis.limits.T
    alpha_room = np.minimum(rows["grid_alpha"] - least_alpha, most_alpha - rows["grid_alpha"])
    cool_teff = settings.cool_teff or method.cool_teff
    return {
        "cool_artifact": (teff < cool_teff)
        & (logg > settings.cool_logg[0])
        & (logg < settings.cool_logg[1]),
        "grid_edge": rows["teff_at_edge"] | rows["logg_at_edge"] | near_end & ~outside,
        "outside_grid": outside,
        "unconstrained": loose["teff"] | loose["logg"],
        "feh_edge": rows["feh_at_edge"],
        "feh_unconstrained": loose["feh"],
        "alpha_edge": alpha_room < settings.alpha_margin,
        "alpha_unconstrained": loose["alpha"],
        "balmer_wings_lost": rows["wings_lost"]
        & ((teff > _NEEDS_WINGS["teff"]) | (rows["feh"] < _NEEDS_WINGS["feh"]))
        | (rows["wings_share"] > _NEEDS_WINGS["share"]),
        "alpha_not_measured": method.meets_real_stars
        & ((teff > _ALPHA_TEFF[1]) | (teff < _ALPHA_TEFF[0]) & (logg > _DWARF_LOGG)),
        "m_star": teff < np.where(logg < _DWARF_LOGG, *settings.m_star_teff),
    }


def _of_the_star(rows: Columns, method: type[Method], settings: CatalogueSettings) -> Columns:
    """Uncorrected models miss real stars by as much as the light of a companion would."""
    odd = settings.oddities
    second_light = rows["second_light"] > odd.second_light
    return {
        "binary": (rows["double_lines"] > odd.double_lines)
        | second_light & method.meets_real_stars,
        "emission": rows["emission"],
        "strong_emission": rows["emission"] & (rows["halpha_ew"] > odd.strong_emission),
        "carbon_star": (rows["carbon_bands"] > odd.carbon_bands)
        & (rows["carbon_depth"] > odd.carbon_depth)
        | (rows["carbon_dimming"] > odd.carbon_dimming),
        "white_dwarf": (rows["teff"] > _WHITE_DWARF["teff"])
        & (rows["grid_logg"] > _WHITE_DWARF["logg"]),
        # A companion with half the primary's flux gives a third of the light.
        "binary_untested": ~(odd.double_lines * rows["blend_limit"] < 1 / 3),
    }


def _measured_elements(rows: Columns, settings: ElementSettings) -> Columns:
    """For each element, the rows in which the spectrum sets it, whatever else is wrong."""
    computed = (rows["teff"] >= _COMPUTED_TEFF[0]) & (rows["teff"] <= _COMPUTED_TEFF[1])
    found = {}
    for parameter, most in zip(ELEMENT_PARAMETERS, settings.max_error, strict=True):
        name, (low, high) = parameter.name, parameter.bounds
        own = rows["prior_gain"][:, PLACE[name], PLACE[name]] < _MOST_FROM_PRIOR
        inside = (rows[f"model_{name}"] > low) & (rows[f"model_{name}"] < high)
        found[name] = computed & own & inside & (rows[f"{name}_err_total"] < most)
    return found


def peculiar_stars(rows: Columns, settings: ElementSettings) -> Columns:
    """The flags that follow from the abundances."""
    carbon, barium = (rows[n] - _ERRORS * rows[f"{n}_err_total"] for n in ("c_fe", "ba_fe"))
    supergiant = (rows["logg"] < _SUPERGIANT["logg"]) & (rows["feh"] > _SUPERGIANT["feh"])
    am = _METALLIC_LINED
    a_dwarf = (rows["teff"] > am["coolest"]) & (rows["teff"] < am["hottest"])
    a_dwarf &= (rows["logg"] > am["logg"]) & (rows["feh"] > am["feh"])
    metallic = a_dwarf & (barium > am["ba_fe"]) & (rows["alpha"] < am["alpha"])
    return {
        "carbon_enhanced": carbon > settings.carbon_enhanced,
        "barium_star": (barium > settings.barium_star) & ~supergiant & ~a_dwarf,
        "metallic_lined": metallic,
    }
