"""Finding the cautions and the remarks of a segment, which nothing contradicts."""

from collections.abc import Iterator

from batchlens.config.missing import known
from batchlens.config.settings import SKIP
from batchlens.corpus.paths import short_name
from batchlens.findings import cautions, remarks
from batchlens.findings.codes import REMARK
from batchlens.findings.finding import Finding, relayed
from batchlens.run.history import OrderChange
from batchlens.run.replacements import replaced_by
from batchlens.run.run import Run
from batchlens.run.segment import Segment
from batchlens.sources.source_config import Checkpoint
from batchlens.text.padding import may_replace_pad
from batchlens.trainers.bigscience import SKIP_RANGES


def cautions_about(segment: Segment) -> Iterator[Finding]:
    run = segment.run
    for source in run.inputs.readings:
        yield from source.cautions
    yield from _checkpoint(run)
    yield from _restarts(segment)
    if may_replace_pad(run.config, run.plan.tokenizers):
        pad_id = run.text.replaced_pad_id
        if pad_id is not None and pad_id == run.text.eod_id:
            yield cautions.pad_is_eod(pad_id)
    maps = run.plan.index_maps
    if maps and maps.siblings:
        yield cautions.maps_of_a_blend(list(map(short_name, maps.siblings)))


def _checkpoint(run: Run) -> Iterator[Finding]:
    saved, start = run.inputs.checkpoint, run.history.checkpoint_start
    if not saved:
        return
    if saved.hides_earlier_jobs and not (run.log and run.log.has_arguments):
        yield from _hidden_by(saved)
    when = run.plan.inherits_counts
    if start and when:
        yield cautions.inherited_samples(str(run.plan), when, saved.path.name, start.consumed)


def _hidden_by(saved: Checkpoint) -> Iterator[Finding]:
    name = saved.path.name
    if not saved.iteration:
        yield cautions.not_saved_in_training(name)
        return
    if saved.resumed_after != 0:
        yield cautions.earlier_jobs(name, saved.resumed_after)
    if saved.hides_skips:
        yield cautions.earlier_skips(name, SKIP_RANGES.flag)


def _restarts(segment: Segment) -> Iterator[Finding]:
    history, change = segment.history, segment.next_change
    if change:
        replaced = replaced_by(change)
        if replaced:
            yield cautions.replaced_corpora(change.iteration, replaced, change.job.number)
        else:
            yield cautions.other_order(change.iteration, change.what, change.job.number)
    if not segment.run.log or SKIP in segment.config:
        return
    if not known(segment.stream().schedule_or_missing):
        return
    for place in segment.places[1:]:
        first = history.starts[place] + 1
        old = history.schedule(place - 1).at(first)
        new = history.schedule(place).at(first)
        if old and new and old.position != new.position:
            yield cautions.moved_loader(first, old.position, new.position)


def remarks_on(segment: Segment) -> Iterator[Finding]:
    plan, published = segment.plan, segment.run.inputs.published
    yield from plan.remarks
    if segment.change:
        yield _on_restart(segment.change)
    if published:
        yield relayed(REMARK, published.remark)
    if plan.index_maps and not plan.trainer:
        parts = plan.index_maps.streams[plan.default_stream].parts
        if len(parts) == 1:
            yield remarks.maps_alone()
    schedule = known(segment.stream().schedule_or_missing)
    if schedule and schedule.ending and not segment.next_change:
        yield remarks.early_end(schedule.ending.why)


def _on_restart(change: OrderChange) -> Finding:
    replaced = replaced_by(change)
    if replaced:
        return remarks.new_corpora(change.iteration, replaced)
    return remarks.new_order(change.iteration, change.what)
