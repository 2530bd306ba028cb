import pytest

import starloom


@pytest.fixture(scope="session")
def ssf(sky):
    return starloom.load_ssf(repo=sky.root)
