"""Finding documents that are stored more than once, in little memory.

The token scan sketches each document from its length and a few of its tokens. Only documents
with equal sketches are read again, and compared whole.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import IO

import numpy as np

from batchlens.common.arrays import Array, Ints, ints, pieces
from batchlens.common.progress import report
from batchlens.common.ranks import Ranks
from batchlens.corpus.protocol import Corpus
from batchlens.corpus.survey import EXAMPLES, Tally

SHORTEST = 8
"""Documents with fewer tokens than this are often alike by chance, and are not compared."""
SKETCH = np.dtype([("key", np.uint64), ("start", np.int64), ("length", np.int64)])
_PROBES = 6
_RANDOM = np.random.default_rng(0).integers(0, 2**63, _PROBES + 1, np.uint64)
_MIXERS = _RANDOM * np.uint64(2) + np.uint64(1)  # Odd, so that a product loses no bit.
_BUCKET_BITS = 12
_BUCKETS = 2**_BUCKET_BITS
_SKETCHES_AT_ONCE = 2**19
_COMPARED_AT_ONCE, _HEAD_TOKENS = 2**6, 2**14
_TOKENS_AT_ONCE = 2**22


def probe_places(starts: Ints, lengths: Ints) -> Ints:
    """Return, in ascending order, the places of the tokens that sketch these documents."""
    steps = lengths // (_PROBES + 1)
    return ints(starts[:, None] + steps[:, None] * np.arange(1, _PROBES + 1)).reshape(-1)


def sketches_of(starts: Ints, lengths: Ints, probed: Ints) -> Array:
    sketches = np.empty(len(starts), SKETCH)
    mixed = probed.view(np.uint64).reshape(-1, _PROBES) @ _MIXERS[1:]
    sketches["key"] = mixed + lengths.view(np.uint64) * _MIXERS[0]
    sketches["start"], sketches["length"] = starts, lengths
    return sketches


@dataclass
class Duplicates:
    compared: int = 0
    copies: Tally = field(default_factory=Tally)
    """The documents that repeat an earlier one."""


class SketchFile:
    """Sketches kept in a scratch file, from which those with like keys can be read together."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._waiting: list[Array] = []
        self._batches: list[Ints] = []
        """For each batch written, the record at which each of its buckets begins."""
        self._count = self._written = 0

    def add(self, sketches: Array) -> None:
        self._waiting.append(sketches)
        self._count += len(sketches)
        if self._count - self._written >= _SKETCHES_AT_ONCE:
            self._write()

    def duplicates(self, corpus: Corpus, ranks: Ranks) -> Duplicates:
        """Compare the documents that all the ranks sketched."""
        found = Duplicates(sum(ranks.together(self._write)))
        width = max(1, _BUCKETS * _SKETCHES_AT_ONCE // max(1, found.compared))
        for buckets in pieces(range(_BUCKETS), width):
            sketches = ranks.together(partial(self._read, buckets))
            starts = ranks.by_leader(partial(_copies_among, sketches, corpus))
            first = corpus.documents_at(starts[:EXAMPLES]).tolist()
            found.copies.count += len(starts)
            found.copies.first = sorted(found.copies.first + first)[:EXAMPLES]
        return found

    def _write(self) -> int:
        """Write the waiting sketches in order of bucket, and return how many the file holds."""
        if self._count > self._written:
            batch = np.concatenate(self._waiting)
            buckets = (batch["key"] >> np.uint64(64 - _BUCKET_BITS)).astype(np.uint16)
            self._file.write(batch.take(np.argsort(buckets, kind="stable")).data)
            ends = np.cumsum(np.bincount(buckets, minlength=_BUCKETS))
            self._batches.append(self._written + np.append(0, ends))
        self._waiting, self._written = [], self._count
        return self._count

    def _read(self, buckets: range) -> Array:
        content = bytearray()
        for begins in self._batches:
            first = int(begins[buckets.start])
            stop = int(begins[buckets.stop])
            self._file.seek(first * SKETCH.itemsize)
            content += self._file.read((stop - first) * SKETCH.itemsize)
        return np.frombuffer(content, SKETCH)


def _copies_among(parts: list[Array], corpus: Corpus) -> Ints:
    """Return where each document begins that has the tokens of an earlier one, ascending."""
    keys = np.sort(np.concatenate([part["key"] for part in parts]))
    shared = keys[1:][keys[1:] == keys[:-1]]
    if not len(shared):
        return ints()
    alike = np.concatenate([_with_keys(part, shared) for part in parts])
    alike = alike[np.lexsort((alike["start"], alike["key"]))]
    is_copy = np.zeros(len(alike), bool)
    seen: set[bytes] = set()
    current = None
    for some in pieces(range(len(alike)), _COMPARED_AT_ONCE):
        report(f"Comparing documents of {corpus.name}", some.start, len(alike))
        compared = alike[some.start : some.stop]
        digests = _digests(corpus, compared["start"], compared["length"])
        for place, key, digest in zip(some, compared["key"].tolist(), digests, strict=True):
            if key != current:
                current = key
                seen = set()
            is_copy[place] = digest in seen
            seen.add(digest)
    return ints(np.sort(alike["start"][is_copy]))


def _with_keys(sketches: Array, keys: Array) -> Array:
    """Return the sketches that have one of some ascending keys."""
    own = sketches["key"]
    return sketches.compress(keys.take(keys.searchsorted(own), mode="clip") == own)


def _digests(corpus: Corpus, starts: Ints, lengths: Ints) -> Iterator[bytes]:
    """Yield each document's digest. The beginnings, which are all of most, are read together."""
    size = corpus.dtype.itemsize
    heads = np.minimum(lengths, _HEAD_TOKENS)
    content = memoryview(corpus.data.read_ranges(starts * size, heads * size))
    for start, head, length in zip(starts.tolist(), heads.tolist(), lengths.tolist(), strict=True):
        digest = hashlib.sha256(content[: head * size])
        content = content[head * size :]
        for piece in pieces(range(start + head, start + length), _TOKENS_AT_ONCE):
            digest.update(corpus.tokens_between(piece.start, piece.stop).data)
        yield digest.digest()
