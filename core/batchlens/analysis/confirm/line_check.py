"""Checking a line of jobs. Any restart may have changed what was read, so each job is checked."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from batchlens.analysis.confirm.blocks import Block, blocks_of, in_reading_order
from batchlens.analysis.confirm.cost import ASKED, Effort, obstacle
from batchlens.analysis.confirm.job_check import JobChecker
from batchlens.analysis.confirm.neighbours import NearbyOrders, Neighbours
from batchlens.analysis.confirm.results import CANNOT_TELL, FITS, Doubt, JobCheck, OrderCheck
from batchlens.analysis.spikes import spikes_on_line
from batchlens.errors import BatchlensError
from batchlens.run.job import Job
from batchlens.run.run import Run
from batchlens.run.segment import Segment
from batchlens.run.selection import select_iterations

_LINES_ALONE = 64  # A job with fewer calm lines is checked along with its neighbours.
_JOBS_WORTH = 2  # Unasked, a whole line may cost as much as so many jobs.


@dataclass
class _Group:
    """Consecutive jobs of one segment."""

    segment: Segment
    first: int
    last: int
    jobs: list[Job] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)

    @property
    def is_short(self) -> bool:
        return sum(len(block.loss) for block in self.blocks if block.is_calm) < _LINES_ALONE

    def unknown(self, doubt: Doubt) -> JobCheck:
        numbers = [job.number for job in self.jobs]
        return JobCheck(numbers, self.first, self.last, CANNOT_TELL, doubt)


def confirm(
    run: Run,
    iterations: tuple[int, int] | None = None,
    effort: Effort = ASKED,
    near: int | None = None,
) -> OrderCheck:
    """Check the jobs that ran some iterations, or all of them.

    With `near`, check the order of that iteration, by the nearest job and lines that can tell.
    """
    return LineChecker(run, effort).check(iterations, near)


class LineChecker:
    """It keeps what it has measured, for the next job of the same order."""

    def __init__(self, run: Run, effort: Effort = ASKED) -> None:
        self._run, self._effort = run, effort
        self._orders: dict[Segment, NearbyOrders] = {}

    def check(self, iterations: tuple[int, int] | None, near: int | None = None) -> OrderCheck:
        run = self._run
        if iterations:
            select_iterations(run, "train", *iterations)  # It refuses a range that the run lacks.
        groups = list(_groups(run, *(iterations or _logged(run))))
        # The longest jobs show best how high R is in this run, which helps to judge the short ones.
        groups.sort(key=lambda group: -len(group.blocks))
        if near is not None:
            groups = [group for group in groups if group.segment is run.segment_at(near)]
            groups.sort(key=lambda group: max(group.first - near, near - group.last, 0))
        checks: list[JobCheck] = []
        for group in groups:
            seen = [check.correlation or 0 for check in checks if check.result == FITS]
            try:
                checks.append(self._check(group, near, min(seen, default=0)))
            except BatchlensError:
                if self._effort is ASKED:
                    raise
                checks.append(group.unknown("unreadable"))  # What was asked for must go on.
            if near is not None and checks[-1].result != CANNOT_TELL:
                return OrderCheck(checks[-1:])
        return OrderCheck(sorted(checks, key=lambda check: check.first))

    def _check(self, group: _Group, near: int | None, seen: float) -> JobCheck:
        if not group.blocks:
            return group.unknown("few-lines")
        segment, effort = group.segment, self._effort
        doubt = obstacle(segment.stream(), effort)
        if doubt:
            return group.unknown(doubt)
        if segment not in self._orders:
            self._orders[segment] = NearbyOrders(segment, may_build=effort is ASKED)
        orders = self._orders[segment]
        spent = sum(each.ours.tokens_read for each in self._orders.values())
        left = effort._replace(tokens=min(effort.tokens, _JOBS_WORTH * effort.tokens - spent))
        neighbours = Neighbours(orders, group.jobs[0])
        checker = JobChecker(group.unknown("few-lines"), orders.ours, neighbours, left)
        return checker.check(in_reading_order(group.blocks, near), seen)


def _logged(run: Run) -> tuple[int, int]:
    """Return the iterations that have lines: with `--job`, those that this job ran."""
    if not run.log:
        return 1, 0
    last = run.log.logged_until or 0
    for leg in run.log.line:
        if leg.job.number == run.inputs.chosen_job:
            return leg.after + 1, int(min(leg.until, last))
    return 1, last


def _groups(run: Run, first: int, last: int) -> Iterator[_Group]:
    log = run.log
    if not log or np.isnan(log.curve.loss).all():
        return
    spikes = spikes_on_line(log)
    until = {leg.job.number: leg.until for leg in log.line}
    for segment in run.segments:
        groups: list[_Group] = []
        for job in segment.jobs:
            start = max(first, job.resumed_after + 1)
            end = int(min(last, until[job.number], job.log.curve.last or 0)) if job.log else 0
            if job.log and start <= end:
                blocks = blocks_of(job.log, start, end, spikes)
                _add(groups, _Group(segment, start, end, [job], blocks))
        yield from groups


def _add(groups: list[_Group], own: _Group) -> None:
    """Join short jobs to each other. A long one stays alone, so that a fault of its own shows."""
    if not (groups and groups[-1].is_short and own.is_short):
        groups.append(own)
        return
    groups[-1].jobs += own.jobs
    groups[-1].blocks += own.blocks
    groups[-1].last = own.last
