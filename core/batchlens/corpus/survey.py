"""One pass over a whole index, in constant memory: what it holds, and what is wrong with it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from batchlens.arrays import Array, Ints, ints, pieces, starts_of
from batchlens.corpus.index import Index
from batchlens.progress import in_threads, polite_workers, report

EXAMPLES = 5
_CHUNK = 2**18
_COMMON = 2**14  # Shorter lengths are counted in an array, and longer ones by value.


@dataclass
class Tally:
    """How often something was seen, with the first places and the last."""

    count: int = 0
    first: list[int] = field(default_factory=list)
    last: int = 0

    def __bool__(self) -> bool:
        return self.count > 0

    def add(self, places: Array) -> None:
        if len(places):
            self.absorb(Tally(len(places), places[:EXAMPLES].tolist(), int(places[-1])))

    def absorb(self, later: "Tally") -> None:
        self.count += later.count
        self.first = list(dict.fromkeys(self.first + later.first))[:EXAMPLES]
        self.last = later.last if later else self.last


@dataclass
class Survey:
    tokens: int = 0
    lengths: Counter[int] = field(default_factory=Counter)
    """How many sequences have each length."""
    negative: Tally = field(default_factory=Tally)
    empty: Tally = field(default_factory=Tally)
    misplaced: Tally = field(default_factory=Tally)
    """Sequences whose pointer is not the sum of the lengths before them."""
    overflowed: bool = True
    """Whether every such pointer is right in its low 32 bits."""
    table_fault: str | None = None
    table_is_zero: bool = False
    one_sequence_each: bool = False

    @property
    def uniform_length(self) -> int | None:
        return next(iter(self.lengths)) if len(self.lengths) == 1 else None

    def percentile(self, share: float) -> int:
        values = sorted(self.lengths)
        running = np.cumsum([self.lengths[value] for value in values])
        return values[int(np.searchsorted(running, share * running[-1]))]


class _Chunk(NamedTuple):
    start: int
    lengths: Array
    pointers: Array
    tokens: int
    contiguous: bool
    shortest: int
    common: Ints
    rare: Array


def survey(index: Index) -> Survey:
    step = index.dtype.itemsize // index.pointer_unit

    def read(piece: range) -> _Chunk:
        lengths = index.lengths.slice(piece.start, piece.stop)
        pointers = index.pointers.slice(piece.start, piece.stop)
        wide = lengths.astype(np.int64)
        tokens, shortest = int(wide.sum()), int(lengths.min())
        common = np.bincount(np.clip(wide, 0, _COMMON))
        rare = lengths[lengths >= _COMMON] if len(common) > _COMMON else lengths[:0]
        wide *= step
        wide += pointers
        contiguous = np.array_equal(wide[:-1], pointers[1:])
        return _Chunk(
            piece.start, lengths, pointers, tokens, contiguous, shortest, common[:_COMMON], rare
        )

    found, common = Survey(), np.zeros(_COMMON, np.int64)
    workers = min(2, polite_workers()) if index.sequences > _CHUNK else 1
    for chunk in in_threads(read, pieces(range(index.sequences), _CHUNK), workers):
        report(f"Reading {index.file.path.name}", chunk.start, index.sequences)
        if not chunk.contiguous or int(chunk.pointers[0]) != found.tokens * step:
            errors = chunk.pointers - (starts_of(chunk.lengths) + ints(found.tokens % 2**62)) * step
            found.misplaced.add(chunk.start + np.flatnonzero(errors))
            found.overflowed &= not (errors % 2**32).any()
        if chunk.shortest <= 0:
            found.negative.add(chunk.start + np.flatnonzero(chunk.lengths < 0))
            found.empty.add(chunk.start + np.flatnonzero(chunk.lengths == 0))
        found.tokens += chunk.tokens
        common[: len(chunk.common)] += chunk.common
        if len(chunk.rare):
            # Garbage could name millions of lengths. Rounding the absurd ones bounds the table.
            rare = (
                chunk.rare if len(found.lengths) < 2**18 else 2 ** np.log2(chunk.rare).astype(int)
            )
            found.lengths.update(
                dict(zip(*(a.tolist() for a in np.unique(rare, return_counts=True)), strict=True))
            )
    present = np.flatnonzero(common)
    found.lengths.update(dict(zip(present.tolist(), common[present].tolist(), strict=True)))
    _survey_table(index, found, workers)
    return found


def _survey_table(index: Index, found: Survey, workers: int) -> None:
    table, sequences = index.table, index.sequences

    def least_step(piece: range) -> tuple[int, int]:
        report(f"Reading {index.file.path.name}", piece.start, table.length)
        entries = table.slice(piece.start, piece.stop + 1)
        if (entries[1:] > entries[:-1]).all():
            return 1, 0
        falls = np.flatnonzero(entries[1:] < entries[:-1])
        return (-1, piece.start + int(falls[0]) + 1) if len(falls) else (0, 0)

    if not table.length or table[0] != 0:
        found.table_fault = "does not start with 0"
        return
    found.table_is_zero = table.length == 1 and sequences > 0
    least, place = min(
        in_threads(least_step, pieces(range(table.length - 1), _CHUNK), workers), default=(1, 0)
    )
    if least < 0:
        found.table_fault = f"decreases at entry {place:,}"
    elif (end := table[table.length - 1]) != sequences and not found.table_is_zero:
        found.table_fault = f"ends at {end:,}, and there are {sequences:,} sequences"
    found.one_sequence_each = least == 1 and table.length == sequences + 1 and not found.table_fault
