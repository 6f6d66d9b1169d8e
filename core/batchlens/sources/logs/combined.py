"""A log and the event files of the same run, as one."""

from dataclasses import replace

from batchlens.sources.logs.job_tree import inherit_arguments, link
from batchlens.sources.logs.logged_job import LoggedJob
from batchlens.sources.logs.training_log import TrainingLog


def combine(log: TrainingLog, events: TrainingLog) -> TrainingLog:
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
            grown = log.follower and log.follower.poll()
            if grown:
                self._logs[number], self._has_news = grown, True
        return self.latest() if self._has_news else None

    def latest(self) -> TrainingLog:
        log, events = self._logs
        jobs = _interleaved(log.jobs, events.jobs, _partners(log.jobs, events.jobs))
        inherit_arguments(jobs)
        self._has_news = False
        return TrainingLog(link(jobs), log.complete and events.complete, self)


def _partners(logged: list[LoggedJob], written: list[LoggedJob]) -> dict[int, int]:
    """Pair the jobs that begin and end most alike. Either list may lack some."""
    theirs = [(job.resumed_after, job.reached) for job in written]
    candidates = []
    for n, job in enumerate(logged):
        start, stop = job.resumed_after, job.reached
        is_sure = job.checkpoint is not None or bool(job.arguments and not start)
        for m, (other_start, other_stop) in enumerate(theirs):
            overlap = max(start, other_start) < min(stop, other_stop)
            if start == other_start or (overlap and not (is_sure and written[m].arguments)):
                candidates.append((abs(start - other_start), abs(stop - other_stop), -n, -m))
    partners: dict[int, int] = {}
    for *_, n, m in sorted(candidates):
        if -n not in partners and -m not in partners.values():
            partners[-n] = -m
    return partners


def _interleaved(
    logged: list[LoggedJob], written: list[LoggedJob], partners: dict[int, int]
) -> list[LoggedJob]:
    """Return a copy of each job of both lists, once, in the order that they started."""
    jobs = []
    paired = set(partners.values())
    alone = [m for m, job in enumerate(written) if m not in paired and job.has_trained]

    def started_before(m: int, n: int) -> bool:
        if n in partners:
            return m < partners[n]
        return written[m].resumed_after < logged[n].resumed_after

    for n, job in enumerate(logged):
        while alone and started_before(alone[0], n):
            jobs.append(replace(written[alone.pop(0)]))
        jobs.append(_completed(job, written[partners[n]]) if n in partners else replace(job))
    jobs += [replace(written[m]) for m in alone]
    if not jobs[0].arguments:  # The first job's were lost, so take the earliest that there are.
        earliest = next((job for job in (*jobs, *written) if job.arguments), jobs[0])
        jobs[0].arguments, jobs[0].arguments_whole = earliest.arguments, earliest.arguments_whole
    return jobs


def _completed(job: LoggedJob, written: LoggedJob) -> LoggedJob:
    """Add to a log's job what only its event file knows."""
    job = replace(job, event_file=written, valid_consumed_before=written.valid_consumed_before)
    job.validation = written.validation | job.validation
    if written.arguments and not job.arguments:
        job.arguments, job.arguments_whole = written.arguments, written.arguments_whole
        job.checkpoint, job.began_after = written.checkpoint, written.began_after
    return job
