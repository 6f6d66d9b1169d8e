"""A range of one stream, by iterations or by sample ids, checked when it is made."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from batchlens.common.arrays import ints
from batchlens.config.missing import need
from batchlens.errors import RangeError
from batchlens.run.run import Run
from batchlens.run.stream import NEVER, Reads, Stream


@dataclass(frozen=True)
class Selection:
    run: Run
    stream: Stream
    count: int
    iterations: tuple[int, int] | None = None
    samples: range = range(0)
    rank_at: Callable[[int], int] | None = None
    """The data-parallel rank to keep at an iteration. A restart can move a global rank."""

    @staticmethod
    def of_iterations(run: Run, stream: str, first: int, last: int) -> "Selection":
        run = run.at(first)
        count = sum(len(stretch.positions) for stretch in run.stream(stream).readable(first, last))
        return Selection(run, run.stream(stream), count, (first, last))

    @staticmethod
    def of_samples(run: Run, stream: str, samples: range) -> "Selection":
        run.stream(stream).check_samples(samples)
        return Selection(run, run.stream(stream), len(samples), samples=samples)

    def of_rank(self, rank: int, is_global: bool = False) -> "Selection":
        """Keep what one rank read. A sample that was read twice counts for its first reader."""

        def checked(iteration: int) -> int:
            if rank >= (ranks := self.stream.require_layout(iteration).ranks):
                raise RangeError(
                    f"There is no data-parallel rank {rank}: they run from 0 to {ranks - 1}"
                )
            return rank

        need(self.stream.schedule_or_missing)
        kept = replace(self, rank_at=partial(self.stream.data_rank, rank) if is_global else checked)
        return replace(kept, count=sum(len(reads.samples) for reads in kept.reads()))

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
