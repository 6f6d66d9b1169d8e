"""Cutting the text of one file into the jobs that wrote it."""

import re
from copy import copy
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from batchlens.sources.logs import dialects, nemo_lines
from batchlens.sources.logs.cut_numbers import UNCUT
from batchlens.sources.logs.events import Events, telling_phrases
from batchlens.sources.logs.iteration_lines import (
    ITERATION,
    GrowingLines,
    Parsed,
    parse,
    restarts_in,
)
from batchlens.sources.logs.logged_job import LoggedJob, changes_between
from batchlens.sources.logs.setup import ARGUMENTS_START, read_setup, time_in

_SETUP_BYTES = 2**25
_PREAMBLE_BYTES = 2**20
_FIRST_LINE_BYTES = 2000
_JOB_START = re.compile(
    ARGUMENTS_START.pattern + rb"|(?:successfully loaded checkpoint from .{0,4200} at"
    rb"|checkpoint and starting from|Starting training loop at) iteration +(?P<checkpoint>\d{1,15})"
    rb"(?P<whole>" + UNCUT.encode() + rb"(?!\Z))?"
    rb"|(?P<setup>" + b"|".join(dialects.SETUP_PHRASES) + rb")"
)
_JOB_START_PHRASES = (
    ARGUMENTS_START.pattern,
    b"successfully loaded checkpoint",
    b"checkpoint and starting from",
    b"Starting training loop at",
    *dialects.SETUP_PHRASES,
)


class JobReader:
    """What has been read of one job."""

    def __init__(self, path: Path) -> None:
        self.job = LoggedJob(path)
        self.lines = GrowingLines()
        self.events = Events()
        self.printed_arguments = False
        self._earlier_rows: dict[str, str] = {}
        self._setup: list[bytes] = []
        self._setup_bytes = 0

    def fork(self) -> "JobReader":
        """Return a reader that can take more text without changing this one."""
        fork = copy(self)
        fork.job, fork.lines, fork.events = copy(self.job), copy(self.lines), self.events.copy()
        fork._setup = list(self._setup)
        return fork

    def unfinished_rows(self) -> dict[str, str]:
        """Return the arguments so far, if their block has not ended."""
        if self.lines.count or not self.printed_arguments:
            return {}
        job = self.so_far()
        return {} if job.arguments_whole else job.arguments

    def begin_arguments(self, earlier_rows: dict[str, str]) -> None:
        """`earlier_rows` are from a block that this one's header cut short."""
        self.printed_arguments = True
        self._earlier_rows = earlier_rows
        self._setup = [b"".join(self._setup)[-_PREAMBLE_BYTES:]]
        self._setup_bytes = len(self._setup[0])

    def take(self, text: bytes, parsed: Parsed) -> None:
        if not self.lines.count:
            self._take_setup(text)
        phrases = telling_phrases(b"".join(parsed.others))
        if phrases:
            afters = [self.lines.last_iteration, *parsed.lines.iteration.tolist()]
            for other, after in zip(parsed.others, afters, strict=True):
                if any(map(other.__contains__, phrases)):
                    self.events.read(other, phrases, after)
        if len(parsed.lines.iteration):
            self.events.read_carried(parsed.lines.iteration, parsed.validation_losses)
            if self.events.new_epoch_at is None and "Training epoch" in self.job.first_prefix:
                self.events.new_epoch_at = nemo_lines.start_of_later_epoch(text)
            self.lines.extend(parsed.lines)
            self.job.prints_loss |= parsed.has_loss
            prefix = parsed.others[-2].rpartition(b"\n")[2]
            self.job.last_line_at = time_in(prefix.decode(errors="replace"))

    def _take_setup(self, text: bytes) -> None:
        first = ITERATION.search(text)
        before = text[: first.start()] if first else text
        if self._setup_bytes < _SETUP_BYTES:
            self._setup.append(before)
            self._setup_bytes += len(before)
        if first:
            line = text[first.start() : first.start() + _FIRST_LINE_BYTES].partition(b"\n")[0]
            # NeMo prints the last step, which counts from 0.
            self.job.train_iters = int(first["total"]) + nemo_lines.is_at(text, first.start())
            self.job.first_line = line.decode(errors="replace")
            self.job.first_prefix = before.rpartition(b"\n")[2].decode(errors="replace")
            self.end_setup()
            self.job.started = self.job.started or time_in(self.job.first_prefix)

    def end_setup(self) -> None:
        self._read_setup_into(self.job)
        self._setup = []

    def _read_setup_into(self, job: LoggedJob) -> None:
        if self._setup:
            read_setup(job, b"".join(self._setup).decode(errors="replace"))
        # Unless they disagree, part of the log was written twice, and the two blocks are one.
        if not changes_between(self._earlier_rows, job.arguments):
            job.arguments = self._earlier_rows | job.arguments

    def so_far(self) -> LoggedJob:
        """Return the job as a new object, without what its events add."""
        job = replace(self.job, lines=self.lines.lines)
        self._read_setup_into(job)
        return job


class FileReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.jobs = [JobReader(path)]

    @property
    def has_lines(self) -> bool:
        return any(job.lines.count for job in self.jobs)

    def with_last_line(self, unfinished: bytes) -> "FileReader":
        """Return a reader that has also taken a line whose end may yet come."""
        if not unfinished:
            return self
        fork = copy(self)
        fork.jobs = [*self.jobs[:-1], self.jobs[-1].fork()]
        fork.feed(unfinished)
        return fork

    def feed(self, text: bytes) -> None:
        parsed = parse(text)
        others = b"".join(parsed.others)
        if not any(others.rfind(phrase) >= 0 for phrase in _JOB_START_PHRASES):
            self._take_parsed(text, parsed)
            return
        done = 0
        for start in _JOB_START.finditer(text):
            cut = start.start()
            if start["setup"]:  # The line's prefix may tell who wrote it.
                cut = max(done, text.rfind(b"\n", done, cut) + 1)
            self._take(text[done:cut])
            done = cut
            if start["setup"]:
                self._begin_job(False)
            elif not start["checkpoint"]:
                rows = self.jobs[-1].unfinished_rows()
                self._begin_job(self.jobs[-1].printed_arguments).begin_arguments(rows)
            elif start["whole"] is not None:
                self._begin_job(False).job.checkpoint = int(start["checkpoint"])
        self._take(text[done:])

    def _take(self, text: bytes) -> None:
        self._take_parsed(text, parse(text))

    def _take_parsed(self, text: bytes, parsed: Parsed) -> None:
        """On most nodes a job prints no header, and only its iterations show that it is new."""
        restarts = restarts_in(text, parsed, self.jobs[-1].lines.last_iteration)
        if not restarts:
            self.jobs[-1].take(text, parsed)
            return
        for number, (start, stop) in enumerate(pairwise([0, *restarts, len(text)])):
            if number:
                self._begin_job(surely_new=True)
            self.jobs[-1].take(text[start:stop], parse(text[start:stop]))

    def _begin_job(self, surely_new: bool) -> JobReader:
        last = self.jobs[-1]
        if surely_new or last.lines.count or last.events.reports:
            last.end_setup()
            self.jobs.append(JobReader(self._path))
        return self.jobs[-1]
