"""All that is known of a run along its iterations: from its log, and from its settings."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from batchlens.analysis.spikes import Spike, find_spikes, is_on_line
from batchlens.analysis.stats.repeats import milestones_of
from batchlens.analysis.summary import StreamSummary
from batchlens.common.arrays import ints
from batchlens.config.settings import SEQ_LENGTH
from batchlens.run.run import Run
from batchlens.run.segment import Segment
from batchlens.schedule.batch_schedule import BatchSchedule
from batchlens.sources.logs.lines import Lines
from batchlens.sources.logs.training_log import Evaluations, TrainingLog
from batchlens_tui.app.model.chart import Series
from batchlens_tui.app.model.legend import Legend
from batchlens_tui.app.model.token_scale import TokenScale
from batchlens_tui.reports.jobs import label
from batchlens_tui.reports.triage import failure_phrase

CHECKPOINT, REPEAT, SKIPPED, RESTART, ELSEWHERE, HIT, SUSPECT, MARK, FAILURE = KINDS = (
    "checkpoint",
    "a corpus repeats",
    "skipped",
    "restart",
    "in another job",
    "search hit",
    "suspect",
    "mark",
    "failure",
)
"""Where several share a column, the rarest shows, or else the last of these."""
_FEWEST_SHOWN = 8  # Iterations, at the closest zoom.
_MOST_SKIPS_MARKED = 1000  # In one range of them.

Extent = tuple[int, int]
"""Iterations, both ends included."""


@dataclass(frozen=True, order=True)
class Event:
    iteration: int
    kind: str
    remark: str = ""

    def __str__(self) -> str:
        return f"{self.remark or self.kind} at {self.iteration:,}"


@dataclass(eq=False)
class Timeline:
    loss: Series
    validation: Series
    gradient: Series
    learning_rate: Series
    step_seconds: Series
    other_jobs: tuple[Series, ...] = ()
    """The losses of the iterations that jobs ran beside this line."""
    tokens: TokenScale | None = None
    spikes: list[Spike] = field(default_factory=list)
    """Those of this line."""
    every_spike: list[Spike] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    logged: Extent | None = None
    reached: int | None = None
    """The iteration of the log's last line."""
    schedule: BatchSchedule = field(default_factory=lambda: BatchSchedule([]))
    mixtures: dict[int, dict[Path, float]] = field(default_factory=dict)
    """The corpora's weights, from each iteration at which the order changed."""

    @staticmethod
    def of(run: Run, streams: dict[Segment, list[StreamSummary]]) -> "Timeline":
        """`streams` are those of each of the run's orders."""
        log = run.log if run.log and run.log.complete else None
        lines = log.curve if log else Lines.joined([])
        timeline = Timeline(
            Series.of(lines.iteration, lines.loss),
            Series.of(*(log.validation if log else Evaluations(ints(), np.empty(0)))),
            Series.of(lines.iteration, lines.gradient),
            Series.of(lines.iteration, lines.learning_rate),
            Series.of(lines.iteration, lines.step_seconds),
        )
        if log:
            timeline.every_spike = sorted(find_spikes(log), key=lambda s: (s.onset, s.job))
            timeline.spikes = [spike for spike in timeline.every_spike if is_on_line(spike, log)]
            timeline.events = list(_logged_events(log, timeline.every_spike))
            timeline.reached = log.logged_until
            timeline.other_jobs = tuple(_losses_off_the_line(log))
        timeline.events += (Event(at, CHECKPOINT) for at in run.checkpoints)
        if len(lines.iteration):
            timeline.logged = int(lines.iteration[0]), int(lines.iteration[-1])
        for segment, summaries in streams.items():
            if summaries:
                timeline._add_order(segment, summaries[0])
        timeline.tokens = _token_scale(run, timeline.schedule)
        return timeline

    def _add_order(self, segment: Segment, train: StreamSummary) -> None:
        schedule = segment.stream().known_schedule
        if not schedule:
            return
        if schedule.endless:
            one_pass = schedule.iteration_consuming(train.length or 0) - 1
            schedule = schedule.until(max(one_pass, self.logged[1] if self.logged else 1))
        self.schedule = BatchSchedule([*self.schedule.ranges, *schedule.ranges])
        weights = self.mixtures.setdefault(schedule.first, {})
        for share in train.shares:
            weights[share.prefix] = weights.get(share.prefix, 0) + (share.weight or 0)
        for skipped in (batches for batches in schedule.ranges if batches.thrown_away):
            every = 1 + skipped.count // _MOST_SKIPS_MARKED
            self.events += (
                Event(i, SKIPPED) for i in range(skipped.first, skipped.last + 1, every)
            )

    @property
    def whole(self) -> Extent | None:
        planned = (self.schedule.first, self.schedule.last) if self.schedule.ranges else None
        ends = [*(planned or ()), *(self.logged or ()), *self._ends_of_other_jobs]
        ends += [event.iteration for event in self.events if event.kind == FAILURE]
        return (min(ends), max(ends)) if ends else None

    def shown(self, zoom: Extent | None, cursor: int | None) -> Extent | None:
        """Return the iterations in view. Unzoomed, they are those that have been trained."""
        if zoom:
            return zoom
        whole = self.whole
        if not (self.logged and whole):
            return whole
        failures = [event.iteration for event in self.events if event.kind == FAILURE]
        ends = [*self.logged, *self._ends_of_other_jobs, *failures, cursor or whole[0]]
        return min(ends), max(*ends, min(whole[1], min(ends) + _FEWEST_SHOWN))

    @property
    def _ends_of_other_jobs(self) -> list[int]:
        return [int(loss.iterations[-1]) for loss in self.other_jobs]

    def zoomed(self, span: Extent, factor: float, cursor: int) -> Extent:
        """Return a span `factor` times as long, in which the cursor keeps its place."""
        count = span[1] - span[0] + 1
        wanted = max(_FEWEST_SHOWN, round(count * factor))
        return self.fitted(cursor - round((cursor - span[0]) * wanted / count), wanted)

    def fitted(self, first: int, count: int) -> Extent:
        low, high = self.whole or (1, 1)
        first = max(low, min(first, high - count + 1))
        return first, min(high, first + count - 1)

    def mixture_at(self, iteration: int) -> dict[Path, float]:
        if not self.schedule.first <= iteration <= self.schedule.last:
            return {}
        return self.mixtures[max(first for first in self.mixtures if first <= iteration)]

    def batch_size_at(self, iteration: int) -> int | None:
        batch = self.schedule.at(iteration)
        return batch.size if batch else None


def _losses_off_the_line(log: TrainingLog) -> Iterator[Series]:
    on_line_until = {leg.job: leg.until for leg in log.line}
    for job in log.jobs:
        until = on_line_until.get(job, 0)
        if (job.curve.last or 0) <= until:
            continue
        lines = job.curve.select(job.curve.iteration > until)
        loss = Series.of(lines.iteration, lines.loss)
        if len(loss.iterations):
            yield loss


def _token_scale(run: Run, schedule: BatchSchedule) -> TokenScale | None:
    stretches = []
    for batches in schedule.ranges:
        length = run.segment_at(batches.first).config.known(SEQ_LENGTH)
        if not length:
            return None
        stretches.append((batches.last, batches.size * length))
    if not stretches:
        return None
    first = schedule.ranges[0]
    before = first.consumed * stretches[0][1] // first.size
    return TokenScale.of(first.first - 1, before, stretches)


def repeats_of(run: Run, legend: Legend) -> list[Event]:
    """This takes a seek in the blend for each corpus."""
    return [
        Event(marks.repeats_from, REPEAT, f"{legend.name(prefix)} can repeat")
        for (prefix, _), marks in milestones_of(run).items()
        if marks.repeats_from
    ]


def _logged_events(log: TrainingLog, spikes: list[Spike]) -> Iterator[Event]:
    """What happened on another line is marked with its job, since the curve does not show it."""
    for leg in log.line[1:]:
        yield Event(leg.after + 1, RESTART)
    for spike in spikes:
        if not is_on_line(spike, log):
            yield Event(
                spike.onset, ELSEWHERE, f"spike of {label(log, spike.job, spike.rolled_back)}"
            )
    for failure in log.failures:
        if not failure.iteration:
            continue
        phrase = failure_phrase(failure)
        if log.job_at(failure.iteration).number == failure.job:
            yield Event(failure.iteration, FAILURE, phrase)
        else:
            rolled_back = log.is_rolled_back(failure.job, failure.iteration)
            yield Event(
                failure.iteration, ELSEWHERE, f"{phrase} in {label(log, failure.job, rolled_back)}"
            )
