"""What a journal and a data archive ask for, written into one folder."""

import html
import json
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import xarray as xr

from starloom.catalogue.terminal import with_error
from starloom.errors import StarloomError
from starloom.schema import ELEMENTS
from starloom.schema.catalogue import MAIN_COLUMNS, STARS, VALID_WITH
from starloom.store.atomic import new_folder
from starloom.tables.cds import to_ascii, write_cds
from starloom.tables.export import write_table
from starloom.versions.card import bibtex, data_card, overview, sources
from starloom.versions.git import GitError, git, releases_at
from starloom.versions.pull import load_table
from starloom.versions.repository import Version, open_version

_TITLES = {"catalogue": "Parameters of each spectrum", "stars": "Parameters of each star"}
_ADVICE = (
    "In the .dat files, a value that must not be used is blank. In the others, use Teff and log g "
    "only where valid is true, and each other quantity only where its own *_valid column is."
)
_EXCERPT_ROWS = 10
_EXCERPT_QUANTITIES, _SHORT_NAME, _LONGEST_WORD = 5, 13, 20
"""As many quantities, and letters of a name, fit across the narrowest page: LaTeX's article."""
_EXCERPT = {
    "teff": (r"$T_\mathrm{eff}$", "(K)"),
    "logg": (r"$\log g$", "(dex)"),
    "feh": ("[Fe/H]", "(dex)"),
    "alpha": (r"[$\alpha$/Fe]", "(dex)"),
    "rv": ("$v_r$", "(km\\,s$^{-1}$)"),
    "av": ("$A_V$", "(mag)"),
} | {name: (f"[{name.removesuffix('_fe').title()}/Fe]", "(dex)") for name in ELEMENTS}
"""The heading and the unit of each quantity in the LaTeX table."""
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
"""The letters that LaTeX has a name for."""
_ACCENTS = {"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0304": "="}
_ACCENTS |= {"\u0306": "u", "\u0307": ".", "\u0308": '"', "\u030a": "r", "\u030b": "H"}
_ACCENTS |= {"\u030c": "v", "\u0327": "c"}
_LATEX = {sign: rf"\{sign}" for sign in "&%$#_{}"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
_LATEX |= {letter: rf"$\{to_ascii(letter)}$" for letter in _GREEK}
_LATEX |= {letter: rf"{{\{to_ascii(letter)}}}" for letter in "øØłŁßæœ"}


def export(
    version: Version, folder: Path, rev: str | None = None, columns: Sequence[str] = ()
) -> list[str]:
    """Write a build's tables and their descriptions into a new folder, and name the files.

    ``rev`` is the user's name for the build, which tells apart two releases of one commit. The
    journal's tables hold ``MAIN_COLUMNS`` and the ``columns``, which may be ``["all"]``.
    """
    with new_folder(folder) as draft:
        origin = _origin(version, rev)
        catalogue, settings = load_table(version, "catalogue"), version.params.release
        if unknown := set(columns) - {"all", *map(str, catalogue), *STARS}:
            raise StarloomError(
                f"There is no column {', '.join(sorted(unknown))}. Name all, or any of "
                f"{', '.join(map(str, catalogue))}."
            )
        attrs = _made_with(version) | catalogue.attrs
        shared = {key: attrs[key] for key in ("grid", "calibrators")} | origin
        catalogue.attrs |= shared
        authors = list(settings.authors)
        with suppress(GitError):  # there may be no commit yet
            last = ("log", "-1", "--format=%an", version.commit or "HEAD")
            authors = authors or [git(version.folder, *last)]
        about = f"{overview(catalogue)} Release: {origin['release']}; commit: {origin['commit']}."
        about += f" {_ADVICE}"
        label = origin["commit" if origin["release"] == "none" else "release"]
        zenodo = {
            "title": settings.title,
            "upload_type": "dataset",
            "description": f"<p>{html.escape(about)}</p>",
            "creators": [{"name": name} for name in authors],
            "access_right": "open",
            "license": settings.license,
            "version": label,
            "keywords": ["stellar parameters", "spectroscopy", "starloom"],
        }
        texts = {
            "catalogue.tex": _excerpt(_for_journal(catalogue, columns), settings.title, about),
            "references.bib": bibtex(sources(version, attrs["grid"]), attrs["starloom_version"]),
            "zenodo.json": json.dumps(zenodo, indent=2, ensure_ascii=False) + "\n",
            "data-card.md": data_card(label, version, catalogue),
        }
        tables = {"catalogue.dat": _archived(draft, "catalogue", catalogue, columns)}
        del catalogue  # a survey's two tables need not be in memory together
        stars = load_table(version, "stars").assign_attrs(shared)
        tables["stars.dat"] = _archived(draft, "stars", stars, columns)
        write_cds(draft, tables, settings.title, authors, about)
        for name, text in texts.items():
            (draft / name).write_text(text, encoding="utf-8")
        return sorted(path.name for path in draft.iterdir())


def _origin(version: Version, rev: str | None) -> dict[str, str]:
    """A workspace belongs to the current commit only if it holds the products of that commit."""
    commit = version.commit
    if commit is None:
        with suppress(StarloomError):  # there is no commit yet, or none with a dvc.lock
            head = open_version(version.folder, "HEAD")
            commit = head.commit if head.lock == version.lock else None
    releases = releases_at(version.folder, commit) if commit else []
    release = rev if rev and rev in releases else next(iter(releases), "none")
    return {"release": release, "commit": commit or "uncommitted"}


def _made_with(version: Version) -> dict[str, str]:
    """For a catalogue of format 1, which does not record them."""
    models = version.params.models
    grids = {"bosz": f"BOSZ {models.bosz.download.release}", "folder": Path(models.folder).name}
    grid = grids.get(models.source, "starter")
    corrected = version.params.fit.method == "corrected"
    return {"grid": grid, "calibrators": version.params.calibrators.names if corrected else "none"}


def _error_of(name: str, table: xr.Dataset) -> str:
    """The column of the error to quote, if any. A catalogue of format 1 has only the random one."""
    return next((error for error in (f"{name}_err_total", f"{name}_err") if error in table), "")


def _for_journal(table: xr.Dataset, more: Sequence[str]) -> xr.Dataset:
    """The main columns and some ``more``, each with its error; NaN where they must not be used."""
    wanted = map(str, table) if "all" in more else (*MAIN_COLUMNS, *more)
    columns = {}
    for name in (own for each in wanted for own in (each, _error_of(each, table)) if own in table):
        quantity = re.sub("_(err|bayes|low|high).*", "", name)
        columns[name] = table[name]
        if (validity := VALID_WITH.get(quantity, f"{quantity}_valid")) in table:
            columns[name] = table[name].where(table[validity])
    return xr.Dataset(columns, attrs=table.attrs)


def _rounded(name: str, table: xr.Dataset) -> xr.DataArray:
    """A column, rounded to the second digit of its errors, if it has any."""
    if not (error := name if re.search("_err(_|$)", name) else _error_of(name, table)):
        return table[name]
    sizes = np.where(table[error] > 0, table[error], np.nan)  # A prior may hold a value.
    if not np.isfinite(places := 1 - np.floor(np.log10(sizes))).any():
        return table[name]
    decimals = int(np.clip(np.nanmax(places), 0, 9))
    scale = 10 ** np.where(np.isfinite(places), places, decimals)
    rounded = np.round(table[name].values * scale) / scale
    return table[name].copy(data=rounded).assign_attrs(decimals=decimals)


def _archived(folder: Path, kind: str, table: xr.Dataset, more: Sequence[str]) -> xr.Dataset:
    """Write a whole table for the archive, in two formats, and give the journal's part of it."""
    table.attrs.pop("built_with", None)  # the versions of all libraries would swamp a header
    write_table(table, folder / f"{kind}.vot")
    write_table(table, folder / f"{kind}.fits")
    part = _for_journal(table, more)
    return xr.Dataset({n: _rounded(str(n), part) for n in part}, attrs={"title": _TITLES[kind]})


def _excerpt(table: xr.Dataset, title: str, about: str) -> str:
    """The first valid rows of the journal's table, in plain LaTeX, without an empty column."""
    first = table.isel(spectrum=np.argsort(~table["valid"].values, kind="stable")[:_EXCERPT_ROWS])
    shown = [name for name in _EXCERPT if name in first and first[name].notnull().any()]
    ids = first["star_id"].values
    columns = [["Star", "", *(f"{{{_latex(name)}}}" for name in ids)]]  # A [ would extend a row.
    for name in shown[:_EXCERPT_QUANTITIES]:
        errors = first.get(_error_of(name, first), np.nan * first[name])
        texts = map(with_error, first[name].values, errors.values)
        cells = (r"\ldots" if "nan" in t else f"${t}$".replace(" ± ", r"{\pm}") for t in texts)
        columns.append([*_EXCERPT[name], *cells])
    body = [" & ".join(row) + r" \\" for row in zip(*columns, strict=True)]
    parts = "random and systematic parts" if "teff_err_total" in table else "the random part alone"
    caption = (
        f"{_latex(title)}. The errors include {parts}. All {table.sizes['spectrum']:,} "
        "rows, with more columns, are available in machine-readable form."
    )
    is_short = all(len(to_ascii(name)) <= _SHORT_NAME for name in ids)
    size, layout = (r"\footnotesize", "l") if is_short else (r"\scriptsize", r"p{0.24\linewidth}")
    layout = "@{}" + layout + "r" * (len(columns) - 1) + "@{}"
    lines = [f"% {to_ascii(about)}", r"\begin{table*}", r"\centering"]
    lines += [rf"\caption{{{caption}}}", r"\label{tab:catalogue}"]
    lines += [size + r"\setlength{\tabcolsep}{2pt}", rf"\begin{{tabular}}{{{layout}}}"]
    lines += [r"\hline", *body[:2], r"\hline", *body[2:], r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", r"\end{table*}", ""])


def _latex(text: str) -> str:
    """Text that LaTeX prints with no package. What its fonts lack is spelt as in the ReadMe.

    A line may break within a word that is too long for the column of names.
    """
    is_long = any(len(to_ascii(word)) > _LONGEST_WORD for word in text.split())
    between = r"\allowbreak{}" if is_long else ""
    characters = unicodedata.normalize("NFC", " ".join(text.split()))
    return re.sub("-(?=-)", "-{}", between.join(map(_latex_character, characters)))  # not a dash


def _latex_character(character: str) -> str:
    accented = re.fullmatch("([A-Za-z])(.)", unicodedata.normalize("NFD", character))
    if accented and accented[2] in _ACCENTS:
        return rf"\{_ACCENTS[accented[2]]}{{{accented[1]}}}"
    return _LATEX.get(character) or "".join(_LATEX.get(c, c) for c in to_ascii(character))
