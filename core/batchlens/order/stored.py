"""A corpus read as it is stored: sample j is sequence j."""

from collections.abc import Mapping

import numpy as np

from batchlens.common.arrays import Ints
from batchlens.order.dataset import CorpusDataset, Spans


class StoredDataset(CorpusDataset):
    @property
    def length(self) -> int:
        return len(self.corpus)

    @property
    def recipe(self) -> dict[str, object]:
        return {"packing": "stored"}

    def epochs_read(self, samples: float) -> float:
        return samples / max(1, self.length)

    def spans(self, samples: Ints) -> Spans:
        zeros = np.zeros_like(samples)
        lengths = self.corpus.lengths_of(samples)
        return Spans(np.arange(len(samples)), zeros, samples, zeros, lengths)

    def samples_holding(self, documents: Mapping[int, Ints], below: int) -> Ints:
        return documents[0][documents[0] < below]
