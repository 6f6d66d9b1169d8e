"""A run that was restarted: which job's settings held at which iteration."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from batchlens.arrays import ints
from batchlens.errors import SettingError
from batchlens.phrases import listed
from batchlens.schedule import skips
from batchlens.schedule.batch_sizes import Resume
from batchlens.schedule.timetable import Timetable
from batchlens.settings import SKIP
from batchlens.sources.inputs import Inputs
from batchlens.sources.training_log import Job
from batchlens.spec import Affects
from batchlens.trainers.base import Trainer
from batchlens.trainers.choosing import Release


@dataclass(frozen=True)
class Leg:
    """One job's share of the run."""

    resumed_after: int
    job: Job | None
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
        jobs: list[tuple[int, Job | None]] = [*inputs.log.surviving] if inputs.log else [(0, None)]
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
        return max(
            (n for n, leg in enumerate(self.legs) if leg.resumed_after < iteration), default=0
        )

    @cached_property
    def timetables(self) -> list[Timetable]:
        """For each leg, from where it resumed to the end of the run."""
        tables: list[Timetable] = []
        for leg in self.legs:
            before = (
                tables[-1]
                if tables and tables[-1].at(leg.resumed_after)
                else leg.trainer.training(Resume())
            )
            reached = before.at(leg.resumed_after)
            if not reached:
                tables.append(
                    before
                    if not tables
                    else Timetable(before.between(leg.resumed_after + 1, before.last))
                )
                continue
            own = leg.trainer.training(Resume(leg.resumed_after, reached.consumed_after))
            tables.append(own if tables else _entered_late(leg, before, own))
        return tables

    def training(self, era: range) -> Timetable:
        stretches = []
        for number in era:
            table = self.timetables[number]
            later = (
                self.legs[number + 1].resumed_after if number + 1 < len(self.legs) else table.last
            )
            stretches += table.between(0, later)
        change = next((c for c in self.changes("train") if c.leg == era.stop), None)
        timetable = Timetable(stretches, str(change) if change else self.timetables[era[-1]].ending)
        ranges = self.legs[era[-1]].trainer.spec[SKIP]
        return skips.leave_out(timetable, ranges) if ranges else timetable

    def evaluations(self, stream: str, era: range) -> Timetable:
        # The valid loader's place depends on every evaluation since the first iteration.
        whole = self.training(range(era.stop))
        if whole.first > 1:
            raise SettingError(
                f"earlier evaluations are not in the logs, so the place in the {stream} stream "
                "is unknown"
            )
        change = next((c for c in self.changes(stream) if era.start < c.leg < era.stop), None)
        trainer = self.trainer(stream, era)
        resumes = [leg.resumed_after for leg in self.legs[: era.stop] if leg.resumed_after]
        timetable = trainer.evaluations(stream, whole, resumes)
        start = self.legs[era.start].resumed_after + 1 if era.start else 0
        timetable = Timetable(timetable.between(start, timetable.last), timetable.ending)
        return (
            timetable.until(change.iteration - 1, f"a restart changed {change.what}")
            if change
            else timetable
        )

    def trainer(self, stream: str, era: range) -> Trainer:
        """The latest settings under which the era's view of this stream holds."""
        changes = [c.leg for c in self.changes(stream) if era.start < c.leg < era.stop]
        return self.legs[min(changes, default=era.stop) - 1].trainer


def _entered_late(leg: Leg, whole: Timetable, own: Timetable) -> Timetable:
    """The first log is of a resumed job. Did the jobs before it keep the same batch sizes?"""
    assert leg.job
    lines, spec = leg.job.lines, leg.trainer.spec
    overridden = any(
        s.affects is Affects.SCHEDULE and g.layer >= 0 and not g.implied
        for s, g in spec.given.items()
        if s is not SKIP
    )
    if (
        len(lines.iteration)
        and lines.consumed[0] >= 0
        and own.at(int(lines.iteration[0]))
        and not overridden
    ):
        gap = int(lines.consumed[0] - own.consumed_after(ints(lines.iteration[:1]))[0])
        if gap and (consumed := own.stretches[0].consumed + gap) >= 0:
            # They did not, and the checkpoint's count of samples is all that tells where it began.
            return leg.trainer.training(Resume(leg.resumed_after, consumed))
    return Timetable([*whole.between(0, leg.resumed_after), *own.stretches], own.ending)
