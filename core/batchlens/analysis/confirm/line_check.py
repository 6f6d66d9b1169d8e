"""Checking a line of jobs. Any restart may have changed what was read, so each job is checked."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from batchlens.analysis.confirm.batches import Batches
from batchlens.analysis.confirm.blocks import Block, blocks_of, in_reading_order
from batchlens.analysis.confirm.cost import ASKED, Effort, obstacle
from batchlens.analysis.confirm.job_check import JobChecker
from batchlens.analysis.confirm.neighbours import Neighbours
from batchlens.analysis.confirm.results import CANNOT_TELL, FITS, JobCheck, OrderCheck
from batchlens.analysis.spikes import find_spikes, is_on_line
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


def confirm(
    run: Run,
    iterations: tuple[int, int] | None = None,
    effort: Effort = ASKED,
    near: int | None = None,
) -> OrderCheck:
    """Check the jobs that ran some iterations, or all of them.

    With `near`, check the order of that iteration, by the nearest job and lines that can tell.
    """
    if iterations:
        select_iterations(run, "train", *iterations)  # It refuses a range that the run lacks.
    groups = list(_groups(run, *(iterations or _logged(run))))
    # The longest jobs show best how high R is in this run, which helps to judge the short ones.
    groups.sort(key=lambda group: -len(group.blocks))
    if near is not None:
        groups = [group for group in groups if group.segment is run.segment_at(near)]
        groups.sort(key=lambda group: max(group.first - near, near - group.last, 0))
    batches: dict[Segment, Batches] = {}
    checks: list[JobCheck] = []
    for group in groups:
        spent = sum(each.tokens_read for each in batches.values())
        left = effort._replace(tokens=min(effort.tokens, _JOBS_WORTH * effort.tokens - spent))
        seen = [check.correlation or 0 for check in checks if check.result == FITS]
        checks.append(_check(group, batches, left, near, min(seen, default=0)))
        if near is not None and checks[-1].result != CANNOT_TELL:
            return OrderCheck(checks[-1:])
    return OrderCheck(sorted(checks, key=lambda check: check.first))


def _check(
    group: _Group, batches: dict[Segment, Batches], effort: Effort, near: int | None, seen: float
) -> JobCheck:
    numbers = [job.number for job in group.jobs]
    unknown = JobCheck(numbers, group.first, group.last, CANNOT_TELL, "few-lines")
    if not group.blocks:
        return unknown
    try:
        return _read(unknown, group, batches, effort, near, seen)
    except BatchlensError:
        if effort.fetches:
            raise
        return replace(unknown, doubt="unreadable")  # The work that was asked for must go on.


def _read(
    unknown: JobCheck,
    group: _Group,
    batches: dict[Segment, Batches],
    effort: Effort,
    near: int | None,
    seen: float,
) -> JobCheck:
    segment = group.segment
    doubt = obstacle(segment.stream(), effort)
    if doubt:
        return replace(unknown, doubt=doubt)
    if segment not in batches:
        batches[segment] = Batches(segment.stream())
    neighbours = Neighbours(segment, group.jobs[0], batches[segment], may_build=effort.fetches)
    checker = JobChecker(unknown, batches[segment], neighbours, effort)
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
    spikes = [spike for spike in find_spikes(log) if is_on_line(spike, log)]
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
