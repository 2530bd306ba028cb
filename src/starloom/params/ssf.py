"""Settings of the Stellar Spectra Factory."""

from typing import Literal

from pydantic import Field, PositiveFloat

from starloom.params.section import Range, Section

Decades = tuple[PositiveFloat, ...]


class Normal(Section):
    teff: Range = (3700, 8700)
    """Range of Teff, K (SSF paper, Table 1)."""
    logg: Range = (0, 6)
    """Range of log g, dex (SSF paper, Table 1)."""
    feh: Range = (-1.5, 0.5)
    """Range of [Fe/H], dex (SSF paper, Table 1)."""


class Giants(Section):
    teff: Range = (3520, 4000)
    """Range of Teff, K (SSF paper, Table 1)."""
    logg: Range = (-1, 2.5)
    """The log g, in dex, of what counts as a giant."""
    feh: Range = (-1.5, 0.4)
    """Range of [Fe/H], dex (SSF paper, Table 1)."""


class Dwarfs(Section):
    teff: Range = (3295, 4040)
    """Range of Teff, K (SSF paper, Table 1)."""
    logg: Range = (3.5, 6)
    """The log g, in dex, of what counts as a dwarf."""
    feh: Range = (-1.0, 0.1)
    """Range of [Fe/H], dex (SSF paper, Table 1)."""


class Hot(Section):
    teff: Range = (9000, 24000)
    """Range of Teff, K (SSF paper, Table 1)."""
    abs_g: Range = (-5.2, 1.5)
    """Range of absolute Gaia G, mag (SSF paper, Table 1)."""


class Selection(Section):
    labels: Literal["auto", "known", "catalogue"] = "auto"
    """known trains on the library's own labels, and catalogue on the fitted ones. auto takes each
    label from the library if it has one, and otherwise from the fit; for MILES, see
    miles_fit_weight."""
    miles_fit_weight: float = Field(default=0.5, ge=0, le=1)
    """With labels set to auto, MILES's labels are moved to the catalogue's scale, and then averaged
    with the valid fits, which are more precise. This is the weight of the fit above 4400 K; it
    falls to 0 at 4000 K. M dwarfs
    take their fits, and gM keeps MILES's own labels."""
    unknown_gravity: Literal["fitted", "dwarf", "giant"] = "fitted"
    """Whether gM and dM treat a star without a known log g as a dwarf, as a giant, or as the fit
    finds it (fitted)."""
    min_dwarf_av_teff: float = 4500
    """Dwarfs cooler than this, in K, are not dereddened by their fitted A_V, which is mostly the
    models' error."""
    cell: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (100, 0.2, 0.05)
    """The stars are binned in cells of this size in Teff (K), log g and [Fe/H] (§3.1). The size in
    absolute G is that in log g."""
    per_cell: int = Field(default=3, ge=1)
    """Each cell keeps this many stars, those of highest S/N (§3.1)."""
    max_stars: int = Field(default=4000, ge=5, le=6000)
    """If more stars than this remain, the cells are thinned evenly."""
    min_stars: int = Field(default=5, ge=4)
    """With fewer stars in its range, a model stays untrained."""
    min_snr: float = Field(default=5, ge=0)
    """A training spectrum needs at least this median S/N per pixel."""
    min_coverage: float = Field(default=0.8, gt=0, le=1)
    """A model covers the wavelengths at which this fraction of its stars has data."""
    continuum_window_kms: float = Field(default=20709, ge=2000)
    """A spectrum without an absolute flux calibration takes the continuum of its fitted model on
    scales longer than this, in km/s."""


class Svr(Section):
    epsilon: float = Field(default=0.05, ge=0)
    """Residuals below this many standard deviations of a component cost nothing (§2)."""
    c: Decades = Field(default=(0.01, 0.1, 1, 10, 100), min_length=1)
    """Cross-validation tries these values of the penalty C (§2)."""
    gamma: Decades = Field(default=(0.01, 0.1, 1, 10, 100), min_length=1)
    """It also tries these values of the Gaussian kernel's γ (§2)."""


class Gp(Section):
    margin: float = Field(default=4, ge=0)
    """A model also trains on the stars up to this many label steps outside its range."""


class Whole(Section):
    fit_correction: bool = True
    """At wavelengths that the library lacks, the grid's lines take the correction that the fit
    learnt from the calibrators, if those are all public or published."""
    halo_alpha: float = 0.4
    """The [α/Fe] assumed for library stars of [Fe/H] ≤ −1 that have no known value. It falls to 0
    at [Fe/H] = 0. A prediction without `alpha` follows the same pattern."""


class Comparison(Section):
    wavelengths: Range = (3900, 7000)
    """Flux ratios are averaged over this range, in vacuum Å."""
    normalised_at: Range = (5000, 5050)
    """Spectra are first scaled to a median of 1 over this range, in vacuum Å (§4.1.1)."""
    line_width: float = Field(default=10, ge=0)
    """This many Å are left out on each side of a strong line (§4.1.1)."""


class Ssf(Section):
    train: bool = True
    """With false, no SSF is trained, and a release holds none."""
    N: Normal = Normal()
    """A to K stars."""
    gM: Giants = Giants()
    """M giants."""
    dM: Dwarfs = Dwarfs()
    """M dwarfs."""
    B: Hot = Hot()
    """B stars."""
    whole: Whole = Whole()
    """The model of any star: the grid, times a Gaussian process for ln(star / grid)."""
    measured_m_dwarfs: bool = True
    """In physical units, M dwarfs take the bolometric corrections of Mann et al. 2015. If false,
    they take the grid's."""
    selection: Selection = Selection()
    """The training stars. Sections are the SSF paper's."""
    regressor: Literal["best", "svr", "gp"] = "gp"
    """svr is the paper's support-vector regression, and gp is a robust Gaussian process. best takes
    whichever does better in nested cross-validation."""
    folds: int = Field(default=5, ge=2, le=20)
    """The stars are split into this many folds for cross-validation."""
    svr: Svr = Svr()
    """Support-vector regression, one for each principal component of the flux."""
    gp: Gp = Gp()
    """Robust Gaussian-process regression of ln flux."""
    far: float = Field(default=2, gt=0)
    """A prediction warns if it lies more label steps than this from every training star. A label
    step is 0.05 in 5040/Teff, 0.5 in log g or 0.4 in [Fe/H]."""
    r_v: float = Field(default=3.1, ge=2, le=6)
    """R_V of the Cardelli et al. 1989 law (Eq. 2)."""
    comparison: Comparison = Comparison()
    """How predicted spectra are compared with observed ones, to score a model."""
