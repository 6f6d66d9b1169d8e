"""Reading the event files of a run, once or again and again while they grow."""

import os
from collections.abc import Callable, Iterable
from itertools import pairwise
from pathlib import Path

from batchlens.errors import DataError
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
            if (real := os.path.realpath(path)) not in self._files:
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
        files = sorted(self._files.values(), key=lambda pair: (pair[0].opened_at, pair[0].path))
        jobs = [reader.so_far() for _, reader in files]
        # Profilers and DeepSpeed write files of their own into the same folder.
        jobs = [job for job in jobs if job.arguments or len(job.lines.iteration)]
        if not jobs:
            where = self.paths[0].parent if self.paths[1:] else self.paths[0]
            raise DataError(
                f"{where} holds neither a trainer's arguments nor its loss. If the job has just "
                "begun, try again when it has written some"
            )
        for earlier, job in pairwise(jobs):
            if not job.arguments:
                job.arguments, job.arguments_whole = earlier.arguments, earlier.arguments_whole
        trained = [job for job in jobs if len(job.lines.iteration)]  # The others changed nothing.
        whole = [job for job in jobs if job.arguments_whole]
        self._has_news = not complete
        return TrainingLog(trained or (whole or jobs)[-1:], complete, follower=self)
