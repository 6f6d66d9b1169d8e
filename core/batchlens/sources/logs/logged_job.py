"""What one job wrote: its arguments, its iteration lines and the figures that it stated."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from batchlens.config.config import SettingValue
from batchlens.sources.logs.lines import Lines

CUT_VALUE = "?"  # In place of an argument whose number was cut.
OF_THE_NODE = {"rank", "local_rank", "dataset.tokenizer"}
"""Arguments that differ between the processes of one job."""
SET_WHILE_RUNNING = {
    *("iteration", "curr_iteration", "do_train", "do_valid", "do_test", "model_type"),
    *("num_floating_point_operations_so_far", "parameters_in_billions_no_embedding"),
    *("padded_vocab_size", "actual_seq_length", "consumed_train_tokens", "gigaflos_no_embeds"),
    *("deepspeed_config_dict", "curriculum_seqlen", "attn_mask", "teacher_forward"),
    *("teacher_model", "tensorboard_writer", "tokenizer"),
}
"""Event files and checkpoints hold these among the arguments, though no flag gave them."""


class Failure(NamedTuple):
    """A bad loss or gradient that a rank reported."""

    iteration: int | None
    """As the iteration lines count it."""
    rank: int | None
    """The global rank."""
    kind: str
    """`nan`, `inf`, `spiky-loss` or `large-grads`."""
    fatal: bool
    job: int = 1
    stream: str = "train"
    """`valid` or `test` if it came in the evaluation after that iteration."""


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


@dataclass(eq=False)
class LoggedJob:
    """One start of the trainer or, until the files are put together, one file's part of it."""

    path: Path
    arguments: dict[str, str] = field(default_factory=dict)
    """As printed. A job that printed none has those of the job before it."""
    arguments_whole: bool = False
    is_event_file: bool = False
    """Then each loss is one iteration's own, and not the mean since the line before."""
    losses_are_own: bool = False
    """The same, for a log."""
    settings: tuple[dict[str, SettingValue], object] | None = None
    """From a trainer's own reader: the job's settings, and what it keeps for `Config.recorded`."""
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
    """As `YYYY-MM-DD hh:mm:ss`, if it printed a time before or on its first iteration line."""
    last_line_at: str = ""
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
    new_epoch_at: int | None = None
    """The iteration at which NeMo says that its loader began again."""
    saved: set[int] = field(default_factory=set)
    saved_for_rerun: set[int] = field(default_factory=set)
    """Those of `saved` that make the next job repeat the iteration that failed."""
    deleted: set[int] = field(default_factory=set)
    """The checkpoints that it says it deleted, whichever job saved them."""
    validation: dict[int, float] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    final_failure: Failure | None = None

    event_file: "LoggedJob | None" = None
    """What the same job wrote for TensorBoard."""
    number: int = 1
    """Jobs count from 1, in the order that they started."""
    parent: "LoggedJob | None" = field(default=None, repr=False)
    """The job that saved the checkpoint that it loaded."""

    @property
    def log_interval(self) -> int:
        printed = self.arguments.get("log_interval", "")
        if printed.isdecimal():
            return max(1, int(printed))
        return int(np.diff(self.lines.iteration[:3]).max(initial=1))

    def count(self, *names: str) -> int | None:
        """Return the first of these arguments that is a whole number."""
        for name in names:
            printed = self.arguments.get(name, "")
            if printed.isdecimal():
                return int(printed)
        return None

    @property
    def resumed_after(self) -> int:
        if self.began_after is not None:
            return self.began_after
        first = self.lines.first
        if first is None:
            return self.checkpoint or 0
        if self.checkpoint is not None and self.checkpoint < first:
            return self.checkpoint
        return max(0, first - 1) // self.log_interval * self.log_interval

    @cached_property
    def curve(self) -> Lines:
        """One line an iteration, ascending, with the event file's figures where it has any."""
        if self.event_file:
            return self.lines.ascending().overlaid(self.event_file.curve)
        return self.lines.ascending()

    @cached_property
    def reached(self) -> int:
        """The last iteration that it is known to have run."""
        failed = [failure.iteration or 0 for failure in self.failures]
        written = self.event_file.reached if self.event_file else 0
        return max(self.resumed_after, self.lines.last or 0, written, *self.saved, *failed)

    @property
    def may_have_reached(self) -> int:
        """A job that is killed has run on since its last line."""
        return self.reached + self.log_interval - 1

    @property
    def has_trained(self) -> bool:
        if self.event_file and self.event_file.has_trained:
            return True
        return bool(len(self.lines.iteration) or self.saved or self.failures)

    @property
    def changed_arguments(self) -> dict[str, tuple[str, str]]:
        """By name, its parent's value and its own."""
        if not self.parent:
            return {}
        return changes_between(self.parent.arguments, self.arguments)

    def has_own_loss(self, iteration: int) -> bool:
        """Return whether its loss there is of that iteration alone, and is no mean."""
        written = self if self.is_event_file or self.losses_are_own else self.event_file
        if not written:
            return False
        place = np.searchsorted(written.curve.iteration, iteration)
        return iteration in written.curve.iteration[place : place + 1]

    def folder(self, argument: str) -> str | None:
        """Return the folder that an argument such as `save` names."""
        printed = self.arguments.get(argument) or self.arguments.get(f"checkpoint.{argument}")
        if printed in (None, "None"):
            return None
        return os.path.normpath(str(printed).strip("'"))


def changes_between(before: dict[str, str], after: dict[str, str]) -> dict[str, tuple[str, str]]:
    """Return, by name, the old and the new value of the arguments that were printed both times."""
    changed = {}
    for name, new in after.items():
        old = before.get(name, new)
        if old != new and name not in OF_THE_NODE and CUT_VALUE not in (old, new):
            changed[name] = old, new
    return changed
