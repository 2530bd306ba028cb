"""Robust statistics."""

import numpy as np

from starloom.schema import Array

MAD_TO_SIGMA = 1.4826


def scatter(values: Array, axis: int | None = None) -> Array:
    """1.4826 × the median absolute deviation: the standard deviation, for a Gaussian."""
    deviation = np.abs(values - np.median(values, axis, keepdims=True))
    return MAD_TO_SIGMA * np.median(deviation, axis)


def pairs(groups: Array) -> tuple[Array, Array]:
    """The first and the second row of each pair of rows with the same value in ``groups``.

    Each row is paired with the next twenty of its group. That gives every pair in a group of up to
    21 rows, and beyond that a number of pairs that grows only linearly.
    """
    codes = np.unique(groups, return_inverse=True)[1]
    order = np.argsort(codes, kind="stable")
    found = [
        np.stack([order[:-lag], order[lag:]])[:, codes[order[:-lag]] == codes[order[lag:]]]
        for lag in range(1, 21)
    ]
    first, second = np.concatenate(found, axis=1)
    return first, second


def pair_deltas(values: Array, errors: Array, first: Array, second: Array) -> Array:
    """Differences between visits over their combined error (Lazarz et al. 2022, Eq. 14)."""
    return (values[first] - values[second]) / np.hypot(errors[first], errors[second])


def width(deltas: Array) -> float:
    """The robust standard deviation of values whose sign is arbitrary."""
    return float(MAD_TO_SIGMA * np.median(np.abs(deltas)))
