"""What a job prints between its iteration lines: evaluations, saves and failures."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from batchlens.common.arrays import Ints
from batchlens.sources.logs import failures
from batchlens.sources.logs.logged_job import LoggedJob
from batchlens.sources.logs.printed_numbers import measure
from batchlens.sources.logs.setup import python_in
from batchlens.trainers.base import CLOSING_ON_SET

_SAVING = b"saving checkpoint at iteration"
_SAVED = re.compile(
    rb"successfully saved (local )?checkpoint (?:at|from) iteration +(?P<at>\d{1,15})(?(1)\s| to )"
)
_SAVED_BY_NEMO = re.compile(rb"Global Checkpoint Save : Rank: \d+ : Iteration: (?P<at>\d{1,15}) ")
_DELETED = re.compile(rb"successfully deleted checkpoint from iteration +(\d{1,15}) ")
_DEEPSPEED_SAVED = re.compile(
    rb"(?:Saving|Saved|saved|Saving model checkpoint:) \S{0,4096}global_step(\d{1,15})/"
    rb"|Checkpoint global_step(\d{1,15}) is ready"
)
_EVALUATION = re.compile(
    rb"(?<!test) (?:loss|results) at (?:the end of training for val data"
    rb"|iteration +(?P<at>\d{1,15})(?: on (?:\d+-sample draw from )?validation set)?)"
    rb" \| [^|\n]{0,80}value: +(?P<loss>\S{1,24}) \|"
)
_ON_SET = re.compile(rb"loss at iteration +\d+ on validation set")
_OUT_OF_TIME = b"Exiting during evaluation, timelimit reached"
_NEMO_EVALUATES = b"Validation: iteration"
_PYTHON = b"/python3."
_PHRASES = (
    *(_SAVING, b"successfully saved", b"global_step", b" value: ", _OUT_OF_TIME, _PYTHON),
    *(b"Global Checkpoint Save", _NEMO_EVALUATES, b"successfully deleted"),
    *failures.PHRASES,
)


def telling_phrases(text: bytes) -> list[bytes]:
    """Return the phrases in the text that mark a line as worth reading."""
    return [phrase for phrase in _PHRASES if text.rfind(phrase) >= 0]


@dataclass
class Events:
    saved: set[int] = field(default_factory=set)
    saved_by_deepspeed: set[int] = field(default_factory=set)
    deleted: set[int] = field(default_factory=set)
    announces_saves: bool = False
    validation: dict[int, float] = field(default_factory=dict)
    evaluated_after: set[int] = field(default_factory=set)
    """The iterations after which NeMo began an evaluation."""
    closing_loss: float | None = None
    closing_on_set: bool = False
    cut_in_evaluation: bool = False
    new_epoch_at: int | None = None
    python: str | None = None
    reports: dict[failures.Report, None] = field(default_factory=dict)
    """In order, and each once."""
    last_printed: failures.Report | None = None

    def copy(self) -> "Events":
        containers: dict[str, Any] = {
            name: value.copy()
            for name, value in vars(self).items()
            if isinstance(value, set | dict)
        }
        return replace(self, **containers)

    def joined(self, other: "Events") -> "Events":
        """Return what two files hold of one job."""
        return Events(
            saved=self.saved | other.saved,
            saved_by_deepspeed=self.saved_by_deepspeed | other.saved_by_deepspeed,
            deleted=self.deleted | other.deleted,
            announces_saves=self.announces_saves or other.announces_saves,
            validation=other.validation | self.validation,
            closing_loss=other.closing_loss if self.closing_loss is None else self.closing_loss,
            closing_on_set=self.closing_on_set or other.closing_on_set,
            cut_in_evaluation=self.cut_in_evaluation or other.cut_in_evaluation,
            new_epoch_at=self.new_epoch_at or other.new_epoch_at,
            python=self.python or other.python,
            reports=self.reports | other.reports,
        )

    def cut(self, last: int) -> tuple["Events", "Events"]:
        """Return the events up to an iteration, and the rest."""
        early = Events(python=self.python)
        late = self.copy()
        for iteration in self.validation:
            if iteration <= last:
                early.validation[iteration] = late.validation.pop(iteration)
        for report in self.reports:
            if (report.after or 0) <= last:
                early.reports[report] = late.reports.pop(report)
        early.saved = {iteration for iteration in self.saved if iteration <= last}
        late.saved -= early.saved
        return early, late

    def read(self, text: bytes, phrases: list[bytes], after: int | None) -> None:
        """Take in text that follows the line of iteration `after`."""
        lines: dict[int, bytes] = {}
        for phrase in phrases:
            place = text.find(phrase)
            while place >= 0:
                start = text.rfind(b"\n", 0, place) + 1
                end = text.find(b"\n", place) + 1 or len(text)
                lines[start] = text[start:end]
                place = text.find(phrase, end)
        for start in sorted(lines):
            self._read_line(lines[start], after)

    def read_carried(self, iterations: Ints, losses: Sequence[bytes]) -> None:
        """NeMo prints an evaluation's loss only on the iteration lines that follow it."""
        if not losses:
            return
        for iteration, loss in zip(iterations.tolist(), losses, strict=True):
            if loss and iteration - 1 in self.evaluated_after:
                self.validation.setdefault(iteration - 1, measure(loss))

    def _read_line(self, line: bytes, after: int | None) -> None:
        self.announces_saves |= _SAVING in line
        for pattern in (_SAVED, _SAVED_BY_NEMO):
            self.saved.update(int(saved["at"]) for saved in pattern.finditer(line))
        self.deleted.update(map(int, _DELETED.findall(line)))
        saved = _DEEPSPEED_SAVED.search(line)
        if saved:
            self.saved_by_deepspeed.add(int(saved[1] or saved[2]))
        # Of several validation sets, or of two evaluations after one iteration, the first counts.
        evaluation = _EVALUATION.search(line)
        if evaluation:
            if evaluation["at"]:
                self.validation.setdefault(int(evaluation["at"]), measure(evaluation["loss"]))
            elif self.closing_loss is None:
                self.closing_loss = measure(evaluation["loss"])
        if after and _NEMO_EVALUATES in line:
            self.evaluated_after.add(after)
        self.closing_on_set |= bool(_ON_SET.search(line))
        self.cut_in_evaluation |= _OUT_OF_TIME in line
        if not self.python and _PYTHON in line:
            self.python = python_in(line.decode(errors="replace"))
        report = failures.report_in(line, after, self.last_printed)
        if report:
            self.reports[report] = None
            if not failures.is_verdict(line):
                self.last_printed = report

    def add_to(self, job: LoggedJob) -> None:
        # Where the trainer tells of its saves, only it knows that one is whole.
        job.saved = self.saved | (set() if self.announces_saves else self.saved_by_deepspeed)
        job.deleted = set(self.deleted)
        job.validation = dict(self.validation)
        if self.closing_loss is not None and job.train_iters:
            job.validation.setdefault(job.train_iters, self.closing_loss)
        job.signs = job.signs | ({CLOSING_ON_SET} if self.closing_on_set else set())
        job.cut_in_evaluation = self.cut_in_evaluation
        job.new_epoch_at = self.new_epoch_at
        job.python = job.python or self.python
        last = job.lines.last
        reports = [report.placed_after(last) for report in self.reports]
        job.failures = failures.failures_of(job, reports)
        ending = [report for report in reports if report.fatal and report.after == last]
        job.final_failure = next(iter(failures.failures_of(job, ending)), None)
        job.saved_for_rerun = failures.saved_for_rerun(job, reports)
