"""Orders close to ours: the same one from another count, and those that an assumption rules out."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from batchlens.analysis.confirm.batches import Batches, Totals
from batchlens.analysis.confirm.blocks import Block
from batchlens.analysis.confirm.cost import has_slow_orders
from batchlens.analysis.confirm.regression import Regression
from batchlens.analysis.confirm.results import Better
from batchlens.analysis.provenance.assumptions import alternatives_to
from batchlens.config.missing import known
from batchlens.config.settings import CONSUMED_TRAIN_SAMPLES, JOB
from batchlens.errors import TrainerStops
from batchlens.run.job import Job
from batchlens.run.segment import Segment

# Chances. Many neighbours are tried, so the bars are high.
_FITS, _PROMISING = 1e-6, 2e-3
_CLEARLY, _PROBABLY, _PERHAPS = 1e-4, 0.02, 0.1
_SMALL_LINE = 32  # Windows. In a larger line, a shift by one of them does not show.
_NEAR_LINES, _FAR_LINES = 1, 3


class Standing(NamedTuple):
    better: Better | None = None
    """The neighbour that fits clearly better than our order."""
    is_settled: bool = True
    """False if more lines may show a better neighbour, or tell two shifts apart."""
    is_doubtful: bool = False
    """Whether a neighbour fits better, but not yet clearly."""


class NearbyOrders:
    """A segment's own order, and the others that its assumptions rule out."""

    def __init__(self, segment: Segment, may_build: bool) -> None:
        self.segment = segment
        self.ours = Batches(segment.stream())
        self._may_build = may_build

    @cached_property
    def assumed(self) -> list[tuple[list[str], Batches]]:
        """Each comes after the flags that give it."""
        found = []
        for flags, other in alternatives_to(self.segment):
            stream = other.stream()
            if not (stream.known_schedule and known(stream.dataset_or_missing)):
                continue
            if self._may_build or not has_slow_orders(stream):
                found.append((flags, Batches(stream, self.ours.model)))
        return found


class Neighbours:
    def __init__(self, orders: NearbyOrders, job: Job) -> None:
        self._orders, self._job = orders, job
        self._segment, self._batches = orders.segment, orders.ours
        self._totals: dict[tuple[Batches, int], list[Totals]] = {}

    def compare(self, ours: Regression, widely: bool) -> Standing:
        """Only `widely` tries the orders that take as long to read as ours did."""
        shifted = self._shifted(ours, widely)
        shift = self._likeliest(shifted)
        theirs = shifted[shift]
        better = Better(self._flags_for(shift), theirs.fit.correlation, shift)
        if widely:
            for flags, batches in self._orders.assumed:
                other = self._regression(ours.blocks, batches, 0)
                if other and other.fit.correlation > better.correlation:
                    better = Better(flags, other.fit.correlation)
                    theirs = other
        if theirs.fit.chance > _PROMISING:
            return Standing()
        is_exact = True
        if (better.shift or theirs is ours) and ours.windows_in_a_line <= _SMALL_LINE:
            beside = [shifted.get(better.shift + step) for step in (-1, 1)]
            is_exact = all(_beats(theirs, other, _PROBABLY) for other in beside if other)
        if better.correlation <= ours.fit.correlation:
            return Standing(is_settled=is_exact)
        if theirs.fit.chance < _FITS and _beats(theirs, ours, _CLEARLY):
            return Standing(better, is_exact)
        is_promising = ours.fit.chance > _FITS or _beats(theirs, ours, _PERHAPS)
        is_doubtful = _beats(theirs, ours, _PROMISING)
        return Standing(None, is_exact and not is_promising, is_doubtful)

    def _shifted(self, ours: Regression, widely: bool) -> dict[int, Regression]:
        """A shift of less than a line still correlates, so the best one is found by halving."""
        found = {0: ours}

        def attempt(*shifts: int) -> None:
            for shift in shifts:
                if shift not in found and self._start + shift >= 0:
                    theirs = self._regression(ours.blocks, self._batches, shift)
                    if theirs:
                        found[shift] = theirs

        line = max(1, round(ours.windows_in_a_line))
        step = max(1, line // 2)
        lines = _FAR_LINES if widely else _NEAR_LINES
        for shift in range(step, lines * line + 1, step):
            attempt(shift, -shift)
        if widely:
            attempt(*self._after_a_restart)
        while step > 1:
            step = -(-step // 2)
            best = _best(found)
            attempt(best - step, best + step)
        best = _best(found)
        attempt(best - 1, best + 1, self._in_whole_batches(best))
        return found

    def _likeliest(self, shifted: dict[int, Regression]) -> int:
        """Return the best shift, or one with a plain cause that fits about as well."""
        best = _best(shifted)
        for plain in (*self._after_a_restart, self._in_whole_batches(best)):
            if plain and plain in shifted and not _beats(shifted[best], shifted[plain], _PROBABLY):
                return plain if best else 0
        return best

    def _in_whole_batches(self, shift: int) -> int:
        batch = self._batches.stream.schedule.at(self._job.resumed_after + 1)
        return round(shift / batch.size) * batch.size if batch else 0

    @cached_property
    def _start(self) -> int:
        """The samples that had been consumed when the job began."""
        place = self._segment.history.jobs.index(self._job)
        batch = self._segment.history.schedule(place).at(self._job.resumed_after + 1)
        return batch.consumed if batch else 0

    @cached_property
    def _after_a_restart(self) -> set[int]:
        """The shifts if the loader began anew, or went on from where the last job ended."""
        shifts = {-self._start}
        parent = self._job.log and self._job.log.parent
        if parent and len(parent.curve.consumed) and parent.curve.consumed[-1] >= 0:
            shifts.add(int(parent.curve.consumed[-1]) - self._start)
        if self._job.log and self._job.log.lines.first:
            first = self._job.log.lines.select(slice(1))
            batch = self._batches.stream.schedule.at(int(first.iteration[0]))
            if batch and first.consumed[0] >= 0:  # The user's flags may have overruled the log.
                shifts.add(int(first.consumed[0]) - batch.consumed_after)
        return shifts

    def _flags_for(self, shift: int) -> list[str]:
        flags = [CONSUMED_TRAIN_SAMPLES.flag, str(self._start + shift)]
        if self._job is self._segment.history.jobs[0]:
            return flags
        return [JOB.flag, str(self._job.number), *flags]

    def _regression(
        self, blocks: Sequence[Block], batches: Batches, shift: int
    ) -> Regression | None:
        """Return None for an order that lacks some of these iterations."""
        totals = self._totals.setdefault((batches, shift), [])
        for block in blocks[len(totals) :]:
            if len(batches.trained_on(block).loss) < len(block.loss):
                return None
            try:
                totals.append(batches.totals(block, shift))
            except TrainerStops:  # A corpus of the blend runs out.
                return None
        return Regression(blocks, totals[: len(blocks)])


def _best(shifted: dict[int, Regression]) -> int:
    return max(shifted, key=lambda shift: shifted[shift].fit.correlation)


def _beats(one: Regression, other: Regression, chance: float) -> bool:
    """Return whether one order predicts wiggles that the other leaves unexplained."""
    return other.fit_of(one.measures, given=other.measures).chance < chance
