"""A run as a list of jobs: which job's plan held at which iteration."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from batchlens.common.phrases import listed
from batchlens.config.config import Affects
from batchlens.config.settings import SKIP
from batchlens.errors import SettingError
from batchlens.run.job import Job
from batchlens.schedule import skips
from batchlens.schedule.batch_schedule import BatchSchedule, Ending
from batchlens.schedule.batch_sizes import Resume
from batchlens.sources.inputs import Inputs


@dataclass(frozen=True)
class Change:
    """A restart after which sample ids name other windows."""

    job: int
    iteration: int
    what: str

    def __str__(self) -> str:
        return (
            f"from iteration {self.iteration:,} the run read another order, because a restart "
            f"changed {self.what}; --job {self.job + 1} follows the run from there"
        )


class History:
    """Jobs are named by their numbers in `jobs`, which leaves out any that were rolled back."""

    def __init__(self, inputs: Inputs) -> None:
        logged = inputs.log.surviving if inputs.log else [(0, None)]
        self.jobs = [Job(resumed, log, inputs.plan(log)) for resumed, log in logged]

    def changes(self, stream: str) -> list[Change]:
        found = []
        values = [job.plan.order_fingerprint(stream) for job in self.jobs]
        for number, (before, after) in enumerate(pairwise(values), 1):
            if differing := [key for key in before | after if before.get(key) != after.get(key)]:
                found.append(Change(number, self.jobs[number].resumed_after + 1, listed(differing)))
        return found

    def jobs_with_same_order(self, number: int) -> range:
        """Return the jobs around this one that read the same train stream."""
        if not 0 <= number < len(self.jobs):
            raise SettingError(
                f"--job {number + 1}: the logs hold jobs 1 to {len(self.jobs)}, not counting any "
                "that were rolled back"
            )
        starts = [0, *(change.job for change in self.changes("train")), len(self.jobs)]
        return next(range(*ends) for ends in pairwise(starts) if ends[0] <= number < ends[1])

    def number_at(self, iteration: int) -> int:
        begun = (n for n, job in enumerate(self.jobs) if job.resumed_after < iteration)
        return max(begun, default=0)

    def latest(self, stream: str, numbers: range) -> Job:
        """Return the last of these jobs that kept the first one's order of this stream."""
        changes = [c.job for c in self.changes(stream) if numbers.start < c.job < numbers.stop]
        return self.jobs[min(changes, default=numbers.stop) - 1]

    @cached_property
    def schedules(self) -> list[BatchSchedule]:
        """For each job, from where it resumed to the end of the run."""
        found: list[BatchSchedule] = []
        for number, job in enumerate(self.jobs):
            carries_on = bool(found and found[-1].at(job.resumed_after))
            before = found[-1] if carries_on else job.training(Resume())
            reached = before.at(job.resumed_after)
            resume = Resume(job.resumed_after, reached.consumed_after if reached else 0)
            own = job.training(resume) if reached or found else before
            if reached and self._follows_a_gap(number) and (logged := _as_logged(job, own)):
                own = job.training(logged)
            elif reached and not found:  # Take the jobs that we have no log of to be like it.
                own = BatchSchedule(
                    [*before.between(0, job.resumed_after), *own.ranges], own.ending
                )
            found.append(own)
        return found

    def _follows_a_gap(self, number: int) -> bool:
        """Return whether some of the iterations before this job are in no log."""
        earlier = self.jobs[number - 1].log if number else None
        logged = int(earlier.lines.iteration.max(initial=0)) if earlier else 0
        return logged < self.jobs[number].resumed_after

    def training(self, numbers: range) -> BatchSchedule:
        ranges = []
        for number in numbers:
            own, later = self.schedules[number], self.jobs[number + 1 :]
            ranges += own.between(0, later[0].resumed_after if later else own.last)
        change = next((c for c in self.changes("train") if c.job == numbers.stop), None)
        ending = Ending(str(change)) if change else self.schedules[numbers[-1]].ending
        schedule = BatchSchedule(ranges, ending)
        left_out = self.jobs[numbers[-1]].plan.config[SKIP]
        return skips.leave_out(schedule, left_out) if left_out else schedule

    def evaluations(self, stream: str, numbers: range) -> BatchSchedule:
        # The valid loader's place depends on every evaluation since the first iteration.
        whole = self.training(range(numbers.stop))
        if whole.first > 1:
            raise SettingError(
                f"earlier evaluations are not in the logs, so the place in the {stream} stream "
                "is unknown"
            )
        schedule = _job_by_job(stream, whole, self.jobs[: numbers.stop])
        start = self.jobs[numbers.start].resumed_after + 1 if numbers.start else 0
        schedule = BatchSchedule(schedule.between(start, schedule.last), schedule.ending)
        for change in self.changes(stream):
            if numbers.start < change.job < numbers.stop:
                return schedule.until(
                    change.iteration - 1, Ending(f"a restart changed {change.what}")
                )
        return schedule


def _job_by_job(stream: str, whole: BatchSchedule, jobs: list[Job]) -> BatchSchedule:
    """Each job evaluates by its own settings, and carries on where the one before stopped."""
    if jobs[0].resumed_after:  # Take the jobs that we have no log of to be like the first.
        jobs = [Job(0, None, jobs[0].plan), *jobs]
    done = BatchSchedule([])
    for job, following in zip(jobs, [*jobs[1:], None], strict=True):
        last = following.resumed_after if following else whole.last
        ending = Ending("a restart follows") if following else whole.ending
        training = BatchSchedule(whole.between(job.resumed_after + 1, last), ending)
        read = done.ranges[-1].positions.stop if done.ranges else 0
        own = job.evaluations(stream, training, Resume(job.resumed_after, read))
        done = BatchSchedule([*done.ranges, *own.ranges], own.ending)
        if stream == "valid" and following and job.train_iters == last:
            why = "a finished run was extended, and its closing evaluation may or may not count"
            return BatchSchedule(done.ranges, Ending(why))
    return done


def _as_logged(job: Job, expected: BatchSchedule) -> Resume | None:
    """Return where the job's first line shows it to have begun, if that is not as expected."""
    assert job.log
    given = job.plan.config.without([SKIP]).values
    overridden = any(
        s.affects is Affects.SCHEDULE and g.layer >= 0 and not g.implied for s, g in given.items()
    )
    first = job.log.lines.select(slice(1))
    if overridden or not (first.consumed >= 0).any() or not expected.at(int(first.iteration[0])):
        return None
    gap = int(first.consumed[0] - expected.consumed_after(first.iteration)[0])
    consumed = expected.ranges[0].consumed + gap
    return Resume(job.resumed_after, consumed) if gap and consumed >= 0 else None
