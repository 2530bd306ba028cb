"""``starloom fit`` and ``starloom plot``. Every command imports this, so the rest comes lazily."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_FORMATS = ".csv, .ecsv, .fits, .parquet, .vot or .zarr"


def fit(
    files: Annotated[list[Path], Argument(help="Spectra, or folders of them.")],
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", help=f"The catalogue: {_FORMATS}. Without it, a table is printed."
        ),
    ] = None,
    stars: Annotated[
        Path | None, Option(help="Write a table with one row for each star to this file.")
    ] = None,
    models: Annotated[Path | None, Option(help="Write the best models to this file.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace earlier outputs.")] = False,
    resolving_power: Annotated[
        float | None,
        Option(help="The resolving power, λ / FWHM, of files that state no resolution."),
    ] = None,
    fwhm: Annotated[
        float | None, Option(help="The same resolution, given as the lines' FWHM in Å.")
    ] = None,
    air: Annotated[
        bool | None,
        Option(
            "--air/--vacuum", help="The medium of the wavelengths, for files that do not state it."
        ),
    ] = None,
    frame: Annotated[
        str | None,
        Option(
            help="The frame of the wavelengths, for files that do not state it: barycentric, "
            "heliocentric, topocentric or rest."
        ),
    ] = None,
    flux_calibration: Annotated[
        str | None,
        Option(
            help="absolute, relative or normalised. It overrules the files. A_V is valid only "
            "for absolute flux."
        ),
    ] = None,
    columns: Annotated[
        str | None, Option(help="Name the columns, as in wavelength=w,flux=s,error=e.")
    ] = None,
    mask: Annotated[
        list[str] | None, Option(help="A range to leave out, in Å, as in 6540:6590. Repeatable.")
    ] = None,
    labels: Annotated[
        Path | None, Option(help="A table of star ids, priors, magnitudes and parallaxes.")
    ] = None,
    native: Annotated[
        bool,
        Option("--native", help="Measure the velocity and v sin i at the files' own resolution."),
    ] = False,
    prior: Annotated[
        list[str] | None,
        Option(help="A Gaussian prior's mean and error, as in logg=2.5,0.02. Repeatable."),
    ] = None,
    joint: Annotated[bool, Option("--joint", help="Fit each star's visits together.")] = False,
    method: Annotated[
        str | None,
        Option(
            help="corrected (the default) uses models that real stars have corrected. paper is "
            "Lazarz et al. 2022 as published."
        ),
    ] = None,
    mcmc: Annotated[
        bool | None, Option(help="--no-mcmc leaves out the posterior's *_bayes columns.")
    ] = None,
    project: Annotated[Path | None, Option(help="Use this project's grid and settings.")] = None,
    jobs: Annotated[
        int | None, Option(help="The number of local processes; by default one for each core.")
    ] = None,
    scheduler: Annotated[str | None, Option(help="The address of a dask cluster.")] = None,
) -> None:
    """Fit Teff, log g, [Fe/H], [α/Fe], A_V and velocity, with one row for each spectrum.

    A run that is interrupted resumes when it is given the same files again.
    """
    options = dict(locals())
    from starloom.cli.fit_files import fit_files

    fit_files(**options)


def plot(
    catalogue: Annotated[Path, Argument(help="A project's catalogue, or one from starloom fit.")],
    spectrum_id: Annotated[
        str, Argument(help="The spectrum's id, or that of a star with only one spectrum.")
    ],
    output: Annotated[Path, Option("--output", "-o", help=".png, .pdf or .svg")],
    spectra: Annotated[
        Path | None, Option(help="The spectrum's file or folder, if it has moved since the fit.")
    ] = None,
    project: Annotated[
        Path | None, Option(help="The project's folder, if it or the catalogue has moved.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the output.")] = False,
    window: Annotated[
        str | None, Option("--range", help="The wavelengths to show, in vacuum Å, as in 5100:5300.")
    ] = None,
    panels: Annotated[
        str | None,
        Option(help="Any of title,spectrum,residuals,lines,isochrones,av,posterior."),
    ] = None,
) -> None:
    """Draw one spectrum with its model, residuals, isochrones, A_V line and posterior."""
    from starloom.report.plot import plot_fit

    plot_fit(catalogue, spectrum_id, output, spectra, project, panels, window, overwrite)
    print(f"Wrote {output}.")
