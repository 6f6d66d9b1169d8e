"""Batch sizes that grow with the samples consumed."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, NamedTuple

from batchlens.common import limits
from batchlens.config.kinds import real_number
from batchlens.config.missing import Missing
from batchlens.errors import SettingError, TrainerStops
from batchlens.order.samplers import Sampler
from batchlens.schedule.batch_schedule import BatchSchedule, Ending, IterationRange


class Step(NamedTuple):
    """The batch size of iterations that start with at least `threshold` samples consumed."""

    threshold: int
    size: int


@dataclass(frozen=True)
class Resume:
    """Where a job took up the run."""

    iteration: int = 0
    consumed: int = 0


@dataclass(frozen=True)
class Training:
    """The batch sizes of a run."""

    counts_samples: ClassVar[bool] = True
    """Whether a checkpoint's consumed samples place the loader, and not its iteration."""
    steps: tuple[Step, ...]
    micro_step: int | None = None
    """Given this, the schedule stops at a batch size that the trainer would refuse."""
    most_samples: int | None = None
    """The run ends with the iteration that reaches this count."""

    def over(self, train_length: Callable[[], int | Missing]) -> "Training":
        """Return the rule for a train stream of this length."""
        return self

    def schedule(
        self, resume: Resume, train_iters: int | None, sampler: Callable[[], Sampler]
    ) -> BatchSchedule:
        """Return the iterations of one job, to the end of the run."""
        schedule = lay_out(self.steps, resume, self.micro_step)
        if train_iters is not None and train_iters <= schedule.last:
            schedule = BatchSchedule(schedule.between(0, train_iters))
        if self.most_samples:
            return schedule.until(schedule.iteration_consuming(self.most_samples - 1))
        return schedule


def ramp_up(start: int, increment: int, samples: int, final: int) -> list[Step]:
    flag = f"--rampup-batch-size {start} {increment} {samples}"
    if min(start, increment, samples) < 1:
        raise TrainerStops(f"{flag} needs three numbers above 0")
    increments, remainder = divmod(final - start, increment)
    if increments < 1 or remainder:
        raise TrainerStops(
            f"{flag} does not reach the global batch size of {final} in one or more whole steps"
        )
    if increments > limits.RAMP_UP_STEPS:
        raise SettingError(
            f"{flag} takes {increments:,} steps, over the limit of {limits.RAMP_UP_STEPS:,}. "
            "Check its START and STEP"
        )
    # The trainers divide twice, in floating point. Exact arithmetic gives other batch sizes.
    per_increment = samples / increments
    steps = []
    for done in range(increments + 1):
        threshold = max(0, math.floor(done * per_increment) - 1)
        while int(threshold / per_increment) < done:
            threshold += 1
        if threshold <= samples:
            steps.append(Step(threshold, start + done * increment))
    return [*steps, Step(samples + 1, final)]


def by_tokens(schedule: str, seq_length: int) -> list[Step]:
    """Return the steps of a schedule such as `0:768 250B:1536`."""

    def amount(word: str) -> int:
        power = "KMBT".find(word[-1:].upper()) + 1 if word else 0
        return int(real_number(word[:-1] if power else word) * 1000**power)

    try:
        pairs = [word.split(":") for word in schedule.replace(",", " ").split()]
        if not pairs or any(len(pair) != 2 for pair in pairs):
            raise ValueError("each step must be TOKENS:SIZE")
        steps = sorted(Step(amount(tokens) // seq_length, amount(size)) for tokens, size in pairs)
        if steps[0].threshold or any(a.threshold == b.threshold for a, b in pairwise(steps)):
            raise ValueError("the thresholds must start at 0, and differ by a sample or more")
        if not all(0 < step.size <= limits.BATCH_SIZE for step in steps):
            raise ValueError(f"each size must be from 1 to {limits.BATCH_SIZE:,}")
    except (ValueError, OverflowError) as error:
        raise TrainerStops(f"--step-batch-size-schedule: {error}") from None
    return steps


def lay_out(steps: Sequence[Step], resume: Resume, micro_step: int | None = None) -> BatchSchedule:
    """Return an endless run. Given the micro-step, it ends at a size that the trainer refuses."""
    thresholds = [step.threshold for step in steps] + [limits.SAMPLES + 1]
    ranges: list[IterationRange] = []
    iteration, consumed = resume.iteration + 1, resume.consumed
    while consumed <= limits.SAMPLES:
        place = bisect_right(thresholds, consumed)
        size = steps[place - 1].size
        fault = None
        if micro_step and (size < 1 or size % micro_step):
            fault = f"is not a multiple of micro-batch size × data-parallel size = {micro_step}"
        elif micro_step and ranges and size < ranges[-1].size:
            fault = f"is smaller than the {ranges[-1].size} before it"
        if fault:
            ending = f"the trainer stops at iteration {iteration:,}: its batch of {size} {fault}"
            return BatchSchedule(ranges, Ending(ending, trainer_stops=True))
        count = -((consumed - thresholds[place]) // size)
        ranges.append(IterationRange(iteration, count, size, consumed, consumed, iteration))
        iteration, consumed = iteration + count, consumed + count * size
    return BatchSchedule(ranges)
