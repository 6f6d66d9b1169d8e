"""The timetables of the valid and test loaders, which follow from that of training."""

from collections.abc import Callable
from dataclasses import replace

from batchlens.schedule.timetable import Stretch, Timetable

SamplesRead = Callable[[int], int]
"""From the training batch size at an evaluation to the samples that it reads."""


def periodic(
    training: Timetable, interval: int, samples: SamplesRead, position: int, not_before: int = 0
) -> Timetable:
    """One evaluation after every `interval` iterations, and one more after the last.

    `position` is where the valid loader starts.
    """
    evaluations: list[Stretch] = []
    for stretch in training.between(not_before, training.last):
        first = -(-stretch.first // interval) * interval
        count = (stretch.last - first) // interval + 1
        if count > 0 and not stretch.thrown_away:
            size = samples(stretch.size)
            evaluations.append(Stretch(first, count, size, position, position, first, interval))
            position += count * size
    for last in closing(training, samples).stretches:
        if evaluations and evaluations[-1].last == last.first:
            # Two evaluations in a row follow this iteration.
            before = evaluations.pop()
            evaluations.append(before.cut(0, last.first - 1))
            last, position = replace(last, size=last.size + before.size), position - before.size
        evaluations.append(replace(last, position=position, consumed=position))
    return Timetable(evaluations, training.ending)


def closing(training: Timetable, samples: SamplesRead) -> Timetable:
    """The single evaluation after the last iteration, if the run gets there."""
    if training.endless or training.ending or not training.stretches:
        return Timetable([], training.ending)
    size = samples(training.stretches[-1].size)
    return Timetable([Stretch(training.last, 1, size, 0, 0, training.last)])
