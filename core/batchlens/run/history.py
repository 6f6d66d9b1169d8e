"""One line of jobs: which job ran each iteration, and where each began in the train stream."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from batchlens.common.phrases import listed
from batchlens.config.config import Affects
from batchlens.config.settings import CONSUMED_TRAIN_SAMPLES, SKIP
from batchlens.errors import MissingSetting
from batchlens.run.agreement import changes_to_order
from batchlens.run.checkpoint_start import start_by_checkpoint
from batchlens.run.job import Job
from batchlens.schedule import skips
from batchlens.schedule.batch_schedule import BatchSchedule, Ending
from batchlens.schedule.batch_sizes import Resume
from batchlens.sources.inputs import Inputs
from batchlens.sources.logs.training_log import TrainingLog
from batchlens.sources.source_config import Checkpoint


class OrderChange(NamedTuple):
    """A restart after which sample ids name other windows."""

    before: Job
    job: Job
    changed: list[str]

    @property
    def what(self) -> str:
        return listed(self.changed)

    @property
    def iteration(self) -> int:
        return self.job.resumed_after + 1

    def __str__(self) -> str:
        return (
            f"from iteration {self.iteration:,} the run read another order, because a restart "
            f"changed {self.what}; --job {self.job.number} follows the run from there"
        )


class Gap(NamedTuple):
    """Iterations that no log covers, and the job whose settings are assumed for them."""

    first: int
    last: int
    job: Job


class History:
    """A job's place is its index in `jobs`. Its number counts the other lines' jobs too."""

    def __init__(self, inputs: Inputs, log: TrainingLog | None) -> None:
        self.inputs = inputs
        self.checkpoint_start: Resume | None = None
        if log:
            self.jobs = [Job(inputs, leg.job.number, leg.after, leg.job) for leg in log.line]
        else:
            self.jobs = [Job(inputs, 1, 0, None)]
            self.checkpoint_start = start_by_checkpoint(inputs, self.jobs[0])
        if self.checkpoint_start and self.checkpoint_start.iteration:
            self.jobs.append(Job(inputs, 2, self.checkpoint_start.iteration, None))
        self.starts = [job.resumed_after for job in self.jobs]
        self._schedules: dict[int, BatchSchedule] = {}
        self._changes: dict[tuple[int, str], OrderChange | None] = {}

    def place_at(self, iteration: int) -> int:
        return max(0, bisect_left(self.starts, iteration) - 1)

    def job_at(self, iteration: int) -> Job:
        return self.jobs[self.place_at(iteration)]

    def saved_the_checkpoint(self, saved: Checkpoint) -> bool:
        """Return whether it is this line's. A job that was rolled back may have saved it."""
        saver = self.inputs.saver
        return not saver or saver.number == self.job_at(saved.iteration).number

    def change_at(self, place: int, stream: str) -> OrderChange | None:
        """Return how the job at this place left the order of the job before it, if it did."""
        if not 0 < place < len(self.jobs):
            return None
        if (place, stream) not in self._changes:
            self._changes[place, stream] = self._change_at(place, stream)
        return self._changes[place, stream]

    def _change_at(self, place: int, stream: str) -> OrderChange | None:
        before, job = self.jobs[place - 1 : place + 1]
        changed = changes_to_order(before.plan, job.plan, stream)
        return OrderChange(before, job, changed) if changed else None

    def gaps(self) -> Iterator[Gap]:
        first = self.jobs[0]
        if first.log and first.resumed_after:
            yield Gap(1, first.resumed_after, first)
        for job, following in zip(self.jobs, self.starts[1:], strict=False):
            if job.log and job.log.may_have_reached < following:
                yield Gap(job.log.reached + 1, following, job)

    def schedule(self, place: int) -> BatchSchedule:
        """Return a job's schedule, from where it resumed to the end of the run."""
        first = place
        while first not in self._schedules and self._needs_the_job_before(first):
            first -= 1
        for each in range(first, place + 1):
            if each not in self._schedules:
                self._schedules[each] = self._schedule_of(each)
        return self._schedules[place]

    def _needs_the_job_before(self, place: int) -> bool:
        if not place or place - 1 in self._schedules:
            return False
        return _logged_start(self.jobs[place], expected=0) is None

    def _schedule_of(self, place: int) -> BatchSchedule:
        job = self.jobs[place]
        before = self._schedules.get(place - 1)
        if not (before and before.at(job.resumed_after)):
            before = job.training(Resume())
        reached = before.at(job.resumed_after)
        expected = reached.consumed_after if reached else 0
        consumed = self._train_start(job, expected)
        own = job.training(Resume(job.resumed_after, consumed))
        if not place and job.resumed_after and consumed == expected:
            # Earlier jobs have no log, so assume that they had the same settings.
            return BatchSchedule([*before.between(0, job.resumed_after), *own.ranges], own.ending)
        return own

    def _train_start(self, job: Job, expected: int) -> int:
        """Return the samples consumed before a job: as stated, as logged, or as expected."""
        stated = job.plan.config[CONSUMED_TRAIN_SAMPLES]
        if stated is not None and job.number == (self.inputs.chosen_job or self.jobs[0].number):
            return stated
        if self.checkpoint_start and self.checkpoint_start.iteration == job.resumed_after:
            return self.checkpoint_start.consumed
        loaded_at_0 = job.plan.inherits_counts or (job.log and job.log.checkpoint == 0)
        if job.resumed_after or loaded_at_0:
            logged = _logged_start(job, expected)
            if logged is not None:
                return logged
        if job.plan.inherits_counts and not job.resumed_after:
            raise MissingSetting(
                f"{job.plan} keeps the checkpoint's consumed samples {job.plan.inherits_counts}, "
                f"so the job's start is unknown: give {CONSUMED_TRAIN_SAMPLES.flag} (0 if it "
                "loaded no checkpoint)"
            )
        return expected

    def training(self, places: range) -> BatchSchedule:
        """Return the iterations that these jobs give to the line."""
        ranges = []
        for place in places:
            own = self.schedule(place)
            is_last = place == len(self.jobs) - 1
            ranges += own.between(0, own.last if is_last else self.starts[place + 1])
        change = self.change_at(places.stop, "train")
        ending = Ending(str(change)) if change else self.schedule(places[-1]).ending
        schedule = BatchSchedule(ranges, ending)
        left_out = self.jobs[places[-1]].plan.config[SKIP]
        if left_out:
            return skips.leave_out(schedule, left_out)
        return schedule


def _logged_start(job: Job, expected: int) -> int | None:
    """Return the count from which the job's batches lead to its first line's consumed samples."""
    for setting, given in job.plan.config.without([SKIP]).values.items():
        if setting.affects is Affects.SCHEDULE and given.layer >= 0 and not given.implied:
            return None  # The user asks about other batches than those logged.
    if not job.log or not (job.log.lines.consumed[:1] >= 0).any():
        return None
    iteration = int(job.log.lines.iteration[0])
    logged = int(job.log.lines.consumed[0])
    if job.consumed_after(iteration, Resume(job.resumed_after, expected)) == logged:
        return expected
    return job.start_leading_to(job.resumed_after, iteration, logged)
