from importlib.resources import files

import pytest
import yaml

from starloom import StarloomError
from starloom.params import Params, parse_params, read_params
from starloom.params.migration import is_outdated, migrate
from starloom.params.section import flatten, nest

OLD = flatten(yaml.safe_load((files("starloom") / "data/params-0.1.0.yaml").read_bytes()))


def upgraded(changes, used=()):
    return parse_params(nest(OLD | changes), "params.yaml", lambda folder: folder in used)


def test_old_defaults_become_todays_but_for_what_the_project_used():
    settings, defaults = (flatten(p.model_dump(mode="json")) for p in (upgraded({})[0], Params()))
    differing = {name: value for name, value in settings.items() if value != defaults[name]}
    assert differing == {"survey.source": "miles", "calibrators.libraries": ["miles"]}


def test_the_rules_hold_whatever_todays_settings_are():
    today = {"grid": {"widths": 9, "broadest_kms": 300}, "basis": {"r_v": 3.0}}
    changes = {"grid.broadest": 4, "basis.r_v": 2.5, "basis.max_rank": 64}
    settings, notes = migrate(nest(OLD | changes), today, lambda _: False)
    assert settings["grid"] == {"broadest_kms": 276.12}
    assert settings["basis"] == {"r_v": 2.5}
    assert "basis.max_rank is gone, so your value, 64, is not used." in notes
    assert "grid.widths takes its new default, 9." in notes


@pytest.mark.parametrize(
    ("changes", "used", "expected"),
    [
        ({}, ["data/inputs/survey"], ("folder", ("miles",), "starter")),
        ({}, ["data/inputs/calibrators", "data/inputs/models"], ("miles", ("folder",), "folder")),
        ({"survey.urls": ["a"], "calibrators.folder": "b"}, [], ("folder", ("folder",), "starter")),
        ({"models.bosz.download.release": 2024}, [], ("miles", ("miles",), "bosz")),
    ],
)
def test_a_fallback_becomes_the_choice_that_was_used(changes, used, expected):
    params, _ = upgraded(changes, used)
    assert (params.survey.source, params.calibrators.libraries, params.models.source) == expected


def test_an_old_file_is_read_with_the_users_values(tmp_path):
    (tmp_path / "params.yaml").write_text(yaml.safe_dump(nest(OLD | {"survey.fwhm": 2.5})))
    (tmp_path / "data/inputs/survey").mkdir(parents=True)
    (tmp_path / "data/inputs/survey/star.fits").touch()
    survey = read_params(tmp_path / "params.yaml").survey
    assert (survey.fwhm, survey.source) == (2.5, "folder")


def test_a_misspelt_old_setting_is_still_an_error():
    with pytest.raises(StarloomError, match=r"fit\.methd"):
        upgraded({"fit.methd": "paper"})


def test_an_old_setting_in_a_new_file_is_an_error():
    with pytest.raises(StarloomError, match="miles: Extra"):
        parse_params({"lattice": {}, "miles": {"download": False}}, "params.yaml", bool)


def test_the_second_releases_file_is_migrated_by_the_same_rules():
    old = flatten(yaml.safe_load((files("starloom") / "data/params-0.2.0.yaml").read_bytes()))
    mine = {"survey.fwhm": 2.5, "calibrators.libraries": ["survey"]}
    params, _ = parse_params(nest(old | mine), "params.yaml", bool)
    assert params == Params.model_validate(nest(mine))

    today = nest(old | {"grid.widths": 9, "grid.new": 1})
    assert is_outdated(nest(old), today) and not is_outdated(today, today)
    assert not is_outdated({"lattice": {}, "grid": {"widths": 17}}, today)
    assert migrate(nest(old), today, bool)[1] == ["grid.widths takes its new default, 9."]


def test_a_trimmed_file_of_the_second_release_keeps_the_default_calibrators():
    trimmed = {"survey": {"source": "folder"}, "ssf": {"whole": {"ridge": [7]}}}
    params, notes = parse_params(trimmed, "params.yaml", lambda folder: False)
    assert params == Params.model_validate({"survey": {"source": "folder"}})
    assert notes == ["ssf.whole.ridge is gone, so your value, [7], is not used."]
