"""A release's data card, in Markdown, and whom its users should cite."""

import json
import platform
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from importlib.resources import files
from pathlib import PurePath

import xarray as xr
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from starloom import __version__
from starloom.params import Params
from starloom.params.section import flatten
from starloom.schema.catalogue import flag_meaning
from starloom.versions.diff import flag_columns
from starloom.versions.repository import Version


def data_card(name: str, version: Version, catalogue: xr.Dataset) -> str:
    """What a build was made from, how well it did, what its columns mean, and whom to cite."""
    inputs = sorted(version.inputs.items())
    flags = flag_columns(catalogue).items()
    used = sources(version, catalogue.attrs.get("grid", ""))
    sections = {
        "Inputs": _items(f"{path}: {content}" for path, content in inputs if content.files),
        "Parameters that differ from the defaults (params.yaml has all)": _parameters(version),
        "Metrics (data/metrics has more)": _table(("Metric", "Value"), _metrics(version)),
        "Columns": _table(
            ("Column", "Unit", "Meaning"),
            (
                (key, column.attrs.get("units", ""), column.attrs.get("long_name", ""))
                for key, column in catalogue.data_vars.items()
            ),
        ),
        "Flags": _table(
            ("Flag", "Spectra", "Meaning"),
            ((flag, f"{raised.sum():,}", flag_meaning(flag)) for flag, raised in flags),
        ),
        "Software": _software(catalogue.attrs.get("built_with", "")),
        "Whom to cite": _items(
            [f"starloom {catalogue.attrs['starloom_version']}", *(s.credit for s in used)]
        ),
    }
    body = "".join(f"\n## {title}\n\n{text}" for title, text in sections.items())
    return f"# {name}\n\n{overview(catalogue)}\n{body}"


def overview(catalogue: xr.Dataset) -> str:
    """A catalogue's size and what it was made with, in a few sentences."""
    made = [f"Built with starloom {catalogue.attrs['starloom_version']}."]
    made += [
        f"{title}: {catalogue.attrs[key]}."
        for key, title in (("grid", "Model grid"), ("calibrators", "Calibrators"))
        if key in catalogue.attrs
    ]
    return (
        f"{catalogue.sizes['spectrum']:,} spectra of {len(set(catalogue['star_id'].values)):,} "
        f"stars; {catalogue['valid'].values.sum():,} spectra are valid. {' '.join(made)}"
    )


@cache
def software() -> str:
    """Python, starloom and all that it requires, as "python==3.11.7 starloom==0.2.0 ..."."""
    installed = {
        str(canonicalize_name(d.name)): d for d in reversed(list(metadata.distributions()))
    }
    seen, waiting = set(), [("starloom", "")]
    while waiting:
        name, extra = wanted = waiting.pop()
        if wanted not in seen and name in installed:
            seen.add(wanted)
            for needed in map(Requirement, installed[name].requires or ()):
                if not needed.marker or needed.marker.evaluate({"extra": extra}):
                    waiting += [(canonicalize_name(needed.name), e) for e in ("", *needed.extras)]
    pins = sorted({f"{name}=={installed[name].version}" for name, _ in seen if name != "starloom"})
    return " ".join([f"python=={platform.python_version()}", f"starloom=={__version__}", *pins])


def _software(pins: str) -> str:
    """The libraries stand one on a line, as in a requirements.txt."""
    if not pins:
        return "Not recorded.\n"
    python, starloom, *libraries = pins.split()
    lead = f"The catalogue was built with {python} and {starloom}, and these libraries:"
    return "\n".join([lead.replace("==", " "), "", "```", *libraries, "```\n"])


def _parameters(version: Version) -> str:
    defaults = flatten(Params().model_dump(mode="json"))
    given = flatten(version.params.model_dump(mode="json", exclude={"code", "release"}))
    return _items(
        f"{name}: {json.dumps(value)} (default {json.dumps(defaults.get(name))})"
        for name, value in given.items()
        if value != defaults.get(name)
    )


def _metrics(version: Version) -> list[tuple[str, str]]:
    """A release of 0.1.0 has no headline, so all its figures are given."""
    paths = (PurePath(path) for path in version.lock.outputs)
    found = {path.stem: path.as_posix() for path in paths if path.match("data/metrics/*.json")}
    if "headline" in found:
        values = json.loads(version.read(found["headline"]))
    else:
        values = flatten({name: json.loads(version.read(path)) for name, path in found.items()})
    return [(name, json.dumps(value)) for name, value in values.items()]


def _items(lines: Iterable[str]) -> str:
    return "".join(f"- {line}\n" for line in lines) or "None.\n"


def _table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    cells = ([str(cell).replace("|", r"\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells) if lines[2:] else "None.\n"


@dataclass(frozen=True)
class Source:
    credit: str
    keys: tuple[str, ...] = ()
    """Its entries in data/references.bib. starloom has none for data of the user's own."""


_FIT = Source(
    "The fit: Lazarz et al. 2022, with the extinction curve of Fitzpatrick et al. 2019",
    ("Lazarz2022", "Fitzpatrick2019"),
)
_SSF = Source("The SSF models: Ji, Liu & Zhang 2023", ("Ji2023",))
_M_DWARFS = Source("The brightness of the SSF's M dwarfs: Mann et al. 2015", ("Mann2015",))
_LIBRARIES = {
    "miles": Source(
        "MILES: Sánchez-Blázquez et al. 2006 and Falcón-Barroso et al. 2011, with the labels of "
        "Cenarro et al. 2007 and parallaxes from ESA's Hipparcos catalogue",
        ("SanchezBlazquez2006", "FalconBarroso2011", "Cenarro2007", "Perryman1997"),
    ),
    "mastar_clusters": Source(
        "Stacks of MaStar spectra: Yan et al. 2019, as the MaNGA pipeline of Westfall et al. 2019 "
        "distributes them",
        ("Yan2019", "Westfall2019"),
    ),
}
_ANCHOR = Source(
    "The label scale: the Gaia benchmark stars of Soubiran et al. 2024, SPOCS (Brewer et al. 2016) "
    "and Hypatia (Hinkel et al. 2014)",
    ("Soubiran2024", "Brewer2016", "Hinkel2014"),
)
_COOL_MODELS = Source(
    "The starter grid's molecules: Kurucz's lines, and the M stars of Pickles 1998",
    ("Pickles1998",),
)
_COLOURS = Source(
    "Colours and bolometric corrections: Pecaut & Mamajek 2013, and Worthey & Lee 2011",
    ("Pecaut2013", "Worthey2011"),
)
_BASTI = Source("Ages and masses: the BaSTI isochrones of Hidalgo et al. 2018", ("Hidalgo2018",))
_GRIDS = {
    "starter": Source(
        "The starter grid: Synspec (Hubeny & Lanz), ATLAS9 atmospheres (Castelli & Kurucz) and "
        "VALD's lines",
        ("Hubeny2011", "Castelli2003", "Ryabchikova2015"),
    ),
    "BOSZ 2017": Source("The BOSZ models: Bohlin et al. 2017", ("Bohlin2017",)),
    "BOSZ 2024": Source("The BOSZ models: Mészáros et al. 2024", ("Meszaros2024",)),
}


def sources(version: Version, grid: str) -> list[Source]:
    """The methods and data that a build used, which may be fewer than it downloaded.

    ``grid`` is the name that its catalogue records.
    """
    params, lock = version.params, version.lock
    has_ssf = any(path.startswith("data/products/ssf") for path in lock.outputs)
    has_ssf &= lock.parameters.get("ssf.train", True)  # or else they are placeholders
    corrected, survey = params.fit.method == "corrected", params.survey.source
    listed = params.calibrators.libraries if corrected or has_ssf else ()
    calibrators = [survey if library == "survey" else library for library in listed]
    anchored = corrected and lock.parameters.get("fit.anchor.library") == "MILES"
    is_first_release = "miles.download" in lock.parameters  # a setting that only 0.1.0 had
    used = {
        _FIT: True,
        _SSF: has_ssf,
        _M_DWARFS: has_ssf and lock.parameters.get("ssf.measured_m_dwarfs"),
        _GRIDS.get(grid, Source(f"The authors of the models in {params.models.folder}")): True,
        _COOL_MODELS: grid == "starter" and not is_first_release,
    }
    if isochrones := lock.parameters.get("ages.isochrones"):
        other = Source(f"The authors of the isochrones that ages.isochrones names: {isochrones}")
        used |= {_BASTI if isochrones == "basti" else other: True, _COLOURS: True}
    for name, source in _LIBRARIES.items():
        used[source] = name in (survey, *calibrators) and lock.had_files(f"data/downloads/{name}")
    used[_ANCHOR] = anchored and "miles" in calibrators and used[_LIBRARIES["miles"]]
    folders = [params.survey.folder] * (survey == "folder") + ["data/downloads/survey"]
    if any(library not in ("survey", *_LIBRARIES) for library in listed):
        folders.append(params.calibrators.folder)
    own = [folder for folder in dict.fromkeys(folders) if lock.had_files(folder)]
    return [
        *(source for source, is_used in used.items() if is_used),
        *(Source(f"Those who made the spectra or the labels in {folder}") for folder in own),
    ]


def bibtex(used: list[Source], starloom_version: str) -> str:
    """An entry for starloom and for each reference; a comment for whatever has none."""
    text = (files("starloom") / "data/references.bib").read_text(encoding="utf-8")
    entries = {found[1]: found[0] for found in re.finditer(r"@\w+\{(\w+),\n.*?\n\}\n", text, re.S)}
    blocks = [
        "@misc{starloom,\n  author = {{The starloom developers}},\n  title = {{starloom}},\n"
        f"  howpublished = {{Software, version {starloom_version}}},\n}}\n"
    ]
    for source in used:
        # BibTeX starts an entry at any at sign, even in a comment.
        credit = " ".join(source.credit.replace("@", " at ").split())
        blocks += [entries[key] for key in source.keys] or [f"% Add by hand: {credit}.\n"]
    return "\n".join(blocks)
