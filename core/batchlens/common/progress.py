"""Reporting the progress of long work, and cancelling it.

Orders are built lazily, many calls below the one that a front end makes. So the observer travels
in a context variable and not through every signature.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from threading import Event
from typing import TypeVar

from batchlens.errors import Cancelled

Item = TypeVar("Item")
Result = TypeVar("Result")


class Observer:
    """Receives progress and notes, on any thread. `progress` may raise `Cancelled` to stop."""

    def progress(self, task: str, done: int, total: int) -> None:
        pass

    def note(self, text: str) -> None:
        import logging

        logging.getLogger("batchlens").warning("%s", text)


class Silent(Observer):
    def note(self, text: str) -> None:
        pass


_observer: ContextVar[Observer | None] = ContextVar("observer", default=None)
_abandoned: ContextVar[Event | None] = ContextVar("abandoned", default=None)
_wanted: ContextVar[Callable[[], bool] | None] = ContextVar("wanted", default=None)


@contextmanager
def observed_by(observer: Observer) -> Iterator[None]:
    token = _observer.set(observer)
    try:
        yield
    finally:
        _observer.reset(token)


@contextmanager
def cancelled_unless(wanted: Callable[[], bool]) -> Iterator[None]:
    """Cancel the work in here at the first report at which its result is no longer wanted."""
    token = _wanted.set(wanted)
    try:
        yield
    finally:
        _wanted.reset(token)


def report(task: str, done: int, total: int) -> None:
    abandoned = _abandoned.get()
    if abandoned and abandoned.is_set():
        raise Cancelled
    wanted = _wanted.get()
    if wanted and not wanted():
        raise Cancelled
    (_observer.get() or Observer()).progress(task, done, total)


def note(text: str) -> None:
    (_observer.get() or Observer()).note(text)


def polite_workers() -> int:
    """Return how many threads to use: at most 4, because a login node's cores are shared."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(4, allowed or 1)


def in_threads(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Iterator[Result]:
    """Yield `work(item)` in order, computed on threads that stop when the caller stops reading."""
    if workers <= 1:
        yield from map(work, items)
        return
    from concurrent.futures import Future  # Slow to import, and seldom needed.

    from batchlens.common.threads import ThreadPool

    abandoned = Event()
    pending: deque[Future[Result]] = deque()
    with ThreadPool(workers) as pool:
        try:
            for item in items:
                context = copy_context()
                context.run(_abandoned.set, abandoned)
                pending.append(pool.submit(context.run, work, item))
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            abandoned.set()
            for future in pending:
                future.cancel()
