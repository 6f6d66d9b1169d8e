"""Requests to servers: in parallel, retried for a few seconds, and cancelled at once.

All requests run on one event loop, on a daemon thread. The caller only waits, and reports progress
meanwhile, so an observer that cancels the work also drops the requests under way.
"""

import asyncio
import concurrent.futures
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

import obstore

from batchlens.common.progress import report
from batchlens.errors import NoAnswer, NoSuchFile, ServerError
from batchlens.storage import event_loop, failures
from batchlens.storage.allowance import HUB_SECONDS, current_allowance
from batchlens.storage.servers import server_of
from batchlens.storage.urls import Url

if TYPE_CHECKING:
    from obstore import GetOptions, GetResult, ObjectMeta

Result = TypeVar("Result")

REQUEST_BYTES = 8 * 2**20
PAUSES = (0.2, 0.4, 0.8, 1.6, 2.0)
"""The seconds before each new attempt."""
GIVEN_UP_SECONDS = 2.0
_REQUESTS_AT_ONCE = 64
_BYTES_AT_ONCE = 32 * 2**20
_LARGEST_WHOLE = 64 * 2**20
_STREAM_BYTES = 2**15  # A server that sends less than this in the time for an answer has stalled.
_REPORT_SECONDS = 0.05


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
        self._streamed = 0

    def version(self) -> Version:
        methods = [self._version_by_head, self._version_by_get]
        if self.server.host.is_hub:  # Its own tag may differ from that of the ranges' server.
            methods.reverse()
        return self._wait_for(self._retried(*methods))

    def whole(self) -> tuple[bytes, Version]:
        """Fetch a small file in one request."""
        return self._wait_for(self._retried(partial(self._get, None)))

    def names(self) -> list[str]:
        """List the URL as a folder. Only S3 can."""

        async def ask() -> list[str]:
            listed = obstore.list_with_delimiter_async(self.server.store, self._key or None)
            found = await asyncio.wait_for(listed, 6 * failures.ANSWER_SECONDS)  # Many pages.
            paths = [*found["common_prefixes"], *(file["path"] for file in found["objects"])]
            return sorted(path.rpartition("/")[2] for path in paths)

        try:
            return self._wait_for(self._retried(ask))
        except NoSuchFile:  # The bucket is missing.
            return []

    def fetch(
        self, ranges: Sequence[range], receive: Callable[[range, bytes, Version], None]
    ) -> None:
        """Request each range, and hand it to `receive` on this thread when it arrives."""
        total = sum(map(len, ranges))
        current_allowance().count(total)
        at_once = min(_REQUESTS_AT_ONCE, max(1, _BYTES_AT_ONCE * len(ranges) // total))
        arrived: SimpleQueue[tuple[range, bytes, Version] | Exception] = SimpleQueue()
        waiting = iter(ranges)
        received = 0
        streamed_before = self._streamed

        async def work() -> None:
            for span in waiting:
                try:
                    content, version = await self._retried(partial(self._get, span))
                except Exception as error:
                    arrived.put(error)
                    return
                arrived.put((span, content, version))

        async def work_together() -> None:
            await asyncio.gather(*(work() for _ in range(min(at_once, len(ranges)))))

        running = event_loop.start(work_together())
        try:
            while received < len(ranges):
                report(self._task("Fetching"), min(self._streamed - streamed_before, total), total)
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

    async def _get(self, span: range | None) -> tuple[bytes, Version]:
        """With no span, get the whole file, which even a server without ranges can give."""
        options: GetOptions = {"range": (span.start, span.stop)} if span else {}
        answer = await _in_time(obstore.get_async(self.server.store, self._key, options=options))
        version = _version_of(answer.meta)
        if span:
            expected = min(span.stop, version.size) - span.start
        elif version.size <= _LARGEST_WHOLE:
            expected = version.size
        else:
            raise failures.TooLarge
        content = await self._body(answer, expected)
        if len(content) != expected:
            raise failures.CutShort
        return content, version

    async def _body(self, answer: "GetResult", size: int) -> bytes:
        if size <= _STREAM_BYTES:
            self._streamed += size
            return bytes(await _in_time(answer.bytes_async()))
        chunks: list[Any] = []
        stream = answer.stream(_STREAM_BYTES)
        while size > 0:
            chunk = await _in_time(anext(stream, b""))
            if not len(chunk):
                break
            chunks.append(chunk)
            size -= len(chunk)
            self._streamed += len(chunk)
        return b"".join(chunks)

    async def _version_by_head(self) -> Version:
        return _version_of(await _in_time(obstore.head_async(self.server.store, self._key)))

    async def _version_by_get(self) -> Version:
        _, version = await self._get(range(1))
        return version

    async def _retried(
        self,
        request: Callable[[], Awaitable[Result]],
        other_method: Callable[[], Awaitable[Result]] | None = None,
    ) -> Result:
        self._check_worth_asking()
        host = self.server.host
        pauses = list(PAUSES)
        while True:
            await self._take_turn()
            began = time.monotonic()
            try:
                result = await request()
            except Exception as error:
                failure = failures.failure_of(error, self.server)
            else:
                host.last_answer = time.monotonic()
                return result
            if failure.is_of_method and other_method:
                request, other_method = other_method, None
                continue
            now = time.monotonic()
            # One stalled request among many that are answered is worth another try.
            is_silent = now - began >= failures.ANSWER_SECONDS and host.last_answer < now - 1
            if not failure.may_pass or not pauses or is_silent:
                raise self._give_up(failure)
            pause = pauses.pop(0)
            if failure.slow_down:
                host.busy_until = max(host.busy_until, now + pause)
            await asyncio.sleep(pause)

    def _give_up(self, failure: failures.Failure) -> ServerError:
        host = self.server.host
        if failure.error is NoAnswer:
            host.last_silence = time.monotonic()
        if failure.may_pass:
            is_of_host = failure.error is NoAnswer or failure.slow_down
            host.given_up[None if is_of_host else str(self.url)] = time.monotonic(), failure
        return failure.error(f"Cannot read {self.url}: {failure.cause}")

    def _check_worth_asking(self) -> None:
        """Several steps of opening a run read one file, and each must not wait all over again."""
        if self.server.switched_off:
            raise NoAnswer(f"Cannot read {self.url}: {self.server.switched_off}")
        given_up = self.server.host.given_up
        for when, failure in filter(None, [given_up.get(None), given_up.get(str(self.url))]):
            if time.monotonic() - when < GIVEN_UP_SECONDS:
                raise failure.error(f"Cannot read {self.url}: {failure.cause}")

    async def _take_turn(self) -> None:
        """Wait while the server has asked for a pause, or while its rate limit is used up."""
        host = self.server.host
        if host.busy_until > time.monotonic():
            await asyncio.sleep(host.busy_until - time.monotonic())
        if host.is_hub:
            while self._seconds_to_next_turn() > 0:
                await asyncio.sleep(self._seconds_to_next_turn())
            host.request_times.append(time.monotonic())

    def _seconds_to_next_turn(self) -> float:
        times = self.server.host.request_times
        if len(times) != times.maxlen:
            return 0
        return times[0] + HUB_SECONDS - time.monotonic()

    def _task(self, verb: str) -> str:
        if self._seconds_to_next_turn() > 0:
            return "Waiting for the hub's rate limit, for up to 5 minutes"
        return f"{verb} {self.url.name}"

    def _wait_for(self, work: Coroutine[Any, Any, Result]) -> Result:
        running = event_loop.start(work)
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
