"""Several parts, interleaved by their shares."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from batchlens.common.arrays import Ints, groups, ints, joined
from batchlens.errors import TrainerStops
from batchlens.order.blend_index import BlendIndex, GreedyBlendIndex
from batchlens.order.dataset import CorpusDataset, Dataset, Spans, WeightedCorpus

MARGIN = 1.005
"""Each part of a blend is asked for a little more than its share."""


def weights_of(portions: Sequence[WeightedCorpus]) -> list[float]:
    weights = [listed.weight or 0.0 for listed in portions]
    if min(weights) < 0 or not 0 < sum(weights) < math.inf:
        raise TrainerStops("a blend's weights must not be negative, and one must be above 0")
    return weights


@dataclass(frozen=True)
class Overrun:
    sample: int
    part: CorpusDataset

    def __str__(self) -> str:
        return (
            f"sample {self.sample:,} of the blend asks {self.part.corpus.prefix} for more than "
            f"its {self.part.length:,} samples"
        )


class BlendedDataset(Dataset):
    def __init__(
        self,
        parts: Sequence[CorpusDataset],
        shares: Sequence[float],
        length: int,
        choices: BlendIndex | None = None,
        wraps: bool = False,
    ) -> None:
        """With `wraps`, a part of W samples that runs out gives sample j mod (W − 1)."""
        self._parts, self._shares, self._length = parts, shares, length
        self._index = choices or GreedyBlendIndex(shares)
        self.is_stored = choices is not None
        """Whether the trainer's maps hold the blend itself."""
        self.wraps = wraps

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
            if len(beyond := places[items[places] >= part.length]):
                if not self.wraps or part.length < 2:
                    raise TrainerStops(str(Overrun(int(samples[beyond[0]]), part)))
                items = items.copy()
                items[beyond] %= part.length - 1
        return chosen, items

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
            part, most = self._parts[number], self._most_drawn(number, below)
            items = part.samples_holding({0: wanted}, most)
            if self.wraps and part.length > 1:
                again = np.add.outer(np.arange(0, most, part.length - 1), items)
                items = np.unique(again[again < most])
            found.append(self._index.samples_choosing(number, items, below))
        return np.unique(joined(found))

    def overruns(self, below: int) -> list[Overrun]:
        """For each part that runs out, the first sample below the bound that it cannot give."""
        below = min(below, self._length)
        found = []
        for number, part in enumerate(() if self.wraps else self._parts):
            if self._most_drawn(number, below) > part.length:
                samples = self._index.samples_choosing(number, ints([part.length]), below)
                found += [Overrun(int(sample), part) for sample in samples]
        return sorted(found, key=lambda overrun: overrun.sample)

    def samples_beyond(self, overrun: Overrun, below: int) -> Ints:
        """Every sample below the bound that the overrun part cannot give."""
        number = self._parts.index(overrun.part)
        missing = np.arange(overrun.part.length, self._most_drawn(number, below))
        return self._index.samples_choosing(number, missing, below)

    def _most_drawn(self, part: int, samples: int) -> int:
        # A part is chosen only while it is not ahead of its share; 1e-4 allows for rounding.
        return min(samples, int(self._shares[part] * max(samples - 1, 1) + 1e-4) + 1)
