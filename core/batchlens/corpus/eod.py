"""Inferring the end-of-document id from the data, where no tokenizer names it."""

from collections import Counter
from functools import lru_cache

import numpy as np

from batchlens.common.arrays import Array, distinct, ints, owners_of
from batchlens.corpus.reader import Corpus
from batchlens.errors import DataError

_DOCUMENTS = 2000
_TAIL = 256


@lru_cache(maxsize=64)
def infer_eod(corpus: Corpus) -> int | None:
    """Return the id that ends documents and, unlike a full stop, is rare inside them."""
    try:
        tails, lengths = document_tails(corpus, _DOCUMENTS)
    except DataError:
        return None
    if not len(lengths):
        return None
    ends = np.cumsum(lengths) - 1
    for token, endings in Counter(tails[ends].tolist()).most_common(3):
        found = tails == token
        same_document = np.diff(owners_of(lengths)) == 0
        inner = found[:-1] & ~found[1:] & same_document  # A doubled EOD does not count.
        everywhere = endings >= 0.99 * len(lengths) and inner.sum() <= 2 * endings
        exclusive = endings >= max(3, 0.02 * len(lengths)) and inner.sum() <= 0.25 * endings
        if everywhere or exclusive:
            return int(token)
    return None


def document_tails(corpus: Corpus, most: int) -> tuple[Array, Array]:
    """Return the last tokens of evenly spread documents, and how many came from each."""
    table = corpus.index.table
    count = table.length - 1 if table.length > 1 else len(corpus)
    chosen = distinct(ints(np.linspace(1, count, min(count, most))))
    last = (table.take(chosen) if table.length > 1 else chosen) - 1
    last = last[(last >= 0) & (last < len(corpus))]
    lengths = corpus.lengths_of(last)
    last, lengths = last[lengths > 0], lengths[lengths > 0]
    kept = np.minimum(lengths, _TAIL)
    return corpus.gather(last, lengths - kept, kept), kept
