"""A range of one stream, by iterations or by sample ids, checked when it is made."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from batchlens.common.arrays import ints
from batchlens.config.missing import need
from batchlens.errors import RangeError
from batchlens.run.run import Run
from batchlens.run.segment import Segment
from batchlens.run.stream import NEVER, Reads, Stream


@dataclass(frozen=True)
class Selection:
    segment: Segment
    stream: Stream
    count: int
    iterations: tuple[int, int] | None = None
    samples: range = range(0)
    rank_at: Callable[[int], int] | None = None
    """The data-parallel rank to keep at an iteration. A restart can move a global rank."""

    def of_rank(self, rank: int, is_global: bool = False) -> "Selection":
        """Keep what one rank read. A sample that was read twice counts for its first reader."""

        def checked(iteration: int) -> int:
            ranks = self.stream.require_layout(iteration).ranks
            if rank >= ranks:
                raise RangeError(
                    f"There is no data-parallel rank {rank}: they run from 0 to {ranks - 1}"
                )
            return rank

        need(self.stream.schedule_or_missing)
        kept = replace(self, rank_at=partial(self.stream.data_rank, rank) if is_global else checked)
        count = sum(len(reads.samples) for reads in kept.reads())
        return replace(kept, count=count)

    def reads(self, with_iterations: bool = True) -> Iterator[Reads]:
        if self.iterations:
            every = self.stream.reads_of_iterations(*self.iterations)
        else:
            every = self.stream.reads_of_samples(
                self.samples, with_iterations or bool(self.rank_at)
            )
        for reads in every:
            if self.rank_at:
                iterations, which = np.unique(reads.iterations, return_inverse=True)
                wanted = ints([self.rank_at(i) if i > 0 else NEVER for i in iterations.tolist()])
                reads = reads.select((reads.ranks == wanted[which]) & (reads.ranks != NEVER))
            if len(reads.samples):
                yield reads


def select_samples(segment: Segment, stream: str, samples: range) -> Selection:
    segment.stream(stream).check_samples(samples)
    return Selection(segment, segment.stream(stream), len(samples), samples=samples)


def select_iterations(run: Run, stream: str, first: int, last: int) -> list[Selection]:
    """Return a selection for each order that the run read in these iterations."""
    selections = []
    for segment, start, stop in by_segment(run, stream, first, last):
        source = segment.stream(stream)
        count = sum(len(batches.positions) for batches in source.readable(start, stop))
        selections.append(Selection(segment, source, count, (start, stop)))
    return selections


def by_segment(run: Run, stream: str, first: int, last: int) -> list[tuple[Segment, int, int]]:
    """Cut a range of iterations wherever a restart changed the order."""
    segment = run.segment_at(first)
    parts = []
    while segment.next_change and segment.next_change.iteration <= last:
        following = segment.next_change.iteration
        parts.append((segment, first, following - 1))
        segment = run.segment_at(following)
        first = following
    parts.append((segment, first, last))
    if stream == "train" or len(parts) == 1:
        return parts
    # An order may have held for no evaluation.
    evaluated = [part for part in parts if part[0].stream(stream).schedule.between(*part[1:])]
    return evaluated or parts
