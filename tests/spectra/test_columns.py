"""Headings, units and extensions, as users and their libraries write them."""

import numpy as np
import pandas as pd
import pytest
from astropy import units as u
from astropy.io import fits
from astropy.nddata import CCDData, InverseVariance, StdDevUncertainty, VarianceUncertainty
from astropy.table import MaskedColumn, Table
from astropy.wcs import WCS
from hypothesis import given
from hypothesis import strategies as st
from support import spectrum_files as files
from support.mastar import MASTAR
from support.spectrum_files import LOG, POWER, Star, read

from starloom import make_spectra
from starloom.spectra.units import angstroms_in
from starloom.spectral.lattice import vacuum_to_air

STAR = Star.toy()
WAVE, FLUX, ERROR = STAR.wave, STAR.flux, STAR.error


def assert_same(spectra, flux=FLUX, error=ERROR):
    """Alike but for a factor."""
    for row in range(spectra.sizes["spectrum"]):
        assert spectra.read_error[row] == ""
        found = spectra.flux.values[row]
        np.testing.assert_allclose(found / found[0], flux / flux[0], 1e-4)
        np.testing.assert_allclose(found * spectra.ivar[row] ** 0.5, flux / error, 1e-4)


HEADINGS = {
    "Angstrom,Flux,σ²": (WAVE, FLUX, ERROR**2),
    "λ [10**-10 m],flux,1/sigma^2": (WAVE, FLUX, ERROR**-2),
    "wave [Angstrom_air],flux_cgs,flux_err_cgs": (vacuum_to_air(WAVE), FLUX, ERROR),
    "# medium: air\nwave,flux,err (%)": (vacuum_to_air(WAVE), FLUX, 100 * ERROR / FLUX),
    "wave,F(nu),err": (WAVE, FLUX * WAVE**2, ERROR * WAVE**2),
    "wave,flux_uJy,err_uJy": (WAVE, FLUX * WAVE**2, ERROR * WAVE**2),
    "wave,flux [Jy],err [mJy]": (WAVE, FLUX * WAVE**2, 1000 * ERROR * WAVE**2),
    "wave,flux [ph/s/cm2/A],err": (WAVE, FLUX * WAVE, ERROR * WAVE),
}


@pytest.mark.parametrize("heading", HEADINGS)
def test_headings_and_their_units(tmp_path, heading):
    files.text(tmp_path / "a", heading, *HEADINGS[heading])
    spectra = read(tmp_path)
    assert_same(spectra)
    assert spectra.frame_known == ("air" in heading)
    assert spectra.flux_calibration == ("unknown" if ",flux," in heading.lower() else "absolute")


@pytest.mark.parametrize(
    ("flux", "calibration"),
    [
        ("normalized flux", "normalised"),
        ("relative flux", "relative"),
        ("counts", "relative"),
        ("flux", "unknown"),
        ("flux [arbitrary]", "relative"),
        ("flam", "absolute"),
        ("flux [ADU]", "relative"),
        ("flux (erg/s/cm2)", "relative"),
        ("flux (1e-17 erg s-1 cm-2 AA-1)", "absolute"),
        ("flux (erg/s/cm^2/Å)", "absolute"),
        ("flux (W m-2 nm-1)", "absolute"),
    ],
)
def test_the_heading_shows_the_calibration(tmp_path, flux, calibration):
    files.text(tmp_path / "a", f"wave,{flux}", WAVE, FLUX)
    assert read(tmp_path).flux_calibration == calibration


@pytest.mark.parametrize(
    ("heading", "cause"),
    [
        ("wave [cm-1],flux,err", "not a length"),
        ("wave (pixel),flux,err", "not a length"),
        ("w,f,e", "--columns"),
        ("wave,flux,flux2", "several columns hold flux"),
        ("wave,flux [AB mag],err", "magnitudes"),
        ("wave,flux [log(erg/s/cm2/A)],err", "logarithms"),
        ("wave,flux_a,flux_b", "no wavelength and flux columns"),
        ("<html>", "as CSV or FITS"),
    ],
)
def test_what_cannot_be_converted_is_refused(tmp_path, heading, cause):
    files.text(tmp_path / "a", heading, WAVE, FLUX, ERROR)
    assert cause in read(tmp_path).read_error.item()


@given(st.integers(-12, -3), st.sampled_from(["generic", "fits", "vounit"]))
def test_a_scaled_length_has_the_size_that_astropy_gives_it(power, style):
    unit = u.Unit(f"1e{power} m")
    assert angstroms_in(unit.to_string(style)) == pytest.approx(unit.to(u.AA))


@pytest.mark.parametrize("power", [1, 2, -2])
def test_a_third_column_without_a_heading_is_told_by_the_scatter(tmp_path, power):
    error = 4 * ERROR
    flux = np.random.default_rng(0).normal(FLUX, error)
    files.text(tmp_path / "a", "", WAVE, flux, error**power, separator=" ")
    assert_same(read(tmp_path), flux, error)
    files.text(tmp_path / "a", "", WAVE, flux / 4, ERROR**power, separator=" ")  # sigma is near 1
    assert "no headings" in read(tmp_path).read_error.item()


def test_rounded_wavelengths_lose_no_pixel_and_a_missing_row_is_still_a_gap():
    rounded = make_spectra(WAVE.round(), FLUX, STAR.ivar, resolving_power=POWER)
    np.testing.assert_allclose(rounded.flux[0, 1:-1], FLUX[1:-1], 0.01)
    wave = np.delete(4000.0 + np.arange(300), 150)
    gap = make_spectra(wave, wave, wave, resolving_power=POWER).squeeze()
    assert gap.flux.sel(wavelength=4150, method="nearest").isnull()
    assert abs(gap.flux - gap.wavelength)[440:730].max() < 0.02


@pytest.mark.parametrize("name", ["a.csv", "a.ecsv", "a.fits", "a.parquet", "pandas.csv"])
def test_masked_pixels_stay_masked(tmp_path, name):
    mask = MASTAR.within((6000, 6100))
    if name == "pandas.csv":
        pd.DataFrame({"wave": WAVE, "flux": FLUX, "mask": mask}).to_csv(tmp_path / name)
    else:
        Table({"wave": WAVE, "flux": MaskedColumn(FLUX, mask=mask)}).write(tmp_path / name)
    np.testing.assert_array_equal(read(tmp_path).ivar[0] == 0, mask)


@pytest.mark.parametrize("suffix", ["ecsv", "fits", "parquet"])
def test_a_spectrum_in_each_row_keeps_its_star_and_resolution(tmp_path, suffix):
    pixels = {"wave": [WAVE] * 2, "flux": [FLUX] * 2, "err": [ERROR] * 2}
    Table(pixels | {"id": ["x", "y"], "specres": [1000, 2000]}).write(tmp_path / f"a.{suffix}")
    spectra = read(tmp_path)
    assert_same(spectra)
    assert list(spectra.star_id.values) == ["x", "y"]
    total = np.hypot(spectra.lsf_sigma[0, 0], 12**-0.5)
    assert total == pytest.approx(MASTAR.sigma_of(1000))


def test_every_spectrum_in_a_fits_file_gets_a_row(tmp_path):
    files.hdus(tmp_path / "arms", *(files.table(n, wave=WAVE, flux=FLUX, err=ERROR) for n in "BR"))
    pairs = [(FLUX, "SCI"), (ERROR**2, "VAR")] * 2
    files.hdus(tmp_path / "slits", *(fits.ImageHDU(p, fits.Header(LOG), n) for p, n in pairs))
    bands = np.array([[FLUX] * 2, [0 * FLUX] * 2, [ERROR] * 2])
    names = {"BANDID1": "spectrum - x", "BANDID2": "background - x", "BANDID3": "sigma - x"}
    files.hdus(tmp_path / "iraf", data=bands, **LOG, **names)
    spectra = read(tmp_path)
    assert_same(spectra)
    expected = [f"{name}:{row}" for name in ("arms", "iraf", "slits") for row in (0, 1)]
    assert list(spectra.spectrum_id.values) == expected


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("kind", "power"), [(StdDevUncertainty, 1), (VarianceUncertainty, 2), (InverseVariance, -2)]
)
def test_files_written_by_astropy_and_specutils(tmp_path, kind, power):
    axis = {"CTYPE1": "WAVE-LOG", "CUNIT1": "Angstrom", "CRPIX1": 1}
    wcs = WCS(axis | {"CRVAL1": WAVE[0], "CDELT1": files.PIXEL[0]})
    flux, error = FLUX * u.Unit("erg / (s cm2 AA)"), kind(ERROR**power)
    CCDData(flux, wcs=wcs, uncertainty=error).write(tmp_path / "ccd.fits")
    spectrum = pytest.importorskip("specutils").Spectrum(flux, wcs=wcs, uncertainty=error)
    for layout in ("tabular-fits", "wcs1d-fits"):
        spectrum.write(tmp_path / f"{layout}.fits", format=layout)
    assert_same(read(tmp_path))


@given(st.data())
def test_no_numbers_however_absurd_end_a_run(data):
    rng = np.random.default_rng(data.draw(st.integers(0, 1000)))
    size = data.draw(st.sampled_from([20, 25, 1000]))
    wave = rng.uniform(3500, 10300) + np.arange(size) * 10 ** rng.uniform(-3, 2)
    flux, ivar = (rng.normal(1, 0.1, size) * 10.0 ** rng.choice([-200, 0, 200]) for _ in "fi")
    for values in (wave, flux, ivar):
        values[rng.random(size) < rng.choice([0, 0.5])] = rng.choice([0, np.nan, np.inf, 1e308])
    row = make_spectra(wave, flux, ivar, resolving_power=POWER).squeeze()
    good = row.ivar.values > 0
    assert good.any() != bool(row.read_error.item())
    assert np.isfinite(row.flux[good]).all() and np.isfinite(row.ivar).all()
