"""What a user should know before trusting a view, although nothing contradicts it."""

from collections.abc import Iterator

from batchlens.common.phrases import listed
from batchlens.config.missing import known
from batchlens.config.settings import CONSUMED_TRAIN_SAMPLES, DATA_PATH, SKIP
from batchlens.corpus.paths import short_name
from batchlens.run.history import OrderChange
from batchlens.run.job import Job
from batchlens.run.replacements import replaced_corpora
from batchlens.run.run import Run
from batchlens.run.segment import Segment
from batchlens.text.padding import may_replace_pad


def cautions_about(segment: Segment) -> Iterator[str]:
    run = segment.run
    for source in run.inputs.readings:
        yield from source.cautions
    yield from _checkpoint(run)
    yield from _restarts(segment)
    if may_replace_pad(run.config, run.plan.tokenizers) and run.text.pad_warning:
        yield run.text.pad_warning
    if run.plan.index_maps and run.plan.index_maps.siblings:
        siblings = run.plan.index_maps.siblings
        yield (
            f"These maps may be one part of a blend with {listed(map(short_name, siblings), 3)}. "
            "If so, this shows the order of one corpus. For the run's order, open its log or script"
        )


def _checkpoint(run: Run) -> Iterator[str]:
    saved, logs, start = run.inputs.checkpoint, run.log, run.history.checkpoint_start
    if saved and not (logs and logs.has_arguments):
        yield from saved.unseen
    if saved and start and run.plan.inherits_counts:
        yield (
            f"{run.plan} keeps a checkpoint's consumed samples {run.plan.inherits_counts}. "
            f"Counting back from {saved.path.name}, this run began at sample {start.consumed:,}. "
            f"If a restart changed its batch sizes, give {CONSUMED_TRAIN_SAMPLES.flag}"
        )


def _change_of_order(before: Job, change: OrderChange) -> str:
    replaced = {}
    if change.what == DATA_PATH.flag:
        replaced = replaced_corpora(before, change.job)
    if replaced:
        swaps = [f"{new} in place of {old}" for old, new in replaced.items()]
        return (
            f"From iteration {change.iteration} on the run read {listed(swaps, 3)}, of the same "
            f"size. Iterations are shown as they were read. For sample ids on the new data, give "
            f"--job {change.job.number}"
        )
    return (
        f"From iteration {change.iteration} on the run read another order, because a "
        f"restart changed {change.what}. Iterations are shown in the order that they "
        f"read. For sample ids in the new order, give --job {change.job.number}"
    )


def _restarts(segment: Segment) -> Iterator[str]:
    history, change = segment.history, segment.next_change
    if change:
        yield _change_of_order(segment.jobs[-1], change)
    if not segment.run.log or SKIP in segment.config:
        return
    if not known(segment.stream().schedule_or_missing):
        return
    for place in segment.places[1:]:
        first = history.starts[place] + 1
        old = history.schedule(place - 1).at(first)
        new = history.schedule(place).at(first)
        if old and new and old.position != new.position:
            yield (
                f"The restart before iteration {first} moved the loader from sample "
                f"{old.position} to {new.position}, as the trainer does after skips. This view "
                "follows it"
            )
