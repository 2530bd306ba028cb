"""Every command and public function on a small and on a large input, for interfaces.py."""

import shutil
from functools import partial

import numpy as np
import pandas as pd
from timing import seconds, shell

import starloom
from starloom.store.folders import link_or_copy
from starloom.store.verified import open_store, write_store

STARS = 10_000
"""In a large table of labels."""
COPIES = 20
"""Of each row, in a large catalogue."""
DRAWS = 4000
_HEADING = "\n| {} | Small | Seconds | Large | Seconds |\n|---|---|--:|---|--:|"


def _print_row(title, *cases):
    """Each case is its name and a function to time. A quick one is timed again, and the first
    time is dropped, since it may have filled a cache."""
    cells = []
    for name, function in cases:
        taken = seconds(function)
        taken = seconds(function, 3 if taken < 0.1 else 1) if taken < 1 else taken
        cells += [name, f"{taken:.2f}" if taken > 0.1 else f"{taken:.2g}"]
    _print_cells(title, cells)


def _print_cells(title, cells):
    print("| " + " | ".join([title, *cells, *[""] * (4 - len(cells))]) + " |", flush=True)


def _labels():
    """Of dwarfs and subgiants."""
    values = np.random.default_rng(0).uniform((5000, 4, -1), (6300, 4.5, 0.3), (STARS, 3))
    return pd.DataFrame(values, columns=["teff", "logg", "feh"])


def print_commands(project, samples, scratch):
    def command(name, *words):
        return name, partial(shell, scratch, "starloom", *words)

    def to(name):
        return "--overwrite", "-o", name

    def fit(title, *options):
        _print_row(
            f"`fit {title}`".replace(" `", "`"),
            command("1 file", "fit", one, *options, *to("one.fits")),
            command(f"{count} files", "fit", miles, *options, *to("many.fits")),
        )

    one, miles = min((samples / "lamost").glob("*.fits")), project.download("miles")
    count = len(list(miles.glob("*.fits")))
    visits = sorted((samples / "lamost-repeats").glob("*.gz"))
    stars = pd.read_csv(samples / "lamost-repeats" / "stars.csv")
    pair = [samples / "lamost-repeats" / name for name in stars["filename"][:2]]
    sharp = sorted((samples / "instruments" / "lamost-mrs").glob("med-*"))
    isochrone = next((samples / "populations").glob("padova*"))
    _labels().to_csv(scratch / "labels.csv", index=False)
    _labels()[:10].to_csv(scratch / "ten.csv", index=False)
    shell(scratch, "starloom", "fit", one)

    print(_HEADING.format("`starloom` from a new process"))
    _print_row("`--help`", command("", "--help"))
    fit("--prior --stars --models", "--prior=logg=4,1", "--stars=s.fits", "--models=m.zarr")
    fit("")
    _print_row(
        "`fit --joint`",
        command("2 visits", "fit", *pair, "--joint"),
        command(f"{len(visits)} visits", "fit", *visits, "--joint"),
    )
    native = command("1 file", "fit", sharp[0], "--native")
    first = seconds(partial(native[1], XDG_CACHE_HOME=str(_cache_without_grids(scratch))))
    _print_cells("`fit --native`, the first on a lattice", ["1 file", f"{first:.1f}"])
    _print_row(
        "`fit --native`", ("1 file", partial(native[1], XDG_CACHE_HOME=str(scratch / "cache")))
    )
    star = starloom.open_catalogue(project.root)["spectrum_id"].values[0]
    own = starloom.open_catalogue(scratch / "one.fits")["spectrum_id"].item()
    _print_row(
        "`plot`",
        command("from `fit`", "plot", "one.fits", own, *to("a.png")),
        command("from a project", "plot", project.product("catalogue.zarr"), star, *to("a.png")),
    )
    chosen = "--range=5100:5300", "--panels=spectrum,residuals", *to("a.pdf")
    _print_row("`plot --range --panels`", command("from `fit`", "plot", "one.fits", own, *chosen))
    for title, options in {
        "to FITS": to("spectra.fits"),
        "to Zarr": to("spectra.zarr"),
        "of magnitudes": ("--filter=B", "--filter=V", *to("colours.csv")),
    }.items():
        _print_row(
            f"`predict`, a table {title}",
            command("10 stars", "predict", "ten.csv", *options),
            command(f"{STARS:,} stars", "predict", "labels.csv", *options),
        )
    _print_row(
        "`ssp`",
        command("1 population", "ssp", "--age=10", "--feh=0", *to("ssp.fits")),
        command("25 × 6", "ssp", "--age=0.1:13:25", "--feh=-2:0.2:6", *to("ssp.npz")),
    )
    _print_row(
        "`ssp --isochrones`",
        command("1 population", "ssp", "--age=10", "--isochrones", isochrone, *to("ssp.fits")),
    )
    _print_cells("`init`", ["", f"{seconds(command('', 'init', 'new')[1]):.2f}"])
    _print_versions(project, samples, scratch)


def _cache_without_grids(scratch):
    """A cache that has all that the user's has for a default fit, and no other lattice's basis."""
    from starloom.grid.default import default_basis
    from starloom.store.cache import cache_folder

    for folder in (default_basis().path, cache_folder("kernels")):
        shutil.copytree(folder, scratch / "cache" / "starloom" / folder.name)
    return scratch / "cache"


def _print_versions(project, samples, scratch):
    """In a clone with the project's own tables, and again with each row repeated."""
    clone, columns = scratch / "clone", {}
    shell(scratch, "git", "clone", project.root, clone)
    for name in ("data/products", "data/downloads", ".dvc/cache"):
        if (project.root / name).exists():
            shutil.copytree(project.root / name, clone / name, copy_function=link_or_copy)
    run = partial(shell, clone)
    run("git", "config", "user.name", "Benchmark")
    run("git", "config", "user.email", "benchmark@example.org")
    run("dvc", "remote", "add", "--default", "storage", scratch / "remote")
    for release, copies in (("small", 1), ("large", COPIES)):
        rows = _repeat_rows(clone / "data" / "products", copies)
        run("dvc", "commit", "--force")
        run("git", "commit", "--all", "--message", release)
        commands = {
            "`release`": ("release", release),
            "`diff`": ("diff", release),
            "`export`": ("export", "-o", scratch / release),
            "`anchor`": ("anchor", scratch / "references.csv"),
            "`upgrade`": ("upgrade",),
        }
        references = pd.read_csv(samples / "miles-modern-labels.csv", dtype={"star_id": str})
        references = references.filter(regex="star_id|hypatia_(teff|logg|feh)")
        references.columns = references.columns.str.removeprefix("hypatia_")
        references.to_csv(scratch / "references.csv", index=False)
        for title, words in commands.items():
            taken = seconds(partial(run, "starloom", *words))
            columns.setdefault(title, []).extend([f"{rows:,} rows", f"{taken:.2f}"])
    for title, cells in columns.items():
        _print_cells(title, cells)


def _repeat_rows(products, copies):
    """Give each row of the catalogue and the stars so many copies, and count the former's."""
    for kind, dimension in (("stars", "star"), ("catalogue", "spectrum")):
        table = open_store(products / f"{kind}.zarr", kind).load()
        count = table.sizes[dimension]
        if copies == 1:
            continue
        table = table.isel({dimension: np.arange(copies * count) % count})
        ends = np.repeat(np.array(["", *(f"-{n}" for n in range(1, copies))], object), count)
        for name in {"star_id", "spectrum_id"} & set(table):
            table[name] = table[name].copy(data=table[name].values + ends)
        shutil.rmtree(products / f"{kind}.zarr")
        write_store(table, products / f"{kind}.zarr", kind)
    return copies * count


def print_functions(project, samples, scratch):
    def both(title, function):
        _print_row(
            title,
            ("1 spectrum", partial(function, 0)),
            (f"{count} spectra", partial(function, 1)),
        )

    miles = project.download("miles")
    paths = [min(miles.glob("*.fits")), miles]
    spectra = list(map(starloom.read_spectra, paths))
    count, labels, ssf = spectra[1].sizes["spectrum"], _labels(), starloom.load_ssf(shipped=True)
    catalogues = [starloom.fit(own, jobs=1) for own in spectra]
    stacks = [ssf.predict(**labels[:n], resolving_power=1500) for n in (1, count)]
    isochrone = next((samples / "populations").glob("padova*"))
    grid = {"age": np.geomspace(0.1, 13, 25), "feh": np.linspace(-2, 0.2, 6)}

    print(_HEADING.format("In a running Python"))
    both("`read_spectra`", lambda i: starloom.read_spectra(paths[i]))
    both(
        "`make_spectra`",
        lambda i: starloom.make_spectra(stacks[i].wavelength, stacks[i], resolving_power=1500),
    )
    both("`fit`", lambda i: starloom.fit(spectra[i]))
    both("`fit` with a prior", lambda i: starloom.fit(spectra[i], priors={"c_fe": (0, 0.1)}))
    both("`best_models`", lambda i: starloom.best_models(spectra[i], catalogues[i]))
    both(
        f"`sample_posterior`, {DRAWS} draws", lambda i: starloom.sample_posterior(spectra[i], DRAWS)
    )
    _print_row(
        "`fit` with a project",
        ("1 spectrum", lambda: starloom.fit(spectra[0], project=project.root)),
    )
    _print_row("`open_catalogue`", (f"{count} rows", lambda: starloom.open_catalogue(project.root)))
    _print_row("`load_ssf`", ("a project's", lambda: starloom.load_ssf(repo=project.root)))
    for title, function in {
        "`predict`": ssf.predict,
        "`predict` with `c_fe`": partial(ssf.predict, c_fe=0.3),
        "`predict` with `rv` and `vsini`": partial(ssf.predict, rv=50, vsini=100),
        "`uncertainty`": ssf.uncertainty,
        "`magnitudes`": partial(ssf.magnitudes, ["B", "V"]),
    }.items():
        _print_row(
            title,
            ("1 star", partial(function, teff=5777, logg=4.44, feh=0)),
            (f"{STARS:,} stars", partial(function, **labels)),
        )
    _print_row("`read_isochrones`", ("1 file", lambda: starloom.read_isochrones(isochrone)))
    populations = starloom.population(**grid, ssf=ssf)
    _print_row(
        "`population`",
        ("1 population", lambda: starloom.population(10, 0, ssf=ssf)),
        ("25 × 6", lambda: starloom.population(**grid, ssf=ssf)),
    )
    dressed = partial(starloom.population, ssf=ssf, c_fe=0.2, av=0.5, sigma=200, redshift=0.05)
    _print_row(
        "`population` with `c_fe`, `av`, `sigma` and `redshift`",
        ("1 population", lambda: dressed(10, 0)),
        ("25 × 6", lambda: dressed(**grid)),
    )
    masses = np.ones(populations.shape[:-1])
    _print_row("`composite`", ("25 × 6", lambda: starloom.composite(populations, masses)))
    _print_row(
        "`indices`",
        ("1 population", lambda: starloom.indices(populations[0, 0])),
        ("25 × 6", lambda: starloom.indices(populations)),
    )
    _print_row(
        "`write_templates`",
        ("25 × 6", lambda: starloom.write_templates(populations, scratch / "a.npz", True)),
    )
