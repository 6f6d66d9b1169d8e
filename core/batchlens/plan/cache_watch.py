"""Telling the user when a run's orders cannot all stay in the cache."""

from collections.abc import Callable, Iterable
from pathlib import Path

from batchlens.common.phrases import byte_size
from batchlens.common.progress import note, report
from batchlens.config.missing import Missing, known, or_missing
from batchlens.errors import DataError, SettingError, TrainerStops
from batchlens.order.dataset import Dataset
from batchlens.storage import cache_folder


def shortfall(needed: int) -> str | None:
    """Return what to tell the user, if orders of this many bytes outgrow the cache."""
    limit = cache_folder.size_limit()
    if needed <= limit:
        return None
    return (
        f"The orders need {byte_size(needed)}, and the cache keeps at most {byte_size(limit)}: "
        f"{cache_folder.how_to_hold(needed)}"
    )


class CacheWatch:
    """Warns if a run outgrows the cache. That opens every corpus, so it checks only once."""

    def __init__(self, datasets: Callable[[], Iterable[Dataset | Missing]]) -> None:
        self._datasets = datasets
        self._checked = False

    def check(self) -> None:
        if self._checked:
            return
        datasets = filter(None, map(known, self._datasets()))
        parts = [part for dataset in datasets for part in dataset.parts]
        claims: dict[Path, int] = {}
        for done, part in enumerate(parts):
            report("Sizing the run's orders", done, len(parts))
            # An order that cannot be built needs no room, and says why when it is read.
            own = or_missing(part.cache_claims, (DataError, SettingError, TrainerStops))
            claims |= known(own) or {}
        self._checked = True
        advice = shortfall(sum(claims.values()))
        if advice:
            note(f"This run outgrows the cache, so orders will be built again and again. {advice}")
