"""A log and the event files of the same run, as one."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from batchlens.common.arrays import Array
from batchlens.sources.logs.training_log import Evaluations, Lines, LoggedJob, TrainingLog


@dataclass(kw_only=True)
class CombinedLog(TrainingLog):
    """The log's jobs, checkpoints and failures. The curves are the event files' where they can."""

    events: TrainingLog
    partners: dict[int, int]
    """For the log's jobs that have an event file: its place in `events.jobs`."""
    curves: TrainingLog = field(repr=False)
    """The jobs of both, each with the lines of both."""

    @property
    def logged_until(self) -> int | None:
        return self.curves.logged_until

    @property
    def job_count(self) -> int:
        return len(self.jobs) + len(self.events.jobs)

    @cached_property
    def validation(self) -> Evaluations:
        return self.curves.validation

    @cached_property
    def passes(self) -> list[Lines]:
        return self.curves.passes

    def has_own_loss(self, iteration: int) -> bool:
        return self.events.has_own_loss(iteration)

    def surviving_events(self) -> list[tuple[LoggedJob, bool]]:
        """Return each event file's job as far as no rollback undid it, and if the log has it."""
        ends = {job.path: end for job, end in self.curves.surviving_until}
        return [
            (replace(job, lines=job.lines.until(ends[job.path])), n in self.partners.values())
            for n, job in enumerate(self.events.jobs)
            if job.path in ends
        ]


def combine(log: TrainingLog, events: TrainingLog) -> CombinedLog:
    """Return the two as one log, whose follower follows both."""
    return _BothFollower(log, events).latest()


class _BothFollower:
    def __init__(self, log: TrainingLog, events: TrainingLog) -> None:
        self._logs = [log, events]
        self._has_news = False  # Kept here, so that a cancelled read loses nothing.

    def read(self) -> TrainingLog:
        return self.poll() or self.latest()

    def poll(self) -> TrainingLog | None:
        for number, log in enumerate(self._logs):
            if log.follower and (grown := log.follower.poll()):
                self._logs[number], self._has_news = grown, True
        return self.latest() if self._has_news else None

    def latest(self) -> CombinedLog:
        log, events = self._logs
        partners = _partners(log.jobs, events.jobs)
        jobs = [
            _completed(job, events.jobs[partners[n]] if n in partners else None, events.jobs)
            for n, job in enumerate(log.jobs)
        ]
        shared = {name: getattr(log, name) for name in TrainingLog.__dataclass_fields__}
        shared |= {"jobs": jobs, "complete": log.complete and events.complete, "follower": self}
        curves = TrainingLog(_interleaved(log.jobs, events.jobs, partners))
        self._has_news = False
        return CombinedLog(**shared, events=events, partners=partners, curves=curves)


def _partners(logged: list[LoggedJob], written: list[LoggedJob]) -> dict[int, int]:
    """Pair the jobs that begin and end most alike. Either list may lack some."""
    ours, theirs = list(map(_span, logged)), list(map(_span, written))
    candidates = []
    for n, (start, stop) in enumerate(ours):
        is_sure = logged[n].checkpoint is not None or bool(logged[n].arguments and not start)
        for m, (other_start, other_stop) in enumerate(theirs):
            overlap = max(start, other_start) < min(stop, other_stop)
            if start == other_start or (overlap and not (is_sure and written[m].arguments)):
                candidates.append((abs(start - other_start), abs(stop - other_stop), -n, -m))
    partners: dict[int, int] = {}
    for *_, n, m in sorted(candidates):
        if -n not in partners and -m not in partners.values():
            partners[-n] = -m
    return partners


def _span(job: LoggedJob) -> tuple[int, int]:
    return job.resumed_after, int(job.lines.iteration[-1:].max(initial=job.resumed_after))


def _completed(job: LoggedJob, partner: LoggedJob | None, written: list[LoggedJob]) -> LoggedJob:
    """Add to a log's job what only the event files know."""
    if partner:
        job = replace(job, valid_consumed_before=partner.valid_consumed_before)
    earlier = [other for other in written if other.resumed_after <= job.resumed_after]
    other = partner or (earlier or written[:1])[-1]
    if job.arguments or not other.arguments:
        return job
    job = replace(job, arguments=other.arguments, arguments_whole=other.arguments_whole)
    if partner:
        job.checkpoint, job.began_after = partner.checkpoint, partner.began_after
    return job


def _interleaved(
    logged: list[LoggedJob], written: list[LoggedJob], partners: dict[int, int]
) -> list[LoggedJob]:
    """Return the jobs of both lists, each once, in the order that they ran."""
    jobs = []
    alone = [m for m in range(len(written)) if m not in partners.values()]
    for n, job in enumerate(logged):
        m = partners.get(n)
        while alone and (
            written[alone[0]].resumed_after < job.resumed_after if m is None else alone[0] < m
        ):
            jobs.append(written[alone.pop(0)])
        jobs.append(job if m is None else _merged(job, written[m]))
    return jobs + [written[m] for m in alone]


def _merged(logged: LoggedJob, written: LoggedJob) -> LoggedJob:
    return replace(
        written,
        began_after=(written if written.arguments else logged).resumed_after,
        lines=_overlaid(TrainingLog([logged]).curve, TrainingLog([written]).curve),
        validation=written.validation | logged.validation,
    )


def _overlaid(logged: Lines, written: Lines) -> Lines:
    """Return a line for every iteration in either, with the event file's figures if it has any."""
    iteration = np.concatenate([written.iteration, logged.iteration])
    iteration.sort(kind="stable")  # This kind merges two ascending runs in one pass.
    iteration = iteration[np.diff(iteration, prepend=-1) != 0]
    below, above = (np.searchsorted(iteration, lines.iteration) for lines in (logged, written))

    def column(lower: Array, upper: Array) -> Array:
        is_count = upper.dtype.kind == "i"
        figures = np.full(len(iteration), -1 if is_count else np.nan, upper.dtype)
        figures[below] = lower
        stated = upper >= 0 if is_count else ~np.isnan(upper)
        figures[above[stated]] = upper[stated]
        return figures

    return Lines(iteration, *map(column, logged[1:], written[1:]))
