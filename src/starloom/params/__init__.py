"""params.yaml as typed, validated settings. Defaults and their comments are defined here."""

import json
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ValidationError

from starloom.errors import StarloomError
from starloom.params.catalogue import Ages, CatalogueSettings, Validation
from starloom.params.correction import CorrectionSettings
from starloom.params.fit import Fit
from starloom.params.grid import BasisSettings, Cube, LatticeSettings, Models
from starloom.params.migration import is_outdated, migrate
from starloom.params.section import Section, faults
from starloom.params.spectra import PUBLIC, Calibrators, Publication, Survey
from starloom.params.ssf import Ssf

COMMON = (
    *(f"survey.{name}" for name in ("source", "resolving_power", "fwhm", "air", "frame")),
    *(f"survey.{name}" for name in ("flux_calibration", "mask")),
    *("release.title", "release.authors", "release.publish", "models.source", "fit.method"),
)
"""The settings that most projects change, in the order in which params.yaml lists them."""


class Params(Section):
    code: str = "src/starloom"
    """The package's code; a stage reruns when its part changes."""
    lattice: LatticeSettings = LatticeSettings()
    """The wavelengths that all spectra and models are resampled to. The default is MaStar's."""
    survey: Survey = Survey()
    """The spectra to fit."""
    calibrators: Calibrators = Calibrators()
    """The real stars that the correction of the models is learnt from."""
    models: Models = Models()
    """The model spectra."""
    grid: Cube = Cube()
    """The cube of convolved models."""
    basis: BasisSettings = BasisSettings()
    """The factorised cube, which is all that a fit reads."""
    fit: Fit = Fit()
    """The fit. Sections and equations are those of Lazarz et al. 2022."""
    correction: CorrectionSettings = CorrectionSettings()
    """How the models' errors are learnt."""
    catalogue: CatalogueSettings = CatalogueSettings()
    """Flags and error calibration."""
    ages: Ages = Ages()
    """Ages, masses, sizes and distances, from isochrones."""
    ssf: Ssf = Ssf()
    """The Stellar Spectra Factory."""
    validation: Validation = Validation()
    """Comparisons with outside data."""
    release: Publication = Publication()
    """What is published, and under which names."""

    def is_public(self, store: Literal["survey", "calibrators"]) -> bool:
        """Whether anyone may have all of a store's spectra: public ones, or published ones.

        Nothing in a release may give away the spectra of a store that is not.
        """
        libraries, published = self.calibrators.libraries, self.release.publish
        if store == "calibrators":
            public = (*PUBLIC, "survey") if self.is_public("survey") else PUBLIC
            return "calibrators" in published or all(library in public for library in libraries)
        among_calibrators = "calibrators" in published and "survey" in libraries
        return self.survey.source == "miles" or "survey" in published or among_calibrators


def read_params(path: Path) -> Params:
    """The settings in a params.yaml, of this starloom or of an earlier one.

    A key that the file leaves out takes its default.
    """
    if not path.exists():
        folder = path.parent.resolve()
        raise StarloomError(f"{folder} is not a starloom project: it has no {path.name}.")

    def has_files(folder: str) -> bool:
        return any((path.parent / folder).glob("[!.]*"))

    return parse_params(read_yaml(path), str(path), has_files)[0]


def read_yaml(path: Path) -> Any:
    """The content of a YAML file; that of an empty one is an empty mapping."""
    try:
        return yaml.load(path.read_bytes(), yaml.CSafeLoader) or {}
    except (OSError, yaml.YAMLError) as error:
        raise StarloomError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def parse_params(
    settings: Any, origin: str, was_used: Callable[[str], bool]
) -> tuple[Params, list[str]]:
    """Validate the content of a params.yaml, and say how it was migrated, if it is an old one.

    ``origin`` names the file in messages. ``migration.migrate`` explains ``was_used``.
    """
    defaults, notes = Params().model_dump(mode="json"), list[str]()
    if is_outdated(settings, defaults):
        settings, notes = migrate(settings, defaults, was_used)
    try:
        return Params.model_validate(settings), notes
    except ValidationError as error:
        raise StarloomError(f"{origin}: " + "; ".join(faults(error))) from None


def render_params(params: Params) -> str:
    """Settings as the text of a params.yaml, each under its comment, the ``COMMON`` ones first."""
    lead = f"Most projects change only {', '.join(COMMON)}. Those come first, here and in their "
    lead += "sections. A setting that you delete takes its default."
    return "\n".join([_comment(lead, ""), *_rendered(params, "")])


def _rendered(section: BaseModel, prefix: str) -> Iterator[str]:
    """Each field of the section whose dotted names start with ``prefix``."""

    def rank(name: str) -> int:
        places = (i for i, key in enumerate(COMMON) if f"{key}.".startswith(f"{prefix}{name}."))
        return next(places, len(COMMON))

    fields, values = type(section).model_fields, section.model_dump(mode="json")
    indent = "  " * prefix.count(".")
    for name in sorted(fields, key=rank):
        if isinstance(value := getattr(section, name), BaseModel):
            body = "\n" + "".join(_rendered(value, f"{prefix}{name}."))
        else:
            body = f" {json.dumps(values[name], ensure_ascii=False)}\n"
        yield f"{_comment(str(fields[name].description), indent)}{indent}{name}:{body}"


def _comment(text: str, indent: str) -> str:
    lines = textwrap.wrap(" ".join(text.split()), 98 - len(indent))
    return "".join(f"{indent}# {line}\n" for line in lines)
