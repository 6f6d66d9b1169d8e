"""Iterations to sample ids and back, as unbroken stretches."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from batchlens.analysis.logged_counts import LoggedCounts
from batchlens.common.arrays import numbers, overlap, pieces
from batchlens.config.missing import known
from batchlens.errors import BatchlensError, RangeError
from batchlens.run.run import Run
from batchlens.run.selection import by_segment
from batchlens.run.stream import Stream, misplaced
from batchlens.schedule.batch_schedule import IterationRange


@dataclass(frozen=True)
class Correspondence:
    iterations: tuple[int, int]
    original_iterations: tuple[int, int]
    samples: range
    every: int = 1


@dataclass(frozen=True)
class Conversion:
    train_iters: int | None
    spans: list[Correspondence]


def convert_iterations(run: Run, stream: str, first: int, last: int) -> Conversion:
    counts = LoggedCounts.in_place_of_settings(run, stream)
    if counts:
        samples = counts.samples_of(first, last)
        return Conversion(
            counts.train_iters, [Correspondence((first, last), (first, last), samples)]
        )

    def spans(run: Run) -> Iterator[Correspondence]:
        for segment, start, stop in by_segment(run, stream, first, last):
            yield from _samples_of(segment.stream(stream), start, stop)

    return _convert(run, spans)


def convert_samples(run: Run, stream: str, samples: range) -> Conversion:
    counts = LoggedCounts.in_place_of_settings(run, stream)
    if counts and samples:
        ends = counts.iteration_of(samples[0]), counts.iteration_of(samples[-1])
        return Conversion(counts.train_iters, [Correspondence(ends, ends, samples)])
    return _convert(run, lambda run: _iterations_of(run.segment.stream(stream), samples))


def _convert(run: Run, question: Callable[[Run], Iterable[Correspondence]]) -> Conversion:
    """Return the answer. If the trainer is unknown, every likely one must give the same."""
    unknown = run.plan.undecided
    if not unknown:
        return Conversion(run.train_iters, list(question(run)))
    answers: list[Conversion] = []
    failures: list[BatchlensError] = []
    for name, version in run.plan.candidates:
        try:
            assumed = run.inputs.assuming(trainer=name, trainer_version=version)
            answers.append(_convert(Run(assumed, run.last_job), question))
        except BatchlensError as error:
            failures.append(error)
    if not answers and failures:
        raise failures[0]
    out_of_range = any(isinstance(failure, RangeError) for failure in failures)
    if not answers or out_of_range or any(answer != answers[0] for answer in answers):
        raise unknown.error
    return answers[0]


def _samples_of(stream: Stream, first: int, last: int) -> list[Correspondence]:
    def spans() -> Iterator[Correspondence]:
        for batches in stream.iteration_ranges(first, last):
            if not batches.thrown_away:
                for positions, samples in stream.sampler.runs(batches.positions):
                    yield _correspondence(batches, positions, samples)

    return _joined(spans())


def _iterations_of(stream: Stream, samples: range) -> list[Correspondence]:
    if stream.sampler.repeats:
        return _joined(_traced(stream, samples))
    reach = stream.schedule.reach
    if not samples.start <= samples.stop <= reach:
        if not known(stream.dataset_or_missing):
            raise RangeError(f"{misplaced(samples)}: the run reads ids from 0 to {reach - 1}")
        stream.check_samples(samples)  # The stream may hold samples that the run never reads.
    ranges = (s for s in stream.schedule.ranges_reading(samples) if not s.thrown_away)
    overlaps = ((batches, overlap(samples, batches.positions)) for batches in ranges)
    return _joined(_correspondence(batches, read, read) for batches, read in overlaps if read)


def _traced(stream: Stream, samples: range) -> Iterator[Correspondence]:
    stream.check_samples(samples)
    pairs: list[tuple[int, int]] = []
    for piece in pieces(samples, 2**22):
        places, iterations = stream.readers(numbers(piece))
        pairs += zip(iterations.tolist(), (places + piece.start).tolist(), strict=True)
    batches = None
    for iteration, sample in sorted(pairs):
        if not batches or batches.first != iteration:
            (batches,) = stream.schedule.between(iteration, iteration)
        yield _correspondence(batches, batches.positions, range(sample, sample + 1))


def _correspondence(batches: IterationRange, positions: range, samples: range) -> Correspondence:
    ends = positions[0], positions[-1]
    a, b = ((end - batches.position) // batches.size * batches.every for end in ends)
    return Correspondence(
        (batches.first + a, batches.first + b),
        (batches.original + a, batches.original + b),
        samples,
        batches.every,
    )


def _joined(spans: Iterable[Correspondence]) -> list[Correspondence]:
    joined: list[Correspondence] = []
    for span in spans:
        before = joined[-1] if joined else None
        if before and _runs_into(before, span):
            joined[-1] = replace(
                before,
                iterations=(before.iterations[0], span.iterations[1]),
                original_iterations=(before.original_iterations[0], span.original_iterations[1]),
                samples=range(before.samples.start, span.samples.stop),
            )
        else:
            joined.append(span)
    return joined


def _runs_into(before: Correspondence, after: Correspondence) -> bool:
    next_iteration = after.iterations[0] - before.iterations[1] <= before.every
    return next_iteration and before.samples.stop == after.samples.start
