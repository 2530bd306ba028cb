import numpy as np
import pytest
from support.catalogue_rows import catalogue_dataset

from starloom.catalogue.spectral_types import spectral_types
from starloom.catalogue.terminal import short_table, with_error
from starloom.schema.catalogue import FLAG_BITS, FLAGS


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (5772.4, 63.0, "5770 ± 60"),
        (5772.4, 24.2, "5772 ± 24"),
        (4.438, 0.123, "4.44 ± 0.12"),
        (-0.001, 0.051, "0.00 ± 0.05"),
        (21_340.0, 1480.0, "21300 ± 1500"),
        (2.5, 0.0, "2.5"),
        (2.5, np.nan, "2.5"),
    ],
)
def test_values_are_rounded_to_their_errors(value, error, text):
    assert with_error(value, error) == text


def test_the_table_brackets_what_is_not_valid_and_says_why():
    catalogue = catalogue_dataset(
        2,
        spectrum_id=["sun\x1b[2J", "broken"],
        teff=[5777, np.nan],
        teff_err=30.0,
        teff_err_sys=40.0,
        valid=[True, False],
        av_valid=False,
        av_err=0.1,
        flags=[FLAG_BITS["av_uncalibrated"], FLAG_BITS["unreadable"]],
        reason=["", "the file is truncated"],
    )
    teff = catalogue["teff"].where(catalogue["valid"]).values
    types = spectral_types(teff, catalogue["logg"].values)
    text = short_table(catalogue.assign(spectral_type=("spectrum", types)))
    sun = text.splitlines()[1]
    assert "5780 ± 50" in sun and "(0.00 ± 0.10)" in sun and sun.endswith("G2V")
    assert FLAGS["av_uncalibrated"].meaning in text and "the file is truncated" in text
    assert "\x1b" not in text
