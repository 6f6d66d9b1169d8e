"""Packs: the cache entries in which fetched ranges lie.

A pack has a fixed size, and only the process that made it writes to it, so it needs no lock on a
shared file system. Its `ranges` file is a table, and each row places one piece of `content`. A
row's checksum covers both, so a piece that is damaged or half written is simply fetched again.
"""

import json
import os
import struct
import time
import zlib
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from batchlens.common.arrays import Array
from batchlens.storage import cache_folder

PIECE_BYTES = 2**16
BYTES_FOR_A_ROW = 512
ROW = np.dtype(
    [("key", "S16"), ("offset", "<i8"), ("size", "<u4"), ("place", "<u4"), ("check", "<u4")]
)
_TOUCH_SECONDS = 5
_OPEN_PACKS = 8


@dataclass(eq=False)
class Pack:
    path: Path
    touched: float = float("-inf")

    def rows(self) -> Array:
        rows = np.fromfile(self.path / "ranges", ROW)
        return rows[(rows["size"] > 0) & (rows["size"] <= PIECE_BYTES)]

    def mark_used(self) -> None:
        if time.monotonic() - self.touched > _TOUCH_SECONDS:
            self.touched = time.monotonic()
            with suppress(OSError):
                os.utime(self.path)


class Piece(NamedTuple):
    offset: int
    size: int
    place: int
    check: int
    pack: Pack


class PackReader:
    """Reads one file's pieces. It keeps packs open, since opening is slow on a shared disk."""

    def __init__(self, key: bytes) -> None:
        self._key = key
        self._descriptors: dict[Pack, int] = {}
        self._last: Piece | None = None
        self._last_content: bytes | None = None

    def content(self, piece: Piece) -> bytes | None:
        """Return None if it is gone or damaged."""
        if piece is not self._last:  # Look-ups ascend, so many in a row fall into one piece.
            self._last = piece
            self._last_content = self._checked(piece)
        return self._last_content

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])

    def _checked(self, piece: Piece) -> bytes | None:
        try:
            content = os.pread(self._descriptor(piece.pack), piece.size, piece.place)
        except OSError:
            return None
        if len(content) != piece.size or _checksum(self._key, piece.offset, content) != piece.check:
            return None
        piece.pack.mark_used()
        return content

    def _descriptor(self, pack: Pack) -> int:
        if pack not in self._descriptors:
            if len(self._descriptors) >= _OPEN_PACKS:
                self.close()
            self._descriptors[pack] = os.open(pack.path / "content", os.O_RDONLY)
        return self._descriptors[pack]


class PackWriter:
    """A new pack, which this process fills."""

    def __init__(self, path: Path, capacity: int, label: str) -> None:
        self.capacity = capacity
        self._pack = Pack(path)
        self._pid = os.getpid()
        self._most_rows = capacity // BYTES_FOR_A_ROW
        self._used_bytes = 0
        self._used_rows = 0
        about = json.dumps({"label": label})
        sizes = {"content": capacity, "ranges": self._most_rows * ROW.itemsize}
        cache_folder.make_room(sum(sizes.values()) + len(about))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.mkdir(mode=0o700)  # The data may have needed keys that other users lack.
        for name, size in sizes.items():
            with (path / name).open("xb") as file:
                file.truncate(size)
        (path / cache_folder.ABOUT).write_text(about)

    def can_take(self, size: int) -> bool:
        return self._has_room(size) and self._pid == os.getpid() and self._pack.path.exists()

    def take(self, key: bytes, waiting: deque[tuple[int, bytes]]) -> list[Piece]:
        """Write as many of the (offset, content) as fit, and remove them from the queue."""
        first_byte, first_row = self._used_bytes, self._used_rows
        pieces, contents = [], []
        while waiting and self._has_room(len(waiting[0][1])):
            offset, content = waiting.popleft()
            check = _checksum(key, offset, content)
            pieces.append(Piece(offset, len(content), self._used_bytes, check, self._pack))
            contents.append(content)
            self._used_bytes += len(content)
            self._used_rows += 1
        rows = np.array([(key, p.offset, p.size, p.place, p.check) for p in pieces], ROW)
        self._write_at("content", first_byte, b"".join(contents))
        self._write_at("ranges", first_row * ROW.itemsize, rows.tobytes())
        self._pack.mark_used()
        return pieces

    def _has_room(self, size: int) -> bool:
        return self._used_rows < self._most_rows and self._used_bytes + size <= self.capacity

    def _write_at(self, name: str, place: int, content: bytes) -> None:
        with (self._pack.path / name).open("r+b") as file:
            file.seek(place)
            file.write(content)


def _checksum(key: bytes, offset: int, content: bytes) -> int:
    return zlib.crc32(content, zlib.crc32(key + struct.pack("<q", offset)))
