"""A training set: one spectrum a star, at rest, dereddened and at one resolution."""

from dataclasses import dataclass, fields, replace

import numpy as np

from starloom.schema import Array


@dataclass(frozen=True)
class TrainingStars:
    star_id: Array
    points: Array
    """(star, label), as ``Domain.points`` gives them."""
    judged_points: Array
    """The labels at which a held-out star is predicted; see ``selection.with_labels``."""
    outside: Array
    """Label steps outside the model's range; only the GP borrows stars with more than 0."""
    flux: Array
    """(star, pixel), with straight lines across masked pixels."""
    good: Array
    """(star, pixel): which were measured."""

    def __len__(self) -> int:
        return len(self.star_id)

    def __getitem__(self, rows: Array) -> "TrainingStars":
        return TrainingStars(*(getattr(self, field.name)[rows] for field in fields(self)))

    def at(self, pixels: Array) -> "TrainingStars":
        """The same stars at some of their pixels."""
        return replace(self, flux=self.flux[:, pixels], good=self.good[:, pixels])

    @property
    def inside(self) -> Array:
        """(star,): which lie within the model's range."""
        return self.outside == 0

    def residuals(self, predicted: Array) -> Array:
        """Observed / predicted − 1, both with the same mean; NaN where nothing was measured."""
        scale = (predicted * self.good).sum(axis=1) / (self.flux * self.good).sum(axis=1)
        predicted = np.maximum(predicted, 1e-3 * predicted.mean(axis=1, keepdims=True))
        return np.where(self.good, self.flux * scale[:, None] / predicted - 1, np.nan)


def normalised(flux: Array) -> Array:
    """To a mean of 1: the SSF paper's sum of fluxes (§2), up to a constant."""
    return flux / flux.mean(axis=-1, keepdims=True)


def folds_of(count: int, folds: int) -> list[tuple[Array, Array]]:
    """Training and test rows of each fold."""
    from sklearn.model_selection import KFold

    return list(KFold(min(folds, count), shuffle=True, random_state=0).split(np.arange(count)))
