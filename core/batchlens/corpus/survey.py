"""One pass over a whole index, in constant memory: what it holds, and what is wrong with it."""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from batchlens.common.arrays import Array, ints, pieces, starts_of
from batchlens.common.progress import in_threads, polite_workers, report
from batchlens.corpus.index import Index

EXAMPLES = 5
_SECTION = 2**22
_PIECE = 2**17  # Small enough to stay in the processor's cache.
_COUNTED_EXACTLY, _SAMPLED_EVERY = 2**24, 1000
_MOST_LENGTHS = 2**19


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
    every: int = 1
    """If above 1, `lengths` is estimated from one sequence in `every`, plus the extremes."""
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
        if len(self.lengths) == 1:
            return next(iter(self.lengths))
        return None

    @property
    def has_table(self) -> bool:
        """Whether the document table can be trusted to say where documents end."""
        return not (self.table_fault or self.table_is_zero)

    def percentile(self, share: float) -> int:
        values = sorted(self.lengths)
        running = np.cumsum([self.lengths[value] for value in values])
        return values[int(np.searchsorted(running, share * running[-1]))]


@dataclass
class _Section:
    """What one thread found in some sequences, knowing nothing of those before them."""

    sequences: range
    first_pointer: int = 0
    contiguous: bool = True
    found: Survey = field(default_factory=Survey)


def survey(index: Index) -> Survey:
    step = index.dtype.itemsize // index.pointer_unit
    found = Survey()
    found.every = _SAMPLED_EVERY if index.sequences > _COUNTED_EXACTLY else 1
    workers = polite_workers() if index.sequences > _SECTION else 1
    sections = pieces(range(index.sequences), _SECTION)
    for section in in_threads(partial(_read_section, index, found.every), sections, workers):
        report(f"Reading {index.file.path.name}", section.sequences.start, index.sequences)
        if not section.contiguous or section.first_pointer != found.tokens * step:
            ends = section.sequences.start, section.sequences.stop
            expected = (starts_of(index.lengths.slice(*ends)) + found.tokens % 2**62) * step
            errors = index.pointers.slice(*ends) - expected
            found.misplaced.add(ends[0] + np.flatnonzero(errors))
            found.overflowed &= not (errors % 2**32).any()
        found.tokens += section.found.tokens
        found.negative.absorb(section.found.negative)
        found.empty.absorb(section.found.empty)
        if len(found.lengths) < _MOST_LENGTHS:  # Garbage could name millions.
            found.lengths.update(section.found.lengths)
    _survey_table(index, found, workers)
    return found


def _read_section(index: Index, every: int, sequences: range) -> _Section:
    step = index.dtype.itemsize // index.pointer_unit
    section = _Section(sequences)
    found, sampled = section.found, []
    for piece in pieces(sequences, _PIECE):
        lengths = index.lengths.slice(piece.start, piece.stop)
        pointers = index.pointers.slice(piece.start, piece.stop)
        if piece.start == sequences.start:
            section.first_pointer = int(pointers[0])
        shortest = int(lengths.min())
        longest = int(lengths.max())
        sizes = lengths * step if max(-shortest, longest) * step < 2**31 else ints(lengths) * step
        follows = int(pointers[0]) == section.first_pointer + found.tokens * step
        if follows and np.array_equal(pointers[1:] - pointers[:-1], sizes[:-1]):
            found.tokens += (int(pointers[-1]) - int(pointers[0])) // step + int(lengths[-1])
        else:
            section.contiguous = False
            found.tokens += int(lengths.sum(dtype=np.int64))
        if shortest <= 0:
            found.negative.add(piece.start + np.flatnonzero(lengths < 0))
            found.empty.add(piece.start + np.flatnonzero(lengths == 0))
        if shortest == longest:
            found.lengths[max(0, longest)] += len(lengths)
        else:
            sampled.append(lengths[::every].copy())
            found.lengths.update({max(0, shortest): 1, max(0, longest): 1} if every > 1 else {})
    if sampled:
        values, counts = np.unique(np.maximum(np.concatenate(sampled), 0), return_counts=True)
        found.lengths.update(dict(zip(values.tolist(), (counts * every).tolist(), strict=True)))
    return section


def _survey_table(index: Index, found: Survey, workers: int) -> None:
    table, sequences = index.table, index.sequences

    def least_step(section: range) -> tuple[int, int]:
        """Return the sign of the smallest step between entries, and its place if negative."""
        report(f"Reading {index.file.path.name}", section.start, table.length)
        least = 1
        for piece in pieces(section, _PIECE):
            entries = table.slice(piece.start, piece.stop + 1)
            if not (entries[1:] > entries[:-1]).all():
                least = 0
                falls = np.flatnonzero(entries[1:] < entries[:-1])
                if len(falls):
                    return -1, piece.start + int(falls[0]) + 1
        return least, 0

    if not table.length or table[0] != 0:
        found.table_fault = "does not start with 0"
        return
    found.table_is_zero = table.length == 1 and sequences > 0
    least, place = min(
        in_threads(least_step, pieces(range(table.length - 1), _SECTION), workers), default=(1, 0)
    )
    end = table[table.length - 1]
    if least < 0:
        found.table_fault = f"decreases at entry {place:,}"
    elif end != sequences and not found.table_is_zero:
        found.table_fault = f"ends at {end:,}, and there are {sequences:,} sequences"
    found.one_sequence_each = least == 1 and table.length == sequences + 1 and not found.table_fault
