"""Windows of tokens, each of which knows where its tokens came from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from batchlens.common.arrays import Array, Bools, Ints, groups, pieces, starts_of
from batchlens.common.phrases import counted
from batchlens.common.progress import in_threads
from batchlens.corpus.protocol import Corpus
from batchlens.order.dataset import PADDING, CorpusDataset, Spans
from batchlens.order.unbroken import NO_LOSS

_REMOTE_CORPORA_AT_ONCE = 8
TOKENS_AT_ONCE = 1024 * 2049  # A common batch, which is then one request to a server.
"""More tokens than this are streamed, and never held together."""
_STRETCH = 2**17  # As text, a token takes a hundred bytes on its way out.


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
    masked: bool = False
    """Whether the trainer's instance filter takes the loss from all of it."""

    def __repr__(self) -> str:
        stored = [span for span in self.documents if span.document is not None]
        facts = f"sample {self.sample}, {len(self.tokens)} tokens"
        if not stored:
            return f"<Window {facts}>"
        return f"<Window {facts}, {counted(len(stored), 'document')} of {stored[0].corpus.name}>"

    def without_loss(self, masking_eod: int | None = None) -> Bools:
        """For each token, whether predicting it counts for nothing. The first is never a target."""
        masked = self.padding | self.masked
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
    """Many windows, end to end."""

    samples: Ints
    spans: Spans
    parts: Sequence[CorpusDataset]
    dtype: np.dtype[Any]
    held: Array | None = None
    """The tokens, unless they were left on disk to be streamed."""

    @staticmethod
    def read(
        samples: Ints, spans: Spans, parts: Sequence[CorpusDataset], dtype: np.dtype[Any]
    ) -> "Windows":
        """Return the windows with their tokens already read."""
        windows = Windows(samples, spans, parts, dtype)
        return replace(windows, held=windows.tokens)

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def tokens(self) -> Array:
        if self.held is None:
            return self._tokens_of(self.spans)
        return self.held

    @cached_property
    def bounds(self) -> Ints:
        """Window i is tokens[bounds[i] : bounds[i + 1]]."""
        return np.append(0, np.cumsum(self.spans.length))[self._first_spans]

    def __iter__(self) -> Iterator[Window]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, place: int) -> Window:
        tokens = self.tokens[self.bounds[place] : self.bounds[place + 1]]
        labels = self._labels_of(self._spans_of(place)) if self.has_labels(place) else None
        sample, masked = int(self.samples[place]), bool(self.is_masked(place))
        return Window(sample, tokens, self.documents(place), labels, masked)

    def is_masked(self, place: int) -> bool | None:
        """Return whether the trainer's filter masks the window, or None if it has no filter."""
        first, stop = self._first_spans[place : place + 2]
        masks_loss = self.parts[self.spans.part[first]].masks_loss if first < stop else None
        if not masks_loss:
            return None
        return bool(masks_loss(np.concatenate(list(self.token_stretches(place)))))

    def documents(self, place: int) -> tuple[Span, ...]:
        rows = zip(*(column.tolist() for column in self._spans_of(place)), strict=True)
        return tuple(
            Span(self.parts[part].corpus, None if document == PADDING else document, offset, length)
            for _, part, document, offset, length in rows
        )

    def has_labels(self, place: int) -> bool:
        first, stop = self._first_spans[place : place + 2]
        return bool(first < stop and self.parts[self.spans.part[first]].labels)

    # Streaming, for windows that may be too long to hold.

    def in_groups(self) -> Iterator["Windows"]:
        """Yield a few megabytes of windows at a time, read. A longer one comes alone, unread."""
        start = 0
        while start < len(self):
            fitting = np.searchsorted(self.bounds, self.bounds[start] + TOKENS_AT_ONCE, "right") - 1
            stop = max(int(fitting), start + 1)
            spans = self.spans.select(slice(self._first_spans[start], self._first_spans[stop]))
            spans = spans._replace(window=spans.window - start)
            make = Windows.read if fitting > start else Windows
            yield make(self.samples[start:stop], spans, self.parts, self.dtype)
            start = stop

    def token_stretches(self, place: int | None = None) -> Iterator[Array]:
        """Yield the tokens of one window, or of them all, a bounded number at a time."""
        if self.held is None:
            spans = self.spans if place is None else self._spans_of(place)
            yield from map(self._tokens_of, _stretches(spans))
        elif place is None:
            yield self.tokens
        else:
            whole = range(self.bounds[place], self.bounds[place + 1])
            yield from (self.tokens[some.start : some.stop] for some in pieces(whole, _STRETCH))

    def label_stretches(self, place: int) -> Iterator[Array]:
        return map(self._labels_of, _stretches(self._spans_of(place)))

    @cached_property
    def _first_spans(self) -> Ints:
        return np.searchsorted(self.spans.window, np.arange(len(self) + 1))

    def _spans_of(self, place: int) -> Spans:
        return self.spans.select(slice(*self._first_spans[place : place + 2]))

    def _tokens_of(self, spans: Spans) -> Array:
        return _gather(spans, lambda part: self.parts[part].corpus, self.dtype, 0)

    def _labels_of(self, spans: Spans) -> Array:
        labels = self.parts[spans.part[0]].labels
        assert labels
        return _gather(spans, lambda _: labels, np.dtype(np.int64), NO_LOSS)


def _stretches(spans: Spans) -> Iterator[Spans]:
    """Cut spans into consecutive stretches of a bounded number of tokens."""
    starts = starts_of(spans.length)
    for stretch in pieces(range(int(spans.length.sum())), _STRETCH):
        low = np.maximum(starts, stretch.start)
        high = np.minimum(starts + spans.length, stretch.stop)
        cut = spans._replace(offset=spans.offset + low - starts, length=high - low)
        yield cut.select(high > low)


def _gather(
    spans: Spans, corpus_of: Callable[[int], Corpus], dtype: np.dtype[Any], padding: int
) -> Array:
    sources = np.where(spans.document == PADDING, PADDING, spans.part)
    if len(sources) and PADDING < sources.min() == sources.max():
        read = corpus_of(int(sources[0])).gather(spans.document, spans.offset, spans.length)
        return read.astype(dtype, copy=False)
    tokens = np.full(spans.length.sum(), padding, dtype)
    starts = starts_of(spans.length)
    shares = [(corpus_of(n), places) for n, places in groups(sources) if n != PADDING]

    def read_share(share: tuple[Corpus, Ints]) -> Array:
        corpus, places = share
        return corpus.gather(spans.document[places], spans.offset[places], spans.length[places])

    workers = min(sum(corpus.is_remote for corpus, _ in shares), _REMOTE_CORPORA_AT_ONCE)
    for (_, places), read in zip(shares, in_threads(read_share, shares, workers), strict=True):
        here = 0
        for there, length in zip(
            starts[places].tolist(), spans.length[places].tolist(), strict=True
        ):
            tokens[there : there + length] = read[here : here + length]
            here += length
    return tokens
