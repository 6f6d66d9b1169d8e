"""The event loop on which all requests run, and ending it before Python does.

obstore hands each answer to the loop from a native thread, which runs a little Python to do so. If
the interpreter shuts down under such a thread, the process aborts, after its work is done. So at
exit we cancel what is under way, and wait until no native thread is inside Python.
"""

import asyncio
import atexit
import os
import sys
import threading
import time
from collections.abc import Coroutine
from concurrent.futures import Future, wait
from functools import lru_cache
from typing import Any, TypeVar

from batchlens.common import threads
from batchlens.errors import BatchlensError

Result = TypeVar("Result")

_MOST_SECONDS = 1.0
_QUIET_LOOKS, _SECONDS_BETWEEN_LOOKS = 3, 0.002
_starting = threading.Lock()


def start(work: Coroutine[Any, Any, Result]) -> Future[Result]:
    with _starting:
        loop, pid = _started_loop()
    if pid != os.getpid():  # obstore's threads did not come along.
        work.close()
        raise BatchlensError(
            "A forked process cannot read from servers after its parent has. "
            'Start workers with the method "spawn"'
        )
    return asyncio.run_coroutine_threadsafe(work, loop)


@lru_cache
def _started_loop() -> tuple[asyncio.AbstractEventLoop, int]:
    """Return the loop, and the process in which it runs."""
    loop = asyncio.new_event_loop()
    if not threads.started(loop.run_forever):
        raise BatchlensError("Remote files need a second thread, and `ulimit -u` leaves none")
    atexit.register(_finish, os.getpid())
    return loop, os.getpid()


def _finish(pid: int) -> None:
    if pid != os.getpid():
        return
    wait([start(_cancel_the_others())], _MOST_SECONDS)
    deadline = time.monotonic() + _MOST_SECONDS
    quiet_looks = 0
    while quiet_looks < _QUIET_LOOKS and time.monotonic() < deadline:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        ours = {thread.ident for thread in threading.enumerate()}
        if sys._current_frames().keys() <= ours:
            quiet_looks += 1
        else:
            quiet_looks = 0


async def _cancel_the_others() -> None:
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)
