"""The cache's file format: rows of 512 bytes, each ending in its own checksum.

Every read checks the rows that it touches. So damage is found without scanning gigabytes at
start-up, and no damaged order is ever shown.
"""

from pathlib import Path
from typing import Any

import numpy as np

from batchlens.common.arrays import Array, Ints, expand, ints, starts_of
from batchlens.corpus.columns import Column
from batchlens.errors import DataError
from batchlens.storage.local import File

ROW_WORDS = 64
ROW_BYTES = 8 * ROW_WORDS
PAYLOAD_BYTES = ROW_BYTES - 8
_WORD = np.dtype("<u8")


class CacheDamaged(DataError):
    """A cache entry failed its checks, and must be built again."""


def _checksums(payload: Array, rows: Ints) -> Array:
    # The row's number goes in, so that zeroed and misplaced rows fail too.
    salt = (rows + 1).astype(_WORD) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray(np.einsum("ij->i", payload) + salt)


class CheckedColumn(Column):
    def __init__(self, path: Path, dtype: np.dtype[Any], length: int) -> None:
        self.file = File(path)
        self.dtype = dtype
        self.length = length
        self._per_row = PAYLOAD_BYTES // dtype.itemsize
        if self.file.size != -(-length // self._per_row) * ROW_BYTES:
            raise CacheDamaged(f"{path} has the wrong size")

    def slice(self, start: int, stop: int) -> Array:
        first, skipped = divmod(start, self._per_row)
        rows = self._rows(ints([first]), ints([-(-stop // self._per_row) - first]))
        return rows[skipped : skipped + stop - start]

    def runs(self, starts: Ints, counts: Ints) -> Ints:
        first, skipped = np.divmod(starts, self._per_row)
        row_counts = -(-(skipped + counts) // self._per_row)
        items = self._rows(first, row_counts)
        return ints(items[expand(starts_of(row_counts) * self._per_row + skipped, counts)])

    def _rows(self, first: Ints, counts: Ints) -> Array:
        try:
            content = self.file.read_ranges(first * ROW_BYTES, counts * ROW_BYTES)
        except DataError as error:
            raise CacheDamaged(str(error)) from error
        rows = np.frombuffer(content, _WORD).reshape(-1, ROW_WORDS)
        if (_checksums(rows[:, :-1], expand(first, counts)) != rows[:, -1]).any():
            raise CacheDamaged(f"{self.file.path} is damaged")
        return np.ascontiguousarray(rows[:, :-1]).reshape(-1).view(self.dtype)


class CheckedWriter:
    _ROWS_A_WRITE = 2048

    def __init__(self, path: Path, dtype: np.dtype[Any]) -> None:
        self.dtype, self.length = dtype, 0
        self._file = path.open("wb")
        self._rows = 0
        self._unwritten: Array = np.empty(0, np.uint8)

    def append(self, items: Array) -> None:
        content = np.ascontiguousarray(items, self.dtype).reshape(-1).view(np.uint8)
        self.length += items.size
        wanted = -len(self._unwritten) % PAYLOAD_BYTES
        self._unwritten = np.concatenate([self._unwritten, content[:wanted]])
        if len(content) >= wanted:
            whole = len(content) - (len(content) - wanted) % PAYLOAD_BYTES
            self._write(self._unwritten)
            self._write(content[wanted:whole])
            self._unwritten = content[whole:].copy()

    def finish(self) -> None:
        self._write(np.pad(self._unwritten, (0, -len(self._unwritten) % PAYLOAD_BYTES)))
        self.close()

    def close(self) -> None:
        self._file.close()

    def _write(self, content: Array) -> None:
        payload = content.reshape(-1, PAYLOAD_BYTES)
        for start in range(0, len(payload), self._ROWS_A_WRITE):
            piece = payload[start : start + self._ROWS_A_WRITE]
            rows = np.empty((len(piece), ROW_WORDS), _WORD)
            rows.view(np.uint8)[:, :PAYLOAD_BYTES] = piece
            rows[:, -1] = _checksums(rows[:, :-1], self._rows + np.arange(len(piece)))
            self._file.write(rows.data)
            self._rows += len(piece)
