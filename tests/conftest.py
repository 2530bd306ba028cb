import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

SHARED = Path(__file__).parents[2] / "shared"


def _shared(name):
    if not (SHARED / name).is_dir():
        give_up = pytest.fail if os.environ.get("CI", "").lower() in ("true", "1") else pytest.skip
        give_up(f"the public sample files are not in ../shared/{name}")
    return SHARED / name


@pytest.fixture(scope="session")
def samples():
    return _shared("samples")


@pytest.fixture(scope="session")
def starter_grid_files():
    return _shared("starter-grid-2")


@pytest.fixture(scope="session")
def basis():
    """The starter grid's basis, built once a machine."""
    from starloom.grid.default import default_basis

    return default_basis()


@pytest.fixture(scope="session")
def toy_basis(tmp_path_factory):
    from support import toy_library

    return toy_library.write_toy_basis(tmp_path_factory.mktemp("toy-basis"))


@pytest.fixture(scope="session")
def sky(tmp_path_factory, toy_basis):
    """A project whose SSF models are trained on toy stars."""
    from support import toy_library

    return toy_library.build_sky(tmp_path_factory.mktemp("toy-sky"), toy_basis)


@pytest.fixture(scope="session")
def shipped():
    """The SSF's whole model, as it comes with starloom."""
    from starloom import load_ssf

    return load_ssf(shipped=True)
