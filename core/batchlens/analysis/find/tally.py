"""What the hits of each query add up to: when it was first read, and what was saved before."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from batchlens.analysis.find.exposure import Exposure
from batchlens.analysis.find.hits import HitGroup
from batchlens.analysis.find.missing_data import MissingData

_NEVER_READ = 2**62


@dataclass
class Answer:
    text: str | None
    """None for token ids or a document number."""
    hits: int = 0
    first_iteration: int | None = None
    """The first that trained on any part of a hit. One past the end of the log does not count."""
    last_clean_checkpoint: int | None = None
    stopped_at_max_hits: bool = False
    """Whether there may be further hits, one of which may have been read earlier."""
    read_by_iteration: int | None = None
    """The first among the hits found. `first_iteration` is None if missing shards came before."""

    @property
    def first_is_certain(self) -> bool:
        return bool(self.first_iteration) and not self.stopped_at_max_hits


class Tally:
    def __init__(
        self,
        texts: Sequence[str | None],
        most: int | None,
        checkpoints: Sequence[int],
        missing: MissingData,
    ) -> None:
        self.missing = missing
        self.answers = [Answer(text) for text in texts]
        self._most, self._checkpoints = most, checkpoints

    def add(self, group: HitGroup) -> None:
        queries, counts = np.unique(group.queries, return_counts=True)
        ran = group.trained & (group.rows["iteration"] <= (group.logged_until or _NEVER_READ))
        firsts = np.full(len(self.answers), _NEVER_READ)
        np.minimum.at(firsts, group.queries[group.owners[ran]], group.rows["iteration"][ran])
        for query, count in zip(queries.tolist(), counts.tolist(), strict=True):
            answer = self.answers[query]
            answer.hits += count
            answer.stopped_at_max_hits = answer.hits == self._most
            if firsts[query] < (answer.read_by_iteration or _NEVER_READ):
                self._take_first(answer, int(firsts[query]))
            if answer.stopped_at_max_hits:  # A hit that is left out may lie in any checkpoint.
                answer.last_clean_checkpoint = None

    def _take_first(self, answer: Answer, first: int) -> None:
        answer.read_by_iteration = first
        if first <= self.missing.first_read:
            earlier = bisect_left(self._checkpoints, first)
            answer.first_iteration = first
            answer.last_clean_checkpoint = self._checkpoints[earlier - 1] if earlier else None

    def as_dict(self, exposure: Exposure | None = None) -> dict[str, Any]:
        queries = list(map(asdict, self.answers))
        if exposure:
            for query, reads in zip(queries, exposure.as_dicts(), strict=True):
                query["reads"] = reads
        return {
            "stopped_at_max_hits": any(answer.stopped_at_max_hits for answer in self.answers),
            "missing_shards": list(map(str, self.missing.shards)),
            "queries": queries,
        }
