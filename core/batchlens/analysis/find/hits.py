"""What a search finds: places in a corpus, and the times that the run read each."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from batchlens.common.arrays import Array, Bools, Ints, expand, ints, owners_of
from batchlens.config.settings import STREAMS
from batchlens.corpus.protocol import Corpus
from batchlens.run.stream import NEVER

SIGHTING_ROW = np.dtype(
    [
        ("hit", "i4"),
        ("stream", "i1"),
        ("sample", "i8"),
        ("iteration", "i8"),
        ("position", "i4"),
        ("whole", "?"),
        ("times", "i4"),  # That the batch held the whole match there. A window can hold it twice.
    ]
)
_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Sighting:
    stream: str
    sample: int
    iteration: int | None
    position: int
    """Where in the window the match starts; below 0 if it starts in the window before."""
    whole: bool
    """False if the window's edge cuts the match."""
    ran: bool | None = None
    """False past the end of the log, and None where no log tells."""

    def as_dict(self) -> dict[str, Any]:
        return dict(vars(self))


@dataclass(slots=True, eq=False)
class Sightings:
    """One hit's sightings, packed as rows, because there may be millions."""

    table: Array
    """Of all the hits that were traced together."""
    first: int = 0
    stop: int = 0
    logged_until: int | None = None

    @property
    def rows(self) -> Array:
        return self.table[self.first : self.stop]

    def __len__(self) -> int:
        return self.stop - self.first

    def __iter__(self) -> Iterator[Sighting]:
        end = self.logged_until
        for start in range(0, len(self), _ROWS_AT_ONCE):
            rows = self.rows[start : start + _ROWS_AT_ONCE].tolist()
            for _, stream, sample, iteration, position, whole, _ in rows:
                when = None if iteration == NEVER else iteration
                ran = None if when is None or end is None else when <= end
                yield Sighting(STREAMS[stream], sample, when, position, whole, ran)


_UNSEEN = Sightings(np.empty(0, SIGHTING_ROW))


@dataclass(slots=True)  # Not frozen, which would make millions of them take twice as long.
class Hit:
    corpus: Corpus
    document: int
    offset: int
    length: int
    query: int = 0
    seen: Sightings = _UNSEEN

    def place_as_dict(self) -> dict[str, Any]:
        return {
            "corpus": str(self.corpus.prefix),
            "document": self.document,
            "offset": self.offset,
            "length": self.length,
            "query": self.query,
        }

    def as_dict(self) -> dict[str, Any]:
        return self.place_as_dict() | {"seen": [seen.as_dict() for seen in self.seen]}


@dataclass(frozen=True)
class HitGroup:
    """Some hits of one corpus in stored order, with their sightings as one table."""

    hits: list[Hit]
    logged_until: int | None

    @cached_property
    def rows(self) -> Array:
        sightings = [hit.seen for hit in self.hits]
        firsts = ints([seen.first for seen in sightings])
        tables = ints([id(seen.table) for seen in sightings])
        starts = np.flatnonzero(np.diff(tables, prepend=0)).tolist()
        parts = [_UNSEEN.table]
        for start, stop in pairwise([*starts, len(sightings)]):
            places = expand(firsts[start:stop], self.counts[start:stop])
            parts.append(sightings[start].table[places])
        return np.concatenate(parts)

    @cached_property
    def counts(self) -> Ints:
        return ints([hit.seen.stop - hit.seen.first for hit in self.hits])

    @cached_property
    def owners(self) -> Ints:
        """For each row, the place of its hit."""
        return owners_of(self.counts)

    @cached_property
    def queries(self) -> Ints:
        return ints([hit.query for hit in self.hits])

    @cached_property
    def trained(self) -> Bools:
        """For each row, whether a known iteration of the train stream read it."""
        rows = self.rows
        return np.asarray((rows["stream"] == STREAMS.index("train")) & (rows["iteration"] != NEVER))
