"""The timetables of the valid and test loaders, which follow from that of training."""

from collections.abc import Callable
from dataclasses import replace

from batchlens.schedule.batch_schedule import BatchSchedule, IterationRange

SamplesRead = Callable[[int], int]
"""From the training batch size at an evaluation to the samples that it reads."""


def periodic(
    training: BatchSchedule, interval: int, samples: SamplesRead, position: int, not_before: int = 0
) -> BatchSchedule:
    """One evaluation after every `interval` iterations, and one more after the last.

    `position` is where the valid loader starts.
    """
    evaluations: list[IterationRange] = []
    for stretch in training.between(not_before, training.last):
        first = -(-stretch.first // interval) * interval
        count = (stretch.last - first) // interval + 1
        if count > 0 and not stretch.thrown_away:
            size = samples(stretch.size)
            evaluations.append(
                IterationRange(first, count, size, position, position, first, interval)
            )
            position += count * size
    for last in closing(training, samples).ranges:
        if evaluations and evaluations[-1].last == last.first:
            # Two evaluations in a row follow this iteration.
            before = evaluations.pop()
            evaluations.append(before.cut(0, last.first - 1))
            last, position = replace(last, size=last.size + before.size), position - before.size
        evaluations.append(replace(last, position=position, consumed=position))
    return BatchSchedule(evaluations, training.ending)


def closing(training: BatchSchedule, samples: SamplesRead) -> BatchSchedule:
    """The single evaluation after the last iteration, if the run gets there."""
    if training.endless or training.ending or not training.ranges:
        return BatchSchedule([], training.ending)
    size = samples(training.ranges[-1].size)
    return BatchSchedule([IterationRange(training.last, 1, size, 0, 0, training.last)])
