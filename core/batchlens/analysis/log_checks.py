"""Holding the figures that a log states against those that the settings give."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from batchlens.common.arrays import pieces
from batchlens.config.config import Affects
from batchlens.errors import BatchlensError
from batchlens.order.packed import PackedDataset
from batchlens.order.trainer_maps import plain_stem
from batchlens.run.jobs import Leg
from batchlens.run.run import Run
from batchlens.schedule.batch_schedule import BatchSchedule
from batchlens.sources import log
from batchlens.sources.training_log import LoggedJob
from batchlens.trainers.choosing import BY_NAME

Check = Iterator[str | None]
"""One item for each figure compared: None where it agrees."""


def against_log(run: Run) -> Check:
    for number in run.era:
        leg = run.history.legs[number]
        if leg.job:
            for check in (_arguments, _lengths, _datasets, _last_epochs):
                with suppress(BatchlensError):  # What cannot be worked out cannot contradict.
                    yield from check(leg.job, leg)
            with suppress(BatchlensError):
                for against in (_consumed, _skipped):
                    yield from against(leg.job, run.history.schedules[number])


def _differs(job: LoggedJob, what: str, logged: object, ours: object) -> str | None:
    if logged == ours:
        return None
    return f"{job.path.name} gives {what} as {logged}, but these settings give {ours}"


def _arguments(job: LoggedJob, leg: Leg) -> Check:
    """Flags may override the log, but then the view is not of the run that it records."""
    given = leg.trainer.config.values
    for name, logged in log.settings_of(job).values.items():
        setting = BY_NAME.get(name)
        if setting in given and setting and setting.affects in (Affects.ORDER, Affects.SCHEDULE):
            ours = given[setting]
            if ours.layer >= 0 and not ours.implied and not ours.unknown and not logged.unknown:
                with suppress(BatchlensError):
                    if not logged.words or setting.read(logged.words) != ours.value:
                        yield _differs(job, name, logged if logged.words else None, ours)


def _lengths(job: LoggedJob, leg: Leg) -> Check:
    if job.train_iters and leg.trainer.train_iters:
        yield _differs(job, "the run's iterations", job.train_iters, leg.trainer.train_iters)
    if "train" in job.requests and (num_samples := leg.trainer.num_samples("train")):
        yield _differs(job, "the train samples requested", job.requests["train"], num_samples)


def _consumed(job: LoggedJob, schedule: BatchSchedule) -> Check:
    for piece in pieces(range(len(job.lines.iteration)), 2**18):
        lines = job.lines.select(slice(piece.start, piece.stop))
        within = (lines.iteration >= schedule.first) & (lines.iteration <= schedule.last)
        lines = lines.select(within & (lines.consumed >= 0))
        if len(lines.iteration):
            ours = schedule.consumed_after(lines.iteration)
            for n in np.flatnonzero(ours != lines.consumed):
                what = f"the consumed samples after iteration {lines.iteration[n]}"
                yield _differs(job, what, lines.consumed[n], ours[n])
                return
            yield None


def _skipped(job: LoggedJob, schedule: BatchSchedule) -> Check:
    for stretch in (stretch for stretch in schedule.ranges if stretch.thrown_away):
        logged = job.lines.iteration
        for iteration in logged[(logged >= stretch.first) & (logged <= stretch.last)][:1]:
            yield _differs(job, f"iteration {iteration}", "trained", "it as skipped")


def _datasets(job: LoggedJob, leg: Leg) -> Check:
    stated = job.datasets or job.document_counts or job.train_ranges
    if not stated or not (dataset := leg.trainer.dataset("train")):
        return
    for part in dataset.parts:
        if job.document_counts and len(part.corpus) not in job.document_counts:
            logged = " or ".join(map(str, sorted(job.document_counts)[:3]))
            yield _differs(job, f"the documents of {part.corpus.name}", logged, len(part.corpus))
        if not isinstance(part, PackedDataset):
            continue
        if len(job.train_ranges) >= len(dataset.parts) and part.documents not in job.train_ranges:
            theirs, ours = (f"{r.start} to {r.stop}" for r in (job.train_ranges[0], part.documents))
            yield _differs(job, f"the train documents of {part.corpus.name}", theirs, ours)
        yield from _samples_and_epochs(job, part, len(dataset.parts))


def _samples_and_epochs(job: LoggedJob, part: PackedDataset, parts: int) -> Check:
    # Figures printed on loading the maps follow the file's name, and count one sample more.
    loaded = [dataset for dataset in job.datasets if dataset.maps]
    extra = 1 if loaded else 0
    own = plain_stem("", part.listed.name, part.num_samples, part.seq_length, part.seed)
    named = [dataset for dataset in loaded if own in dataset.maps]
    logged = named or loaded or job.datasets
    if part.map_files:
        epochs = part.maps.document_index.length // len(part.documents)
    else:
        epochs = part.epochs.count
    if any(d.samples == part.length + extra and d.epochs in (None, epochs) for d in logged):
        yield None
    elif named or len(logged) >= parts:
        theirs = f"{logged[0].samples - extra} samples in {logged[0].epochs or '?'} epochs"
        what = f"the train data of {part.corpus.name}"
        yield _differs(job, what, theirs, f"{part.length} in {epochs}")


def _last_epochs(job: LoggedJob, leg: Leg) -> Check:
    """BigScience's fork changed its threshold, and no argument tells when."""
    dataset = leg.trainer.dataset("train") if job.last_epochs else None
    part = dataset.parts[0] if dataset else None
    if not isinstance(part, PackedDataset) or not (ours := part.rule.separate_below):
        return
    for logged in job.last_epochs:
        if logged.is_apart(logged.threshold) != logged.is_apart(ours):
            advice = "for 80%, give --trainer megatron-legacy --trainer-version 2.5"
            what = "the threshold for shuffling the last epoch apart"
            yield _differs(job, what, f"{logged.threshold:.0%}", f"{ours:.0%} ({advice})")
