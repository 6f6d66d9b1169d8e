"""What is wrong with a run's settings, given its corpora."""

from collections.abc import Sequence
from pathlib import Path

from batchlens.common.phrases import capitalised, listed
from batchlens.findings.finding import kind


@kind("blend-overrun")
def blend_overrun(stream: str, overrun: str, iteration: int | None, at_start: bool) -> str:
    when = f"the run crashes at iteration {iteration}"
    if at_start:
        when = "the trainer sees this before it starts"
    if at_start and iteration:
        when += f", and would reach it at iteration {iteration}"
    return f"In the {stream} stream, {overrun}: {when}"


@kind("trainer-stops")
def early_end(why: str) -> str:
    return capitalised(why)


@kind("many-epochs")
def many_epochs(corpus: Path, epochs: float) -> str:
    return f"{corpus} is read for {epochs:.1f} epochs"


@kind("duplicate-corpus")
def listed_twice(corpus: Path, count: int, stream: str, aliases: Sequence[Path]) -> str:
    what = f"{corpus} is listed {count} times in the {stream} stream"
    if aliases:
        return f"{what}, also as {listed(aliases, 3)}"
    return what


@kind("train-valid-overlap")
def not_held_out(documents: range, stream: str, corpus: Path) -> str:
    which = f"documents {documents[0]:,} to {documents[-1]:,}"
    return f"{corpus}: {which} are in both train and {stream}"


@kind("window-length")
def stored_window_length(corpus: Path, length: int, seq_length: int) -> str:
    return f"{corpus} holds windows of {length} tokens, not --seq-length {seq_length} + 1"


@kind("stale-index-map")
def stale_maps_in_use(why: str) -> str:
    return (
        f"{why}. The trainer loads stale maps unchecked, and so does this view. To ignore them, "
        "give --recompute"
    )
