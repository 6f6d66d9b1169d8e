"""How often each text had been trained on, by some iterations of a run."""

from collections.abc import Sequence

import numpy as np

from batchlens.analysis.find.hits import HitGroup
from batchlens.common.arrays import Ints, ints
from batchlens.errors import MissingSetting, RangeError, SettingError
from batchlens.run.run import Run

_MOST_COUNTS = 20_000_000


class Exposure:
    """A read is one place of a train window that holds the whole text."""

    def __init__(self, queries: int, iterations: Sequence[int]) -> None:
        if queries * len(iterations) > _MOST_COUNTS:
            raise SettingError(
                f"{queries:,} queries at {len(iterations):,} iterations are more than "
                f"{_MOST_COUNTS:,} counts: give a larger --every"
            )
        self.iterations = ints(iterations)
        self._added = np.zeros((queries, len(iterations) + 1), np.int64)
        """The last column takes what was read after the last of the iterations."""

    def add(self, group: HitGroup) -> None:
        trained = group.trained
        rows = group.rows[trained]
        columns = self.iterations.searchsorted(rows["iteration"])
        np.add.at(self._added, (group.queries[group.owners[trained]], columns), rows["times"])

    @property
    def reads(self) -> Ints:
        """A row for each query, and a column for each iteration."""
        return ints(np.cumsum(self._added[:, :-1], axis=1))

    def as_dicts(self) -> list[list[dict[str, int]]]:
        iterations = self.iterations.tolist()
        queries = []
        for counts in self.reads.tolist():
            pairs = zip(iterations, counts, strict=True)
            queries.append([{"iteration": at, "reads": reads} for at, reads in pairs])
        return queries


def iterations_to_count(run: Run, every: int | None) -> Sequence[int]:
    """Return the checkpoints, or every so many iterations of those that were run."""
    last = last_trained(run)
    if every is None:
        if not run.checkpoints:
            raise MissingSetting("No log names a checkpoint: give --every N")
        return run.checkpoints
    if not 1 <= every <= last:
        raise RangeError(f"--every {every} counts nowhere: the run has {last:,} iterations")
    return range(every, last + 1, every)


def last_trained(run: Run) -> int:
    """Return where the log ends, or with no log where the run does."""
    if not run.plan.is_training_run:
        raise MissingSetting("Reads are counted over a run: name its log, its script or its flags")
    stream = run.segments[-1].stream()
    schedule = stream.schedule
    if run.log and run.log.logged_until:
        return max([run.log.logged_until, *run.checkpoints])
    if schedule.endless:
        return schedule.iteration_consuming(stream.dataset.length) - 1
    return schedule.last
