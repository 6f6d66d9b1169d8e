"""The documents to find, indexed so that nearly every row is turned down by its first characters.

A row is looked up by the start of its folded text, then by the end, and only then folded whole.
Only digests of the documents are kept, so their length does not count against memory. A document
with unknown tokens is also kept as the pieces between them, which a row must hold in order.
"""

import hashlib
import re
from collections import defaultdict
from enum import IntEnum
from itertools import product
from typing import NamedTuple

import numpy as np

from batchlens.common.arrays import Array
from batchlens.text.vocabulary import Vocabulary
from batchlens.trace.folded_text import Folding

_END = 16  # Folded characters.
_FIRST = 3  # So few already turn down most texts of a large alphabet.
_SPECIAL = re.compile(rb" ?(<[^<>]+>|\[[A-Z_]+\])")
_UNKNOWN = re.compile(rb" ?(<\|?unk\|?>|\[unk\])", re.IGNORECASE)
_STRAY_CAPITALS = 0.001  # As a share of the tokens. NFKC after lowering turns ™ into TM.
_MOST_MARKERS = 64  # At one end of a document.
_TOKENS_AT_ONCE = 2**18


class Likeness(IntEnum):
    """How a row matches a document. A better match displaces the worse ones."""

    PARTIAL = 1
    """All but what the tokenizer turned into unknown tokens."""
    NORMALISED = 2
    EXACT = 3


class _Pieces(NamedTuple):
    document: int
    folded: list[str]


class Wanted:
    def __init__(self, vocabulary: Vocabulary, markers: set[int], sample: Array) -> None:
        """`markers` are the ids, such as the EOD, that preprocessing may have added.

        `sample` is some tokens of the corpus.
        """
        self._vocabulary = vocabulary
        self._markers = markers
        self.folding = Folding(vocabulary, _is_lower_case(sample, vocabulary))
        self._unknown_ids = [
            number
            for number, token in enumerate(vocabulary.table)
            if token and _UNKNOWN.fullmatch(token)
        ]
        self._tails_by_head: dict[str, set[str]] = defaultdict(set)
        self._openings: set[str] = set()
        self._by_folded: dict[bytes, set[int]] = defaultdict(set)
        self._by_text: dict[bytes, set[int]] = defaultdict(set)
        self.lone_heads: dict[str, list[_Pieces]] = defaultdict(list)
        """The documents with unknown tokens, by the one end that is certain."""
        self.lone_tails: dict[str, list[_Pieces]] = defaultdict(list)

    def add(self, document: int, tokens: Array) -> bool:
        """Return False if the document holds nothing to find it by."""
        start = self._markers_at(tokens[:_MOST_MARKERS])
        stop = len(tokens) - self._markers_at(tokens[start:][::-1][:_MOST_MARKERS])
        pieces = self._texts_between_unknowns(tokens[start:stop])
        folded = list(map(self.folding.fold, pieces))
        is_blank = len(pieces) == 1 and pieces[0].isspace()
        if not (any(folded) or is_blank):
            return False
        # A row can spell a marker out too. Then only the outermost one was added, or none.
        for first, last in product(
            {0, min(1, start), start}, {len(tokens), max(stop, len(tokens) - 1), stop}
        ):
            before = self._vocabulary.decode(tokens[first:start])
            after = self._vocabulary.decode(tokens[stop:last])
            if len(pieces) == 1:
                self._by_text[self._text_digest(before + pieces[0] + after)].add(document)
            whole = list(folded)
            whole[0] = self.folding.fold(before) + whole[0]
            whole[-1] += self.folding.fold(after)
            self._add_folded(document, whole)
        return True

    def _add_folded(self, document: int, pieces: list[str]) -> None:
        folded = "".join(pieces)
        head, tail = folded[:_END], folded[-_END:]
        self._tails_by_head[head].add(tail)
        self._openings.update(head[:length] for length in range(_FIRST + 1))
        if folded:
            self._by_folded[_digest(folded)].add(document)
        if len(pieces) > 1 and len(pieces[0]) >= _END:
            self.lone_heads[head].append(_Pieces(document, pieces))
        elif len(pieces) > 1 and len(pieces[-1]) >= _END:
            self.lone_tails[tail].append(_Pieces(document, pieces))

    def ends(self) -> list[tuple[str, str]]:
        """Return the folded start and end of each document."""
        return [(head, tail) for head, tails in self._tails_by_head.items() for tail in tails]

    def may_open(self, start: str) -> bool:
        """Return False if no text with this start can match."""
        if self.lone_tails:
            return True
        if start[:_FIRST].translate(self.folding)[:_FIRST] not in self._openings:
            return False
        head = self.folding.head(start, _END)
        return len(head) < _END or head in self._tails_by_head

    def matches(self, text: str) -> dict[int, Likeness] | None:
        """Return the documents that a row's text may have become."""
        folding = self.folding
        head = folding.head(text, _END)
        if head not in self._tails_by_head and not self.lone_tails:
            return None
        tail = folding.tail(text, _END)
        partial = [*self.lone_heads.get(head, ()), *self.lone_tails.get(tail, ())]
        if not partial and tail not in self._tails_by_head.get(head, ()):
            return None
        folded = folding.fold(text)
        found = {}
        for document, pieces in partial:
            if _holds_in_order(folded, pieces):
                found[document] = Likeness.PARTIAL
        normalised = self._by_folded.get(_digest(folded), ())
        found.update(dict.fromkeys(normalised, Likeness.NORMALISED))
        if normalised or not folded:
            exact = self._by_text.get(self._text_digest(text), ())
            found.update(dict.fromkeys(exact, Likeness.EXACT))
        return found

    def _markers_at(self, tokens: Array) -> int:
        """Return how many of the first tokens may have been added to the text."""
        spelled = self._vocabulary.bytes_of(tokens)
        known = self._vocabulary.knows(tokens)
        for count, token in enumerate(tokens.tolist()):
            looks_special = _SPECIAL.fullmatch(spelled[count]) and token not in self._unknown_ids
            if known[count] and token not in self._markers and not looks_special:
                return count
        return len(tokens)

    def _texts_between_unknowns(self, tokens: Array) -> list[str]:
        texts = []
        start = 0
        for stop in [*np.flatnonzero(np.isin(tokens, self._unknown_ids)).tolist(), len(tokens)]:
            cuts = range(start, stop, _TOKENS_AT_ONCE)
            stretches = (tokens[cut : min(cut + _TOKENS_AT_ONCE, stop)] for cut in cuts)
            texts.append("".join(self._vocabulary.decode_in_turn(stretches)))
            start = stop + 1
        return texts

    def _text_digest(self, text: str) -> bytes:
        if self.folding.lowers:
            text = text.lower()
        return _digest(text)


def _is_lower_case(sample: Array, vocabulary: Vocabulary) -> bool:
    """Only the data can tell: a tokenizer that lowers the case may still have capitals."""
    ids, counts = np.unique(sample, return_counts=True)
    capitals = 0
    for token, count in zip(vocabulary.bytes_of(ids), counts.tolist(), strict=True):
        if token != token.lower() and not _SPECIAL.fullmatch(token):
            capitals += count
    return capitals <= _STRAY_CAPITALS * len(sample)


def _holds_in_order(text: str, pieces: list[str]) -> bool:
    first, *middle, last = pieces
    if not text.startswith(first):
        return False
    place = len(first)
    for piece in middle:
        place = text.find(piece, place)
        if place < 0:
            return False
        place += len(piece)
    return text.endswith(last, place)


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()
