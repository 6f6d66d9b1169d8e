"""Packings in which a window starts at a document's start, and is cut or padded to length."""

from abc import abstractmethod
from array import array
from collections.abc import Iterator, Mapping

import numpy as np

from batchlens.cache.entry import Sink
from batchlens.common import memory
from batchlens.common.arrays import Bools, Ints, ints, numbers, owners_of, pieces, starts_of
from batchlens.common.progress import report
from batchlens.corpus.reader import IndexedCorpus
from batchlens.errors import TrainerStops
from batchlens.order.dataset import PADDING, Spans, WeightedCorpus
from batchlens.order.shuffled import SMALL, IndexMaps, ShuffledDataset, Shuffling

NO_LOSS = -100


class UnbrokenDataset(ShuffledDataset):
    """Exactly as many windows as were asked for, from the first documents of the corpus."""

    packing: str

    def __init__(
        self,
        listed: WeightedCorpus,
        corpus: IndexedCorpus,
        num_samples: int,
        shuffling: Shuffling,
        allow_chopped: bool,
    ) -> None:
        super().__init__(listed, corpus, num_samples, shuffling)
        self.documents = range(len(self.documents))  # The trainer forgets where its range starts.
        self._windows, self._allow_chopped = num_samples, allow_chopped

    @abstractmethod
    def _pack(self, random: "np.random.RandomState") -> tuple[Ints, Ints]:
        """Return the documents in order, and where each window starts among them, with the end."""

    @property
    def planned_length(self) -> int:
        return self._windows

    @property
    def recipe(self) -> dict[str, object]:
        return {
            "packing": self.packing,
            "seed": self.seed,
            "sequence length": self.seq_length,
            "documents": self.documents,
            "samples requested": self._windows,
            "allow_chopped": self._allow_chopped,
            "labels": self.labels and str(self.labels.prefix.resolve()),
        }

    def _fill(self, sinks: Mapping[str, Sink], in_memory: bool) -> None:
        if self.entries > SMALL:
            memory.require(32 * self.entries, f"Packing {self.corpus.prefix}")
        random = np.random.RandomState(self.seed)
        shuffle = np.arange(self._windows)
        random.shuffle(shuffle)
        documents, starts = self._pack(random)
        sinks["document_index"].append(documents)
        sinks["sample_index"].append(np.column_stack([starts, np.zeros_like(starts)]))
        sinks["shuffle_index"].append(shuffle)

    def _usable(self, documents: Ints, labels_checked: int) -> tuple[Bools, Ints]:
        """Return which of these documents the trainer does not skip, and their lengths."""
        lengths = self.corpus.lengths_of(documents)
        usable = (lengths <= self.seq_length + 1) | self._allow_chopped
        if self.labels:
            heads = np.minimum(lengths, labels_checked)
            labels = self.labels.gather(documents, np.zeros_like(documents), heads)
            usable &= np.bincount(owners_of(heads)[labels != NO_LOSS], minlength=len(heads)) > 0
        return usable, lengths

    def _chunks(self) -> Iterator[range]:
        return pieces(self.documents, max(1, 2**21 // self.seq_length))

    def _holding(self, maps: IndexMaps, documents: Ints) -> Ints:
        before = documents
        # A window that ends at an empty document takes its last token from the next one.
        while before.any():
            before = before[before > 0] - 1
            before = before[self.corpus.lengths_of(before) == 0]
            documents = np.union1d(documents, before)
        samples = super()._holding(maps, documents)
        if 0 in samples:  # The last window may stand in for sample 0.
            last = maps.shuffle_index.places_of(ints([self.length - 1]), "Finding the last window")
            samples = np.union1d(samples, last)
        return samples

    def _cut(self, maps: IndexMaps, samples: Ints) -> Spans:
        windows = self._checked(maps.shuffle_index.take(samples), self.length, "a window")
        rows = maps.sample_index.length // 2
        if rows <= self.length or maps.sample_index[2 * self.length] >= maps.document_index.length:
            # The last window has no successor to end it, and the trainer gives sample 0 for it.
            windows = np.where(windows == self.length - 1, maps.shuffle_index[0], windows)
            if self.length - 1 in windows:
                raise TrainerStops(f"sample 0 of {self} is the one window that cannot be read")
        first = maps.sample_index.take(2 * windows)
        following = maps.sample_index.take(2 * windows + 2)
        places = np.concatenate([first, following, following - first])
        self._checked(places, maps.document_index.length, "a place")

        counts = following - first + 1
        documents = self._documents_at(maps, first, counts)
        lengths = self.corpus.lengths_of(documents)
        lenders = np.cumsum(counts) - 1  # The next window lends its first token.
        empty = lenders[lengths[lenders] == 0]
        if len(empty):  # That is then the next document's.
            documents[empty] = self.corpus.documents_at(self.corpus.starts_of(documents[empty]))
        lengths[lenders] = 1
        owner = owners_of(counts)
        starts = starts_of(lengths)
        room = self.seq_length + 1 - (starts - starts[starts_of(counts)][owner])
        lengths = np.clip(room, 0, lengths)
        missing = self.seq_length + 1 - np.add.reduceat(lengths, starts_of(counts))

        nothing = np.zeros_like(owner)
        zeros = np.zeros_like(samples)
        text = Spans(owner, nothing, documents, nothing, lengths)
        padding = Spans(np.arange(len(samples)), zeros, zeros + PADDING, zeros, missing)
        spans = Spans.merged([text, padding])
        return spans.select(spans.length > 0)


class UntilOverflowDataset(UnbrokenDataset):
    """Shuffled documents fill a window until the next would not fit."""

    packing = "pack_until_overflow"

    @property
    def entries(self) -> int:
        return self._windows + int(self.epochs_read(self._windows) * len(self.documents)) + 1

    def epochs_read(self, samples: float) -> float:
        return samples * self.seq_length / max(1, self.tokens)

    def _pack(self, random: "np.random.RandomState") -> tuple[Ints, Ints]:
        documents = array("q")
        starts = array("q")
        fill = 0
        for document, length in self._walk(random):
            if not fill or fill + length > self.seq_length + 1:
                starts.append(len(documents))
                fill = 0
            fill += length
            documents.append(document)
            if len(starts) >= self._windows:
                break
            if not len(documents) % 2**14:
                report(f"Packing {self.corpus.name}", len(starts), self._windows)
        return ints(documents), np.append(ints(starts), len(documents))

    def _walk(self, random: "np.random.RandomState") -> Iterator[tuple[int, int]]:
        order = numbers(self.documents)
        while True:
            random.shuffle(order)
            for chunk in self._chunks():
                documents = order[chunk.start : chunk.stop]
                usable, lengths = self._usable(documents, self.seq_length + 1)
                yield from zip(documents[usable].tolist(), lengths[usable].tolist(), strict=True)
            if not usable[-1]:
                raise TrainerStops(f"packing {self} skips its last document and runs off the end")


class UnpackedDataset(UnbrokenDataset):
    """One document a window, in stored order."""

    packing = "unpacked"

    @property
    def entries(self) -> int:
        return 2 * self._windows + 1

    def epochs_read(self, samples: float) -> float:
        return samples / max(1, len(self.documents))

    def _pack(self, random: "np.random.RandomState") -> tuple[Ints, Ints]:
        kept, count = [], 0
        for chunk in self._chunks():
            report(f"Packing {self.corpus.name}", count, self._windows)
            kept.append(numbers(chunk)[self._usable(numbers(chunk), self.seq_length)[0]])
            count = count + len(kept[-1])
            if count > self._windows:
                break
        if not count:
            raise TrainerStops(f"every document of {self} is skipped")
        return np.resize(np.concatenate(kept), self._windows + 1), np.arange(self._windows + 1)
