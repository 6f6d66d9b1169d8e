"""How many samples each corpus gave to some iterations, counted exactly and with no order built."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from batchlens.common.arrays import Ints, numbers, pieces, unbroken
from batchlens.common.progress import report
from batchlens.config.missing import need
from batchlens.corpus.columns import CHUNK
from batchlens.errors import RangeError
from batchlens.order.dataset import Dataset
from batchlens.run.run import Run
from batchlens.run.selection import by_segment
from batchlens.run.stream import Stream

CorpusKey = tuple[Path, int]
"""A prefix, and how often the blend lists it before."""


@dataclass
class CorpusStats:
    path: Path
    samples: int = 0
    share: float = 0.0
    epochs: float | None = 0.0
    """The passes over the corpus's train documents that these samples make."""


def whole_run(run: Run) -> tuple[int, int]:
    """Return the first and the last iteration that can be shown."""
    need(run.plan.undecided)
    first = run.segments[0].stream()
    last = run.segments[-1].stream()
    schedule = last.schedule
    length = need(last.job.loader_length("train"))
    beyond = [] if last.sampler.repeats else schedule.ranges_reading(range(length, schedule.reach))
    if schedule.endless and not beyond:
        beyond = schedule.ranges_reading(range(length, length + 1))  # One pass.
    return first.schedule.first, beyond[0].first - 1 if beyond else schedule.last


def positions_read(run: Run, first: int, last: int) -> Iterator[tuple[Stream, range]]:
    """Yield the unbroken runs of loader positions that these iterations trained on."""
    if first > last:
        raise RangeError(f"The range {first:,} to {last:,} is reversed")
    for segment, start, stop in by_segment(run, "train", first, last):
        stream = segment.stream()
        batches = stream.readable(start, stop)
        for positions in unbroken(each.positions for each in batches):
            yield stream, positions


def keys_of(dataset: Dataset) -> list[CorpusKey]:
    listed: Counter[Path] = Counter()
    keys = []
    for part in dataset.parts:
        keys.append((part.corpus.prefix, listed[part.corpus.prefix]))
        listed[part.corpus.prefix] += 1
    return keys


def counts_in(stream: Stream, positions: range) -> Ints:
    """Return how many of these positions each part gives."""
    dataset = stream.dataset
    counts = np.zeros(len(dataset.parts), np.int64)
    if len(counts) == 1:
        return counts + len(positions)
    if not stream.sampler.permutes:
        for _, samples in stream.sampler.runs(positions):
            counts += dataset.counts_in(samples)
        return counts
    for piece in pieces(positions, CHUNK):
        report("Counting the corpora's samples", piece.start - positions.start, len(positions))
        parts = dataset.choose(stream.sampler.samples(numbers(piece)))[0]
        counts += np.bincount(parts, minlength=len(counts))
    return counts


def corpora_in(run: Run, first: int, last: int) -> dict[CorpusKey, CorpusStats]:
    """Return the corpora in the blend's order, and then any that a restart added."""
    found = {key: CorpusStats(key[0]) for key in keys_of(run.segment_at(first).stream().dataset)}
    for stream, positions in positions_read(run, first, last):
        dataset = stream.dataset
        counts = counts_in(stream, positions).tolist()
        for key, part, count in zip(keys_of(dataset), dataset.parts, counts, strict=True):
            corpus = found.setdefault(key, CorpusStats(key[0]))
            corpus.samples += count
            if corpus.epochs is None or not part.listed.cut_known:
                corpus.epochs = None
            elif count:
                corpus.epochs += part.epochs_read(count)
    total = sum(corpus.samples for corpus in found.values())
    for corpus in found.values():
        corpus.share = corpus.samples / max(1, total)
    return found
