"""Reading any grid of models from their spectra and a table of their labels."""

import sys
from itertools import islice
from pathlib import Path

import numpy as np

from starloom.errors import StarloomError
from starloom.grid.models import ModelGrid
from starloom.params.grid import Models
from starloom.schema import LABELS, Array
from starloom.spectra.exposures import read_file
from starloom.spectra.inputs import Inputs
from starloom.spectra.join import Labels
from starloom.spectra.observed import Unreadable
from starloom.spectral.lattice import Lattice, air_to_vacuum
from starloom.spectral.noise import is_normalised

_SAMPLE = 9
"""Models read at once, to learn the grid's resolution, range and units."""
_CGS = (0.4, 2.0)
"""Surface flux over a black body's, for a typical model; intensity or Eddington flux is below."""


def read_labelled_models(
    folder: str, inputs: Inputs, settings: Models, lattice: Lattice
) -> ModelGrid:
    """The spectra that the folder's tables give labels for."""
    nodes = _nodes(folder, inputs)
    labels = np.array(sorted(nodes))
    paths = [nodes[tuple(row)] for row in labels]
    rows = np.unique(np.linspace(0, len(paths) - 1, _SAMPLE).astype(int))
    power = _read(paths[0], settings, lattice)[2]

    def unscaled(index: int) -> tuple[Array, Array]:
        wavelength, flux, own = _read(paths[index], settings, lattice)
        if own != power:
            raise StarloomError(
                f"{paths[index]} has a resolving power of {own:g}, and {paths[0]} of {power:g}. "
                "All the models need the same one."
            )
        return wavelength, flux

    sample = [unscaled(row) for row in rows]
    if all(is_normalised(flux) and flux.max() < 2 for _, flux in sample):
        raise StarloomError(
            f"The models in {folder} are continuum-normalised. The fit needs their full flux."
        )
    span = np.median([_span(wavelength, lattice) for wavelength, _ in sample], axis=0)
    ratios = [_over_black_body(*sample[i], labels[row, 0]) for i, row in enumerate(rows)]
    factor = settings.flux_factor or (1.0 if _CGS[0] < np.median(ratios) < _CGS[1] else None)
    if factor is None:
        _note(
            f"{folder}: the flux is not surface flux in erg/s/cm²/Å, so each model is scaled to a "
            "black body's. Labels do not depend on this; for exact absolute fluxes in "
            "predictions, set models.flux_factor."
        )

    def read(index: int) -> tuple[Array, Array]:
        wavelength, flux = unscaled(index)
        low, high = _span(wavelength, lattice)
        if low > 1.01 * span[0] or high < 0.99 * span[1]:
            raise StarloomError(
                f"{paths[index]} is cut short: it covers {low:.0f}–{high:.0f} Å, and other models "
                f"cover {span[0]:.0f}–{span[1]:.0f} Å. Replace it, or remove it to leave a hole."
            )
        scale = factor or 1 / _over_black_body(wavelength, flux, labels[index, 0])
        return wavelength, flux * scale

    names = {path: name for name, path in inputs.spectra.items()}
    return ModelGrid(Path(folder).name, labels, power, read, [names[path] for path in paths])


def _note(message: str) -> None:
    print(message, file=sys.stderr)


def _nodes(folder: str, inputs: Inputs) -> dict[tuple[float, ...], Path]:
    if not inputs.tables:
        raise StarloomError(
            f"{folder} holds neither BOSZ files nor a table of labels. Add a table with the "
            "columns file, teff, logg, feh and, if it varies, alpha."
        )
    tables = Labels(inputs.tables, [], inputs.spectra)
    found = {
        path: known
        for name, path in inputs.spectra.items()
        if (known := tables.look_up(name, [name], ""))
    }
    if not found:
        raise StarloomError(f"{inputs.tables[0]}: no row has the name of a file in {folder}")
    default = {} if any("alpha" in known for known in found.values()) else {"alpha": 0.0}
    nodes: dict[tuple[float, ...], Path] = {}
    for path, known in found.items():
        known = default | known
        if missing := [name for name in LABELS if name not in known]:
            raise StarloomError(
                f"{inputs.tables[0]} gives no {' or '.join(missing)} for {path.name}"
            )
        # A float32 or a computed column must not split one node in two.
        node = tuple(round(known[name], 2 if name == "teff" else 4) + 0.0 for name in LABELS)
        if nodes.setdefault(node, path) != path:
            raise StarloomError(
                f"{nodes[node]} and {path} have the same Teff, log g, [Fe/H] and [α/Fe]. Keep one."
            )
    if unlabelled := [name for name, path in inputs.spectra.items() if path not in found]:
        _note(f"{folder}: {len(unlabelled)} files have no labels, such as {unlabelled[0]}.")
    for table in tables:
        used, rows = len(table.used), table.size
        if used < rows:
            _note(f"{table.path}: {rows - used} of {rows} rows name no file, and are holes.")
    return nodes


def _read(path: Path, settings: Models, lattice: Lattice) -> tuple[Array, Array, float]:
    """A model's vacuum wavelengths near the lattice, its flux there, and its resolving power."""
    first, *others = islice(read_file(path), 2)
    if isinstance(first, Unreadable):
        raise StarloomError(f"{path}: {first.reason}")
    if others or len(first) > 1:
        raise StarloomError(f"{path} holds several spectra; each model needs a file of its own")
    model = first[0]
    power = settings.resolving_power or model.resolving_power
    if power is None or np.ptp(power):
        raise StarloomError(
            f"{path} does not state one resolving power. Set models.resolving_power in "
            "params.yaml; 1e6 stands for models that are not broadened."
        )
    air = settings.air if model.air is None else model.air
    if air is None:
        raise StarloomError(
            f"{path} does not say whether its wavelengths are in air or in vacuum. Set models.air "
            "in params.yaml."
        )
    wavelength, order = np.unique(np.asarray(model.wavelength, float), return_index=True)
    low, high = lattice.wavelength[[0, -1]]
    near = (wavelength > 0.95 * low) & (wavelength < 1.05 * high)
    wavelength, flux = wavelength[near], np.asarray(model.flux, float)[order[near]]
    if len(wavelength) < 2 or np.ptp(_span(wavelength, lattice)) == 0:
        raise StarloomError(
            f"{path} has no wavelengths within {low:.0f}–{high:.0f} Å. If they are not in Å, "
            "state their unit."
        )
    if not (np.isfinite(flux).all() and np.median(flux) > 0):
        raise StarloomError(f"{path} has flux that is missing, or mostly not positive")
    return air_to_vacuum(wavelength) if air else wavelength, flux, float(np.max(power))


def _span(wavelength: Array, lattice: Lattice) -> Array:
    return wavelength[[0, -1]].clip(*lattice.wavelength[[0, -1]])


def _over_black_body(wavelength: Array, flux: Array, teff: float) -> float:
    from astropy import units
    from astropy.modeling.physical_models import BlackBody

    radiance = BlackBody(teff * units.K, scale=1 * units.Unit("erg / (s cm2 AA sr)"))
    planck = np.pi * radiance(wavelength * units.AA).value
    return float(np.trapezoid(flux, wavelength) / np.trapezoid(planck, wavelength))
