"""Reference tables in the layouts that their surveys publish."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import MaskedColumn, Table
from support.catalogue_rows import catalogue_rows

from starloom.errors import StarloomError
from starloom.validation import references
from starloom.validation.references import read_references

RA, DEC, NAN = [10.0, 20.0, 30.0], [-5.0, 0.5, 5.0], np.nan


def read(folder, **columns):
    return read_references(folder, catalogue_rows(3, ra=RA, dec=DEC, **columns), 3)


def assert_gives(reference, **expected):
    for name, values in expected.items():
        assert reference.values[name].tolist() == pytest.approx(values, nan_ok=True), name


@pytest.mark.parametrize("name", ["allStar.fits", "allStar.fits.gz"])
def test_apogee_is_read_in_pieces_without_its_bad_stars(tmp_path, monkeypatch, name):
    monkeypatch.setattr(references, "_PIECE_BYTES", 200)
    stars = Table(
        {
            "FILE": ["apStar-a.fits"] * 5,
            "APOGEE_ID": ["VESTA", "2M001", "2M002", "2M003", "2M001"],
            "TARGET_ID": ["t"] * 5,
            "RA": [0, *RA, 10],
            "DEC": [0, *DEC, -5],
            "PARAM": np.zeros((5, 9), "f4"),
            "RV_TEFF": np.full(5, 1234, "f4"),
            "TEFF": np.array([5777, 4500, 4600, -9999.99, 4520], "f4"),
            "LOGG": np.array([4.4, 2.5, 2.6, 2.75, 2.5], "f4"),
            "M_H": np.full(5, 0.3, "f4"),
            "FE_H": np.array([0, -0.5, 0, NAN, -0.5], "f4"),
            "ALPHA_M": np.array([0, 0.25, 0, -9999, 0.25], "f4"),
            "VHELIO_AVG": np.array([0, 12, 13, 14, 12], "f4"),
            "ASPCAPFLAG": np.array([0, 1 << 7, 1 << 23 | 1 << 40, 1 << 41, 0]),
            "GAIAEDR3_PARALLAX": [NAN, 1, 2, -9999, 1],
            "GAIAEDR3_PHOT_G_MEAN_MAG": [NAN, 12, 13, 14, 12],
            "GAIAEDR3_PHOT_BP_MEAN_MAG": [NAN, 12.5, 14, 15, 12.5],
            "GAIAEDR3_PHOT_RP_MEAN_MAG": [NAN, 11.5, 12, -9999, 11.5],
        }
    )
    index = fits.table_to_hdu(Table({"PARAM_SYMBOL": ["TEFF"]}))
    fits.HDUList([fits.PrimaryHDU(), fits.table_to_hdu(stars), index]).writeto(tmp_path / name)
    (found,) = read(tmp_path).values()
    assert_gives(found, teff=[4510, NAN, NAN], logg=[2.5, NAN, 2.75], feh=[-0.5, NAN, NAN])
    assert_gives(found, alpha=[0.25, NAN, NAN], rv=[12, NAN, 14])
    assert_gives(found, parallax=[1, 2, NAN], bp_rp=[1, 2, NAN], gaia_g=[12, 13, 14])
    assert found.summary["columns"]["feh"] == "FE_H"
    assert (found.summary["rows"], found.summary["matched_by_position"]) == (5, 3)


@pytest.mark.parametrize("suffix", ["fits", "csv"])
def test_the_papers_own_catalogue_is_matched_visit_by_visit(tmp_path, suffix):
    columns = {"MANGAID": ["3-1"] * 2 + ["3-2"], "PLATE": 8000, "IFUDESIGN": [701, 702, 703]}
    columns |= {"MJD": 57000, "TEFF_MED": 1111.0, "TEFF_DL": [5000.0, 5050, 6000]}
    columns |= {"ALPHA_DL": [0.1, -999, 0.3], "AV_DL": 0.5, "VALID_DL": [1, 1, 0]}
    table = Table({name: np.broadcast_to(cells, 3).copy() for name, cells in columns.items()})
    table.write(tmp_path / f"goodvisits.{suffix}")
    ids = ["3-1-8000-702-57000", "3-1-8000-701-57000", "3-2-8000-703-57000"]
    (found,) = read(tmp_path, spectrum_id=ids, star_id=["3-1", "3-1", "3-2"]).values()
    assert_gives(found, teff=[5050, 5000, NAN], alpha=[NAN, 0.1, NAN], av=[0.5, 0.5, NAN])


@pytest.mark.parametrize("suffix", ["fits", "csv", "ecsv"])
def test_a_gaia_archive_export_gives_photometry_and_labels(tmp_path, suffix):
    def gapped(values):
        return MaskedColumn(values, mask=[False, True, False])

    ids = 5853498713190525696 + np.arange(3)
    table = Table({"source_id": ids[::-1], "parallax": gapped([1.0, 2, 3]), "bp_rp": [1.0, 2, 3]})
    table.update({"phot_g_mean_mag": [9.0, 10, 11], "teff_gspphot": gapped([4e3, 5e3, 6e3])})
    table.write(tmp_path / f"result.{suffix}")
    (found,) = read(tmp_path, star_id=ids.astype(str)).values()
    assert_gives(found, parallax=[3, NAN, 1], gaia_g=[11, 10, 9], teff=[6000, NAN, 4000])


def test_a_fits_tables_units_are_heeded(tmp_path):
    columns = {"RA": np.radians(RA), "DEC": np.radians(DEC), "RV": [1000.0, 2000, -9999]}
    Table(columns, units=["rad", "rad", "m/s"]).write(tmp_path / "a.fits")
    assert_gives(read(tmp_path)["a.fits"], rv=[1, 2, NAN])


def test_a_parallax_in_arcseconds_becomes_one_in_mas(tmp_path):
    (tmp_path / "a.csv").write_text("star_id,plx [arcsec],e_plx [arcsec]\nstar0,0.25,0.002\n")
    assert_gives(read(tmp_path)["a.csv"], parallax=[250, NAN, NAN], parallax_err=[2, NAN, NAN])


def test_the_dusts_r_v_is_no_velocity_and_an_alpha_beside_delta_no_abundance(tmp_path):
    (tmp_path / "a.csv").write_text("star_id,alpha,delta,E(B-V),R_V\nstar0,0.4,-5,0.1,3.1\n")
    assert list(read(tmp_path)["a.csv"].values) == ["reddening"]


def test_a_cross_match_keeps_its_own_labels_and_gaias_own_g(tmp_path):
    (tmp_path / "x.csv").write_text(
        "RAJ2000,DEJ2000,teff_gspphot,Teff,gmag,Gmag,BP-RP,Plx,e_Plx,E(B-V)\n"
        "00:40:00.0,-05:00:00,4000,4100,12.5,12,1.2,2,0.1,0.03\n"
    )
    found = read(tmp_path)["x.csv"].values.iloc[0].to_dict()
    expected = {"teff": 4100, "gaia_g": 12, "bp_rp": 1.2, "parallax": 2, "parallax_err": 0.1}
    assert found == expected | {"reddening": 0.03}


@pytest.mark.parametrize(
    "text",
    [
        "star_id,teff,ebv\nstar0,5000.5,0.1\nstar2,-9999,0.25\n",
        "\ufeffMy stars\r\n\r\nStar ID;T_eff (K);E(B-V)\r\nSTAR0;5000,5;0,1\r\n\r\nSTAR2;;0,25\r\n",
        "# name teff reddening\nstar0  5000.5  0.1\nstar1 nan -999\nstar2  -999  0.25\n",
    ],
)
def test_a_table_as_people_type_it_reads_like_a_clean_one(tmp_path, text):
    (tmp_path / "mine.txt").write_bytes(text.encode())
    assert_gives(read(tmp_path)["mine.txt"], teff=[5000.5, NAN, NAN], reddening=[0.1, NAN, 0.25])


def test_tables_that_no_check_can_match_say_why(tmp_path):
    (tmp_path / "ps1.csv").write_text("teff,logg,feh,g,r\n5000,4,0,12,11\n")
    (tmp_path / "notes.csv").write_text("star_id,seeing\nstar0,1.2\n")
    fits.PrimaryHDU(np.zeros((2, 2))).writeto(tmp_path / "image.fits")
    found = {name: reference.summary["not_run"] for name, reference in read(tmp_path).items()}
    assert "ids" in found["ps1.csv"] and "labels" in found["notes.csv"]
    assert "no table" in found["image.fits"]


def test_visits_whose_numbers_a_spreadsheet_has_grouped_are_refused(tmp_path):
    text = "MANGAID;PLATE;IFUDESIGN;MJD;TEFF_DL\n3-1;8.000;701;57.000;5000,5\n"
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(StarloomError, match="MJD"):
        read(tmp_path)


@pytest.mark.parametrize("column", ["teff", "ebv"])
def test_a_word_among_numbers_is_an_error_that_names_the_file(tmp_path, column):
    (tmp_path / "bad.csv").write_text(f"star_id,{column}\nstar0,5000\nstar1,high\n")
    with pytest.raises(StarloomError, match=rf"bad\.csv: .*'high' in column '{column}'"):
        read(tmp_path)
