import runpy

import pytest
from support.shell import CHECKOUT


@pytest.mark.parametrize(("ci", "outcome"), [("true", pytest.fail), ("", pytest.skip)])
def test_missing_samples_fail_in_ci_and_are_skipped_elsewhere(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    shared = runpy.run_path(CHECKOUT / "tests/conftest.py")["_shared"]
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as raised:
        shared("absent")
    assert raised.type is outcome.Exception
