"""The text of one log file, as launchers and crashes leave it, and as it grows."""

import gzip
import json
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from batchlens.common import limits
from batchlens.common.phrases import byte_size
from batchlens.common.progress import note, report
from batchlens.errors import DataError
from batchlens.sources.logs.srun import PieceJoiner

CHUNK = 2**20
_GZIP = b"\x1f\x8b"
_BROKEN_GZIP = (EOFError, gzip.BadGzipFile, zlib.error)
_REMEMBERED_BYTES = 2**12  # Several lines, since the ends of any two look alike.
_COLOUR = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")
_DOCKER_LINE = re.compile(rb'^\{"log": ?("[^"\\\n]*(?:\\.[^"\\\n]*)*").*\n?', re.MULTILINE)


def chunks_of(path: Path) -> Iterator[bytes]:
    """Yield all the text of a log, cut between lines."""
    file = LogFile(path)
    yield from file.new_lines()
    yield file.unfinished


class LogFile:
    """Gives each line once: unpacked, and without colours. No file stays open."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._location = path.absolute()
        self._inode: int | None = None
        self._is_gone = False
        self._unfinished = b""
        self._joiner = PieceJoiner()
        self._rewind()

    @property
    def unfinished(self) -> bytes:
        """The text that still waits for the end of its line."""
        return _plain(b"\n".join(filter(None, [self._joiner.unfinished, self._unfinished])))

    def new_lines(self) -> Iterator[bytes]:
        """Yield the whole lines that were added. The caller may stop early, and ask again."""
        if self._inode is not None and not self._location.exists():
            yield from self._lines_before_renaming()
            if not self._is_gone:
                note(f"{self.path} is gone. What was read of it stays in view")
            self._is_gone = True
            return
        self._is_gone = False
        with self._location.open("rb") as file:
            inode = os.fstat(file.fileno()).st_ino
            if not self._continues_in(file):
                if inode != self._inode:
                    yield from self._lines_before_renaming()
                self._rewind()
            self._inode = inode
            yield from self._lines_in(file)

    def _rewind(self) -> None:
        self._offset = 0
        self._last_read = b""
        self._unpacked_bytes = 0
        self._unpacked_size: int | None = None

    def _continues_in(self, file: BinaryIO) -> bool:
        """Judge by content: a truncated file may have grown back, and a copy may replace it."""
        file.seek(self._offset - len(self._last_read))
        return file.read(len(self._last_read)) == self._last_read

    def _lines_before_renaming(self) -> Iterator[bytes]:
        """Yield the rest of the file that was being read, if it is still in its folder."""
        folder = self._location.parent
        if folder.is_dir():
            for entry in list(os.scandir(folder)):
                if entry.inode() == self._inode and entry.is_file():
                    with Path(entry).open("rb") as file:
                        if self._continues_in(file):
                            yield from self._lines_in(file)

    def _lines_in(self, file: BinaryIO) -> Iterator[bytes]:
        file.seek(0)
        is_packed = file.read(len(_GZIP)) == _GZIP
        chunks = self._unpacked(file) if is_packed else self._stored(file)
        for chunk in chunks:
            if b"\r" in chunk:
                chunk = chunk.replace(b"\r", b"\n")
            if b"\0" in chunk:  # What a crash leaves in a file that had room reserved.
                chunk = chunk.translate(None, b"\0")
            end = chunk.rfind(b"\n") + 1
            lines = self._joiner.joined(self._unfinished + memoryview(chunk)[:end]) if end else b""
            self._unfinished = chunk[end:] if end else self._unfinished + chunk
            if len(self._unfinished) + self._joiner.held_bytes > limits.LINE_BYTES:
                raise DataError(
                    f"{self.path} has a line over the limit of {byte_size(limits.LINE_BYTES)}"
                )
            if lines or not chunk:  # A caller may want to give up on endless NULs.
                yield _plain(lines)

    def _stored(self, file: BinaryIO) -> Iterator[bytes]:
        size = os.fstat(file.fileno()).st_size
        file.seek(self._offset)
        while self._offset < size:
            report(f"Reading {self.path.name}", self._offset, size)
            chunk = file.read(CHUNK)
            if not chunk:
                break
            self._offset += len(chunk)
            self._last_read = (self._last_read + chunk[-_REMEMBERED_BYTES:])[-_REMEMBERED_BYTES:]
            yield chunk

    def _unpacked(self, file: BinaryIO) -> Iterator[bytes]:
        """A file that has grown is unpacked from its start again."""
        size = os.fstat(file.fileno()).st_size
        if size == self._unpacked_size:
            return
        file.seek(0)
        self._last_read = file.read(_REMEMBERED_BYTES)
        self._offset = len(self._last_read)
        file.seek(0)
        chunk = bytearray()
        is_bounded = False
        try:
            with gzip.open(file) as text:
                text.seek(self._unpacked_bytes)
                for piece in iter(partial(text.read1, CHUNK), b""):
                    chunk += piece
                    if len(chunk) < CHUNK:
                        continue
                    report(f"Reading {self.path.name}", file.tell(), size)
                    if not is_bounded and text.tell() > limits.LOG_PACKING_RATIO * file.tell():
                        _refuse_if_boundless(self._location)
                        is_bounded = True
                    self._unpacked_bytes += len(chunk)
                    yield bytes(chunk)
                    chunk.clear()
        except _BROKEN_GZIP:
            note(f"{self.path} is cut short or damaged: only what could be unpacked is used")
        self._unpacked_bytes += len(chunk)
        self._unpacked_size = size
        yield bytes(chunk)


def _refuse_if_boundless(path: Path) -> None:
    """Unpack the file without reading its lines, which reaches the limit many times sooner."""
    with suppress(*_BROKEN_GZIP), path.open("rb") as file, gzip.open(file) as text:
        while text.read(CHUNK):
            if text.tell() > max(limits.DENSE_LOG_BYTES, limits.LOG_PACKING_RATIO * file.tell()):
                raise DataError(
                    f"{path} unpacks to over {byte_size(limits.DENSE_LOG_BYTES)} and over the "
                    f"limit of {limits.LOG_PACKING_RATIO} times its size: if it is a real "
                    "log, unpack it first"
                )


def _plain(text: bytes) -> bytes:
    if text.startswith(b'{"log":'):
        text = _DOCKER_LINE.sub(_unwrapped, text)
    return _COLOUR.sub(b"", text) if b"\x1b" in text else text


def _unwrapped(line: re.Match[bytes]) -> bytes:
    try:
        return str(json.loads(line[1])).encode(errors="replace").replace(b"\r", b"\n")
    except ValueError:
        return b"\n"
