"""Requests to servers: in parallel, retried for a few seconds, and cancelled at once.

All requests run on one event loop, on a daemon thread. The caller only waits, and reports progress
meanwhile, so an observer that cancels the work also drops the requests under way.
"""

import asyncio
import concurrent.futures
import os
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from queue import Empty, SimpleQueue
from threading import Lock, Thread
from typing import TYPE_CHECKING, Any, TypeVar

import obstore

from batchlens.common.progress import report
from batchlens.errors import NoAnswer
from batchlens.storage import failures
from batchlens.storage.servers import server_of
from batchlens.storage.urls import Url

if TYPE_CHECKING:
    from obstore import ObjectMeta

Result = TypeVar("Result")

REQUEST_BYTES = 8 * 2**20
PAUSES = (0.2, 0.4, 0.8, 1.6, 2.0)
"""The seconds before each new attempt."""
_REQUESTS_AT_ONCE = 64
_BYTES_AT_ONCE = 32 * 2**20
_RATE_SECONDS = 300
_STREAM_BYTES = 2**15  # A server that sends less than this in the time for an answer has stalled.
_REPORT_SECONDS = 0.05
_starting = Lock()


@dataclass(frozen=True)
class Version:
    """What tells one content of a file from another."""

    size: int
    tag: str


class Transfer:
    """The requests for one URL."""

    def __init__(self, url: Url) -> None:
        self.url = url
        self.server, self._key = server_of(url)

    def version(self) -> Version:
        ask = partial(obstore.head_async, self.server.store, self._key)
        return _version_of(self._wait_for(self._retried(lambda: _in_time(ask()))))

    def names(self) -> list[str]:
        """List the URL as a folder. Only S3 can."""

        async def ask() -> list[str]:
            listed = obstore.list_with_delimiter_async(self.server.store, self._key or None)
            found = await asyncio.wait_for(listed, 6 * failures.ANSWER_SECONDS)  # Many pages.
            paths = [*found["common_prefixes"], *(file["path"] for file in found["objects"])]
            return sorted(path.rpartition("/")[2] for path in paths)

        return self._wait_for(self._retried(ask))

    def fetch(
        self, ranges: Sequence[range], receive: Callable[[range, bytes, Version], None]
    ) -> None:
        """Request each range, and hand it to `receive` on this thread when it arrives."""
        total = sum(map(len, ranges))
        at_once = min(_REQUESTS_AT_ONCE, max(1, _BYTES_AT_ONCE * len(ranges) // total))
        arrived: SimpleQueue[tuple[range, bytes, Version] | Exception] = SimpleQueue()
        waiting = iter(ranges)
        received = 0
        streamed = [0]

        async def work() -> None:
            for span in waiting:
                try:
                    content, version = await self._retried(partial(self._get, span, streamed))
                except Exception as error:
                    arrived.put(error)
                    return
                arrived.put((span, content, version))

        async def work_together() -> None:
            await asyncio.gather(*(work() for _ in range(min(at_once, len(ranges)))))

        running = asyncio.run_coroutine_threadsafe(work_together(), _loop())
        try:
            while received < len(ranges):
                report(self._task("Fetching"), min(streamed[0], total), total)
                try:
                    answer = arrived.get(timeout=_REPORT_SECONDS)
                except Empty:
                    continue
                if isinstance(answer, Exception):
                    raise answer
                receive(*answer)
                received += 1
        finally:
            running.cancel()

    async def _get(self, span: range, streamed: list[int]) -> tuple[bytes, Version]:
        asked = obstore.get_async(
            self.server.store, self._key, options={"range": (span.start, span.stop)}
        )
        answer = await _in_time(asked)
        version = _version_of(answer.meta)
        expected = min(span.stop, version.size) - span.start
        chunks: list[Any] = []
        stream = answer.stream(_STREAM_BYTES)
        size = 0
        while size < expected:
            chunk = await _in_time(anext(stream, b""))
            if not len(chunk):
                break
            chunks.append(chunk)
            size += len(chunk)
            streamed[0] += len(chunk)
        if size != expected:
            raise failures.CutShort
        return b"".join(chunks), version

    async def _retried(self, request: Callable[[], Awaitable[Result]]) -> Result:
        server = self.server
        if server.switched_off:
            raise NoAnswer(f"Cannot read {self.url}: {server.switched_off}")
        pauses = list(PAUSES)
        while True:
            await self._take_turn()
            began = time.monotonic()
            try:
                result = await request()
            except Exception as error:
                failure = failures.failure_of(error, server)
            else:
                server.last_answer = time.monotonic()
                return result
            now = time.monotonic()
            # One stalled request among many that are answered is worth another try.
            is_silent = now - began >= failures.ANSWER_SECONDS and server.last_answer < now - 1
            if not failure.may_pass or not pauses or is_silent:
                if failure.error is NoAnswer:
                    server.last_silence = now
                raise failure.error(f"Cannot read {self.url}: {failure.cause}")
            pause = pauses.pop(0)
            if failure.slow_down:
                server.busy_until = max(server.busy_until, now + pause)
            await asyncio.sleep(pause)

    async def _take_turn(self) -> None:
        """Wait while the server has asked for a pause, or while its rate limit is used up."""
        if self.server.busy_until > time.monotonic():
            await asyncio.sleep(self.server.busy_until - time.monotonic())
        times = self.server.request_times
        if times is None:
            return
        while self._seconds_to_next_turn() > 0:
            await asyncio.sleep(self._seconds_to_next_turn())
        times.append(time.monotonic())

    def _seconds_to_next_turn(self) -> float:
        times = self.server.request_times
        if times is None or len(times) != times.maxlen:
            return 0
        return times[0] + _RATE_SECONDS - time.monotonic()

    def _task(self, verb: str) -> str:
        if self._seconds_to_next_turn() > 0:
            return "Waiting for the hub's rate limit, for up to 5 minutes"
        return f"{verb} {self.url.name}"

    def _wait_for(self, work: Coroutine[Any, Any, Result]) -> Result:
        running = asyncio.run_coroutine_threadsafe(work, _loop())
        try:
            while not concurrent.futures.wait([running], _REPORT_SECONDS).done:
                report(self._task("Looking for"), 0, 0)
            return running.result()
        finally:
            running.cancel()


def _in_time(answer: Awaitable[Result]) -> Awaitable[Result]:
    return asyncio.wait_for(answer, failures.ANSWER_SECONDS)


def _version_of(meta: "ObjectMeta") -> Version:
    tag = meta["e_tag"] or meta["last_modified"].isoformat()
    return Version(meta["size"], tag.removeprefix("W/").strip('"'))


def _loop() -> asyncio.AbstractEventLoop:
    with _starting:
        return _loop_of_process(os.getpid())


@lru_cache
def _loop_of_process(pid: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, name="transfers", daemon=True).start()
    return loop
