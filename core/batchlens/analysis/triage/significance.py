"""Whether a range holds more odd windows, or odder ones, than chance would give it.

A run's batches are all drawn alike. So, of the few most extreme windows among the range and its
controls, each is as likely to lie in one batch as in any other, and a binomial tail says how
surprising it is that several lie in the same one.

The batches at which the loss rose are tested as if they had been asked about alone.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from batchlens.analysis.triage.baseline import KEYS
from batchlens.analysis.triage.rarity import ANCHOR
from batchlens.common.arrays import Array, Bools, Ints, groups, ints

CROWD_CHANCE, LONE_CHANCE = 0.025, 0.025
"""How often a clean range may be called unusual for several windows, and for one."""
_STRICTER = 5  # For a further finding: a true one should not bring a false one with it.
_AWAY_FROM_ONSET = 2  # Times as strict, to pay for testing the onset by itself.
_TRIES = 90  # The signals and the ranks tried in a batch are worth so many independent tests.
_ODD = math.log(10)  # Only the top tenth of a signal is searched for crowds.
_WAYS = 3  # The signals whose mean rarity is a window's score.
_ONE_WAY = 0.75  # What its highest rarity is worth alone.
_ROUNDS = 4  # The most kinds of junk that are told apart in one batch.
_ENOUGH_ALIKE = 5
_SURE = 1e-6  # The chance of a finding that needs no more controls.
_WINDOWS_AT_ONCE = 2**14


@dataclass(frozen=True)
class OddGroup:
    """Some windows of the range that chance does not explain."""

    windows: Ints
    among: int
    """The windows of their batch, or of the range if they are spread over it."""
    alike: int
    """How many of the other windows are as extreme."""
    others: int
    chance: float
    """About how often a clean range gives such a finding."""
    key: int | None = None
    """Which of `KEYS` they share, if that is what was found."""


class Significance:
    """The rows of each array are the range's windows, and then the controls."""

    def __init__(self, rarity: Array, keys: Array, batches: Ints, at_onset: Bools) -> None:
        """`at_onset` marks the range's windows to which the log points."""
        self.rarity = rarity
        self._keys = keys
        self.examined = len(batches)
        self.controls = len(rarity) - self.examined
        self.overall: Array = overall(rarity)
        self._control_scores = np.sort(self.overall[self.examined :])
        self._unexplained: Bools = np.ones(len(rarity), bool)
        self._at_onset = at_onset & ~at_onset.all()
        self.nearest_miss = math.inf
        """The least chance of a crowd that more controls may yet confirm."""
        self.odd_groups: list[OddGroup] = []
        self._find_crowds(np.unique(batches, return_inverse=True)[1])
        if batches.min() < batches.max():
            self._find_crowds(np.zeros_like(batches), strictness=_STRICTER)
        self._find_lone_windows()

    def alike(self, window: int) -> int:
        """Return how many controls are as extreme as this window."""
        return self.controls - int(self._control_scores.searchsorted(self.overall[window]))

    @property
    def is_firm(self) -> bool:
        """Whether more controls would be unlikely to change the verdict."""
        if self.odd_groups:
            # One window's evidence is how many others are unlike it, so that count goes on.
            is_sure = len(self.odd_groups[0].windows) > 1 and self.odd_groups[0].chance < _SURE
            return is_sure and self.controls >= 2 * self.examined
        return self.nearest_miss > 1 and all(map(self._is_common, self._oddest(1)))

    def _oddest(self, count: int) -> list[int]:
        """Return the oddest unexplained windows of the onset, and then those of the range."""
        scores = np.where(self._unexplained, self.overall, 0)[: self.examined]
        ranked = np.argsort(-scores, kind="stable")
        oddest = [*ranked[self._at_onset[ranked]][:count].tolist(), *ranked[:count].tolist()]
        return list(dict.fromkeys(oddest))

    def _rivals(self, window: int) -> int:
        """Return how many windows had the same chance as this one to be picked out."""
        if self._at_onset[window]:
            return int(self._at_onset.sum())
        return self.examined * (_AWAY_FROM_ONSET if self._at_onset.any() else 1)

    def _is_common(self, window: int) -> bool:
        alike = self.alike(window)
        is_frequent = alike * self._rivals(window) > 4 * LONE_CHANCE * self.controls
        return alike >= _ENOUGH_ALIKE and is_frequent

    def _find_crowds(self, batches: Ints, strictness: int = 1) -> None:
        sizes = np.bincount(batches)
        tries = self._tries(batches)
        for _ in range(_ROUNDS):
            best: dict[int, OddGroup] = {}
            crowds = [*self._sharing(batches, sizes, tries), *self._extreme(batches, sizes, tries)]
            for crowd in sorted(crowds, key=lambda crowd: crowd.chance):
                best.setdefault(int(batches[crowd.windows[0]]), crowd)
                if crowd.alike < _ENOUGH_ALIKE or self.controls < self.examined:
                    self.nearest_miss = min(self.nearest_miss, crowd.chance * strictness)
            admitted = [self._admit(crowd, CROWD_CHANCE / strictness) for crowd in best.values()]
            if not any(admitted):
                return

    def _tries(self, batches: Ints) -> Array:
        """Return, for each batch, the number of batches that share its allowance of chance."""
        is_onset = np.bincount(batches, ~self._at_onset) == 0
        if not is_onset.any():
            return np.full(len(is_onset), len(is_onset))
        return np.where(is_onset, is_onset.sum(), _AWAY_FROM_ONSET * len(is_onset))

    def _admit(self, group: OddGroup, most: float) -> bool:
        admitted = group.chance <= most / (_STRICTER if self.odd_groups else 1)
        if admitted:
            self.odd_groups.append(group)
            self._unexplained[group.windows] = False
        return admitted

    def _extreme(self, batches: Ints, sizes: Ints, tries: Array) -> Iterator[OddGroup]:
        """Yield, for each signal and batch, the least likely crowd of its top windows."""
        total = len(self.rarity)
        for scores in (*self.rarity.T, self.overall):
            odd = np.flatnonzero((scores > _ODD) & self._unexplained)
            own = odd[odd < self.examined]
            own = own[np.lexsort((-scores[own], batches[own]))]
            batch = batches[own]
            count = 1 + np.arange(len(own)) - batch.searchsorted(batch)
            as_high = len(odd) - np.sort(scores[odd]).searchsorted(scores[own])
            chance = _log_tail(count, as_high, sizes[batch] / total)
            chance += np.log(_TRIES * tries[batch])
            likely = np.flatnonzero((count > 1) & (chance < 0))
            for number, places in groups(batch[likely]):
                last = likely[places[chance[likely[places]].argmin()]]
                windows = own[last + 1 - count[last] : last + 1]
                size = int(sizes[number])
                alike = int(as_high[last] - count[last])
                yield OddGroup(windows, size, alike, total - size, math.exp(chance[last]))

    def _sharing(self, batches: Ints, sizes: Ints, tries: Array) -> Iterator[OddGroup]:
        """Yield the windows of a batch that have something in common which few others have."""
        total = len(self.rarity)
        own = np.flatnonzero(self._unexplained[: self.examined])
        explained = np.zeros(self.examined, bool)
        for key in range(len(KEYS)):
            _, kinds, everywhere = np.unique(
                self._keys[:, key], return_inverse=True, return_counts=True
            )
            cells = kinds[own] * len(sizes) + batches[own]
            found, counts = np.unique(cells, return_counts=True)
            holders = everywhere[found // len(sizes)]
            size = sizes[found % len(sizes)]
            chance = _log_tail(counts, holders, size / total)
            chance += np.log(len(KEYS) * tries[found % len(sizes)] * total / holders)
            for n in np.flatnonzero((counts > 1) & (chance < 0)):
                # Copies share their phrases too, and are better described as copies.
                windows = own[cells == found[n]]
                if not explained[windows].all():
                    explained[windows] = chance[n] < math.log(CROWD_CHANCE / _STRICTER)
                    among = int(size[n])
                    alike = int(holders[n] - counts[n])
                    yield OddGroup(
                        windows, among, alike, total - among, math.exp(chance[n]), key=key
                    )

    def _find_lone_windows(self) -> None:
        scores = np.where(self._unexplained, self.overall, 0)
        runner_up = self._control_scores.max(initial=0)
        if self.controls < self.examined:  # Then the range itself shows best what is usual.
            anchor = min(ANCHOR, len(scores) // 2 + 1)
            runner_up = max(runner_up, np.sort(scores)[-anchor] + math.log(anchor))
        elsewhere = scores[: self.examined][~self._at_onset]
        for window in self._oddest(ANCHOR):
            alike, others = self.alike(window), self.controls
            if self._at_onset[window]:  # The rest of the range is then among its controls.
                alike += int((elsewhere >= scores[window]).sum())
                others += len(elsewhere)
            # A rank cannot be rarer than the controls are many, so a lead on them all counts too.
            lead = max(0, scores[window] - runner_up)
            chance = (alike + 1) * self._rivals(window) / len(scores) * math.exp(-lead)
            if scores[window] > _ODD:
                lone = OddGroup(ints([window]), self.examined, alike, others, chance)
                self._admit(lone, LONE_CHANCE)


def overall(rarity: Array) -> Array:
    """Return one score a window. Junk is mostly odd in several ways, and good text in one."""
    chunks = np.array_split(rarity, 1 + len(rarity) // _WINDOWS_AT_ONCE)
    highest = np.concatenate([np.sort(chunk, axis=1)[:, -_WAYS:].copy() for chunk in chunks])
    return np.asarray(np.maximum(highest.mean(axis=1), _ONE_WAY * highest.max(axis=1)))


def _log_tail(count: Ints, draws: Ints, share: Array) -> Array:
    """Return a close upper bound on the log of the chance of so many hits, or more."""
    factorials = np.concatenate([[0], np.cumsum(np.log(np.arange(1, draws.max(initial=0) + 1)))])
    share = np.minimum(share, 1 - 1e-9)
    misses = draws - count
    ways = factorials[draws] - factorials[count] - factorials[misses]
    exactly = ways + count * np.log(share) + misses * np.log1p(-share)
    # Each further term is at most this many times the one before.
    ratio = np.minimum(misses * share / ((count + 1) * (1 - share)), 1 - 1e-9)
    return np.where(count > draws * share, np.minimum(exactly - np.log1p(-ratio), 0), 0)
