"""The usual packing: shuffled documents laid end to end, cut into windows that share a token."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from batchlens.cache.entry import Sink
from batchlens.common.arrays import Ints, ints, owners_of, starts_of
from batchlens.corpus.reader import IndexedCorpus
from batchlens.order.builder import STRIDE, Build
from batchlens.order.dataset import Spans, WeightedCorpus
from batchlens.order.epochs import EpochRule, Epochs
from batchlens.order.shuffled import IndexMaps, ShuffledDataset, Shuffling


class PackedDataset(ShuffledDataset):
    stride = STRIDE

    def __init__(
        self,
        listed: WeightedCorpus,
        corpus: IndexedCorpus,
        num_samples: int | None,
        shuffling: Shuffling,
        rule: EpochRule,
    ) -> None:
        super().__init__(listed, corpus, num_samples, shuffling)
        self.rule = rule

    @cached_property
    def epochs(self) -> Epochs:
        return self.rule.apply(self.tokens, self.seq_length, self.num_samples, str(self))

    @property
    def planned_length(self) -> int:
        return self.epochs.windows

    @property
    def entries(self) -> int:
        return self.epochs.count * len(self.documents) + self.epochs.windows

    @property
    def recipe(self) -> dict[str, object]:
        return {
            "packing": "packed",
            "seed": self.seed,
            "sequence length": self.seq_length,
            "documents": self.documents,
            "epochs": self.epochs.count,
            "separate last epoch": self.epochs.before_last is not None,
        }

    def epochs_read(self, samples: float) -> float:
        return samples * self.seq_length / max(1, self.tokens)

    @property
    def epochs_built(self) -> int:
        if not self.map_files:
            return self.epochs.count
        return self.maps.document_index.length // max(1, len(self.documents))

    def has_sample(self, sample: int) -> bool:
        # There are enough epochs for the request, so most answers need not open the corpus.
        unopened = not (self.corpus.is_open or self.rule.exactly)
        return (unopened and sample < (self.num_samples or 0)) or sample < self.length

    def check_epochs(self) -> None:
        if not self.map_files:
            self.rule.apply(self.tokens, self.seq_length, self.num_samples, str(self))

    def _wrong_shape(self) -> str | None:
        index, documents = self.maps.document_index, self.documents
        some = index.slice(0, min(1024, index.length))
        epochs, remainder = divmod(index.length, max(1, len(documents)))
        inside = len(some) and documents.start <= some.min() and some.max() < documents.stop
        if remainder or not inside:
            return f"they were not built for documents {documents.start:,} to {documents.stop:,}"
        # The pointers give the tokens at once. Adding the lengths is exact, but takes a scan.
        start, last = self.corpus.starts_of(ints([documents.start, documents.stop - 1])).tolist()
        likely = last + self.corpus.length_of(documents.stop - 1) - start
        plausible = self.length == (epochs * likely - 1) // self.seq_length
        if plausible or self.length == self.planned_length:
            return None
        return f"they hold {self.length:,} windows, and the corpus gives {self.planned_length:,}"

    def _fill(self, sinks: Mapping[str, Sink], in_memory: bool) -> None:
        dtypes = self._cache_entry.dtypes
        build = Build(self.corpus, self.documents, self.epochs, self.seq_length, self.seed, dtypes)
        build.run(sinks, in_memory)

    def _cut(self, maps: IndexMaps, samples: Ints) -> Spans:
        windows = self._checked(
            maps.shuffle_index.take(samples), maps.sample_index.length // 2 - 1, "a window"
        )
        marks, after_mark = np.divmod(windows, maps.stride)
        rows = maps.sample_index.runs(2 * marks, np.full_like(marks, 4)).reshape(-1, 4)
        first, offset, last, last_offset = rows.T
        self._checked(
            np.concatenate([first, last, last - first]), maps.document_index.length, "a place"
        )

        counts = last - first + 1
        documents = self._documents_at(maps, first, counts)
        lengths = self.corpus.lengths_of(documents)
        owner = owners_of(counts)
        starts = starts_of(lengths)
        heads = starts_of(counts)
        origin = starts[heads] + offset + after_mark * self.seq_length
        if self.map_files:
            tails = heads + counts - 1
            inside = (offset >= 0) & (offset <= lengths[heads]) & (last_offset < lengths[tails])
            if not (inside & (starts[tails] + last_offset - origin == self.seq_length)).all():
                raise self.stale(
                    "the documents' lengths have changed, so what the model saw cannot be known. "
                    "--recompute shows what a fresh run would read"
                )

        low = np.maximum(starts, origin[owner])
        high = np.minimum(starts + lengths, origin[owner] + self.seq_length + 1)
        spans = Spans(owner, np.zeros_like(owner), documents, low - starts, high - low)
        return spans.select(high > low)
