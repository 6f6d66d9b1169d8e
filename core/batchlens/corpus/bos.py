"""Telling from the data whether a corpus begins its documents with a BOS."""

from collections import Counter

import numpy as np

from batchlens.common.arrays import Array, ints, owners_of, starts_of
from batchlens.corpus.reader import IndexedCorpus

_DOCUMENTS, _HEAD = 500, 256
_LEAST_OPENINGS = 8
_SHARE_IF_NAMED, _SHARE_IF_INFERRED = 0.05, 0.4
_INSIDE_PER_OPENING = 0.05
_NEAR_THE_EOD = 16  # Tokenizers number their special tokens side by side.


def bos_in_use(
    corpus: IndexedCorpus, named: int | None, eod_id: int | None, by_table: bool
) -> int | None:
    """Return the tokenizer's BOS if documents begin with it.

    If none is `named`, return the id that begins many documents and is rare inside them.
    """
    heads, lengths = _document_heads(corpus, by_table)
    openings = Counter(heads[starts_of(lengths)].tolist())
    if named is not None:
        if openings[named] > _SHARE_IF_NAMED * len(lengths):
            return named
        return None
    for token, opened in openings.most_common(1):
        found = heads == token
        same_document = np.diff(owners_of(lengths)) == 0
        inside = found[1:] & ~found[:-1] & same_document  # A doubled BOS does not count.
        common = opened >= max(_LEAST_OPENINGS, _SHARE_IF_INFERRED * len(lengths))
        # An ordinary word can open most documents too, as `def` does in a corpus of functions.
        looks_special = eod_id is None or abs(token - eod_id) <= _NEAR_THE_EOD
        if common and token >= 0 and inside.sum() <= _INSIDE_PER_OPENING * opened * looks_special:
            return int(token)
    return None


def _document_heads(corpus: IndexedCorpus, by_table: bool) -> tuple[Array, Array]:
    """Return the first tokens of some documents, and how many came from each."""
    count = corpus.index.table.length - 1 if by_table else len(corpus)
    # Even steps could fall in time with a fault that recurs, such as in every other document.
    chosen = np.sort(np.random.default_rng(0).choice(count, min(count, _DOCUMENTS), replace=False))
    first = corpus.index.table.take(ints(chosen)) if by_table else ints(chosen)
    first = first[first < len(corpus)]
    lengths = corpus.lengths_of(first)
    first = first[lengths > 0]
    kept = np.minimum(lengths[lengths > 0], _HEAD)
    return corpus.gather(first, np.zeros_like(first), kept), kept
