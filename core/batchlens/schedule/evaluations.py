"""The schedules of the valid and test loaders, which follow from that of training."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from batchlens.config.missing import Missing
from batchlens.schedule.batch_schedule import BatchSchedule, Ending, IterationRange
from batchlens.schedule.batch_sizes import Resume


@dataclass(frozen=True)
class Evaluation:
    """One evaluation after every `interval` iterations, and one more after the last."""

    counts_samples: ClassVar[bool] = True
    """Whether a checkpoint's count places the loader of a resumed job."""
    closes_the_run: ClassVar[bool] = True
    """Whether one more follows the last iteration."""
    eval_iters: int
    interval: int | None
    """None for a stream that is read only after the last iteration."""
    batch_size: int | None = None
    """None where an evaluation takes the training batch size of the moment."""
    not_before: int = 0
    booked_batch_size: int | None = None
    """What the checkpoint's count grows by for each batch, where that is more than is read."""

    def over(self, train_length: Callable[[], int | Missing]) -> "Evaluation":
        """Return the rule for a run whose train stream has this length."""
        return self

    def booked(self, read: int) -> int:
        """Return what the checkpoint counts for so many samples read."""
        if not (self.batch_size and self.booked_batch_size):
            return read
        return read // self.batch_size * self.booked_batch_size

    def start(self, resume: Resume) -> int:
        """Return where a resumed job's loader starts. `resume` counts this stream's samples."""
        return resume.consumed

    def schedule(self, training: BatchSchedule, resume: Resume) -> BatchSchedule:
        if not self.eval_iters:
            return BatchSchedule([], Ending("with --eval-iters 0 no evaluation runs"))
        position = self.start(resume) if self.interval else 0
        evaluations = self._periodic(training, position, self.interval) if self.interval else []
        if training.ranges and not (training.endless or training.ending):
            last = training.last
            size = self._samples(training.ranges[-1])
            position = evaluations[-1].positions.stop if evaluations else position
            if evaluations and evaluations[-1].last == last:  # Two evaluations in a row follow it.
                before = evaluations.pop()
                evaluations.append(before.cut(0, last - 1))
                size, position = size + before.size, position - before.size
            evaluations.append(IterationRange(last, 1, size, position, position, last))
        return BatchSchedule(evaluations, training.ending)

    def _periodic(self, training: BatchSchedule, position: int, every: int) -> list[IterationRange]:
        evaluations = []
        for trained in training.between(self.not_before, training.last):
            first = -(-trained.first // every) * every
            count = (trained.last - first) // every + 1
            if count > 0 and not trained.thrown_away:
                size = self._samples(trained)
                evaluations.append(
                    IterationRange(first, count, size, position, position, first, every)
                )
                position += count * size
        return evaluations

    def _samples(self, trained: IterationRange) -> int:
        return self.eval_iters * (trained.size if self.batch_size is None else self.batch_size)
