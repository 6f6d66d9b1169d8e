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
    spread = (ordered[-anchor] - ordered[-shoulder]) / math.log(max(2, shoulder / anchor))
    is_raised = values - ordered[count // 2] >= margin
    raised = values[is_raised]
    as_high = np.maximum(count - ordered.searchsorted(raised), anchor)
    beyond = np.maximum(raised - ordered[-anchor], 0) / max(spread, margin / 4)
    rarity = np.zeros(len(values))
    # The tails of real text are heavy, so distance counts for less and less.
    rarity[is_raised] = np.log(count / as_high) + 2 * np.log1p(beyond / 2)
    return rarity
