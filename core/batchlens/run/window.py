"""Windows of tokens, each of which knows where its tokens came from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from batchlens.common.arrays import Array, Bools, Ints, groups, starts_of
from batchlens.corpus.reader import Corpus
from batchlens.order.dataset import PADDING, CorpusDataset, Spans
from batchlens.order.unbroken import NO_LOSS


@dataclass(frozen=True)
class Span:
    """A piece of one document. `document` is None for padding."""

    corpus: Corpus
    document: int | None
    offset: int
    length: int


@dataclass(frozen=True, eq=False)
class Window:
    """What the model was given for one sample: the inputs, and one more token to predict."""

    sample: int
    tokens: Array
    documents: tuple[Span, ...]
    labels: Array | None = None
    """From a label corpus, cut exactly as the tokens are."""

    def without_loss(self, masking_eod: int | None = None) -> Bools:
        """For each token, whether predicting it counts for nothing. The first is never a target."""
        masked = self.padding
        if self.labels is not None:
            masked |= self.labels < 0
        if masking_eod is not None:
            masked[1:] |= self.tokens[:-1] == masking_eod
        masked[:1] = False
        return masked

    @property
    def padding(self) -> Bools:
        """For each token, whether it only fills the window up."""
        padding = np.array([span.document is None for span in self.documents], bool)
        return np.repeat(padding, [span.length for span in self.documents])


@dataclass(frozen=True, eq=False)
class Windows:
    """Many windows, end to end in one array."""

    samples: Ints
    tokens: Array
    spans: Spans
    parts: Sequence[CorpusDataset]

    @staticmethod
    def read(
        samples: Ints, spans: Spans, parts: Sequence[CorpusDataset], dtype: np.dtype[Any]
    ) -> "Windows":
        tokens = _gather(spans, [part.corpus for part in parts], dtype, 0)
        return Windows(samples, tokens, spans, parts)

    def __len__(self) -> int:
        return len(self.samples)

    @cached_property
    def _first_spans(self) -> Ints:
        return np.searchsorted(self.spans.window, np.arange(len(self) + 1))

    @cached_property
    def bounds(self) -> Ints:
        """Window i is tokens[bounds[i] : bounds[i + 1]]."""
        return np.append(starts_of(self.spans.length), len(self.tokens))[self._first_spans]

    def __iter__(self) -> Iterator[Window]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, place: int) -> Window:
        spans = self.spans.select(slice(*self._first_spans[place : place + 2]))
        documents = tuple(
            Span(self.parts[part].corpus, None if document == PADDING else document, offset, length)
            for _, part, document, offset, length in zip(*(c.tolist() for c in spans), strict=True)
        )
        labels = None
        if len(spans.part) and (corpus := self.parts[spans.part[0]].labels):
            in_labels = spans._replace(part=np.zeros_like(spans.part))
            labels = _gather(in_labels, [corpus], np.dtype(np.int64), NO_LOSS)
        tokens = self.tokens[self.bounds[place] : self.bounds[place + 1]]
        return Window(int(self.samples[place]), tokens, documents, labels)


def _gather(spans: Spans, corpora: Sequence[Corpus], dtype: np.dtype[Any], padding: int) -> Array:
    sources = np.where(spans.document == PADDING, PADDING, spans.part)
    if len(sources) and PADDING < sources.min() == sources.max():
        read = corpora[int(sources[0])].gather(spans.document, spans.offset, spans.length)
        return read.astype(dtype, copy=False)
    tokens, starts = np.full(spans.length.sum(), padding, dtype), starts_of(spans.length)
    for source, places in groups(sources):
        if source != PADDING:
            own = spans.select(places)
            read = corpora[source].gather(own.document, own.offset, own.length)
            pieces = np.column_stack([starts[places], starts_of(own.length), own.length])
            for there, here, length in pieces.tolist():
                tokens[there : there + length] = read[here : here + length]
    return tokens
