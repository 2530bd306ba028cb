"""``starloom predict`` and ``starloom ssp``: spectra of stars, and of populations."""

import math
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from starloom.errors import StarloomError

_MAX_STEPS, _MAX_PIXELS = 10_000, 1_000_000
_OF_THE_COMMAND = ("output", "overwrite", "table", "model", "repo", "rev", "remote", "shipped")
"""Every other option is the Python keyword of the same name."""
_SEVERAL = "Give one value, several joined by commas, or FIRST:LAST:COUNT"

ResolvingPower = Annotated[float | None, Option(help="Smooth to this λ / FWHM.")]
Fwhm = Annotated[float | None, Option(help="Smooth to this FWHM, in Å.")]
Wavelengths = Annotated[
    tuple[float, float, float] | None,
    Option(metavar="FIRST LAST STEP", help="Give the flux on this even grid of wavelengths, in Å."),
]
Abundance = Annotated[float | None, Option(help="In dex; by default that of most such stars.")]
Air = Annotated[bool, Option("--air", help="Wavelengths in air, not vacuum.")]
Repo = Annotated[
    str | None,
    Option(
        help="A project's folder or git URL. By default it is the project that you are in, and "
        "outside a project the models that come with starloom are used."
    ),
]
Rev = Annotated[str | None, Option(help="A git revision; by default the workspace.")]
Remote = Annotated[
    str | None, Option(help="Where a release's products are now, if its DVC remote has moved.")
]
Shipped = Annotated[
    bool, Option("--shipped", help="Use the models that come with starloom, even in a project.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output.")]


@contextmanager
def _printing_warnings() -> Iterator[None]:
    """Print each distinct warning as one line, without Python's file and line."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        print(f"starloom: warning: {message}", file=sys.stderr)


def _keywords(context: Context) -> dict[str, Any]:
    """The options that were given, as keywords of ``predict`` or ``population``."""
    import numpy as np

    options = context.params.items()
    given = {k: v for k, v in options if k not in _OF_THE_COMMAND and v not in (None, (), [])}
    if "wavelength" in given:
        first, last, step = given["wavelength"]
        if not (step > 0 and 1 <= (last - first) / step < _MAX_PIXELS):
            raise StarloomError(f"--wavelength must rise, in 1 to {_MAX_PIXELS:,} steps.")
        given["wavelength"] = first + step * np.arange(int((last - first) / step + 1e-6) + 1)
    return given


def predict(
    context: Context,
    output: Annotated[
        Path, Option("--output", "-o", help=".fits, .csv, .ecsv, .parquet, .vot or .zarr")
    ],
    table: Annotated[
        Path | None, Argument(help="A table of labels; options fill the columns it lacks.")
    ] = None,
    teff: Annotated[float | None, Option(help="Effective temperature in K.")] = None,
    logg: Annotated[float | None, Option(help="Surface gravity, as log10 of g in cm/s².")] = None,
    feh: Annotated[float | None, Option(help="[Fe/H].")] = None,
    alpha: Annotated[
        float | None, Option(help="[α/Fe]; by default that of the library's stars.")
    ] = None,
    abs_g: Annotated[float | None, Option(help="Absolute Gaia G, for --model B.")] = None,
    luminosity: Annotated[
        float | None,
        Option(help="Bolometric luminosity, in solar units. The flux is then in erg/s/Å."),
    ] = None,
    c_fe: Abundance = None,
    n_fe: Abundance = None,
    mg_fe: Abundance = None,
    ba_fe: Abundance = None,
    av: Annotated[float | None, Option(help="Redden by this A_V, in mag.")] = None,
    rv: Annotated[float | None, Option(help="Radial velocity, in km/s.")] = None,
    vsini: Annotated[float | None, Option(help="Projected rotation velocity, in km/s.")] = None,
    distance: Annotated[
        float | None, Option(help="In pc. With --luminosity, the flux is then in erg/s/cm²/Å.")
    ] = None,
    resolving_power: ResolvingPower = None,
    fwhm: Fwhm = None,
    wavelength: Wavelengths = None,
    air: Air = False,
    filters: Annotated[
        list[str] | None,
        Option("--filter", help="Write magnitudes instead, such as V or panstarrs-g; repeat it."),
    ] = None,
    uncovered: Annotated[
        str,
        Option(
            help="With warn, labels that are out of range are an error, and those far from every "
            "training star give a warning. With error, both are errors. With nan, both give NaN."
        ),
    ] = "warn",
    model: Annotated[
        str | None, Option(help="N, gM, dM or B; by default the model of any star.")
    ] = None,
    repo: Repo = None,
    rev: Rev = None,
    remote: Remote = None,
    shipped: Shipped = False,
    overwrite: Overwrite = False,
) -> None:
    """Predict spectra, with their uncertainties, from Teff, log g and [Fe/H]."""
    from starloom.ssf.files import write_stars
    from starloom.ssf.load import load_ssf
    from starloom.ssf.predictor import Prediction
    from starloom.ssf.star_table import read_stars
    from starloom.store.atomic import check_target

    if table and output.exists() and table.exists() and output.samefile(table):
        raise StarloomError(f"{output} is the table of stars. Choose another name for the output.")
    check_target(output, overwrite)
    ssf, keywords = load_ssf(model, repo, rev, shipped=shipped, remote=remote), _keywords(context)
    keywords.pop("filters", None)
    with _printing_warnings():
        columns, names, unused = read_stars(table, ssf.labels, keywords) if table else ({}, {}, [])
        if table:
            not_used = f" Not used: {', '.join(unused)}." if unused else ""
            print(f"{table} gives {', '.join(columns)}.{not_used}")
        stars = Prediction(ssf.model, keywords | columns, filters or None)
        write_stars(stars, names, output, overwrite)
    print(
        f"Wrote {output}; {stars.covered.sum():,} of {stars.count:,} stars are covered. "
        f"Normalisation: {stars.attrs['normalisation']}. Library: {ssf.library}. Grid: {ssf.grid}."
    )


def ssp(
    context: Context,
    output: Annotated[
        Path,
        Option(
            "--output", "-o", help=".fits, .csv, .ecsv, .parquet, .vot, .zarr, or .npz for pPXF"
        ),
    ],
    age: Annotated[list[str], Option(help=f"In Gyr. {_SEVERAL} for even steps in log age.")],
    feh: Annotated[list[str] | None, Option(help=f"[Fe/H]. {_SEVERAL} for even steps.")] = None,
    mh: Annotated[list[str] | None, Option(help="[M/H], likewise, in place of --feh.")] = None,
    alpha: Annotated[
        list[str] | None, Option(help="[α/Fe], likewise; by default that of the library's stars.")
    ] = None,
    imf: Annotated[str, Option(help="kroupa, salpeter, chabrier or bimodal.")] = "kroupa",
    mass_range: Annotated[
        tuple[float, float], Option(metavar="LOW HIGH", help="The IMF's limits, in solar masses.")
    ] = (0.1, 100),
    isochrones: Annotated[
        list[str] | None,
        Option(
            help="mist (the default), basti or parsec; or a file of MIST, PARSEC, BaSTI or FSPS, "
            "or a folder."
        ),
    ] = None,
    label_scale: Annotated[
        str, Option(help="Read the isochrones' labels on the library's or the catalogue's scale.")
    ] = "library",
    c_fe: Abundance = None,
    n_fe: Abundance = None,
    mg_fe: Abundance = None,
    ba_fe: Abundance = None,
    av: Annotated[float | None, Option(help="Redden by this A_V, in mag.")] = None,
    sigma: Annotated[float | None, Option(help="Velocity dispersion, in km/s.")] = None,
    redshift: Annotated[float | None, Option(help="Stretch the wavelengths by 1 + this.")] = None,
    filters: Annotated[
        list[str] | None,
        Option("--filter", help="Give this magnitude, in place of UBVRI; repeat it."),
    ] = None,
    resolving_power: ResolvingPower = None,
    fwhm: Fwhm = None,
    wavelength: Wavelengths = None,
    air: Air = False,
    repo: Repo = None,
    rev: Rev = None,
    remote: Remote = None,
    shipped: Shipped = False,
    overwrite: Overwrite = False,
) -> None:
    """Make spectra of single-age populations, in erg/s/Å for one solar mass formed."""
    import numpy as np

    from starloom.populations.api import population
    from starloom.populations.templates import TEMPLATE_SUFFIX, write_templates
    from starloom.ssf.files import write_populations
    from starloom.ssf.load import load_ssf
    from starloom.store.atomic import TABLE_SUFFIXES, check_target
    from starloom.tables.export import check_size

    if output.exists() and any(
        path.exists() and output.samefile(path) for path in map(Path, isochrones or ())
    ):
        raise StarloomError(f"{output} is an isochrone file. Choose another name for the output.")
    check_target(output, overwrite, (*TABLE_SUFFIXES, TEMPLATE_SUFFIX))
    keywords, for_ppxf = _keywords(context), output.suffix.lower() == TEMPLATE_SUFFIX
    axes = {k: _values(k, keywords[k]) for k in ("age", "feh", "mh", "alpha") if k in keywords}
    if for_ppxf and feh and len(axes.get("alpha", ())) > 1:
        raise StarloomError(
            f"{output} has a grid of [M/H], so with several --alpha give --mh, and not --feh."
        )
    keywords |= {name: np.squeeze(values) for name, values in axes.items()}
    if isochrones and len(isochrones) == 1:  # it may be the name of a set
        keywords["isochrones"] = isochrones[0]
    ssf = load_ssf(None, repo, rev, shipped=shipped, remote=remote)
    count = math.prod(map(len, axes.values()))
    check_size(output, count * len(keywords.get("wavelength", ssf.wavelength)))
    with _printing_warnings():
        flux = population(**keywords, ssf=ssf)
    (write_templates if for_ppxf else write_populations)(flux, output, overwrite)
    print(
        f"Wrote {output}: {count:,} population{'s' * (count > 1)}, from {flux.attrs['isochrones']} "
        f"and the {flux.attrs['imf']} IMF. Library: {ssf.library}. Grid: {ssf.grid}."
    )


def _values(name: str, words: list[str]) -> list[float]:
    import numpy as np

    values: list[float] = []
    for word in ",".join(words).split(","):
        try:
            if ":" not in word:
                values.append(float(word))
                continue
            first, last, count = word.split(":")
            ends = float(first), float(last)
            if not (2 <= int(count) <= _MAX_STEPS and np.isfinite(ends).all()):
                raise ValueError
            if name == "age" and min(ends) <= 0:
                raise ValueError
            values += (np.geomspace if name == "age" else np.linspace)(*ends, int(count)).tolist()
        except ValueError:
            raise StarloomError(
                f"--{name} cannot be {word!r}. {_SEVERAL}, with a count of 2 to {_MAX_STEPS:,}."
            ) from None
    return values
