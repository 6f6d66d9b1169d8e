"""The `.idx` file. Everything is little-endian and unpadded.

MMIDIDX, which every trainer uses:

    magic (9 bytes), version (uint64), dtype code (uint8), n (uint64), d (uint64)
    lengths         int32 × n   tokens in each sequence
    pointers        int64 × n   byte offsets into the .bin
    document table  int64 × d   0, then the sequence at which each document ends
    modes           int8 × n    only in multimodal corpora; nothing announces them

TNTIDX, the old layout:

    magic (8 bytes), then as uint64: version, dtype code, item size, n, s, d
    dimension offsets int64 × (n + 1), data offsets in items int64 × (n + 1),
    sizes int64 × s, document table int64 × d
"""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from batchlens.common import git_lfs
from batchlens.corpus.columns import FileColumn
from batchlens.errors import Damage
from batchlens.storage.dispatch import open_location
from batchlens.storage.location import Location

MAGIC = b"MMIDIDX\0\0"
OLD_MAGIC = b"TNTIDX\0\0"
HEADER = struct.Struct("<9sQBQQ")
OLD_HEADER = struct.Struct("<8s6Q")
DTYPES = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 6: "<f8", 7: "<f8", 8: "<u2"}
INT32, INT64 = np.dtype("<i4"), np.dtype("<i8")


@dataclass(frozen=True)
class Index:
    file: Location
    layout: str
    dtype_code: int
    dtype: np.dtype[Any]
    lengths: FileColumn
    pointers: FileColumn
    pointer_unit: int
    """Bytes in one step of a pointer."""
    table: FileColumn

    @property
    def sequences(self) -> int:
        return self.lengths.length

    @property
    def split_into_sentences(self) -> bool:
        return 0 < self.table.length - 1 < self.sequences

    @property
    def modes(self) -> FileColumn | None:
        if self.file.size != self.table.end + self.sequences:
            return None
        return FileColumn(self.file, self.table.end, np.dtype("i1"), self.sequences)

    def last_byte(self) -> int:
        """Return where the last sequence ends in the `.bin`."""
        if not self.sequences:
            return 0
        last = self.sequences - 1
        return self.pointers[last] * self.pointer_unit + self.lengths[last] * self.dtype.itemsize

    def count_tokens(self, sequences: range | None = None) -> int:
        total = 0
        for start, lengths in self.lengths.chunks(f"Counting {self.file.path.name}", sequences):
            if lengths.min() < 0:
                raise self.negative_length(start + int(lengths.argmin()))
            total += int(lengths.sum(dtype=np.int64))
        return total

    def negative_length(self, sequence: int) -> Damage:
        return Damage(
            "bad-lengths", f"{self.file.path} gives document {sequence:,} a length below 0"
        )


def read_index(path: Path) -> Index:
    """Read only the header, and check that the file is as long as the header says."""
    file = open_location(path)
    head = file.read_bytes(0, min(file.size, OLD_HEADER.size))
    git_lfs.refuse_pointer(file.path, head)
    if head.startswith(MAGIC) and len(head) >= HEADER.size:
        index = _current_layout(file, head)
    elif head.startswith(OLD_MAGIC) and len(head) == OLD_HEADER.size:
        index = _old_layout(file, head)
    elif head.startswith((MAGIC, OLD_MAGIC)) or not head:
        raise _bad_header(file, f"its header is cut short at {file.size} bytes")
    else:
        raise _bad_header(file, "it does not start with MMIDIDX or TNTIDX")
    if file.size < index.table.end:
        raise Damage(
            "size-mismatch",
            f"{path} has {file.size:,} bytes, but the {index.sequences:,} sequences and "
            f"{index.table.length:,} table entries of its header need {index.table.end:,}",
        )
    columns = index.lengths, index.pointers, index.table
    file.expect_lookups([range(column.offset, column.end) for column in columns])
    return index


def _current_layout(file: Location, head: bytes) -> Index:
    _, version, code, sequences, entries = HEADER.unpack_from(head)
    dtype = _dtype(file, version, code)
    lengths = FileColumn(file, HEADER.size, INT32, sequences)
    pointers = FileColumn(file, lengths.end, INT64, sequences)
    if dtype.kind == "f" and sequences > 1 and pointers.end <= file.size:
        # The forks disagree on which code is float32; the pointers show the item size.
        dtype = np.dtype("<f4") if pointers[1] == 4 * lengths[0] else dtype
    table = FileColumn(file, pointers.end, INT64, entries)
    return Index(file, "MMIDIDX", code, dtype, lengths, pointers, 1, table)


def _old_layout(file: Location, head: bytes) -> Index:
    _, version, code, item_size, sequences, sizes, entries = OLD_HEADER.unpack(head)
    dtype = _dtype(file, version, code)
    if sizes != sequences or item_size != dtype.itemsize:
        raise _bad_header(file, "its items are not plain sequences of tokens")
    pointers = FileColumn(file, OLD_HEADER.size + 8 * (sequences + 1), INT64, sequences)
    lengths = FileColumn(file, pointers.end + 8, INT64, sequences)
    table = FileColumn(file, lengths.end, INT64, entries)
    return Index(file, "TNTIDX", code, dtype, lengths, pointers, item_size, table)


def _dtype(file: Location, version: int, code: int) -> np.dtype[Any]:
    if version != 1:
        raise _bad_header(file, f"its version is {version}, not 1")
    if code not in DTYPES:
        raise _bad_header(file, f"its dtype code is {code}, not one of 1 to 8")
    return np.dtype(DTYPES[code])


def _bad_header(file: Location, why: str) -> Damage:
    return Damage("bad-header", f"{file.path} is not a corpus index: {why}")
