"""Writing the MMIDIDX layout, in pieces and in any order."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from batchlens.common.arrays import Array, numbers, overlap, pieces, starts_of
from batchlens.corpus.columns import CHUNK
from batchlens.corpus.index import DTYPES, HEADER, INT32, INT64, MAGIC
from batchlens.corpus.output import corpus_outputs, staged


@dataclass(frozen=True)
class IndexWriter:
    """Writes each piece at its final offset, so that several processes can fill one index."""

    descriptor: int
    sequences: int
    entries: int
    item_size: int
    own: range = range(2**62)
    """The bytes of the file that this process writes. What falls outside them is dropped."""

    def own_sequences(self) -> list[range]:
        """Return the sequences whose length, pointer or mode has a byte among its own."""
        starts = (HEADER.size, self._pointers_at, self._modes_at)
        found = []
        for start, width in zip(starts, (4, 8, 1), strict=True):
            found.append(self._own_items(start, width, self.sequences))
        if range(self.sequences) in found:
            return [range(self.sequences)]
        return list(filter(None, found))

    def own_entries(self) -> range:
        return self._own_items(self._table_at, 8, self.entries)

    def _own_items(self, start: int, width: int, count: int) -> range:
        first = (self.own.start - start) // width
        stop = -(-(self.own.stop - start) // width)
        return overlap(range(first, stop), range(count))

    @property
    def _pointers_at(self) -> int:
        return HEADER.size + 4 * self.sequences

    @property
    def _table_at(self) -> int:
        return self._pointers_at + 8 * self.sequences

    @property
    def _modes_at(self) -> int:
        return self._table_at + 8 * self.entries

    def _write(self, offset: int, items: Array) -> None:
        content = np.ascontiguousarray(items).view(np.uint8)
        kept = overlap(range(offset, offset + len(content)), self.own)
        if kept:
            write_at(self.descriptor, kept.start, content[kept.start - offset : kept.stop - offset])

    def header(self, dtype_code: int) -> None:
        head = HEADER.pack(MAGIC, 1, dtype_code, self.sequences, self.entries)
        self._write(0, np.frombuffer(head, np.uint8))
        self.table(0, np.zeros(1, INT64))

    def lengths(self, first: int, lengths: Array, byte: int) -> int:
        """Write lengths, and pointers that begin at `byte`. Return the byte after them."""
        sizes = lengths.astype(INT64) * self.item_size
        self._write(HEADER.size + 4 * first, lengths.astype(INT32, copy=False))
        self._write(self._pointers_at + 8 * first, starts_of(sizes) + byte)
        return byte + int(sizes.sum())

    def table(self, first: int, entries: Array) -> None:
        self._write(self._table_at + 8 * first, entries)

    def one_document_per_sequence(self) -> None:
        for piece in pieces(range(self.sequences + 1), CHUNK):
            self.table(piece.start, numbers(piece))

    def modes(self, first: int, modes: Array) -> None:
        self._write(self._modes_at + first, modes)


def write_at(descriptor: int, offset: int, items: Array) -> None:
    content = np.ascontiguousarray(items).view(np.uint8).data
    while content:
        written = os.pwrite(descriptor, content, offset)
        content, offset = content[written:], offset + written


def write_corpus(
    prefix: Path, dtype: np.dtype[Any], count: int, chunks: Iterable[tuple[Array, Array]]
) -> None:
    """Write `count` documents of one sequence each, given as chunks of (tokens, lengths)."""
    code = next(code for code, name in DTYPES.items() if np.dtype(name) == dtype)
    with (
        staged(corpus_outputs(prefix)) as (data_name, index_name),
        data_name.open("wb") as data,
        index_name.open("wb") as index,
    ):
        writer = IndexWriter(index.fileno(), count, count + 1, dtype.itemsize)
        writer.header(code)
        writer.one_document_per_sequence()
        written = byte = 0
        for tokens, lengths in chunks:
            data.write(np.ascontiguousarray(tokens, dtype).data)
            byte = writer.lengths(written, lengths, byte)
            written += len(lengths)
