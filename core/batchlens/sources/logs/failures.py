"""The lines in which a rank of Megatron Core reports a bad loss or gradient."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from batchlens.sources.logs import dialects
from batchlens.sources.logs.logged_job import Failure, LoggedJob

_KINDS = {
    b"found NaN in local": "nan",
    b"found Inf in local": "inf",
    b"Spiky loss": "spiky-loss",
    b"found unexpected large grads": "large-grads",
}
_FATAL = ("nan", "inf")
_VERDICT = b"First rerun"
PHRASES = (*_KINDS, _VERDICT)

_RANK, _ITERATION = rb"(?P<rank>\d{1,9})", rb"#?(?P<iteration>\d{1,15})"
_MESSAGE = rb"(?P<message>" + b"|".join(_KINDS) + rb")"
_QUOTED = rb" \(message='" + _MESSAGE
_ON_NODE = rb"Rank " + _RANK + rb", node \S{1,255}, device \w{1,9}"
_RESULT = rb"Unexpected result .{1,80}?"
_ASSERTED = re.compile(rb"Rank " + _RANK + rb": " + _MESSAGE)
_NOT_RERUN = re.compile(_ON_NODE + rb", iteration " + _ITERATION + rb": " + _RESULT + _QUOTED)
_RERUN_BEFORE_0_14 = re.compile(
    rb"invokation #\d{1,9} at iteration " + _ITERATION + _QUOTED  # So spelled.
)
_RERUN = re.compile(
    rb" on rank " + _RANK + rb" at iteration " + _ITERATION + rb" invocation #\d{1,9}" + _QUOTED
)
FORMS = (_ASSERTED, _NOT_RERUN, _RERUN_BEFORE_0_14, _RERUN)
_RERUN_VERDICT = re.compile(_ON_NODE + rb"(?:, iteration #?\d{1,15})?: " + _VERDICT)
_TORCH_PREFIX = re.compile(rb"\[rank" + _RANK + rb"\]:")
_FIRST_IN_0_17 = "use_mup"
_FIRST_IN_BRIDGE_0_4 = "validation."
_MICROSECONDS = re.compile(r":\d\d\.\d{6}\] $")  # Before an iteration line, from 0.16.


class Report(NamedTuple):
    """A failure as it was printed."""

    iteration: int | None
    rank: int | None
    kind: str
    after: int | None
    """The job's last iteration line before it."""
    is_rerun: bool = False
    """Whether the trainer ran the step again. It never does so in an evaluation."""
    is_of_loss: bool = False
    """An evaluation has a loss, but no gradients."""

    @property
    def fatal(self) -> bool:
        return self.kind in _FATAL

    def placed_after(self, last: int | None) -> "Report":
        """A file without iteration lines cannot show that a fatal failure follows the last one."""
        is_later = self.iteration is None or self.iteration > (last or 0)
        if self.fatal and self.after is None and is_later:
            return self._replace(after=last)
        return self


def report_in(line: bytes, after: int | None, previous: Report | None) -> Report | None:
    for form in FORMS:
        match = form.search(line)
        if match:
            prefix = _TORCH_PREFIX.search(line)
            fields = (prefix.groupdict() if prefix else {}) | match.groupdict()
            iteration = int(fields["iteration"]) if "iteration" in fields else None
            rank = int(fields["rank"]) if "rank" in fields else None
            is_rerun = form in (_RERUN_BEFORE_0_14, _RERUN)
            is_of_loss = b"forward loss" in line
            return Report(iteration, rank, _KINDS[match["message"]], after, is_rerun, is_of_loss)
    # The verdict of a rerun is on the same failure, and names the rank that it may have lacked.
    verdict = _RERUN_VERDICT.search(line)
    if verdict and previous and previous.rank is None:
        return previous._replace(rank=int(verdict["rank"]))
    return None


def failures_of(job: LoggedJob, reports: Iterable[Report]) -> list[Failure]:
    """Return each distinct failure once, at its iteration as the iteration lines count it."""
    interval = _log_interval(job)
    failures = dict.fromkeys(_failure(report, job, interval) for report in reports)
    ranked = {failure._replace(rank=None) for failure in failures if failure.rank is not None}
    return [failure for failure in failures if failure not in ranked]


def saved_for_rerun(job: LoggedJob, reports: Iterable[Report]) -> set[int]:
    """A rerun that fails again saves the iteration before, for the next job to try once more."""
    reruns = failures_of(job, [report for report in reports if report.is_rerun])
    return job.saved & {failure.iteration - 1 for failure in reruns if failure.iteration}


def _log_interval(job: LoggedJob) -> int | None:
    between_lines = int(np.diff(job.lines.iteration[-3:]).max(initial=0))
    return job.count("log_interval") or between_lines or None


def _failure(report: Report, job: LoggedJob, interval: int | None) -> Failure:
    iteration = _iteration(report, job, interval)
    failure = Failure(iteration, report.rank, report.kind, report.fatal)
    if not (report.fatal and report.is_of_loss) or report.is_rerun:
        return failure
    if report.iteration is None:
        if not (report.after and _owes_evaluation(job, report.after)):
            return failure
        iteration = report.after
    elif not (iteration and _is_past_training(job, iteration, report.after)):
        return failure
    has_closed = iteration == job.train_iters and iteration in job.validation
    has_test_set = job.requests.get("test", 0) > 0
    stream = "test" if has_closed and has_test_set else "valid"
    return failure._replace(iteration=iteration, stream=stream)


def _owes_evaluation(job: LoggedJob, iteration: int) -> bool:
    """Return whether an evaluation was due after this iteration, and printed no result."""
    every = job.count("eval_interval", "validation.eval_interval", "train.eval_interval")
    if not every or iteration % every or iteration in job.validation:
        return False
    # The settings alone do not show that there is a valid split, but an earlier result does.
    return bool(job.validation) or (iteration - every <= job.resumed_after and _has_valid_set(job))


def _has_valid_set(job: LoggedJob) -> bool:
    shares = re.findall(r"[\d.]+", job.arguments.get("split", ""))
    has_share = len(shares) > 1 and shares[1].strip("0.") != ""
    has_paths = job.arguments.get("valid_data_path", "None") != "None"
    return bool(job.count("eval_iters")) and (has_share or has_paths)


def _is_past_training(job: LoggedJob, iteration: int, after: int | None) -> bool:
    """Return whether the iteration's own step had ended when its failure was raised."""
    if iteration == after:  # A step that fails prints no line.
        return True
    # With reruns on, a step's failure is never raised at once.
    reruns = job.arguments.get("rerun_mode") or job.arguments.get("rerun_state_machine.rerun_mode")
    return "validate_results" in (reruns or "") and _owes_evaluation(job, iteration)


def _iteration(report: Report, job: LoggedJob, interval: int | None) -> int | None:
    after = job.checkpoint if report.after is None else report.after
    if report.iteration is None:
        if after is None and job.arguments and not job.resumed:
            after = 0
        if after is not None and interval == 1:
            return after + 1
        return None
    return report.iteration - _counts_one_too_high(report.iteration, after, job, interval)


def _counts_one_too_high(
    printed: int, after: int | None, job: LoggedJob, interval: int | None
) -> bool:
    """Megatron Core does so from 0.17, on which Bridge is built from 0.4."""
    if dialects.writer_of(job) == dialects.BRIDGE and dialects.has_bridge_config(job):
        return any(name.startswith(_FIRST_IN_BRIDGE_0_4) for name in job.arguments)
    if job.states_version or _FIRST_IN_0_17 in job.arguments:
        return True
    if job.arguments_whole or (after is not None and printed <= after + 1):
        return False
    if after is not None and interval and printed == after + interval + 1:
        return True
    return bool(_MICROSECONDS.search(job.first_prefix))


def is_verdict(line: bytes) -> bool:
    return _VERDICT in line
