"""How far a view can be trusted: where its order came from, and what contradicts it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from batchlens.analysis.log_checks import against_log
from batchlens.common.phrases import listed
from batchlens.config.config import Setting
from batchlens.config.missing import known, settled
from batchlens.config.settings import SEED, SEQ_LENGTH, SKIP, SPLIT
from batchlens.corpus.paths import short_name
from batchlens.errors import BatchlensError
from batchlens.order.dataset import Dataset
from batchlens.run.run import Run
from batchlens.run.stream import Stream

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
    against_corpus: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)

    @property
    def warnings(self) -> list[str]:
        return [*self.against_log, *self.against_corpus, *self.cautions]


def provenance_of(run: Run, stream: str | None = None) -> Provenance:
    """Builds nothing, and does what it can without the corpus."""
    found = Provenance()
    if run.plan.undecided:
        return found
    outcomes = list(against_log(run))
    found.against_log = list(dict.fromkeys(filter(None, outcomes)))
    found.cautions = [*_defaults_assumed(run), *_restarts(run)]
    if run.plan.index_maps and (siblings := run.plan.index_maps.siblings):
        found.cautions.append(
            f"These maps may be one part of a blend with {listed(map(short_name, siblings), 3)}. "
            "If so, this is the corpus's own order and not the run's: open the log or the script "
            "for that"
        )
    if outcomes and not found.against_log:
        found.kind = MATCHES_LOG
    viewed = run.stream(stream or run.plan.default_stream)
    if not (dataset := known(viewed.dataset_or_missing)):
        return found
    if not viewed.window_length:
        found.kind = STORED
    elif all(part.map_files for part in dataset.parts) and not _rests_on_the_version(viewed):
        found.kind = MAPS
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


def _defaults_assumed(run: Run) -> Iterator[str]:
    """A log without arguments agrees with any seed, and a wrong one gives convincing text."""
    config = run.config
    deciding: tuple[Setting[Any], ...] = SEED, SPLIT
    assumed = [s for s in deciding if config.known(s) is not None and not config.states(s)]
    if assumed and run.inputs.log and not run.inputs.log.jobs[0].arguments and run.prefixes:
        values = " and ".join(f"{setting.flag} {config.values[setting]}" for setting in assumed)
        yield (
            f"The log holds no arguments, so this view assumes the default {values}. If the run "
            "had another, these are not its windows"
        )


def _restarts(run: Run) -> Iterator[str]:
    history = run.history
    for change in history.changes("train"):
        if change.job == run.job_numbers.stop:
            yield (
                f"From iteration {change.iteration} on the run read another order, because a "
                f"restart changed {change.what}. Iterations are followed there; for its sample ids "
                f"give --job {change.job + 1}"
            )
    if known(run.stream().schedule_or_missing):
        for number in run.job_numbers[1:]:
            after = history.jobs[number].resumed_after + 1
            old, new = (history.schedules[n].at(after) for n in (number - 1, number))
            if old and new and old.position != new.position and SKIP not in run.config:
                yield (
                    f"The restart before iteration {after} moved the loader from sample "
                    f"{old.position} to {new.position}, as the trainer does after skips. This view "
                    "follows it"
                )
