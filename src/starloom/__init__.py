"""Convolved model grids, stellar-parameter catalogues and empirical spectrum predictors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from starloom.errors import StarloomError

if TYPE_CHECKING:
    from starloom.catalogue.api import best_models, fit, sample_posterior
    from starloom.io.spectra import make_spectra, read_spectra
    from starloom.isochrones.files import read_isochrones
    from starloom.populations.api import population
    from starloom.populations.histories import composite
    from starloom.populations.indices import indices
    from starloom.populations.templates import write_templates
    from starloom.ssf.load import load_ssf
    from starloom.versions.pull import open_catalogue

__version__ = "0.2.0"
__all__ = [
    "StarloomError",
    "best_models",
    "composite",
    "fit",
    "indices",
    "load_ssf",
    "make_spectra",
    "open_catalogue",
    "population",
    "read_isochrones",
    "read_spectra",
    "sample_posterior",
    "write_templates",
]

_HOMES = {
    "best_models": "catalogue.api",
    "composite": "populations.histories",
    "indices": "populations.indices",
    "fit": "catalogue.api",
    "load_ssf": "ssf.load",
    "make_spectra": "io.spectra",
    "open_catalogue": "versions.pull",
    "population": "populations.api",
    "read_isochrones": "isochrones.files",
    "read_spectra": "io.spectra",
    "sample_posterior": "catalogue.api",
    "write_templates": "populations.templates",
}
_MODULES = {"io": "io.spectra", "populations": "populations"}
"""Those that the manual reaches as attributes, as in ``starloom.io.spectra.iter_spectra``."""


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        import_module(f"starloom.{_MODULES[name]}")
        return import_module(f"starloom.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'starloom' has no attribute {name!r}")
    return getattr(import_module(f"starloom.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
