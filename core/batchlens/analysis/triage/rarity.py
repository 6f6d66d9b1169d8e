"""From measures to ranks, so that no threshold depends on the corpus or the tokenizer."""

import math

import numpy as np

from batchlens.common.arrays import Array

ANCHOR = 8
"""Ranks are counted down to this one. Beyond it they are too noisy, and distance decides."""
_SHOULDER = 0.1  # The share of windows whose spread sets the scale of that distance.


def rarities(values: Array, reference: Array, margin: float) -> Array:
    """Return, for each value, about log N if one in N of the reference is as high."""
    ordered = np.sort(reference)
    count = len(reference)
    anchor = max(1, min(ANCHOR, count // 16))
    shoulder = min(count, max(2 * anchor, int(count * _SHOULDER)))
    as_high = np.maximum(count - ordered.searchsorted(values), anchor)
    spread = (ordered[-anchor] - ordered[-shoulder]) / math.log(max(2, shoulder / anchor))
    beyond = np.maximum(values - ordered[-anchor], 0) / max(spread, margin / 4)
    # The tails of real text are heavy, so distance counts for less and less.
    rarity = np.log(count / as_high) + 2 * np.log1p(beyond / 2)
    return np.where(values - ordered[count // 2] >= margin, rarity, 0)
