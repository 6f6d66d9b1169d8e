"""What a search finds: places in a corpus, and the times that the run read each."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from batchlens.common.arrays import Array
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


@dataclass(frozen=True, eq=False)
class Sightings:
    """One hit's sightings, packed as rows, because there may be millions."""

    rows: Array = field(default_factory=lambda: np.empty(0, SIGHTING_ROW))
    logged_until: int | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Sighting]:
        end = self.logged_until
        for start in range(0, len(self), _ROWS_AT_ONCE):
            rows = self.rows[start : start + _ROWS_AT_ONCE].tolist()
            for _, stream, sample, iteration, position, whole in rows:
                when = None if iteration == NEVER else iteration
                ran = None if when is None or end is None else when <= end
                yield Sighting(STREAMS[stream], sample, when, position, whole, ran)

    @property
    def first_iteration(self) -> int | None:
        """The first iteration that trained on the hit, unless the log ends before it."""
        for seen in self:  # The train stream's come first, by iteration.
            if seen.stream == "train" and seen.iteration is not None:
                return None if seen.ran is False else seen.iteration
        return None


_UNSEEN = Sightings()


@dataclass(frozen=True)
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
