"""The readers on the archives' own files, against values known from outside."""

import numpy as np
import pandas as pd
import pytest
from support.mastar import MASTAR

from starloom import fit, read_spectra
from starloom.schema.catalogue import has_flag

H_ALPHA = 6564.61
"""Vacuum Å; in air it would lie 83 km/s to the blue."""
SODIUM = (5891.58, 5897.56)


def velocity(row, line, reach=4):
    """Of a line's core, from a parabola through its three lowest pixels."""
    start = round(float(MASTAR.position_of(line))) - reach
    flux = row.flux.values[start : start + 2 * reach + 1]
    lowest = int(np.clip(np.nanargmin(flux), 1, flux.size - 2))
    left, middle, right = flux[lowest - 1 : lowest + 2]
    centre = start + lowest + (left - right) / (2 * (left - 2 * middle + right))
    return (centre - MASTAR.position_of(line)) * MASTAR.pixel_speed


def rows(spectra):
    assert set(spectra.read_error.values) == {""}
    return [spectra.isel(spectrum=index) for index in range(spectra.sizes["spectrum"])]


def test_mastar_is_at_rest_in_vacuum(samples):
    spectra = read_spectra(samples / "mastar")
    assert abs(np.median([velocity(row, H_ALPHA) for row in rows(spectra)])) < 10
    assert spectra.star_id.values[2] == "53-1340600"
    assert spectra.known_teff[2] == pytest.approx(8021, abs=1)
    assert spectra.known_alpha[:2].isnull().all()
    assert 0.75 < spectra.lsf_sigma.min() < spectra.lsf_sigma.max() < 1.7


@pytest.mark.parametrize(("folder", "count"), [("lamost", 21), ("lamost-repeats", 72)])
def test_velocities_agree_with_the_pipelines_redshift(samples, folder, count):
    spectra = read_spectra(samples / folder)
    assert len(rows(spectra)) == count
    assert abs((fit(spectra, mcmc=False, jobs=1).rv - spectra.known_rv).median()) < 10


def test_sdss_velocities_are_in_the_pipelines_frame(samples):
    """These are faint M and B stars, good enough to tell air from vacuum: 83 km/s."""
    spectra = read_spectra(samples / "sdss")
    assert len(rows(spectra)) == 4
    found = fit(spectra, mcmc=False, jobs=1)
    has_lines = ~has_flag(found["flags"].values, "no_signal")  # one has an S/N of 2
    assert has_lines.sum() == 3
    assert (abs(found.rv - spectra.known_rv) < 15 + 3 * found.rv_err)[has_lines].all()
    assert not found.rv_valid[~has_lines].any()


def test_early_lamost_errors_match_the_scatter_at_strong_lines_as_elsewhere(samples):
    spectra = read_spectra(sorted((samples / "lamost").glob("spec-*")))
    scatter = np.abs(np.diff(spectra.flux, 6)) * np.sqrt(spectra.ivar.values[:, 3:-3])
    lines = MASTAR.within((4299, 4312), (5170, 5183), (6558, 6571), (8537, 8550))[3:-3]
    assert np.nanmedian(scatter[:, lines]) == pytest.approx(np.nanmedian(scatter), rel=0.25)


def test_positions_group_repeat_visits_as_their_table_does(samples):
    table = pd.read_csv(samples / "lamost-repeats" / "stars.csv")
    spectra = read_spectra([samples / "lamost-repeats" / name for name in table.filename])
    assert list(pd.factorize(spectra.star_id.values)[0]) == list(pd.factorize(table.star_id)[0])


def test_an_oversampled_library_takes_its_labels_and_gains_no_signal(samples):
    from astropy.io import fits

    spectra = read_spectra(samples / "boss-m-dwarfs", resolving_power=2000, air=False)
    found = {row.source.item(): row for row in rows(spectra)}
    row = found["K7_-0.5_Dwarf.fits.gz"]
    assert (len(found), row.known_teff, row.known_feh) == (21, 4050, -0.5)
    assert abs(np.mean([velocity(row, line, 2) for line in SODIUM])) < 25
    for name, row in found.items():
        stored = fits.getdata(samples / "boss-m-dwarfs" / name, 1)
        stated = np.nanmedian(stored["PropErr"][stored["PropErr"] > 0])
        assert row.ivar.where(row.ivar > 0).median() ** -0.5 == pytest.approx(stated, rel=0.2), name
