"""Isochrones as MIST, PARSEC, BaSTI and FSPS write them: blocks of numbers under comment lines."""

import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from starloom.errors import StarloomError
from starloom.populations.isochrones import Isochrone, Isochrones
from starloom.schema import Array
from starloom.spectral.photometry import SOLAR_LOGG, SOLAR_TEFF
from starloom.tables.files import naming, open_bytes

MAX_BYTES = 10**9
"""Of one file, unpacked."""
_HEADINGS = {
    "initial_mass": "initial_mass mini m_ini m/mo(ini) (m/mo)in",
    "mass": "star_mass mass mact m_act m/mo(fin) (m/mo)",
    "log_teff": "log_teff logte logt",
    "logg": "log_g logg",
    "log_luminosity": "log_l logl logl/lo log(l/lo)",
    "log_age": "log10_isochrone_age_yr logage log(age) log(age/yr)",
    "years": "isochrone_age_yr",
    "feh": "[fe/h]_init mh",
    "z": "zini",
}
_NUMBER = r"([-+]?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?)"
_STATED_AGE = re.compile(rf"Age\s*\(([MG])yr\)\s*=\s*{_NUMBER}")
_STATED_FEH = re.compile(
    rf"\[M/H\]\s*=\s*{_NUMBER}|Yinit\s+Zinit\s+\[Fe/H\].*\n#\s*\S+\s+\S+\s+{_NUMBER}"
)
_FSPS_NAME = re.compile(r"z(?:([mp])(\d\.\d+)|(0\.\d+))")
_PARSEC_SOLAR_Z = 0.0152
_FSPS_SOLAR_Z = {"parsec": _PARSEC_SOLAR_Z, "basti": 0.020, "geneva": 0.020}
_PADOVA_SOLAR_Z = 0.019
_DEAD = -9
"""PARSEC gives a remnant log L = −9.999."""
_MASS_SLACK = 0.02
"""The initial mass of a late phase may fall back by this share, from rounding and interpolation."""


def read_isochrones(paths: str | Path | Iterable[str | Path]) -> Isochrones:
    """Read isochrone files of MIST, PARSEC, BaSTI or FSPS, plain or gzipped.

    Parameters
    ----------
    paths : path, or several
        Files, or folders that hold only such files.

    Returns
    -------
    Isochrones
        To be passed to ``starloom.population``.

    Examples
    --------
    >>> import starloom
    >>> mist = starloom.read_isochrones("MIST_v1.2_feh_m0.50.iso")
    >>> starloom.population(age=[5, 10], isochrones=mist).dims
    ('age', 'wavelength')
    """
    given = [
        Path(path).expanduser() for path in ([paths] if isinstance(paths, str | Path) else paths)
    ]
    found: dict[tuple[str, str], tuple[Isochrone, Path]] = {}
    files = (f for p in given for f in (_listing(p) if p.is_dir() else [p]))
    for path in dict.fromkeys(files):
        with naming(path):
            for isochrone in _read(path):
                key = f"{isochrone.age:.6g}", f"{isochrone.feh + 0:.4f}"
                if key in found:
                    raise ValueError(
                        f"{found[key][1].name} has an isochrone of {key[0]} Gyr and this [Fe/H] too"
                    )
                found[key] = isochrone, path
    unstated = [path for isochrone, path in found.values() if np.isnan(isochrone.feh)]
    if not found:
        raise StarloomError(f"There are no isochrone files in {', '.join(map(str, given))}.")
    if 0 < len(unstated) < len(found):
        raise StarloomError(f"{unstated[0]} does not state its metallicity, as the others do.")
    name = ", ".join(path.name for path in given[:3]) + ", ..." * (len(given) > 3)
    return Isochrones(name, tuple(isochrone for isochrone, _ in found.values()))


def _listing(folder: Path) -> list[Path]:
    """Without hidden files, and the notes that FSPS keeps beside its isochrones."""
    notes = (".", "readme", "zlegend")
    return sorted(path for path in folder.iterdir() if not path.name.lower().startswith(notes))


def _read(path: Path) -> list[Isochrone]:
    found: list[Isochrone] = []
    headings: list[str] = []
    age, feh = np.nan, _feh_in_name(path)
    for comments, rows in _blocks(path):
        for line in comments.splitlines():
            if set(words := line.lstrip("#").lower().split()) & set(_HEADINGS["log_teff"].split()):
                headings = words
        if stated := _STATED_AGE.search(comments):
            age = float(stated[2]) / {"M": 1000, "G": 1}[stated[1]]
        if stated := _STATED_FEH.search(comments):
            feh = float(stated[1] or stated[2])
        found += _isochrones(_columns(headings, rows), age, feh)
    if not found:
        raise ValueError("it holds no isochrone")
    return found


def _blocks(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Each run of data lines, with the comment lines above it."""
    comments: list[str] = []
    rows: list[str] = []
    left = MAX_BYTES
    with io.TextIOWrapper(open_bytes(path), "utf-8-sig", "replace") as file:
        while line := file.readline(left + 1):
            if (left := left - len(line)) < 0:
                raise ValueError(f"it passes the limit of {MAX_BYTES:,} bytes")
            if (line := line.strip()).startswith("#") or line[:1].isalpha():  # headings may lack #
                if rows:
                    yield "\n".join(comments), rows
                    comments, rows = [], []
                comments.append(line)
            elif line:
                rows.append(line)
    if rows:
        yield "\n".join(comments), rows


def _columns(headings: list[str], rows: list[str]) -> dict[str, Array]:
    places = {
        name: headings.index(heading)
        for name, spellings in _HEADINGS.items()
        for heading in spellings.split()
        if heading in headings
    }
    if headings[:1] == ["z"]:  # early PARSEC; in later files, Z is that of the surface
        places["z"] = 0
    if lacking := {"initial_mass", "log_teff", "log_luminosity"} - places.keys():
        raise ValueError(
            "it is not an isochrone file of MIST, PARSEC, BaSTI or FSPS: no comment line has "
            f"headings for {', '.join(sorted(lacking))}"
        )
    widths = {len(row.split()) for row in rows}
    if len(widths) > 1 or min(widths) < len(headings):  # the last columns may have no heading
        odd = min(widths - {len(headings)})
        raise ValueError(f"a row has {odd} values, under {len(headings)} headings")
    table = np.loadtxt(rows, usecols=list(places.values()), ndmin=2, comments=None)
    if not np.isfinite(table).all():
        raise ValueError("it holds values that are not finite")
    return dict(zip(places, table.T, strict=True))


def _isochrones(columns: dict[str, Array], age: float, feh: float) -> Iterator[Isochrone]:
    """Those of one block, which ends an isochrone wherever its age or metallicity changes."""
    count = len(columns["log_teff"])
    ages, fehs = np.full(count, age), columns.get("feh", np.full(count, feh))
    if "log_age" in columns:
        ages = 10 ** (columns["log_age"].clip(-99, 99) - 9)
    elif "years" in columns:
        ages = columns["years"] / 1e9
    if "z" in columns and "feh" not in columns and np.isnan(feh):
        fehs = np.log10(columns["z"].clip(1e-10) / _PARSEC_SOLAR_Z)
    if not ((ages > 0) & (ages < 100)).all():
        raise ValueError("it does not state an age between 0 and 100 Gyr")
    changes = np.flatnonzero((np.diff(ages) != 0) | (np.abs(np.diff(fehs)) > 0)) + 1
    for rows in np.split(np.arange(count), changes):
        living = rows[columns["log_luminosity"][rows] > _DEAD]
        own = {name: values[living] for name, values in columns.items()}
        yield _checked(float(ages[rows[0]]), float(fehs[rows[0]]), own)


def _checked(age: float, feh: float, columns: dict[str, Array]) -> Isochrone:
    initial, log_teff, log_l = (columns[k] for k in ("initial_mass", "log_teff", "log_luminosity"))
    mass, rising = columns.get("mass", initial), np.maximum.accumulate(initial)
    if len(initial) < 2 or initial.min() <= 0 or (initial < (1 - _MASS_SLACK) * rising).any():
        raise ValueError(f"the initial masses of its isochrone of {age:g} Gyr do not rise")
    if log_teff.min() < 2.5 or log_teff.max() > 7 or log_l.max() > 9 or mass.min() <= 0:
        raise ValueError(f"its isochrone of {age:g} Gyr has a log Teff, log L or mass of no star")
    gravity = SOLAR_LOGG + np.log10(mass) + 4 * (log_teff - np.log10(SOLAR_TEFF)) - log_l
    return Isochrone(age, feh, rising, mass, log_teff, columns.get("logg", gravity), log_l)


def _feh_in_name(path: Path) -> float:
    """FSPS states it only there: as Z in ``isoc_z0.0190.dat``, or as in ``isoc_zm0.25.dat``."""
    if not (named := _FSPS_NAME.search(path.name)):
        return np.nan
    if named[1]:
        return float(named[2]) * (-1 if named[1] == "m" else 1)
    place = f"{path.absolute().parent.name}/{path.name}".lower()
    solar = next((z for name, z in _FSPS_SOLAR_Z.items() if name in place), _PADOVA_SOLAR_Z)
    return float(np.log10(max(float(named[3]), 1e-10) / solar))
