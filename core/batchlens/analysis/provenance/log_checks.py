"""Checking the figures that a log states against those that the settings give."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from batchlens.analysis.provenance.record_checks import differences
from batchlens.common.arrays import pieces
from batchlens.config.config import Affects, SettingValue
from batchlens.config.kinds import PATH, PATHS, is_number
from batchlens.config.missing import known, or_missing
from batchlens.config.settings import CONSUMED_TRAIN_SAMPLES, TRAINER
from batchlens.findings import contradictions
from batchlens.findings.finding import Finding
from batchlens.order.dataset import CorpusDataset
from batchlens.run.job import Job
from batchlens.run.segment import Segment
from batchlens.schedule.batch_schedule import BatchSchedule
from batchlens.sources.logs.logged_job import LoggedJob
from batchlens.sources.readers import log
from batchlens.trainers.registry import BY_NAME

Check = Iterator[Finding | None]
"""One item for each figure compared: None where it agrees."""


def against_log(segment: Segment, thorough: bool) -> Check:
    """Check each figure that the settings are enough to work out, in every job of a segment."""
    run = segment.run
    has_schedule = bool(known(segment.stream().schedule_or_missing))
    for place, job in zip(segment.places, segment.jobs, strict=True):
        logged = job.log
        if not logged:
            continue
        yield from _arguments(logged, job, run.inputs.arguments.flags.values)
        yield from _lengths(logged, job)
        yield from _stated_data(logged, job, thorough)
        files = [logged]
        # Until both are read to the end, an event file may seem to be another job's.
        if logged.event_file and run.log and run.log.complete:
            written = logged.event_file
            kept = written.curve.until(run.log.line[place].until)
            files.append(replace(written, lines=kept))
            yield from _event_file(logged, logged.event_file)
        if has_schedule:
            yield from _new_epoch(logged, segment.history.schedule(place))
            for file in files:
                yield from _consumed(file, segment.history.schedule(place))
                yield from _skipped(file, segment.history.schedule(place))


def _stated_data(logged: LoggedJob, job: Job, thorough: bool) -> Check:
    stated = logged.datasets or logged.document_counts or logged.train_ranges or logged.last_epochs
    if not stated or job.datasets.startup_fault:
        return
    dataset = known(job.datasets.dataset("train"))
    if dataset and (thorough or not dataset.has_many_corpora):
        yield from known(or_missing(partial(_datasets, logged, dataset.parts))) or ()


def _event_file(logged: LoggedJob, written: LoggedJob) -> Check:
    if not (written.arguments and logged.arguments):
        return
    names = written.arguments.keys() & logged.arguments.keys() & BY_NAME.keys()
    printed = {BY_NAME[name].name for name in names}
    for difference in differences(log.settings_of(written), log.settings_of(logged)):
        # A setting that was not printed is worked out from those that were.
        if difference.name in printed or difference.name == TRAINER.name:
            yield replace(contradictions.event_file(difference), job=logged.number)


def _arguments(logged: LoggedJob, job: Job, typed: Mapping[str, SettingValue]) -> Check:
    """Yield each logged argument that a flag overrides: the view then shows another run."""
    for name, theirs in job.inputs.settings_logged(logged).values.items():
        setting = BY_NAME.get(name)
        if not setting or setting.affects is Affects.DISPLAY or name == CONSUMED_TRAIN_SAMPLES.name:
            continue
        ours = job.plan.config.values.get(setting)
        parsed = setting.parse(theirs) if theirs.words else theirs
        emptied = name in typed and not typed[name].words
        overridden = ours and ours.layer >= 0 and not ours.implied and not ours.unknown
        if (emptied or overridden) and not parsed.unknown:
            values = parsed.value, ours.value if ours else None
            if setting.kind is PATHS:  # Corpora may have moved, but their weights must be the same.
                values = _weights_in(theirs), _weights_in(ours)
            if values[0] != values[1] and setting.kind is not PATH:
                stated = theirs if theirs.words else None
                yield contradictions.argument(logged.path.name, name, stated, ours)


def _weights_in(given: SettingValue | None) -> list[float]:
    if given:
        return [float(word) for word in given.words if is_number(word)]
    return []


def _lengths(logged: LoggedJob, job: Job) -> Check:
    name = logged.path.name
    if logged.train_iters:
        ours = known(job.train_iters)
        if ours == logged.train_iters:
            yield None
        elif ours:
            yield contradictions.iterations(name, logged.train_iters, ours)
    for stream, theirs in logged.requests.items():
        ours = known(job.plan.streams[stream].num_samples)
        if ours == theirs:
            yield None
        elif ours is not None:
            yield contradictions.samples_requested(name, stream, theirs, ours)


def _consumed(job: LoggedJob, schedule: BatchSchedule) -> Check:
    for piece in pieces(range(len(job.lines.iteration)), 2**18):
        lines = job.lines.select(slice(piece.start, piece.stop))
        within = (lines.iteration >= schedule.first) & (lines.iteration <= schedule.last)
        lines = lines.select(within & (lines.consumed >= 0))
        if len(lines.iteration):
            ours = schedule.consumed_after(lines.iteration)
            for n in np.flatnonzero(ours != lines.consumed):
                figures = int(lines.iteration[n]), int(lines.consumed[n]), int(ours[n])
                yield contradictions.consumed_samples(job.path.name, *figures)
                return
            yield None


def _new_epoch(job: LoggedJob, schedule: BatchSchedule) -> Check:
    if job.new_epoch_at and job.new_epoch_at <= schedule.last:
        finding = contradictions.new_epoch(job.path.name, job.new_epoch_at)
        yield finding.about(iteration=job.new_epoch_at)


def _skipped(job: LoggedJob, schedule: BatchSchedule) -> Check:
    logged = job.lines.iteration
    for batches in schedule.ranges:
        if batches.thrown_away:
            trained = logged[(logged >= batches.first) & (logged <= batches.last)]
            if len(trained):
                yield contradictions.not_skipped(job.path.name, int(trained[0]))


def _datasets(job: LoggedJob, parts: Sequence[CorpusDataset]) -> list[Finding | None]:
    found: list[Finding | None] = []
    for part in parts:
        names = job.path.name, part.corpus.name
        if job.document_counts and len(part.corpus) not in job.document_counts:
            counts = sorted(job.document_counts)
            found.append(contradictions.documents(*names, counts, len(part.corpus)))
        if part.epochs_built is None:
            continue
        ranges = job.train_ranges
        if len(ranges) >= len(parts) and part.documents not in ranges:
            found.append(contradictions.train_documents(*names, ranges[0], part.documents))
        found += _samples_and_epochs(job, part, len(parts))
    if parts:
        found += _last_epochs(job, parts[0])
    return found


def _samples_and_epochs(job: LoggedJob, part: CorpusDataset, parts: int) -> Check:
    # Figures printed on loading the maps follow the file's name, and count one sample more.
    loaded = [dataset for dataset in job.datasets if dataset.maps]
    extra = 1 if loaded else 0
    named = [d for d in loaded if f"_{part.listed.name}_indexmap_{part.num_samples}ns" in d.maps]
    logged = named or loaded or job.datasets
    epochs = part.epochs_built
    if any(d.samples == part.length + extra and d.epochs in (None, epochs) for d in logged):
        yield None
    elif named or len(logged) >= parts:
        theirs = logged[0].samples - extra, logged[0].epochs
        ours = part.length, epochs
        yield contradictions.train_data(job.path.name, part.corpus.name, theirs, ours)


def _last_epochs(job: LoggedJob, part: CorpusDataset) -> Check:
    """Check the logged threshold. BigScience's fork changed it, and no argument shows that."""
    for logged in job.last_epochs:
        ours = part.epochs and part.epochs.separate_below
        if ours and logged.is_apart(logged.threshold) != logged.is_apart(ours):
            yield contradictions.last_epoch_threshold(job.path.name, logged.threshold, ours)
