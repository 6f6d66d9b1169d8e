"""Which part of a blend each sample comes from."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from threading import RLock

import numpy as np

from batchlens.cache.entry import Cached
from batchlens.common.arrays import Array, Ints, groups, ints, joined
from batchlens.common.progress import report
from batchlens.errors import Damage, DataError
from batchlens.order import compiled
from batchlens.order.trainer_maps import npy_column

_WORTH_SAVING = 32  # New checkpoints.


class BlendIndex(ABC):
    @abstractmethod
    def at(self, samples: Ints) -> tuple[Ints, Ints]:
        """The part chosen for each sample, and how often that part was chosen before."""

    @abstractmethod
    def samples_choosing(self, part: int, items: Ints, below: int) -> Ints:
        """The inverse of `at`, among the samples below a bound."""


class StoredBlendIndex(BlendIndex):
    """As the trainer saved them."""

    def __init__(self, parts: Path, items: Path, count: int, length: int) -> None:
        self._parts, self._items, self._count = npy_column(parts), npy_column(items), count
        self._damage = Damage(
            "stale-index-map", f"{parts} does not fit its blend: give --recompute to ignore it"
        )
        if not self._parts.length == self._items.length == length:
            raise self._damage

    def at(self, samples: Ints) -> tuple[Ints, Ints]:
        parts, items = self._parts.take(samples), self._items.take(samples)
        if ((parts < 0) | (parts >= self._count) | (items < 0)).any():
            raise self._damage
        return parts, items

    def samples_choosing(self, part: int, items: Ints, below: int) -> Ints:
        samples = self._items.places_of(items, "Tracing samples through the blend")
        return ints(samples[(self._parts.take(samples) == part) & (samples < below)])


class GreedyBlendIndex(BlendIndex):
    """Each sample goes to the part that is furthest behind its share.

    That is sequential, so it is computed only as far as it is asked for. The counts are kept at
    checkpoints, from which any block is quickly computed again.
    """

    def __init__(self, shares: Sequence[float], fused: bool = False) -> None:
        self._fused = fused
        self._shares = np.array(shares, dtype=np.float64)
        self._block = max(4096, 8 * len(shares))
        self._entry = Cached(
            ("blend", fused, self._block, [float(share).hex() for share in shares]),
            f"blend of {len(shares):,} corpora",
            {"counts": np.dtype("<i8")},
        )
        self._checkpoints: Array = np.zeros((1, len(shares)), np.int64)
        self._looked_in_cache = False
        self._recent: tuple[int, Ints, Ints] = (-1, ints(), ints())
        self._plain_seconds = 0.0
        self._lock = RLock()

    def at(self, samples: Ints) -> tuple[Ints, Ints]:
        if len(self._shares) == 1:
            return np.zeros_like(samples), samples
        parts, items = np.empty_like(samples), np.empty_like(samples)
        blocks, within = np.divmod(samples, self._block)
        with self._lock:
            self._reach(int(blocks.max(initial=0)))
            for block, places in groups(blocks):
                chosen, counted = self._begin_block(block, int(within[places].max()) + 1)
                parts[places], items[places] = chosen[within[places]], counted[within[places]]
        return parts, items

    def samples_choosing(self, part: int, items: Ints, below: int) -> Ints:
        if len(self._shares) == 1 or not len(items) or below < 1:
            return items[items < below]
        # No part falls behind its share by as many samples as there are parts.
        latest = (int(items.max()) + 2 + len(self._shares)) / max(self._shares[part], 1e-18)
        last_block = (min(below, int(latest) + 2) - 1) // self._block
        found = []
        with self._lock:
            self._reach(last_block)
            counts = self._checkpoints[: last_block + 1, part]
            blocks = np.unique(np.searchsorted(counts, items, "right") - 1)
            for done, block in enumerate(blocks.tolist()):
                report("Tracing samples through the blend", done, len(blocks))
                chosen, counted = self._begin_block(block, self._block)
                mine = np.flatnonzero(chosen == part)
                found.append(block * self._block + mine[np.isin(counted[mine], items)])
        samples = joined(found)
        return samples[samples < below]

    def _begin_block(self, block: int, count: int) -> tuple[Ints, Ints]:
        """At least the first `count` choices of a block."""
        known, parts, items = self._recent
        if known != block:
            parts, items = ints(), ints()
        if len(parts) < count:
            counts = self._checkpoints[block] + np.bincount(parts, minlength=len(self._shares))
            first, more = block * self._block + len(parts), count - len(parts)
            later = self._choose(counts.astype(np.float64), first, more, more)
            parts, items = np.append(parts, later[0]), np.append(items, later[1])
            self._recent = block, parts, items
        return parts, items

    def _reach(self, block: int) -> None:
        if block >= len(self._checkpoints) and not self._looked_in_cache:
            self._looked_in_cache = True
            self._load()
        known = len(self._checkpoints)
        if block < known:
            return
        counts, reached = self._checkpoints[-1].astype(np.float64), []
        try:
            for current in range(known - 1, block):
                report("Blending the corpora", current - known + 1, block - known + 1)
                remaining = (block - current) * self._block
                self._choose(counts, current * self._block, self._block, remaining)
                reached.append(counts.astype(np.int64))
        finally:  # Work that was cancelled is still worth keeping.
            self._checkpoints = np.vstack([self._checkpoints, *reached])
        if len(reached) >= _WORTH_SAVING:
            self._entry.discard()
            table = self._checkpoints
            self._entry.store(lambda sinks, _: sinks["counts"].append(table), table.nbytes)

    def _load(self) -> None:
        with suppress(DataError):
            if columns := self._entry.load():
                stored = columns["counts"]
                self._checkpoints = stored.slice(0, stored.length).reshape(-1, len(self._shares))

    def _choose(self, counts: Array, first: int, count: int, expected: int) -> tuple[Ints, Ints]:
        """The next `count` choices, of `expected` to come. Advances `counts`."""
        parts, items = np.empty(count, np.int64), np.empty(count, np.int64)
        seconds_each = 1.5e-6 + 1e-9 * len(self._shares)
        if kernels := compiled.kernels(self._plain_seconds + expected * seconds_each):
            kernels.blend(self._shares, counts, first, parts, items, self._fused)
        else:
            for i in range(count):
                parts[i] = part = _furthest_behind(self._shares, counts, first + i, self._fused)
                items[i] = counts[part]
                counts[part] += 1
        self._plain_seconds += count * seconds_each
        return parts, items


def _furthest_behind(shares: Array, counts: Array, sample: int, fused: bool) -> int:
    drawn = max(sample, 1)
    deficits = shares * float(drawn) - counts
    best = int(deficits.argmax())
    if not fused:
        return best
    # Fusing moves a deficit by a rounding or two, so only near ties need exact arithmetic.
    near = np.flatnonzero(deficits >= deficits[best] - drawn * 2.0**-50).tolist()
    if len(near) == 1:
        return best
    return int(max(near, key=lambda k: float(Fraction(float(shares[k])) * drawn - int(counts[k]))))
