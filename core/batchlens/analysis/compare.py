"""Whether two runs read the same windows in the same order, and if not, why."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from itertools import accumulate, pairwise, product, starmap
from pathlib import Path
from typing import Any

import numpy as np

from batchlens.analysis.differences import (
    ChangedSetting,
    ChangedWeight,
    changed_settings,
    changed_weights,
    other_arguments,
    weights_of,
)
from batchlens.analysis.stats.mixture import counts_in
from batchlens.common import limits
from batchlens.common.arrays import Ints, groups, ints, numbers, overlap, unbroken
from batchlens.common.phrases import counted, listed
from batchlens.common.progress import report
from batchlens.config import settings
from batchlens.config.config import Affects
from batchlens.config.missing import known, need
from batchlens.corpus.paths import names_of
from batchlens.errors import BatchlensError, MissingSetting
from batchlens.order.dataset import CorpusDataset, Dataset
from batchlens.order.samplers import Sampler, Sequential
from batchlens.run.agreement import part_key, same_order
from batchlens.run.run import Run
from batchlens.run.segment import Segment
from batchlens.run.stream import Stream
from batchlens.sources.arguments import Arguments

_WINDOWS_AT_ONCE = 256
_MOST_CAUSES = 3
_IN_ORDER = {*settings.SHARED, settings.TRAIN_SAMPLES, settings.DATA_PARALLEL_SIZE}


@dataclass(frozen=True)
class CorpusRead:
    path: Path
    samples: int
    epochs: float


@dataclass(frozen=True)
class Comparison:
    compared: int
    """The samples that both runs read."""
    first_difference: int | None
    """A sample id of the first run."""
    first_iteration: int | None
    reason: str
    keeping_order: tuple[int, int] | None
    """The least and the most train samples with which the first run keeps its order."""
    settings: list[ChangedSetting]
    corpora_read: list[CorpusRead] = field(default_factory=list)
    """For a blend that changed, what both runs have read before they differ."""
    weights: list[ChangedWeight] = field(default_factory=list)
    names: dict[Path, str] = field(default_factory=dict)
    """Of both runs' corpora."""
    from_iteration: int | None = None
    """Where the comparison began, if a restart had changed the order before."""
    other_arguments: list[ChangedSetting] = field(default_factory=list)
    """What else two logs differ in, such as the learning rate."""

    def as_dict(self) -> dict[str, Any]:
        return {
            "same_order": self.first_difference is None,
            "first_difference": self.first_difference,
            "first_different_iteration": self.first_iteration,
            "samples_compared": self.compared,
            "compared_from_iteration": self.from_iteration,
            "reason": self.reason,
            "train_samples_keeping_order": self.keeping_order and list(self.keeping_order),
            "settings": list(map(asdict, self.settings)),
            "other_arguments": list(map(asdict, self.other_arguments)),
            "weights": [asdict(each) | {"path": str(each.path)} for each in self.weights],
            "corpora_read": [asdict(each) | {"path": str(each.path)} for each in self.corpora_read],
        }


class _Reading:
    """The train stream in the order in which the model saw it."""

    def __init__(self, stream: Stream, start: int = 0) -> None:
        self.stream, self.dataset = stream, stream.dataset
        self.sampler: Sampler = Sequential()
        schedule = stream.known_schedule
        if schedule:
            for stretch in schedule.ranges:
                stretch.check_known()
            self.stretches = unbroken(s.positions for s in schedule.ranges if not s.thrown_away)
            self.sampler = stream.sampler
        else:
            # Without a batch size, ids are still read in order, unless something skips or permutes.
            stated = {s for s in stream.job.plan.config.values if s.affects is Affects.SCHEDULE}
            if stream.sampler.permutes or stated - _IN_ORDER:
                need(stream.schedule_or_missing)
            self.stretches = [range(need(stream.plan.num_samples) or self.dataset.length)]
        if not self.sampler.repeats or (schedule and schedule.endless):
            self.stretches = [overlap(each, range(self.dataset.length)) for each in self.stretches]
        if start:
            later = (each[max(0, start - each.start) :] for each in self.stretches)
            self.stretches = list(filter(None, later)) or [range(start, start)]
        self._starts = [0, *accumulate(map(len, self.stretches))]
        self.length = self._starts[-1]

    def positions(self, place: int) -> range:
        """Return the loader's positions from this place in the reading to the next skip."""
        number = bisect_right(self._starts, place) - 1
        return self.stretches[number][place - self._starts[number] :]


def compare_with_changes(
    run: Run, changes: Arguments, in_force: Segment | None = None
) -> Comparison:
    """Compare a run with itself under other flags, or with the run that other sources name."""
    if not in_force:
        in_force = run.segment if run.inputs.chosen_job else run.segments[-1]
    job = in_force.job
    for candidate in in_force.jobs:
        if candidate.number == run.inputs.chosen_job:
            job = candidate
    other = Run(run.inputs.changed(changes, job.log))
    if run.plan.index_maps and other.plan.index_maps and not changes.sources:
        raise MissingSetting(
            "Index maps alone do not tell how a changed run would be built: name the run by its "
            "log, its script or its flags"
        )
    if other.log:
        return compare_runs(run, other)
    # Flags describe one order, which is held against the one in force, from where that began.
    ours = _Reading(in_force.stream())
    if not in_force.change:
        return _compare([ours], [_Reading(other.segment.stream())])
    found = _compare([ours], [_Reading(other.segment.stream(), ours.stretches[0].start)])
    return replace(found, from_iteration=in_force.first_iteration)


def compare_runs(ours: Run, theirs: Run) -> Comparison:
    found = _compare(_readings_of(ours), _readings_of(theirs))
    return replace(found, other_arguments=other_arguments(ours, theirs))


def _readings_of(run: Run) -> list[_Reading]:
    return [_Reading(segment.stream()) for segment in run.segments]


def _compare(ours: list[_Reading], theirs: list[_Reading]) -> Comparison:
    lengths = [sum(reading.length for reading in own) for own in (ours, theirs)]
    keeping = _samples_keeping_order(ours[0])
    for a, b, places, shift in _side_by_side(ours, theirs):
        position = _first_difference(a, b, places, shift)
        if position is not None:
            found = _difference(a, b, position, min(lengths), is_first_order=a is ours[0])
            return replace(found, keeping_order=keeping)
    reason = f"Both runs read the same {counted(min(lengths), 'sample')} in the same order"
    if lengths[0] != lengths[1]:
        longer = "first" if lengths[0] > lengths[1] else "second"
        reason += f"; the {longer} goes on to {max(lengths):,}"
    changed = _changed_settings(ours[0], theirs[0])
    return Comparison(min(lengths), None, None, reason, keeping, changed)


def _side_by_side(
    ours: list[_Reading], theirs: list[_Reading]
) -> Iterator[tuple[_Reading, _Reading, range, int]]:
    """Yield two readings, the first one's places that both cover, and the second's lead on it."""

    def spans(readings: list[_Reading]) -> Iterator[tuple[_Reading, range]]:
        ends = pairwise([0, *accumulate(reading.length for reading in readings)])
        return zip(readings, starmap(range, ends), strict=True)

    for (a, left), (b, right) in product(spans(ours), spans(theirs)):
        both = overlap(left, right)
        if both:
            places = range(both.start - left.start, both.stop - left.start)
            yield a, b, places, left.start - right.start


def _difference(
    a: _Reading, b: _Reading, position: int, compared: int, is_first_order: bool
) -> Comparison:
    schedule = a.stream.known_schedule
    iteration = int(schedule.readers(ints([position]))[1][0]) if schedule else None
    parts = (*a.dataset.parts, *b.dataset.parts)
    mapped = any(part.map_files for part in parts)
    otherwise = "the tokens differ" + (", or the trainer's index maps do" if mapped else "")
    reason = "; ".join(dict.fromkeys(_causes(a, b))) or otherwise
    sample = int(a.sampler.samples(ints([position]))[0])
    reblended = (a.dataset.mixture or b.dataset.mixture) and _blend_key(a) != _blend_key(b)
    read = _corpora_read(a, position) if reblended and is_first_order else []
    changed = _changed_settings(a, b)
    weights = []
    if reblended:
        weights = changed_weights(weights_of(a.dataset), weights_of(b.dataset))
    names = _names(a, b)
    return Comparison(compared, sample, iteration, reason, None, changed, read, weights, names)


def _changed_settings(a: _Reading, b: _Reading) -> list[ChangedSetting]:
    return changed_settings(a.stream.job.plan.config, b.stream.job.plan.config)


def _names(a: _Reading, b: _Reading) -> dict[Path, str]:
    return names_of(part.corpus.prefix for part in (*a.dataset.parts, *b.dataset.parts))


def _blend_key(reading: _Reading) -> object:
    return [part.corpus.prefix for part in reading.dataset.parts], list(reading.dataset.shares)


def _corpora_read(reading: _Reading, position: int) -> list[CorpusRead]:
    counts = np.zeros(len(reading.dataset.parts), np.int64)
    for positions in reading.stretches:
        counts += counts_in(reading.stream, range(positions.start, min(positions.stop, position)))
        if position in positions:
            break
    pairs = zip(reading.dataset.parts, counts.tolist(), strict=True)
    return [CorpusRead(part.corpus.prefix, n, part.epochs_read(n)) for part, n in pairs]


def _first_difference(a: _Reading, b: _Reading, places: range, shift: int) -> int | None:
    """Return the first run's position where they differ. Tokens are read only if need be."""
    is_same = same_order(a.stream, b.stream)
    place, size = places.start, 16
    while place < places.stop:
        report("Comparing", place, places.stop)
        left = a.positions(place)
        right = b.positions(place + shift)
        count = min(len(left), len(right), places.stop - place)
        if not (is_same and left.start == right.start and a.sampler == b.sampler):
            count = min(count, size)
            size = min(4 * size, 2**18)
            ours = a.sampler.samples(numbers(left[:count]))
            theirs = b.sampler.samples(numbers(right[:count]))
            found = _first_other_window(a, b, ours, theirs)
            if found is not None:
                return left[found]
        place += count
    return None


def _first_other_window(a: _Reading, b: _Reading, left: Ints, right: Ints) -> int | None:
    left_parts, left_items = a.dataset.choose(left)
    right_parts, right_items = b.dataset.choose(right)
    doubtful = np.zeros(len(left), bool)
    for pair, places in groups(left_parts * len(b.dataset.parts) + right_parts):
        ours, theirs = divmod(pair, len(b.dataset.parts))
        one, other = a.dataset.parts[ours], b.dataset.parts[theirs]
        if part_key(one) == part_key(other):
            places = places[left_items[places] != right_items[places]]
        doubtful[places] = True
    unsure = np.flatnonzero(doubtful)
    for start in range(0, len(unsure), _WINDOWS_AT_ONCE):
        places = unsure[start : start + _WINDOWS_AT_ONCE]
        windows = a.stream.read(left[places]), b.stream.read(right[places])
        for place, x, y in zip(places, *windows, strict=True):
            if not np.array_equal(x.tokens, y.tokens):
                return int(place)
    return None


def _causes(a: _Reading, b: _Reading) -> Iterator[str]:
    listed_before, listed_after = ([p.corpus.identity for p in r.dataset.parts] for r in (a, b))
    before = {part.corpus.identity: part for part in reversed(a.dataset.parts)}
    after = {part.corpus.identity: part for part in reversed(b.dataset.parts)}
    names = _names(a, b)
    for verb, these, others in ("added", after, before), ("removed", before, after):
        own = [names[part.corpus.prefix] for key, part in these.items() if key not in others]
        if own:
            yield f"corpus {listed(own)} is {verb}"
    if before.keys() == after.keys():
        if listed_before != listed_after:
            yield "the corpora are listed in another order"
        elif a.dataset.mixture and list(a.dataset.shares) != list(b.dataset.shares):
            slight = np.allclose(a.dataset.shares, b.dataset.shares, rtol=1e-12)
            yield "the blend's weights differ" + (" in their last bits" if slight else "")
    if len({r.dataset.mixture.fused for r in (a, b) if r.dataset.mixture}) > 1:
        yield "another kind of processor builds the blend"
    for name, was in a.dataset.shuffling.items():
        if b.dataset.shuffling.get(name, was) != was:
            yield f"the {name} is now {b.dataset.shuffling[name]}, not {was}"
    kept = [key for key in before if key in after]
    changes: list[str] = []
    for key in kept:
        changes += _part_causes(before[key], after[key], names[before[key].corpus.prefix])
    yield from list(dict.fromkeys(changes))[:_MOST_CAUSES]
    if a.sampler != b.sampler:
        if a.sampler.permutes and b.sampler.permutes:
            yield "the cyclic sampler has another length, micro-batch size or number of ranks"
        else:
            yield "the samplers differ"
    start = max(reading.stretches[0].start for reading in (a, b))
    both_start_there = start in a.stretches[0] and start in b.stretches[0]
    if not both_start_there or _resumes(a, start) != _resumes(b, start):
        yield "they skip different data"


def _resumes(reading: _Reading, after: int) -> list[int]:
    """Return the first few positions at which the reading goes on after a skip."""
    return [each.start for each in reading.stretches if each.start > after][:9]


def _part_causes(one: CorpusDataset, other: CorpusDataset, name: str) -> Iterator[str]:
    old, new = one.recipe, other.recipe
    for key in (key for key in old if key in new and old[key] != new[key]):
        was, now = old[key], new[key]
        if key == "epochs":
            yield f"corpus {name} now needs {now} epoch{'s' * (now != 1)}, not {was}"
        elif key == "separate last epoch":
            if old["epochs"] == new["epochs"]:
                state = "now" if now else "no longer"
                yield f"the last epoch of corpus {name} is {state} shuffled apart"
        elif isinstance(was, range) and isinstance(now, range):
            yield (
                f"the split gives train documents {now.start:,} to {now.stop:,} of corpus {name}, "
                f"not {was.start:,} to {was.stop:,}"
            )
        else:
            yield f"the {key} is now {now}, not {was}"


def _samples_keeping_order(reading: _Reading) -> tuple[int, int] | None:
    job = reading.stream.job
    num_samples = known(reading.stream.plan.num_samples)
    if not num_samples or job.plan.index_maps or not reading.stream.window_length:
        return None

    def shape(dataset: Dataset) -> object:
        length = dataset.length if reading.sampler.permutes else None
        return [part.recipe for part in dataset.parts], list(dataset.shares), length

    wanted = shape(reading.dataset)

    def keeps(samples: int) -> bool:
        if not 1 <= samples <= limits.SAMPLES:
            return False
        try:
            dataset = job.datasets.build("train", samples)
            if shape(dataset) != wanted:
                return False
            return samples <= max(num_samples, dataset.length) or reading.sampler.repeats
        except BatchlensError:
            return False

    return _furthest(keeps, num_samples, -1), _furthest(keeps, num_samples, +1)


def _furthest(holds: Callable[[int], bool], start: int, direction: int) -> int:
    """Return the furthest number from `start` for which the condition still holds."""
    step = 1
    while holds(start + direction * step):
        start, step = start + direction * step, 2 * step
    while step > 1:
        step //= 2
        if holds(start + direction * step):
            start += direction * step
    return start
