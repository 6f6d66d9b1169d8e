"""How much a check may cost."""

from typing import NamedTuple

from batchlens.analysis.confirm.results import Doubt
from batchlens.run.stream import Stream

_SLOW_ENTRIES = 2 * 10**7  # Orders of so many documents and windows take about a second to build.


class Effort(NamedTuple):
    tokens: float
    """The most that is read to tell whether the loss follows one job's batches."""
    extra_tokens: int
    """Once that is known, reading goes on up to here for single corpora and close neighbours."""
    builds_orders: bool
    fetches: bool


ASKED = Effort(float("inf"), 2**29, builds_orders=True, fetches=True)
BEFORE_TRIAGE = Effort(2**28, 2**25, builds_orders=True, fetches=False)
"""Triage builds the orders anyway."""
UNASKED = Effort(2**29, 2**27, builds_orders=False, fetches=False)


def obstacle(stream: Stream, effort: Effort) -> Doubt | None:
    """Return why this stream is not to be read at all, if it is not."""
    dataset = stream.dataset
    if dataset.has_many_corpora and not effort.builds_orders:
        return "slow-orders"
    if not effort.fetches and _is_remote(stream):
        return "remote"
    if not effort.builds_orders and has_slow_orders(stream):
        return "slow-orders"
    return None


def has_slow_orders(stream: Stream) -> bool:
    if stream.dataset.has_many_corpora:
        return True
    unbuilt = [part for part in stream.dataset.parts if not (part.ready or part.is_kept())]
    return sum(part.entries for part in unbuilt) > _SLOW_ENTRIES


def _is_remote(stream: Stream) -> bool:
    return any(part.corpus.is_remote for part in stream.dataset.parts)
