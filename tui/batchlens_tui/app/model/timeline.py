"""All that is known of a run along its iterations: from its log, and from its settings."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from batchlens.analysis.spikes import Spike, find_spikes
from batchlens.analysis.stats.repeats import milestones_of
from batchlens.analysis.summary import StreamSummary
from batchlens.common.arrays import ints
from batchlens.run.run import Run
from batchlens.schedule.batch_schedule import BatchSchedule
from batchlens.sources.logs.training_log import Evaluations, Lines, TrainingLog
from batchlens_tui.app.model.chart import Series
from batchlens_tui.app.model.legend import Legend
from batchlens_tui.reports.triage import failure_phrase

CHECKPOINT, REPEAT, SKIPPED, RESTART, HIT, SUSPECT, FAILURE = KINDS = (
    "checkpoint",
    "a corpus repeats",
    "skipped",
    "restart",
    "search hit",
    "suspect",
    "failure",
)
"""Where several share a column, the last of them shows."""
_FEWEST_SHOWN = 8  # Iterations, at the closest zoom.
_MOST_SKIPS_MARKED = 1000  # In one range of them.

Span = tuple[int, int]
"""Iterations, both ends included."""


@dataclass(frozen=True, order=True)
class Event:
    iteration: int
    kind: str
    remark: str = ""

    def __str__(self) -> str:
        return f"{self.remark or self.kind} at {self.iteration:,}"


@dataclass
class Timeline:
    loss: Series
    validation: Series
    gradient: Series
    spikes: list[Spike] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    logged: Span | None = None
    reached: int | None = None
    """The iteration of the log's last line, which after a rollback is not its highest."""
    schedule: BatchSchedule = field(default_factory=lambda: BatchSchedule([]))
    mixtures: dict[int, dict[Path, float]] = field(default_factory=dict)
    """The corpora's weights, from each iteration at which the order changed."""

    @staticmethod
    def of(run: Run, streams: dict[range, list[StreamSummary]]) -> "Timeline":
        """`streams` are those of each of the run's orders, by its jobs."""
        log = run.inputs.log if run.inputs.log and run.inputs.log.complete else None
        lines = log.curve if log else Lines.joined([])
        timeline = Timeline(
            Series.of(lines.iteration, lines.loss),
            Series.of(*(log.validation if log else Evaluations(ints(), np.empty(0)))),
            Series.of(lines.iteration, lines.gradient),
        )
        if log:
            timeline.spikes, timeline.events = find_spikes(log), list(_logged_events(log))
            timeline.reached = log.logged_until
        timeline.events += (Event(at, CHECKPOINT) for at in run.inputs.saved_iterations)
        if len(lines.iteration):
            timeline.logged = int(lines.iteration[0]), int(lines.iteration[-1])
        for view in run.views():
            for stream in streams.get(view.job_numbers, [])[:1]:
                timeline._add_order(view, stream)
        return timeline

    def _add_order(self, view: Run, train: StreamSummary) -> None:
        if not (schedule := view.stream().known_schedule):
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
    def whole(self) -> Span | None:
        planned = (self.schedule.first, self.schedule.last) if self.schedule.ranges else None
        ends = [*(planned or ()), *(self.logged or ())]
        ends += [event.iteration for event in self.events if event.kind == FAILURE]
        return (min(ends), max(ends)) if ends else None

    def shown(self, zoom: Span | None, cursor: int | None) -> Span | None:
        """Return the iterations in view. Unzoomed, they are those that have been trained."""
        if zoom or not (self.logged and (whole := self.whole)):
            return zoom or self.whole
        failures = [event.iteration for event in self.events if event.kind == FAILURE]
        ends = [*self.logged, *failures, cursor or whole[0]]
        return min(ends), max(*ends, min(whole[1], min(ends) + _FEWEST_SHOWN))

    def zoomed(self, span: Span, factor: float, cursor: int) -> Span:
        """Return a span `factor` times as long, in which the cursor keeps its place."""
        count = span[1] - span[0] + 1
        wanted = max(_FEWEST_SHOWN, round(count * factor))
        return self.fitted(cursor - round((cursor - span[0]) * wanted / count), wanted)

    def fitted(self, first: int, count: int) -> Span:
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


def repeats_of(run: Run, legend: Legend) -> list[Event]:
    """This takes a seek in the blend for each corpus."""
    return [
        Event(marks.repeats_from, REPEAT, f"{legend.name(prefix)} can repeat")
        for (prefix, _), marks in milestones_of(run).items()
        if marks.repeats_from
    ]


def _logged_events(log: TrainingLog) -> Iterator[Event]:
    yield from (Event(job.resumed_after + 1, RESTART) for job in log.jobs[1:])
    for failure in log.failures:
        if failure.iteration:
            yield Event(failure.iteration, FAILURE, failure_phrase(failure))
