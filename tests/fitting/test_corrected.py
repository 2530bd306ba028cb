"""The corrected fit's last step, which is taken without a model."""

import numpy as np
from support.synthetic import real_looking

import starloom
from starloom.fitting import corrected


def test_the_linear_last_step_ends_where_a_long_descent_does(monkeypatch):
    stars = [[teff, logg, -0.3, 0.1] for teff in (4500, 5200, 6100) for logg in (2.5, 4.3)]
    spectra = real_looking(stars)
    short = starloom.fit(spectra)
    monkeypatch.setattr(corrected, "_SETTLED", 0.01)
    long = starloom.fit(spectra)

    def gaps(prefix):
        names = "teff", "logg", "feh"
        return np.abs([(short[prefix + n] - long[prefix + n]) / long[f"{n}_err"] for n in names])

    assert gaps("").max() < 0.1
    assert gaps("").mean() < 0.5 * gaps("model_").mean()
