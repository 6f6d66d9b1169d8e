"""Finding ids, or a text however it was cut into tokens, in an array of tokens."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from batchlens.common.arrays import Array, Bools, Ints, ints, matches
from batchlens.order import compiled
from batchlens.text.vocabulary import Vocabulary

_SECONDS_A_TOKEN = 2e-9
_ANCHORS_AT_ONCE = 2**15


class Pattern(ABC):
    longest: int
    """The most tokens that a match can take."""

    @abstractmethod
    def tune(self, sample: Array, tokens: int) -> None:
        """Learn which part of the pattern is rarest in a corpus of so many tokens."""

    @abstractmethod
    def search(self, tokens: Array) -> tuple[Ints, Ints]:
        """Return the starts and stops of the matches."""


class Matcher(ABC):
    """What a scan looks for: queries, numbered from 0."""

    queries = 1
    chunks_in_one = 1
    """Into how many parts it wants the scan's usual chunk cut."""
    longest: int
    """The most tokens that a match can take."""

    @abstractmethod
    def tune(self, sample: Array, tokens: int) -> None:
        """Prepare for a corpus of so many tokens."""

    @abstractmethod
    def matches(self, tokens: Array, wanted: Bools) -> tuple[Ints, Ints, Ints]:
        """Return each match's start, stop and query. It may leave out queries not `wanted`."""


class AnyOf(Matcher):
    """One query, which any of its patterns may match."""

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        self._patterns = patterns
        self.longest = max(pattern.longest for pattern in patterns)

    def tune(self, sample: Array, tokens: int) -> None:
        for pattern in self._patterns:
            pattern.tune(sample, tokens)

    def matches(self, tokens: Array, wanted: Bools) -> tuple[Ints, Ints, Ints]:
        found = (pattern.search(tokens) for pattern in self._patterns)
        starts, stops = map(np.concatenate, zip(*found, strict=True))
        return starts, stops, np.zeros_like(starts)


class IdPattern(Pattern):
    def __init__(self, ids: Sequence[int]) -> None:
        self._ids = list(ids)
        self.longest = len(ids)
        self._order = list(range(len(ids)))

    def tune(self, sample: Array, tokens: int) -> None:
        counts = {token: np.count_nonzero(sample == token) for token in self._ids[:64]}
        self._order.sort(key=lambda place: counts.get(self._ids[place], len(sample)))

    def search(self, tokens: Array) -> tuple[Ints, Ints]:
        rarest, *others = self._order
        room = max(0, len(tokens) - self.longest + 1)
        starts = np.flatnonzero(tokens[rarest : rarest + room] == self._ids[rarest])
        if len(starts):
            for place in others:
                starts = starts[tokens[starts + place] == self._ids[place]]
        return starts, starts + self.longest


class TextPattern(Pattern):
    """Works on bytes, so it needs no encoder and misses no way of cutting the text.

    A *fit* is a token laid at an offset in the text, agreeing with it where the two overlap. A
    match is a chain of fits that covers the text. Chains are grown outwards from the tokens that
    can cover one byte: the byte for which those tokens are rarest.
    """

    def __init__(self, text: bytes, vocabulary: Vocabulary) -> None:
        self.longest = len(text)
        self._size = len(vocabulary)
        self._widths = ints([len(content or b"") for content in vocabulary.table] + [0])
        self._tokens, self._offsets = ints(sorted(set(_fits(text, vocabulary)))).reshape(-1, 2).T
        self._keys = self._key(self._tokens, self._offsets)
        self._fitting = self._sieve(self._tokens)
        self._kernels: Any = None
        self._anchor_at(len(text) // 2)

    def tune(self, sample: Array, tokens: int) -> None:
        self._kernels = compiled.kernels(tokens * _SECONDS_A_TOKEN)
        counts = np.bincount(self._known(sample), minlength=self._size + 1)[self._tokens] + 0.01
        ends = self._offsets, self._offsets + self._widths[self._tokens]
        starting, stopping = (
            np.bincount(np.clip(end, 0, self.longest), counts, self.longest + 1) for end in ends
        )
        covering = np.cumsum(starting - stopping)[:-1]
        self._anchor_at(int(covering.argmin()))

    def search(self, tokens: Array) -> tuple[Ints, Ints]:
        places = self._sifted(tokens)
        firsts = range(0, max(1, len(places)), _ANCHORS_AT_ONCE)
        chains = [self._chains(tokens, places[at : at + _ANCHORS_AT_ONCE]) for at in firsts]
        first, last = np.concatenate(chains, axis=1)
        starts, earliest = np.unique(first, return_index=True)
        return starts, last[earliest] + 1

    def _chains(self, tokens: Array, places: Ints) -> Ints:
        """Return the first and the last token of each match that is anchored at these places."""
        among_places, among_anchors = matches(self._known(tokens[places]), self._anchors[0])
        first = last = places[among_places]
        begin = self._anchors[1][among_anchors]
        end = begin + self._widths[self._anchors[0][among_anchors]]
        while (end < self.longest).any() or (begin > 0).any():
            # One step to the right for each chain that needs it, else one to the left.
            growing = end < self.longest
            unfinished = growing | (begin > 0)
            place = np.where(growing, last + 1, first - 1)
            token = self._known(tokens.take(place, mode="clip"))
            offset = np.where(growing, end, begin - self._widths[token])
            alive = unfinished & self._fitting[token] & (place >= 0) & (place < len(tokens))
            keys = self._key(token[alive], offset[alive])
            alive[alive] = self._keys.take(np.searchsorted(self._keys, keys), mode="clip") == keys
            right, left, kept = alive & growing, alive & ~growing, alive | ~unfinished
            first = (first - left)[kept]
            begin = np.where(left, offset, begin)[kept]
            last, end = (last + right)[kept], (end + right * self._widths[token])[kept]
        return ints([first, last])

    def _sifted(self, tokens: Array) -> Ints:
        """Return where the anchoring tokens are. This is nearly all of a search's time."""
        if self._kernels:
            places = np.empty(len(tokens), np.int64)
            return places[: self._kernels.sift(tokens, self._anchoring, places)]
        return np.flatnonzero(self._anchoring.take(tokens, mode="clip"))

    def _anchor_at(self, byte: int) -> None:
        covers = (self._offsets <= byte) & (byte < self._offsets + self._widths[self._tokens])
        self._anchors = self._tokens[covers], self._offsets[covers]
        self._anchoring = self._sieve(self._anchors[0])

    def _sieve(self, tokens: Ints) -> Array:
        sieve = np.zeros(self._size + 1, bool)
        sieve[tokens] = True
        return sieve

    def _known(self, tokens: Array) -> Ints:
        """Return the tokens, with all outside the vocabulary changed to one id that never fits."""
        wide = ints(tokens)
        return np.where((wide < 0) | (wide > self._size), self._size, wide)

    @staticmethod
    def _key(tokens: Ints, offsets: Ints) -> Ints:
        return tokens * 2**32 + offsets


def _fits(text: bytes, vocabulary: Vocabulary) -> Iterator[tuple[int, int]]:
    for token, content in enumerate(vocabulary.table):
        if not content:
            continue
        at = content.find(text[0])  # It holds the text's start, and perhaps more before it.
        while at >= 0:
            if text.startswith(content[at : at + len(text)]):
                yield token, -at
            at = content.find(text[0], at + 1)
        at = content.find(text[-1], 0, len(text))  # It holds the text's end.
        while at >= 0:
            if text.endswith(content[: at + 1]):
                yield token, len(text) - at - 1
            at = content.find(text[-1], at + 1, len(text))
        at = text.find(content)  # It lies within the text.
        while at >= 0:
            yield token, at
            at = text.find(content, at + 1)
