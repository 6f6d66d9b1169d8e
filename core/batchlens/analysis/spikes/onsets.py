"""Where a rise began, which may be long before it was high enough for an alarm."""

import numpy as np

from batchlens.common.arrays import Array

_LEAD = 20  # Lines before an alarm that are looked at.
_RAISED, _WORTH = 1.5, 1.0  # Standard deviations: for each line of a lead-in, and once for it all.
_GRADIENT_MULTIPLE = 2.5


def lead_in(rises: Array) -> int:
    """Return how many of the last lines were high already. They are in standard deviations."""
    gains = np.cumsum(rises[::-1][:_LEAD] - _RAISED)
    if not len(gains) or gains.max() < _WORTH:
        return 0
    return int(gains.argmax()) + 1


def gradient_lead_in(norms: Array) -> int:
    """Return how many of the last norms were high. They often rise before the loss does."""
    stated = np.sort(norms[np.isfinite(norms) & (norms > 0)])
    if not len(stated):
        return 0
    calm = stated[len(stated) // 2 if len(stated) >= 16 else 0]
    is_high = norms[::-1][:_LEAD] > _GRADIENT_MULTIPLE * calm
    return int(np.append(is_high, False).argmin())


def bend(values: Array, earliest: int, latest: int) -> int:
    """Return the place from which a step or a ramp, added to a straight line, fits best."""
    count = len(values)
    x = np.arange(count) - (count - 1) / 2
    left = values - values.mean(dtype=np.float64)
    left -= x * (x @ left) / (x @ x)
    lengths = np.arange(count, 0, -1, dtype=np.float64)
    # A ramp is a sum of steps, so each of its dot products is a running sum of the steps' own.
    with_values, with_ones, with_x = _from_the_end(left), lengths, _from_the_end(x)
    fits = []
    for squares in (lengths, _from_the_end(lengths**2)):
        own = squares - with_ones**2 / count - with_x**2 / (x @ x)
        fits.append(with_values / np.sqrt(np.maximum(own, 1e-6)))
        with_values, with_ones, with_x = map(_from_the_end, (with_values, with_ones, with_x))
    return earliest + int(np.maximum(*fits)[earliest : latest + 1].argmax())


def _from_the_end(values: Array) -> Array:
    return np.cumsum(values[::-1])[::-1]
