"""Scanning a `.bin` for some queries, from start to end."""

from collections.abc import Iterator
from itertools import repeat

import numpy as np

from batchlens.analysis.find.hits import Hit
from batchlens.analysis.find.patterns import Matcher
from batchlens.common.arrays import Array, Ints, ints, pieces
from batchlens.common.progress import in_threads, note, report
from batchlens.common.ranks import Ranks
from batchlens.corpus.even_sample import sample_tokens
from batchlens.corpus.protocol import Corpus
from batchlens.storage.allowance import announce

CHUNK_TOKENS = 2**20
_HITS_AT_ONCE = 4096


def announce_search(corpora: list[Corpus]) -> None:
    remote = (corpus for corpus in corpora if corpus.is_remote)
    costs = (corpus.data.cost_of_scan(CHUNK_TOKENS * corpus.dtype.itemsize) for corpus in remote)
    announce("Searching", costs)


def scan(
    corpus: Corpus, matcher: Matcher, room: Ints, workers: int, ranks: Ranks
) -> Iterator[list[Hit]]:
    """Yield this rank's hits in stored order, in lists that keep coming even if empty.

    `room` is how many more hits each query may have. The caller lowers it as the scan goes on.
    """
    extents = corpus.readable()
    if sum(map(len, extents)) < corpus.stored_tokens:
        note(f"Some shards of {corpus.prefix} are missing: searching only the others")
    if corpus.split_into_sentences:
        note(f"{corpus.prefix} is split into sentences, and a match must lie within one of them")
    matcher.tune(sample_tokens(corpus, places=64, length=4096), corpus.stored_tokens)

    def search(job: tuple[range, int]) -> tuple[int, Array]:
        chunk, limit = job
        tokens = corpus.tokens_between(chunk.start, min(chunk.stop + matcher.longest, limit))
        starts, stops, queries = matcher.matches(tokens, room > 0)
        _, once = np.unique(starts * matcher.queries + queries, return_index=True)
        own = once[starts[once] < len(chunk)]
        # Narrow, because several chunks wait their turn, and every token may be a match.
        return chunk.start, np.array([starts[own], stops[own], queries[own]], np.int32)

    size = CHUNK_TOKENS // matcher.chunks_in_one
    jobs = [(chunk, extent.stop) for extent in extents for chunk in pieces(extent, CHUNK_TOKENS)]
    share = ranks.share(len(jobs))
    own_jobs = (
        (part, limit)
        for chunk, limit in jobs[share.start : share.stop]
        for part in pieces(chunk, size)
    )
    held: list[Ints] = []  # A look in the index costs about as much for one match as for many.
    for done, (origin, found) in enumerate(in_threads(search, own_jobs, workers), 1):
        report(f"Searching {corpus.name}", (done - 1) // matcher.chunks_in_one, len(share))
        for some in pieces(range(found.shape[1]), _HITS_AT_ONCE):
            held.append(found[:, some.start : some.stop] + ints([[origin], [origin], [0]]))
            if sum(rows.shape[1] for rows in held) >= _HITS_AT_ONCE:
                yield _take_hits(corpus, held, room)
        if done % matcher.chunks_in_one == 0:
            yield _take_hits(corpus, held, room)
    yield _take_hits(corpus, held, room)


def _take_hits(corpus: Corpus, held: list[Ints], room: Ints) -> list[Hit]:
    """Empty the list of matches, and return those that are hits."""
    if not held:
        return []
    rows = np.concatenate(held, axis=1)
    held.clear()
    starts, stops, queries = rows[:, room[rows[2]] > 0]
    if not len(starts):
        return []
    documents = np.maximum(corpus.documents_at(starts), 0)
    offsets = starts - corpus.starts_of(documents)
    # Neighbours in the file are not neighbours in training, so a match must lie in one document.
    inside = (offsets >= 0) & (offsets + stops - starts <= corpus.lengths_of(documents))
    columns = (column[inside].tolist() for column in (documents, offsets, stops - starts, queries))
    return list(map(Hit, repeat(corpus), *columns))
