"""Which part of a blend each sample comes from."""

from abc import ABC, abstractmethod
from bisect import bisect_right, insort
from collections.abc import Sequence
from pathlib import Path
from threading import RLock

import numpy as np

from batchlens.common.arrays import Array, Ints, groups, ints, joined, pieces
from batchlens.common.progress import report
from batchlens.errors import Damage
from batchlens.order.greedy import Choices, Greedy
from batchlens.order.trainer_maps import npy_column

_BLOCK = 4096
_STEPS_BETWEEN_REPORTS = 2**18
_KNOWN_COUNTS = 2**21  # Kept in memory, over all the samples at which the counts are known.
_FIRST_SAMPLES = 2**14  # A part of weight 0 is chosen at most once, and most often among these.


class BlendIndex(ABC):
    @abstractmethod
    def at(self, samples: Ints) -> tuple[Ints, Ints]:
        """Return the part chosen for each sample, and how often that part was chosen before."""

    @abstractmethod
    def counts_before(self, sample: int) -> Ints:
        """Return how often each part is chosen below a sample."""

    @abstractmethod
    def samples_choosing(self, part: int, items: Ints, below: int) -> Ints:
        """Return the samples below a bound for which `at` gives this part and these items."""


class StoredBlendIndex(BlendIndex):
    """The choices as the trainer saved them."""

    def __init__(self, parts: Path, items: Path, count: int, length: int) -> None:
        self._parts = npy_column(parts)
        self._items = npy_column(items)
        self._count = count
        self._damage = Damage(
            "stale-index-map", f"{parts} does not fit its blend: give --recompute to ignore it"
        )
        if not self._parts.length == self._items.length == length:
            raise self._damage

    def at(self, samples: Ints) -> tuple[Ints, Ints]:
        parts = self._parts.take(samples)
        items = self._items.take(samples)
        if ((parts < 0) | (parts >= self._count) | (items < 0)).any():
            raise self._damage
        return parts, items

    def counts_before(self, sample: int) -> Ints:
        counts = np.zeros(self._count, np.int64)
        while sample and not counts.all():  # Back to each part's latest sample.
            report("Reading the blend", 0, 0)
            first = max(0, sample - _STEPS_BETWEEN_REPORTS)
            parts, items = self.at(np.arange(first, sample))
            np.maximum.at(counts, parts, items + 1)
            sample = first
        return counts

    def samples_choosing(self, part: int, items: Ints, below: int) -> Ints:
        samples = self._items.places_of(items, "Tracing samples through the blend")
        return ints(samples[(self._parts.take(samples) == part) & (samples < below)])


class GreedyBlendIndex(BlendIndex):
    """The choices, computed on demand in a time that does not depend on the sample."""

    def __init__(self, shares: Sequence[float], fused: bool = False) -> None:
        self._greedy = Greedy(shares, fused)
        self._parts = len(shares)
        self._counts: dict[int, Array] = {0: np.zeros(len(shares))}
        """By sample, oldest first."""
        self._known = [0]
        """Those samples, ascending."""
        # The counts settle within about one period of the rarest part.
        self._lead = int(1 / max(min(filter(None, shares)), 2.0**-60)) + 16 * len(shares)
        self._lock = RLock()

    def at(self, samples: Ints) -> tuple[Ints, Ints]:
        if self._parts == 1:
            return np.zeros_like(samples), samples
        parts = np.empty_like(samples)
        items = np.empty_like(samples)
        for _, places in groups(samples // _BLOCK):
            first = int(samples[places].min())
            last = int(samples[places].max())
            chosen = self._choices(first, last + 1)
            within = samples[places] - first
            parts[places], items[places] = chosen.parts[within], chosen.items[within]
        return parts, items

    def counts_before(self, sample: int) -> Ints:
        if self._parts == 1:
            return ints([sample])
        return ints(self._seek(sample))

    def samples_choosing(self, part: int, items: Ints, below: int) -> Ints:
        if self._parts == 1:
            return items[items < below]
        share = float(self._greedy.shares[part])
        slack = self._greedy.slack(below)
        wanted = np.unique(items)
        found = []
        sample = 0
        while len(wanted) and (share or not wanted[0]):
            # A part is not chosen while it is ahead of its share.
            earliest = min(below, (int(wanted[0]) - slack) / share - 1) if wanted[0] else 0
            sample = max(sample, int(earliest))
            if sample >= below:
                break
            report("Tracing samples through the blend", sample, below)
            # Go far enough to take the items nearby too.
            periods = 2 + np.searchsorted(wanted, wanted[0] + share * _BLOCK)
            stop = min(below, sample + int(min(periods / max(share, 1e-9), _STEPS_BETWEEN_REPORTS)))
            chosen = self._choices(sample, stop)
            own = np.flatnonzero(chosen.parts == part)
            passed = np.searchsorted(wanted, chosen.items[own[-1]], "right") if len(own) else 0
            found.append(sample + own[np.isin(chosen.items[own], wanted[:passed])])
            wanted, sample = wanted[passed:], stop
        return joined(found)

    def _choices(self, first: int, stop: int) -> Choices:
        counts = self._seek(first)
        self._greedy.expect(stop - first)
        chosen = self._greedy.choose(counts, first, stop - first)
        self._remember(stop, counts)
        return chosen

    def _seek(self, sample: int) -> Array:
        """Return the counts before a sample."""
        if sample > _FIRST_SAMPLES > self._known[-1] and not self._greedy.shares.all():
            self._seek(_FIRST_SAMPLES)
        with self._lock:
            start = self._known[bisect_right(self._known, sample) - 1]
            counts = self._counts[start].copy()
            lead = self._lead
        self._greedy.expect(min(sample - start, 2 * lead))
        while sample - start > 2 * lead:
            or_missing = self._greedy.settle(sample - lead, sample, counts)
            if or_missing:
                start, counts = or_missing
                self._remember(start, counts)
                break
            lead *= 4
            self._greedy.expect(min(sample - start, lead))
        for piece in pieces(range(start, sample), _STEPS_BETWEEN_REPORTS):
            if len(piece) > _BLOCK:
                report("Blending the corpora", piece.start - start, sample - start)
            self._greedy.choose(counts, piece.start, len(piece))
            self._remember(piece.stop, counts)
        return counts

    def _remember(self, sample: int, counts: Array) -> None:
        with self._lock:
            if sample not in self._counts:
                self._counts[sample] = counts.copy()
                insort(self._known, sample)
            if len(self._known) > min(_BLOCK, max(8, _KNOWN_COUNTS // self._parts)):
                oldest = next(filter(None, self._counts))
                del self._counts[oldest]
                self._known.remove(oldest)
