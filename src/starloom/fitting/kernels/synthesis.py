"""Kernels that make a model spectrum: from coefficients to flux, shifted and broadened."""

import numpy as np

from starloom.fitting.kernels.jit import kernel
from starloom.schema import Array
from starloom.spectral.lsf import LIMB_DARKENING

ROTATION_VARIANCE = (15 - 7 * LIMB_DARKENING) / (60 - 20 * LIMB_DARKENING)
"""The variance of the rotation profile, over (v sin i)²."""
BLOCK = 64
"""Lattice pixels that are made together, from one pair of the cube's planes."""
GROUP = 4
"""Components that are added in one pass over a block."""
TAPS = 6
"""Pixels on each side that a sub-pixel shift draws on."""
_LINES = 5
"""Spectra that are made in one pass: a model, and its slope with each label."""


@kernel
def choose_planes(
    variance: Array, pattern: Array, broadening: float, planes: Array
) -> tuple[Array, Array, int, int]:
    """Where line widths of √(variance + broadening × pattern) lie among the cube's ``planes``.

    Returns the plane below each block, each pixel's fraction of the way to the next plane, and the
    first plane that is needed and the one after the last.
    """
    below, fraction = np.empty(len(variance) // BLOCK, np.int64), np.empty_like(variance)
    least, most, extra = np.float32(planes[0]), np.float32(planes[-1]), np.float32(broadening)
    for i in range(len(variance)):
        fraction[i] = np.sqrt(abs(variance[i] + extra * pattern[i]))
    first, stop = len(planes), 0
    for block in range(len(below)):
        widths, total, plane = fraction[block * BLOCK :], np.float32(0), 0
        for i in range(BLOCK):
            total += widths[i]
        while plane < len(planes) - 2 and total / BLOCK > planes[plane + 1]:
            plane += 1
        below[block], first, stop = plane, min(first, plane), max(stop, plane + 2)
        base, scale = np.float32(planes[plane]), np.float32(1 / (planes[plane + 1] - planes[plane]))
        for i in range(BLOCK):
            widths[i] = (min(max(widths[i], least), most) - base) * scale
    return below, fraction, first, stop


@kernel
def expand(
    out: Array,
    targets: Array,
    coefficients: Array,
    steps: Array,
    unit: Array,
    below: Array,
    fraction: Array,
    offset: int,
) -> None:
    """Add coefficients · vectors to the lines ``targets`` of ``out``, at each pixel's own width.

    The vectors are int16 ``steps``, (plane, block, component × BLOCK), times their ``unit``,
    (plane, component). Block 0 of ``out`` is their block ``offset``. All loops over pixels have a
    fixed length and fixed strides, without which the compiler would not vectorise them.
    """
    rank, zero = unit.shape[1], np.float32(0)
    mix, growth = np.empty((_LINES, rank), np.float32), np.empty(rank, np.float32)
    total = np.empty(_LINES * BLOCK, np.float32)
    for top in range(0, len(targets), _LINES):
        lines, plane = min(_LINES, len(targets) - top), -1
        for block in range(max(-offset, 0), min(len(below), steps.shape[1] - offset)):
            if below[block] != plane:
                plane = below[block]
                for k in range(rank):
                    growth[k] = unit[plane + 1, k] / unit[plane, k]
                    for line in range(_LINES):
                        given = line < lines and k < coefficients.shape[1]
                        mix[line, k] = coefficients[top + line, k] * unit[plane, k] if given else 0
            lower, upper = steps[plane, block + offset], steps[plane + 1, block + offset]
            share = fraction[block * BLOCK :]
            for i in range(_LINES * BLOCK):
                total[i] = 0
            for group in range(0, rank, GROUP):
                start = np.uint64(group * BLOCK)
                for i in range(BLOCK):
                    a = b = c = d = e = zero
                    for member in range(GROUP):
                        n, at = np.uint64(group + member), start + np.uint64(member * BLOCK + i)
                        low = np.float32(lower[at])
                        value = low + share[i] * (growth[n] * np.float32(upper[at]) - low)
                        a += value * mix[0, n]
                        b += value * mix[1, n]
                        c += value * mix[2, n]
                        d += value * mix[3, n]
                        e += value * mix[4, n]
                    total[i] += a
                    total[BLOCK + i] += b
                    total[2 * BLOCK + i] += c
                    total[3 * BLOCK + i] += d
                    total[4 * BLOCK + i] += e
            for line in range(lines):
                target, source = out[targets[top + line], block * BLOCK :], total[line * BLOCK :]
                for i in range(BLOCK):
                    target[i] += source[i]


@kernel
def finish(spectra: Array, lines: Array, start: int, stop: int) -> None:
    """Turn the slopes of ln flux into those of the flux, which is the first of these ``lines``.

    Columns outside ``start`` to ``stop`` lie off the lattice, and get the nearest one's value.
    """
    flux = spectra[0]
    for line in lines:
        values = spectra[line]
        for i in range(len(flux) if line else 0):
            values[i] *= flux[i]
        for i in range(start):
            values[i] = values[start]
        for i in range(stop, len(flux)):
            values[i] = values[stop - 1]


@kernel
def doppler_taps(offset: float, vsini: float, reach: int) -> Array:
    """Weights that sample a spectrum ``offset`` pixels, from 0 to 1, past pixel ``reach`` − 1.

    Each part of a disc that rotates at ``vsini``, in pixels, is sampled by a windowed sinc. The
    parts are the nodes of a Gauss–Chebyshev sum over the rotation profile (Gray 2005, Eq. 18.14).
    """
    taps = np.zeros(2 * reach, np.float32)
    parts = 1 if vsini == 0 else 3 * (reach - TAPS) + 6
    for part in range(parts):
        angle = np.pi * (part + 1) / (parts + 1)
        chord = np.sin(angle)
        weight = chord**2 * (2 * (1 - LIMB_DARKENING) + np.pi / 2 * LIMB_DARKENING * chord)
        centre = reach - 1 + offset + vsini * np.cos(angle)
        for tap in range(max(int(centre) + 1 - TAPS, 0), min(int(centre) + 1 + TAPS, len(taps))):
            x = tap - centre
            taps[tap] += (
                weight * np.sinc(x) * np.exp(6 * (np.sqrt(max(1 - (x / TAPS) ** 2, 0)) - 1))
            )
    return taps / taps.sum()


@kernel
def shifted(
    out: Array, column: int, size: int, spectra: Array, lines: Array, start: float, vsini: float
) -> None:
    """Sample these ``lines`` of ``spectra`` from the place ``start`` on, into those of ``out``.

    ``size`` columns are written, from ``column`` on. The spectra rotate at ``vsini``, in pixels,
    and must reach that far and ``TAPS`` more past each end.
    """
    reach = TAPS + 2 * int(np.ceil(vsini / 2))
    taps, first = doppler_taps(start % 1, vsini, reach), int(start) + 1 - reach
    for line in lines:
        target = out[line, column : column + size]
        for t in range(0, len(taps), 4):
            a, b, c, d = taps[t], taps[t + 1], taps[t + 2], taps[t + 3]
            source = spectra[line, first + t :]
            for i in range(len(target)):
                more = a * source[i] + b * source[i + 1] + c * source[i + 2] + d * source[i + 3]
                target[i] = target[i] + more if t else more


@kernel
def line_derivatives(flux: Array, pattern: Array, by_shift: Array, by_variance: Array) -> None:
    """How flux changes with a shift, and with line variance added in proportion to ``pattern``."""
    f = np.float32
    by_shift[:], by_variance[:] = 0, 0
    slope, curve, gain = by_shift[3:], by_variance[3:], pattern[3:]
    for i in range(len(flux) - 6):
        slope[i] = (
            f(3 / 4) * (flux[i + 2] - flux[i + 4])
            - f(3 / 20) * (flux[i + 1] - flux[i + 5])
            + f(1 / 60) * (flux[i] - flux[i + 6])
        )
    for i in range(len(flux) - 6):
        curve[i] = gain[i] * (
            f(3 / 4) * (flux[i + 2] + flux[i + 4])
            - f(3 / 40) * (flux[i + 1] + flux[i + 5])
            + f(1 / 180) * (flux[i] + flux[i + 6])
            - f(49 / 36) * flux[i + 3]
        )
