"""Work off the UI thread: one job at a time, and of each kind only the newest.

Textual's thread workers cannot be stopped and hold up the exit. With a held key they also finish
out of order. One daemon thread has none of these faults.
"""

import time
from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from threading import Condition, Thread
from typing import Any, Generic, TypeVar

from batchlens.common.progress import Observer, observed_by
from batchlens.errors import Cancelled
from batchlens.storage.allowance import Allowance, Statement, allowed_by, current_allowance

Result = TypeVar("Result")
Post = Callable[[Callable[[], object]], object]
"""Has something called on the UI thread."""
Question = Callable[[Statement, Callable[[bool], object]], object]
"""Asks whether a large fetch may go on, and hands the answer to a function."""

_SECONDS_BETWEEN_REPORTS = 0.15


@dataclass(eq=False)
class _Job(Generic[Result]):
    kind: str | None
    """None is a write. One that waits is neither replaced nor cancelled with the job before it."""
    work: Callable[[], Result]
    done: Callable[[Result], object]
    failed: Callable[[Exception], object]
    cancelled: bool = False


class Loader(Observer):
    def __init__(
        self,
        post: Post,
        on_progress: Callable[[str], object],
        on_note: Callable[[str], object],
        on_question: Question,
    ) -> None:
        self._post, self._on_progress, self._on_note = post, on_progress, on_note
        self._on_question = on_question
        self._most_fetched = current_allowance().chosen_limit
        self._waiting: dict[object, _Job[Any]] = {}
        self._running: _Job[Any] | None = None
        self._undelivered: list[_Job[Any]] = []
        self.has_failed = False
        """Whether the job that was delivered last ended in an error."""
        self._due = 0.0
        self._reported = False
        self._closed = False
        self._changed = Condition()
        self._thread = Thread(target=self._serve, daemon=True)
        self._thread.start()

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._running or self._undelivered)

    @property
    def is_writing(self) -> bool:
        with self._changed:
            return any(job and not job.kind for job in (self._running, *self._waiting.values()))

    def is_busy_with(self, kinds: Container[str | None]) -> bool:
        with self._changed:
            jobs = self._running, *self._waiting.values(), *self._undelivered
            return any(job and job.kind in kinds for job in jobs)

    def submit(
        self,
        kind: str | None,
        work: Callable[[], Result],
        done: Callable[[Result], object],
        failed: Callable[[Exception], object],
    ) -> None:
        """A job replaces one of its kind that still waits. One of no kind is a write."""
        with self._changed:
            self._waiting[kind or object()] = _Job(kind, work, done, failed)
            self._changed.notify()

    def cancel(self) -> bool:
        """Stop jobs at their next report of progress, and return whether there were any.

        Every job still ends in one of its callbacks, so nothing on screen is left waiting.
        """
        with self._changed:
            waiting = [job for job in self._waiting.values() if job.kind]
            for job in filter(None, [self._running, *waiting]):
                job.cancelled = True
            return bool(self._running or waiting)

    def close(self) -> None:
        """Wait a moment, so that a cancelled job can remove its unfinished files."""
        self.cancel()
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join(1)

    def progress(self, task: str, done: int, total: int) -> None:
        if self._running and self._running.cancelled:
            raise Cancelled
        now = time.monotonic()
        if now >= self._due:
            self._due, self._reported = now + _SECONDS_BETWEEN_REPORTS, True
            self._post(lambda: self._on_progress(f"{task} {done / total:.0%}" if total else task))

    def note(self, text: str) -> None:
        self._post(lambda: self._on_note(text))

    def _agrees(self, statement: Statement) -> bool:
        """Hold the job until the user answers, or until it is cancelled."""
        answers: SimpleQueue[bool] = SimpleQueue()
        self._post(lambda: self._on_question(statement, answers.put))
        while self._running and not self._running.cancelled:
            with suppress(Empty):
                return answers.get(timeout=_SECONDS_BETWEEN_REPORTS)
        return False

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
                if self._closed:
                    return
                job = self._running = self._waiting.pop(next(iter(self._waiting)))
            self._run(job)

    def _run(self, job: _Job[Any]) -> None:
        self._due, self._reported = time.monotonic() + _SECONDS_BETWEEN_REPORTS, False
        try:
            with observed_by(self), allowed_by(Allowance(self._most_fetched, self._agrees)):
                callback = job.done
                outcome = job.work()
        except Exception as error:  # Whatever it is, it is shown, and the app goes on.
            callback, outcome = job.failed, error
        reported = self._reported

        def deliver() -> None:
            try:
                if reported:
                    self._on_progress("")
                self.has_failed = callback is job.failed
                callback(outcome)
            finally:
                with self._changed:
                    self._undelivered.remove(job)

        with self._changed:
            self._undelivered.append(job)
            self._running = None
        self._post(deliver)
