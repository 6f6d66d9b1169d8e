"""When a run begins to read each corpus again, and how long it could be without that."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from batchlens.analysis.stats.mixture import CorpusKey, keys_of, positions_read, whole_run
from batchlens.common import limits
from batchlens.common.arrays import ints, numbers, pieces
from batchlens.common.progress import in_threads, polite_workers, report
from batchlens.config.missing import known, need, or_missing
from batchlens.config.settings import TRAIN_SAMPLES
from batchlens.errors import TrainerStops
from batchlens.order.dataset import CorpusDataset
from batchlens.run.run import Run
from batchlens.run.segment import Segment
from batchlens.run.stream import Stream

_POSITIONS_AT_ONCE = 2**14
_MOST_BLEND_STEPS = 2**23  # About two seconds of searching a blend of many corpora.


@dataclass
class Milestones:
    repeats_from: int | None = None
    """The first iteration at which text of the corpus can be read a second time."""
    last_epoch_from: int | None = None
    """The iteration at which an epoch that was shuffled apart begins."""
    milestones_estimated: bool = False
    """Whether they come from the corpus's weight, and may be off by about one of its samples."""


@dataclass
class _Read:
    """What the run has read of one corpus so far."""

    recipe: object = None
    items: int = 0


class _Question(NamedTuple):
    """At which iteration a part of the blend first gives this sample of its own, or a later one."""

    corpus: CorpusKey
    milestone: str
    """The field of `Milestones` that gets the answer."""
    part: int
    item: int


def milestones_of(run: Run) -> dict[CorpusKey, Milestones]:
    found: dict[CorpusKey, Milestones] = defaultdict(Milestones)
    read: dict[object, _Read] = defaultdict(_Read)
    shuffled: list[range] = []
    for stream, whole in positions_read(run, *whole_run(run)):
        if stream.dataset.epoch_length:
            _add_second_epoch(stream, whole, shuffled, found)
            shuffled.append(whole)
            continue
        for positions, samples in _passes(stream, whole):
            every = _questions(stream, positions, samples, read)
            questions = [q for q in every if getattr(found[q.corpus], q.milestone) is None]
            estimates = _too_slow_to_search(stream, questions)
            find = partial(
                _likely_reading if estimates else _first_reading, stream, positions, samples
            )
            asked = list(dict.fromkeys((q.part, q.item) for q in questions))
            answers = {}
            for done, iteration in enumerate(in_threads(find, asked, polite_workers())):
                report("Finding where the corpora repeat", done, len(asked))
                answers[asked[done]] = iteration
            for q in questions:
                setattr(found[q.corpus], q.milestone, answers[q.part, q.item])
                found[q.corpus].milestones_estimated |= estimates
    return found


def _add_second_epoch(
    stream: Stream, samples: range, earlier: list[range], found: dict[CorpusKey, Milestones]
) -> None:
    """Where one shuffle holds all the windows, any corpus can repeat once the next begins."""
    length = stream.dataset.epoch_length or 1
    first_epoch = (earlier[0] if earlier else samples).start // length
    again = max(samples.start, (first_epoch + 1) * length)
    if earlier and samples.start < earlier[-1].stop:  # A restart went back.
        again = samples.start
    keys = keys_of(stream.dataset)
    listed_twice = {prefix for prefix, times_before in keys if times_before}
    for key in keys:
        sample = samples.start if key[0] in listed_twice else again
        if sample in samples and found[key].repeats_from is None:
            found[key].repeats_from = _iteration_of(stream, sample)


def _questions(
    stream: Stream, positions: range, samples: range, read: dict[object, _Read]
) -> Iterator[_Question]:
    """Yield the milestones that lie in one pass of the loader, and add that pass to `read`."""
    dataset = stream.dataset
    before, after = (dataset.counts_before(end).tolist() for end in (samples.start, samples.stop))
    for number, (key, part) in enumerate(zip(keys_of(dataset), dataset.parts, strict=True)):
        items = range(before[number], after[number])
        if not (items and part.listed.cut_known):
            continue
        earlier = read[key[0], part.listed.cut]
        again = earlier.items and (earlier.recipe != part.recipe or items.start < earlier.items)
        if stream.sampler.permutes and earlier.recipe == part.recipe:
            again = positions.start >= (stream.sampler.pass_length or 0)
        earlier.recipe, earlier.items = part.recipe, max(items.stop, earlier.items)
        firsts = {
            "repeats_from": 0 if again else _first_repeating(part),
            "last_epoch_from": part.epochs.before_last if part.epochs else None,
        }
        for milestone, item in firsts.items():
            if item is not None and item < items.stop:
                yield _Question(key, milestone, number, max(item, items.start))


def _passes(stream: Stream, positions: range) -> list[tuple[range, range]]:
    """Cut the positions where the loader starts again. Each piece has the ids it draws from."""
    length = stream.sampler.pass_length
    if not length:
        return [(positions, positions)]
    # Nothing happens for the first time after the pass that follows the first whole one.
    positions = positions[: 3 * length - positions.start % length]
    if not stream.sampler.permutes:
        return stream.sampler.runs(positions)
    cuts = range(positions.start - positions.start % length, positions.stop, length)
    every = range(stream.dataset.length)
    return [
        (range(max(cut, positions.start), min(cut + length, positions.stop)), every) for cut in cuts
    ]


def _first_repeating(part: CorpusDataset) -> int:
    """Return the first of a part's samples that can hold text which it has given before."""
    epochs = part.epochs
    if not epochs:
        return 0 if part.epochs_read(part.length) > 1 else part.length
    if epochs.count == 1:
        return part.length  # Only GPT-NeoX reads on from there.
    if epochs.count == 2 and epochs.before_last:
        return epochs.before_last
    return 0  # Two or more epochs are shuffled together.


def _first_reading(
    stream: Stream, positions: range, samples: range, asked: tuple[int, int]
) -> int | None:
    """Return the first iteration, among these positions, to read a part from some item on."""
    (part, item), dataset = asked, stream.dataset
    if not stream.sampler.permutes:
        drawn = dataset.samples_choosing(part, ints([item]), samples.stop)
        return _iteration_of(stream, positions.start + int(drawn[0]) - samples.start)
    for piece in pieces(positions, _POSITIONS_AT_ONCE):
        parts, items = dataset.choose(stream.sampler.samples(numbers(piece)))
        places = np.flatnonzero((parts == part) & (items >= item))
        if len(places):
            return _iteration_of(stream, piece[places[0]])
    return None


def _too_slow_to_search(stream: Stream, questions: list[_Question]) -> bool:
    dataset = stream.dataset
    if stream.sampler.permutes or not (dataset.has_many_corpora and dataset.blend_is_recomputed):
        return False
    places = {(q.part, q.item) for q in questions if q.item}
    # Finding the exact counts at one place in a blend takes about 1 / (the least share) steps.
    return len(places) / min(filter(None, dataset.shares)) > _MOST_BLEND_STEPS


def _likely_reading(
    stream: Stream, positions: range, samples: range, asked: tuple[int, int]
) -> int:
    """Estimate `_first_reading`. Among many parts, each is chosen when half a sample behind."""
    part, item = asked
    share = stream.dataset.shares[part]
    sample = (item + 0.5) / share if share else 0
    place = min(max(int(sample) - samples.start, 0), len(samples) - 1)
    return _iteration_of(stream, positions[place])


def _iteration_of(stream: Stream, position: int) -> int:
    return int(stream.schedule.readers(ints([position]))[1].max())


def longest_without_repeat(segment: Segment) -> int | None:
    """Return the most iterations for which these settings build every corpus with one epoch."""
    stream = segment.stream()
    batch = known(segment.plan.global_batch_size)
    first = stream.dataset.parts[0]
    if batch and stream.dataset.epoch_length:
        is_distinct = not any(times_before for _, times_before in keys_of(stream.dataset))
        return stream.dataset.epoch_length // batch if is_distinct else 0
    if not batch or segment.plan.index_maps or (first.window_length and not first.epochs):
        return None

    def repeats(samples: int) -> bool:
        dataset = segment.job.datasets.build("train", samples)
        return any(part.epochs and part.epochs.count > 1 for part in dataset.parts)

    if first.num_samples is None:  # Its corpora are built with one epoch, however long the run.
        samples = segment.job.datasets.build("train", None).length
    else:
        held = sum(1 / part.epochs_read(1) for part in stream.dataset.parts)
        tried = range(1, min(limits.SAMPLES, int(held) + 2))
        # The last epoch's assertion can fail only where there are several.
        samples = bisect_left(
            tried, True, key=lambda n: or_missing(partial(repeats, n), (TrainerStops,)) is not False
        )
    if TRAIN_SAMPLES not in segment.config or not samples:
        return samples // batch
    shorter = segment.assuming(train_samples=str(samples))
    return max(0, need(shorter.job.train_iters) or 0)
