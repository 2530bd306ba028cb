"""Reading the params.yaml of an earlier starloom as today's settings.

The rules are general, so they hold as settings are added and renamed: a value left at its old
default takes today's default, a width in pixels becomes one in km/s, and the rest is kept.
"""

import json
from collections.abc import Callable, Mapping
from functools import cache
from importlib.resources import files
from pathlib import PurePath
from typing import Any

import yaml

from starloom.params.section import flatten, nest

_PIXEL_KMS = 69.03
"""The width of a pixel of 0.1.0's one lattice."""


def is_outdated(settings: Any, defaults: Mapping[str, Any]) -> bool:
    """Whether ``settings`` name one that is gone, or are all that an earlier starloom wrote."""
    if not isinstance(settings, dict):
        return False
    given, today = flatten(settings).keys(), flatten(defaults).keys()
    before = _defaults_of(_release_of(settings)).keys()
    new = today - before
    return bool(given & (before - today)) or bool(new and given >= before and given.isdisjoint(new))


def migrate(
    settings: Mapping[str, Any], defaults: Mapping[str, Any], was_used: Callable[[str], bool]
) -> tuple[dict[str, Any], list[str]]:
    """Turn an earlier starloom's settings into today's, with a sentence on each change.

    Parameters
    ----------
    settings, defaults
        Its params.yaml, and today's defaults, both nested.
    was_used
        Whether the project had spectra of its own in an input folder. Where a default folder had
        none, 0.1.0 took MILES or the starter grid in their place.
    """
    given, today = flatten(settings), flatten(defaults)
    before, kept, notes = _defaults_of(release := _release_of(settings)), {}, []
    for name, value in given.items():
        if name in before and value == before[name]:
            if name in today and today[name] != value:
                notes.append(f"{name} takes its new default, {_shown(today[name])}.")
        elif name in today or name not in before:  # a misspelt name is left for validation
            kept[name] = value
        elif f"{name}_kms" in today:
            speed = round(value * _PIXEL_KMS, 2) if isinstance(value, int | float) else value
            kept[f"{name}_kms"] = speed
            notes.append(f"{name}: {_shown(value)} pixels is now {name}_kms: {_shown(speed)}.")
        else:
            notes.append(f"{name} is gone, so your value, {_shown(value)}, is not used.")
    choices = _choices(before | given, was_used) if release == "0.1.0" else {}
    notes += [f"{name} is {_shown(value)}, as before." for name, value in choices.items()]
    return nest(choices | kept), notes


def _choices(old: Mapping[str, Any], was_used: Callable[[str], bool]) -> dict[str, Any]:
    def is_own(section: str) -> bool:
        folder = str(old[f"{section}.folder"])
        return PurePath(folder) != PurePath("data/inputs", section) or was_used(folder)

    models = "folder" if is_own("models") else "starter"
    return {
        "survey.source": "folder" if old["survey.urls"] or is_own("survey") else "miles",
        "calibrators.libraries": ["folder" if is_own("calibrators") else "miles"],
        "models.source": "bosz" if old["models.bosz.download.release"] else models,
    }


def _shown(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _release_of(settings: Mapping[str, Any]) -> str:
    """The one that wrote these settings: 0.1.0 had no lattice, and some settings of its own."""
    its_own = _defaults_of("0.1.0").keys() - _defaults_of("0.2.0").keys()
    return "0.2.0" if "lattice" in settings or its_own.isdisjoint(flatten(settings)) else "0.1.0"


@cache
def _defaults_of(release: str) -> dict[str, Any]:
    name = {"0.1.0": "data/params-0.1.0.yaml", "0.2.0": "data/params-0.2.0.yaml"}[release]
    return flatten(yaml.load((files("starloom") / name).read_bytes(), yaml.CSafeLoader))
