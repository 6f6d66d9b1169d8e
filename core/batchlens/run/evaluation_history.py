"""The evaluations of a line of jobs. Each job has its own settings, and resumes a saved count."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from batchlens.config.missing import known
from batchlens.config.settings import CONSUMED_VALID_SAMPLES, JOB
from batchlens.errors import MissingSetting
from batchlens.findings import assumptions
from batchlens.findings.finding import Finding
from batchlens.run.history import History
from batchlens.run.job import Job
from batchlens.schedule.batch_schedule import BatchSchedule, Ending
from batchlens.schedule.batch_sizes import Resume
from batchlens.schedule.evaluations import Evaluation
from batchlens.sources.source_config import Checkpoint

_EXTENDED = (
    "a finished run was extended, and its closing evaluation may or may not count: "
    f"give {JOB.flag} and {CONSUMED_VALID_SAMPLES.flag}"
)


class _Start(NamedTuple):
    """Where a job takes over. One with no log of its own borrows another job's settings."""

    job: Job
    after: int
    consumed: int | None
    """The valid samples consumed by then, if a source tells."""


class EvaluationHistory:
    def __init__(self, history: History) -> None:
        self._history = history

    def doubt_about_start(self, place: int) -> Finding | None:
        """Return why a job's place in the valid stream does not follow from the settings."""
        job = self._history.jobs[place]
        evaluation = _counted_evaluation(job)
        if not evaluation:
            return None
        earlier = self._history.jobs[place - 1].log if place else None
        if earlier and earlier.cut_in_evaluation and evaluation.eval_iters > 1:
            return assumptions.cut_evaluation()
        if job.resumed_after > (earlier.may_have_reached if earlier else 0):
            return assumptions.unlogged_evaluations()
        if not job.resumed_after and self._history.schedule(place).consumed_before:
            return assumptions.inherited_counts()
        return None

    def stated_start(self, place: int) -> int | None:
        """Return the valid samples consumed before a job, as a flag or a source gives them."""
        job = self._history.jobs[place]
        typed = job.plan.config[CONSUMED_VALID_SAMPLES]
        if typed is not None and job.number == self._job_of_the_flag:
            return typed
        if job.log and job.log.valid_consumed_before is not None:
            return job.log.valid_consumed_before
        saved = self._checkpoint
        if saved and self._history.place_at(saved.iteration) == place and job.log:
            return self._counted_back(job, job.resumed_after, saved)
        return None

    @cached_property
    def _job_of_the_flag(self) -> int:
        """`--job` says whose count is given. Without it, the first job in doubt is meant."""
        history = self._history
        if history.inputs.chosen_job:
            return history.inputs.chosen_job
        for place, job in enumerate(history.jobs):
            if self.doubt_about_start(place):
                return job.number
        return history.jobs[0].number

    @cached_property
    def _checkpoint(self) -> Checkpoint | None:
        """The checkpoint that was named, if this line saved it and it has a valid count."""
        saved = self._history.inputs.checkpoint
        if not (saved and saved.iteration and saved.consumed_valid_samples):
            return None
        job = self._history.job_at(saved.iteration)
        if not self._history.saved_the_checkpoint(saved):
            return None
        return saved if _counted_evaluation(job) else None

    def _counted_back(self, job: Job, began: int, saved: Checkpoint) -> int | None:
        """Return the count with which the job that saved a checkpoint began."""
        evaluation = _counted_evaluation(job)
        if not evaluation or saved.consumed_valid_samples is None:
            return None
        schedule = self._history.schedule(self._history.place_at(saved.iteration))
        trained = BatchSchedule(schedule.between(began + 1, saved.iteration), Ending("it saves"))
        count = saved.consumed_valid_samples - _booked(
            evaluation, evaluation.schedule(trained, Resume(began, 0))
        )
        return count if count >= 0 else None

    def schedule(self, stream: str, places: range) -> BatchSchedule:
        """Return the evaluations that these jobs give to the line."""
        history = self._history
        # The valid loader's place depends on every evaluation since the first iteration.
        whole = history.training(range(places.stop))
        if whole.first > 1 and stream == "valid" and self.stated_start(0) is None:
            raise MissingSetting(
                "earlier evaluations are not in the logs, so the place in the valid stream is "
                f"unknown: give {CONSUMED_VALID_SAMPLES.flag}"
            )
        schedule = _job_by_job(stream, whole, list(self._starts(places.stop)))
        first = history.starts[places.start] + 1 if places.start else 0
        schedule = BatchSchedule(schedule.between(first, schedule.last), schedule.ending)
        for place in places[1:]:
            change = history.change_at(place, stream)
            if change:
                ending = Ending(f"a restart changed {change.what}")
                return schedule.until(change.iteration - 1, ending)
        return schedule

    def _starts(self, count: int) -> Iterator[_Start]:
        for place, job in enumerate(self._history.jobs[:count]):
            stated = self.stated_start(place)
            if not place and job.resumed_after and stated is None:
                yield _Start(job, 0, None)
            unlogged = self._start_of_unlogged_saver(place) if stated is None else None
            if not unlogged or unlogged.after > job.resumed_after:
                yield _Start(job, job.resumed_after, stated)
            if unlogged:
                yield unlogged

    def _start_of_unlogged_saver(self, place: int) -> _Start | None:
        job, saved = self._history.jobs[place], self._checkpoint
        if job.log or not saved or self._history.place_at(saved.iteration) != place:
            return None
        began = saved.resumed_after
        if began is None:  # Wherever the job began, it ran the checkpoint's own iteration.
            began = saved.iteration - 1
        began = max(began, job.resumed_after)
        return _Start(job, began, self._counted_back(job, began, saved))


def _counted_evaluation(job: Job) -> Evaluation | None:
    evaluation = known(job.plan.streams["valid"].evaluation)
    if evaluation and evaluation.eval_iters and evaluation.counts_samples:
        return evaluation
    return None


def _booked(evaluation: Evaluation, schedule: BatchSchedule) -> int:
    return evaluation.booked(sum(len(each.positions) for each in schedule.ranges))


def _job_by_job(stream: str, whole: BatchSchedule, starts: list[_Start]) -> BatchSchedule:
    ranges, ending, booked = [], None, 0
    for start, following in zip(starts, [*starts[1:], None], strict=True):
        last = following.after if following else whole.last
        trained = BatchSchedule(
            whole.between(start.after + 1, last),
            Ending("a restart follows") if following else whole.ending,
        )
        evaluation = start.job.evaluation(stream)
        assert evaluation
        if start.consumed is not None:
            booked = start.consumed
        own = evaluation.schedule(trained, Resume(start.after, booked))
        booked += _booked(evaluation, own)
        ranges += own.ranges
        ending = own.ending
        is_extended = following and start.job.train_iters == last and following.consumed is None
        if stream == "valid" and is_extended:
            return BatchSchedule(ranges, Ending(_EXTENDED))
    return BatchSchedule(ranges, ending)
