"""Scanning a `.bin` for a pattern, from start to end."""

from collections.abc import Iterator, Sequence

import numpy as np

from batchlens.analysis.find.hits import Hit
from batchlens.analysis.find.patterns import Pattern
from batchlens.common.arrays import Array, Ints, ints, pieces
from batchlens.common.progress import in_threads, note, report
from batchlens.common.ranks import Ranks
from batchlens.corpus.reader import Corpus
from batchlens.corpus.sampling import sample_tokens

CHUNK_TOKENS = 2**20


def scan(
    corpus: Corpus, patterns: Sequence[Pattern], workers: int, ranks: Ranks
) -> Iterator[list[Hit]]:
    """Yield this rank's hits in stored order, in one list for each chunk read."""
    extents = corpus.readable()
    if sum(map(len, extents)) < corpus.stored_tokens:
        note(f"Some shards of {corpus.prefix} are missing: searching only the others")
    if corpus.index.split_into_sentences:
        note(f"{corpus.prefix} is split into sentences, and a match must lie within one of them")
    sample = sample_tokens(corpus, places=64, length=4096)
    for pattern in patterns:
        pattern.tune(sample, corpus.stored_tokens)
    overlap = max(pattern.longest for pattern in patterns)

    def search(job: tuple[range, int]) -> tuple[int, Array]:
        chunk, limit = job
        tokens = corpus.tokens_between(chunk.start, min(chunk.stop + overlap, limit))
        starts, stops = map(np.concatenate, zip(*(p.search(tokens) for p in patterns), strict=True))
        starts, places = np.unique(starts, return_index=True)
        own = starts < len(chunk)
        # Narrow, because several chunks wait their turn, and every token may be a match.
        return chunk.start, np.array([starts[own], stops[places[own]]], np.int32)

    jobs = [(chunk, extent.stop) for extent in extents for chunk in pieces(extent, CHUNK_TOKENS)]
    share = ranks.share(len(jobs))
    found = in_threads(search, jobs[share.start : share.stop], workers)
    for done, (origin, ends) in enumerate(found):
        report(f"Searching {corpus.name}", done, len(share))
        for some in pieces(range(max(1, ends.shape[1])), 4096):
            yield _hits(corpus, *(origin + ints(ends[:, some.start : some.stop])))


def _hits(corpus: Corpus, starts: Ints, stops: Ints) -> list[Hit]:
    if not len(starts):
        return []
    documents = np.maximum(corpus.documents_at(starts), 0)
    offsets = starts - corpus.starts_of(documents)
    # Neighbours in the file are not neighbours in training, so a match must lie in one document.
    inside = (offsets >= 0) & (offsets + stops - starts <= corpus.lengths_of(documents))
    columns = (column[inside].tolist() for column in (documents, offsets, stops - starts))
    return [Hit(corpus, *row) for row in zip(*columns, strict=True)]
