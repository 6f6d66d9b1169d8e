"""A file on a server, read by ranges: from our cache first, then joined and in parallel."""

import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import astuple
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from batchlens.common.arrays import Ints, ints, pieces, starts_of
from batchlens.common.progress import note
from batchlens.errors import NoAnswer, NoSuchFile, ServerError
from batchlens.storage import cache_folder
from batchlens.storage.allowance import Cost, current_allowance
from batchlens.storage.location import Location
from batchlens.storage.range_cache import Gap, cache_of, key_of
from batchlens.storage.transfer import REQUEST_BYTES, Transfer, Version
from batchlens.storage.urls import Url

_NEAR = 2**14  # Ranges this close are cheaper to fetch as one.
_SILENT_SECONDS = 30  # For so long, a server that gave no answer is not asked what we remember.
_ABSENT_SECONDS = 2
_SMALL_FILE, _SMALL_INDEX, _LARGEST_TABLE = 2**18, 2**25, 2**29
_MANY_RANGES = 256
_looked_for: dict[tuple[str, Url], tuple[bool, float]] = {}
"""Whether each file was there, and when. Opening a run looks for each file many times."""


class RemoteFile(Location):
    is_remote = True

    def __init__(self, path: Path, published_size: int | None = None) -> None:
        """With a `published_size`, opening costs no request: each answer is checked against it."""
        self.path = Url(path)
        self._transfer = Transfer(self.path)
        server = self._transfer.server
        self._cache = cache_of(server.name, server.address)
        self._version: Version | None = None
        if published_size is None:
            self._version = _current_version(self._transfer)
            self.size = self._version.size
        else:
            self.size = published_size
            remembered = self._cache.recall(str(self.path))
            if remembered and remembered[0] == published_size:
                self._version = Version(*remembered)
        self._is_published = published_size is not None
        self._tables: list[range] = []
        self._checking = Lock()

    @property
    def identity(self) -> tuple[object, ...]:
        address = self._transfer.server.address
        if self._is_published:
            return address, str(self.path), self.size
        return address, str(self.path), self._version

    @staticmethod
    def exists(path: Path) -> bool:
        transfer = Transfer(Url(path))
        name = transfer.server.address, transfer.url
        found, when = _looked_for.get(name, (False, float("-inf")))
        if found or time.monotonic() - when < _ABSENT_SECONDS:
            return found
        try:
            _current_version(transfer)
        except NoSuchFile:
            return False
        return True

    @staticmethod
    def listing(folder: Path) -> list[str] | None:
        transfer = Transfer(Url(folder))
        if transfer.url.scheme != "s3":
            return None
        names: list[str] = _asked_or_recalled(transfer, f"{transfer.url}/", transfer.names)
        return names

    def expect_lookups(self, columns: list[range]) -> None:
        if self.size <= _SMALL_INDEX:
            columns = [range(self.size)]
        largest = min(_LARGEST_TABLE, cache_folder.size_limit() // 4)
        self._tables = [column for column in columns if len(column) <= largest]

    def cost_of(self, size: int, requests: int) -> Cost:
        is_hub = self._transfer.server.host.is_hub
        return Cost(size, requests, requests if is_hub else 0)

    def cost_of_scan(self, step: int) -> Cost:
        size = self.size - self._cache.held_bytes(self._key, range(self.size))
        return self.cost_of(size, -(-size // min(step, REQUEST_BYTES)))

    def fill(self, room: memoryview, offset: int) -> None:
        self._read_spans([range(offset, offset + len(room))], room)

    def read_ranges(self, offsets: Ints, sizes: Ints) -> bytes:
        outside = (offsets < 0) | (sizes < 0) | (sizes > self.size - offsets)
        if outside.any():
            first = int(outside.argmax())
            raise self._too_short(int(offsets[first]), int(sizes[first]))
        offsets, sizes = offsets[sizes > 0], sizes[sizes > 0]
        if not len(offsets):
            return b""
        starts, stops = _joined(offsets, offsets + sizes, 0)
        room = memoryview(bytearray(int((stops - starts).sum())))
        self._read_spans(list(map(range, starts.tolist(), stops.tolist())), room)
        span = np.searchsorted(starts, offsets, "right") - 1
        places = starts_of(stops - starts)[span] + offsets - starts[span]
        cuts = map(slice, places.tolist(), (places + sizes).tolist())
        return b"".join(map(room.__getitem__, cuts))

    @property
    def _key(self) -> bytes:
        return key_of(str(self.path), self._version)

    def _read_spans(self, spans: list[range], room: memoryview) -> None:
        """Fill `room` with the spans, which ascend and do not overlap."""
        gaps = self._cache.read(self._key, spans, room)
        if not gaps:
            return
        wanted = [gap for gap, _ in gaps]
        self._fetch_into(gaps, wanted + self._tables_in_use(wanted))

    def _tables_in_use(self, wanted: list[range]) -> list[range]:
        """Return what is missing of the tables that this read shows to be in use.

        Opening a corpus reads a few numbers of its index. An order or a batch reads far more.
        """
        missing = []
        for table in list(self._tables):
            inside = [span for span in wanted if span.start in table]
            is_in_use = len(inside) >= _MANY_RANGES or sum(map(len, inside)) > len(table) // 100
            if not (is_in_use or (inside and self.size <= _SMALL_FILE)):
                continue
            # If the cache cannot keep it, once is enough.
            self._tables = [other for other in self._tables if other != table]
            for piece in pieces(table, REQUEST_BYTES):
                if self._cache.held_bytes(self._key, piece) < len(piece):
                    missing.append(piece)
        return missing

    def _fetch_into(self, gaps: list[Gap], wanted: list[range]) -> None:
        """Fetch the ranges wanted, which cover the gaps, and fill each gap's room."""
        starts = [gap.start for gap, _ in gaps]
        stops = [gap.stop for gap, _ in gaps]
        unwritten: list[tuple[int, bytes]] = []  # Small ranges are written together.

        def receive(span: range, content: bytes, version: Version) -> None:
            with self._checking:
                self._check(version)
            unwritten.append((span.start, content))
            if len(content) > _SMALL_FILE or len(unwritten) >= _MANY_RANGES:
                self._cache.write(self._key, unwritten)
                unwritten.clear()
            first = bisect_right(stops, span.start)
            for gap, room in gaps[first : bisect_left(starts, span.stop)]:
                start = max(gap.start, span.start)
                stop = min(gap.stop, span.stop)
                part = memoryview(content)[start - span.start : stop - span.start]
                room[start - gap.start : stop - gap.start] = part

        requests: list[range] = []
        ends = ints([(span.start, span.stop) for span in wanted])
        for start, stop in zip(*_joined(ends[:, 0], ends[:, 1], _NEAR), strict=True):
            requests += pieces(range(start, stop), REQUEST_BYTES)
        try:
            if requests == [range(self.size)] and self.size <= _SMALL_FILE:
                current_allowance().count(self.size)
                receive(requests[0], *self._transfer.whole())
            else:
                self._transfer.fetch(requests, receive)
        finally:
            self._cache.write(self._key, unwritten)

    def _check(self, version: Version) -> None:
        """Raise unless an answer came from the file that was opened."""
        if version == self._version:
            return
        if self._is_published and version.size != self.size:
            raise ServerError(
                f"{self.path} has {version.size:,} bytes, but it was published with "
                f"{self.size:,}: it is not the file that this run read"
            )
        self._cache.remember(str(self.path), list(astuple(version)))
        if self._version:
            raise ServerError(f"{self.path} changed on the server since it was read: open it again")
        self._version = version


def published_content(url: Url) -> bytes:
    """Return a small file that never changes: from our cache, or else in a single request."""
    transfer = Transfer(url)
    cache = cache_of(transfer.server.name, transfer.server.address)
    remembered = cache.recall(str(url))
    if remembered:
        version = Version(*remembered)
        held = bytearray(version.size)
        if not cache.read(key_of(str(url), version), [range(version.size)], memoryview(held)):
            return bytes(held)
    content, version = transfer.whole()
    cache.write(key_of(str(url), version), [(0, content)])
    cache.remember(str(url), list(astuple(version)))
    return content


def _joined(starts: Ints, stops: Ints, near: int) -> tuple[Ints, Ints]:
    """Return the ranges in order, with those that overlap or are at most `near` apart as one."""
    order = np.argsort(starts, kind="stable")
    starts = starts[order]
    reach = np.maximum.accumulate(stops[order])
    breaks = starts[1:] > reach[:-1] + near
    return starts[np.append(True, breaks)], reach[np.append(breaks, True)]


def _current_version(transfer: Transfer) -> Version:
    def ask() -> list[object]:
        try:
            return list(astuple(transfer.version()))
        except NoSuchFile:
            return []

    facts = _asked_or_recalled(transfer, str(transfer.url), ask)
    _looked_for[transfer.server.address, transfer.url] = bool(facts), time.monotonic()
    if not facts:
        raise NoSuchFile(f"{transfer.url} does not exist (404)")
    return Version(*facts)


def _asked_or_recalled(transfer: Transfer, name: str, ask: Callable[[], object]) -> Any:
    """Return what the server says or, if it gives no answer, what it said last time."""
    server = transfer.server
    cache = cache_of(server.name, server.address)
    remembered = cache.recall(name)
    host = server.host
    is_silent = host.last_silence > max(host.last_answer, time.monotonic() - _SILENT_SECONDS)
    if is_silent and remembered is not None:
        return remembered
    try:
        fact = ask()
    except NoAnswer:
        if remembered is None:
            raise
        if not server.is_said_to_be_offline:
            server.is_said_to_be_offline = True
            note(f"{server.name} cannot be reached: using what was fetched from it before")
        return remembered
    cache.remember(name, fact)
    return fact
