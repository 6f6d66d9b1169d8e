"""How far a view can be trusted: where its order came from, and what contradicts it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from batchlens.analysis.assumptions import Assumption, assumptions_of
from batchlens.analysis.log_checks import against_log
from batchlens.analysis.source_checks import (
    against_checkpoint,
    between_records,
    checkpoint_cautions,
)
from batchlens.common.phrases import listed
from batchlens.config.config import as_flag
from batchlens.config.missing import Missing, known, settled
from batchlens.config.settings import SEQ_LENGTH, SKIP, STREAMS
from batchlens.corpus.paths import short_name
from batchlens.errors import BatchlensError, DataError
from batchlens.order.dataset import Dataset
from batchlens.run.run import Run
from batchlens.run.stream import Stream
from batchlens.text.padding import may_replace_pad

MAPS, MATCHES_LOG, STORED, RECOMPUTED = "trainer-index-maps", "matches-log", "stored", "recomputed"
PHRASES = {
    MAPS: "read from the trainer's index maps",
    MATCHES_LOG: "recomputed, and the log agrees",
    STORED: "as stored",
    RECOMPUTED: "recomputed",
}


@dataclass
class Provenance:
    kind: str = RECOMPUTED
    against_log: list[str] = field(default_factory=list)
    against_checkpoint: list[str] = field(default_factory=list)
    against_corpus: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    assumptions: list[Assumption] = field(default_factory=list)
    unrecognised: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    """Places that may hold corpora or index maps, and that we may not read."""
    lacks_corpus: bool = False

    @property
    def contradictions(self) -> list[str]:
        return [*self.against_checkpoint, *self.against_log, *self.against_corpus]

    @property
    def phrase(self) -> str:
        if self.against_checkpoint:
            return "contradicts the checkpoint"
        if self.against_log or self.against_corpus:
            return f"contradicts the {'log' if self.against_log else 'corpus'}"
        return "a corpus is missing" if self.lacks_corpus else PHRASES[self.kind]

    @property
    def notes(self) -> list[str]:
        """A line on what was assumed, and one on the flags that we do not know."""
        notes = []
        if self.assumptions:
            notes.append(f"Assumed: {'; '.join(map(str, self.assumptions))}")
        if self.unrecognised:
            notes.append(
                f"No known trainer has {listed(self.unrecognised, 12)}. If your fork changes the "
                "data with such a flag, these windows may be wrong"
            )
        return notes

    @property
    def warnings(self) -> list[str]:
        unseen = (f"{why}, so any corpus or index map there is left out" for why in self.unreadable)
        return [*self.contradictions, *self.cautions, *unseen]


def provenance_of(run: Run, stream: str | None = None, thorough: bool = False) -> Provenance:
    """Build nothing, and do what can be done without the corpus. No stream means all.

    Unless `thorough`, the corpora of a blend of many are not opened.
    """
    found = Provenance(unrecognised=list(map(as_flag, run.config.unrecognised)))
    found.unreadable = [why for source in run.inputs.readings for why in source.unreadable]
    if run.plan.undecided:
        return found
    outcomes = list(against_log(run, thorough))
    found.against_log = list(dict.fromkeys(filter(None, outcomes))) + between_records(run)
    found.against_checkpoint = against_checkpoint(run)
    found.cautions = [caution for source in run.inputs.readings for caution in source.cautions]
    found.cautions += [*checkpoint_cautions(run), *_restarts(run)]
    if may_replace_pad(run.config, run.plan.tokenizers) and run.text.pad_warning:
        found.cautions.append(run.text.pad_warning)
    found.assumptions = assumptions_of(run, (stream,) if stream else STREAMS)
    if run.plan.index_maps and (siblings := run.plan.index_maps.siblings):
        found.cautions.append(
            f"These maps may be one part of a blend with {listed(map(short_name, siblings), 3)}. "
            "If so, this is the corpus's own order and not the run's: open the log or the script "
            "for that"
        )
    if outcomes and not found.contradictions:
        found.kind = MATCHES_LOG
    viewed = run.stream(stream or run.plan.default_stream)
    if isinstance(dataset := viewed.dataset_or_missing, Missing):
        found.lacks_corpus = isinstance(dataset.error, DataError)
        found.kind = RECOMPUTED if found.lacks_corpus else found.kind
        return found
    opens_all = thorough or not dataset.has_many_corpora
    maps_at_hand = opens_all or not dataset.blend_is_recomputed
    if not viewed.window_length:
        found.kind = STORED
    elif (
        maps_at_hand
        and all(p.map_files for p in dataset.parts)
        and not _rests_on_the_version(viewed)
    ):
        found.kind = MAPS
    found.unreadable += run.plan.maps.unreadable()
    if not opens_all:
        return found
    contradictions = settled(lambda: list(_against_corpus(run, dataset)), (BatchlensError,))
    found.against_corpus = known(contradictions) or []
    return found


def _against_corpus(run: Run, dataset: Dataset) -> Iterator[str]:
    wanted, first = run.config.known(SEQ_LENGTH), dataset.parts[0]
    stored = first.corpus.length_of(0) if not first.window_length and len(first.corpus) else None
    if wanted and stored not in (None, wanted + 1):
        yield (
            f"{first.corpus.prefix} holds windows of {stored} tokens, not --seq-length {wanted} + 1"
        )
    for part in dataset.parts:
        if why := part.staleness(thorough=False):
            yield f"{why}. The trainer loads stale maps unchecked, and so does this view"


def _rests_on_the_version(stream: Stream) -> bool:
    """The cyclic sampler permutes by a blend's length, which the parts' maps do not hold."""
    rule = known(stream.plan.sampler)
    in_doubt = stream.job.plan.version_assumed and stream.dataset.blend_is_recomputed
    return in_doubt and (not rule or rule.permutes)


def _restarts(run: Run) -> Iterator[str]:
    history = run.history
    for change in history.changes("train"):
        if change.job == run.job_numbers.stop:
            yield (
                f"From iteration {change.iteration} on the run read another order, because a "
                f"restart changed {change.what}. Iterations are followed there; for its sample ids "
                f"give --job {change.job + 1}"
            )
    if run.inputs.log and known(run.stream().schedule_or_missing):
        for number in run.job_numbers[1:]:
            after = history.jobs[number].resumed_after + 1
            old, new = (history.schedules[n].at(after) for n in (number - 1, number))
            if old and new and old.position != new.position and SKIP not in run.config:
                yield (
                    f"The restart before iteration {after} moved the loader from sample "
                    f"{old.position} to {new.position}, as the trainer does after skips. This view "
                    "follows it"
                )
