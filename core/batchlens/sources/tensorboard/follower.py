"""Reading the event files of a run, once or again and again while they grow."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from batchlens.errors import DataError
from batchlens.sources.logs.job_tree import inherit_arguments, link, refuse_two_runs
from batchlens.sources.logs.logged_job import LoggedJob
from batchlens.sources.logs.training_log import TrainingLog
from batchlens.sources.tensorboard.job_reader import JobReader
from batchlens.sources.tensorboard.records import FIRST_CHUNK, RecordFile


class EventFollower:
    """Reads each byte of some event files once. Use it from one thread at a time.

    Each file is a job of one run. `listing` is asked for the files again at every look.
    """

    def __init__(self, listing: Callable[[], Iterable[Path]]) -> None:
        self._listing = listing
        self._files: dict[str, tuple[RecordFile, JobReader]] = {}
        self._has_news = False  # Kept here, so that a cancelled read loses nothing.

    @property
    def paths(self) -> list[Path]:
        return [file.path for file, _ in self._files.values()]

    def read(self, beginning_only: bool = False) -> TrainingLog:
        """Return everything so far, or each file as far as its first iterations."""
        return self._log(self._catch_up(beginning_only))

    def poll(self) -> TrainingLog | None:
        """Return everything so far, or None if nothing has been added since the last result."""
        self._catch_up()
        return self._log() if self._has_news else None

    def _catch_up(self, beginning_only: bool = False) -> bool:
        """Return whether every file's end was reached."""
        for path in self._listing():
            real = os.path.realpath(path)
            if real not in self._files:
                self._files[real] = RecordFile(path), JobReader(path)
        sizes = [file.unread for file, _ in self._files.values()]
        workload = sum(min(size, FIRST_CHUNK) if beginning_only else size for size in sizes)
        complete = True
        for (file, reader), size in zip(self._files.values(), sizes, strict=True):
            for values in file.new_values(workload):
                self._has_news = True
                reader.take(values)
                if beginning_only and size > FIRST_CHUNK and reader.has_lines:
                    complete = False
                    break
        return complete

    def _log(self, complete: bool = True) -> TrainingLog:
        jobs = self._jobs()
        if not jobs:
            where = self.paths[0].parent if self.paths[1:] else self.paths[0]
            raise DataError(
                f"{where} holds neither a trainer's arguments nor its loss. If the job has just "
                "begun, try again when it has written some"
            )
        inherit_arguments(jobs)
        refuse_two_runs(jobs)
        self._has_news = not complete
        return TrainingLog(link(jobs), complete, self)

    def _jobs(self) -> list[LoggedJob]:
        """Return the jobs as they started. Of a file's copies, the longest counts."""
        by_start: dict[object, LoggedJob] = {}
        files = sorted(self._files.values(), key=lambda pair: (pair[0].opened_at, pair[0].path))
        for file, reader in files:
            job = reader.so_far()
            # Profilers and DeepSpeed write files of their own into the same folder.
            if not (job.arguments or job.has_trained):
                continue
            start = file.opened_at, job.resumed_after, str(job.arguments)
            if start not in by_start or by_start[start].reached < job.reached:
                by_start[start] = job
        return list(by_start.values())
