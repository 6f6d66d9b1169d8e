"""Inferring the end-of-document id from the data, where no tokenizer names it."""

from collections import Counter
from functools import lru_cache, partial

import numpy as np

from batchlens.common.arrays import Array, Ints, joined, numbers, owners_of
from batchlens.common.progress import in_threads
from batchlens.corpus.even_sample import spread
from batchlens.corpus.protocol import Corpus
from batchlens.corpus.reader import IndexedCorpus
from batchlens.errors import DataError
from batchlens.storage.location import REMOTE_READS_AT_ONCE

_DOCUMENTS = 2000
# On a shared file system every read waits for milliseconds, so we make few, and several at once.
_NEIGHBOURS, _RUNS_AT_ONCE = 20, 8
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
    if not isinstance(corpus, IndexedCorpus):  # Only the EOD itself would tell where they end.
        return np.empty(0, corpus.dtype), joined([])
    table = corpus.index.table
    count = table.length - 1 if table.length > 1 else len(corpus)
    run_length = min(most, _NEIGHBOURS)
    runs = spread([range(1, count + 1)], most // run_length, run_length)
    workers = _RUNS_AT_ONCE if count > most else 1
    if corpus.is_remote:
        workers = REMOTE_READS_AT_ONCE
    tails = list(in_threads(partial(_tails_of, corpus), map(numbers, runs), workers))
    tokens = np.concatenate([np.empty(0, corpus.dtype), *(tokens for tokens, _ in tails)])
    return tokens, joined([lengths for _, lengths in tails])


def _tails_of(corpus: IndexedCorpus, documents: Ints) -> tuple[Array, Ints]:
    """Return the last tokens of some documents, which are numbered from 1 here."""
    table = corpus.index.table
    last = (table.take(documents) if table.length > 1 else documents) - 1
    last = last[(last >= 0) & (last < len(corpus))]
    lengths = corpus.lengths_of(last)
    last, lengths = last[lengths > 0], lengths[lengths > 0]
    kept = np.minimum(lengths, _TAIL)
    return corpus.gather(last, lengths - kept, kept), kept
