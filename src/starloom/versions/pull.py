"""``starloom.open_catalogue``."""

from pathlib import Path

import xarray as xr

from starloom.errors import StarloomError
from starloom.schema.catalogue import CATALOGUE, STARS
from starloom.store.manifest import read_attributes
from starloom.store.verified import open_store
from starloom.versions.repository import Version, open_version


def open_catalogue(
    repo: str | Path = ".",
    rev: str | None = None,
    *,
    stars: bool = False,
    remote: str | Path | None = None,
) -> xr.Dataset:
    """A project's catalogue, in memory. A Zarr store is verified as it is read.

    Parameters
    ----------
    repo
        A project's folder or git URL. It may also be what ``dvc get`` or ``dvc import``
        delivered: a table in any of starloom's formats, or a folder of the products.
    rev
        Any git revision. Without one, a folder's workspace or a URL's default branch is read.
    stars
        Give one row for each star, and not one for each spectrum.
    remote
        Where the products are now, if the revision's DVC remote has moved: a folder, a URL, or
        the name of another of its remotes.

    Returns
    -------
    xarray.Dataset
        One variable for each column.

    Examples
    --------
    >>> import starloom
    >>> catalogue = starloom.open_catalogue("my-stars/data/products")
    >>> usable = catalogue.isel(spectrum=catalogue.valid)
    >>> usable["teff"].units
    'K'

    A release needs only the project's URL:

    >>> url = "https://example.org/my-stars.git"
    >>> catalogue = starloom.open_catalogue(url, rev="v1")  # doctest: +SKIP
    """
    kind, path = "stars" if stars else "catalogue", Path(repo).expanduser()
    if rev is None and not (path / "dvc.yaml").exists() and (path / f"{kind}.zarr").is_dir():
        path /= f"{kind}.zarr"
    if not (path.is_file() or (path / "zarr.json").exists() or (path / ".zgroup").exists()):
        return load_table(open_version(repo, rev, remote), kind)
    if rev is not None:
        raise StarloomError(f"{repo} is one table, so it has no revision {rev!r}.")
    if path.is_dir():
        return _load(path, "stars" if read_attributes(path)["product"] == "stars" else kind)
    from starloom.tables.export import read_product_table

    table = read_product_table(path)
    if stars and "spectrum_id" in table:
        raise StarloomError(f"{repo} has a row for each spectrum. Fetch the table of stars.")
    return table


def load_table(version: Version, kind: str) -> xr.Dataset:
    """A version's ``catalogue`` or ``stars``, in memory."""
    return _load(version.locate(f"data/products/{kind}.zarr"), kind)


def _load(path: Path, kind: str) -> xr.Dataset:
    """Zarr keeps no order among columns, so they take the schema's."""
    table = open_store(path, kind).load()
    known = [name for name in (STARS if kind == "stars" else CATALOGUE | STARS) if name in table]
    return table[known + sorted(set(map(str, table.data_vars)) - set(known))]
