"""Every stage of the pipeline, declared once. dvc.yaml is generated from this."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from starloom.params.fit import Fit

SSF_MODELS = ("N", "gM", "dM", "B", "all")
_NOT_OF_THE_CORRECTED_BEST_FIT = ("mcmc", "chain", "paper", "systematic", "anchor")


@dataclass(frozen=True)
class Stage:
    """One command of dvc.yaml. Paths start at the project's folder, and may hold DVC's ``${}``."""

    entry: str
    """``module:function`` in this subpackage. It takes the project, and one of any ``items``."""
    reads: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()
    """Sections of params.yaml, or single settings by their dotted names."""
    products: tuple[str, ...] = ()
    private: tuple[str, ...] = ()
    """Outputs that no push sends and no pull asks for, because DVC is told not to cache them."""
    records: tuple[str, ...] = ()
    """Small text outputs, which git keeps."""
    metrics: tuple[str, ...] = ()
    """Those that `dvc metrics show` prints."""
    items: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The stage runs once for each ``${key}``, whose values it finds in ``${item}``."""
    chosen_by: str = ""
    """The setting that lists which of the ``items`` run; without one, all do."""
    only_copies: bool = False
    """What it writes does not depend on the code, so no change of code makes it stale."""

    @property
    def module(self) -> str:
        return f"starloom.pipeline.{self.entry.partition(':')[0]}"


def _stores(*names: str) -> tuple[str, ...]:
    return tuple(f"data/products/{name}.zarr" for name in names)


def _metrics(*names: str) -> tuple[str, ...]:
    return tuple(f"data/metrics/{name}.json" for name in names)


_SSF_STORES = _stores(*(f"ssf/{name}" for name in SSF_MODELS))

_PRIVACY = ("survey.source", "calibrators.libraries", "release.publish")
"""The settings that say which spectra a release withholds."""
_PREPARED = ("data/downloads/prepared",)

STAGES = {
    # With no dependency, DVC never takes this stage's result from its cache of earlier runs.
    "prepare": Stage("runner:prepare", private=_PREPARED, only_copies=True),
    "download-miles": Stage(
        "download:download_miles",
        reads=_PREPARED,
        settings=("survey.source", "calibrators.libraries"),
        private=("data/downloads/miles", "data/downloads/mastar_clusters"),
    ),
    "download-survey": Stage(
        "download:download_survey",
        reads=_PREPARED,
        settings=("survey.urls",),
        private=("data/downloads/survey",),
        only_copies=True,
    ),
    "download-models": Stage(
        "grid:download_models",
        reads=_PREPARED,
        settings=("models.source", "models.bosz"),
        private=("data/downloads/models",),
        only_copies=True,
    ),
    "grid": Stage(
        "grid:build_grid",
        reads=("${models.folder}", "data/downloads/models"),
        settings=("lattice", "models", "grid"),
        private=_stores("grid"),
    ),
    "basis": Stage(
        "grid:build_basis",
        reads=_stores("grid"),
        settings=("basis",),
        products=_stores("basis"),
        records=_metrics("basis"),
    ),
    "ingest": Stage(
        "ingest:ingest",
        items={
            "survey": {
                "folder": "${survey.folder}",
                "public": "data/downloads/miles",
                "more": "data/downloads/survey",
            },
            "calibrators": {
                "folder": "${calibrators.folder}",
                "public": "data/downloads/mastar_clusters",
                "more": "data/products/survey.zarr",
            },
        },
        reads=("${item.folder}", "${item.public}", "${item.more}", "data/downloads/miles"),
        settings=("lattice", "${key}"),
        private=_stores("${key}"),
    ),
    "correction": Stage(
        "correction:run",
        reads=_stores("basis", "calibrators"),
        settings=(
            "correction",
            *_PRIVACY,
            *(f"fit.{n}" for n in Fit.model_fields if n not in _NOT_OF_THE_CORRECTED_BEST_FIT),
            "fit.systematic.stray_light",
        ),
        products=_stores("correction"),
        private=("data/products/private/correction",),
    ),
    "fit": Stage(
        "fit:run",
        reads=_stores("basis", "correction", "survey"),
        settings=("fit",),
        products=_stores("fits"),
    ),
    "catalogue": Stage(
        "catalogue:run",
        reads=(*_stores("basis", "correction", "fits", "survey"), "${ages.folder}"),
        settings=("catalogue", "ages", "fit"),
        products=tuple(
            f"data/products/{table}.{suffix}"
            for table in ("catalogue", "stars")
            for suffix in ("zarr", "fits", "parquet")
        ),
        records=_metrics("catalogue"),
    ),
    "ssf": Stage(
        "ssf:run",
        items={name: {} for name in SSF_MODELS},
        reads=_stores("basis", "calibrators", "catalogue", "correction", "survey"),
        settings=("ssf", *_PRIVACY),
        products=_stores("ssf/${key}"),
        records=_metrics("ssf-${key}"),
    ),
    "validate": Stage(
        "validate:run",
        reads=(
            "${validation.folder}",
            *_stores("basis", "calibrators", "catalogue", "correction", "fits", "survey"),
            *_SSF_STORES,
        ),
        settings=("validation", "catalogue", "fit", "ssf"),
        products=_stores("validation"),
        records=_metrics("validation"),
    ),
    "report": Stage(
        "report:run",
        reads=(
            *_metrics("validation", *(f"ssf-{name}" for name in SSF_MODELS)),
            *_stores("basis", "catalogue", "correction", "survey", "validation"),
            *_SSF_STORES,
        ),
        settings=("fit", *_PRIVACY),
        products=("data/products/report",),
        private=("data/products/private/worst-fits.html",),
    ),
    "summary": Stage(
        "report:summarise",
        reads=(
            *_metrics("catalogue", "validation", *(f"ssf-{name}" for name in SSF_MODELS)),
            *_stores("catalogue", "validation"),
            *_SSF_STORES,
        ),
        records=("data/plots",),
        metrics=_metrics("headline"),
    ),
    "publish": Stage(
        "runner:publish",
        items={name: {} for name in ("survey", "calibrators", "grid")},
        chosen_by="release.publish",
        reads=_stores("${item}"),
        products=_stores("published/${item}"),
        only_copies=True,
    ),
}

ARTIFACTS = {
    name: {"path": f"data/products/{store}.zarr", "type": kind, "desc": about}
    for name, store, kind, about in (
        ("catalogue", "catalogue", "dataset", "Stellar parameters, one row for each spectrum"),
        ("stars", "stars", "dataset", "Stellar parameters, one row for each star"),
        ("ssf", "ssf/all", "model", "Spectra of any star"),
        ("ssf-n", "ssf/N", "model", "Spectra of A to early M stars"),
        ("ssf-gm", "ssf/gM", "model", "Spectra of M giants"),
        ("ssf-dm", "ssf/dM", "model", "Spectra of M dwarfs"),
        ("ssf-b", "ssf/B", "model", "Spectra of B stars"),
    )
}


PLOTS = {
    name: {
        "template": f"data/plots/{template}.json",
        "x": x,
        "y": {f"data/plots/{name}.csv": y},
        "title": title,
    }
    for name, template, x, y, title in (
        ("kiel", "reversed", "teff", "logg", "Kiel diagram of the valid spectra"),
        ("reference-teff", "points", "reference", "fitted", "Teff (K) against its reference"),
        ("reference-logg", "points", "reference", "fitted", "log g against its reference"),
        ("reference-feh", "points", "reference", "fitted", "[Fe/H] against its reference"),
        ("ssf-ratios", "curves", "wavelength", "ratio", "Percentiles of the SSF's flux ratios"),
    )
}
