"""The checks of a run's settings against its corpora and its log."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise, product
from pathlib import Path

from batchlens.analysis.provenance import provenance_along
from batchlens.analysis.summary import samples_read
from batchlens.common.arrays import ints, overlap
from batchlens.config.missing import known, need, or_missing
from batchlens.config.settings import STREAMS
from batchlens.corpus.reader import open_unchecked
from batchlens.errors import TrainerStops
from batchlens.findings import run_faults as faults
from batchlens.findings.finding import Finding, relayed
from batchlens.order.dataset import CorpusDataset, Dataset, Overrun
from batchlens.run.segment import Segment
from batchlens.run.stream import Stream
from batchlens.schedule.batch_schedule import BatchSchedule

MANY_EPOCHS = 4


def _datasets(segment: Segment) -> Iterator[tuple[Stream, Dataset]]:
    for stream in map(segment.stream, STREAMS):
        dataset = known(stream.job.datasets.dataset(stream.name))
        if dataset:
            yield stream, dataset


def _sources(segments: Sequence[Segment]) -> Iterator[Finding]:
    provenance = provenance_along(segments[0].run, thorough=True)
    yield from provenance.of("log-mismatch", "checkpoint-mismatch", "order-mismatch")


def _index_maps(segment: Segment) -> Iterator[Finding]:
    for _, dataset in _datasets(segment):
        for part in dataset.parts:
            why = known(or_missing(partial(part.staleness, thorough=True), (TrainerStops,)))
            if why:
                yield relayed("stale-index-map", why).about(part.corpus.prefix)


def _overruns(segment: Segment) -> Iterator[Finding]:
    stops: dict[Path, Finding] = {}
    for corpus, stop in segment.job.datasets.corpora_that_stop():
        stops.setdefault(corpus, relayed("trainer-stops", stop).about(corpus))
    if stops:
        yield from stops.values()
        return
    found: list[Finding] = []
    for stream, dataset in _datasets(segment):
        found += _overrun(stream, dataset)
    yield from found
    try:
        need(None if found else segment.job.datasets.find_startup_fault(thorough=True))
        if not found:
            for stream in segment.streams():
                schedule = stream.known_schedule if stream.dataset.parts[0].length else None
                if schedule and not schedule.endless:
                    yield from _past_the_end(stream)
    except TrainerStops as error:
        yield relayed("trainer-stops", error)


def _overrun(stream: Stream, dataset: Dataset) -> Iterator[Finding]:
    if not dataset.mixture:
        return
    at_start = bool(stream.job.datasets.startup_fault)  # Such a trainer checks the whole blend.
    crashes = _foreseen_crashes(stream, dataset) if at_start else _crashes(stream, dataset)
    first = min(crashes, key=lambda crash: crash[0] or 0, default=None)
    if first:
        iteration, overrun = first
        fault = faults.blend_overrun(stream.name, str(overrun), iteration, at_start)
        yield fault.about(overrun.part.corpus.prefix, iteration)


def _foreseen_crashes(stream: Stream, blend: Dataset) -> Iterator[tuple[int | None, Overrun]]:
    schedule = stream.known_schedule or BatchSchedule([])
    for overrun in blend.overruns(blend.length):
        _, iterations = schedule.readers(ints([overrun.sample]))
        yield next(iter(iterations.tolist()), None), overrun


def _crashes(stream: Stream, blend: Dataset) -> Iterator[tuple[int | None, Overrun]]:
    if not stream.known_schedule:
        return
    below = blend.length if stream.sampler.repeats else stream.reach
    for overrun in blend.overruns(below):
        # A cyclic sampler may come to any of the part's missing samples first.
        _, iterations = stream.readers(blend.samples_beyond(overrun, below))
        if len(iterations):
            yield int(iterations[0]), overrun


def _past_the_end(stream: Stream) -> Iterator[Finding]:
    try:
        if not any(batches.unknown for batches in stream.schedule.ranges):
            stream.readable(stream.schedule.first, stream.schedule.last)
    except TrainerStops as error:
        code = "blend-overrun" if stream.dataset.mixture else "stream-overrun"
        yield relayed(code, error)
    ending = stream.schedule.ending
    if stream.name == "train" and ending and ending.trainer_stops:
        yield faults.early_end(ending.why).about(iteration=stream.schedule.last)


def _epochs(segments: Sequence[Segment]) -> Iterator[Finding]:
    # A corpus may be listed twice, and a restart may give it another weight or another range.
    passes: dict[object, dict[range, float]] = defaultdict(lambda: defaultdict(float))
    prefixes: dict[object, Path] = {}
    for stream in (segment.stream() for segment in segments):
        dataset = known(stream.dataset_or_missing)
        read = samples_read(stream)
        if not (dataset and read):
            continue
        for part, share in zip(dataset.parts, dataset.shares, strict=True):
            if part.listed.cut_known:
                passes[part.corpus.identity][part.documents] += part.epochs_read(read * share)
                prefixes[part.corpus.identity] = part.corpus.prefix
    for corpus, prefix in prefixes.items():
        by_range = passes[corpus]
        epochs = max(sum(by_range[r] for r in by_range if own.start in r) for own in by_range)
        if epochs > MANY_EPOCHS:
            yield faults.many_epochs(prefix, epochs).about(prefix)


def listed_twice(segments: Sequence[Segment]) -> Iterator[Finding]:
    """Yield one finding for each corpus that a stream lists twice, under whatever paths."""
    run = segments[0].run
    opened = cache(run.open_corpus if run.config.token_format else open_unchecked)
    found = dict[object, Finding]()
    for segment, name in product(segments, STREAMS):
        entries: dict[object, list[tuple[range, Path]]] = defaultdict(list)
        for entry in known(segment.plan.streams[name].corpora) or ():
            corpus = opened(segment.config.corpus_prefix(entry.path))
            documents = entry.cut(len(corpus)) if entry.cut_known else None
            if documents:
                entries[corpus.identity].append((documents, corpus.prefix))
        for identity, own in entries.items():
            own.sort(key=lambda each: each[0].start)
            if any(overlap(one, other) for (one, _), (other, _) in pairwise(own)):
                prefix, *aliases = dict.fromkeys(path for _, path in own)
                fault = faults.listed_twice(prefix, len(own), name, aliases)
                found.setdefault(identity, replace(fault, corpus=prefix, count=len(own)))
    yield from found.values()


def _overlaps(segments: Sequence[Segment]) -> Iterator[Finding]:
    ranges: dict[tuple[str, object], dict[range, CorpusDataset]] = defaultdict(dict)
    for segment in segments:
        for stream, dataset in _datasets(segment):
            for part in dataset.parts:
                if part.listed.cut_known:
                    ranges[stream.name, part.corpus.identity][part.documents] = part
    for (name, corpus), held_out in ranges.items():
        for trained, (own, part) in product(ranges.get(("train", corpus), ()), held_out.items()):
            both = overlap(trained, own)
            prefix = part.corpus.prefix
            if both and name != "train":
                fault = faults.not_held_out(both, name, prefix)
                yield replace(fault, corpus=prefix, documents=(both.start,), count=len(both))


CHECKS: tuple[Callable[[Segment], Iterator[Finding]], ...] = (_index_maps, _overruns)
"""These are made for each order that the run read: a restart may have begun another."""
WHOLE_RUN_CHECKS: tuple[Callable[[Sequence[Segment]], Iterator[Finding]], ...] = (
    _sources,
    _epochs,
    _overlaps,
)
