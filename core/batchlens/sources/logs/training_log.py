"""A run's logs and event files, once read: a tree of jobs, seen along one of its lines."""

import math
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from batchlens.common.arrays import Array, Ints
from batchlens.sources.logs.lines import Lines
from batchlens.sources.logs.logged_job import Failure, LoggedJob


class Evaluations(NamedTuple):
    """Validation losses, ascending by iteration."""

    iteration: Ints
    loss: Array
    """Infinite where it was NaN or infinite."""


class Leg(NamedTuple):
    """The iterations that one job gives to a line."""

    job: LoggedJob
    after: int
    until: float
    """Where the next job resumed. Infinite for the last."""


class Follower(Protocol):
    """Goes on reading the files of a log from where it stopped."""

    def read(self) -> "TrainingLog": ...

    def poll(self) -> "TrainingLog | None": ...


@dataclass
class TrainingLog:
    jobs: list[LoggedJob]
    """All of them, in the order that they started. Never empty."""
    complete: bool = True
    """False if only the beginning was read."""
    follower: Follower | None = field(default=None, repr=False, compare=False)
    chosen: int | None = None
    """The number of the job in which the line ends. None for the line that survives."""

    def along(self, job: int | None) -> "TrainingLog":
        """Return the same log, seen along the line that ends in this job."""
        return self if job == self.chosen else replace(self, chosen=job)

    # The whole tree.

    @cached_property
    def latest(self) -> LoggedJob:
        """A job that ended before its first iteration changed nothing, and is passed over."""
        for job in reversed(self.jobs):
            if job.has_trained:
                return job
        whole = [job for job in self.jobs if job.arguments_whole]
        return (whole or self.jobs)[-1]

    @cached_property
    def surviving(self) -> list[Leg]:
        """The latest job and its ancestors."""
        return _line_to(self.latest)

    @cached_property
    def _kept_until(self) -> dict[int, float]:
        return {leg.job.number: leg.until for leg in self.surviving}

    def kept_until(self, job: int) -> float:
        """Return the last of a job's iterations that no rollback undid, or 0."""
        return self._kept_until.get(job, 0)

    def is_rolled_back(self, job: int, iteration: int | None) -> bool:
        """With no iteration, this is about the job's end."""
        if iteration is None:
            return job != self.latest.number
        return iteration > self.kept_until(job)

    @property
    def failures(self) -> list[Failure]:
        return [failure for job in self.jobs for failure in job.failures]

    @property
    def shape(self) -> list[object]:
        """While this stays the same, a growing log changes no job's plan."""
        return [
            (job.resumed_after, len(job.arguments), job.has_trained, bool(job.event_file))
            for job in self.jobs
        ]

    @property
    def is_of_event_files(self) -> bool:
        return all(job.is_event_file for job in self.jobs)

    @property
    def has_arguments(self) -> bool:
        return bool(self.line[0].job.arguments)

    @property
    def has_curves_only(self) -> bool:
        """Whether these are event files with no arguments, which say nothing of any setting."""
        return self.is_of_event_files and not any(job.arguments for job in self.jobs)

    # The line.

    @cached_property
    def line(self) -> list[Leg]:
        if self.chosen is None:
            return self.surviving
        return _line_to(self.jobs[self.chosen - 1])

    @property
    def last_job(self) -> LoggedJob:
        return self.line[-1].job

    def job_at(self, iteration: int) -> LoggedJob:
        place = bisect_left(self.line, float(iteration), key=lambda leg: leg.until)
        return self.line[place].job

    @property
    def final_failure(self) -> Failure | None:
        """The fatal failure that ends the line."""
        return self.last_job.final_failure

    @property
    def logged_until(self) -> int | None:
        return self.curve.last

    @cached_property
    def curve(self) -> Lines:
        """One line an iteration, ascending."""
        return Lines.joined([leg.job.curve.until(leg.until) for leg in self.line])

    @cached_property
    def checkpoints(self) -> list[int]:
        """The iterations at which one was saved, and not deleted since, ascending."""
        deleted = _deleted_checkpoints(self.jobs)
        kept = set()
        for leg in self.line:
            for iteration in leg.job.saved:
                if iteration <= leg.until and (leg.job.number, iteration) not in deleted:
                    kept.add(iteration)
        return sorted(kept)

    def is_saved_for_rerun(self, iteration: int) -> bool:
        """Return whether a job that resumes from this checkpoint first repeats a failed step."""
        for leg in reversed(self.line):
            if iteration in leg.job.saved:
                return iteration in leg.job.saved_for_rerun
        return False

    @cached_property
    def validation(self) -> Evaluations:
        losses = {}
        for leg in self.line:
            for iteration, loss in leg.job.validation.items():
                if iteration <= leg.until and not math.isnan(loss):
                    losses[iteration] = loss
        iterations = sorted(losses)
        return Evaluations(
            np.array(iterations, np.int64), np.array([losses[at] for at in iterations], np.float64)
        )


def _deleted_checkpoints(jobs: list[LoggedJob]) -> set[tuple[int, int]]:
    """Return the job and the iteration of each checkpoint that the trainer has deleted."""
    deleted = set()
    folders: dict[str | None, dict[int, int]] = defaultdict(dict)
    for job in jobs:
        savers = folders[job.folder("save")]
        savers.update(dict.fromkeys(job.saved, job.number))
        gone = job.deleted & savers.keys()
        most = job.count("keep_last_n_checkpoints", "checkpoint.most_recent_k")
        if most and job.saved:
            gone.update(sorted(savers)[:-most])
        for iteration in gone:
            deleted.add((savers.pop(iteration), iteration))
    return deleted


def _line_to(last: LoggedJob) -> list[Leg]:
    legs: list[Leg] = []
    job: LoggedJob | None = last
    until = math.inf
    while job:
        # With no word of a checkpoint, a first job that starts late is only an excerpt.
        is_excerpt = job.number == 1 and not (job.checkpoint or job.resumed)
        after = 0 if is_excerpt else job.resumed_after
        legs.append(Leg(job, after, until))
        job, until = job.parent, after
    return legs[::-1]
