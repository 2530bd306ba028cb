"""Write a tiny store of each kind that users keep, in the current format, as one zip file.

Run ``make format-example`` whenever FORMAT_VERSION rises, and commit the new
file. The older ones stay as they are: they stand for the releases that users already have.
"""

import shutil
import tempfile
from pathlib import Path

from support import toy_library
from support.synthetic import observe

import starloom
from starloom.catalogue.stars import combine_visits
from starloom.grid.default import default_basis
from starloom.project import Project
from starloom.store.manifest import FORMAT_VERSION
from starloom.store.verified import write_store

STAR_IDS = ["dwarf", "dwarf", "giant"]
LABELS = [(5800, 4.4, 0.0, 0.0), (5800, 4.4, 0.0, 0.0), (4700, 2.5, -0.3, 0.1)]


def archive(version):
    return Path(__file__).parent / f"format-{version}.zip"


def write_catalogue(project):
    spectra = observe(default_basis(), LABELS, star_id=STAR_IDS)
    catalogue = starloom.fit(spectra, method="paper")
    write_store(catalogue, project.product("catalogue.zarr"), "catalogue")
    write_store(combine_visits(catalogue), project.product("stars.zarr"), "stars")


def write_ssf(project, scratch):
    """SSF-N, trained on a short stretch of toy spectra; they leave SSF-B untrained."""
    labels = toy_library.random_labels(16, (5000, 6500), (4, 4.8), (-0.5, 0.3))
    spectra = toy_library.library(*labels, noise=0.001)
    spectra["ivar"] = spectra.ivar.where(abs(spectra.wavelength - 4750) < 350, 0)
    basis = toy_library.write_toy_basis(scratch)
    built = toy_library.build(scratch / "toy", basis, spectra, ["N", "B"])
    shutil.copytree(built.product("ssf"), project.product("ssf"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        example = Project(Path(folder, "example"))
        write_catalogue(example)
        write_ssf(example, Path(folder))
        shutil.make_archive(archive(FORMAT_VERSION).with_suffix(""), "zip", example.root)
