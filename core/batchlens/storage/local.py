"""Local files, fetched with positioned reads.

A mapping touched at random costs resident memory and read-ahead, and turns a file that is
truncated meanwhile into a bus error. A read costs only its bytes, and raises an error.
"""

import operator
import os
import stat
from functools import lru_cache
from pathlib import Path

from batchlens.common.arrays import Ints
from batchlens.errors import DataError, explain, file_error
from batchlens.storage.location import Location

OPEN_FILES = 64
_ATTRIBUTES = ("nlink", "mode", "uid", "gid")

_NEAR, _MOST_READ_OVER = 2**14, 2**21  # Pieces this close are cheaper to read as one.


class File(Location):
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

    @property
    def identity(self) -> tuple[object, ...]:
        # The change time catches a rewrite that kept the size and the modification time.
        return self.inode, self.size, self._status.st_mtime_ns, self._status.st_ctime_ns

    @staticmethod
    def exists(path: Path) -> bool:
        return os.path.isfile(path)

    @staticmethod
    def listing(folder: Path) -> list[str]:
        try:
            return sorted(os.listdir(folder))
        except OSError:
            return []

    def open(self, scattered: bool = False) -> "Descriptor":
        return _pooled(self, scattered)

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
        same = (getattr(now, f"st_{n}") == getattr(then, f"st_{n}") for n in _ATTRIBUTES)
        touched = now.st_ctime_ns != then.st_ctime_ns and all(same)
        if touched or (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns):
            raise DataError(f"{self.path} changed while it was open: open it again")

    def read_ranges(self, offsets: Ints, sizes: Ints) -> bytes:
        # Lists, because a batch may want one range from each of a thousand files.
        firsts, counts = offsets.tolist(), sizes.tolist()
        low = min(firsts, default=-1)
        high = max(map(operator.add, firsts, counts), default=0)
        if low >= 0 and high <= self.size:
            if 0 < high - low <= min((len(offsets) - 1) * _NEAR, _MOST_READ_OVER):
                block = self.read_bytes(low, high - low)
                starts = offsets - low
                cuts = map(slice, starts.tolist(), (starts + sizes).tolist())
                return b"".join(map(block.__getitem__, cuts))
            descriptor = self.open(scattered=True)
            numbers = [descriptor.number] * len(offsets)
            try:
                content = b"".join(map(os.pread, numbers, counts, firsts))
            except OSError:
                content = b""
            if len(content) == sum(counts):
                self.check_unchanged(descriptor)
                return content
        return super().read_ranges(offsets, sizes)  # Slow, but it names what is wrong.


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
