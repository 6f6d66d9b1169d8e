"""A run that was restarted: which job's settings held at which iteration."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from batchlens.common.phrases import listed
from batchlens.config.config import Affects
from batchlens.config.settings import SKIP
from batchlens.errors import SettingError
from batchlens.schedule import skips
from batchlens.schedule.batch_schedule import BatchSchedule
from batchlens.schedule.batch_sizes import Resume
from batchlens.sources.inputs import Inputs
from batchlens.sources.training_log import LoggedJob
from batchlens.trainers.base import Trainer
from batchlens.trainers.choosing import Release


@dataclass(frozen=True)
class Leg:
    """One job's share of the run."""

    resumed_after: int
    job: LoggedJob | None
    trainer: Trainer


@dataclass(frozen=True)
class Change:
    """A restart after which sample ids name other windows."""

    leg: int
    iteration: int
    what: str

    def __str__(self) -> str:
        return (
            f"from iteration {self.iteration:,} this view cannot be trusted, because a restart "
            f"changed {self.what}; --job {self.leg + 1} follows the run from there"
        )


class History:
    def __init__(self, inputs: Inputs, assuming: Release | None = None) -> None:
        jobs: list[tuple[int, LoggedJob | None]] = (
            [*inputs.log.surviving] if inputs.log else [(0, None)]
        )
        self.legs = [Leg(resumed, job, inputs.trainer(job, assuming)) for resumed, job in jobs]

    def changes(self, stream: str) -> list[Change]:
        if len(self.legs) == 1:
            return []
        found = []
        values = [leg.trainer.deciding(stream) for leg in self.legs]
        for number, (before, after) in enumerate(pairwise(values), 1):
            if differing := [key for key in before | after if before.get(key) != after.get(key)]:
                found.append(Change(number, self.legs[number].resumed_after + 1, listed(differing)))
        return found

    def era(self, leg: int) -> range:
        """The legs around this one that read the same train stream."""
        if not 0 <= leg < len(self.legs):
            raise SettingError(
                f"--job {leg + 1}: the logs hold jobs 1 to {len(self.legs)}, not counting any "
                "that were rolled back"
            )
        starts = [0, *(change.leg for change in self.changes("train")), len(self.legs)]
        return next(range(*ends) for ends in pairwise(starts) if ends[0] <= leg < ends[1])

    def leg_at(self, iteration: int) -> int:
        begun = (n for n, leg in enumerate(self.legs) if leg.resumed_after < iteration)
        return max(begun, default=0)

    @cached_property
    def schedules(self) -> list[BatchSchedule]:
        """For each leg, from where it resumed to the end of the run."""
        tables: list[BatchSchedule] = []
        for number, leg in enumerate(self.legs):
            carries_on = bool(tables and tables[-1].at(leg.resumed_after))
            before = tables[-1] if carries_on else leg.trainer.training(Resume())
            reached = before.at(leg.resumed_after)
            resume = Resume(leg.resumed_after, reached.consumed_after if reached else 0)
            own = leg.trainer.training(resume) if reached or tables else before
            if reached and self._follows_a_gap(number) and (logged := _as_logged(leg, own)):
                own = leg.trainer.training(logged)
            elif reached and not tables:  # Take the jobs that we have no log of to be like it.
                own = BatchSchedule(
                    [*before.between(0, leg.resumed_after), *own.ranges], own.ending
                )
            tables.append(own)
        return tables

    def _follows_a_gap(self, number: int) -> bool:
        """Whether some of the iterations before this leg are in no log."""
        earlier = self.legs[number - 1].job if number else None
        logged = int(earlier.lines.iteration.max(initial=0)) if earlier else 0
        return logged < self.legs[number].resumed_after

    def training(self, era: range) -> BatchSchedule:
        stretches = []
        for number in era:
            table, later = self.schedules[number], self.legs[number + 1 :]
            stretches += table.between(0, later[0].resumed_after if later else table.last)
        change = next((c for c in self.changes("train") if c.leg == era.stop), None)
        schedule = BatchSchedule(
            stretches, str(change) if change else self.schedules[era[-1]].ending
        )
        ranges = self.legs[era[-1]].trainer.config[SKIP]
        return skips.leave_out(schedule, ranges) if ranges else schedule

    def evaluations(self, stream: str, era: range) -> BatchSchedule:
        # The valid loader's place depends on every evaluation since the first iteration.
        whole = self.training(range(era.stop))
        if whole.first > 1:
            raise SettingError(
                f"earlier evaluations are not in the logs, so the place in the {stream} stream "
                "is unknown"
            )
        schedule = self._job_by_job(stream, whole, self.legs[: era.stop])
        start = self.legs[era.start].resumed_after + 1 if era.start else 0
        schedule = BatchSchedule(schedule.between(start, schedule.last), schedule.ending)
        if change := next((c for c in self.changes(stream) if era.start < c.leg < era.stop), None):
            return schedule.until(change.iteration - 1, f"a restart changed {change.what}")
        return schedule

    @staticmethod
    def _job_by_job(stream: str, whole: BatchSchedule, legs: list[Leg]) -> BatchSchedule:
        """Each job evaluates by its own settings, and carries on where the one before stopped."""
        if legs[0].resumed_after:  # Take the jobs that we have no log of to be like the first.
            legs = [replace(legs[0], resumed_after=0), *legs]
        done = BatchSchedule([])
        for leg, following in zip(legs, [*legs[1:], None], strict=True):
            last = following.resumed_after if following else whole.last
            ending = "a restart follows" if following else whole.ending
            training = BatchSchedule(whole.between(leg.resumed_after + 1, last), ending)
            read = done.ranges[-1].positions.stop if done.ranges else 0
            own = leg.trainer.evaluations(stream, training, Resume(leg.resumed_after, read))
            done = BatchSchedule([*done.ranges, *own.ranges], own.ending)
            if stream == "valid" and following and leg.trainer.train_iters == last:
                why = "a finished run was extended, and its closing evaluation may or may not count"
                return BatchSchedule(done.ranges, why)
        return done

    def trainer(self, stream: str, era: range) -> Trainer:
        """The latest settings under which the era's view of this stream holds."""
        changes = [c.leg for c in self.changes(stream) if era.start < c.leg < era.stop]
        return self.legs[min(changes, default=era.stop) - 1].trainer


def _as_logged(leg: Leg, expected: BatchSchedule) -> Resume | None:
    """Where the job's first line shows it to have begun, if that is not where it was expected."""
    assert leg.job
    given = leg.trainer.config.without([SKIP]).values
    overridden = any(
        s.affects is Affects.SCHEDULE and g.layer >= 0 and not g.implied for s, g in given.items()
    )
    first = leg.job.lines.select(slice(1))
    if overridden or not (first.consumed >= 0).any() or not expected.at(int(first.iteration[0])):
        return None
    gap = int(first.consumed[0] - expected.consumed_after(first.iteration)[0])
    consumed = expected.ranges[0].consumed + gap
    return Resume(leg.resumed_after, consumed) if gap and consumed >= 0 else None
