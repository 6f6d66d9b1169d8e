"""Building the index maps of a packed part."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from batchlens.cache.entry import Sink
from batchlens.common import memory
from batchlens.common.arrays import Array, ints, pieces
from batchlens.common.progress import in_threads, polite_workers
from batchlens.corpus.reader import IndexedCorpus
from batchlens.order import compiled
from batchlens.order.epochs import Epochs
from batchlens.order.shuffles import SECONDS_AN_ITEM, Shuffler

STRIDE = 4
"""Only every fourth window's start is kept. The others are a few document lengths further on."""
_DOCUMENTS_AT_ONCE = 2**17
_WORKING_MEMORY = 100 * 10**6
_WORTH_ESTIMATING = 10**6


def _run_all(jobs: Iterable[Callable[[], None]], workers: int) -> None:
    for _ in in_threads(lambda job: job(), jobs, workers):
        pass


@dataclass
class Build:
    """One run of the shuffles. A mark is the start of a window: (place in the order, offset)."""

    corpus: IndexedCorpus
    documents: range
    epochs: Epochs
    seq_length: int
    seed: int
    dtypes: Mapping[str, np.dtype[Any]]

    @property
    def _entries(self) -> int:
        return self.epochs.count * len(self.documents) + self.epochs.windows

    @cached_property
    def _kernels(self) -> Any | None:
        return compiled.kernels(self._entries * SECONDS_AN_ITEM)

    def run(self, sinks: Mapping[str, Sink], in_memory: bool) -> None:
        side_by_side = self._entries > _WORTH_ESTIMATING and self._fits_side_by_side(in_memory)
        shuffler = Shuffler(self.seed, self._kernels)
        if not side_by_side:
            self._shuffle_documents(shuffler, sinks, workers=1)
            self._shuffle_windows(shuffler, sinks)
            return

        def windows() -> None:
            # Both draw from one generator, but counting draws is far cheaper than swapping.
            ahead = Shuffler(self.seed, self._kernels)
            for epochs in self.epochs.document_shuffles:
                ahead.pass_over(epochs * len(self.documents), self._task("windows"))
            self._shuffle_windows(ahead, sinks)

        _run_all([partial(self._shuffle_documents, shuffler, sinks, workers=2), windows], workers=2)

    def _fits_side_by_side(self, in_memory: bool) -> bool:
        """Return whether both shuffles fit in memory at once. Raise if not even one does."""
        epoch = len(self.documents) * self.dtypes["document_index"].itemsize
        window = self.dtypes["shuffle_index"].itemsize
        mixed = max(self.epochs.document_shuffles)  # With one more while they are being laid out.
        for_documents = (mixed + (mixed > 1)) * epoch + 4 * len(self.documents)
        for_windows = max(map(len, self.epochs.window_shuffles)) * window
        least = max(for_documents, for_windows)
        if in_memory:
            marks = 2 * self.dtypes["sample_index"].itemsize * self.epochs.windows // STRIDE
            kept = [self.epochs.count * epoch, self.epochs.windows * window, marks]
            least = sum(kept) + max(least, *kept)  # Joining a column's pieces copies it.
        work = f"Building the order of {self.corpus.prefix}"
        memory.require(least + _WORKING_MEMORY, work)
        if not self._kernels:
            return False
        memory.require(least + _WORKING_MEMORY, work)  # Loading the kernels took its share.
        most = least + min(for_documents, for_windows) + 4 * _WORKING_MEMORY
        return polite_workers() > 1 and most < memory.allowance()[0]

    def _shuffle_documents(
        self, shuffler: Shuffler, sinks: Mapping[str, Sink], workers: int
    ) -> None:
        start, stop = self.documents.start, self.documents.stop
        lengths = self.corpus.index.lengths.slice(start, stop).astype(np.int32, copy=False)
        position = ahead = 0

        def mark(documents: Array) -> None:
            nonlocal position, ahead
            for piece in pieces(range(len(documents)), _DOCUMENTS_AT_ONCE):
                in_order = self._lengths_in_order(lengths, documents[piece.start : piece.stop])
                rows, ahead = self._marks(in_order, position, ahead)
                sinks["sample_index"].append(rows)
                position += len(piece)

        for epochs in self.epochs.document_shuffles:
            shuffled = np.arange(start, stop, dtype=self.dtypes["document_index"])
            shuffled = np.tile(shuffled, epochs) if epochs > 1 else shuffled
            shuffler.shuffle(shuffled, self._task("documents"))
            uses = partial(mark, shuffled), partial(sinks["document_index"].append, shuffled)
            _run_all(uses, workers)
            del shuffled, uses
        sinks["sample_index"].append(ints([position - 1, 0]))  # The last windows run on to the end.

    def _shuffle_windows(self, shuffler: Shuffler, sinks: Mapping[str, Sink]) -> None:
        for windows in self.epochs.window_shuffles:
            shuffled = np.arange(windows.start, windows.stop, dtype=self.dtypes["shuffle_index"])
            shuffler.shuffle(shuffled, self._task("windows"))
            sinks["shuffle_index"].append(shuffled)
            del shuffled

    def _lengths_in_order(self, lengths: Array, documents: Array) -> Array:
        if not self._kernels:
            return lengths.take(documents - self.documents.start)
        in_order = np.empty(len(documents), lengths.dtype)
        self._kernels.gather(lengths, documents, self.documents.start, in_order)
        return in_order

    def _marks(self, lengths: Array, position: int, ahead: int) -> tuple[Array, int]:
        """Return the marks in some documents, the first `ahead` tokens in, and the new `ahead`."""
        step = STRIDE * self.seq_length
        tokens = int(lengths.sum(dtype=np.int64))
        rows = np.empty((len(range(ahead, tokens, step)), 2), self.dtypes["sample_index"])
        if self._kernels:
            self._kernels.mark(lengths, position, ahead, step, rows)
        else:
            marked = np.arange(ahead, tokens, step)
            ends = np.cumsum(lengths, dtype=np.int64)
            holders = np.searchsorted(ends, marked, "right")
            rows[:, 0], rows[:, 1] = position + holders, marked - (ends - lengths)[holders]
        return rows, ahead + len(rows) * step - tokens

    def _task(self, what: str) -> str:
        return f"Shuffling the {what} of {self.corpus.name}"
