"""Taking an even sample of a corpus that is too large to read."""

import numpy as np

from batchlens.common.arrays import Array, pieces
from batchlens.corpus.protocol import Corpus
from batchlens.storage.location import side_by_side


def spread(extents: list[range], places: int, length: int) -> list[range]:
    """Return about `places` evenly spread ranges of `length`, or everything if that is less."""
    total = sum(map(len, extents))
    if total <= places * length:
        return [piece for extent in extents for piece in pieces(extent, length)]
    found = []
    for extent in filter(None, extents):
        count = max(1, min(places * len(extent) // total, len(extent) // length))
        room = max(0, len(extent) - length)
        starts = (extent.start + room * n // max(1, count - 1) for n in range(count))
        found += [range(start, min(start + length, extent.stop)) for start in starts]
    return found


def sample_tokens(corpus: Corpus, places: int, length: int) -> Array:
    stretches = read_stretches(corpus, spread(corpus.readable(), places, length))
    return np.concatenate([np.empty(0, corpus.dtype), *stretches])


def read_stretches(corpus: Corpus, stretches: list[range]) -> list[Array]:
    """Return the tokens of each stretch. A server is asked for many at once."""

    def read(stretch: range) -> Array:
        return corpus.tokens_between(stretch.start, stretch.stop)

    remote = len(stretches) if corpus.is_remote else 0
    return list(side_by_side(read, stretches, remote))
