"""A run as a list of jobs: which job's plan held at which iteration."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from batchlens.common.phrases import listed
from batchlens.config.config import Affects, Setting
from batchlens.config.missing import known
from batchlens.config.settings import CONSUMED_TRAIN_SAMPLES, CONSUMED_VALID_SAMPLES, JOB, SKIP
from batchlens.errors import MissingSetting, SettingError
from batchlens.run.checkpoint_start import start_by_checkpoint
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
        self.checkpoint_start = start = start_by_checkpoint(inputs, self.jobs[0])
        if start and start.iteration:
            self.jobs.append(Job(start.iteration, None, self.jobs[0].plan))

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
        """Each job's schedule, from where it resumed to the end of the run."""
        found: list[BatchSchedule] = []
        for number, job in enumerate(self.jobs):
            carries_on = bool(found and found[-1].at(job.resumed_after))
            before = found[-1] if carries_on else job.training(Resume())
            reached = before.at(job.resumed_after)
            expected = reached.consumed_after if reached else 0
            consumed = self._train_start(number, expected)
            own = job.training(Resume(job.resumed_after, consumed))
            if not found and job.resumed_after and consumed == expected:
                # Earlier jobs have no log, so assume that they had the same settings.
                own = BatchSchedule(
                    [*before.between(0, job.resumed_after), *own.ranges], own.ending
                )
            found.append(own)
        return found

    def _train_start(self, number: int, expected: int) -> int:
        """Return the samples consumed before a job: as stated, as logged, or as expected."""
        job = self.jobs[number]
        if (stated := self._stated(CONSUMED_TRAIN_SAMPLES, number, default=0)) is not None:
            return stated
        if self.checkpoint_start and self.checkpoint_start.iteration == job.resumed_after:
            return self.checkpoint_start.consumed
        loaded = (
            job.resumed_after or job.plan.inherits_counts or (job.log and job.log.checkpoint == 0)
        )
        if loaded and (logged := _logged_start(job)) is not None:
            return logged
        if job.plan.inherits_counts and not job.resumed_after:
            raise MissingSetting(
                f"{job.plan} keeps the checkpoint's consumed samples {job.plan.inherits_counts}, "
                f"so the job's start is unknown: give {CONSUMED_TRAIN_SAMPLES.flag} (0 if it "
                "loaded no checkpoint)"
            )
        return expected

    def _stated(self, count: Setting[int], number: int, default: int) -> int | None:
        """Return a given count if it is this job's: `--job` says whose it is, or else `default`."""
        config = self.jobs[number].plan.config
        return config[count] if number == (config[JOB] or default + 1) - 1 else None

    def doubts_about_valid_start(self) -> dict[int, str]:
        """Return, by job, why its place in the valid stream is not certain."""
        doubts = {}
        for number, job in enumerate(self.jobs):
            evaluation = known(job.plan.streams["valid"].evaluation)
            if not (evaluation and evaluation.eval_iters and evaluation.counts_samples):
                continue
            earlier = self.jobs[number - 1].log if number else None
            if earlier and earlier.cut_in_evaluation and evaluation.eval_iters > 1:
                doubts[number] = "the job before it ran out of time inside an evaluation"
            elif job.resumed_after > (earlier.lines.iteration.max(initial=0) if earlier else 0):
                doubts[number] = "the evaluations before this job are in no log"
            elif not job.resumed_after and self.schedules[number].consumed_before:
                doubts[number] = "the job began with a checkpoint's counts"
        return doubts

    def stated_valid_start(self, number: int) -> int | None:
        first_in_doubt = min(self.doubts_about_valid_start(), default=0)
        stated = self._stated(CONSUMED_VALID_SAMPLES, number, first_in_doubt)
        logged = self.jobs[number].log
        return logged.valid_consumed_before if logged and stated is None else stated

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
        if whole.first > 1 and stream == "valid" and self.stated_valid_start(0) is None:
            raise MissingSetting(
                "earlier evaluations are not in the logs, so the place in the valid stream is "
                f"unknown: give {CONSUMED_VALID_SAMPLES.flag}"
            )
        schedule = self._job_by_job(stream, whole, numbers.stop)
        start = self.jobs[numbers.start].resumed_after + 1 if numbers.start else 0
        schedule = BatchSchedule(schedule.between(start, schedule.last), schedule.ending)
        for change in self.changes(stream):
            if numbers.start < change.job < numbers.stop:
                return schedule.until(
                    change.iteration - 1, Ending(f"a restart changed {change.what}")
                )
        return schedule

    def _job_by_job(self, stream: str, whole: BatchSchedule, count: int) -> BatchSchedule:
        """Return the evaluations. Each job has its own settings, and resumes a saved count."""
        jobs, stated = self.jobs[:count], list(map(self.stated_valid_start, range(count)))
        if jobs[0].resumed_after and stated[0] is None:
            # Earlier jobs have no log, so assume that they had the first one's settings.
            jobs, stated = [Job(0, None, jobs[0].plan), *jobs], [None, *stated]
        done, booked = BatchSchedule([]), 0
        for number, (job, following) in enumerate(zip(jobs, [*jobs[1:], None], strict=True)):
            last = following.resumed_after if following else whole.last
            ending = Ending("a restart follows") if following else whole.ending
            training = BatchSchedule(whole.between(job.resumed_after + 1, last), ending)
            evaluation = job.evaluation(stream)
            assert evaluation
            start = stated[number]
            booked = booked if start is None else start
            own = evaluation.schedule(training, Resume(job.resumed_after, booked))
            booked += evaluation.booked(sum(len(each.positions) for each in own.ranges))
            done = BatchSchedule([*done.ranges, *own.ranges], own.ending)
            extended = following and job.train_iters == last and stated[number + 1] is None
            if stream == "valid" and extended:
                why = (
                    "a finished run was extended, and its closing evaluation may or may not count: "
                    f"give {JOB.flag} and {CONSUMED_VALID_SAMPLES.flag}"
                )
                return BatchSchedule(done.ranges, Ending(why))
        return done


def _logged_start(job: Job) -> int | None:
    """Return the count from which the job's batches lead to its first line's consumed samples."""
    given = job.plan.config.without([SKIP]).values
    overridden = any(
        s.affects is Affects.SCHEDULE and g.layer >= 0 and not g.implied for s, g in given.items()
    )
    if overridden or not job.log or not (job.log.lines.consumed[:1] >= 0).any():
        return None
    iteration, logged = int(job.log.lines.iteration[0]), int(job.log.lines.consumed[0])
    return job.start_leading_to(job.resumed_after, iteration, logged)
