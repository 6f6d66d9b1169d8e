"""One of a run's streams: iterations to sample ids to windows, and back."""

from collections.abc import Iterator
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from batchlens.common.arrays import Array, Ints, groups, ints, numbers, pieces
from batchlens.common.phrases import counted
from batchlens.config.missing import Missing, known, need, or_missing
from batchlens.errors import BatchlensError, MissingSetting, RangeError, TrainerStops
from batchlens.order.dataset import Dataset, Spans
from batchlens.order.samplers import Sampler, Sequential
from batchlens.plan.rules import MicroBatchLayout
from batchlens.run.evaluation_history import EvaluationHistory
from batchlens.run.history import History
from batchlens.run.window import Windows
from batchlens.schedule.batch_schedule import BatchSchedule, IterationRange

NEVER = -1
_IDS_AT_ONCE = 2**17


class BatchSlot(NamedTuple):
    """A sample's place in its batch. All count from 0."""

    micro_step: int
    rank: int
    slot: int


class Reads(NamedTuple):
    samples: Ints
    iterations: Ints
    """NEVER where no iteration reads the sample, or that is not known."""
    micro_steps: Ints
    ranks: Ints
    """The data-parallel ranks. Both are NEVER where they are not known."""

    def select(self, places: Array | slice) -> "Reads":
        return Reads(*(column[places] for column in self))


def misplaced(samples: range) -> str:
    """Return what is wrong with sample ids that a stream does not have."""
    if samples.start > samples.stop:
        fault = "reversed"
    else:
        fault = "below 0" if samples.start < 0 else "past the end"
    if samples.stop == samples.start + 1:
        return f"Sample {samples.start:,} is {fault}"
    return f"The range {samples.start:,} to {samples.stop:,} is {fault}"


@lru_cache(maxsize=4, typed=True)
def _entries(layout: MicroBatchLayout, size: int) -> Ints:
    return layout.entries(size)


class Stream:
    """The train, valid or test data of some jobs that read it in one order."""

    def __init__(self, name: str, history: History, places: range) -> None:
        self.name = name
        self.job = history.jobs[places.start]
        """The last of the jobs that kept the first one's order of this stream."""
        for place in places[1:]:
            if history.change_at(place, name):
                break
            self.job = history.jobs[place]
        self.plan = self.job.plan.streams[name]
        self._history, self._places = history, places

    @cached_property
    def dataset_or_missing(self) -> Dataset | Missing:
        return self.job.datasets.startup_fault or self.job.datasets.dataset(self.name)

    @property
    def dataset(self) -> Dataset:
        return need(self.dataset_or_missing)

    @cached_property
    def schedule_or_missing(self) -> BatchSchedule | Missing:
        if self.name == "train":
            work = partial(self._history.training, self._places)
        else:
            work = partial(EvaluationHistory(self._history).schedule, self.name, self._places)
        return or_missing(work, (BatchlensError,))

    @property
    def schedule(self) -> BatchSchedule:
        return need(self.schedule_or_missing)

    @cached_property
    def sampler_or_missing(self) -> Sampler | Missing:
        sampler = or_missing(partial(self.job.sampler, self.name), (BatchlensError,))
        period = None if isinstance(sampler, Missing) else sampler.period
        schedule = known(self.schedule_or_missing)
        never_wraps = period and schedule and period >= schedule.reach
        return Sequential() if never_wraps else sampler

    @property
    def sampler(self) -> Sampler:
        return need(self.sampler_or_missing)

    @cached_property
    def known_schedule(self) -> BatchSchedule | None:
        """None where the settings do not say what an iteration reads."""
        schedule = known(self.schedule_or_missing)
        if schedule and schedule.ranges and known(self.sampler_or_missing):
            return schedule
        return None

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(*{part.corpus.dtype for part in self.dataset.parts})

    @cached_property
    def window_length(self) -> int | None:
        """None for a corpus read as stored, whose documents may be of any length."""
        return self.dataset.parts[0].window_length

    # Iterations to samples.

    def iteration_ranges(self, first: int, last: int) -> list[IterationRange]:
        """Return iterations first to last, both included, or raise if the run lacks any."""
        schedule = self.schedule
        if first > last:
            raise self._out_of_range(f"The range {first:,} to {last:,} is reversed")
        found = schedule.between(first, last)
        if self.name == "train" and (first < schedule.first or last > schedule.last):
            outside = first if first < schedule.first else max(first, schedule.last + 1)
            raise self._out_of_range(f"There is no iteration {outside:,}")
        if self.name != "train":
            # NeMo's last evaluation may come well before its last iteration.
            ending = schedule if schedule.ending else self._history.training(self._places)
            if not found or first < 1 or last > max(schedule.last, ending.last):
                raise self._no_evaluation(first, last)
        for stretch in found:
            stretch.check_known()
        return found

    def readable(self, first: int, last: int) -> list[IterationRange]:
        """Return the iterations that the model saw, or raise if their samples run out."""
        stretches = [
            stretch for stretch in self.iteration_ranges(first, last) if not stretch.thrown_away
        ]
        length = need(self.job.datasets.startup_fault or self.job.loader_length(self.name))
        if self.sampler.repeats:
            return stretches
        for stretch in stretches:
            if stretch.positions.stop > length:
                whole_batches = max(0, length - stretch.position) // stretch.size
                failing = stretch.first + whole_batches * stretch.every
                raise TrainerStops(
                    f"iteration {failing:,} reads past the end of the {self.name} stream, which "
                    f"has {length:,} samples. Iterations up to {failing - 1:,} can be shown"
                )
        return stretches

    def samples_of(self, iteration: int) -> Ints:
        """Return a batch's ids by micro-step, rank and slot, or none if it was thrown away."""
        stretches = self.readable(iteration, iteration)
        if stretches:
            return self.sampler.samples(stretches[0].position + self.entries_of(stretches[0]))
        return ints()

    def entries_of(self, batches: IterationRange) -> Ints:
        """Return which entry of the first of these batches each of its rows is."""
        layout = self.layout_at(batches.first)
        return _entries(layout, batches.size) if layout else np.arange(batches.size)

    def reads_of_iterations(self, first: int, last: int) -> Iterator[Reads]:
        for stretch in self.readable(first, last):
            entries = self.entries_of(stretch)
            for piece in pieces(range(len(stretch.positions)), _IDS_AT_ONCE):
                batches, rows = np.divmod(numbers(piece), stretch.size)
                positions = stretch.position + batches * stretch.size + entries[rows]
                iterations = stretch.first + batches * stretch.every
                yield self._reads(self.sampler.samples(positions), iterations, entries[rows])

    def _reads(self, samples: Ints, iterations: Ints, entries: Ints) -> Reads:
        reads = Reads(samples, iterations, *np.full((2, len(samples)), NEVER))
        for number, places in groups(np.searchsorted(self._history.starts, iterations) - 1):
            layout = self._history.jobs[max(0, number)].plan.streams[self.name].layout
            if layout:
                places = places[iterations[places] != NEVER]
                reads.micro_steps[places], reads.ranks[places], _ = layout.slots(entries[places])
        return reads

    def layout_at(self, iteration: int) -> MicroBatchLayout | None:
        """Return how the batch was dealt to the ranks then. A restart may have changed that."""
        return self._history.job_at(iteration).plan.streams[self.name].layout

    def require_layout(self, iteration: int) -> MicroBatchLayout:
        layout = self.layout_at(iteration)
        if not layout:
            raise MissingSetting(
                "To tell the ranks apart, give --micro-batch-size and --data-parallel-size"
            )
        return layout

    def ranks_of(self, iteration: int) -> Ints | None:
        """Return the data-parallel rank of each row of a batch, if the ranks are known."""
        layout = self.layout_at(iteration)
        batch = self.schedule.at(iteration)
        if not (layout and batch):
            return None
        return layout.slots(self.entries_of(batch))[1]

    def data_rank(self, global_rank: int, iteration: int) -> int:
        """Return the data-parallel rank whose data a global rank read."""
        ranks = self.require_layout(iteration).ranks
        layout = need(self._history.job_at(iteration).plan.rank_layout)
        world = ranks * layout.per_copy
        if global_rank >= world:
            raise RangeError(
                f"There is no global rank {global_rank}: these settings give "
                f"{counted(world, 'rank')}, numbered from 0"
            )
        return global_rank // layout.stride % ranks

    def slot(self, row: int, iteration: int = 1) -> BatchSlot | None:
        """Return where a row of a batch is read."""
        layout = self.layout_at(iteration)
        if not layout:
            return None
        batch = self.known_schedule.at(iteration) if self.known_schedule else None
        entry = self.entries_of(batch)[row] if batch and row < batch.size else row
        return BatchSlot(*(int(column[0]) for column in layout.slots(ints([entry]))))

    # Samples to iterations.

    def check_samples(self, samples: range) -> None:
        length = self.dataset.length
        if not 0 <= samples.start <= samples.stop <= length:
            raise RangeError(
                f"{misplaced(samples)}: the {self.name} stream has {length} samples, "
                f"so ids run from 0 to {length - 1}"
            )

    def readers(self, samples: Ints) -> tuple[Ints, Ints]:
        """Return pairs of (place in `samples`, an iteration that read it), earliest first."""
        places, iterations, _ = self._readings(samples)
        return places, iterations

    def _readings(self, samples: Ints) -> tuple[Ints, Ints, Ints]:
        places, positions = self.sampler.positions(samples, self.reach)
        among, iterations = self.schedule.readers(positions)
        order = np.argsort(iterations, kind="stable")
        return places[among][order], iterations[order], positions[among][order]

    @cached_property
    def reach(self) -> int:
        """One past the furthest position that the run draws. One pass, if its length is open."""
        if self.schedule.endless:
            return self.dataset.length
        return self.schedule.reach

    def reads_of_samples(self, samples: range, with_iterations: bool = True) -> Iterator[Reads]:
        """Yield these samples, each with the first iteration that read it."""
        self.check_samples(samples)
        for piece in pieces(samples, _IDS_AT_ONCE):
            first, rows = np.full((2, len(piece)), NEVER)
            if with_iterations and self.known_schedule:
                places, iterations, positions = self._readings(numbers(piece))
                read, earliest = np.unique(places, return_index=True)
                first[read] = iterations[earliest]
                rows[read] = self.schedule.rows_of(positions[earliest], first[read])
            yield self._reads(numbers(piece), first, rows)

    # Samples to windows.

    def read(self, samples: Ints) -> Windows:
        """Read windows. In a blend of many corpora, their dtype is that of those they touch."""
        return self._read_spans(samples, self.dataset.spans(samples))

    def read_tokens(self, samples: Ints) -> Windows:
        """Read windows whose documents are not wanted, which may be quicker."""
        return self._read_spans(samples, self.dataset.stretches(samples))

    def read_some(self, samples: Ints, start: int, count: int) -> tuple[Windows, Ints]:
        """Read at most `count` tokens of each stored document, with the documents' lengths."""
        spans = self.dataset.spans(samples)
        lengths = ints(np.bincount(spans.window, spans.length, len(samples)))
        if not self.window_length:
            skipped = np.minimum(start, spans.length)
            spans = spans._replace(offset=skipped, length=np.minimum(spans.length - skipped, count))
        return self._read_spans(samples, spans), lengths

    def _read_spans(self, samples: Ints, spans: Spans) -> Windows:
        parts = self.dataset.parts
        touched = np.unique(spans.part).tolist() if self.dataset.has_many_corpora else ()
        dtype = np.result_type(*{parts[n].corpus.dtype for n in touched}) if touched else self.dtype
        return Windows.read(samples, spans, parts, dtype)

    # Errors that say which iterations there are.

    def _no_evaluation(self, first: int, last: int) -> RangeError:
        schedule, hint = self.schedule, ""
        if schedule.ending and last > schedule.last:
            return self._out_of_range(f"No evaluation after iteration {last:,} can be shown")
        if schedule.ranges:
            nearest = sorted({schedule.at_or_before(first), schedule.at_or_after(last)})
            hint = f"; the nearest: {' and '.join(f'{n:,}' for n in nearest)}"
        span = f"all of iterations {first:,} to {last:,}" if first < last else f"iteration {last:,}"
        return self._out_of_range(f"No evaluation of the {self.name} stream followed {span}", hint)

    def _out_of_range(self, fault: str, hint: str = "") -> RangeError:
        schedule = self.schedule
        if not schedule.ranges:
            return RangeError(f"{fault}: {schedule.ending or 'the run has none'}")
        what = "iterations run" if self.name == "train" else "evaluations follow iterations"
        end = "" if schedule.endless else f" to {schedule.last}"
        why = f", and {schedule.ending}" if schedule.ending else ""
        return RangeError(f"{fault}: {what} from {schedule.first}{end}{why}{hint}")
