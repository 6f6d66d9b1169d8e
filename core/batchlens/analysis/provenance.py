"""How far a view can be trusted: where its order came from, and what contradicts it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from batchlens.analysis.log_checks import against_log
from batchlens.analysis.stale_maps import staleness
from batchlens.common.phrases import listed
from batchlens.config.config import Setting
from batchlens.config.settings import SEED, SEQ_LENGTH, SKIP, SPLIT
from batchlens.corpus.paths import short_name
from batchlens.errors import BatchlensError
from batchlens.order.blend import BlendedDataset
from batchlens.order.samplers import Cyclic
from batchlens.order.shuffled import ShuffledDataset
from batchlens.order.stored import StoredDataset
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
    if not run.known_trainer:
        return found
    outcomes = list(against_log(run))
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
        viewed = run.stream(stream or run.default_stream)
        parts = viewed.dataset.parts
        shuffled = [part for part in parts if isinstance(part, ShuffledDataset)]
        if isinstance(parts[0], StoredDataset):
            found.kind = STORED
            wanted, corpus = run.config.known(SEQ_LENGTH), parts[0].corpus
            if wanted and len(corpus) and (stored := corpus.index.lengths[0]) != wanted + 1:
                found.against_corpus.append(
                    f"{corpus.prefix} holds windows of {stored} tokens, not --seq-length "
                    f"{wanted} + 1"
                )
        elif all(part.map_files for part in shuffled) and not _rests_on_the_version(viewed):
            found.kind = MAPS
        for part in shuffled:
            if why := staleness(part, range_known=not run.trainer.mapped, thorough=False):
                found.against_corpus.append(
                    f"{why}. The trainer loads stale maps unchecked, and so does this view"
                )
    return found


def _rests_on_the_version(stream: Stream) -> bool:
    """The cyclic sampler permutes by a blend's length, which the parts' maps do not hold."""
    dataset, trainer = stream.dataset, stream.trainer
    recomputed = isinstance(dataset, BlendedDataset) and not dataset.is_stored
    in_doubt = trainer.version_assumed and recomputed
    return in_doubt and isinstance(trainer.sampler(stream.name), Cyclic)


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
        if change.leg == run.era.stop:
            yield (
                f"From iteration {change.iteration} on the run read another order, because a "
                f"restart changed {change.what}. Iterations are followed there; for its sample ids "
                f"give --job {change.leg + 1}"
            )
    with suppress(BatchlensError):
        for number in run.era[1:]:
            after = history.legs[number].resumed_after + 1
            old, new = (history.schedules[n].at(after) for n in (number - 1, number))
            if old and new and old.position != new.position and SKIP not in run.config:
                yield (
                    f"The restart before iteration {after} moved the loader from sample "
                    f"{old.position} to {new.position}, as the trainer does after skips. This view "
                    "follows it"
                )
