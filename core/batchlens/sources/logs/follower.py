"""Reading the logs of a run, once or again and again while they grow."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from batchlens.errors import DataError
from batchlens.sources.logs import log_file
from batchlens.sources.logs.assembly import Part, assemble
from batchlens.sources.logs.job_reader import FileReader
from batchlens.sources.logs.job_tree import link, refuse_two_runs
from batchlens.sources.logs.training_log import TrainingLog

Listing = Callable[[], Iterable[Path]]


def read_logs(
    paths: list[Path],
    beginning_only: bool = False,
    newcomers: Listing = list,
    begun: Mapping[Path, TrainingLog] | None = None,
) -> TrainingLog:
    """Return the logs as they stand. The result's `follower` goes on from there."""
    return LogFollower(paths, newcomers, begun).read_as_finished(beginning_only)


class LogFollower:
    """Reads each byte of some logs once. Use it from one thread at a time.

    `newcomers` is asked at every later look for the files of jobs that have begun since.
    `begun` has files that were read alone. This takes over from their followers.
    """

    def __init__(
        self,
        paths: Iterable[Path],
        newcomers: Listing = list,
        begun: Mapping[Path, TrainingLog] | None = None,
    ) -> None:
        self._files: list[tuple[log_file.LogFile, FileReader]] = []
        self._real_paths: set[str] = set()
        self._newcomers = newcomers
        self._has_news = False  # Kept here, so that a cancelled read loses nothing.
        self._add(paths, begun or {})

    def _add(self, paths: Iterable[Path], begun: Mapping[Path, TrainingLog]) -> None:
        for path in paths:
            real = os.path.realpath(path)
            if real in self._real_paths:
                continue
            self._real_paths.add(real)
            earlier = begun[path].follower if path in begun else None
            if isinstance(earlier, LogFollower):
                self._files += earlier._files
            else:
                self._files.append((log_file.LogFile(path), FileReader(path)))

    def read(self) -> TrainingLog:
        """Return everything so far. An unfinished last line waits for its end."""
        self._catch_up()
        return self._log([reader for _, reader in self._files])

    def poll(self) -> TrainingLog | None:
        """Return everything so far, or None if no line has been added since the last result."""
        self._catch_up()
        if self._has_news:
            return self._log([reader for _, reader in self._files])
        return None

    def read_as_finished(self, beginning_only: bool = False) -> TrainingLog:
        """Return everything so far, with what an unfinished last line gives for certain."""
        readers, complete = [], True
        for file, reader in self._files:
            ended = self._advance(file, reader, beginning_only)
            readers.append(reader.with_last_line(file.unfinished) if ended else reader)
            complete &= ended
        return self._log(readers, complete)

    def _catch_up(self) -> None:
        self._add(self._newcomers(), {})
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
        jobs = assemble(list(map(_parts_in, readers)))
        if not jobs:
            path = self._files[0][0].path
            raise DataError(
                f"{path} holds neither a trainer's arguments nor an iteration line. If the job "
                "has just begun, try again later"
            )
        refuse_two_runs(jobs)
        self._has_news = not complete
        return TrainingLog(link(jobs), complete, self)


def _parts_in(reader: FileReader) -> list[Part]:
    parts = [Part(job.so_far(), job.events) for job in reader.jobs]
    return [part for part in parts if part.job.arguments or part.has_lines or part.events.reports]
