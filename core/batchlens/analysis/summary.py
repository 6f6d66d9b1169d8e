"""The run as understood: what `info` prints and the Datasets panel lists."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from batchlens.config import settings
from batchlens.config.missing import Missing, known, or_missing
from batchlens.corpus.protocol import Corpus
from batchlens.corpus.reader import open_corpus
from batchlens.errors import BatchlensError, DataError, MissingSetting, RangeError
from batchlens.order.epochs import count_tokens
from batchlens.order.splits import plain_sum
from batchlens.plan.datasets import NoSuchStream
from batchlens.run.run import Run
from batchlens.run.segment import Segment
from batchlens.run.stream import Stream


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
    problem: Missing | None = None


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
    extra_tokens: int = 1
    global_batch_size: int | None = None
    data_parallel_size: int | None = None
    train_iters: int | None = None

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
            facts.append(f"{self.window_phrase(self.seq_length + self.extra_tokens)} tokens")
        return facts

    def window_phrase(self, length: int) -> str:
        if not self.extra_tokens:
            return str(length)
        return f"{length - self.extra_tokens}+{self.extra_tokens}"


def headline(segment: Segment) -> Headline:
    config = segment.config
    found = Headline(seed=config.known(settings.SEED), seq_length=config.known(settings.SEQ_LENGTH))
    found.global_batch_size = config.known(settings.GLOBAL_BATCH_SIZE)
    found.train_iters = config.known(settings.TRAIN_ITERS)
    plan = segment.plan
    found.extra_tokens = plan.extra_tokens
    if not plan.undecided:
        found.trainer, found.version = plan.trainer or None, plan.version or None
        found.version_assumed = plan.version_assumed
        found.global_batch_size = known(plan.global_batch_size)
        found.train_iters = known(segment.run.segments[-1].job.train_iters)
        layout = plan.streams["train"].layout
        ranks = config.known(settings.DATA_PARALLEL_SIZE)
        found.data_parallel_size = layout.ranks if layout else ranks
        packing = known(plan.streams["train"].packing)
        if plan.trainer and packing and not packing.shuffles:
            found.seq_length = known(or_missing(lambda: _stored_window_length(segment) - 1))
    log = segment.run.log
    if log:
        if found.train_iters is None:
            found.train_iters = log.last_job.train_iters
        if not config.states(settings.SEED) and not segment.run.prefixes:
            found.seed = None  # An excerpt does not tell, and no window rests on the default.
    return found


def _stored_window_length(segment: Segment) -> int:
    return segment.stream().dataset.parts[0].corpus.length_of(0)


def streams_of(segment: Segment, thorough: bool = True) -> list[StreamSummary]:
    """Return what is known of each stream, even if corpora or settings are missing."""
    names = () if segment.plan.undecided else settings.STREAMS
    summaries = [_stream_summary(segment.stream(name), thorough) for name in names]
    return list(filter(None, summaries))


def _stream_summary(stream: Stream, thorough: bool) -> StreamSummary | None:
    corpora = known(stream.plan.corpora) or ()
    dataset = stream.dataset_or_missing
    total = plain_sum(c.weight or 0 for c in corpora)
    blending = known(stream.plan.blending)
    if blending and blending.weighs_by_size:
        total = 0  # Only `_measure` can tell the weights.
    locate = stream.job.plan.config.corpus_prefix
    shares = [Share(locate(c.path), (c.weight or 0) / total if total else None) for c in corpora]
    summary = StreamSummary(stream.name, shares)
    problem = (
        dataset
        if isinstance(dataset, Missing)
        else or_missing(lambda: _measure(stream, summary, thorough), (BatchlensError,))
    )
    if problem:
        tolerated = MissingSetting | DataError | RangeError
        if stream.name == "train" and not isinstance(problem.error, tolerated):
            raise problem.error
        summary.problem = problem
    unlisted = not corpora and not (problem and stream.name == "train" and stream.job.plan.trainer)
    absent = unlisted or (problem and isinstance(problem.error, NoSuchStream))
    return None if absent else summary


def train_shares(segment: Segment) -> list[Share]:
    for stream in streams_of(segment):
        if stream.name == "train":
            return stream.shares
    return []


def over_all_jobs(run: Run) -> dict[Path, Share]:
    """Return each train corpus with its last weight, and its epochs over the whole run."""
    totals: dict[Path, Share] = {}
    segments = [run.segment] if run.inputs.chosen_job else run.segments
    for segment in segments:
        for total in totals.values():
            total.weight = 0.0
        for share in train_shares(segment):
            before = totals.get(share.prefix, Share(share.prefix, 0.0, epochs=0.0))
            weight = None if share.weight is None else share.weight + (before.weight or 0)
            epochs = None if share.epochs is None else share.epochs + (before.epochs or 0)
            totals[share.prefix] = replace(share, weight=weight, epochs=epochs)
    return totals


def samples_read(stream: Stream) -> int | None:
    schedule = stream.known_schedule
    if schedule and not schedule.endless:
        return sum(len(s.positions) for s in schedule.ranges if not s.thrown_away)
    return known(stream.plan.num_samples)


def _measure(stream: Stream, summary: StreamSummary, thorough: bool) -> None:
    dataset = stream.dataset
    summary.length, summary.read = dataset.length, samples_read(stream)
    if dataset.has_many_corpora and not thorough:
        return
    if dataset.epoch_length:  # A file may give several parts, so the list was not final.
        summary.shares = [Share(part.corpus.prefix) for part in dataset.parts]
    for share, part, weight in zip(summary.shares, dataset.parts, dataset.shares, strict=True):
        share.weight, share.maps = weight, part.map_files.shuffle_index if part.map_files else None
        if part.listed.cut_known:
            share.documents = None if part.corpus.document_count is None else part.documents
            share.epochs = None if summary.read is None else part.epochs_read(summary.read * weight)
            share.epochs_built = None if share.maps else part.epochs_built


def corpus_summary(
    prefix: Path, opener: Callable[[Path], Corpus] = open_corpus, exact: bool = True
) -> CorpusSummary:
    """Describe a corpus. Unless `exact`, the `.bin`'s size gives its tokens, with no scan."""
    try:
        corpus = opener(prefix)
        documents, tokens = corpus.document_count, corpus.stored_tokens
        if exact and documents is not None:
            tokens = count_tokens(corpus, range(documents))
        return CorpusSummary(prefix, documents, tokens, corpus.dtype.name, corpus.data.size)
    except DataError as error:
        return CorpusSummary(prefix, problem=str(error))
