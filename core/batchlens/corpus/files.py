"""Read-only files, fetched with positioned reads.

A mapping touched at random costs resident memory and read-ahead, and turns a file that is
truncated meanwhile into a bus error. A read costs only its bytes, and raises an error.
"""

import os
import stat
from abc import ABC, abstractmethod
from functools import lru_cache
from pathlib import Path

import numpy as np

from batchlens.common.arrays import Array, Ints
from batchlens.errors import Damage, DataError, explain, file_error

OPEN_FILES = 64
_ATTRIBUTES = ("nlink", "mode", "uid", "gid")

_NEAR, _MOST_READ_OVER = 2**14, 2**21  # Pieces this close are cheaper to read as one.


class Bytes(ABC):
    """A run of bytes on disk: one file, or several shards."""

    path: Path
    size: int

    @abstractmethod
    def locate(self, offset: int, size: int) -> list[tuple["File", int, int]]:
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

    def gather(self, offsets: Ints, sizes: Ints) -> bytes:
        """Read many scattered pieces, and return them joined."""
        return b"".join(map(self.read_bytes, offsets.tolist(), sizes.tolist()))


class File(Bytes):
    def __init__(self, path: Path) -> None:
        try:
            status = os.stat(path)
        except (OSError, ValueError) as error:
            raise file_error(error) from error
        if not stat.S_ISREG(status.st_mode):
            raise DataError(f"{path} is not a regular file")
        self.path = path
        self.size = status.st_size
        self.inode, self._status = status.st_ino, status
        # The change time catches a rewrite that kept the size and the modification time.
        self.identity = (self.inode, self.size, status.st_mtime_ns, status.st_ctime_ns)

    def open(self, scattered: bool = False) -> "Descriptor":
        return _pooled(self, scattered)

    def locate(self, offset: int, size: int) -> list[tuple["File", int, int]]:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise self._too_short(offset, size)
        return [(self, offset, size)]

    def fill(self, room: memoryview, offset: int) -> None:
        descriptor = self.open()
        while room:
            try:
                count = os.preadv(descriptor.number, [room], offset)
            except OSError as error:
                raise DataError(f"{self.path}: {explain(error)}") from error
            if not count:
                raise self._too_short(offset, len(room))
            room, offset = room[count:], offset + count
        self.check_unchanged(descriptor)

    def check_unchanged(self, descriptor: "Descriptor") -> None:
        """Call this after reading: what was read may belong to neither the old file nor the new."""
        now = os.fstat(descriptor.number)
        then = self._status
        # A new link, owner or mode moves the change time too, and leaves the content alone.
        explained = any(getattr(now, f"st_{n}") != getattr(then, f"st_{n}") for n in _ATTRIBUTES)
        touched = now.st_ctime_ns != then.st_ctime_ns and not explained
        if touched or (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns):
            raise DataError(f"{self.path} changed while it was open: open it again")

    def gather(self, offsets: Ints, sizes: Ints) -> bytes:
        if len(offsets) and offsets.min() >= 0 and (sizes <= self.size - offsets).all():
            low = int(offsets.min())
            high = int((offsets + sizes).max())
            if 0 < high - low <= min((len(offsets) - 1) * _NEAR, _MOST_READ_OVER):
                block = self.read_bytes(low, high - low)
                starts = offsets - low
                cuts = map(slice, starts.tolist(), (starts + sizes).tolist())
                return b"".join(map(block.__getitem__, cuts))
            descriptor = self.open(scattered=True)
            numbers = [descriptor.number] * len(offsets)
            try:
                content = b"".join(map(os.pread, numbers, sizes.tolist(), offsets.tolist()))
            except OSError:
                content = b""
            if len(content) == sizes.sum():
                self.check_unchanged(descriptor)
                return content
        return super().gather(offsets, sizes)  # Slow, but it names what is wrong.

    def _too_short(self, offset: int, size: int) -> Damage:
        return Damage(
            "size-mismatch",
            f"{self.path} does not hold bytes {offset:,} to {offset + size:,}: "
            "it was cut short, or the index is damaged",
        )


class Descriptor:
    """An open file, which closes when neither the pool nor any reader refers to it."""

    number = -1

    def __init__(self, file: File, scattered: bool) -> None:
        try:
            self.number = os.open(file.path, os.O_RDONLY)
        except OSError as error:
            raise file_error(error) from error
        if os.fstat(self.number).st_ino != file.inode:
            raise DataError(f"{file.path} was replaced while it was open: open it again")
        if scattered and hasattr(os, "posix_fadvise"):
            os.posix_fadvise(self.number, 0, 0, os.POSIX_FADV_RANDOM)

    def __del__(self, close: object = os.close) -> None:
        # The default argument outlives the module at interpreter exit.
        if self.number >= 0 and callable(close):
            close(self.number)


_pooled = lru_cache(maxsize=OPEN_FILES)(Descriptor)
