"""Three ways to skip data: throw batches away, drop micro-steps, or leave iterations out."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from batchlens.schedule.batch_schedule import BatchSchedule, IterationRange
from batchlens.schedule.batch_sizes import Resume

Range = tuple[int, int]


class SkipFlag(NamedTuple):
    flag: str | None
    remark: str


@dataclass(frozen=True)
class SkipRule:
    """What a trainer's own skip flag does. This base class is for a trainer that has none."""

    def apply(self, schedule: BatchSchedule, resume: Resume) -> BatchSchedule:
        return schedule

    def flag_for(self, batches: list[int], plain: BatchSchedule) -> SkipFlag | None:
        """Return the flag that keeps these batches from the model. `plain` has no skips."""
        return None


@dataclass(frozen=True)
class ThrownAway(SkipRule):
    """The iterations listed keep their numbers and draw their batches, but do not train."""

    flag: str
    values: tuple[int, ...]
    counts_from: int

    @property
    def iterations(self) -> list[int]:
        return [value + 1 - self.counts_from for value in self.values]

    def apply(self, schedule: BatchSchedule, resume: Resume) -> BatchSchedule:
        return throw_away(schedule, ((iteration, iteration) for iteration in self.iterations))

    def values_with(self, batches: list[int]) -> list[int]:
        return sorted({*self.values, *(batch - 1 + self.counts_from for batch in batches)})

    def flag_for(self, batches: list[int], plain: BatchSchedule) -> SkipFlag:
        return SkipFlag(
            f"{self.flag} {' '.join(map(str, self.values_with(batches)))}",
            f"In this release the flag counts from {self.counts_from}.",
        )


def merged(ranges: Iterable[Range], gap: int = 1) -> list[Range]:
    """Return inclusive ranges sorted, and joined where one starts within `gap` of an end."""
    joined: list[Range] = []
    for first, last in sorted(ranges):
        if joined and first <= joined[-1][1] + gap:
            joined[-1] = joined[-1][0], max(joined[-1][1], last)
        else:
            joined.append((first, last))
    return joined


def throw_away(schedule: BatchSchedule, ranges: Iterable[Range]) -> BatchSchedule:
    marked = _marked(schedule, ranges)
    return BatchSchedule((replace(s, thrown_away=mark) for s, mark in marked), schedule.ending)


def leave_out(schedule: BatchSchedule, ranges: Iterable[Range]) -> BatchSchedule:
    """Remove iterations, and renumber those that survive."""
    stretches: list[IterationRange] = []
    removed_iterations = removed_samples = 0
    for stretch, removed in _marked(schedule, ranges):
        if removed:
            removed_iterations += stretch.count
            removed_samples += len(stretch.positions)
        else:
            first, consumed = stretch.first - removed_iterations, stretch.consumed - removed_samples
            stretches.append(replace(stretch, first=first, consumed=consumed))
    return BatchSchedule(stretches, schedule.ending)


def discard_before(schedule: BatchSchedule, samples: Mapping[int, int]) -> BatchSchedule:
    """Draw and drop samples before some iterations. The log does not count those samples."""
    stretches: list[IterationRange] = []
    shift = 0
    for first, following in pairwise(sorted({0, *samples, schedule.last + 1})):
        shift += samples.get(first, 0)
        for stretch in schedule.between(first, following - 1):
            stretches.append(replace(stretch, position=stretch.position + shift))
    return BatchSchedule(stretches, schedule.ending)


def _marked(
    schedule: BatchSchedule, ranges: Iterable[Range]
) -> Iterable[tuple[IterationRange, bool]]:
    """Yield the schedule in pieces, each with whether it lies inside one of the ranges."""
    following = 0
    for first, last in merged(ranges):
        yield from ((stretch, False) for stretch in schedule.between(following, first - 1))
        yield from ((stretch, True) for stretch in schedule.between(first, last))
        following = last + 1
    yield from ((stretch, False) for stretch in schedule.between(following, schedule.last))
