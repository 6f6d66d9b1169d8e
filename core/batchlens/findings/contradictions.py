"""Where a run's own records say otherwise than its settings, or than each other."""

from pathlib import Path
from typing import NamedTuple

from batchlens.common.phrases import counted, shortened
from batchlens.findings.finding import kind

_LONGEST_VALUE = 200
_FILE_MAY_BE_CUT = "Is a file missing or cut?"


def _disagreement(log: str, what: str, logged: object, ours: object) -> str:
    if logged is None:
        logged = "not set"
    return f"{log} gives {what} as {logged}, but these settings give {ours}"


# Logs.


@kind("log-mismatch")
def argument(log: str, name: str, logged: object, ours: object) -> str:
    return _disagreement(log, name, logged, ours)


@kind("log-mismatch")
def iterations(log: str, logged: int, ours: int) -> str:
    return _disagreement(log, "the run's iterations", logged, ours)


@kind("log-mismatch")
def samples_requested(log: str, stream: str, logged: int, ours: int) -> str:
    return _disagreement(log, f"the {stream} samples requested", logged, ours)


@kind("log-mismatch")
def consumed_samples(log: str, iteration: int, logged: int, ours: int) -> str:
    return _disagreement(log, f"the consumed samples after iteration {iteration}", logged, ours)


@kind("log-mismatch")
def not_skipped(log: str, iteration: int) -> str:
    return _disagreement(log, f"iteration {iteration}", "trained", "it as skipped")


@kind("log-mismatch")
def documents(log: str, corpus: str, logged: list[int], ours: int) -> str:
    return _disagreement(log, f"the documents of {corpus}", " or ".join(map(str, logged[:3])), ours)


@kind("log-mismatch")
def train_documents(log: str, corpus: str, logged: range, ours: range) -> str:
    return _disagreement(
        log,
        f"the train documents of {corpus}",
        f"{logged.start} to {logged.stop}",
        f"{ours.start} to {ours.stop}",
    )


@kind("log-mismatch")
def train_data(
    log: str, corpus: str, logged: tuple[int, int | None], ours: tuple[int, int | None]
) -> str:
    """Each pair is of samples and epochs."""
    samples, epochs = logged
    theirs = counted(samples, "sample")
    if epochs:
        theirs += f" in {counted(epochs, 'epoch')}"
    return _disagreement(log, f"the train data of {corpus}", theirs, f"{ours[0]} in {ours[1]}")


@kind("log-mismatch")
def last_epoch_threshold(log: str, logged: float, ours: float) -> str:
    advice = "for 80%, give --trainer megatron-legacy --trainer-version 2.5"
    what = "the threshold for shuffling the last epoch apart"
    return _disagreement(log, what, f"{logged:.0%}", f"{ours:.0%} ({advice})")


@kind("log-mismatch")
def new_epoch(log: str, iteration: int) -> str:
    return (
        f"{log} begins a new epoch at iteration {iteration}, but with these settings the train "
        "stream has not run out. From there on, the run read other windows"
    )


# Checkpoints.


@kind("checkpoint-mismatch")
def saved_after_the_end(checkpoint: str, iteration: int, last: int) -> str:
    return (
        f"{checkpoint} was saved after iteration {iteration:,}, but these settings end the run at "
        f"{last:,}. Check the run's length"
    )


@kind("checkpoint-mismatch")
def saved_samples(
    checkpoint: str, iteration: int, saved: int, ours: int, start: tuple[int, int] | None
) -> str:
    """`start` is the iteration and the count from which the view follows the checkpoint."""
    if not start:
        advice = (
            "So the run had other batch sizes or another start, and these windows are wrong. "
            "Check the batch flags, and name the logs or event files of all its jobs"
        )
    elif start[0]:
        advice = (
            f"So an earlier job had other batch sizes. From iteration {start[0] + 1:,} on this "
            "view follows the checkpoint's count. Earlier windows may be wrong: for those, name "
            "the logs or event files of all the run's jobs"
        )
    else:
        advice = (
            "So the job began with another checkpoint's count, and this view starts there. To "
            f"confirm that, give --consumed-train-samples {start[1]}"
        )
    return (
        f"{checkpoint} gives the consumed samples after iteration {iteration} as {saved}, but "
        f"these settings give {ours}. {advice}"
    )


# Two records.


class Difference(NamedTuple):
    name: str
    one: tuple[str, str]
    other: tuple[str, str]
    """Each is a source and its value."""


@kind("log-mismatch")
def event_file(difference: Difference) -> str:
    return _both_values(difference)


def _both_values(difference: Difference) -> str:
    name, (source, value), (other_source, other_value) = difference
    return (
        f"{source} gives {name} as {shortened(value, _LONGEST_VALUE)}, but {other_source} gives "
        f"{shortened(other_value, _LONGEST_VALUE)}"
    )


def _two_runs(difference: Difference) -> str:
    return (
        f"{_both_values(difference)}. They are from different runs, or a restart changed it: name "
        "only sources of one run, with the logs of all its jobs"
    )


between_logs = kind("log-mismatch")(_two_runs)
with_checkpoint = kind("checkpoint-mismatch")(_two_runs)


@kind("log-mismatch")
def printed_config(printed: str, config: str, setting: str) -> str:
    return f"{printed} and {config} differ in {setting}. Name only sources of one run"


# Trainers whose batches follow from the sizes of their files.


@kind("checkpoint-mismatch")
def overridden(record: str, flag: str) -> str:
    return f"{record} gives another {flag} than these settings, so this is not that run's order"


@kind("log-mismatch")
def iterations_of_epochs(log: str, logged: int, ours: int) -> str:
    what = _disagreement(log, "the run's iterations", f"{logged:,}", f"{ours:,}")
    return f"{what}. {_FILE_MAY_BE_CUT}"


@kind("log-mismatch")
def epoch(log: str, iteration: int, logged: int, ours: int) -> str:
    return (
        f"{log} has iteration {iteration:,} in epoch {logged:,}, but these settings give {ours}. "
        f"{_FILE_MAY_BE_CUT}"
    )


@kind("checkpoint-mismatch")
def first_entry(resumed_after: int, logged: int, ours: int) -> str:
    return (
        f"the log says that the job after iteration {resumed_after:,} began at entry {logged:,} "
        f"of the epoch, but these settings give {ours:,}"
    )


@kind("checkpoint-mismatch")
def saved_entry(
    checkpoint: str,
    saved: tuple[int, int],
    since: str,
    ours: tuple[int, int],
    ends_at: int | None,
    doubts_sizes: bool,
) -> str:
    """Each pair is of an entry and its epoch. `ends_at` is given if the run ends too early."""
    outcome = f"give entry {ours[0]:,} of epoch {ours[1]:,}"
    if ends_at is not None:
        outcome = f"end the run at iteration {ends_at:,}"
    what = (
        f"{checkpoint} was saved at entry {saved[0]:,} of epoch {saved[1]:,}, but from {since} "
        f"these settings {outcome}. A job in between had other settings"
    )
    if doubts_sizes:
        return f"{what}, or a file is missing or cut"
    return what


@kind("checkpoint-mismatch")
def ran_past_the_end(reached: int, last: int) -> str:
    return (
        f"the run got to iteration {reached:,}, but these settings end it at {last:,}. Check that "
        "no file is missing or cut"
    )


@kind("order-mismatch")
def stored_order(path: Path, entry: int) -> str:
    return f"{path} differs at entry {entry:,} from the order of these settings"


@kind("order-mismatch")
def logged_indices(path: Path, iteration: int) -> str:
    return f"{path} lists other windows for iteration {iteration:,} than these settings give"
