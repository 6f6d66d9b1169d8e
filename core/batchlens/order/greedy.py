"""The blend's rule: each sample goes to the part that is furthest behind its share.

`counts` holds how often each part was chosen, as whole numbers in floats. docs/blends.md explains
how `settle` finds the counts at any sample without the samples before it.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from batchlens.common.arrays import Array, Bools, Ints
from batchlens.common.progress import report
from batchlens.order import compiled

_ROUNDING = 2.0**-50  # Bounds the error of a deficit, for each sample drawn.
_MOST_STEPS_AT_ONCE = 2**14


class Choices(NamedTuple):
    parts: Ints
    items: Ints
    """How often that part was chosen before."""
    deficits: Array
    """How far behind its share that part was."""


class Greedy:
    def __init__(self, shares: Sequence[float], fused: bool) -> None:
        self.shares = np.array(shares, np.float64)
        self._fused = fused
        self._kernels: Any = None
        self._plain_seconds = 0.0

    def expect(self, steps: int) -> None:
        """Load the kernels if the work so far, and these steps, are worth it."""
        self._plain_seconds += steps * (4e-6 + 1e-9 * len(self.shares))
        self._kernels = self._kernels or compiled.kernels(self._plain_seconds)

    def slack(self, sample: int) -> float:
        """Return how far ahead of its share a part can be, and still be chosen by this sample."""
        # The winner's deficit is at least the mean, which is 0 but for rounding.
        return sample * (abs(1 - math.fsum(self.shares)) / len(self.shares) + _ROUNDING) + 1e-9

    def choose(self, counts: Array, first: int, count: int) -> Choices:
        """Choose the parts of `count` samples from `first` on. This advances `counts`."""
        chosen = Choices(np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count))
        if self._kernels:
            self._kernels.blend(self.shares, counts, first, self._fused, *chosen)
            return chosen
        for i in range(count):
            deficits = self._deficits(counts, first + i)
            chosen.parts[i] = part = int(deficits.argmax())
            chosen.items[i], chosen.deficits[i] = counts[part], deficits[part]
            counts[part] += 1
        return chosen

    def settle(self, start: int, stop: int, at_least: Array) -> tuple[int, Array] | None:
        """Return a sample up to `stop` with its true counts, or None if that takes longer.

        `at_least` are the counts of any sample before `start`.
        """
        bound = np.floor(self.shares * start + self.slack(start)) + 1
        sample = start
        for _ in range(int(bound.sum()) - start):
            # The true counts lie below the bound in some part: a hole.
            holes, steps = bound > at_least, 1
            while np.count_nonzero(holes) > 1:
                if sample == stop:
                    return None
                report("Finding the place in the blend", sample - start, stop - start)
                steps = min(2 * steps, _MOST_STEPS_AT_ONCE, stop - sample)
                before = bound.copy()
                self._follow(holes, before, sample, self.choose(bound, sample, steps))
                sample += steps
            bound[holes] -= 1
        return sample, bound

    def _follow(self, holes: Bools, counts: Array, first: int, chosen: Choices) -> None:
        """Move the holes along with these choices. This advances `counts`."""
        if self._kernels:
            self._kernels.follow_holes(
                self.shares, counts, first, self._fused, chosen.parts, chosen.deficits, holes
            )
            return
        numbers = np.arange(len(holes))
        for i, (part, won) in enumerate(zip(chosen.parts, chosen.deficits, strict=True)):
            lowered = self._deficits(counts - 1, first + i, near=won)
            moving = holes & ((lowered > won) | ((lowered == won) & (numbers <= part)))
            holes &= ~moving
            holes[part] |= moving.any()
            counts[part] += 1

    def _deficits(self, counts: Array, sample: int, near: float | None = None) -> Array:
        """Return the deficits: exact near the given value, or else near the largest."""
        drawn = max(sample, 1)
        deficits: Array = self.shares * float(drawn) - counts
        if self._fused:  # That moves a deficit by a rounding or two.
            distances = np.abs(deficits - (deficits.max() if near is None else near))
            for part in (distances <= drawn * _ROUNDING).nonzero()[0].tolist():
                # Python divides whole numbers with one rounding, as a fused operation does.
                above, below = float(self.shares[part]).as_integer_ratio()
                deficits[part] = (above * drawn - int(counts[part]) * below) / below
        return deficits
