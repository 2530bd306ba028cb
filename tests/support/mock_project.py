"""A project with the real layout and real stores, built by one instant stage."""

import hashlib
import json
import shutil
from contextlib import chdir

import numpy as np
import xarray as xr
import yaml
from dvc.repo import Repo
from support.shell import commit

from starloom import open_catalogue
from starloom.project import Project
from starloom.schema.catalogue import CATALOGUE, FLAG_BITS
from starloom.store.verified import write_store
from starloom.versions.init import create_project

CATALOGUE_PATH = "data/products/catalogue.zarr"
STARS_PATH = "data/products/stars.zarr"
CHUNK = "teff/c/0"
FLAG_ATTRS = {"flag_masks": list(FLAG_BITS.values()), "flag_meanings": " ".join(FLAG_BITS)}
PIPELINE = {
    "stages": {
        "build": {
            "cmd": "true",
            "deps": ["data/inputs/survey", "${code}/errors.py"],
            "params": ["fit"],
            "outs": [CATALOGUE_PATH, STARS_PATH],
            "metrics": [{"data/metrics/headline.json": {"cache": False}}],
        }
    },
    "artifacts": {"catalogue": {"path": CATALOGUE_PATH}, "stars": {"path": STARS_PATH}},
}


def table(teff, flagged=(), columns=("spectrum_id", "star_id", "teff")):
    """A catalogue of the stars that ``teff`` names. The ``flagged`` ones are poor fits."""
    ids = np.array(list(teff), object)
    poor = np.isin(ids, flagged)
    rows = {"spectrum_id": ids + "-1", "star_id": ids, "teff": list(teff.values())}
    rows |= {"flags": poor * FLAG_BITS["poor_fit"], "valid": ~poor}
    kept = [*columns, "flags", "logg", "feh", "alpha", "av", "rv"]
    kept += [name for name in CATALOGUE if name.endswith("valid")]
    dataset = xr.Dataset()
    for name in kept:
        kind = CATALOGUE[name]
        values = np.asarray(rows.get(name, [kind.missing] * len(ids)), kind.dtype)
        dataset[name] = ("spectrum", values, kind.attrs | (FLAG_ATTRS if name == "flags" else {}))
    return dataset.assign_attrs(grid="starter")


def new_project(root, remote):
    create_project(root, yaml.safe_dump(PIPELINE), remote and str(remote))
    return root


def set_params(root, changes):
    """Edit params.yaml; ``changes`` has dotted names."""
    params = yaml.safe_load((root / "params.yaml").read_text())
    for name, value in changes.items():
        *sections, key = name.split(".")
        section = params
        for step in sections:
            section = section[step]
        section[key] = value
    (root / "params.yaml").write_text(yaml.safe_dump(params))


def build(root, teff, flagged=()):
    """Write the products, have DVC record them, commit, and return the catalogue."""
    (root / "data/inputs/survey/stars.json").write_text(json.dumps(list(teff)))
    shutil.rmtree(root / "data/products", ignore_errors=True)
    write_store(table(teff, flagged), root / CATALOGUE_PATH, "catalogue")
    stars = xr.Dataset({"star_id": ("star", list(teff))})
    write_store(stars, root / STARS_PATH, "stars")
    Project(root).write_metrics("headline", {"spectra": len(teff)})
    record(root)
    return open_catalogue(root)


def record(root):
    with chdir(root), Repo() as dvc:
        dvc.commit(force=True)
    commit(root)


def stored_copy(storage, file):
    """Where a DVC cache or a folder remote keeps the content of ``file``, made writable."""
    digest = hashlib.md5(file.read_bytes()).hexdigest()
    path = storage / "files" / "md5" / digest[:2] / digest[2:]
    path.chmod(0o644)
    return path


def alter(file):
    """Change one bit, and leave the size and the mode as DVC expects them."""
    content = bytearray(file.read_bytes())
    content[-1] ^= 1
    file.write_bytes(content)
    file.chmod(0o444)
