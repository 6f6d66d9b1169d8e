"""A training log, once read: its jobs, each with arguments, iteration lines and stated figures."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from batchlens.common.arrays import Array, Ints


class Lines(NamedTuple):
    """The figures of some iteration lines."""

    iteration: Ints
    consumed: Ints
    """−1 where the line has none."""
    loss: Array
    """NaN where the line has none; infinite where the loss itself was NaN or infinite."""
    gradient: Array

    def select(self, places: Array | slice) -> "Lines":
        return Lines(*(column[places] for column in self))

    @staticmethod
    def joined(several: list["Lines"]) -> "Lines":
        if len(several) == 1:
            return several[0]
        counts, measures = np.empty(0, np.int64), np.empty(0, np.float32)
        empty = Lines(counts, counts, measures, measures)
        return Lines(*map(np.concatenate, zip(empty, *several, strict=True)))


class LoggedDataset(NamedTuple):
    maps: str
    """The path of its document index, where the log gives it."""
    samples: int
    epochs: int | None


class LastEpoch(NamedTuple):
    """What a job that built its maps printed about shuffling the last epoch apart."""

    needed: int
    threshold: float
    per_epoch: int

    def is_apart(self, threshold: float) -> bool:
        return self.needed < int(threshold * self.per_epoch)


@dataclass
class LoggedJob:
    path: Path
    arguments: dict[str, str] = field(default_factory=dict)
    """As printed. A job that printed none has those of the job before it."""
    arguments_whole: bool = False
    lines: Lines = field(default_factory=lambda: Lines.joined([]))
    first_line: str = ""
    train_iters: int | None = None
    checkpoint: int | None = None
    """The iteration that it says it resumed after."""
    resumed: bool = False
    """Whether it says that it resumed, even if not where."""
    started: str = ""
    program: str = ""
    requests: dict[str, int] = field(default_factory=dict)
    document_counts: set[int] = field(default_factory=set)
    datasets: list[LoggedDataset] = field(default_factory=list)
    train_ranges: list[range] = field(default_factory=list)
    last_epochs: list[LastEpoch] = field(default_factory=list)

    @property
    def resumed_after(self) -> int:
        if not len(self.lines.iteration):
            return self.checkpoint or 0
        first = int(self.lines.iteration[0])
        if self.checkpoint is not None and self.checkpoint < first:
            return self.checkpoint
        printed = self.arguments.get("log_interval", "")
        steps = np.diff(self.lines.iteration[:3])
        interval = max(1, int(printed) if printed.isdecimal() else int(steps.max(initial=1)))
        return max(0, first - 1) // interval * interval


@dataclass
class TrainingLog:
    jobs: list[LoggedJob]
    """In the order that they ran. Never empty."""
    complete: bool = True
    """False if only the beginning was read."""

    @cached_property
    def surviving(self) -> list[tuple[int, LoggedJob]]:
        """The jobs that no later one rolled back entirely, each with where it resumed."""
        kept: list[tuple[int, LoggedJob]] = []
        for number, job in enumerate(self.jobs):
            # With no word of a checkpoint, a first job that starts late is only an excerpt.
            resumed = job.resumed_after if number or job.checkpoint or job.resumed else 0
            kept = [*(earlier for earlier in kept if earlier[0] < resumed), (resumed, job)]
        return kept

    @cached_property
    def passes(self) -> list[Lines]:
        """The lines, cut wherever the iterations go back."""
        lines = Lines.joined([job.lines for job in self.jobs])
        going_back = np.flatnonzero(np.diff(lines.iteration) <= 0) + 1
        cuts = [0, *going_back.tolist(), len(lines.iteration)]
        return [lines.select(slice(*ends)) for ends in pairwise(cuts) if ends[0] < ends[1]]

    @cached_property
    def curve(self) -> Lines:
        """One line an iteration, ascending: the last that was logged."""
        lines = Lines.joined(self.passes)
        if len(self.passes) <= 1:
            return lines
        order = np.argsort(lines.iteration, kind="stable")
        return lines.select(order[np.diff(lines.iteration[order], append=-1) != 0])
