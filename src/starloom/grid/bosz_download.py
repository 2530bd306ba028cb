"""Downloading BOSZ models: the nodes of each release, and their addresses in the archive."""

import random
import sys
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from tqdm.contrib.concurrent import thread_map

from starloom.errors import StarloomError
from starloom.grid.bosz import BoszModel, wavelength_file
from starloom.params.grid import Bosz
from starloom.schema import LABELS
from starloom.store.download import NotFoundError, fetch
from starloom.store.folders import link_or_copy

_ALPHA = np.arange(-0.25, 0.51, 0.25)
_AXES = {
    2017: (
        np.r_[3500:12000:250, 12000:20000:500, 20000:35001:1000],
        np.arange(0, 5.1, 0.5),
        np.arange(-2.5, 0.76, 0.25),
        _ALPHA,
    ),
    2024: (
        np.r_[2800:4000:100, 4000:12000:250, 12000:16001:500],
        np.arange(-0.5, 5.6, 0.5),
        np.arange(-2.5, 0.76, 0.25),
        _ALPHA,
    ),
}
_MARCS_UP_TO, _ATLAS9_FROM, _SPHERICAL_UP_TO = 8000, 7500, 3.0
_CONNECTIONS = 4
_TRIAL = 100
"""If this many nodes, in random order, are all missing, the address is wrong."""


def download_bosz(settings: Bosz, cache: Path, target: Path) -> None:
    """Fetch what ``cache`` lacks, and link the chosen models into the folder ``target``.

    Each node of a release is asked for; one that the archive lacks is a hole.
    """
    download = settings.download
    nodes = _wanted_nodes(settings)
    random.Random(0).shuffle(nodes)
    template = download.url_2024 if download.release == 2024 else download.url_2017

    def bring_first(choices: list[BoszModel]) -> bool:
        for model in choices:
            with suppress(NotFoundError):
                url = _address(model, template, model.name)
                link_or_copy(fetch(url, cache / model.name), target / model.name)
                return True
        return False

    cache.mkdir(parents=True, exist_ok=True)
    first = nodes[0][0]
    if download.release == 2024:
        name = wavelength_file(download.resolving_power)
        url = _address(first, download.url_2024_wavelengths, name)
        link_or_copy(fetch(url, cache / name), target / name)
    found = 0
    for part in (nodes[:_TRIAL], nodes[_TRIAL:]):
        found += sum(thread_map(bring_first, part, max_workers=_CONNECTIONS, disable=None))
        if not found:
            raise StarloomError(
                f"The archive has none of the first {len(part)} models asked for, such as "
                f"{_address(first, template, first.name)}. Check the address and the other "
                "settings under models.bosz in params.yaml."
            )
    holes = len(nodes) - found
    print(f"BOSZ {download.release}: {found:,} models, {holes:,} holes.", file=sys.stderr)


def _address(model: BoszModel, template: str, name: str) -> str:
    """The URL of a file of this model. The readers take a 2017 name with or without prefix."""
    fields = dict(zip(LABELS, model.labels, strict=True)) | vars(model)
    return template.format(name=f"bosz2017_{name}" if model.release == 2017 else name, **fields)


def _wanted_nodes(settings: Bosz) -> list[list[BoszModel]]:
    """For each node within the ranges, the models that could fill it, best first."""
    download = settings.download
    assert download.release
    axes = []
    for name, axis in zip(LABELS, _AXES[download.release], strict=True):
        low, high = getattr(download, name)
        axes.append([float(value) for value in axis if low <= value <= high])
        if not axes[-1]:
            raise StarloomError(
                f"models.bosz.download.{name}: BOSZ {download.release} has no node from {low:g} "
                f"to {high:g}"
            )
    fixed = settings.carbon, settings.microturbulence, download.resolving_power
    nodes = []
    for teff, logg, feh, alpha in product(*axes):
        atlas9 = BoszModel(download.release, (teff, logg, feh, alpha), *fixed)
        marcs = replace(atlas9, atmosphere="ms" if logg <= _SPHERICAL_UP_TO else "mp")
        if download.release == 2017 or teff > _MARCS_UP_TO:
            nodes.append([atlas9])
        elif teff < _ATLAS9_FROM:
            nodes.append([marcs])
        else:
            nodes.append([marcs, atlas9] if settings.overlap == "marcs" else [atlas9, marcs])
    return nodes
