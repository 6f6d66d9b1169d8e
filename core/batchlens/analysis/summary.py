"""The run as understood: what `info` prints and the Datasets panel lists."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from batchlens.config import settings
from batchlens.corpus.reader import open_corpus
from batchlens.errors import BatchlensError, DataError, MissingSetting
from batchlens.order.epochs import count_tokens
from batchlens.order.packed import PackedDataset
from batchlens.order.shuffled import ShuffledDataset
from batchlens.order.splits import plain_sum
from batchlens.run.run import Run
from batchlens.run.stream import Stream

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

    @property
    def facts(self) -> list[str]:
        """What decides the order, in a few words each."""
        facts = []
        if self.trainer:
            assumed = " (assumed)" if self.version_assumed else ""
            facts.append(f"{self.trainer} {self.version or ''}".strip() + assumed)
        if self.seed is not None:
            facts.append(f"seed {self.seed}")
        if self.seq_length:
            facts.append(f"{self.seq_length}+1 tokens")
        return facts


def headline(run: Run) -> Headline:
    config = run.config
    found = Headline(seed=config.known(settings.SEED), seq_length=config.known(settings.SEQ_LENGTH))
    found.global_batch_size = config.known(settings.GLOBAL_BATCH_SIZE)
    found.train_iters = config.known(settings.TRAIN_ITERS)
    if trainer := run.known_trainer:
        found.trainer, found.version = trainer.name or None, trainer.version or None
        found.version_assumed = trainer.version_assumed
        found.global_batch_size = _if_known(lambda: trainer.global_batch_size)
        found.train_iters = _if_known(lambda: trainer.train_iters)
        _, ranks = trainer.seating("train") or (None, config.known(settings.DATA_PARALLEL_SIZE))
        found.data_parallel_size = ranks
        found.remarks = list(_remarks(run))
        if trainer.first_step is not None:
            found.seq_length = _if_known(lambda: _stored_window_length(run) - 1)
    if log := run.inputs.log:
        if found.train_iters is None:
            found.train_iters = log.jobs[-1].train_iters
        if not config.states(settings.SEED) and not run.prefixes:
            found.seed = None  # An excerpt does not tell, and no window rests on the default.
    return found


def _remarks(run: Run) -> Iterator[str]:
    yield from run.trainer.remarks()
    schedule = _if_known(lambda: run.stream().schedule)
    if schedule and schedule.ending and run.era.stop == len(run.history.legs):
        yield f"{schedule.ending[0].upper()}{schedule.ending[1:]}."


def _stored_window_length(run: Run) -> int:
    return run.stream().dataset.parts[0].corpus.index.lengths[0]


def streams_of(run: Run) -> list[StreamSummary]:
    """With as much as can be said: the corpora may be absent, and settings missing."""
    names = settings.STREAMS if run.known_trainer else ()
    return [summary for name in names if (summary := _stream_summary(run.stream(name)))]


def _stream_summary(stream: Stream) -> StreamSummary | None:
    trainer = stream.trainer
    portions = _if_known(lambda: trainer.listed_portions(stream.name)) or []
    total = plain_sum(listed.weight or 0 for listed in portions)
    shares = [
        Share(trainer.prefix(listed.path), (listed.weight or 0) / total if total else None)
        for listed in portions
    ]
    summary = StreamSummary(stream.name, shares)
    try:
        if not portions or not trainer.has_stream(stream.name):
            return None
        _measure(stream, summary)
    except BatchlensError as error:
        if stream.name == "train" and not isinstance(error, MissingSetting | DataError):
            raise
        summary.problem = str(error)
    return summary


def samples_read(stream: Stream) -> int | None:
    schedule = stream.known_schedule
    if schedule and not schedule.endless:
        return sum(len(s.positions) for s in schedule.ranges if not s.thrown_away)
    return _if_known(lambda: stream.trainer.num_samples(stream.name))


def _measure(stream: Stream, summary: StreamSummary) -> None:
    dataset = stream.dataset
    summary.length, summary.read = dataset.length, samples_read(stream)
    for share, part, weight in zip(summary.shares, dataset.parts, dataset.shares, strict=True):
        share.weight = weight
        if isinstance(part, ShuffledDataset) and part.map_files:
            share.maps = part.map_files.shuffle_index
        if not stream.trainer.mapped:
            share.documents = part.documents
            share.epochs = None if summary.read is None else part.epochs_read(summary.read * weight)
            if isinstance(part, PackedDataset) and not share.maps:
                share.epochs_built = part.epochs.count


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
