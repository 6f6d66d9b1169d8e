"""What a user should know before trusting a view, although nothing contradicts it."""

from collections.abc import Mapping, Sequence

from batchlens.common.phrases import listed
from batchlens.findings.codes import CAUTION
from batchlens.findings.finding import kind

_ASK_FOR_LOGS = "Name the run's logs or event files too"


# Checkpoints.


@kind(CAUTION)
def not_saved_in_training(checkpoint: str) -> str:
    return (
        f"{checkpoint} was not saved in training, so its settings may be a converter's and not a "
        "run's"
    )


@kind(CAUTION)
def earlier_jobs(checkpoint: str, resumed_after: int | None) -> str:
    what = f"{checkpoint} holds only the settings of the job that saved it"
    if resumed_after:
        what += f", which resumed after iteration {resumed_after:,}"
    return (
        f"{what}. If an earlier job had other data or another seed, its windows here are wrong. "
        f"{_ASK_FOR_LOGS}"
    )


@kind(CAUTION)
def earlier_skips(checkpoint: str, flag: str) -> str:
    return (
        f"{checkpoint} cannot show the ranges of {flag} that had already been skipped, and each "
        f"of those shifts all later windows. {_ASK_FOR_LOGS}"
    )


@kind(CAUTION)
def inherited_samples(trainer: str, when: str, checkpoint: str, start: int) -> str:
    return (
        f"{trainer} keeps a checkpoint's consumed samples {when}. Counting back from "
        f"{checkpoint}, this run began at sample {start:,}. If a restart changed its batch sizes, "
        "give --consumed-train-samples"
    )


@kind(CAUTION)
def unreadable_model_description(cause: str) -> str:
    return f"{cause}. So it does not tell NeMo's release"


# Logs and event files.


@kind(CAUTION)
def cut_arguments(file: str) -> str:
    return (
        f"{file} may end inside its arguments, so some may be missing. Name the log or the script "
        "too"
    )


@kind(CAUTION)
def partial_bridge_log(log: str, has_config: bool) -> str:
    lost = "its configuration, so it cannot show skips or a ramp-up"
    if has_config:
        lost = "the dataset builder's line, so it cannot show the seed or a cyclic sampler"
    return f"{log} lacks {lost}. Those must come from a run_config.yaml, or from flags"


# Scripts.


@kind(CAUTION)
def blank_after_backslash(where: str) -> str:
    return (
        f"{where}: the blank after the backslash is overlooked here. In bash it ends the command, "
        "and the flags after it are lost"
    )


@kind(CAUTION)
def unknown_declaration(cause: str) -> str:
    return f"{cause}, so any variable that it sets is not seen"


@kind(CAUTION)
def script_not_followed(cause: str, script: str) -> str:
    return f"{cause}, so what {script} runs is not seen"


@kind(CAUTION)
def script_not_read(where: str, script: str, is_sourced: bool) -> str:
    verb = "sets" if is_sourced else "runs"
    return f"{where}: cannot read {script}, so what it {verb} is not seen"


# Restarts.


@kind(CAUTION)
def other_order(iteration: int, changed: str, job: int) -> str:
    return (
        f"From iteration {iteration} on the run read another order, because a restart changed "
        f"{changed}. Iterations are shown in the order that they read. For sample ids in the new "
        f"order, give --job {job}"
    )


def swapped(iteration: int, replaced: Mapping[str, str]) -> str:
    swaps = [f"{new} in place of {old}" for old, new in replaced.items()]
    return f"From iteration {iteration} on the run read {listed(swaps, 3)}, of the same size."


@kind(CAUTION)
def replaced_corpora(iteration: int, replaced: Mapping[str, str], job: int) -> str:
    return (
        f"{swapped(iteration, replaced)} Iterations are shown as they were read. For sample ids "
        f"on the new data, give --job {job}"
    )


@kind(CAUTION)
def moved_loader(iteration: int, old: int, new: int) -> str:
    return (
        f"The restart before iteration {iteration} moved the loader from sample {old} to {new}, "
        "as the trainer does after skips. This view follows it"
    )


# The data.


@kind(CAUTION)
def pad_is_eod(pad_id: int) -> str:
    return (
        f"The tokenizer's pad id {pad_id} is also its EOD. This release feeds 0 in place of every "
        "EOD, and never learns to predict one. Windows are shown as stored"
    )


@kind(CAUTION)
def maps_of_a_blend(siblings: Sequence[str]) -> str:
    return (
        f"These maps may be one part of a blend with {listed(siblings, 3)}. If so, this shows the "
        "order of one corpus. For the run's order, open its log or script"
    )
