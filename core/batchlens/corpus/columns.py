"""One-dimensional arrays that may be too large to load, behind one interface."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from batchlens.common.arrays import Array, Ints, expand, ints, joined, pieces
from batchlens.common.progress import report
from batchlens.errors import DataError
from batchlens.storage.allowance import announce
from batchlens.storage.local import File
from batchlens.storage.location import Location

CHUNK = 2**20
PAGE = 4096
_CLOSE = 512  # Bytes between wanted items, below which it pays to read all that lies between.


class Column(ABC):
    dtype: np.dtype[Any]
    length: int

    @abstractmethod
    def slice(self, start: int, stop: int) -> Array:
        """Return items [start, stop), in the stored dtype."""

    @abstractmethod
    def runs(self, starts: Ints, counts: Ints) -> Ints:
        """Return the items of several ranges, in one array."""

    def take(self, places: Ints) -> Ints:
        if not len(places):
            return ints()
        low = int(places.min())
        high = int(places.max()) + 1
        if (high - low) * self.dtype.itemsize <= min(len(places) * PAGE, 4 * CHUNK):
            return ints(self.slice(low, high)[places - low])  # One read beats many.
        return self.runs(places, np.ones_like(places))

    def __getitem__(self, place: int) -> int:
        return int(self.slice(place, place + 1)[0])

    def announce_reading(self, task: str, items: int) -> None:  # noqa: B027
        """State what reading so many items will fetch, if they are on a server."""

    def chunks(self, task: str, span: range | None = None) -> Iterator[tuple[int, Array]]:
        """Yield the column in chunks, each with the place of its first item."""
        span = range(self.length) if span is None else span
        self.announce_reading(task, len(span))
        for piece in pieces(span, CHUNK):
            report(task, piece.start - span.start, len(span))
            yield piece.start, self.slice(piece.start, piece.stop)

    def places_of(self, values: Ints, task: str) -> Ints:
        """Return every place that holds one of the values."""
        # A small sieve stays in the processor's cache, where a table of all ids would not.
        sieve = np.zeros(2**18, bool)
        sieve[values & (len(sieve) - 1)] = True
        found = []
        for start, chunk in self.chunks(task):
            likely = np.flatnonzero(sieve.take(chunk & (len(sieve) - 1)))
            found.append(start + likely[np.isin(chunk[likely], values)])
        return joined(found)

    def count_below(self, values: Ints, step: int = 1) -> Ints:
        """Return how many of the sorted items at 0, step, 2·step… are below each value."""
        low = np.zeros_like(values)
        high = np.full_like(values, self.length // step)
        while (low < high).any():
            undecided = np.flatnonzero(low < high)
            middle = (low[undecided] + high[undecided]) // 2
            distinct, back = np.unique(middle, return_inverse=True)
            below = self.take(distinct * step)[back] < values[undecided]
            low[undecided[below]] = middle[below] + 1
            high[undecided[~below]] = middle[~below]
        return low


class MemoryColumn(Column):
    def __init__(self, items: Array) -> None:
        self.items = items
        self.dtype = items.dtype
        self.length = len(items)

    def slice(self, start: int, stop: int) -> Array:
        return self.items[start:stop]

    def runs(self, starts: Ints, counts: Ints) -> Ints:
        return ints(self.items[expand(starts, counts)])


class FileColumn(Column):
    def __init__(self, file: Location, offset: int, dtype: np.dtype[Any], length: int) -> None:
        self.file, self.offset, self.dtype, self.length = file, offset, dtype, length

    @property
    def end(self) -> int:
        return self.offset + self.length * self.dtype.itemsize

    def announce_reading(self, task: str, items: int) -> None:
        if self.file.is_remote:
            size = min(items * self.dtype.itemsize, self.file.cost_of_scan(CHUNK).size)
            announce(task, [self.file.cost_of(size, -(-items // CHUNK))])

    def mapped(self) -> Array:
        """Return the whole column as a read-only `numpy.memmap`."""
        if not isinstance(self.file, File):
            raise DataError(f"{self.file.path} is on a server, so it cannot be mapped as an array")
        if not self.length:  # The system cannot map nothing.
            return np.frombuffer(b"", self.dtype).view(np.memmap)
        self.slice(self.length - 1, self.length)  # Raises if the file has been cut short.
        descriptor = self.file.open()
        with open(descriptor.number, "rb", closefd=False) as file:
            return np.memmap(file, self.dtype, "r", self.offset, (self.length,))

    def slice(self, start: int, stop: int) -> Array:
        return self.file.read(self.offset + start * self.dtype.itemsize, stop - start, self.dtype)

    def take(self, places: Ints) -> Ints:
        lie_close = self.length * self.dtype.itemsize <= len(places) * _CLOSE
        if self.length <= CHUNK or not lie_close:
            return super().take(places)
        items = np.empty(len(places), np.int64)
        for piece in pieces(range(int(places.min()), int(places.max()) + 1), CHUNK):
            inside = (places >= piece.start) & (places < piece.stop)
            items[inside] = self.slice(piece.start, piece.stop)[places[inside] - piece.start]
        return items

    def runs(self, starts: Ints, counts: Ints) -> Ints:
        size = self.dtype.itemsize
        content = self.file.read_ranges(self.offset + starts * size, counts * size)
        return ints(np.frombuffer(content, self.dtype))
