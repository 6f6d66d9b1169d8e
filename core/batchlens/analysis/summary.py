"""The run as understood: what `info` prints and the Datasets panel lists."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from batchlens import settings
from batchlens.corpus.reader import open_corpus
from batchlens.errors import BatchlensError, DataError, MissingSetting
from batchlens.order.epochs import count_tokens
from batchlens.order.packed import PackedPart
from batchlens.order.shuffled import ShuffledPart
from batchlens.order.splits import plain_sum
from batchlens.run import Run
from batchlens.stream import Stream

Value = TypeVar("Value")


@dataclass
class Share:
    """One corpus's place in one stream."""

    prefix: Path
    weight: float | None = None
    documents: range | None = None
    epochs: float | None = None
    """The passes that the run makes over it."""
    epochs_built: int | None = None
    maps: Path | None = None


@dataclass
class StreamSummary:
    name: str
    shares: list[Share]
    length: int | None = None
    read: int | None = None
    problem: str | None = None


@dataclass
class CorpusSummary:
    prefix: Path
    documents: int | None = None
    tokens: int | None = None
    dtype: str | None = None
    size: int | None = None
    problem: str | None = None


@dataclass
class Headline:
    trainer: str | None = None
    version: str | None = None
    version_assumed: bool = False
    seed: int | None = None
    seq_length: int | None = None
    global_batch_size: int | None = None
    data_parallel_size: int | None = None
    train_iters: int | None = None
    remarks: list[str] = field(default_factory=list)


def headline(run: Run) -> Headline:
    spec, trainer = run.spec, run.known_trainer
    found = Headline(seed=spec.known(settings.SEED), seq_length=spec.known(settings.SEQ_LENGTH))
    found.global_batch_size = spec.known(settings.GLOBAL_BATCH_SIZE)
    found.train_iters = spec.known(settings.TRAIN_ITERS)
    if trainer:
        found.trainer, found.version = trainer.name or None, trainer.version or None
        found.version_assumed = bool(trainer.version) and settings.TRAINER_VERSION not in spec
        found.global_batch_size = _if_known(lambda: trainer.global_batch_size)
        found.train_iters = _if_known(lambda: trainer.train_iters)
        seating = trainer.seating("train")
        found.data_parallel_size = (
            seating[1] if seating else spec.known(settings.DATA_PARALLEL_SIZE)
        )
        found.remarks = list(trainer.remarks())
        if run.inputs.log and settings.SEED in spec and not spec.states(settings.SEED):
            found.remarks.append("The log holds no arguments, so the seed is only the default.")
        timetable = _if_known(lambda: run.stream().timetable)
        if timetable and timetable.ending and run.era.stop == len(run.history.legs):
            found.remarks.append(f"{timetable.ending[0].upper()}{timetable.ending[1:]}.")
        if trainer.first_step is not None:
            found.seq_length = _if_known(
                lambda: run.stream().dataset.parts[0].corpus.index.lengths[0] - 1
            )
    if found.train_iters is None and run.inputs.log:
        found.train_iters = run.inputs.log.jobs[-1].train_iters
    return found


def streams_of(run: Run) -> list[StreamSummary]:
    """With as much as can be said: the corpora may be absent, and settings missing."""
    found = []
    for name in settings.STREAMS if run.known_trainer else ():
        stream = run.stream(name)
        portions = _if_known(lambda: stream.trainer.listed_portions(stream.name)) or []  # noqa: B023
        total = plain_sum(portion.weight or 0 for portion in portions)
        shares = [
            Share(stream.trainer.prefix(p.path), (p.weight or 0) / total if total else None)
            for p in portions
        ]
        summary = StreamSummary(name, shares)
        try:
            if not portions or not stream.trainer.has_stream(name):
                continue
            _measure(stream, summary)
        except (MissingSetting, DataError) as error:
            summary.problem = str(error)
        except BatchlensError as error:
            if name == "train":
                raise
            summary.problem = str(error)
        found.append(summary)
    return found


def samples_read(stream: Stream) -> int | None:
    timetable = stream.known_timetable
    if timetable and not timetable.endless:
        return sum(
            len(stretch.positions) for stretch in timetable.stretches if not stretch.thrown_away
        )
    return _if_known(lambda: stream.trainer.request(stream.name))


def _measure(stream: Stream, summary: StreamSummary) -> None:
    dataset = stream.dataset
    summary.length, summary.read = dataset.length, samples_read(stream)
    for share, part, weight in zip(summary.shares, dataset.parts, dataset.shares, strict=True):
        share.weight = weight
        if isinstance(part, ShuffledPart) and part.map_files:
            share.maps = part.map_files.shuffle
        if not stream.trainer.mapped:
            share.documents = part.documents
            share.epochs = None if summary.read is None else part.epochs_read(summary.read * weight)
            share.epochs_built = (
                part.epochs.count if isinstance(part, PackedPart) and not share.maps else None
            )


def corpus_summary(prefix: Path, exact: bool = True) -> CorpusSummary:
    """Unless `exact`, the tokens are those in the `.bin`, which takes no scan."""
    try:
        corpus = open_corpus(prefix)
        tokens = count_tokens(corpus, range(len(corpus))) if exact else corpus.stored_tokens
        return CorpusSummary(prefix, len(corpus), tokens, corpus.dtype.name, corpus.data.size)
    except DataError as error:
        return CorpusSummary(prefix, problem=str(error))


def _if_known(value: Callable[[], Value]) -> Value | None:
    with suppress(MissingSetting, DataError):
        return value()
    return None
