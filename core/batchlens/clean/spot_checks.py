"""Holding a new corpus against the original. Reading all of both would triple the time."""

import numpy as np

from batchlens.common.arrays import Ints, distinct, ints
from batchlens.corpus.reader import IndexedCorpus

_SPREAD, _NEIGHBOURS = 200, 1000
_END_TOKENS = 256


def documents_to_check(junk: Ints, count: int) -> Ints:
    """Return kept documents: those beside the junk, and others spread over the corpus."""
    some = junk[:: max(1, len(junk) // _NEIGHBOURS)]
    spread = ints(np.linspace(0, count - 1, _SPREAD))
    chosen = distinct(np.concatenate([some - 1, some + 1, spread]))
    chosen = chosen[(chosen >= 0) & (chosen < count)]
    return ints(chosen[~np.isin(chosen, junk)])


def are_alike(old: IndexedCorpus, before: Ints, new: IndexedCorpus, after: Ints) -> bool:
    """Return whether the documents have the same lengths, and the same tokens at both ends."""
    lengths = old.lengths_of(before)
    if not np.array_equal(lengths, new.lengths_of(after)):
        return False
    kept = np.minimum(lengths, _END_TOKENS)
    for offsets in (np.zeros_like(kept), lengths - kept):
        if not np.array_equal(old.gather(before, offsets, kept), new.gather(after, offsets, kept)):
            return False
    return True
