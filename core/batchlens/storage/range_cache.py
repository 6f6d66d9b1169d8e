"""The ranges that were fetched from one server, kept in packs and found again by their file."""

import hashlib
import json
import os
import time
from bisect import bisect_left, insort
from collections import deque
from collections.abc import Iterable
from contextlib import closing, suppress
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from batchlens.common.arrays import ints, owners_of
from batchlens.storage import cache_folder
from batchlens.storage.packs import (
    BYTES_FOR_A_ROW,
    PIECE_BYTES,
    ROW,
    Pack,
    PackReader,
    PackWriter,
    Piece,
)

_FORMAT_VERSION = 1
_SMALLEST_PACK, _LARGEST_PACK = 2**14, 2**26
_OFFSET = attrgetter("offset")
_opening = Lock()

Gap = tuple[range, memoryview]
"""Bytes of a file that are not held, and the room in which they belong."""


def key_of(*parts: object) -> bytes:
    digest = hashlib.sha256(ascii(parts).encode()).digest()
    return digest[:15] + b"\1"  # numpy drops the zeros at the end of a string.


class RangeCache:
    def __init__(self, folder: Path, name: str, address: str) -> None:
        self._folder = folder
        self._label = f"data fetched from {name}"
        self._name_start = key_of(_FORMAT_VERSION, address).hex()[:16]
        self._lock = Lock()
        self._pieces: dict[bytes, list[Piece]] = {}
        self._writer: PackWriter | None = None
        self._packs: list[Pack] = []
        tables = []
        for path in folder.glob(f"{self._name_start}*"):
            with suppress(OSError):
                pack = Pack(path)
                tables.append(pack.rows())
                self._packs.append(pack)
        rows = np.concatenate([np.empty(0, ROW), *tables])
        order = np.argsort(rows["key"])
        self._rows = rows[order]
        """Those of the packs that were there at the start, sorted by key."""
        self._keys = self._rows["key"].copy()
        self._pack_of_row = owners_of(ints([len(table) for table in tables]))[order]

    def read(self, key: bytes, spans: list[range], room: memoryview) -> list[Gap]:
        """Lay what is held of the spans end to end in `room`, and return the gaps."""
        gaps = []
        with closing(PackReader(key)) as reader:
            for span in spans:
                for gap in self._read_span(key, span, room, reader):
                    gaps.append((gap, room[gap.start - span.start : gap.stop - span.start]))
                room = room[len(span) :]
        return gaps

    def held_bytes(self, key: bytes, span: range) -> int:
        """Return how much of the span is held, without reading it."""
        held = 0
        reached = span.start
        for piece in self._overlapping(key, span):
            stop = min(piece.offset + piece.size, span.stop)
            held += max(0, stop - max(reached, piece.offset))
            reached = max(reached, stop)
        return held

    def write(self, key: bytes, ranges: Iterable[tuple[int, bytes]]) -> None:
        """Keep each (offset, content), if the cache can be written and its limit allows."""
        waiting: deque[tuple[int, bytes]] = deque()
        for offset, content in ranges:
            for start in range(0, len(content), PIECE_BYTES):
                waiting.append((offset + start, content[start : start + PIECE_BYTES]))
        with self._lock:
            pieces = self._pieces_of(key)
            try:
                while waiting:
                    writer = self._writer_for(waiting)
                    if not writer:
                        return
                    for piece in writer.take(key, waiting):
                        insort(pieces, piece, key=_OFFSET)
            except OSError as error:
                self._writer = None
                cache_folder.note_unusable(error)

    def recall(self, name: str) -> Any:
        """Return the fact that was last remembered under this name, or None."""
        key = key_of("fact", name)
        with self._lock:
            latest_first = self._pieces_of(key)[::-1]
        with closing(PackReader(key)) as reader:
            for piece in latest_first:
                content = reader.content(piece)
                if content is not None:
                    return json.loads(content)
        return None

    def remember(self, name: str, fact: object) -> None:
        """Keep a small fact, such as a file's size. The time stands in the place of an offset."""
        content = json.dumps(fact).encode()
        if len(content) <= PIECE_BYTES and self.recall(name) != fact:
            self.write(key_of("fact", name), [(time.time_ns(), content)])

    def _read_span(
        self, key: bytes, span: range, room: memoryview, reader: PackReader
    ) -> list[range]:
        missing = []
        reached = span.start
        for piece in self._overlapping(key, span):
            stop = min(piece.offset + piece.size, span.stop)
            if stop <= reached:
                continue
            content = reader.content(piece)
            if content is None:
                self._forget(key, piece)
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

    def _overlapping(self, key: bytes, span: range) -> list[Piece]:
        with self._lock:
            pieces = self._pieces_of(key)
            first = bisect_left(pieces, span.start - PIECE_BYTES + 1, key=_OFFSET)
            return pieces[first : bisect_left(pieces, span.stop, key=_OFFSET)]

    def _forget(self, key: bytes, piece: Piece) -> None:
        with self._lock, suppress(ValueError):
            pieces = self._pieces[key]
            del pieces[pieces.index(piece, bisect_left(pieces, piece.offset, key=_OFFSET))]

    def _pieces_of(self, key: bytes) -> list[Piece]:
        if key not in self._pieces:
            pieces = []
            own = slice(self._keys.searchsorted(key), self._keys.searchsorted(key, "right"))
            for row, pack in zip(self._rows[own].tolist(), self._pack_of_row[own], strict=True):
                _, offset, size, place, check = row
                pieces.append(Piece(offset, size, place, check, self._packs[pack]))
            self._pieces[key] = sorted(pieces, key=_OFFSET)
        return self._pieces[key]

    def _writer_for(self, waiting: deque[tuple[int, bytes]]) -> PackWriter | None:
        """Each pack is larger than the last, so that short work takes little of the cache."""
        next_size = len(waiting[0][1])
        if self._writer and self._writer.can_take(next_size):
            return self._writer
        needed = max(sum(len(content) for _, content in waiting), len(waiting) * BYTES_FOR_A_ROW)
        grown = self._writer.capacity * 3 // 2 if self._writer else _SMALLEST_PACK
        capacity = min(max(needed, grown), _LARGEST_PACK, cache_folder.size_limit() // 4)
        if capacity < max(next_size, BYTES_FOR_A_ROW):
            return None
        path = self._folder / (self._name_start + os.urandom(8).hex())
        self._writer = PackWriter(path, capacity, self._label)
        return self._writer


def cache_of(name: str, address: str) -> RangeCache:
    with _opening:
        return _opened(cache_folder.entries_folder(), name, address)


_opened = lru_cache(RangeCache)
