"""How far a view can be trusted: where its order came from, and what contradicts it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from batchlens.analysis.stale_maps import staleness
from batchlens.arrays import pieces
from batchlens.corpus.paths import short_name
from batchlens.errors import BatchlensError
from batchlens.history import Leg
from batchlens.order.packed import PackedPart
from batchlens.order.shuffled import ShuffledPart
from batchlens.order.stored import StoredPart
from batchlens.phrases import listed
from batchlens.run import Run
from batchlens.schedule.timetable import Timetable
from batchlens.settings import SEED, SEQ_LENGTH, SKIP, SPLIT
from batchlens.sources import log
from batchlens.sources.training_log import Job
from batchlens.spec import Affects, Setting
from batchlens.trainers.choosing import BY_NAME

MAPS, MATCHES_LOG, STORED, RECOMPUTED = "trainer-index-maps", "matches-log", "stored", "recomputed"
PHRASES = {
    MAPS: "read from the trainer's index maps",
    MATCHES_LOG: "recomputed, and the log agrees",
    STORED: "as stored",
    RECOMPUTED: "recomputed",
}
Check = Iterator[str | None]
"""One item for each figure compared: None where it agrees."""


@dataclass
class Provenance:
    kind: str = RECOMPUTED
    against_log: list[str] = field(default_factory=list)
    against_corpus: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)

    @property
    def warnings(self) -> list[str]:
        return [*self.against_log, *self.against_corpus, *self.cautions]


def provenance_of(run: Run, stream: str | None = None) -> Provenance:
    """Builds nothing, and does what it can without the corpus."""
    found = Provenance()
    if not run.known_trainer:
        return found
    outcomes = list(_against_log(run))
    found.against_log = list(dict.fromkeys(filter(None, outcomes)))
    found.cautions = [*_defaults_assumed(run), *_restarts(run)]
    if run.trainer.mapped and (siblings := run.trainer.mapped.siblings):
        found.cautions.append(
            f"These maps may be one part of a blend with {listed(map(short_name, siblings), 3)}. "
            "If so, this is the corpus's own order and not the run's: open the log or the script "
            "for that"
        )
    if outcomes and not found.against_log:
        found.kind = MATCHES_LOG
    with suppress(BatchlensError):
        parts = run.stream(stream or run.default_stream).dataset.parts
        shuffled = [part for part in parts if isinstance(part, ShuffledPart)]
        if isinstance(parts[0], StoredPart):
            found.kind = STORED
            wanted, corpus = run.spec.known(SEQ_LENGTH), parts[0].corpus
            if wanted and len(corpus) and (stored := corpus.index.lengths[0]) != wanted + 1:
                found.against_corpus.append(
                    f"{corpus.prefix} holds windows of {stored} tokens, not --seq-length "
                    f"{wanted} + 1"
                )
        elif all(part.map_files for part in shuffled):
            found.kind = MAPS
        for part in shuffled:
            if why := staleness(part, range_known=not run.trainer.mapped, thorough=False):
                found.against_corpus.append(
                    f"{why}. The trainer loads stale maps unchecked, and so does this view"
                )
    return found


def _against_log(run: Run) -> Check:
    for number in run.era:
        leg = run.history.legs[number]
        if leg.job:
            for check in (_arguments, _lengths, _datasets):
                with suppress(BatchlensError):  # What cannot be worked out cannot contradict.
                    yield from check(leg.job, leg)
            with suppress(BatchlensError):
                yield from _consumed(leg.job, run.history.timetables[number])


def _differs(job: Job, what: str, logged: object, ours: object) -> str | None:
    if logged == ours:
        return None
    return f"{job.path.name} gives {what} as {logged}, but these settings give {ours}"


def _arguments(job: Job, leg: Leg) -> Check:
    """Flags may override the log, but then the view is not of the run that it records."""
    given = leg.trainer.spec.given
    for name, logged in log.settings_of(job).said.items():
        setting = BY_NAME.get(name)
        if setting in given and setting and setting.affects in (Affects.ORDER, Affects.SCHEDULE):
            ours = given[setting]
            if ours.layer >= 0 and not ours.implied and not ours.unknown and not logged.unknown:
                with suppress(BatchlensError):
                    if not logged.words or setting.read(logged.words) != ours.value:
                        yield _differs(job, name, logged if logged.words else None, ours)


def _lengths(job: Job, leg: Leg) -> Check:
    if job.train_iters and leg.trainer.train_iters:
        yield _differs(job, "the run's iterations", job.train_iters, leg.trainer.train_iters)
    if "train" in job.requests and (request := leg.trainer.request("train")):
        yield _differs(job, "the train samples requested", job.requests["train"], request)


def _consumed(job: Job, timetable: Timetable) -> Check:
    for piece in pieces(range(len(job.lines.iteration)), 2**18):
        lines = job.lines.select(slice(piece.start, piece.stop))
        within = (lines.iteration >= timetable.first) & (lines.iteration <= timetable.last)
        lines = lines.select(within & (lines.consumed >= 0))
        if len(lines.iteration):
            ours = timetable.consumed_after(lines.iteration)
            for n in np.flatnonzero(ours != lines.consumed):
                what = f"the consumed samples after iteration {lines.iteration[n]}"
                yield _differs(job, what, lines.consumed[n], ours[n])
                return
            yield None


def _datasets(job: Job, leg: Leg) -> Check:
    if not (job.datasets or job.document_counts) or not (dataset := leg.trainer.dataset("train")):
        return
    for part in dataset.parts:
        if job.document_counts and len(part.corpus) not in job.document_counts:
            logged = " or ".join(map(str, sorted(job.document_counts)[:3]))
            yield _differs(job, f"the documents of {part.corpus.name}", logged, len(part.corpus))
        if isinstance(part, PackedPart):
            yield from _samples_and_epochs(job, part, len(dataset.parts))


def _samples_and_epochs(job: Job, part: PackedPart, parts: int) -> Check:
    # Figures printed on loading the maps follow the file's name, and count one sample more.
    loaded = [dataset for dataset in job.datasets if dataset.maps]
    extra = 1 if loaded else 0
    own = f"_{part.portion.name}_indexmap_{part.request}ns_{part.seq_length}sl_{part.seed}s"
    named = [dataset for dataset in loaded if own in dataset.maps]
    logged = named or loaded or job.datasets
    if part.map_files:
        epochs = part.maps.documents.length // len(part.documents)
    else:
        epochs = part.epochs.count
    if any(d.samples == part.length + extra and d.epochs in (None, epochs) for d in logged):
        yield None
    elif named or len(logged) >= parts:
        theirs = f"{logged[0].samples - extra} samples in {logged[0].epochs or '?'} epochs"
        what = f"the train data of {part.corpus.name}"
        yield _differs(job, what, theirs, f"{part.length} in {epochs}")


def _defaults_assumed(run: Run) -> Iterator[str]:
    """A log without arguments agrees with any seed, and a wrong one gives convincing text."""
    spec = run.spec
    deciding: tuple[Setting[Any], ...] = SEED, SPLIT
    assumed = [s for s in deciding if spec.known(s) is not None and not spec.states(s)]
    if assumed and run.inputs.log and not run.inputs.log.jobs[0].arguments and run.prefixes:
        values = " and ".join(f"{setting.flag} {spec.given[setting]}" for setting in assumed)
        yield (
            f"The log holds no arguments, so this view assumes the default {values}. If the run "
            "had another, these are not its windows"
        )


def _restarts(run: Run) -> Iterator[str]:
    history = run.history
    for change in history.changes("train"):
        if change.leg == run.era.stop:
            yield (
                f"From iteration {change.iteration} on the run read another order, because a "
                f"restart changed {change.what}. Iterations are followed there; for its sample ids "
                f"give --job {change.leg + 1}"
            )
    with suppress(BatchlensError):
        for number in run.era[1:]:
            after = history.legs[number].resumed_after + 1
            old, new = (history.timetables[n].at(after) for n in (number - 1, number))
            if old and new and old.position != new.position and SKIP not in run.spec:
                yield (
                    f"The restart before iteration {after} moved the loader from sample "
                    f"{old.position} to {new.position}, as the trainer does after skips. This view "
                    "follows it"
                )
