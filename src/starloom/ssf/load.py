"""``starloom.load_ssf``."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from starloom.errors import StarloomError
from starloom.ssf.models import LABELS_OF, PRODUCTS, WHOLE, check_name, read_model_file, restored
from starloom.ssf.predictor import Predictor
from starloom.ssf.submodel import SubModel
from starloom.ssf.whole import WholeModel

SHIPPED = Path(__file__).parents[1] / "data" / "ssf"
"""The folder of the models that come with starloom."""
_FOLDER = "data/products/ssf"


def load_ssf(
    name: str | Path | None = None,
    repo: str | Path | None = None,
    rev: str | None = None,
    *,
    shipped: bool = False,
    remote: str | Path | None = None,
) -> Predictor:
    """A model that predicts spectra from stellar labels.

    Parameters
    ----------
    name : str or Path, optional
        The default is the whole model, which covers any star. "N", "gM", "dM" and "B" are the SSF
        paper's models. A path names one model's store, or the folder of them, as ``dvc get``
        delivers it.
    repo : str or Path, optional
        A project's folder or git URL. By default it is the project that holds the current folder.
        Outside any project, the models that come with starloom are used.
    rev : str, optional
        Any git revision. Without one, a folder's workspace is read.
    shipped : bool
        Use the models that come with starloom, even inside a project.
    remote : str or Path, optional
        Where the release's products are now, if its DVC remote has moved: a folder, a URL, or the
        name of a remote.

    Returns
    -------
    Predictor
        Its ``predict`` gives the spectra.

    Examples
    --------
    >>> import starloom
    >>> flux = starloom.load_ssf(shipped=True).predict(teff=4500, logg=2, feh=-2, alpha=0.4)
    >>> flux.attrs["library"]
    'MILES'
    """
    if name is not None and repo is None and name not in PRODUCTS and Path(name).exists():
        name, repo = None, name
    if name is not None:
        check_name(name := str(name))
    if shipped and (repo, rev, remote) != (None, None, None):
        raise StarloomError(
            "The shipped models belong to no project, so give no repo, rev or remote."
        )
    if repo is None and not shipped:
        repo = _enclosing_project() or ("." if rev or remote else None)
    if repo is None:
        return _load_shipped(name or WHOLE)
    path = Path(repo).expanduser()
    if rev is None and (path / "zarr.json").is_file():
        own = read_model_file(path)[1]["model"]
        if name not in (None, own):
            raise StarloomError(f"{repo} holds the SSF model {own}, not {name}.")
        return Predictor(_model(own, lambda n: path if n == own else path.with_name(f"{n}.zarr")))
    if rev is None and any((path / f"{model}.zarr").is_dir() for model in PRODUCTS):
        return Predictor(_model(name or WHOLE, lambda model: path / f"{model}.zarr"))
    from starloom.versions.repository import open_version

    version = open_version(repo, rev, remote)
    if version.commit is None and not (version.folder / _FOLDER).exists():
        raise StarloomError(
            f"{version.folder / _FOLDER} does not exist. Build it with `dvc repro`, or "
            "`dvc pull` it. For the models that come with starloom, pass --shipped to the "
            "command, or shipped=True to load_ssf."
        )
    return Predictor(_model(name or WHOLE, lambda model: version.locate(f"{_FOLDER}/{model}.zarr")))


@cache
def _load_shipped(name: str) -> Predictor:
    return Predictor(_model(name, lambda model: SHIPPED / f"{model}.npz"))


def _enclosing_project() -> Path | None:
    for folder in (Path.cwd(), *Path.cwd().parents):
        stages = folder / "dvc.yaml"
        if (folder / _FOLDER).is_dir() or (
            stages.is_file() and b"starloom stage" in stages.read_bytes()
        ):
            return folder
    return None


def _model(name: str, locate: Callable[[str], Path]) -> Any:
    """``locate`` gives the path of each model of one version, by its name."""
    try:
        arrays, attrs = read_model_file(locate(name))
    except StarloomError:
        if name == WHOLE and _is_format_1(locate):
            raise StarloomError(
                "This SSF was built by starloom 0.1.0, so it has no whole model, which alpha "
                f"needs too. Name one of {', '.join(LABELS_OF)}, or rebuild it with `dvc repro`."
            ) from None
        raise
    if not attrs["trained"]:
        raise StarloomError(f"SSF-{name} is untrained: {attrs['reason']}.")
    if name == WHOLE:
        return restored(WholeModel, arrays, attrs)
    return replace(restored(SubModel, arrays, attrs), whole=cache(partial(_model, WHOLE, locate)))


def _is_format_1(locate: Callable[[str], Path]) -> bool:
    try:
        return bool(read_model_file(locate("N"))[1]["format_version"] == 1)
    except StarloomError:
        return False
