"""What a search finds: places in a corpus, and the times that the run read each."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from batchlens.common.arrays import Array
from batchlens.config.settings import STREAMS
from batchlens.corpus.reader import Corpus
from batchlens.run.stream import NEVER

SIGHTING_ROW = np.dtype(
    [
        ("hit", "i4"),
        ("stream", "i1"),
        ("sample", "i8"),
        ("iteration", "i8"),
        ("position", "i4"),
        ("whole", "?"),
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


@dataclass(frozen=True, eq=False)
class Sightings:
    """One hit's sightings, packed as rows, because there may be millions."""

    rows: Array = field(default_factory=lambda: np.empty(0, SIGHTING_ROW))

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Sighting]:
        for start in range(0, len(self), _ROWS_AT_ONCE):
            rows = self.rows[start : start + _ROWS_AT_ONCE].tolist()
            for _, stream, sample, iteration, position, whole in rows:
                when = None if iteration == NEVER else iteration
                yield Sighting(STREAMS[stream], sample, when, position, whole)


_UNSEEN = Sightings()


@dataclass(frozen=True)
class Hit:
    corpus: Corpus
    document: int
    offset: int
    length: int
    seen: Sightings = _UNSEEN
