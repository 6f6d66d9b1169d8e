"""A curve's level and its noise at each line. Spikes must not move either, so both use medians."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from batchlens.common.arrays import Array

RECENT = 5  # Lines in a running median.
_LEVEL_LINES = 16
_BLOCK, _BLOCKS = 64, 5  # The noise is measured in blocks, and is the median of a few neighbours.
_SD_PER_MAD = 1.4826
_CLIP = 2.5  # Standard deviations.
_SD_PER_CLIPPED = 1.012


class Band(NamedTuple):
    """Where each line was expected, from the lines before it."""

    level: Array
    noise: Array
    """The standard deviation of the lines about their levels."""
    smooth: Array
    """The running median, centred on each line."""


def band_of(values: Array) -> Band:
    """The values must be finite."""
    padded = np.pad(values, (RECENT, RECENT // 2), mode="edge")
    medians = medians_of_five(padded)
    recent = medians[: len(values)]
    smooth = medians[RECENT // 2 + 1 :]
    # A long mean is steadier, but it lags behind a fall or a spike. So it stays near the median.
    slack = scatter(values - recent).spread
    level = trailing_means(recent, _LEVEL_LINES)
    np.minimum(level, recent + slack, out=level)
    np.maximum(level, recent - slack, out=level)
    del slack
    return Band(level, scatter(values - level).spread, smooth)


def trailing_means(values: Array, count: int) -> Array:
    """Return the mean of the values that end at each. `count` is a power of two."""
    sums = np.pad(values, (count - 1, 0), mode="edge")
    width = 1
    while width < count:
        sums = sums[width:] + sums[:-width]
        width *= 2
    sums /= count
    return sums


class Scatter(NamedTuple):
    centre: Array
    spread: Array


def scatter(values: Array, block: int = _BLOCK) -> Scatter:
    """Return, for each value, the median and a robust standard deviation of those around it."""
    size = block if len(values) >= 3 * block else len(values)
    whole = len(values) // size * size
    rows = np.sort(values[:whole].reshape(-1, size), axis=1)
    centres = rows[:, size // 2].copy()
    rough = (rows[:, 3 * size // 4] - rows[:, size // 4]) * (_SD_PER_MAD / 2)
    rows -= centres[:, None]
    limit = _CLIP * rough[:, None]
    np.clip(rows, -limit, limit, out=rows)
    spreads = np.sqrt(np.einsum("ij,ij->i", rows, rows) / size) * _SD_PER_CLIPPED
    counts = np.full(len(rows), size)
    counts[-1] += len(values) - whole
    return Scatter(np.repeat(_settled(centres), counts), np.repeat(_settled(spreads), counts))


def _settled(by_block: Array) -> Array:
    if len(by_block) <= _BLOCKS:
        return np.full_like(by_block, np.median(by_block))
    medians = np.median(sliding_window_view(by_block, _BLOCKS), axis=1)
    return np.pad(medians, _BLOCKS // 2, mode="edge")


def medians_of_five(values: Array) -> Array:
    """Return the median of every five values in a row. This is much quicker than sorting."""
    lower = np.minimum(values[:-1], values[1:])
    higher = np.maximum(values[:-1], values[1:])
    # Of four values, the least and the greatest cannot be the median of five.
    one = np.maximum(lower[:-3], lower[2:-1])
    other = np.minimum(higher[:-3], higher[2:-1])
    del lower, higher
    upper = np.maximum(one, other)
    np.minimum(upper, values[4:], out=upper)
    np.minimum(one, other, out=one)
    return np.maximum(one, upper, out=one)
