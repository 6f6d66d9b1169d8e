"""Threads, as many as the system will give. A login node may allow none (`ulimit -u`)."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

Result = TypeVar("Result")


def started(work: Callable[[], object]) -> Thread | None:
    """Return a daemon thread that does the work, or None if there is no thread to spare."""
    thread = Thread(target=work, daemon=True)
    try:
        thread.start()
    except RuntimeError:
        return None
    return thread


def settle(future: Future[Result], work: Callable[[], Result]) -> None:
    if not future.set_running_or_notify_cancel():
        return
    try:
        future.set_result(work())
    except Exception as error:
        future.set_exception(error)


class ThreadPool(Executor):
    """With no thread, it works in the caller's. `ThreadPoolExecutor` raises, and loses the task."""

    def __init__(self, workers: int) -> None:
        self._tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._threads: list[Thread] = []
        for _ in range(workers):
            thread = started(self._serve)
            if thread:
                self._threads.append(thread)

    @staticmethod
    def spare(wanted: int) -> int:
        """Return how many of so many threads can be started now."""
        with ThreadPool(wanted) as pool:
            return len(pool._threads)

    def submit(self, work: Callable[..., Result], /, *args: Any, **named: Any) -> Future[Result]:
        future: Future[Result] = Future()
        task = partial(settle, future, partial(work, *args, **named))
        if self._threads:
            self._tasks.put(task)
        else:
            task()
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for _ in self._threads:
            self._tasks.put(None)
        for thread in self._threads:
            thread.join()

    def _serve(self) -> None:
        while True:
            task = self._tasks.get()
            if not task:
                return
            task()
