"""Arms, orders and files of one exposure become one row."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import spectrum_files as files
from support.mastar import MASTAR
from support.spectrum_files import POWER, Star

from starloom import make_spectra, read_spectra
from starloom.params.spectra import Unstated
from starloom.spectra.exposures import named_files
from starloom.spectra.standard import suited_lattice
from starloom.spectral.lsf import SHARPEST
from starloom.spectral.resample import Resampled, join_segments

STAR = Star.toy()
BLUE, RED = slice(0, 2600), slice(2000, None)
HOLE = slice(2050, 2100)


def arms():
    """The red arm has three times the flux, and the better S/N from pixel 2300 on."""
    error = STAR.error * np.exp((np.arange(MASTAR.size) - 2299.5) / 3000)
    blue = {"wave": STAR.wave[BLUE], "flux": STAR.flux[BLUE], "err": error[BLUE].copy()}
    blue["err"][HOLE] = 0
    return blue, {"wave": STAR.wave[RED], "flux": 3 * STAR.flux[RED], "err": 3 * STAR.error[RED]}


def night(seconds, **more):
    return {"OBJECT": "HD 1", "INSTRUME": "X", "MJD__OBS": 60000.2 + seconds / 86400} | more


def in_extensions(folder):
    files.hdus(
        folder / "a", *(files.table(n, **arm) for n, arm in zip("RB", arms()[::-1], strict=True))
    )


def in_files(folder):
    for seconds, arm in zip((0, 6), arms(), strict=True):
        files.hdus(folder / f"{seconds}.fits", files.table(**arm), **night(seconds))


def in_turn(folder):
    pd.concat(map(pd.DataFrame, arms())).to_csv(folder / "a", index=False)


def by_a_column(folder):
    table = pd.concat(pd.DataFrame(arm | {"arm": n}) for n, arm in zip("br", arms(), strict=True))
    table.sort_values("wave").to_csv(folder / "a", index=False)


def in_images(folder):
    planes = ((f"{n}_{k}", v) for n, arm in zip("BR", arms(), strict=True) for k, v in arm.items())
    files.hdus(folder / "a", *(files.fits.ImageHDU(values, name=name) for name, values in planes))


@pytest.mark.parametrize("write", [in_extensions, in_files, in_turn, by_a_column, in_images])
def test_the_better_arm_gives_each_pixel_and_the_other_fills_its_holes(tmp_path, write):
    write(tmp_path)
    row = read_spectra(tmp_path, resolving_power=POWER).squeeze("spectrum")
    red = np.arange(MASTAR.size) >= 2300
    red[HOLE] = True
    np.testing.assert_array_equal(row.segment, red)
    np.testing.assert_allclose(row.flux, STAR.flux * (1 + 2 * red), 1e-6)


@pytest.mark.parametrize("other", [night(600), night(6, OBJECT="HD 2"), night(6, INSTRUME="Y")])
def test_files_of_another_time_star_or_instrument_stay_apart(tmp_path, other):
    for name, arm, keywords in zip("ab", arms(), (night(0), other), strict=True):
        files.hdus(tmp_path / name, files.table(**arm), **keywords)
    assert list(read_spectra(tmp_path).spectrum_id.values) == ["a", "b"]


def test_quick_repeats_stay_apart(tmp_path):
    for seconds in (0, 6):
        files.hdus(tmp_path / str(seconds), files.table(**arms()[0]), **night(seconds))
    assert read_spectra(tmp_path).sizes["spectrum"] == 2


def test_a_joined_row_names_its_files_and_takes_the_labels_of_either(tmp_path):
    in_files(tmp_path)
    (tmp_path / "t").write_text("file,teff\n6.fits,5000\n")
    row = read_spectra(tmp_path, resolving_power=POWER).squeeze("spectrum")
    assert (row.spectrum_id, row.source, row.known_teff) == ("0.fits+6.fits", "0.fits", 5000)


@given(st.integers(0, 1000))
def test_joining_loses_no_good_pixel_and_mixes_none(seed):
    random = np.random.default_rng(seed)
    ivar = random.uniform(1, 2, (4, 60)) * (random.random((4, 60)) < 0.6)
    parts = [
        Resampled(np.where(row, n + 1.0, np.nan), row.copy(), row.copy())
        for n, row in enumerate(ivar)
    ]
    joined = join_segments(parts)
    good = ivar.any(axis=0)
    np.testing.assert_array_equal(joined.ivar > 0, good)
    origin = joined.flux[good].astype(int) - 1
    np.testing.assert_array_equal(joined.ivar[good], ivar[origin, good])
    assert len(set(zip(origin, joined.segment[good], strict=True))) == len(set(origin))


@pytest.mark.parametrize(
    ("power", "speed"), [(1800, 69.0), (4000, 34.5), (7500, 18.6), (1e5, 18.6)]
)
def test_a_native_lattice_covers_the_spectrum_with_pixels_that_suit_it(power, speed):
    wave = np.arange(6100, 6800, 0.05)
    row = make_spectra(wave, 2 + np.sin(wave), resolving_power=power, native=True).squeeze()
    assert np.log(row.wavelength[1] / row.wavelength[0]) * 299_792 == pytest.approx(speed, 0.01)
    good = row.wavelength.values[row.ivar > 0]
    assert good[[0, -1]] == pytest.approx([6100, 6800], abs=2)
    # Lines are smoothed only where the models, at R = 10,000, are too blunt for them.
    assert (row.lsf_sigma.median() > SHARPEST) == (power < 10_000)
    assert SHARPEST * speed > 299_792 / 10_000 / 2.3548


def test_similar_files_share_a_native_lattice_within_the_models_range(tmp_path):
    for name, (first, last) in {"a": (6100, 6800), "b": (6110, 6790), "c": (14e3, 16e3)}.items():
        wave = np.arange(first, last, 0.2)
        files.text(tmp_path / name, "wave,flux", wave, 2 + np.sin(wave))
    a, b, c = (named_files({name: tmp_path / name}) for name in "abc")
    a, b = (suited_lattice(one, Unstated(resolving_power=7500)) for one in (a, b))
    assert a == b and 5900 < a.wavelength[0] < a.wavelength[-1] < 7000
    infrared = suited_lattice(c, Unstated(resolving_power=22_500), (15_000, 17_000), 30_000)
    assert 15_000 < infrared.wavelength[0] < 15_100 and 16_000 < infrared.wavelength[-1] < 17_000
    assert infrared.pixel_speed < 8.1
