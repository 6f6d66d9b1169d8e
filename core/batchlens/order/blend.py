"""Several parts, interleaved by their shares."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from batchlens.common.arrays import Ints, groups, ints, joined
from batchlens.errors import TrainerStops
from batchlens.order.blend_index import BlendIndex, GreedyBlendIndex
from batchlens.order.dataset import CorpusDataset, Dataset, Mixture, Overrun, Spans, WeightedCorpus

MARGIN = 1.005
"""Each part of a blend is asked for a little more than its share."""

_MOST_COMPARED = 2**23  # Samples times parts. Longer blends are taken to differ somewhere.
_Rule = tuple[tuple[float, ...], bool]
"""A blend's shares, and whether its arithmetic is fused."""


def weights_of(corpora: Sequence[WeightedCorpus]) -> list[float]:
    weights = [listed.weight or 0.0 for listed in corpora]
    if min(weights) < 0 or not 0 < sum(weights) < math.inf:
        raise TrainerStops("a blend's weights must not be negative, and one must be above 0")
    return weights


def choose_alike(one: Mixture, other: Mixture, samples: int) -> bool:
    """Return whether two blends certainly pick the same parts for this many first samples."""
    samples = min(samples, one.length, other.length)
    same_shares = list(one.shares) == list(other.shares)
    if len(set(one.shares)) == len(set(other.shares)) == 1 and same_shares:
        return True  # Equal shares tie, however they are rounded.
    # A product with few enough bits is exact, and then fusing changes nothing.
    exact = all(share.as_integer_ratio()[0] * samples < 2**53 for share in one.shares)
    if same_shares and (exact or one.fused == other.fused):
        return True
    if samples * len(one.shares) > _MOST_COMPARED:
        return False
    return _agree((tuple(one.shares), one.fused), (tuple(other.shares), other.fused), samples)


@lru_cache(maxsize=256)  # The jobs of a run ask the same question, each for all its assumptions.
def _agree(one: _Rule, other: _Rule, samples: int) -> bool:
    our_index, their_index = GreedyBlendIndex(*one), GreedyBlendIndex(*other)
    for stop in (min(samples, 64), min(samples, 4096), samples):
        first = np.arange(stop)
        if not np.array_equal(our_index.at(first)[0], their_index.at(first)[0]):
            return False
    return True


class BlendedDataset(Dataset):
    def __init__(self, mixture: Mixture, stored: BlendIndex | None = None) -> None:
        self.mixture, self.blend_is_recomputed = mixture, stored is None
        self._parts, self._shares, self._length, self.wraps, fused = mixture
        self._index = stored or GreedyBlendIndex(mixture.shares, fused)

    @property
    def length(self) -> int:
        return self._length

    @property
    def parts(self) -> Sequence[CorpusDataset]:
        return self._parts

    @property
    def shares(self) -> Sequence[float]:
        return self._shares

    def choose(self, samples: Ints) -> tuple[Ints, Ints]:
        chosen, items = self._index.at(samples)
        for number, places in groups(chosen):
            part = self._parts[number]
            if not part.has_sample(int(items[places].max())):
                beyond = places[items[places] >= part.length]
                if not self.wraps or part.length < 2:
                    raise TrainerStops(str(Overrun(int(samples[beyond[0]]), part)))
                items = items.copy()
                items[beyond] %= part.length - 1
        return chosen, items

    def counts_before(self, sample: int) -> Ints:
        return self._index.counts_before(sample)

    def samples_choosing(self, part: int, items: Ints, below: int) -> Ints:
        return self._index.samples_choosing(part, items, below)

    def spans(self, samples: Ints) -> Spans:
        chosen, items = self.choose(samples)
        found = []
        for number, places in groups(chosen):
            spans = self._parts[number].spans(items[places])
            found.append(spans._replace(window=places[spans.window], part=spans.part + number))
        return Spans.merged(found)

    def samples_holding(self, documents: Mapping[int, Ints], below: int) -> Ints:
        below = min(below, self._length)
        found = []
        for number, wanted in documents.items():
            part = self._parts[number]
            most = self._most_drawn(number, below)
            items = part.samples_holding({0: wanted}, most)
            if self.wraps and part.length > 1:
                again = np.add.outer(np.arange(0, most, part.length - 1), items)
                items = np.unique(again[again < most])
            found.append(self._index.samples_choosing(number, items, below))
        return np.unique(joined(found))

    def overruns(self, below: int) -> list[Overrun]:
        if self.wraps:
            return []
        below = min(below, self._length)
        found = []
        for number, part in enumerate(self._parts):
            if not part.has_sample(self._most_drawn(number, below) - 1):
                samples = self._index.samples_choosing(number, ints([part.length]), below)
                found += [Overrun(int(sample), part) for sample in samples]
        return sorted(found, key=lambda overrun: overrun.sample)

    def samples_beyond(self, overrun: Overrun, below: int) -> Ints:
        number = self._parts.index(overrun.part)
        missing = np.arange(overrun.part.length, self._most_drawn(number, below))
        return self._index.samples_choosing(number, missing, below)

    def _most_drawn(self, part: int, samples: int) -> int:
        # A part is chosen only while it is not ahead of its share; 1e-2 allows for rounding.
        return min(samples, int(self._shares[part] * max(samples - 1, 1) + 1e-2) + 1)
