"""Reading logs of any size, as launchers and crashes leave them."""

import codecs
import gzip
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path
from typing import BinaryIO

import numpy as np

from batchlens.common import limits
from batchlens.common.arrays import Array
from batchlens.common.phrases import byte_size
from batchlens.common.progress import note, report
from batchlens.common.textfiles import encoding_of
from batchlens.errors import DataError
from batchlens.sources.log_setup import ARGUMENTS_START, read_setup
from batchlens.sources.training_log import Lines, LoggedJob, TrainingLog

GZIP = b"\x1f\x8b"
_CHUNK = 2**20
_SETUP_BYTES = 2**25
_COLOUR = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")
_DOCKER_LINE = re.compile(rb'^\{"log": ?("[^"\\\n]*(?:\\.[^"\\\n]*)*").*\n?', re.MULTILINE)
_CHECKPOINT = re.compile(
    rb"(?:successfully loaded checkpoint from .* at|checkpoint and starting from) iteration "
    rb"+(\d{1,15})"
)
# A value counts only with the bar after it: the line may have been cut inside the number.
ITERATION = re.compile(
    rb"iteration +(\d{1,15})/ *\d{1,15} \|"
    rb"(?: consumed samples: +(\d{1,15}) \|)?"
    rb"(?:.*lm[ _-]loss: +([^ |\n]{1,24}) \||.*number of (nan) iterations: +[1-9])?"
    rb"(?:(?:| loss scale: [^|]*\||.*) grad norm: +([^ |\n]{1,24}) \|)?"
)
_TOTAL = re.compile(rb"/ *(\d+)")


def read_logs(paths: list[Path], beginning_only: bool = False) -> TrainingLog:
    """Several files are restarts of one run, in the order that their contents suggest."""
    readers = [_Reader(path) for path in paths]
    files = [jobs for reader in readers if (jobs := reader.read(beginning_only))]
    if not files:
        raise DataError(f"{paths[0]} holds neither a trainer's arguments nor an iteration line")
    times = [jobs[0].started for jobs in files]
    if all(times) and len(set(times)) == len(times):
        files.sort(key=lambda jobs: jobs[0].started)
    elif not _could_have_run_in_order(files):
        files.sort(key=lambda jobs: jobs[0].resumed_after)
    jobs = [job for jobs in files for job in jobs]
    for earlier, job in pairwise(jobs):
        if not job.arguments:
            job.arguments, job.arguments_whole = earlier.arguments, earlier.arguments_whole
    trained = [job for job in jobs if len(job.lines.iteration)]  # The others changed nothing.
    return TrainingLog(trained or jobs[-1:], all(reader.complete for reader in readers))


def _could_have_run_in_order(files: list[list[LoggedJob]]) -> bool:
    """Each must resume from an iteration that those before it passed through."""
    start = reached = files[0][0].resumed_after
    for jobs in files:
        if not start <= jobs[0].resumed_after <= reached:
            return False
        reached = max(reached, *(int(job.lines.iteration.max(initial=0)) for job in jobs))
    return True


def chunks_of(path: Path) -> Iterator[bytes]:
    """The text in whole lines: unpacked, in UTF-8, without colours."""
    with path.open("rb") as file:
        size, unfinished = path.stat().st_size, b""
        for chunk in _decoded(_unpacked(file, path)):
            report(f"Reading {path.name}", file.tell(), size)
            if b"\r" in chunk:
                chunk = chunk.replace(b"\r", b"\n")
            if b"\0" in chunk:  # What a crash leaves in a file that had room reserved.
                chunk = chunk.replace(b"\0", b"")
            if end := chunk.rfind(b"\n") + 1:
                yield _plain(unfinished + memoryview(chunk)[:end])
            unfinished = chunk[end:] if end else unfinished + chunk
            if len(unfinished) > limits.LINE_BYTES:
                raise DataError(
                    f"{path} has a line over the limit of {byte_size(limits.LINE_BYTES)}"
                )
        yield _plain(unfinished)


def _plain(text: bytes) -> bytes:
    if text.startswith(b'{"log":'):
        text = _DOCKER_LINE.sub(_unwrapped, text)
    return _COLOUR.sub(b"", text) if b"\x1b" in text else text


def _unwrapped(line: re.Match[bytes]) -> bytes:
    try:
        return str(json.loads(line[1])).encode(errors="replace").replace(b"\r", b"\n")
    except ValueError:
        return b"\n"


def _unpacked(file: BinaryIO, path: Path) -> Iterator[bytes]:
    zipped = file.read(2) == GZIP
    file.seek(0)
    if not zipped:
        yield from iter(lambda: file.read(_CHUNK), b"")
        return
    try:
        with gzip.GzipFile(fileobj=file) as stream:
            yield from iter(lambda: stream.read1(_CHUNK), b"")
    except (EOFError, zlib.error, gzip.BadGzipFile):
        note(f"{path} is cut short or damaged: only what could be unpacked is used")


def _decoded(chunks: Iterator[bytes]) -> Iterator[bytes]:
    first = next(chunks, b"")
    encoding, chunks = encoding_of(first), chain([first], chunks)
    if encoding.startswith("utf-8"):
        return chunks
    return map(str.encode, codecs.iterdecode(chunks, encoding, "replace"))


class _Reader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.complete = True
        self._jobs: list[LoggedJob] = []
        self._begin_job()

    def read(self, beginning_only: bool) -> list[LoggedJob]:
        taken = 0
        for chunk in chunks_of(self.path):
            if beginning_only and self._lines and taken >= _CHUNK // 2:
                self.complete = False
                break
            taken += len(chunk)
            self._feed(chunk)
        self._end_job()
        return self._jobs

    def _begin_job(self) -> None:
        self._job = LoggedJob(self.path)
        self._lines: list[Lines] = []
        self._setup = bytearray()
        self._printed_arguments = False

    def _end_job(self) -> None:
        job = self._job
        read_setup(job, self._setup.decode(errors="replace"))
        job.lines, self._lines = Lines.joined(self._lines), []
        repeated = np.diff(job.lines.iteration, prepend=-1) == 0  # Printed by several ranks.
        if repeated.any():
            job.lines = job.lines.select(~repeated)
        if job.arguments or len(job.lines.iteration):
            self._jobs.append(job)
        self._begin_job()

    def _feed(self, text: bytes) -> None:
        events: list[tuple[int, int | None]] = []
        if _holds(text, b"--- arguments ---"):
            events += [(match.start(), None) for match in ARGUMENTS_START.finditer(text)]
        if _holds(text, b"successfully loaded checkpoint", b"checkpoint and starting from"):
            events += [(match.start(), int(match[1])) for match in _CHECKPOINT.finditer(text)]
        done = 0
        for place, checkpoint in sorted(events, key=lambda event: event[0]):
            self._take(text[done:place])
            done = place
            if self._lines or (checkpoint is None and self._printed_arguments):
                self._end_job()
            if checkpoint is None:
                self._printed_arguments = True
                del self._setup[: -(2**20)]
            else:
                self._job.checkpoint = checkpoint
        self._take(text[done:])

    def _take(self, text: bytes) -> None:
        if not self._lines:
            first = ITERATION.search(text)
            if len(self._setup) < _SETUP_BYTES:
                self._setup += text[: first.start()] if first else text
            if not first or not (total := _TOTAL.search(first[0])):
                return
            self._job.train_iters = int(total[1])
            line = text[first.start() : first.start() + 2000].partition(b"\n")[0]
            self._job.first_line = line.decode(errors="replace")
        lines = _lines_in(text)
        if len(np.unique(np.diff(lines.iteration))) > 1 or len(lines.iteration) < 3:
            # Some are missing, perhaps because ranks wrote two on one line.
            lines = _lines_in(text.replace(b"iteration  ", b"\niteration  "))
        if len(lines.iteration):
            self._lines.append(lines)


def _holds(text: bytes, *phrases: bytes) -> bool:
    """Many times faster than the pattern that follows it up, and twice as fast as `in`."""
    return any(text.rfind(phrase) >= 0 for phrase in phrases)


def _lines_in(text: bytes) -> Lines:
    if not (rows := ITERATION.findall(text)):
        return Lines.joined([])
    iteration, consumed, loss, nan, gradient = zip(*rows, strict=True)
    losses = _measures(loss)
    if any(nan):
        losses[np.array(list(map(bool, nan)))] = np.inf
    return Lines(_counts(iteration), _counts(consumed), losses, _measures(gradient))


def _counts(words: Sequence[bytes]) -> Array:
    known = words if all(words) else [word or b"-1" for word in words]
    return np.fromstring(b" ".join(known), np.int64, sep=" ")


def _measures(words: Sequence[bytes]) -> Array:
    try:
        values = np.fromiter(map(float, words), np.float64, len(words))
        values[np.isnan(values)] = np.inf
    except ValueError:
        values = np.array([_measure(word) if word else np.nan for word in words])
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


def _measure(word: bytes) -> float:
    try:
        value = float(word)
    except ValueError:
        return np.nan
    return np.inf if np.isnan(value) else value
