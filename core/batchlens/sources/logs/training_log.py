"""A training log, once read: its jobs, each with arguments, iteration lines and stated figures."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from batchlens.common.arrays import Array, Ints

CUT_VALUE = "?"  # In place of an argument whose number was cut.
SET_WHILE_RUNNING = {
    *("iteration", "curr_iteration", "do_train", "do_valid", "do_test", "model_type"),
    *("num_floating_point_operations_so_far", "parameters_in_billions_no_embedding"),
    *("padded_vocab_size", "actual_seq_length", "consumed_train_tokens", "gigaflos_no_embeds"),
    *("deepspeed_config_dict", "curriculum_seqlen", "attn_mask", "teacher_forward"),
    *("teacher_model", "tensorboard_writer", "tokenizer"),
}
"""Event files and checkpoints hold these among the arguments, though no flag gave them."""


class Lines(NamedTuple):
    """The figures of some iteration lines."""

    iteration: Ints
    consumed: Ints
    """−1 where the line has none."""
    loss: Array
    """NaN where the line has none; infinite where the loss itself was NaN or infinite."""
    gradient: Array
    learning_rate: Array
    """NaN where the line has none."""

    def select(self, places: Array | slice) -> "Lines":
        return Lines(*(column[places] for column in self))

    def until(self, last: float) -> "Lines":
        kept = self.iteration <= last
        return self if kept.all() else self.select(kept)

    @staticmethod
    def joined(several: list["Lines"]) -> "Lines":
        if len(several) == 1:
            return several[0]
        counts, measures = np.empty(0, np.int64), np.empty(0, np.float32)
        empty = Lines(counts, counts, measures, measures, measures)
        return Lines(*map(np.concatenate, zip(empty, *several, strict=True)))


class Evaluations(NamedTuple):
    """Validation losses, ascending by iteration."""

    iteration: Ints
    loss: Array
    """Infinite where it was NaN or infinite."""


class Failure(NamedTuple):
    """A bad loss or gradient that a rank reported."""

    iteration: int | None
    """As the iteration lines count it."""
    rank: int | None
    """The global rank."""
    kind: str
    """`nan`, `inf`, `spiky-loss` or `large-grads`."""
    fatal: bool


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
    is_event_file: bool = False
    """Then each loss is one iteration's own, and not the mean since the line before."""
    began_after: int | None = None
    """The iteration, where an event file tells."""
    valid_consumed_before: int | None = None
    """The count in the checkpoint that it loaded, which only an event file tells."""
    lines: Lines = field(default_factory=lambda: Lines.joined([]))
    first_line: str = ""
    """Its first iteration line, from the word `iteration`."""
    first_prefix: str = ""
    """What stands before that word."""
    prints_loss: bool = False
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
    dataset_kind: str = ""
    """What it says it builds datasets for, such as `GPT` or `BERT`."""
    cpu: str | None = None
    """`x86` or `arm`, if it compiled the dataset helpers."""
    python: str | None = None
    states_version: bool = False
    signs: set[str] = field(default_factory=set)
    """Those of `SPLIT_MATRIX`, `BUILDS_BLEND`, `BLEND_SIZE` and `CLOSING_ON_SET` seen."""
    cut_in_evaluation: bool = False
    """Whether its time ran out inside an evaluation."""
    saved: set[int] = field(default_factory=set)
    validation: dict[int, float] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    final_failure: Failure | None = None

    @property
    def resumed_after(self) -> int:
        if self.began_after is not None:
            return self.began_after
        if not len(self.lines.iteration):
            return self.checkpoint or 0
        first = int(self.lines.iteration[0])
        if self.checkpoint is not None and self.checkpoint < first:
            return self.checkpoint
        printed = self.arguments.get("log_interval", "")
        steps = np.diff(self.lines.iteration[:3])
        interval = max(1, int(printed) if printed.isdecimal() else int(steps.max(initial=1)))
        return max(0, first - 1) // interval * interval


class Follower(Protocol):
    """Goes on reading the files of a log from where it stopped."""

    def read(self) -> "TrainingLog": ...

    def poll(self) -> "TrainingLog | None": ...


@dataclass
class TrainingLog:
    jobs: list[LoggedJob]
    """In the order that they ran. Never empty."""
    complete: bool = True
    """False if only the beginning was read."""
    failures: list[Failure] = field(default_factory=list)
    """Of every job, even one that was rolled back or printed no iteration line."""
    final_failure: Failure | None = None
    """The fatal failure that ends the last job."""
    follower: Follower | None = field(default=None, repr=False, compare=False)

    @property
    def logged_until(self) -> int | None:
        """The iteration of the last line, which after a rollback need not be the highest."""
        iterations = self.jobs[-1].lines.iteration
        return int(iterations[-1]) if len(iterations) else None

    @property
    def job_count(self) -> int:
        """This grows whenever any of the files shows a new job."""
        return len(self.jobs)

    @property
    def is_of_event_files(self) -> bool:
        return self.jobs[0].is_event_file

    @property
    def has_curves_only(self) -> bool:
        """Whether these are event files with no arguments, which say nothing of any setting."""
        return self.is_of_event_files and not any(job.arguments for job in self.jobs)

    def has_own_loss(self, iteration: int) -> bool:
        """Return whether the curve's loss there is of that iteration alone, and is no mean."""
        if not self.is_of_event_files:
            return False
        place = np.searchsorted(self.curve.iteration, iteration)
        return iteration in self.curve.iteration[place : place + 1]

    @cached_property
    def checkpoints(self) -> list[int]:
        """The iterations at which one was saved and not rolled back, ascending."""
        return sorted({at for job, end in self.surviving_until for at in job.saved if at <= end})

    @cached_property
    def validation(self) -> Evaluations:
        """The validation losses that no rollback undid."""
        losses = {
            at: loss
            for job, end in self.surviving_until
            for at, loss in job.validation.items()
            if at <= end and not math.isnan(loss)
        }
        iterations = sorted(losses)
        return Evaluations(
            np.array(iterations, np.int64), np.array([losses[at] for at in iterations], np.float64)
        )

    @property
    def surviving_until(self) -> list[tuple[LoggedJob, float]]:
        ends = [*(resumed for resumed, _ in self.surviving[1:]), math.inf]
        return [(job, end) for (_, job), end in zip(self.surviving, ends, strict=True)]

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
