"""``starloom predict``."""

from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Option

from starloom.cli import shared
from starloom.errors import StarloomError


def predict(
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
    av: Annotated[float | None, Option(help="Redden by this A_V, in mag.")] = None,
    resolving_power: shared.ResolvingPower = None,
    fwhm: shared.Fwhm = None,
    wavelength: shared.Wavelengths = None,
    air: shared.Air = False,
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
    repo: shared.Repo = None,
    rev: shared.Rev = None,
    shipped: shared.Shipped = False,
    overwrite: shared.Overwrite = False,
) -> None:
    """Predict spectra, with their uncertainties, from Teff, log g and [Fe/H]."""
    from starloom.cli.predict_files import predict_file
    from starloom.ssf.files import even_grid
    from starloom.ssf.load import load_ssf
    from starloom.ssf.request import Request
    from starloom.store.atomic import check_target

    if table and output.exists() and table.exists() and output.samefile(table):
        raise StarloomError(f"{output} is the table of stars. Choose another name for the output.")
    check_target(output, overwrite)
    predictor = load_ssf(model, repo, rev, shipped=shipped)
    request = Request(
        teff=teff,
        logg=logg,
        feh=feh,
        alpha=alpha,
        abs_g=abs_g,
        luminosity=luminosity,
        av=av,
        uncovered=cast(Any, uncovered),
        resolving_power=resolving_power,
        fwhm=fwhm,
        wavelength=even_grid(*wavelength) if wavelength else None,
        air=air,
    )
    with shared.printing_warnings():
        summary = predict_file(predictor, request, table, filters or [], output, overwrite)
    print(summary)
