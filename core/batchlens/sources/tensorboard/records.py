"""The records of one event file, checked, and as the file grows."""

import os
import struct
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from batchlens.common import git_lfs, limits
from batchlens.common.arrays import Ints
from batchlens.common.phrases import byte_size
from batchlens.common.progress import note, report
from batchlens.errors import DataError
from batchlens.order import compiled
from batchlens.sources.tensorboard import kernels
from batchlens.sources.tensorboard.kernels import FOOTER, HEADER
from batchlens.sources.tensorboard.tags import TAGS

CHUNK = 2**20
FIRST_CHUNK = 2**17  # Enough for Megatron's arguments and some iterations.
_PLAIN_BYTES_A_SECOND = 3e6
_SHORTEST_VALUE = 8  # Bytes, with a tag of ours.
_CASTAGNOLI = 0x82F63B78
_WALL_TIME = b"\x09"  # The key of an Event's first field.
_LETTERS = b"".join(tag.text for tag in TAGS)
_PATTERNS = np.array([(_LETTERS.find(tag.text), len(tag.text), tag.part) for tag in TAGS], np.int64)


class Values(NamedTuple):
    """Those of some records that have one of our tags."""

    data: bytes
    rows: Ints
    """With `kernels.COLUMNS`."""


class _Loops(NamedTuple):
    cut_records: Any
    find_values: Any

    @staticmethod
    def suiting(size: int) -> "_Loops":
        """Return the loops that get through so many bytes soonest."""
        loops = kernels.cut_records, kernels.find_values
        loaded = compiled.kernels(size / _PLAIN_BYTES_A_SECOND)
        return _Loops(*(map(loaded.compile_loop, loops) if loaded else loops))


class RecordFile:
    """Gives each record once. A cut last record waits for its end. No file stays open."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.opened_at = 0.0
        """The wall time of the first record."""
        self._location = path.absolute()
        self._offset = 0
        self._told_of_nuls = False

    @property
    def unread(self) -> int:
        """In bytes. What was read of a file that has since been removed stays as it is."""
        try:
            return max(0, self._location.stat().st_size - self._offset)
        except FileNotFoundError:
            return 0

    def new_values(self, workload: int) -> Iterator[Values]:
        """Yield the values that were added. The caller may stop early, and ask again.

        `workload` is the bytes that it expects to read from all its files.
        """
        if not self.unread:
            return
        with self._location.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            needed = HEADER
            while self._offset + needed <= size:
                report(f"Reading {self.path.name}", self._offset, size)
                loops = _Loops.suiting(max(workload, size - self._offset if self._offset else 0))
                file.seek(self._offset)
                data = file.read(max(needed, CHUNK if self._offset else FIRST_CHUNK))
                if len(data) < needed:
                    return
                bounds = np.empty(len(data) // (HEADER + FOOTER) + 1, np.int64)
                count, fault, reach = loops.cut_records(
                    data, _crc_table(), limits.EVENT_RECORD_BYTES, bounds.data
                )
                needed = reach - int(bounds[count])
                if count:
                    yield self._values_in(data, bounds[: count + 1], loops)
                elif fault == kernels.DAMAGED and self._ends_in_nuls(file, reach):
                    return
                elif fault:
                    raise self._refusal(data, self._offset, fault)

    def _values_in(self, data: bytes, bounds: Ints, loops: _Loops) -> Values:
        rows = np.empty((len(data) // _SHORTEST_VALUE, len(kernels.COLUMNS)), np.int64)
        count, events = loops.find_values(
            data, bounds.data, _LETTERS, _PATTERNS.data, np.empty(4, np.int64).data, rows.data
        )
        if events < len(bounds) - 1:
            raise self._refusal(data, self._offset + int(bounds[events]), kernels.DAMAGED)
        if (
            not self._offset
            and bounds[1] > HEADER + FOOTER
            and data[HEADER:].startswith(_WALL_TIME)
        ):
            (self.opened_at,) = struct.unpack_from("<d", data, HEADER + 1)
        self._offset += int(bounds[-1])
        return Values(data, rows[:count])

    def _ends_in_nuls(self, file: BinaryIO, reach: int) -> bool:
        """A crash can leave NULs where a file had room reserved, from inside a record on."""
        file.seek(self._offset + reach - 1)
        rest = file.read(CHUNK)
        if len(rest) <= FOOTER or rest.strip(b"\0"):
            return False
        if not self._told_of_nuls:
            note(f"{self.path} turns to NULs, and is read as far as byte {self._offset:,}")
        self._told_of_nuls = True
        return True

    def _refusal(self, data: bytes, offset: int, fault: int) -> DataError:
        if not offset:
            git_lfs.refuse_pointer(self.path, data)
        what = "a damaged record"
        if fault == kernels.OVERSIZED:
            what = f"a record over the limit of {byte_size(limits.EVENT_RECORD_BYTES)}"
        if not offset:
            return DataError(f"{self.path} begins with {what}: unpack it, or copy it again")
        return DataError(
            f"{self.path} has {what} at byte {offset:,}. Copy the file again, or open a copy of "
            f"what comes before: `head -c {offset}` makes one"
        )


@cache
def _crc_table() -> memoryview:
    table = np.arange(256, dtype=np.int64)
    for _ in range(8):
        table = table >> 1 ^ (table & 1) * _CASTAGNOLI
    return table.data
