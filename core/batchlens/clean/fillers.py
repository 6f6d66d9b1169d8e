"""Choosing the text that takes a document's place.

Where the splits are known, it comes from documents drawn at random from the junk's own split: junk
comes in clusters, so its neighbours are a poor choice. Where they are not known, it comes from the
nearest documents before the junk. Every trainer puts train first, so those are never held out when
the junk is trained on. The draws are seeded, and the same command writes the same bytes.
"""

import random
from bisect import bisect_right
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from batchlens.common.arrays import Array, Ints, ints
from batchlens.corpus.reader import IndexedCorpus
from batchlens.errors import SettingError

_CANDIDATES = 32  # Of so many, one that is long enough is preferred.
_MOST_MARKERS = 2  # Some corpora double the EOD. A longer run is itself the junk.
_OPENING = 64  # Tokens. A document that opens like the junk is taken for a copy of it.


class Fillers:
    def __init__(
        self, corpus: IndexedCorpus, junk: Ints, bounds: list[int] | None, markers: set[int]
    ) -> None:
        """`markers` are the ids that begin or end documents."""
        self._corpus = corpus
        self._bounds = bounds
        self._markers = list(markers)
        self._unfit = set(junk.tolist())
        self._junk_openings = set(map(self._opening, junk.tolist()))
        self._used: set[int] = set()

    def replacement(self, document: int) -> Array:
        """Return as many tokens as the document has, with its markers at both ends."""
        tokens = self._corpus[document]
        place = self._markers_at(tokens)
        stop = len(tokens) - self._markers_at(tokens[::-1])
        chance = random.Random(document)
        while place < stop:
            filler = self._next_text(document, stop - place, chance)
            tokens[place : place + len(filler)] = filler
            place += len(filler)
        return tokens

    def _markers_at(self, tokens: Array) -> int:
        count = 0
        for token in tokens[:_MOST_MARKERS].tolist():
            if token not in self._markers:
                break
            count += 1
        return count

    def _next_text(self, document: int, wanted: int, chance: random.Random) -> Array:
        while True:
            donor = self._donor(document, wanted, chance)
            length = min(self._corpus.length_of(donor), wanted + _OPENING)
            tokens = self._corpus.gather(ints([donor]), ints([0]), ints([length]))
            text = tokens[~np.isin(tokens, self._markers)]
            if len(text) and self._opening(donor) not in self._junk_openings:
                self._used.add(donor)
                return text[:wanted]
            self._unfit.add(donor)

    def _donor(self, document: int, wanted: int, chance: random.Random) -> int:
        candidates = self._unused(document, chance)
        if not candidates:  # Every document has been used once, so they are used again.
            self._used.clear()
            candidates = self._unused(document, chance)
        if not candidates:
            raise self._no_text(document)
        lengths = self._corpus.lengths_of(ints(candidates))
        long_enough = np.flatnonzero(lengths > wanted)
        if len(long_enough):
            return candidates[int(long_enough[0])]
        return candidates[lengths.argmax()]

    def _unused(self, document: int, chance: random.Random) -> list[int]:
        for numbers in self._sources(document, chance):
            free = (n for n in numbers if n not in self._unfit and n not in self._used)
            candidates = list(islice(free, _CANDIDATES))
            if candidates:
                return candidates
        return []

    def _sources(self, document: int, chance: random.Random) -> Iterator[Iterator[int] | range]:
        """Yield the documents that may give text: the best choice first, then the next best."""
        if self._bounds is None:
            yield range(document - 1, -1, -1)
            # Junk at the very start has too little before it. No run holds out half its data.
            yield range(document + 1, len(self._corpus) // 2)
            return
        place = bisect_right(self._bounds, document)
        first, stop = self._bounds[place - 1], self._bounds[place]
        start = chance.randrange(first, stop)
        yield chain(range(start, stop), range(first, start))

    def _opening(self, document: int) -> bytes:
        length = min(self._corpus.length_of(document), _OPENING)
        return self._corpus.gather(ints([document]), ints([0]), ints([length])).tobytes()

    def _no_text(self, document: int) -> SettingError:
        if self._bounds is None:
            return SettingError(
                f"No text before document {document:,} can take its place, and later text may be "
                "held out. Name the run too, or give its --split"
            )
        return SettingError(
            f"The split of document {document:,} holds no other text to put in its place. Clean "
            "without --keep-order"
        )
