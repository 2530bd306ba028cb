"""Which sub-models serve each star, and with what weights."""

from dataclasses import dataclass, replace

import numpy as np

from starloom.schema import Array
from starloom.ssf.anchor import usual_luminosity
from starloom.ssf.domain import Domain, Labels
from starloom.ssf.submodel import SubModel, Untrained, trained

_MAX_GAP = 1.1
"""The largest ratio of Teff across which N and B are bridged."""
_FAINTER = 1.0
"""mag; B's range ends at an M_G that young A dwarfs pass, so the bridge reaches this far beyond."""
_RAMPS = {"logg": 0.25, "feh": 0.1, "abs_g": 0.25}
"""How far inside the end of a range a model reaches its full weight."""


@dataclass(frozen=True)
class Share:
    """One sub-model's part in some of the stars."""

    model: SubModel
    rows: Array
    points: Array
    weight: Array
    remoteness: Array


def reaches(models: list[SubModel | Untrained]) -> list[Domain]:
    """The domain of each trained model. Together, N and B both reach across the gap between them.

    B takes no log g or [Fe/H] of its own, so it answers only for those that N would.
    """
    domains = {model.domain.name: model.domain for model in trained(models)}
    if len(models) == 1 or "B" not in domains:
        return list(domains.values())
    normal = next(model.domain for model in models if model.domain.name == "N")
    hot = {**normal.ranges, **domains["B"].ranges}
    hot["abs_g"] = (hot["abs_g"][0], hot["abs_g"][1] + _FAINTER)
    (coolest, end), (start, hottest) = normal.ranges["teff"], hot["teff"]
    if "N" in domains and end < start <= _MAX_GAP * end:
        domains["N"] = replace(normal, ranges={**normal.ranges, "teff": (coolest, start)})
        hot["teff"] = (end, hottest)
    domains["B"] = Domain("B", hot)
    return list(domains.values())


def shares(models: list[SubModel], domains: list[Domain], labels: Labels) -> list[Share]:
    """Weights fall to 0 at the end of each range and far from a model's stars, and add up to 1."""
    found, total = [], np.zeros(len(labels["teff"]))
    for model, domain in zip(models, domains, strict=True):
        rows = np.flatnonzero(domain.contains(labels))
        if not len(rows):
            continue
        own = {name: values[rows] for name, values in labels.items()}
        if "abs_g" in domain.labels and "abs_g" not in own:
            own["abs_g"] = _absolute_g(model, own)
            inside = domain.contains(own)
            rows, own = rows[inside], {name: values[inside] for name, values in own.items()}
        points = domain.points(own)
        remoteness = model.remoteness(points)
        weight = (
            _depth(domain, own) / (1 + remoteness**8) if len(models) > 1 else np.ones(len(rows))
        )
        total[rows] += weight
        found.append(Share(model, rows, points, weight, remoteness))
    return [replace(share, weight=share.weight / total[share.rows]) for share in found]


def _depth(domain: Domain, labels: Labels) -> Array:
    """Rises from nearly 0 at each end of the range."""
    product = np.ones(len(labels["teff"]))
    for name, (low, high) in domain.ranges.items():
        if name in labels:
            depth = np.minimum(labels[name] - low, high - labels[name])
            product *= 1e-4 + (depth if name == "teff" else np.minimum(depth / _RAMPS[name], 1))
    return product


def atmospheres(model: SubModel, labels: Labels, rows: Array | slice) -> Array:
    """(star, 3): Teff, log g and [Fe/H], with what is usual for a label that was not given."""
    teff = labels["teff"][rows]
    usual = {"logg": {"gM": 1.0, "dM": 4.8}.get(model.domain.name, 4.0), "feh": 0.0}
    others = (labels[k][rows] if k in labels else np.full(len(teff), v) for k, v in usual.items())
    return np.stack([teff, *others], axis=1)


def _absolute_g(model: SubModel, labels: Labels) -> Array:
    stars = atmospheres(model, labels, slice(None))
    luminosity = labels["luminosity"] if "luminosity" in labels else usual_luminosity(*stars.T)
    return model.anchor.absolute_g(stars, luminosity)
