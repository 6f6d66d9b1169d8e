"""A range of one stream, by iterations or by sample ids, checked when it is made."""

from collections.abc import Iterator
from dataclasses import dataclass

from batchlens.run.run import Run
from batchlens.run.stream import Reads, Stream


@dataclass(frozen=True)
class Selection:
    run: Run
    stream: Stream
    count: int
    iterations: tuple[int, int] | None = None
    samples: range = range(0)

    @staticmethod
    def of_iterations(run: Run, stream: str, first: int, last: int) -> "Selection":
        run = run.at(first)
        count = sum(len(stretch.positions) for stretch in run.stream(stream).readable(first, last))
        return Selection(run, run.stream(stream), count, (first, last))

    @staticmethod
    def of_samples(run: Run, stream: str, samples: range) -> "Selection":
        run.stream(stream).check_samples(samples)
        return Selection(run, run.stream(stream), len(samples), samples=samples)

    def reads(self, with_iterations: bool = True) -> Iterator[Reads]:
        if self.iterations:
            return self.stream.reads_of_iterations(*self.iterations)
        return self.stream.reads_of_samples(self.samples, with_iterations)
