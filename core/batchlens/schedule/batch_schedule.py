"""Which positions of a loader each iteration reads."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from batchlens.common import limits
from batchlens.common.arrays import Ints, ints, joined
from batchlens.errors import SettingError


@dataclass(frozen=True)
class IterationRange:
    """Iterations that read batches of one size, one after another."""

    first: int
    count: int
    size: int
    position: int
    """Where the first batch starts in the loader."""
    consumed: int
    """The log's consumed samples before it."""
    original: int
    """The first iteration's number before `--skip` left any out."""
    every: int = 1
    """The step from one iteration to the next. For evaluations, it is their interval."""
    thrown_away: bool = False
    """Whether the batches are drawn, but not trained on."""
    unknown: str | None = None
    """Why the batches cannot be told, if the run's own records show that they were others."""

    @property
    def last(self) -> int:
        return self.first + (self.count - 1) * self.every

    @property
    def positions(self) -> range:
        return range(self.position, self.position + self.count * self.size)

    @property
    def consumed_after(self) -> int:
        return self.consumed + self.count * self.size

    def check_known(self) -> None:
        if self.unknown:
            span = f"iterations {self.first:,} to {self.last:,}"
            if self.count == 1:
                span = f"iteration {self.first:,}"
            raise SettingError(f"Cannot tell what {span} read: {self.unknown}")

    def cut(self, first: int, last: int) -> "IterationRange":
        """Return the part from iteration `first` to `last`. Its count is 0 if there is none."""
        dropped = max(0, -((self.first - first) // self.every))
        kept = min(self.count, (last - self.first) // self.every + 1) - dropped
        return replace(
            self,
            first=self.first + dropped * self.every,
            count=max(0, kept),
            position=self.position + dropped * self.size,
            consumed=self.consumed + dropped * self.size,
            original=self.original + dropped * self.every,
        )


class Ending(NamedTuple):
    """Why the iteration after a schedule's last cannot be shown, if the run did not simply end."""

    why: str
    trainer_stops: bool = False

    def __str__(self) -> str:
        return self.why


class BatchSchedule:
    def __init__(self, ranges: Iterable[IterationRange], ending: Ending | None = None) -> None:
        self.ranges = [stretch for stretch in ranges if stretch.count > 0]
        self.ending = ending
        self._lasts = [stretch.last for stretch in self.ranges]
        self._consumed = [stretch.consumed_after for stretch in self.ranges]

    @property
    def first(self) -> int:
        return self.ranges[0].first if self.ranges else 1

    @property
    def last(self) -> int:
        return self._lasts[-1] if self.ranges else 0

    @property
    def consumed_before(self) -> int:
        return self.ranges[0].consumed if self.ranges else 0

    @property
    def endless(self) -> bool:
        """Whether no length was given, so that the schedule runs on to our limit."""
        return bool(self.ranges) and self._consumed[-1] > limits.SAMPLES

    def between(self, first: int, last: int) -> list[IterationRange]:
        start = bisect_left(self._lasts, first)
        stop = bisect_left(self._lasts, last) + 1
        touched = self.ranges[start:stop]
        cuts = [batches.cut(first, last) for batches in touched]
        return [cut for cut in cuts if cut.count]

    def at(self, iteration: int) -> IterationRange | None:
        return next(iter(self.between(iteration, iteration)), None)

    def at_or_after(self, iteration: int) -> int:
        """Return the nearest iteration that has a batch, or the last if none follows."""
        place = bisect_left(self._lasts, iteration)
        if place == len(self.ranges):
            return self.last
        return self.ranges[place].cut(iteration, self.last).first

    def at_or_before(self, iteration: int) -> int:
        following = self.at_or_after(iteration)
        if following <= iteration or following == self.first:
            return following
        place = bisect_left(self._lasts, following)
        stretch = self.ranges[place]
        if following > stretch.first:
            return following - stretch.every
        return self._lasts[place - 1]

    def iteration_consuming(self, samples: int) -> int:
        """Return the iteration that takes the consumed samples past a count, or else the last."""
        place = bisect_right(self._consumed, samples)
        if place == len(self.ranges):
            return self.last
        stretch = self.ranges[place]
        return stretch.first + max(0, samples - stretch.consumed) // stretch.size * stretch.every

    def consumed_after(self, iterations: Ints) -> Ints:
        """Return the consumed samples that the log shows after each of these iterations."""
        place = np.searchsorted(ints(self._lasts), iterations)
        first, size, consumed = self._columns(self.ranges, "first", "size", "consumed")
        return ints(consumed[place] + (iterations - first[place] + 1) * size[place])

    def readers(self, positions: Ints) -> tuple[Ints, Ints]:
        """Return pairs of (place in `positions`, an iteration that trained on that position)."""
        places, iterations = [], []
        for start, count, size, first, every in self._ascending:
            nearest = np.maximum(np.searchsorted(start, positions, "right") - 1, 0)
            batch = (positions - start[nearest]) // size[nearest]
            read = np.flatnonzero((batch >= 0) & (batch < count[nearest]))
            places.append(read)
            iterations.append((first[nearest] + batch * every[nearest])[read])
        return joined(places), joined(iterations)

    def rows_of(self, positions: Ints, iterations: Ints) -> Ints:
        """Return each position's row in the batch of its iteration."""
        place = np.searchsorted(ints(self._lasts), iterations)
        start, size = self._columns(self.ranges, "position", "size")
        return ints((positions - start[place]) % size[place])

    def ranges_reading(self, positions: range) -> list[IterationRange]:
        """Return the iterations that draw any of these positions, in order."""
        found = []
        for stretch in self.ranges:
            start = max(positions.start, stretch.position) - stretch.position
            stop = min(positions.stop, stretch.positions.stop) - stretch.position
            if start < stop:
                batches = start // stretch.size, (stop - 1) // stretch.size
                found.append(stretch.cut(*(stretch.first + b * stretch.every for b in batches)))
        return found

    @cached_property
    def reach(self) -> int:
        """One past the furthest position drawn."""
        return max((stretch.positions.stop for stretch in self.ranges), default=0)

    def until(self, last: int, ending: Ending | None = None) -> "BatchSchedule":
        if last >= self.last:
            return self
        return BatchSchedule(self.between(0, last), ending)

    @cached_property
    def _ascending(self) -> list[list[Ints]]:
        """The ranges as columns. A new group starts wherever a restart moved the loader back."""
        runs: list[list[IterationRange]] = []
        for stretch in (s for s in self.ranges if not (s.thrown_away or s.unknown)):
            if not runs or stretch.position < runs[-1][-1].positions.stop:
                runs.append([])
            runs[-1].append(stretch)
        return [self._columns(run, "position", "count", "size", "first", "every") for run in runs]

    @staticmethod
    def _columns(stretches: list[IterationRange], *names: str) -> list[Ints]:
        return [ints([getattr(stretch, name) for stretch in stretches]) for name in names]
