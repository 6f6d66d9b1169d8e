"""Three ways of passing over data, which the trainers and `--skip` do not agree on."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import pairwise

from batchlens.schedule.timetable import Stretch, Timetable

Range = tuple[int, int]


def merged(ranges: Iterable[Range], gap: int = 1) -> list[Range]:
    """Inclusive ranges, sorted, and joined where one starts within `gap` of another's end."""
    joined: list[Range] = []
    for first, last in sorted(ranges):
        if joined and first <= joined[-1][1] + gap:
            joined[-1] = joined[-1][0], max(joined[-1][1], last)
        else:
            joined.append((first, last))
    return joined


def leave_out(timetable: Timetable, ranges: Iterable[Range]) -> Timetable:
    """Remove iterations, and renumber those that survive."""
    stretches: list[Stretch] = []
    removed_iterations = removed_samples = 0
    for stretch, removed in _marked(timetable, ranges):
        if removed:
            removed_iterations += stretch.count
            removed_samples += len(stretch.positions)
        else:
            first, consumed = stretch.first - removed_iterations, stretch.consumed - removed_samples
            stretches.append(replace(stretch, first=first, consumed=consumed))
    return Timetable(stretches, timetable.ending)


def throw_away(timetable: Timetable, iterations: Iterable[int]) -> Timetable:
    """These iterations keep their numbers and draw their batches, but the model sees nothing."""
    marked = _marked(timetable, ((iteration, iteration) for iteration in iterations))
    return Timetable((replace(s, thrown_away=mark) for s, mark in marked), timetable.ending)


def discard_before(timetable: Timetable, samples: Mapping[int, int]) -> Timetable:
    """Draw and drop so many samples before each of these iterations, uncounted by the log."""
    stretches: list[Stretch] = []
    shift = 0
    for first, following in pairwise(sorted({0, *samples, timetable.last + 1})):
        shift += samples.get(first, 0)
        for stretch in timetable.between(first, following - 1):
            stretches.append(replace(stretch, position=stretch.position + shift))
    return Timetable(stretches, timetable.ending)


def _marked(timetable: Timetable, ranges: Iterable[Range]) -> Iterable[tuple[Stretch, bool]]:
    """All the stretches, cut at the ranges' ends, each with whether it lies inside one."""
    following = 0
    for first, last in merged(ranges):
        yield from ((stretch, False) for stretch in timetable.between(following, first - 1))
        yield from ((stretch, True) for stretch in timetable.between(first, last))
        following = last + 1
    yield from ((stretch, False) for stretch in timetable.between(following, timetable.last))
