"""Reading the logs of a run, once or again and again while they grow."""

from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

import numpy as np

from batchlens.errors import DataError
from batchlens.sources.logs import dialects, log_file
from batchlens.sources.logs.events import Events
from batchlens.sources.logs.job_reader import FileReader
from batchlens.sources.logs.training_log import LoggedJob, TrainingLog

_Jobs = list[tuple[LoggedJob, Events]]


def read_logs(paths: list[Path], beginning_only: bool = False) -> TrainingLog:
    """Return the logs as they stand. The result's `follower` goes on from there."""
    return LogFollower(paths).read_as_finished(beginning_only)


class LogFollower:
    """Reads each byte of some logs once. Use it from one thread at a time.

    Several files are restarts of one run, in the order that their contents suggest.
    """

    def __init__(self, paths: Iterable[Path]) -> None:
        self._files = [(log_file.LogFile(path), FileReader(path)) for path in paths]
        self._has_news = False  # Kept here, so that a cancelled read loses nothing.

    def read(self) -> TrainingLog:
        """Return everything so far. An unfinished last line waits for its end."""
        self._catch_up()
        return self._log([reader for _, reader in self._files])

    def poll(self) -> TrainingLog | None:
        """Return everything so far, or None if no line has been added since the last result."""
        self._catch_up()
        return self._log([reader for _, reader in self._files]) if self._has_news else None

    def read_as_finished(self, beginning_only: bool = False) -> TrainingLog:
        """Return everything so far, with what an unfinished last line gives for certain."""
        readers, complete = [], True
        for file, reader in self._files:
            ended = self._advance(file, reader, beginning_only)
            readers.append(reader.with_last_line(file.unfinished) if ended else reader)
            complete &= ended
        return self._log(readers, complete)

    def _catch_up(self) -> None:
        for file, reader in self._files:
            self._advance(file, reader)

    def _advance(
        self, file: log_file.LogFile, reader: FileReader, beginning_only: bool = False
    ) -> bool:
        """Feed the new lines to the reader, and return whether the file's end was reached."""
        taken = 0
        for text in file.new_lines():
            self._has_news = True
            reader.feed(text)
            taken += len(text)
            if beginning_only and taken >= log_file.CHUNK // 2 and reader.has_lines:
                return False
        return True

    def _log(self, readers: list[FileReader], complete: bool = True) -> TrainingLog:
        files = list(filter(None, map(_jobs_in, readers)))
        if not files:
            path = self._files[0][0].path
            raise DataError(
                f"{path} holds neither a trainer's arguments nor an iteration line. If the job "
                "has just begun, try again later"
            )
        in_order = [pair for jobs in _as_they_ran(files) for pair in jobs]
        jobs = [job for job, _ in in_order]
        dialects.join_halves(jobs)
        for earlier, job in pairwise(jobs):
            if not job.arguments:
                job.arguments, job.arguments_whole = earlier.arguments, earlier.arguments_whole
        prints_loss = any(job.prints_loss for job in jobs)
        for job, events in in_order:
            events.add_to(job)
            if not prints_loss:  # Then a line without one is no sign of a NaN.
                job.lines = job.lines._replace(loss=np.full_like(job.lines.loss, np.nan))
        trained = [job for job in jobs if len(job.lines.iteration)]  # The others changed nothing.
        failures = list(dict.fromkeys(failure for job in jobs for failure in job.failures))
        self._has_news = not complete
        return TrainingLog(trained or jobs[-1:], complete, failures, jobs[-1].final_failure, self)


def _jobs_in(reader: FileReader) -> _Jobs:
    jobs = [(job.so_far(), job.events) for job in reader.jobs]
    return [
        (job, events)
        for job, events in jobs
        if job.arguments or len(job.lines.iteration) or events.reports
    ]


def _as_they_ran(files: list[_Jobs]) -> list[_Jobs]:
    times = [jobs[0][0].started for jobs in files]
    if all(times) and len(set(times)) == len(times):
        return sorted(files, key=lambda jobs: jobs[0][0].started)
    if len(files) == 1 or _could_have_run_in_order([[job for job, _ in jobs] for jobs in files]):
        return files
    return sorted(files, key=lambda jobs: jobs[0][0].resumed_after)


def _could_have_run_in_order(files: list[list[LoggedJob]]) -> bool:
    """Each must resume from an iteration that those before it passed through."""
    start = reached = files[0][0].resumed_after
    for jobs in files:
        if not start <= jobs[0].resumed_after <= reached:
            return False
        reached = max(reached, *(int(job.lines.iteration.max(initial=0)) for job in jobs))
    return True
