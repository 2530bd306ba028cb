import numpy as np
import pytest
from astropy import units as u
from astropy.nddata import InverseVariance, StdDevUncertainty, VarianceUncertainty
from hypothesis import given
from hypothesis import strategies as st
from support import spectrum_files as files
from support.mastar import MASTAR
from support.spectrum_files import POWER, SIGMA, Star

from starloom import StarloomError, make_spectra, read_spectra
from starloom.io.spectra import iter_spectra
from starloom.schema.spectra import PER_SPECTRUM, PIXELS
from starloom.spectra.register import Sky

STAR = Star.toy()
ARCSEC = 1 / 3600


def make(wave=STAR.wave, flux=STAR.flux, ivar=STAR.ivar, **options):
    return make_spectra(wave, flux, ivar, **{"resolving_power": POWER, "air": False} | options)


def test_a_stack_on_the_lattice_is_copied_exactly():
    stack = np.outer(np.arange(1, 301), STAR.flux).astype("f4")
    stack[1] = np.nan
    spectra = make(flux=stack)
    assert set(spectra) == {*PIXELS, *PER_SPECTRUM}
    np.testing.assert_array_equal(spectra.flux, stack)
    assert list(np.flatnonzero(spectra.read_error != "")) == [1]
    assert len(set(spectra.spectrum_id.values)) == len(set(spectra.star_id.values)) == 300


@given(st.floats(-60, 60))
def test_any_flux_scale_keeps_its_value_and_its_signal_to_noise(exponent):
    scale = 10**exponent
    row = make(flux=STAR.flux * scale, ivar=STAR.ivar / scale**2).squeeze()
    np.testing.assert_allclose(row.flux.values * row.flux_scale.values / scale, STAR.flux, 1e-6)
    np.testing.assert_allclose(row.flux * row.ivar**0.5, STAR.flux / STAR.error, 1e-5)


def test_quantities_masks_and_per_pixel_widths():
    per_hertz = (STAR.flux * u.Unit("erg / (s cm2 AA)")).to(
        u.Jy, u.spectral_density(STAR.wave * u.AA)
    )
    fwhm = STAR.wave / 10 / POWER * u.nm
    row = make_spectra(STAR.wave / 1e4 * u.um, per_hertz, fwhm=fwhm).squeeze()
    np.testing.assert_allclose(row.flux, STAR.flux, 1e-6)
    np.testing.assert_allclose(row.lsf_sigma, SIGMA, 1e-5)
    assert row.noise_estimated and not row.frame_known
    masked = make(flux=np.ma.masked_where(STAR.wave > 9000, STAR.flux))
    np.testing.assert_array_equal(masked.ivar[0] == 0, STAR.wave > 9000)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("kind", "power"), [(StdDevUncertainty, 1), (VarianceUncertainty, 2), (InverseVariance, -2)]
)
def test_a_specutils_spectrum(kind, power):
    spectrum = pytest.importorskip("specutils").Spectrum(
        spectral_axis=STAR.wave / 10 * u.nm,
        flux=STAR.flux * u.Unit("1e-17 erg / (s cm2 AA)"),
        uncertainty=kind(STAR.error**power),
        mask=STAR.wave < 4000,
    )
    for read in (make_spectra, read_spectra):
        row = read(spectrum, resolving_power=POWER).squeeze()
        np.testing.assert_allclose(row.ivar, STAR.ivar * (STAR.wave >= 4000), 1e-6)
        np.testing.assert_allclose(row.flux[1000:], STAR.flux[1000:], 1e-6)


def test_a_normalised_spectrum_is_recognised_unless_the_user_knows_better():
    flat = STAR.flux / (100 + 0.02 * np.arange(MASTAR.size))
    assert make(flux=flat).flux_calibration == "normalised"
    assert make(flux=STAR.flux / np.median(STAR.flux)).flux_calibration == "unknown"
    assert make(flux=flat, flux_calibration="absolute").flux_calibration == "absolute"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"wave": STAR.wave[1:]}, "wavelength has shape"),
        ({"ivar": np.ones(3)}, "ivar has shape"),
        ({"resolving_power": -1}, "resolving_power"),
        ({"fwhm": 2.5}, "not both"),
    ],
)
def test_wrong_arguments_are_named(options, cause):
    with pytest.raises(StarloomError, match=cause):
        make(**options)


@pytest.fixture
def folder(tmp_path):
    """Two visits 0.8″ apart, and a third star."""
    (tmp_path / "night").mkdir()
    for name, dec in [("a.fits", 0), ("b.fits.gz", 0.8), ("night/a.fits", 2.5)]:
        files.lamost_image(tmp_path / name, STAR, RA=100.0, DEC=20 + dec * ARCSEC)
    for name in ("README.txt", "NOTES.MD", ".gitkeep"):
        (tmp_path / name).write_text("notes")
    return tmp_path


def test_names_are_relative_unique_and_unmoved_by_other_files(folder):
    spectra = read_spectra([folder, folder / "a.fits"])
    assert list(spectra.spectrum_id.values) == ["a.fits", "b.fits.gz", "night/a.fits"]
    assert list(spectra.star_id.values) == ["a.fits", "a.fits", "night/a.fits"]
    assert read_spectra(str(folder / "b.fits.gz")).spectrum_id == "b.fits.gz"
    clash = read_spectra([folder / "a.fits", folder / "night" / "a.fits"])
    assert list(clash.source.values) == [f"{folder.name}/a.fits", "night/a.fits"]


def test_missing_and_empty_inputs_are_errors(tmp_path):
    with pytest.raises(StarloomError, match="does not exist"):
        read_spectra(tmp_path / "typo")
    with pytest.raises(StarloomError, match="no spectra"):
        read_spectra(tmp_path)


def test_a_table_in_the_folder_is_joined_and_a_given_one_overrides_it(folder, tmp_path_factory):
    rows = "File;Star;T_eff (K);[Fe/H]\nA.FITS;007;5000;-0,5\nb;8;-999;\nnight\\a.fits;007;5100;0\n"
    (folder / "whatever.txt").write_text(rows)
    better = tmp_path_factory.mktemp("elsewhere") / "better.csv"
    better.write_text("star,teff\n8,6000\n")
    spectra = read_spectra(folder, labels=better)
    assert list(spectra.star_id.values) == ["007", "8", "007"]
    np.testing.assert_array_equal(spectra.known_teff, [5000, 6000, 5100])
    np.testing.assert_array_equal(spectra.known_feh, [-0.5, np.nan, 0])
    for content, cause in [
        ("file,teff\nz.fits,5000\n", "no row has"),
        ("file,teff\na.fits,5000\na.fits,6000\n", "two values of teff"),
        ("teff,logg\n5000,4\n", "file names or ids"),
    ]:
        better.write_text(content)
        with pytest.raises(StarloomError, match=cause):
            read_spectra(folder, labels=better)


def test_a_long_table_comes_in_pieces(tmp_path):
    files.goodspec(tmp_path / "a.fits", STAR, 132)
    assert [piece.sizes["spectrum"] for piece in iter_spectra(tmp_path)] == [55, 55, 22]


@given(st.floats(0.001, 360), st.floats(-90, 90), st.floats(0, 360), st.sampled_from([0.97, 1.03]))
def test_stars_are_one_within_an_arcsecond_anywhere_on_the_sky(ra, dec, angle, distance):
    from astropy.coordinates import offset_by

    other = offset_by(ra * u.deg, dec * u.deg, angle * u.deg, distance * u.arcsec)
    sky = Sky()
    assert sky.star_at(ra, dec, "first") == "first"
    star = sky.star_at(other[0].deg, other[1].deg, "second")
    assert star == ("first" if distance < 1 else "second")
