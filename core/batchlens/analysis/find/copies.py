"""The other documents of a run's corpora that hold a passage of one document."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from batchlens.analysis.find import Search, ids_query
from batchlens.common.arrays import Array
from batchlens.corpus.protocol import Corpus
from batchlens.errors import RangeError
from batchlens.run.run import Run

PASSAGE_TOKENS = 32
_MOST_COPIES = 500
_MOST_HITS = 200_000  # Repetitive junk holds its own passage at every turn.


@dataclass(frozen=True)
class Copy:
    prefix: Path
    document: int
    passage: range
    is_identical: bool


@dataclass(frozen=True)
class Copies:
    found: list[Copy]
    is_complete: bool


def copies_of(run: Run, corpus: Corpus, document: int, part: range = range(0)) -> Copies:
    """The passage is the middle of `part`, or of the document. Its start may be boilerplate."""
    tokens = corpus[document]
    if len(tokens) < 2:
        raise RangeError("This document holds too little to search for")
    query = ids_query(_passage(tokens, part or range(len(tokens))).tolist())
    found: dict[tuple[object, int], Copy] = {}
    is_complete = True
    for prefix in run.prefixes or [corpus.prefix]:
        hits = Search(run.documents_of(prefix), query).hits(_MOST_HITS)
        for count, hit in enumerate(hits, 1):
            is_complete &= count < _MOST_HITS
            key = hit.corpus.identity, hit.document
            if key in found or key == (corpus.identity, document):
                continue
            if len(found) == _MOST_COPIES:
                return Copies(list(found.values()), False)
            same_length = hit.corpus.length_of(hit.document) == len(tokens)
            is_identical = same_length and np.array_equal(hit.corpus[hit.document], tokens)
            passage = range(hit.offset, hit.offset + hit.length)
            found[key] = Copy(prefix, hit.document, passage, is_identical)
    return Copies(list(found.values()), is_complete)


def _passage(tokens: Array, part: range) -> Array:
    middle = (part.start + part.stop) // 2
    start = max(0, min(middle - PASSAGE_TOKENS // 2, len(tokens) - PASSAGE_TOKENS))
    return tokens[start : start + PASSAGE_TOKENS]
