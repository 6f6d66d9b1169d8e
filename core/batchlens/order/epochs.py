"""How many passes over a corpus a request needs, and whether the last is shuffled apart."""

from dataclasses import dataclass, field

import numpy as np

from batchlens.cache.entry import Cached
from batchlens.corpus.protocol import Corpus
from batchlens.errors import DataError, TrainerStops

_WORTH_CACHING = 2**23  # Documents whose lengths take longer to add up than to look up.


@dataclass(frozen=True)
class Epochs:
    count: int
    windows: int
    separate_below: float | None = None
    """The rule's threshold for shuffling the last epoch apart."""
    before_last: int | None = None
    """If the last epoch is shuffled apart, the windows that come before it."""

    @property
    def document_shuffles(self) -> list[int]:
        """The epochs that each shuffle of documents mixes."""
        if self.before_last is None:
            return [self.count]
        return [self.count - 1, 1]

    @property
    def window_shuffles(self) -> list[range]:
        if self.before_last is None:
            return [range(self.windows)]
        return [range(self.before_last), range(self.before_last, self.windows)]


@dataclass(frozen=True)
class EpochRule:
    separate_below: float | None = None
    """The last epoch is shuffled apart when less than this share of it is needed."""
    overhang: int = field(default=1, compare=False)  # It can stop a run, but changes no window.
    """By how many windows the last epoch's share may exceed one epoch's."""
    exactly: int | None = None
    """The number of epochs, where a flag sets it."""

    def apply(self, tokens: int, seq_length: int, num_samples: int | None, where: str) -> Epochs:
        if not tokens:
            raise TrainerStops(f"{where} holds no tokens")

        def windows(epochs: int) -> int:
            return (epochs * tokens - 1) // seq_length

        count = self.exactly or -(-((num_samples or 0) * seq_length + 1) // tokens)
        if count == 1 or self.separate_below is None or num_samples is None:
            return Epochs(count, windows(count), self.separate_below)
        from_last = num_samples - windows(count - 1)
        per_epoch = windows(1)
        if not 0 <= from_last <= per_epoch + self.overhang:
            raise TrainerStops(
                f"the last epoch of {where} would have to give {from_last:,} samples, and an "
                f"assertion allows 0 to {per_epoch + self.overhang:,}. Check the run's length"
            )
        separated = from_last < int(self.separate_below * per_epoch)
        before_last = windows(count - 1) if separated else None
        return Epochs(count, windows(count), self.separate_below, before_last)


_counted: dict[tuple[object, ...], int] = {}


def count_tokens(corpus: Corpus, documents: range) -> int:
    """Return the tokens in a range of documents. That takes a scan, so it is remembered."""
    key = ("tokens", corpus.identity, documents)
    if key not in _counted:
        if len(documents) < _WORTH_CACHING:
            _counted[key] = corpus.count_tokens(documents)
        else:
            entry = Cached(key, f"token count of {corpus.prefix}", {"tokens": np.dtype("<i8")})
            _counted[key] = _through_cache(entry, corpus, documents)
    return _counted[key]


def _through_cache(entry: Cached, corpus: Corpus, documents: range) -> int:
    try:
        columns = entry.load()
        if columns:
            return columns["tokens"][0]
    except DataError:
        entry.discard()
    tokens = corpus.count_tokens(documents)
    entry.store(lambda sinks, _: sinks["tokens"].append(np.array([tokens])), 1024)
    return tokens


def has_tokens(corpus: Corpus, documents: range) -> bool:
    if not documents:
        return False
    return corpus.length_of(documents.start) > 0 or count_tokens(corpus, documents) > 0
