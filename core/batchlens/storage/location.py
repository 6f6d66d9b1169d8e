"""The one interface through which every corpus is read, wherever it is stored."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np

from batchlens.common.arrays import Array, Ints, groups
from batchlens.common.progress import in_threads
from batchlens.errors import Damage
from batchlens.storage.allowance import Cost

REMOTE_READS_AT_ONCE = 48
Item = TypeVar("Item")
Result = TypeVar("Result")


class Bytes(ABC):
    """A run of stored bytes: one file, or several shards."""

    path: Path
    size: int
    is_remote = False

    @abstractmethod
    def locate(self, offset: int, size: int) -> list[tuple["Location", int, int]]:
        """Return the (file, offset, size) pieces that hold these bytes."""

    def read(self, offset: int, count: int, dtype: np.dtype[np.generic]) -> Array:
        pieces = self.locate(offset, count * dtype.itemsize)
        items = np.empty(count, dtype)
        room = memoryview(items.view(np.uint8))  # type: ignore[arg-type]
        for file, start, size in pieces:
            file.fill(room[:size], start)
            room = room[size:]
        return items

    def read_bytes(self, offset: int, size: int) -> bytes:
        return self.read(offset, size, np.dtype(np.uint8)).tobytes()

    def read_ranges(self, offsets: Ints, sizes: Ints) -> bytes:
        """Read many scattered ranges, and return them joined in the order given."""
        return b"".join(map(self.read_bytes, offsets.tolist(), sizes.tolist()))

    def cost_of(self, size: int, requests: int) -> Cost:
        """Return the most that reading so many bytes, in so many ranges, takes from a server."""
        return Cost()

    def cost_of_scan(self, step: int) -> Cost:
        """Return what reading all of it takes from a server, `step` bytes at a time."""
        return Cost()


class Location(Bytes):
    """One read-only file. A read gives the bytes of the file that was opened, or a DataError."""

    @property
    @abstractmethod
    def identity(self) -> tuple[object, ...]:
        """A cache key that changes when the file is rewritten."""

    @abstractmethod
    def fill(self, room: memoryview, offset: int) -> None:
        """Fill all of `room` with the bytes from `offset`."""

    def expect_lookups(self, columns: list[range]) -> None:
        """Hint that these parts are tables, each cheaper to fetch whole once it is really used."""

    @staticmethod
    @abstractmethod
    def exists(path: Path) -> bool:
        """Return whether a file is there."""

    @staticmethod
    @abstractmethod
    def listing(folder: Path) -> list[str] | None:
        """Return the sorted names in a folder, or None if its server cannot list them."""

    def locate(self, offset: int, size: int) -> list[tuple["Location", int, int]]:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise self._too_short(offset, size)
        return [(self, offset, size)]

    def _too_short(self, offset: int, size: int) -> Damage:
        return Damage(
            "size-mismatch",
            f"{self.path} does not hold bytes {offset:,} to {offset + size:,}: "
            "it was cut short, or the index is damaged",
        )


def side_by_side(
    work: Callable[[Item], Result], items: Iterable[Item], remote: int
) -> Iterator[Result]:
    """Yield `work(item)` in order, with a thread for each of the `remote` items on servers."""
    return in_threads(work, items, min(remote, REMOTE_READS_AT_ONCE))


def read_across(file_of: Callable[[int], Bytes], files: Ints, offsets: Ints, sizes: Ints) -> bytes:
    """Read range i from `file_of(files[i])`, and return all joined. Servers are asked at once."""
    wanted = [(file_of(number), places) for number, places in groups(files)]

    def read(share: tuple[Bytes, Ints]) -> bytes:
        file, places = share
        return file.read_ranges(offsets[places], sizes[places])

    remote_files = sum(file.is_remote for file, _ in wanted)
    contents = side_by_side(read, wanted, remote_files)
    found = [b""] * len(files)
    for (_, places), content in zip(wanted, contents, strict=True):
        start = 0
        for place, size in zip(places.tolist(), sizes[places].tolist(), strict=True):
            found[place] = content[start : start + size]
            start += size
    return b"".join(found)
