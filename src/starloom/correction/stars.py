"""How the models miss each calibrator."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields

import numpy as np

from starloom.correction.selection import Calibrator
from starloom.fitting.corrected import Corrected
from starloom.fitting.correction import Correction
from starloom.fitting.fitter import NO_FIT, Fitter
from starloom.fitting.kernels.synthesis import TAPS, shifted
from starloom.fitting.method import Outcome
from starloom.fitting.parameters import SHIFT, STELLAR
from starloom.grid.interpolation import to_points
from starloom.schema import Array

_LARGEST_RESIDUAL = 0.7


@dataclass(frozen=True)
class Stars:
    """Arrays with the stars along their first axis. Pixels are in each star's rest frame."""

    labels: Array
    residual: Array
    """ln(data / model) at the labels, without its continuum; NaN where there are no data."""
    slopes: Array
    """(star, entry, pixel): how the model changes with each label, a shift, and any elements."""
    sigma: Array
    """The stated line width in pixels; NaN where there are no data."""

    def __getitem__(self, chosen: Array) -> "Stars":
        return Stars(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def __len__(self) -> int:
        return len(self.labels)


def fits_of(
    calibrators: Iterable[Calibrator], fitter: Fitter, correction: Correction
) -> Iterator[Outcome | None]:
    """Each star's fit with this one correction; None where there is none."""
    method = Corrected(fitter.zones, correction, fitter.settings)
    for calibrator in calibrators:
        try:
            outcome = method.solve(calibrator.spectrum)
        except NO_FIT:
            outcome = None
        yield outcome


def compare(outcome: Outcome, labels: Array, usual: bool = False) -> Stars:
    """One star, without the first axis, against the model at these labels and its own velocity.

    The model has the star's fitted abundances, or else the ``usual`` ones.
    """
    lines, state = outcome.lines.plain, outcome.best.state.copy()
    observation, used = lines.observation, lines.used
    state[STELLAR] = to_points(labels)
    # Stray light would stand in for the models' errors, which are what is to be learnt.
    state[outcome.model.layout.names.index("stray_light")] = 0
    elements = outcome.model.layout.elements
    state[elements] *= not usual
    linearised = outcome.model(state)[np.r_[: 1 + SHIFT + 1, 1 + elements]]
    misfit, *slopes = lines.unweighted(lines.residuals(state, linearised))[:, used]
    model = (misfit + lines.data[used]).clip(1e-3)
    ratio = np.log((lines.data[used] / model).clip(1e-3)).clip(
        -_LARGEST_RESIDUAL, _LARGEST_RESIDUAL
    )

    size, margin = observation.lattice.size, int(abs(state[SHIFT])) + 2 * TAPS
    planes = [ratio, np.ones_like(model), observation.sigma[used], *(slopes / model)]
    observed = np.zeros((len(planes), size + 2 * margin), np.float32)
    observed[:, margin + observation.pixels[used]] = planes
    at_rest = np.empty((len(planes), size), np.float32)
    shifted(at_rest, 0, size, observed, np.arange(len(planes)), margin + state[SHIFT], 0.0)
    residual, cover, sigma = at_rest[:3]
    residual[np.abs(cover - 1) > 0.02] = sigma[np.abs(cover - 1) > 0.02] = np.nan
    return Stars(labels, residual, at_rest[3:], sigma)


def gathered(comparisons: list[Stars]) -> Stars:
    """The results of ``compare`` for one star or more."""
    return Stars(*(np.array([getattr(one, f.name) for one in comparisons]) for f in fields(Stars)))
