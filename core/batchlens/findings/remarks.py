"""What may surprise a user, such as a setting that does not do what its name suggests."""

from collections.abc import Mapping, Sequence

from batchlens.common.phrases import capitalised, listed
from batchlens.findings.cautions import swapped
from batchlens.findings.codes import REMARK
from batchlens.findings.finding import kind

# Settings.


@kind(REMARK)
def ignored_ramp_up(version: str) -> str:
    return (
        f"Release {version} accepts --rampup-batch-size and ignores it: the batch is full from "
        "the start."
    )


@kind(REMARK)
def thrown_away(flag: str, counts_from: object, iterations: Sequence[int]) -> str:
    return (
        f"{flag} counts from {counts_from}, so it throws away the batch of iteration "
        f"{listed(iterations)}. No other batch moves."
    )


@kind(REMARK)
def dropped_micro_steps(flag: str) -> str:
    return (
        f"{flag} skips no iteration: it drops one micro-step of data for each one listed, and the "
        "log's consumed samples leave those out."
    )


@kind(REMARK)
def evaluation_fails(flag: str, without: str) -> str:
    return f"{flag} fails at the first evaluation without {without}."


@kind(REMARK)
def data_path_wins(flags: str) -> str:
    return f"--data-path wins: the trainer ignores {flags}."


@kind(REMARK)
def ignored(flag: str) -> str:
    return f"{flag} is accepted and ignored."


@kind(REMARK)
def saved_and_ignored(name: str) -> str:
    return f"Bridge saves {name}, and ignores it."


@kind(REMARK)
def no_effect(flag: str, trainer: str) -> str:
    return f"{flag} has no effect in {trainer}."


@kind(REMARK)
def replayed_epochs() -> str:
    return (
        "train_epochs replays the first epoch in the same order, and blends corpora with equal "
        "weights."
    )


@kind(REMARK)
def splits_read_training_data(pack_impl: str) -> str:
    return (
        f"With {pack_impl}, the valid and test splits read the start of the corpus, which is "
        "training data."
    )


@kind(REMARK)
def other_blend_sizes(origin: str, core_version: str, nemo_version: str) -> str:
    return (
        f"{origin} shows the blend sizes of Megatron Core {core_version}, and NeMo {nemo_version} "
        "has others. Check --trainer-version."
    )


# The run.


@kind(REMARK)
def maps_alone() -> str:
    return (
        "Maps alone do not tell whether this corpus was one of a blend. If it was, these sample "
        "ids are the corpus's own: open the log or the script for the run's."
    )


@kind(REMARK)
def early_end(why: str) -> str:
    return f"{capitalised(why)}."


@kind(REMARK)
def new_order(iteration: int, changed: str) -> str:
    return f"A restart at iteration {iteration:,} changed {changed}: this is the new order."


@kind(REMARK)
def new_corpora(iteration: int, replaced: Mapping[str, str]) -> str:
    return swapped(iteration, replaced)
