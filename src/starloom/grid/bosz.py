"""The names of BOSZ models, and reading their files.

They are those of Bohlin et al. 2017 (AJ 153, 234) and Mészáros et al. 2024 (A&A 688, A197).
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from starloom.errors import StarloomError
from starloom.grid.models import ModelGrid
from starloom.params.grid import Models
from starloom.schema import Array
from starloom.spectral.lattice import Lattice, air_to_vacuum
from starloom.tables.files import naming, open_bytes
from starloom.tables.hdus import read_hdus
from starloom.tables.reader import read_table

_NAME_2017 = re.compile(
    r"(?:bosz2017_)?am([pm]\d\d)c([pm]\d\d)o([pm]\d\d)t(\d+)g(\d\d)v(\d\d)modrt0b(\d+)rs"
    r"\.(?:fits|fits\.gz|asc|asc\.bz2|asc\.gz)"
)
_NAME_2024 = re.compile(
    r"bosz2024_(mp|ms|ap)_t(\d+)_g([+-]\d\.\d)_m([+-]\d\.\d\d)_a([+-]\d\.\d\d)_c([+-]\d\.\d\d)"
    r"_v(\d)_r(\d+)_resam\.txt(?:\.gz)?"
)
_HEADER = ("T_EFF", "LOGG", "MH", "ALPHA", "CM", "MICROTUR", "INSBROAD")
_REPLACE = "download the file again, or remove it to leave a hole"
_MARGIN = (0.83, 1.16)
"""The wavelengths handed over, as factors on the ends of the lattice."""


@dataclass(frozen=True)
class BoszModel:
    """One model of either release, and its name in the archive."""

    release: int
    labels: tuple[float, float, float, float]
    """Teff in K, log g, [M/H] and [α/M]."""
    carbon: float
    microturbulence: int
    resolving_power: int
    atmosphere: str = "ap"
    """ap is ATLAS9; mp and ms are MARCS, plane-parallel and spherical."""

    @classmethod
    def from_name(cls, name: str) -> "BoszModel | None":
        """The model that a file's name stands for; None if the name is not BOSZ's."""
        if match := _NAME_2024.fullmatch(name.lower()):
            teff, logg, feh, alpha, carbon, speed, power = map(float, match.groups()[1:])
            return cls(2024, (teff, logg, feh, alpha), carbon, int(speed), int(power), match[1])
        if match := _NAME_2017.fullmatch(name.lower()):
            feh, carbon, alpha = map(_abundance, match.groups()[:3])
            teff, logg, speed, power = map(float, match.groups()[3:])
            return cls(2017, (teff, logg / 10, feh, alpha), carbon, int(speed / 10), int(power))
        return None

    @property
    def name(self) -> str:
        """The name of its file in the archive."""
        teff, logg, feh, alpha = self.labels
        if self.release == 2024:
            return (
                f"bosz2024_{self.atmosphere}_t{teff:.0f}_g{logg:+.1f}_m{feh:+.2f}_a{alpha:+.2f}"
                f"_c{self.carbon:+.2f}_v{self.microturbulence}_r{self.resolving_power}_resam.txt.gz"
            )
        return (
            f"am{_code(feh)}c{_code(self.carbon)}o{_code(alpha)}t{teff:.0f}g{10 * logg:02.0f}"
            f"v{self.microturbulence}0modrt0b{self.resolving_power}rs.fits"
        )


def wavelength_file(resolving_power: int) -> str:
    """The name of the file that holds the 2024 release's wavelengths, in air Å."""
    return f"bosz2024_wave_r{resolving_power}.txt"


def holds_bosz(files: Sequence[Path]) -> bool:
    """Whether any file has a BOSZ name, or the first FITS file has a BOSZ header."""
    if any(BoszModel.from_name(path.name) for path in files):
        return True
    first = next(filter(_is_fits, files), None)
    return bool(first and _identify(first))


def read_bosz(folder: str, files: Sequence[Path], settings: Models, lattice: Lattice) -> ModelGrid:
    """The models of one composition and resolution among ``files``. Holes are normal."""
    found = {path: model for path in files if (model := _identify(path))}
    for field, setting, wanted in (
        ("release", None, None),
        ("carbon", "models.bosz.carbon", settings.bosz.carbon),
        ("microturbulence", "models.bosz.microturbulence", settings.bosz.microturbulence),
        ("resolving_power", "models.resolving_power", settings.resolving_power),
    ):
        values = sorted({getattr(model, field) for model in found.values()})
        if wanted not in values and (wanted is not None or len(values) > 1):
            advice = f"Set {setting} to the one to use" if setting else "Keep one of them"
            raise StarloomError(
                f"{folder} holds BOSZ models with {field} {', '.join(map(str, values))}. {advice}."
            )
        found = {p: m for p, m in found.items() if wanted in (None, getattr(m, field))}

    order = ("mp", "ms", "ap") if settings.bosz.overlap == "marcs" else ("ap", "mp", "ms")
    nodes: dict[tuple[float, ...], Path] = {}
    for path, model in sorted(found.items(), key=lambda item: order.index(item[1].atmosphere)):
        nodes.setdefault(model.labels, path)
    labels = sorted(nodes)
    paths = [nodes[node] for node in labels]
    release, power = found[paths[0]].release, found[paths[0]].resolving_power
    air = _wavelengths(folder, files, power) if release == 2024 else None

    def read(index: int) -> tuple[Array, Array]:
        with naming(paths[index]):
            if air is None:
                return _read_2017(paths[index], lattice)
            return _read_2024(paths[index], air, lattice)

    return ModelGrid(f"BOSZ {release}", np.array(labels), power, read, [p.name for p in paths])


def _abundance(code: str) -> float:
    """Names round quarters to tenths: p03 is +0.25, and m08 is −0.75."""
    value = int(code[1:]) / 10 - (0.05 if code[-1] in "38" else 0)
    return round(value if code[0] == "p" else -value, 2)


def _code(abundance: float) -> str:
    return f"{'m' if abundance < 0 else 'p'}{int(10 * abs(abundance) + 0.5):02d}"


def _is_fits(path: Path) -> bool:
    return path.name.lower().endswith((".fits", ".fits.gz"))


def _identify(path: Path) -> BoszModel | None:
    """A FITS file is known by its header, whose labels are exact; a text file by its name."""
    if not _is_fits(path):
        return BoszModel.from_name(path.name)
    with naming(path):
        header: Mapping[str, Any] = next((hdu.meta for hdu in read_hdus(path)), {})
        if not all(key in header for key in _HEADER):
            return BoszModel.from_name(path.name)
        teff, logg, feh, alpha, carbon, speed, power = (float(header[key]) for key in _HEADER)
    return BoszModel(2017, (teff, logg, feh, alpha), carbon, int(speed / 10), int(power))


def _columns(path: Path, *columns: int) -> Array:
    with open_bytes(path) as stream:
        lines = stream.read().splitlines()
    if not lines:
        raise StarloomError(f"the file is empty: {_REPLACE}")
    return np.loadtxt(lines, usecols=columns, ndmin=2, unpack=True)


def _wavelengths(folder: str, files: Sequence[Path], resolving_power: int) -> Array:
    name = wavelength_file(resolving_power)
    for path in files:
        if path.name.lower().removesuffix(".gz") == name:
            with naming(path):
                return np.asarray(_columns(path, 0)[0])
    raise StarloomError(f"{folder} lacks {name}, from the archive's wavelength_grids folder")


def _used(wavelength: Array, lattice: Lattice) -> slice:
    if not (end := wavelength.max(initial=0)) > lattice.wavelength[-1]:
        raise StarloomError(f"the wavelengths are cut short at {end:.0f} Å: {_REPLACE}")
    return slice(*np.searchsorted(wavelength, lattice.wavelength[[0, -1]] * _MARGIN))


def _read_2017(path: Path, lattice: Lattice) -> tuple[Array, Array]:
    """The column is four times the Eddington flux H, at vacuum wavelengths."""
    if _is_fits(path):
        table = read_table(path)
        if not table.has("WAVELENGTH", "SPECIFICINTENSITY"):
            raise StarloomError("there is no table of Wavelength and SpecificIntensity")
        wavelength, intensity = table.flat("WAVELENGTH", "SPECIFICINTENSITY")
    else:
        wavelength, intensity = _columns(path, 0, 1)
    wavelength = wavelength.astype(float)
    used = _used(wavelength, lattice)
    return wavelength[used], np.pi * intensity[used].astype(float)


def _read_2024(path: Path, air: Array, lattice: Lattice) -> tuple[Array, Array]:
    """The column is the Eddington flux H, at the air wavelengths of a separate file."""
    (eddington,) = _columns(path, 0)
    if len(eddington) != len(air):
        raise StarloomError(
            f"it has {len(eddington):,} rows, and the wavelength file {len(air):,}: {_REPLACE}"
        )
    used = _used(air, lattice)
    return air_to_vacuum(air[used]), 4 * np.pi * eddington[used]
