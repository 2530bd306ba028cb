"""One sub-model, and its artifact: a Zarr store of plain arrays."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from starloom.errors import StarloomError
from starloom.gp import squared_distances
from starloom.schema import Array
from starloom.ssf.anchor import Anchor
from starloom.ssf.artifact import Variables, part_of, read_model_file, variables_of
from starloom.ssf.domain import Domain
from starloom.ssf.expansion import Expansion
from starloom.ssf.scatter import Scatter
from starloom.ssf.source import Origin

_BAND = 16
_DIMENSIONS = {
    "wavelength": ("wavelength",),
    "lsf_sigma": ("wavelength",),
    "extinction": ("wavelength",),
    "flux_centres": ("star", "label"),
    "flux_scale": ("label",),
    "flux_gamma": ("component",),
    "flux_weights": ("star", "component"),
    "flux_vectors": ("component", "wavelength"),
    "flux_offset": ("wavelength",),
    "scatter_scores": ("star", "scatter_component"),
    "scatter_vectors": ("scatter_component", "wavelength"),
    "anchor_bounds": ("end", "anchor_label"),
    "anchor_widths": ("wavelength",),
    "anchor_ln_share": ("ln_teff", "logg", "feh"),
    "anchor_abs_g": ("ln_teff", "logg", "feh"),
}


@dataclass(frozen=True)
class Untrained:
    """A model that had too few stars, and why."""

    domain: Domain
    reason: str

    def __str__(self) -> str:
        return f"SSF-{self.domain.name} is untrained: {self.reason}"

    @property
    def attrs(self) -> dict[str, Any]:
        return _domain_attrs(self.domain) | {"trained": False, "reason": self.reason}


@dataclass(frozen=True)
class SubModel:
    """One of the paper's four models. Its arrays lie on ``wavelength``, in vacuum Å."""

    domain: Domain
    origin: Origin
    far: float
    """Label steps from the nearest training star beyond which labels are not covered."""
    wavelength: Array
    lsf_sigma: Array
    extinction: Array
    """A_λ / A_V"""
    flux: Expansion
    scatter: Scatter
    anchor: Anchor

    def remoteness(self, points: Array) -> Array:
        """The distance to the nearest training star, in units of ``far``."""
        return np.sqrt(squared_distances(points, self.flux.centres).min(axis=1)) / self.far

    @property
    def attrs(self) -> dict[str, Any]:
        return (
            _domain_attrs(self.domain)
            | asdict(self.origin)
            | {
                "trained": True,
                "far": self.far,
                "kernel": self.flux.kernel,
                "logarithmic": self.flux.logarithmic,
            }
        )

    @property
    def variables(self) -> Variables:
        return variables_of(self, ("flux", "scatter", "anchor"), _DIMENSIONS)


def _domain_attrs(domain: Domain) -> dict[str, Any]:
    return {"model": domain.name, "ranges": json.dumps(domain.ranges)}


def read_submodel(path: Path) -> SubModel | Untrained:
    """One of the four models, from its store or its shipped file."""
    return submodel_from(*read_model_file(path))


def submodel_from(arrays: dict[str, Array], attrs: dict[str, Any]) -> SubModel | Untrained:
    """The inverse of ``variables`` and ``attrs``."""
    domain = Domain(attrs["model"], {k: tuple(v) for k, v in json.loads(attrs["ranges"]).items()})
    if not attrs["trained"]:
        return Untrained(domain, attrs["reason"])
    own = {name: arrays[name] for name in _DIMENSIONS}
    return SubModel(
        domain=domain,
        origin=Origin(attrs["library"], attrs["grid"]) if "library" in attrs else Origin(),
        far=attrs["far"],
        wavelength=arrays["wavelength"],
        lsf_sigma=arrays["lsf_sigma"],
        extinction=arrays["extinction"],
        flux=Expansion(attrs["kernel"], attrs["logarithmic"], **part_of(own, "flux")),
        scatter=Scatter(arrays["flux_centres"], **part_of(own, "scatter")),
        anchor=Anchor(**part_of(own, "anchor")),
    )


def banded(values: Array) -> Array:
    """Means of runs of pixels: the held-out spectra are kept only for photometry."""
    starts = np.arange(0, values.shape[-1], _BAND)
    sizes = np.diff(starts, append=values.shape[-1]).astype(values.dtype)
    return np.add.reduceat(values, starts, axis=-1) / sizes


def trained(models: list[SubModel | Untrained]) -> list[SubModel]:
    """Those that are trained; an error if none is."""
    found = [model for model in models if isinstance(model, SubModel)]
    if not found:
        raise StarloomError(". ".join(map(str, models)) + ".")
    return found
