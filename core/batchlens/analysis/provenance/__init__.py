"""How far a view can be trusted: where its order came from, and what contradicts it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from batchlens.analysis.provenance.assumptions import Assumption, assumptions_of
from batchlens.analysis.provenance.cautions import cautions_about
from batchlens.analysis.provenance.checkpoint_checks import against_checkpoint
from batchlens.analysis.provenance.log_checks import against_log
from batchlens.analysis.provenance.record_checks import between_records
from batchlens.common.phrases import listed
from batchlens.config.config import as_flag
from batchlens.config.missing import Missing, known, settled
from batchlens.config.settings import SEQ_LENGTH, STREAMS
from batchlens.errors import BatchlensError, DataError
from batchlens.order.dataset import Dataset
from batchlens.run.run import Run
from batchlens.run.stream import Stream

MAPS, MATCHES_LOG, STORED, RECOMPUTED = "trainer-index-maps", "matches-log", "stored", "recomputed"
_PHRASES = {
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
    lacks_corpus: str = ""
    """Why a corpus of the stream cannot be opened, if one cannot."""

    @property
    def contradictions(self) -> list[str]:
        return [*self.against_checkpoint, *self.against_log, *self.against_corpus]

    @property
    def phrase(self) -> str:
        if self.against_checkpoint:
            return "contradicts the checkpoint"
        if self.against_log or self.against_corpus:
            return f"contradicts the {'log' if self.against_log else 'corpus'}"
        return "a corpus cannot be read" if self.lacks_corpus else _PHRASES[self.kind]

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
    """Return how far one stream can be trusted, or all of them. No order is built.

    The corpora may be missing. Those of a large blend are opened only if `thorough`.
    """
    found = Provenance(unrecognised=list(map(as_flag, run.config.unrecognised)))
    found.unreadable = [why for source in run.inputs.readings for why in source.unreadable]
    if run.plan.undecided:
        return found
    outcomes = list(against_log(run, thorough))
    found.against_log = list(dict.fromkeys(filter(None, outcomes)))
    found.against_log += between_records(run, with_checkpoint=False)
    found.against_checkpoint = against_checkpoint(run)
    found.against_checkpoint += between_records(run, with_checkpoint=True)
    found.cautions = list(cautions_about(run))
    found.assumptions = assumptions_of(run, (stream,) if stream else STREAMS)
    if outcomes and not found.contradictions:
        found.kind = MATCHES_LOG
    viewed = run.stream(stream or run.plan.default_stream)
    if isinstance(dataset := viewed.dataset_or_missing, Missing):
        found.lacks_corpus = str(dataset) if isinstance(dataset.error, DataError) else ""
        found.kind = RECOMPUTED if found.lacks_corpus else found.kind
        return found
    opens_all = thorough or not dataset.has_many_corpora
    if not viewed.window_length:
        found.kind = STORED
    elif (opens_all or not dataset.blend_is_recomputed) and _is_read_from_maps(viewed):
        found.kind = MAPS
    found.unreadable += run.plan.maps.unreadable()
    if opens_all:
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
            yield (
                f"{why}. The trainer loads stale maps unchecked, and so does this view. To "
                "ignore them, give --recompute"
            )


def _is_read_from_maps(stream: Stream) -> bool:
    """Return whether the trainer's index maps alone decide the order."""
    if not all(part.map_files for part in stream.dataset.parts):
        return False
    # The cyclic sampler permutes by a blend's length, which depends on the trainer's release.
    length_is_assumed = stream.job.plan.version_assumed and stream.dataset.blend_is_recomputed
    sampler = known(stream.plan.sampler)
    return not length_is_assumed or bool(sampler and not sampler.permutes)
