import io
import json
import re
import shutil
import subprocess
from importlib.resources import files

import numpy as np
import pytest
import yaml
from astropy.io import ascii, votable
from astropy.table import Table
from support.fitsverify import assert_verified
from support.mock_project import build, set_params, table
from support.shell import CHECKOUT, run

from starloom import StarloomError, __version__
from starloom.schema.catalogue import CATALOGUE, MAIN_COLUMNS, STARS
from starloom.schema.ucd import ucd
from starloom.versions.card import bibtex, sources
from starloom.versions.export import export
from starloom.versions.repository import Version, open_version


def test_a_release_is_exported_from_its_url(released, tmp_path):
    export(open_version(released.url, "v1"), tmp_path, "v1")
    commit = run(released.root, "git", "rev-parse", "v1^{commit}").strip()

    assert votable.validate(str(tmp_path / "catalogue.vot"), output=io.StringIO())
    file = votable.parse(tmp_path / "catalogue.vot")
    notes = {info.name: info.value for info in file.infos}
    assert (notes["release"], notes["commit"], notes["grid"]) == ("v1", commit, "starter")
    teff = file.get_first_table().get_field_by_id_or_name("teff")
    assert (teff.unit, teff.ucd) == ("K", "phys.temperature.effective")
    assert Table.read(tmp_path / "stars.fits").meta["COMMIT"] == commit

    cds = ascii.read(str(tmp_path / "catalogue.dat"), readme=str(tmp_path / "ReadMe"), format="cds")
    assert cds.colnames == [name for name in MAIN_COLUMNS if name in released.v1]
    assert Table.read(tmp_path / "catalogue.fits").colnames == list(released.v1)
    for name in ("star_id", "teff", "valid"):
        np.testing.assert_array_equal(cds[name], released.v1[name])
    assert cds["logg"].mask.all()

    zenodo = json.loads((tmp_path / "zenodo.json").read_text())
    assert (zenodo["version"], zenodo["creators"]) == ("v1", [{"name": "test"}])
    bibtex = (tmp_path / "references.bib").read_text()
    keys = re.findall(r"^@\w+\{(\w+),", bibtex, re.M)
    assert {"starloom", "Lazarz2022", "Castelli2003"} <= set(keys) and "Cenarro2007" not in keys
    assert __version__ in bibtex and "% Add by hand" in bibtex
    assert "Ji2023" not in keys  # it has no SSF
    assert "[alpha/Fe]" in (tmp_path / "ReadMe").read_text(encoding="ascii")
    assert_verified(tmp_path / "catalogue.fits")
    assert_verified(tmp_path / "stars.fits")


def test_the_default_build_cites_its_calibrators_and_its_label_scale():
    text = bibtex(sources(open_version(CHECKOUT), "starter"), __version__)
    keys = set(re.findall(r"^@\w+\{(\w+),", text, re.M))
    assert {"Cenarro2007", "Yan2019", "Soubiran2024", "Brewer2016", "Hinkel2014"} <= keys


@pytest.mark.parametrize("has_own_calibrators", [False, True])
def test_a_release_of_0_1_0_cites_only_what_it_used(tmp_path, has_own_calibrators):
    """It always downloaded MILES, and its grid and its SSF drew on fewer sources."""
    counts = {"downloads/miles": 985, "inputs/survey": 9, "inputs/calibrators": has_own_calibrators}
    stage = {
        "deps": [{"path": f"data/{p}", "md5": "0", "nfiles": int(n)} for p, n in counts.items()],
        "params": {"params.yaml": {"miles": {"download": True}}},
        "outs": [{"path": "data/products/ssf/N.zarr", "md5": "0"}],
    }
    (tmp_path / "dvc.lock").write_text(yaml.safe_dump({"stages": {"all": stage}}))
    shutil.copy(files("starloom") / "data/params-0.1.0.yaml", tmp_path / "params.yaml")
    keys = {key for s in sources(Version("v1", tmp_path), "starter") for key in s.keys}
    assert {"Lazarz2022", "Ji2023", "Castelli2003"} <= keys
    assert keys.isdisjoint({"Mann2015", "Pickles1998", "Yan2019", "Soubiran2024"})
    assert ("Cenarro2007" in keys) != has_own_calibrators


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_table_and_the_references_compile_whatever_the_names(released, tmp_path):
    latin, greek = "".join(map(chr, range(0xA1, 0x180))), "".join(map(chr, range(0x391, 0x3CA)))
    names = ["α Cen", "织女一", "[x]*--\x01\n", "\\~^<>|&%$#_{}", "⭐ −1° ﬁ", latin, greek]
    title = "[α/Fe] of Mészáros's stars, 50% at 5000 Å"
    set_params(released.root, {"release.title": title, "release.authors": ["王, 小明", "Ørsted"]})
    build(released.root, dict.fromkeys(names, 5000.0))
    export(open_version(released.root), tmp_path)
    latex = (tmp_path / "catalogue.tex").read_text(encoding="ascii")
    assert r"[$\alpha$/Fe] of M\'{e}sz\'{a}ros" in latex and r"{\%E7\%BB\%87" in latex
    assert "%E7%8E%8B, %E5%B0%8F%E6%98%8E; Orsted" in (tmp_path / "ReadMe").read_text()
    assert "王, 小明" in (tmp_path / "zenodo.json").read_text(encoding="utf-8")

    shutil.copy(files("starloom") / "data/references.bib", tmp_path / "all.bib")
    for references in ("references", "all"):
        (tmp_path / "paper.tex").write_text(
            r"\documentclass{article}\begin{document}\input{catalogue}\nocite{*}"
            rf"\bibliographystyle{{plain}}\bibliography{{{references}}}\end{{document}}"
        )
        compile_ = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"]
        for command in (compile_, ["bibtex", "paper"], compile_):
            done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
            assert done.returncode == 0, done.stdout[-1000:]


def test_users_text_stays_text_and_unusable_values_are_left_out(released, tmp_path):
    set_params(released.root, {"release.title": "50% of <b>", "release.authors": ["Ng, A."]})
    build(released.root, {"poor": 4321.0, r"[\input{a_b}&": 5000.0}, flagged=["poor"])
    export(open_version(released.root), tmp_path / "paper")
    latex = (tmp_path / "paper/catalogue.tex").read_text()
    assert r"{[\textbackslash{}input\{a\_b\}\&} & $5000$ \\" in latex
    assert r"\caption{50\% of \textless{}b" in latex and "4321" not in latex
    assert "Ng, A." in (tmp_path / "paper/ReadMe").read_text()
    assert Table.read(tmp_path / "paper/catalogue.fits").meta["RELEASE"] == "none"


@pytest.fixture
def measured(released, monkeypatch):
    """A build whose rows have every quantity, as wide as they come. Its velocities are at rest."""
    rows = table(
        dict.fromkeys(["LAMOST J063715.90+271356.1", "W" * 60], 12345.678), columns=CATALOGUE
    )
    for name in ("logg", "feh", "alpha", "av"):
        rows[name][:], rows[f"{name}_err_total"][:] = -0.123456, [0.0234, 0.456]
    rows["teff_err_total"][:], rows["snr"][:], rows["rv"][:] = [1234.5, 56.78], 12.34567, 1
    rows["feh_valid"][:], rows["alpha_valid"][:], rows["av_valid"][:] = [True, False], True, True
    monkeypatch.setattr("starloom.versions.export.load_table", lambda *_: rows.copy())
    rows.attrs["starloom_version"] = __version__
    return open_version(released.root)


def journals(folder):
    return ascii.read(str(folder / "catalogue.dat"), readme=str(folder / "ReadMe"), format="cds")


def test_the_journal_gets_fifteen_columns_rounded_to_their_errors(measured, tmp_path):
    export(measured, tmp_path)
    cds = journals(tmp_path)
    assert cds.colnames == list(MAIN_COLUMNS) and len(MAIN_COLUMNS) == 15
    assert (list(cds["teff"]), list(cds["teff_err_total"])) == ([12300, 12346], [1200, 57])
    assert (list(cds["logg"]), list(cds["logg_err_total"])) == ([-0.123, -0.12], [0.023, 0.46])
    assert list(cds["feh"].mask) == list(cds["feh_err_total"].mask) == [False, True]
    assert cds["rv"].mask.all()
    assert Table.read(tmp_path / "catalogue.fits")["teff"][0] == 12345.678


def test_other_columns_come_on_request_with_their_errors(measured, tmp_path):
    export(measured, tmp_path / "a", columns=["av", "snr"])
    assert journals(tmp_path / "a").colnames[15:] == ["av", "av_err_total", "snr"]
    export(measured, tmp_path / "b", columns=["all"])
    assert set(journals(tmp_path / "b").colnames) == set(CATALOGUE)
    with pytest.raises(StarloomError, match="no column tef"):
        export(measured, tmp_path / "c", columns=["tef"])


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_table_fits_a_page_and_has_no_empty_column(measured, tmp_path):
    export(measured, tmp_path, columns=["all"])
    latex = (tmp_path / "catalogue.tex").read_text()
    assert "$A_V$" in latex and "$v_r$" not in latex and r"$12350{\pm}60$" in latex
    page = r"\documentclass{article}\begin{document}\input{catalogue}\end{document}"
    log = run(tmp_path, shutil.which("pdflatex"), "-halt-on-error", page)
    assert "Output written" in log and "Overfull" not in log


def test_a_workspace_claims_a_release_only_while_it_holds_its_products(released, tmp_path):
    export(open_version(released.root), tmp_path / "a")
    assert Table.read(tmp_path / "a/catalogue.fits").meta["RELEASE"] == "v2"
    build(released.root, {"z": 5000.0})
    run(released.root, "git", "reset", "--soft", "v2")
    export(open_version(released.root), tmp_path / "b")
    header = Table.read(tmp_path / "b/catalogue.fits").meta
    assert (header["RELEASE"], header["COMMIT"]) == ("none", "uncommitted")


def test_nothing_is_overwritten(released, tmp_path):
    (tmp_path / "ReadMe").write_text("mine")
    with pytest.raises(StarloomError, match="not an empty folder"):
        export(open_version(released.root), tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_every_column_has_a_ucd_of_the_standard_vocabulary():
    for name, kind in (CATALOGUE | STARS).items():
        word = ucd(name, np.array([], kind.dtype))
        assert votable.ucd.check_ucd(word, check_controlled_vocabulary=True), name
    assert ucd("teff_err_sys", np.array([])) == "stat.error;phys.temperature.effective"
