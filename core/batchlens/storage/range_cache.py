"""The ranges that were fetched from one server, kept in our cache.

They lie in packs, which are cache entries like any other, and are removed like them. A pack has a
fixed size, and only the process that made it writes to it, so it needs no lock on a shared file
system. Its `ranges` file is a table, and each row places one piece of `content`. A row's checksum
covers both, so a piece that is damaged or half written is simply fetched again.
"""

import hashlib
import json
import os
import struct
import time
import zlib
from bisect import bisect_left, insort
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from batchlens.common.arrays import ints, owners_of
from batchlens.storage import cache_folder

PIECE_BYTES = 2**16
_FORMAT_VERSION = 1
_ROW = struct.Struct("<16sqIII")
_ROWS = np.dtype(
    [("key", "S16"), ("offset", "<i8"), ("size", "<u4"), ("place", "<u4"), ("check", "<u4")]
)
_SMALLEST_PACK, _LARGEST_PACK = 2**14, 2**26
_BYTES_FOR_A_ROW = 512
_TOUCH_SECONDS = 5
_opening = Lock()


@dataclass(eq=False)
class _Pack:
    path: Path
    touched: float = float("-inf")


class _Piece(NamedTuple):
    offset: int
    size: int
    place: int
    check: int
    pack: _Pack


@dataclass
class _OwnPack:
    """The pack that this process is filling."""

    pack: _Pack
    capacity: int
    pid: int
    used_bytes: int = 0
    used_rows: int = 0

    def has_room(self, size: int) -> bool:
        has_row = self.used_rows < self.capacity // _BYTES_FOR_A_ROW
        return has_row and self.used_bytes + size <= self.capacity and self.pid == os.getpid()


def key_of(*parts: object) -> bytes:
    digest = hashlib.sha256(ascii(parts).encode()).digest()
    return digest[:15] + b"\1"  # numpy drops the zeros at the end of a string.


class RangeCache:
    def __init__(self, folder: Path, name: str, address: str) -> None:
        self._folder = folder
        self._label = f"data fetched from {name}"
        self._name_start = key_of(_FORMAT_VERSION, address).hex()[:16]
        self._lock = Lock()
        self._packs: list[_Pack] = []
        self._rows = np.empty(0, _ROWS)
        """Those of the packs that were there at the start, sorted by key."""
        self._pack_of_row = ints()
        self._find_packs()
        self._keys = self._rows["key"].copy()
        self._pieces: dict[bytes, list[_Piece]] = {}
        self._own: _OwnPack | None = None
        self._last_read: tuple[_Piece | None, bytes | None] = None, None
        """Look-ups come in ascending order, so many in a row fall into one piece."""

    def read(self, key: bytes, span: range, room: memoryview) -> list[range]:
        """Put what is held of the span into `room`, and return the parts that are not held."""
        missing = []
        reached = span.start
        for piece in self._overlapping(key, span):
            stop = min(piece.offset + piece.size, span.stop)
            if stop <= reached:
                continue
            last, content = self._last_read
            if piece is not last:
                content = self._content(key, piece)
                self._last_read = piece, content
            if content is None:
                continue
            if piece.offset > reached:
                missing.append(range(reached, piece.offset))
                reached = piece.offset
            part = content[reached - piece.offset : stop - piece.offset]
            room[reached - span.start : stop - span.start] = part
            reached = stop
        if reached < span.stop:
            missing.append(range(reached, span.stop))
        return missing

    def held_bytes(self, key: bytes, span: range) -> int:
        """Return how much of the span is held, without reading it."""
        held = 0
        reached = span.start
        for piece in self._overlapping(key, span):
            stop = min(piece.offset + piece.size, span.stop)
            held += max(0, stop - max(reached, piece.offset))
            reached = max(reached, stop)
        return held

    def write(self, key: bytes, offset: int, content: bytes) -> None:
        """Keep a range, if the cache can be written and its limit allows."""
        with self._lock:
            pieces = self._pieces_of(key)
            try:
                for start in range(0, len(content), PIECE_BYTES):
                    part = content[start : start + PIECE_BYTES]
                    piece = self._append(key, offset + start, part, len(content) - start)
                    if piece is None:
                        return
                    insort(pieces, piece, key=_offset_of)
            except OSError as error:
                self._own = None
                cache_folder.note_unusable(error)

    def recall(self, name: str) -> Any:
        """Return the fact that was last remembered under this name, or None."""
        key = key_of("fact", name)
        with self._lock:
            latest_first = self._pieces_of(key)[::-1]
        for piece in latest_first:
            content = self._content(key, piece)
            if content is not None:
                return json.loads(content)
        return None

    def remember(self, name: str, fact: object) -> None:
        """Keep a small fact, such as a file's size. The time stands in the place of an offset."""
        content = json.dumps(fact).encode()
        if len(content) <= PIECE_BYTES and self.recall(name) != fact:
            self.write(key_of("fact", name), time.time_ns(), content)

    def _overlapping(self, key: bytes, span: range) -> list[_Piece]:
        with self._lock:
            pieces = self._pieces_of(key)
            first = bisect_left(pieces, span.start - PIECE_BYTES + 1, key=_offset_of)
            return pieces[first : bisect_left(pieces, span.stop, key=_offset_of)]

    def _pieces_of(self, key: bytes) -> list[_Piece]:
        if key not in self._pieces:
            pieces = []
            own = slice(self._keys.searchsorted(key), self._keys.searchsorted(key, "right"))
            for row, pack in zip(self._rows[own].tolist(), self._pack_of_row[own], strict=True):
                _, offset, size, place, check = row
                pieces.append(_Piece(offset, size, place, check, self._packs[pack]))
            self._pieces[key] = sorted(pieces, key=_offset_of)
        return self._pieces[key]

    def _content(self, key: bytes, piece: _Piece) -> bytes | None:
        """Return a piece's bytes. If they are gone or damaged, forget the piece."""
        with suppress(OSError):
            with open(f"{piece.pack.path}/content", "rb", buffering=0) as file:
                content = os.pread(file.fileno(), piece.size, piece.place)
            if len(content) == piece.size and _checksum(key, piece.offset, content) == piece.check:
                _mark_used(piece.pack)
                return content
        with self._lock, suppress(ValueError):
            pieces = self._pieces[key]
            del pieces[pieces.index(piece, bisect_left(pieces, piece.offset, key=_offset_of))]
        return None

    def _find_packs(self) -> None:
        tables = []
        for path in self._folder.glob(f"{self._name_start}*/ranges"):
            with suppress(OSError):
                rows = np.fromfile(path, _ROWS)
                tables.append(rows[(rows["size"] > 0) & (rows["size"] <= PIECE_BYTES)])
                self._packs.append(_Pack(path.parent))
        if tables:
            rows = np.concatenate(tables)
            order = np.argsort(rows["key"])
            self._rows = rows[order]
            self._pack_of_row = owners_of(ints([len(table) for table in tables]))[order]

    def _append(self, key: bytes, offset: int, content: bytes, coming: int) -> _Piece | None:
        own = self._own
        if not own or not own.has_room(len(content)) or not own.pack.path.exists():
            own = self._own = self._new_pack(len(content), coming)
        if own is None:
            return None
        check = _checksum(key, offset, content)
        piece = _Piece(offset, len(content), own.used_bytes, check, own.pack)
        row = _ROW.pack(key, offset, piece.size, piece.place, check)
        _write_at(f"{own.pack.path}/content", piece.place, content)
        _write_at(f"{own.pack.path}/ranges", own.used_rows * _ROW.size, row)
        own.used_bytes += piece.size
        own.used_rows += 1
        _mark_used(own.pack)
        return piece

    def _new_pack(self, least: int, coming: int) -> _OwnPack | None:
        """Each pack is larger than the last, so that short work takes little of the cache."""
        largest = min(_LARGEST_PACK, cache_folder.size_limit() // 4)
        last = self._own.capacity if self._own else 0
        capacity = min(largest, max(_SMALLEST_PACK, coming, last + last // 2))
        if capacity < max(least, _BYTES_FOR_A_ROW):
            return None
        about = json.dumps({"label": self._label})
        sizes = {"content": capacity, "ranges": capacity // _BYTES_FOR_A_ROW * _ROW.size}
        cache_folder.make_room(sum(sizes.values()) + len(about))
        path = self._folder / (self._name_start + os.urandom(8).hex())
        self._folder.mkdir(parents=True, exist_ok=True)
        path.mkdir(mode=0o700)  # The data may have needed keys that other users lack.
        for name, size in sizes.items():
            with (path / name).open("xb") as file:
                file.truncate(size)
        (path / cache_folder.ABOUT).write_text(about)
        return _OwnPack(_Pack(path), capacity, os.getpid())


def cache_of(name: str, address: str) -> RangeCache:
    with _opening:
        return _opened(cache_folder.entries_folder(), name, address)


_opened = lru_cache(RangeCache)


def _offset_of(piece: _Piece) -> int:
    return piece.offset


def _checksum(key: bytes, offset: int, content: bytes) -> int:
    return zlib.crc32(content, zlib.crc32(key + struct.pack("<q", offset)))


def _write_at(path: str, place: int, content: bytes) -> None:
    with open(path, "r+b", buffering=0) as file:
        os.pwrite(file.fileno(), content, place)


def _mark_used(pack: _Pack) -> None:
    if time.monotonic() - pack.touched > _TOUCH_SECONDS:
        pack.touched = time.monotonic()
        with suppress(OSError):
            os.utime(pack.path)
