"""Published corpora of finished windows, whose index need not be downloaded.

Every sequence has one length, so the lengths and the pointers follow from arithmetic. That holds
only for the very files that are listed here, so their sizes and the index's header are checked.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from batchlens.common.arrays import Array, Ints, expand
from batchlens.corpus.columns import FileColumn
from batchlens.corpus.index import HEADER, INT32, INT64, MAGIC, Index
from batchlens.corpus.shards import Shards, numbered_shards
from batchlens.errors import DataError
from batchlens.storage.dispatch import open_published
from batchlens.storage.location import Location
from batchlens.storage.urls import Url

_DTYPE, _DTYPE_CODE = np.dtype("<u2"), 8


@dataclass(frozen=True)
class PublishedCorpus:
    repository: str
    revision: str
    """A commit where one is known, so that the files cannot change."""
    windows: int
    window_length: int
    index_bytes: int
    shards: int
    shard_bytes: int
    last_shard_bytes: int

    @property
    def prefix(self) -> str:
        return f"hf://datasets/{self.repository}/document"

    @property
    def _pinned_prefix(self) -> Url:
        return Url(f"hf://datasets/{self.repository}@{self.revision}/document")

    def open_index(self) -> Index:
        file = open_published(Url(f"{self._pinned_prefix}.idx"), self.index_bytes)
        # The document table is a single zero.
        if file.read_bytes(0, HEADER.size) != HEADER.pack(MAGIC, 1, _DTYPE_CODE, self.windows, 1):
            raise DataError(
                f"The header of {file.path} is not the published one, of {self.windows:,} windows "
                "of uint16: it is not the file that this run read"
            )
        window_bytes = self.window_length * _DTYPE.itemsize
        lengths = _EvenColumn(file, HEADER.size, INT32, self.windows, self.window_length, 0)
        pointers = _EvenColumn(file, lengths.end, INT64, self.windows, 0, window_bytes)
        table = _EvenColumn(file, pointers.end, INT64, 1, 0, 0)
        return Index(file, "MMIDIDX", _DTYPE_CODE, _DTYPE, lengths, pointers, 1, table)

    def open_data(self) -> Shards:
        paths = numbered_shards(self._pinned_prefix, self.shards - 1)
        sizes = [self.shard_bytes] * (self.shards - 1) + [self.last_shard_bytes]
        files = dict(enumerate(map(open_published, paths, sizes)))
        return Shards(paths, files, self.windows * self.window_length * _DTYPE.itemsize)


PYTHIA_STANDARD = PublishedCorpus(
    repository="EleutherAI/pile-standard-pythia-preshuffled",
    revision="main",
    windows=146_432_000,
    window_length=2049,
    index_bytes=1_757_184_042,
    shards=21,
    shard_bytes=30_000_000_000,
    last_shard_bytes=78_336_000,
)
PYTHIA_DEDUPED = replace(
    PYTHIA_STANDARD,
    repository="EleutherAI/pile-deduped-pythia-preshuffled",
    revision="4647773ea142ab1ff5694602fa104bbf49088408",
)
_BY_PREFIX = {corpus.prefix: corpus for corpus in (PYTHIA_STANDARD, PYTHIA_DEDUPED)}


def published_at(prefix: Path) -> PublishedCorpus | None:
    return _BY_PREFIX.get(str(prefix))


class _EvenColumn(FileColumn):
    """A column of the file whose item i is known to be `first + i * step`, and is never read."""

    def __init__(
        self, file: Location, offset: int, dtype: np.dtype[Any], length: int, first: int, step: int
    ) -> None:
        super().__init__(file, offset, dtype, length)
        self._first = first
        self._step = step

    def announce_reading(self, task: str, items: int) -> None:
        pass

    def slice(self, start: int, stop: int) -> Array:
        places = np.arange(start, stop, dtype=np.int64)
        return (self._first + places * self._step).astype(self.dtype, copy=False)

    def runs(self, starts: Ints, counts: Ints) -> Ints:
        return self._first + expand(starts, counts) * self._step
