"""Iterations and sample ids by a log's consumed samples alone, where it has no arguments."""

import re

import numpy as np

from batchlens.common.progress import note
from batchlens.config.settings import GLOBAL_BATCH_SIZE
from batchlens.errors import RangeError
from batchlens.run.run import Run
from batchlens.sources.logs.training_log import TrainingLog

_BATCH_SIZE = re.compile(r"global[ _]batch[ _]size: +(\d{1,9}) ")
_FOR_MORE = "For others, name the log that has the run's arguments, or give its flags"


class LoggedCounts:
    def __init__(self, log: TrainingLog) -> None:
        self.train_iters = log.last_job.train_iters
        lines = log.curve.select(log.curve.consumed >= 0)
        self._iterations, self._consumed = lines.iteration, lines.consumed
        first_job = log.line[0].job
        batch = _BATCH_SIZE.search(first_job.first_line)
        if batch and lines.first == first_job.lines.first:
            self._begin_with(self._iterations[0] - 1, self._consumed[0] - int(batch[1]))
        if self._iterations[0] > 0:
            self._begin_with(0, 0)

    @staticmethod
    def in_place_of_settings(run: Run, stream: str) -> "LoggedCounts | None":
        """Return the counts if the log has some, and no source gives the batch size."""
        log = run.log
        if not log or log.has_arguments or stream != "train" or GLOBAL_BATCH_SIZE in run.config:
            return None
        if not (log.curve.consumed >= 0).any() or run.prefixes:
            return None
        note(
            "The log has no arguments, so this goes by its consumed samples. Those are the sample "
            "ids unless the run had --dataloader-type cyclic"
        )
        return LoggedCounts(log)

    def _begin_with(self, iteration: int, consumed: int) -> None:
        self._iterations = np.insert(self._iterations, 0, iteration)
        self._consumed = np.insert(self._consumed, 0, consumed)

    def samples_of(self, first: int, last: int) -> range:
        if not 0 < first <= last:
            raise RangeError(f"Iterations {first:,} to {last:,} are reversed, or start below 1")
        start, stop = self._consumed_after(first - 1), self._consumed_after(last)
        if start is None or stop is None or stop < start:
            raise self._not_told(f"iteration {first if start is None else last:,}")
        return range(start, stop)

    def iteration_of(self, sample: int) -> int:
        gap = int(np.searchsorted(self._consumed, sample, "right")) - 1
        size = self._batch_size(gap)
        if not size or (np.diff(self._consumed) < 0).any():
            raise self._not_told(f"sample {sample:,}")
        return int(self._iterations[gap] + (sample - self._consumed[gap]) // size) + 1

    def _consumed_after(self, iteration: int) -> int | None:
        gap = int(np.searchsorted(self._iterations, iteration, "right")) - 1
        if self._iterations[gap] == iteration:
            return int(self._consumed[gap])
        size = self._batch_size(gap)
        if not size:
            return None
        return int(self._consumed[gap] + (iteration - self._iterations[gap]) * size)

    def _batch_size(self, gap: int) -> int | None:
        """Return the size between two lines. It only grows, so a gap like its neighbour is even."""
        mean = self._mean_size(gap)
        if not mean or mean % 1:
            return None
        is_one_step = self._iterations[gap + 1] - self._iterations[gap] == 1
        if is_one_step or mean in (self._mean_size(gap - 1), self._mean_size(gap + 1)):
            return int(mean)
        return None

    def _mean_size(self, gap: int) -> float | None:
        if not 0 <= gap < len(self._iterations) - 1:
            return None
        steps = self._iterations[gap + 1] - self._iterations[gap]
        return float((self._consumed[gap + 1] - self._consumed[gap]) / steps)

    def _not_told(self, what: str) -> RangeError:
        return RangeError(
            f"The log's lines do not tell about {what}: they end at iteration "
            f"{self._iterations[-1]:,}, and leave gaps where the batch size changed. {_FOR_MORE}"
        )
