"""Writing the MMIDIDX layout, in pieces and in any order."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from batchlens.common.arrays import Array, numbers, pieces, starts_of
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

    def header(self, dtype_code: int) -> None:
        head = HEADER.pack(MAGIC, 1, dtype_code, self.sequences, self.entries)
        write_at(self.descriptor, 0, np.frombuffer(head, np.uint8))
        self.table(0, np.zeros(1, INT64))

    def lengths(self, first: int, lengths: Array, byte: int) -> int:
        """Write lengths, and pointers that begin at `byte`. Return the byte after them."""
        sizes = lengths.astype(INT64) * self.item_size
        write_at(self.descriptor, HEADER.size + 4 * first, lengths.astype(INT32, copy=False))
        pointers_at = HEADER.size + 4 * self.sequences + 8 * first
        write_at(self.descriptor, pointers_at, starts_of(sizes) + byte)
        return byte + int(sizes.sum())

    def table(self, first: int, entries: Array) -> None:
        write_at(self.descriptor, HEADER.size + 12 * self.sequences + 8 * first, entries)

    def one_document_per_sequence(self) -> None:
        for piece in pieces(range(self.sequences + 1), CHUNK):
            self.table(piece.start, numbers(piece))

    def modes(self, first: int, modes: Array) -> None:
        start = HEADER.size + 12 * self.sequences + 8 * self.entries
        write_at(self.descriptor, start + first, modes)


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
