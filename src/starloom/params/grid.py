"""Settings of the models: their lattice, their source, their cube and its factorised form."""

from math import log
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from starloom.params.section import Range, Section

MAX_PIXELS = 100_000


class LatticeSettings(Section):
    wavelengths: Range = (3621.6, 10353.8)
    """The first and the last wavelength, in vacuum Å."""
    pixel_kms: float = Field(default=69.03, ge=1, le=300)
    """The width of a pixel, in km/s. Lines whose Gaussian sigma is under 0.7 pixels are smoothed to
    that."""

    @model_validator(mode="after")
    def _sane_size(self) -> Self:
        first, last = self.wavelengths
        if first < 2000:
            raise ValueError("wavelengths are in Å, and must start at 2000 or above")
        if not 100 <= log(last / first) * 299_792.458 / self.pixel_kms <= MAX_PIXELS:
            raise ValueError(f"a lattice must have from 100 to {MAX_PIXELS:,} pixels")
        return self


class Download(Section):
    release: Literal[2017, 2024] | None = None
    """The BOSZ release to download: 2017, 2024, or null for none."""
    resolving_power: int = Field(default=10000, gt=0)
    """Which of the archive's resolving powers to take: 2000, 5000, 10000..."""
    teff: tuple[float, float] = (2800.0, 35000.0)
    """Range of Teff to take, in K."""
    logg: tuple[float, float] = (-0.5, 5.5)
    """Range of log g to take."""
    feh: tuple[float, float] = (-2.5, 0.75)
    """Range of [M/H] to take."""
    alpha: tuple[float, float] = (-0.25, 0.5)
    """Range of [alpha/M] to take."""
    url_2017: str = (
        "https://archive.stsci.edu/missions/hlsp/bosz/fits/insbroad_{resolving_power:06d}"
        "/metal_{feh:+.2f}/carbon_{carbon:+.2f}/alpha_{alpha:+.2f}/{name}"
    )
    """Address of a 2017 model, as a Python format string."""
    url_2024: str = (
        "https://archive.stsci.edu/hlsps/bosz/bosz2024/r{resolving_power}/m{feh:+.2f}/{name}"
    )
    """Address of a 2024 model, with the same fields."""
    url_2024_wavelengths: str = (
        "https://archive.stsci.edu/hlsps/bosz/bosz2024/wavelength_grids/{name}"
    )
    """Address of the 2024 models' wavelength file."""

    @field_validator("url_2017", "url_2024", "url_2024_wavelengths")
    @classmethod
    def _fields_are_known(cls, url: str) -> str:
        try:
            url.format(name="", resolving_power=1, feh=0.0, carbon=0.0, alpha=0.0)
        except (LookupError, AttributeError) as error:
            raise ValueError(
                f"{error} is not one of the fields name, resolving_power, feh, carbon and alpha"
            ) from error
        if "{name}" not in url:
            raise ValueError("the address needs the field {name}")
        return url


class Bosz(Section):
    carbon: float = 0.0
    """Only models of this carbon abundance, [C/M], are used (Lazarz et al. 2022, §2.3)."""
    microturbulence: int = 2
    """Only models of this microturbulence, in km/s, are used. The 2024 release has 0, 1, 2 and 4;
    2017 has 2."""
    overlap: Literal["marcs", "atlas9"] = "marcs"
    """At 7500-8000 K the 2024 release has both marcs and atlas9 atmospheres. This chooses between
    them."""
    download: Download = Download()
    """The models to fetch, if models.source is bosz."""


class Models(Section):
    source: Literal["starter", "folder", "bosz"] = "starter"
    """starter is the grid that comes with starloom, folder is the models in the folder below, and
    bosz is the download that bosz.download describes."""
    folder: str = "data/inputs/models"
    """A folder of BOSZ files, or of any model spectra with a table of their labels."""
    resolving_power: float | None = Field(default=None, gt=0)
    """Wavelength / FWHM of the models as stored; 1e6 for unbroadened ones. BOSZ files state it."""
    air: bool | None = None
    """true if the models' wavelengths are in air, false if in vacuum. BOSZ's are known."""
    flux_factor: float | None = Field(default=None, gt=0)
    """Turns the models' flux into surface flux in erg/s/cm2/A. With null, flux in other units is
    scaled to a black body's. BOSZ's factors are known."""
    bosz: Bosz = Bosz()
    """The BOSZ models of Bohlin et al. 2017 and Meszaros et al. 2024."""

    @model_validator(mode="after")
    def _release_goes_with_bosz(self) -> Self:
        if (self.source == "bosz") != bool(release := self.bosz.download.release):
            raise ValueError(
                f"source is {self.source}, and bosz.download.release is {release or 'null'}. To "
                "download BOSZ, set the first to bosz and the second to 2017 or 2024. For any "
                "other source, set the second to null."
            )
        return self


class Cube(Section):
    widths: int = Field(default=17, ge=2, le=65)
    """Each model is convolved to this many line widths (Lazarz et al. 2022, §2.4)."""
    narrowest_kms: float | None = Field(default=None, gt=0)
    """The smallest Gaussian sigma, in km/s. With null it is 0.65 of a lattice pixel. It is raised
    if the models' own lines are broader."""
    broadest_kms: float = Field(default=345.15, gt=0, le=1000)
    """The largest sigma, in km/s; 345 is a resolving power of 370."""


class BasisSettings(Section):
    tolerance: float = Field(default=0.003, gt=0)
    """Components are added until they give 95% of the models to this rms error in ln flux."""
    max_rank: int = Field(default=256, ge=1, le=1024)
    """At most this many components are kept."""
    r_v: float = Field(default=3.1, ge=2, le=6)
    """R_V of the Fitzpatrick et al. 2019 extinction curve (§2.7)."""
