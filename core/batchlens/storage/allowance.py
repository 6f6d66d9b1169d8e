"""How much one piece of work may fetch before the user has to agree.

Work that knows its size announces it first. Every fetch is also counted, so that work which
did not know stops at the limit all the same.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock
from typing import NamedTuple

from batchlens.common.phrases import byte_size, counted
from batchlens.common.progress import note
from batchlens.common.typed_numbers import byte_count
from batchlens.errors import Cancelled, LargeFetch, SettingError

USUAL_LIMIT = 10**9
# The hub allows an anonymous address 3,000 requests in five minutes. Others may share ours.
HUB_REQUESTS, HUB_SECONDS = 2500, 300
_VARIABLE = "BATCHLENS_MAX_FETCH"
_WORTH_A_NOTE = 5 * 10**7
_MARGIN = 1.1  # An estimate leaves out the index, and the bytes between joined ranges.


class Statement(NamedTuple):
    """What the user is told of a large fetch."""

    size: str
    wait: str = ""

    def __str__(self) -> str:
        return ". ".join(filter(None, self))


Ask = Callable[[Statement], bool]
"""Returns whether the user agrees."""


class Cost(NamedTuple):
    size: int = 0
    requests: int = 0
    hub_requests: int = 0
    """Those of the requests that the hub's rate limit counts."""


class Allowance:
    def __init__(self, limit: int | None = None, ask: Ask | None = None) -> None:
        self.chosen_limit = limit
        self._ask = ask
        self._agreed = 0
        self._announced = 0
        self._fetched = 0
        self._declined = False
        self._lock = Lock()

    def announce(self, work: str, cost: Cost) -> None:
        with self._lock:
            total = self._fetched + cost.size
            if total <= self._announced:  # It is a step of work that was announced.
                return
            statement = _statement(work, cost)
            if total > self._limit():
                self._need_agreement(statement, int(total * _MARGIN))
            elif cost.size >= _WORTH_A_NOTE or cost.hub_requests > HUB_REQUESTS:
                note(str(statement))
            self._announced = total

    def count(self, size: int) -> None:
        """Call this before each fetch."""
        with self._lock:
            total = self._fetched + size
            if total > self._limit():
                statement = Statement(f"This work fetches {byte_size(total)} or more")
                self._need_agreement(statement, 2 * total)
            self._fetched = total

    def _limit(self) -> int:
        if self.chosen_limit is None:
            return max(self._agreed, _limit_in_environment())
        return max(self._agreed, self.chosen_limit)

    def _need_agreement(self, statement: Statement, enough: int) -> None:
        if not self._ask:
            word = f"{-(-enough // 10**9)}G"
            raise LargeFetch(
                f"{statement}. To fetch more than {byte_size(self._limit())}, "
                f"give --max-fetch {word}, or set {_VARIABLE}={word}"
            )
        if self._declined or not self._ask(statement):
            self._declined = True  # The work's other threads must not ask again.
            raise Cancelled
        self._agreed = enough


_current: ContextVar[Allowance | None] = ContextVar("allowance", default=None)


@contextmanager
def allowed_by(allowance: Allowance) -> Iterator[None]:
    """Make all that is fetched in here one piece of work."""
    token = _current.set(allowance)
    try:
        yield
    finally:
        _current.reset(token)


def current_allowance() -> Allowance:
    """Outside `allowed_by`, as in a notebook, each announcement and each fetch stands alone."""
    return _current.get() or Allowance()


def total_of(costs: Iterable[Cost]) -> Cost:
    return Cost(*map(sum, zip(Cost(), *costs, strict=True)))


def announce(work: str, costs: Iterable[Cost]) -> None:
    """State what some work will fetch, if that is much. Raise if it may not."""
    total = total_of(costs)
    if total.size:
        current_allowance().announce(work, total)


def _statement(work: str, cost: Cost) -> Statement:
    requests = counted(cost.requests, "request")
    size = f"{work} fetches up to {byte_size(cost.size)}, in about {requests}"
    waits = (cost.hub_requests - 1) // HUB_REQUESTS
    if waits > 0:
        minutes = waits * HUB_SECONDS // 60
        return Statement(size, f"The hub's rate limit makes it take {minutes:,} minutes or more")
    return Statement(size)


def _limit_in_environment() -> int:
    word = os.environ.get(_VARIABLE)
    if not word:
        return USUAL_LIMIT
    try:
        return byte_count(word)
    except ValueError as error:
        raise SettingError(f"{_VARIABLE}: {error}") from None
