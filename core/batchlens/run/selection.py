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
    rest: "Selection | None" = None
    """The iterations after a restart that changed the order, which are another stream's."""

    @staticmethod
    def of_iterations(run: Run, stream: str, first: int, last: int) -> "Selection":
        selection = None
        for span in reversed(_by_order(run, stream, first, last)):
            source = (view := run.at(span[0])).stream(stream)
            count = sum(len(stretch.positions) for stretch in source.readable(*span))
            selection = Selection(view, source, count, span, rest=selection)
        assert selection
        return selection

    @property
    def pieces(self) -> list["Selection"]:
        """This one and the rest. All else here is of the first piece alone."""
        return [self, *(self.rest.pieces if self.rest else ())]

    @property
    def total(self) -> int:
        return sum(piece.count for piece in self.pieces)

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
        count = sum(len(reads.samples) for reads in kept.reads())
        return replace(kept, count=count, rest=self.rest and self.rest.of_rank(rank, is_global))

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


def _by_order(run: Run, stream: str, first: int, last: int) -> list[tuple[int, int]]:
    """Cut a range of iterations wherever a restart changed the order."""
    starts = [first]
    for start in sorted(job.resumed_after + 1 for job in run.history.jobs):
        if first < start <= last and run.at(start) is not run.at(starts[-1]):
            starts.append(start)
    spans = list(zip(starts, [*(start - 1 for start in starts[1:]), last], strict=True))
    if stream == "train" or len(spans) == 1:
        return spans
    # An order may have held for no evaluation.
    return [
        span for span in spans if run.at(span[0]).stream(stream).schedule.between(*span)
    ] or spans
