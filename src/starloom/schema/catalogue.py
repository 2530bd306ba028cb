"""The columns and flags of the catalogue, and of the table of stars."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from starloom.schema import ELEMENTS, IDENTITY, QUANTITIES, Array, Variable, switch, text
from starloom.schema.fits import PUBLISHED, correlations, derived
from starloom.schema.spectra import FACTS, PHOTOMETRY


class Flag:
    """What a flag means, and the validity columns that it ``clears``, or sets to false."""

    def __init__(self, meaning: str, *clears: str) -> None:
        self.meaning, self.clears = meaning, clears

    @property
    def is_fatal(self) -> bool:
        """Whatever clears ``valid`` clears them all."""
        return "valid" in self.clears


FLAGS = {
    "unreadable": Flag("The file could not be read as a spectrum", "valid"),
    "too_short": Flag("Too few good pixels lie within the models' wavelengths", "valid"),
    "no_signal": Flag("No stellar lines stand above the noise", "valid"),
    "poor_fit": Flag("No model matches the lines; it may be a galaxy or an odd star", "valid"),
    "cool_artifact": Flag(
        "In the low-temperature artifact (Lazarz et al. 2022, Sect. 3.4)", "valid"
    ),
    "grid_edge": Flag("Teff or log g is at or near a limit of the grid", "valid"),
    "outside_grid": Flag("The grid has no models around these labels", "valid"),
    "unconstrained": Flag("The spectrum does not constrain Teff or log g", "valid"),
    "two_minima": Flag("Another kind of star fits almost as well; see rival_teff", "valid"),
    "too_broad": Flag("The lines are broader than the cube's broadest", "valid"),
    "rv_edge": Flag("The velocity is at its limit", "valid"),
    "feh_edge": Flag("[Fe/H] is at a limit of the grid", "feh_valid"),
    "feh_unconstrained": Flag("The spectrum does not constrain [Fe/H]", "feh_valid"),
    "alpha_edge": Flag("[alpha/Fe] is at or near a limit of the grid", "alpha_valid"),
    "alpha_unconstrained": Flag("The spectrum does not constrain [alpha/Fe]", "alpha_valid"),
    "av_error": Flag(
        "The raw error of A_V is large, as with misfitted molecular bands", "av_valid"
    ),
    "av_negative": Flag("A_V is more negative than flux calibration explains", "av_valid"),
    "av_uncalibrated": Flag(
        "The flux is not known to be calibrated, so A_V may not be dust", "av_valid"
    ),
    "av_continuum": Flag("No reddened model meets the continuum over A_V's range", "av_valid"),
    "rv_frame_unknown": Flag("A fact that the velocity needs is missing; see note", "rv_valid"),
    "chain_capped": Flag("The paper's chain reached its cap on steps, so raw errors are rough"),
    "noise_estimated": Flag("The file has no errors; they were estimated from the flux"),
    "uncalibrated": Flag("No calibrators are like this star, or cover its wavelengths", "valid"),
    "chain_diffuse": Flag("The paper's chain spread so far that its *_bayes mean little"),
    "m_star": Flag("Too cool for its abundances to be measured", "feh_valid", "alpha_valid"),
    "binary": Flag(
        "The light is of more than one star: double lines, or two temperatures", "valid"
    ),
    "emission": Flag("H-alpha is in emission, so emission lines were masked; see halpha_ew"),
    "strong_emission": Flag("The emission is so strong that the continuum is veiled", "valid"),
    "carbon_star": Flag("The spectrum has the deep C2 or CH bands of a carbon star", "valid"),
    "white_dwarf": Flag("The lines are as broad as a white dwarf's or a hot subdwarf's", "valid"),
    "binary_untested": Flag("The lines are too weak or noisy for a companion to have shown"),
    "prior_conflict": Flag("The spectrum contradicts a prior; see prior_tension", "valid"),
    "noise_rescaled": Flag("The file's errors were too small, and were raised by noise_factor"),
    "bad_flux": Flag("The file says that its flux calibration is bad", "av_valid"),
    "bad_velocity": Flag("The file says that its velocity is bad", "rv_valid"),
    "not_a_star": Flag("The file says that this is not the spectrum of one star", "valid"),
    "balmer_wings_lost": Flag(
        "An echelle spectrum lacks the Balmer wings that this star or range needs", "valid"
    ),
    "alpha_not_measured": Flag(
        "Too hot, or too cool a dwarf, to show its [alpha/Fe]", "alpha_valid"
    ),
    "off_isochrones": Flag(
        "No single normal star has these labels, or this parallax with them, so it has no age or "
        "size"
    ),
    "carbon_enhanced": Flag("[C/Fe] is high, as in a carbon-enhanced star; see c_fe"),
    "barium_star": Flag("[Ba/Fe] is high, in a star that is no supergiant; see ba_fe"),
    "metallic_lined": Flag("An Am star: calcium is weak, and strontium and barium are strong"),
}
"""In the order of their bits, from the lowest. New flags go at the end."""

STAR_FLAGS = {
    "visits_disagree": Flag("The visits differ far beyond their errors; see each one", "valid"),
    "rv_variable": Flag("The velocity changes between visits, so rv is not the system's"),
}
"""Only several visits can raise these."""
_FIRST_STAR_BIT = 48
"""Above the bits of a spectrum's flags, and within the whole numbers that a float64 holds."""
FLAG_BITS = {
    name: 1 << bit for bit, name in [*enumerate(FLAGS), *enumerate(STAR_FLAGS, _FIRST_STAR_BIT)]
}

VALIDITY = {
    "valid": switch("Teff and log g can be used"),
    "feh_valid": switch("[Fe/H] can be used"),
    "alpha_valid": switch("[alpha/Fe] can be used"),
    "av_valid": switch("A_V can be used"),
    "rv_valid": switch("The velocity was fitted, and can be used"),
} | {f"{name}_valid": switch(f"The spectrum sets {name}, and it can be used") for name in ELEMENTS}
VALID_WITH = {
    name: f"{name}_valid" if f"{name}_valid" in VALIDITY else "valid" for name in QUANTITIES
}
"""The validity column of each quantity."""
MAIN_COLUMNS = (
    *("spectrum_id", "star_id", "ra", "dec"),
    *(q + kind for q in ("teff", "logg", "feh", "alpha", "rv") for kind in ("", "_err_total")),
    "valid",
)
"""The fifteen that most users need, which an export gives to the journal."""

_WITH_ERRORS = {
    "mass": Variable("Present mass, from the isochrones", "solMass"),
    "logg_iso": Variable("Surface gravity on the isochrones, log10 of cm/s2", "dex"),
    "distance": Variable("Distance, from a magnitude and any parallax", "pc"),
    "angular_diameter": Variable("Angular diameter, from a magnitude", "mas"),
    "radius": Variable("Radius, if there is a magnitude", "solRad"),
    "luminosity": Variable("Bolometric luminosity, if there is a magnitude", "solLum"),
    "abs_g": Variable("Absolute Gaia G without extinction, if there is a magnitude", "mag"),
    "av_colour": Variable("Extinction in V, from a colour and the labels", "mag"),
}

PHYSICAL = {
    "spectral_type": text("MK type from teff, and luminosity class from the isochrones"),
    "age": Variable("Age: the median of its posterior on the isochrones", "Gyr"),
    "age_low": Variable("Lower end of the 68% interval of age", "Gyr"),
    "age_high": Variable("Upper end of the 68% interval of age", "Gyr"),
    "age_valid": switch("The data narrow the age well beyond its prior"),
} | {
    column: kind
    for name, variable in _WITH_ERRORS.items()
    for column, kind in (
        (name, variable),
        (f"{name}_err", Variable(f"Total error of {name}", variable.unit)),
    )
}
"""From the fitted labels, the isochrones, and any magnitudes and parallax."""

GIVEN = {"dereddened": FACTS["dereddened"]} | {
    name: kind
    for name, kind in PHOTOMETRY.items()
    if name not in ("known_b_mag", "known_bp_mag", "known_rp_mag")  # the colours stand for them
}
"""What the placement of a star takes from its spectrum and its label table."""

DRAWN = {
    name: Variable(name.capitalize(), PHYSICAL[name].unit) for name in ("age", "mass", "distance")
}
"""Those that ``sample_posterior`` draws."""

CATALOGUE = (
    IDENTITY
    | QUANTITIES
    | derived("err_total", "Total error of {}: the one to quote", tuple(QUANTITIES))
    | derived("err", "Random error of {}, calibrated on repeat visits", tuple(QUANTITIES))
    | derived("err_sys", "Systematic error of {}, for this spectrum's pixels", tuple(QUANTITIES))
    | VALIDITY
    | {"flags": Variable("Quality flags, one bit for each", dtype="int64", missing=0)}
    | {name: FACTS[name] for name in ("rv_frame", "duplicate_of", "library")}
    | PHYSICAL
    | GIVEN
    | correlations("corr", "Correlation of the total errors of {} and {}")
    | derived("err_raw", "Error of {} from the noise", ("rv", *ELEMENTS))
    | PUBLISHED
    | {"note": text("Which fact is missing, if rv is not valid or a size could not be given")}
)

_ESTIMATES = [name + kind for kind in ("", "_err_total", "_err", "_err_sys") for name in QUANTITIES]
STARS = (
    {name: IDENTITY[name] for name in ("star_id", "ra", "dec")}
    | {
        "visits": Variable("Spectra of the star", dtype="int32", missing=0),
        "valid_visits": Variable("Those of them that are valid", dtype="int32", missing=0),
    }
    | {name: CATALOGUE[name] for name in _ESTIMATES}
    | VALIDITY
    | {
        "flags": CATALOGUE["flags"],
        "rv_scatter": Variable("Standard deviation of the visits' velocities", "km/s"),
        "rv_chi2": Variable("Reduced chi2 of the visits' velocities about their mean"),
        "rv_pvalue": Variable("Chance of so large an rv_chi2 if the velocity were constant"),
    }
    | PHYSICAL
    | GIVEN
)


def flag_masks(attrs: Mapping[Any, Any]) -> dict[str, int]:
    """The mask of each flag that a column's attributes name, whichever version wrote them."""
    names, masks = attrs.get("flag_meanings", "").split(), attrs.get("flag_masks", [])
    return dict(zip(names, masks, strict=True))


def flag_meaning(name: str) -> str:
    """Another version's catalogue may have a flag that this one lacks."""
    return (FLAGS | STAR_FLAGS).get(name, Flag("")).meaning


def has_flag(flags: Array, name: str) -> Array:
    """Which of the ``flags`` have the named bit set."""
    return (np.asarray(flags, np.int64) & FLAG_BITS[name]) != 0
