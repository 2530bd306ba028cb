import shutil

import pytest

from starloom import StarloomError
from starloom.catalogue.fitters import choose_fitter
from starloom.project import Project


def test_a_projects_fitter_is_kept_only_while_its_files_and_settings_stay(tmp_path, basis):
    with pytest.raises(StarloomError, match=r"not a starloom project: it has no params\.yaml"):
        choose_fitter(tmp_path)
    (tmp_path / "params.yaml").write_text("fit: {method: paper}")
    store = shutil.copytree(basis.path, Project(tmp_path).product("basis.zarr"))
    fitter = choose_fitter(tmp_path)[0]
    assert choose_fitter(tmp_path)[0] is fitter
    (tmp_path / "params.yaml").write_text("fit: {method: paper, mcmc: false}")
    assert not choose_fitter(tmp_path)[0].settings.mcmc
    shutil.copy(store / "vectors/c/0/0/0", store / "vectors/c/1/0/0")
    with pytest.raises(StarloomError, match="damaged"):
        choose_fitter(tmp_path)
