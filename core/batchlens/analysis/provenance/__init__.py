"""How far a segment can be trusted: where its order came from, and what contradicts it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from batchlens.analysis.provenance.assumptions import assumptions_of, uncovered
from batchlens.analysis.provenance.cautions import cautions_about, remarks_on
from batchlens.analysis.provenance.checkpoint_checks import against_checkpoint
from batchlens.analysis.provenance.log_checks import against_log
from batchlens.analysis.provenance.record_checks import between_records
from batchlens.common.phrases import listed
from batchlens.config.config import as_flag
from batchlens.config.missing import Missing, known, or_missing
from batchlens.config.settings import SEQ_LENGTH, STREAMS
from batchlens.errors import BatchlensError, DataError
from batchlens.findings import run_faults
from batchlens.findings.assumptions import unknown_flag
from batchlens.findings.codes import ASSUMED, CAUTION, REMARK, UNKNOWN_FLAG
from batchlens.findings.finding import Finding, relayed
from batchlens.order.dataset import Dataset
from batchlens.run.run import Run
from batchlens.run.segment import Segment
from batchlens.run.stream import Stream

MAPS, MATCHES_LOG, STORED, RECOMPUTED = "trainer-index-maps", "matches-log", "stored", "recomputed"
MATCHES_RECORDS = "matches-records"
_PHRASES = {
    MATCHES_RECORDS: "recomputed, and the run's records agree",
    MAPS: "read from the trainer's index maps",
    MATCHES_LOG: "recomputed, and the log agrees",
    STORED: "as stored",
    RECOMPUTED: "recomputed",
}
_CONTRADICTED = {
    "checkpoint-mismatch": "checkpoint",
    "log-mismatch": "log",
    "order-mismatch": "trainer's stored order",
    "window-length": "corpus",
    "stale-index-map": "corpus",
}


@dataclass
class Provenance:
    kind: str = RECOMPUTED
    findings: list[Finding] = field(default_factory=list)

    def of(self, *codes: str) -> list[Finding]:
        """Return the findings with these codes, in the codes' order and each once."""
        found = []
        for code in codes:
            found += [finding for finding in self.findings if finding.code == code]
        return list(dict.fromkeys(found))

    @property
    def contradictions(self) -> list[Finding]:
        return self.of(*_CONTRADICTED)

    @property
    def remarks(self) -> list[str]:
        return [finding.what for finding in self.of(REMARK)]

    @property
    def assumptions(self) -> list[Finding]:
        return self.of(ASSUMED)

    @property
    def unrecognised(self) -> list[str]:
        return [finding.what for finding in self.of(UNKNOWN_FLAG)]

    @property
    def lacks_corpus(self) -> str:
        """Why a corpus of the stream cannot be opened, if one cannot."""
        return "".join(finding.what for finding in self.of("missing-corpus")[:1])

    @property
    def phrase(self) -> str:
        for finding in self.contradictions:
            return f"contradicts the {_CONTRADICTED[finding.code]}"
        if self.lacks_corpus:
            return "a corpus cannot be read"
        return _PHRASES[self.kind]

    @property
    def unrecognised_note(self) -> str:
        return (
            f"No known trainer has {listed(self.unrecognised, 12)}. If your fork changes the "
            "data with such a flag, these windows may be wrong"
        )

    @property
    def notes(self) -> list[str]:
        """A line on what was assumed, and one on the flags that we do not know."""
        notes = []
        if self.assumptions:
            assumed = (f"{each.assumed} ({each.what})" for each in self.assumptions)
            notes.append(f"Assumed: {'; '.join(assumed)}")
        if self.unrecognised:
            notes.append(self.unrecognised_note)
        return notes

    @property
    def cautions(self) -> list[str]:
        cautions = [finding.what for finding in self.of(CAUTION)]
        for finding in self.of("unreadable"):
            cautions.append(f"{finding.what}, so any corpus or index map there is left out")
        return cautions

    @property
    def warnings(self) -> list[str]:
        return [finding.what for finding in self.contradictions] + self.cautions


def provenance_of(
    segment: Segment, stream: str | None = None, thorough: bool = False
) -> Provenance:
    """Return how far one stream can be trusted, or all of them. No order is built.

    The corpora may be missing. Those of a large blend are opened only if `thorough`.
    """
    run = segment.run
    found = Provenance()
    for name in segment.config.unrecognised:
        found.findings.append(unknown_flag(as_flag(name)))
    for source in run.inputs.readings:
        found.findings += (relayed("unreadable", why) for why in source.unreadable)
    if segment.plan.undecided:
        return found
    compared = list(against_log(segment, thorough))
    found.findings += filter(None, compared)
    found.findings += against_checkpoint(run)
    found.findings += between_records(run)
    found.findings += _against_records(segment, thorough)
    found.findings += cautions_about(segment)
    found.findings += remarks_on(segment)
    found.findings += assumptions_of(segment, (stream,) if stream else STREAMS)
    found.findings += uncovered(run)
    if compared and not found.contradictions:
        found.kind = MATCHES_LOG
    _add_the_data(found, segment, segment.stream(stream or segment.plan.default_stream), thorough)
    return found


def provenance_along(
    run: Run, stream: str | None = None, thorough: bool = False, only: Sequence[Segment] = ()
) -> Provenance:
    """Return the same for a whole line, or for some segments of it.

    Every job is held to its log. What takes longer is done for the first and the last order.
    """
    segments = only or run.segments
    first, last = segments[0], segments[-1]
    if run.segment in segments:
        first = run.segment
    found = provenance_of(first, stream, thorough)
    if last is not first:
        later = provenance_of(last, stream, thorough).findings
        found.findings += [finding for finding in later if finding.code != REMARK]
    for segment in segments:
        if segment not in (first, last) and not segment.plan.undecided:
            found.findings += filter(None, against_log(segment, thorough))
            found.findings += _against_records(segment, thorough)
    if found.contradictions and found.kind in (MATCHES_LOG, MATCHES_RECORDS):
        found.kind = RECOMPUTED
    return found


def _against_records(segment: Segment, thorough: bool) -> Iterator[Finding]:
    """Yield what each job's loader finds. If it cannot be built, reading a window says why."""
    for job in segment.jobs:
        if job.plan.loader:
            with suppress(BatchlensError):
                yield from job.plan.loader.contradictions(thorough)


def _add_the_data(found: Provenance, segment: Segment, stream: Stream, thorough: bool) -> None:
    dataset = stream.dataset_or_missing
    if isinstance(dataset, Missing):
        if isinstance(dataset.error, DataError):
            found.findings.append(relayed("missing-corpus", dataset))
            found.kind = RECOMPUTED
        return
    opens_all = thorough or not dataset.has_many_corpora
    loader = stream.job.plan.loader
    if loader and loader.is_confirmed and not found.contradictions:
        found.kind = MATCHES_RECORDS
    elif not stream.window_length:
        found.kind = STORED
    elif (opens_all or not dataset.blend_is_recomputed) and _is_read_from_maps(stream):
        found.kind = MAPS
    found.findings += (relayed("unreadable", why) for why in segment.plan.maps.unreadable())
    if opens_all:
        faults = or_missing(lambda: list(_against_corpus(segment, dataset)), (BatchlensError,))
        found.findings += known(faults) or []


def _against_corpus(segment: Segment, dataset: Dataset) -> Iterator[Finding]:
    wanted = segment.config.known(SEQ_LENGTH)
    first = dataset.parts[0]
    if wanted and not first.window_length and len(first.corpus):
        prefix = first.corpus.prefix
        stored = first.corpus.length_of(0)
        if stored != wanted + 1:
            yield run_faults.stored_window_length(prefix, stored, wanted).about(prefix)
    for part in dataset.parts:
        why = part.staleness(thorough=False)
        if why:
            yield run_faults.stale_maps_in_use(why).about(part.corpus.prefix)


def _is_read_from_maps(stream: Stream) -> bool:
    """Return whether the trainer's index maps alone decide the order."""
    if not all(part.map_files for part in stream.dataset.parts):
        return False
    # The cyclic sampler permutes by a blend's length, which depends on the trainer's release.
    length_is_assumed = stream.job.plan.version_assumed and stream.dataset.blend_is_recomputed
    sampler = known(stream.plan.sampler)
    return not length_is_assumed or bool(sampler and not sampler.permutes)
