"""What the SSF's five models share: names, ranges, distances between labels, and a stored form."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
import xarray as xr

from starloom import __version__
from starloom.errors import StarloomError
from starloom.schema import Array
from starloom.ssf.quantities import KEYWORDS, LIMITS
from starloom.store.verified import read_arrays

LABELS_OF = {
    "N": ("teff", "logg", "feh"),
    "gM": ("teff", "feh"),
    "dM": ("teff", "feh"),
    "B": ("teff", "abs_g"),
}
"""The paper's four models, and the labels that each takes."""
WHOLE = "all"
"""The product of the model that ``load_ssf`` gives without a name."""
PRODUCTS = (*LABELS_OF, WHOLE)
_HOT_THETA = 0.5
"""Below this 5040 / Teff, the whole model steps in ln Teff, as SSF-B does."""
_STEPS = {"logg": 0.5, "feh": 0.4, "abs_g": 1.0}

KIND = "ssf"
_SHARED_DIMENSIONS = ("star", "label", "wavelength")

Labels = Mapping[str, Array]
Model = TypeVar("Model")


def check_name(name: str) -> None:
    """Refuse a name that is none of ``PRODUCTS``."""
    if name not in PRODUCTS:
        raise StarloomError(f"There is no SSF model {name!r}. They are {', '.join(PRODUCTS)}.")


def within(ranges: Mapping[str, tuple[float, float]], labels: Any) -> Array:
    """(star,): whether all the given labels that have a range lie in it."""
    inside = np.ones(len(labels["teff"]), bool)
    for name in ranges.keys() & set(labels):
        inside &= np.asarray((labels[name] >= ranges[name][0]) & (labels[name] <= ranges[name][1]))
    return inside


@dataclass(frozen=True)
class Origin:
    """What a model was made from. Stores of format 1 do not say."""

    library: str = "not recorded"
    grid: str = "not recorded"

    def provenance(self, model: str) -> dict[str, str]:
        """The attributes that say what made an output of the model of this name."""
        return {"model": model, **vars(self), "starloom_version": __version__}


@dataclass(frozen=True)
class Domain:
    """The labels for which one model answers."""

    name: str
    ranges: Mapping[str, tuple[float, float]]
    """Of its labels; for gM and dM also of the log g that defines their class."""

    @property
    def labels(self) -> tuple[str, ...]:
        """The names of the labels that the model takes, Teff first."""
        return LABELS_OF["N" if self.name == WHOLE else self.name]

    def points(self, stars: Any, prefix: str = "") -> Array:
        """(star, label), in steps that each change a spectrum by a similar amount.

        ``stars`` is a table or a mapping, and ``prefix`` begins the names of its columns.
        """
        teff, *others = (np.asarray(stars[prefix + name], float) for name in self.labels)
        theta = 5040 / teff
        if self.name == WHOLE:
            theta = np.where(
                theta < _HOT_THETA, _HOT_THETA * (1 + np.log(theta / _HOT_THETA)), theta
            )
        temperature = np.log(teff) / 0.1 if self.name == "B" else theta / 0.05
        return np.c_[temperature, np.transpose(others) / [_STEPS[k] for k in self.labels[1:]]]

    def __str__(self) -> str:
        ranges = (f"{k} {a:g} to {b:g} {KEYWORDS[k].unit}" for k, (a, b) in self.ranges.items())
        model = "The SSF" if self.name == WHOLE else f"SSF-{self.name}"
        return f"{model} covers {', '.join(ranges)}"


ANY_STAR = Domain(WHOLE, {name: LIMITS[name] for name in LABELS_OF["N"]})


def by_name(rows: Array) -> Labels:
    """The columns of rows that begin with Teff, log g and [Fe/H]."""
    return dict(zip(ANY_STAR.labels, rows.T, strict=False))


def stored(model: Any, part: str = "") -> xr.Dataset:
    """A model as its store holds it.

    A field that is ``Annotated`` with its dimensions is an array, named ``PART_FIELD`` within a
    part of the model. Numbers and words are attributes.
    """
    dataset = xr.Dataset()
    for field in fields(model):
        value, hint = getattr(model, field.name), field.type
        if get_origin(hint) is Annotated:
            names = get_args(hint)[1].split()
            dims = [name if name in _SHARED_DIMENSIONS else part + name for name in names]
            dataset[part + field.name] = dims, value
        elif isinstance(value, Domain):
            dataset.attrs |= {"model": value.name, "ranges": json.dumps(value.ranges)}
        elif is_dataclass(value):
            dataset = dataset.merge(stored(value, f"{field.name}_"), combine_attrs="no_conflicts")
        elif not callable(value):
            dataset.attrs[field.name] = value
    return dataset


def restored(
    kind: type[Model], arrays: Mapping[str, Array], attrs: Mapping[str, Any], part: str = ""
) -> Model:
    """The inverse of ``stored``. A field that an earlier format lacks keeps its default."""
    found: dict[str, Any] = {}
    for name, hint in get_type_hints(kind).items():
        if hint is Domain:
            ranges = json.loads(attrs["ranges"]).items()
            found[name] = Domain(attrs["model"], {label: tuple(own) for label, own in ranges})
        elif isinstance(hint, type) and is_dataclass(hint):
            found[name] = restored(hint, arrays, attrs, f"{name}_")
        elif part + name in arrays or name in attrs:
            found[name] = arrays.get(part + name, attrs.get(name))
    return kind(**found)


def read_model_file(path: Path) -> tuple[dict[str, Array], dict[str, Any]]:
    """The arrays and attributes of a Zarr store, or of an ``.npz`` of ``recipes/ship_ssf.py``."""
    if path.suffix != ".npz":
        return read_arrays(path, KIND)
    with np.load(path) as file:
        arrays = dict(file)
    attrs = json.loads(arrays.pop("attrs").item())
    for name in attrs.pop("packed"):
        arrays[name] = arrays[name] * arrays.pop(f"{name}.step")
    return arrays, attrs
