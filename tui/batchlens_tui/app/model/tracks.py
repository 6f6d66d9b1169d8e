"""The timeline's tracks as rows. They share one axis, and one cursor."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from batchlens.analysis.spikes import Spike
from batchlens.common.arrays import ints
from batchlens.common.phrases import percent
from batchlens_tui.app.model import timeline as kinds
from batchlens_tui.app.model.chart import BARS, Axis, Series, bars, figure, painted, plot
from batchlens_tui.app.model.legend import Legend
from batchlens_tui.app.model.rows import Row, dotted
from batchlens_tui.app.model.timeline import Event, Extent, Timeline

GUTTER = 9
MARKS = {
    kinds.CHECKPOINT: ("◆", "rule"),
    kinds.REPEAT: ("∞", "odd"),
    kinds.SKIPPED: ("×", "warn"),
    kinds.RESTART: ("↻", "accent"),
    kinds.ELSEWHERE: ("×", "warn"),
    kinds.HIT: ("/", "warn"),
    kinds.SUSPECT: ("●", "warn"),
    kinds.FAILURE: ("!", "bad"),
}


@dataclass(frozen=True)
class Tracks:
    timeline: Timeline
    span: Extent
    width: int
    cursor: int | None = None
    events: Sequence[Event] = ()
    marked: Extent | None = None

    @cached_property
    def axis(self) -> Axis:
        return Axis(*self.span, max(1, self.width - GUTTER))

    def loss(self, height: int) -> list[Row]:
        """The training loss, with its spikes in red and the validation losses as dots."""
        timeline, valid = self.timeline, self.timeline.validation
        rises = [range(self._column(s.onset), self._column(s.peak) + 1) for s in self._spikes]
        spiking = [(column, "", "bad") for columns in rises for column in columns]
        marks = [list(spiking) for _ in range(height)]
        if valid and height > 3:
            drawn = plot(timeline.loss, self.axis, height, valid)
            values = valid.envelope(self.axis, self.axis.columns)[1]
            for column in set(self.axis.columns_of(valid.iterations)) - {m[0] for m in spiking}:
                marks[drawn.level(values[column])].append((column, "•", "valid"))
        return self.curve("loss", timeline.loss, "accent", marks, valid if height > 3 else None)

    def curve(
        self,
        name: str,
        series: Series,
        style: str,
        marks: list[list[tuple[int, str, str]]],
        also: Series | None = None,
    ) -> list[Row]:
        """Return a row for each list of marks."""
        drawn = plot(series, self.axis, len(marks), also)
        marks[0] += [(column, "", "bad") for column in self.axis.columns_of(series.broken)]
        return [
            self._row(name if len(marks) == 1 else drawn.scale(y), glyphs, style, marks[y])
            for y, glyphs in enumerate(drawn.glyphs)
        ]

    def batch_sizes(self) -> Row:
        sizes = [self.timeline.batch_size_at(i) or np.nan for i in self._middles]
        largest = max(batches.size for batches in self.timeline.schedule.ranges)
        return self._row("batch", bars(np.array(sizes) / largest * 0.75), "rule", [])

    def mixture(self, height: int, legend: Legend) -> list[Row]:
        """The weights, stacked in the corpora's colours."""
        stacks: dict[int, list[tuple[str, str]]] = {}
        marks: list[list[tuple[int, str, str]]] = [[] for _ in range(height)]
        for column, iteration in enumerate(self._middles):
            weights = self.timeline.mixture_at(iteration)
            if id(weights) not in stacks:
                stacks[id(weights)] = _stack(weights, height, legend)
            for y, cell in enumerate(stacks[id(weights)] if weights else ()):
                marks[y].append((column, *cell))
        blank = " " * self.axis.columns
        return [self._row("" if y else "mixture", blank, "", marks[y]) for y in range(height)]

    def event_marks(self) -> Row:
        marks = []
        for kind in kinds.KINDS:
            iterations = ints(sorted(e.iteration for e in self.events if e.kind == kind))
            marks += [(column, *MARKS[kind]) for column in self.axis.columns_of(iterations)]
        return self._row("events", " " * self.axis.columns, "", marks)

    def ruler(self) -> Row:
        return [(" " * GUTTER, ""), *self.axis.ruler(self.cursor)]

    def bracket(self) -> Row:
        """The line under the tracks, which is heavy along the marked range."""
        first, last = self.marked or (0, -1)
        seen = self.marked and first <= self.span[1] and last >= self.span[0]
        columns = range(self._column(first), self._column(last) + 1) if seen else ()
        line = painted("─" * self.axis.columns, "quiet", [(c, "━", "warn strong") for c in columns])
        return [("└".rjust(GUTTER), "quiet"), *line]

    def figures(self) -> Row:
        """What the tracks read at the cursor."""
        timeline = self.timeline
        at = self.cursor or 0
        phrases = [_named("loss", timeline.loss.at(at), "accent")] if timeline.loss else []
        valid = timeline.validation
        last = int(valid.iterations.searchsorted(at, "right"))
        if last:
            when = (f" at {valid.iterations[last - 1]:,}", "quiet")
            phrases.append([*_named("• valid", valid.values[last - 1], "valid"), when])
        if timeline.gradient:
            phrases.append(_named("grad norm", timeline.gradient.at(at), "good"))
        size = timeline.batch_size_at(at)
        if size:
            phrases.append([("batch ", "rule"), (f"{size:,}", "strong")])
        return dotted(phrases, self.width)

    def weights(self, legend: Legend) -> Row:
        weights = sorted(self.timeline.mixture_at(self.cursor or 0).items(), key=lambda w: -w[1])
        phrases = (
            [(f"■ {legend.name(prefix)} ", legend.style(prefix)), (percent(weight), "")]
            for prefix, weight in weights
        )
        return [("│".rjust(GUTTER), "quiet"), *dotted(phrases, self.axis.columns)]

    def events_at_cursor(self) -> list[Event]:
        column = self._cursor_column
        near = (e for e in self.events if self.axis.holds(e.iteration))
        return sorted({e for e in near if self.axis.column(e.iteration) == column})

    def key(self) -> Row:
        """What lies under the cursor, or else what the marks mean."""
        said = [(event.kind, str(event), "") for event in self.events_at_cursor()]
        present = {event.kind for event in self.events}
        said = said or [(kind, kind, "quiet") for kind in kinds.KINDS if kind in present]
        phrases = ([MARKS[kind], (f" {text}", style)] for kind, text, style in said)
        return [(" " * GUTTER, ""), *dotted(phrases, self.axis.columns)]

    @property
    def _spikes(self) -> list[Spike]:
        first, last = self.span
        return [s for s in self.timeline.spikes if s.onset <= last and s.peak >= first]

    @cached_property
    def _middles(self) -> list[int]:
        return list(map(self.axis.iteration, range(self.axis.columns)))

    @cached_property
    def _cursor_column(self) -> int | None:
        seen = self.cursor is not None and self.axis.holds(self.cursor)
        return self.axis.column(self.cursor or 0) if seen else None

    def _column(self, iteration: int) -> int:
        return max(0, min(self.axis.columns - 1, self.axis.column(iteration)))

    def _row(self, label: str, glyphs: str, style: str, marks: list[tuple[int, str, str]]) -> Row:
        gutter = f"{label} {'┤' if label else '│'}".rjust(GUTTER)
        return [(gutter, "quiet"), *painted(glyphs, style, marks, self._cursor_column)]


def _named(name: str, value: float, style: str) -> Row:
    return [(f"{name} ", style), (figure(value), "strong")]


def _stack(weights: dict[Path, float], height: int, legend: Legend) -> list[tuple[str, str]]:
    """Return one column's cells from the top. Each shows its two largest corpora, in eighths."""
    total = sum(weights.values())
    if not total:
        return []
    tops = np.cumsum(list(weights.values())) / total
    owners = np.searchsorted(tops, (np.arange(8 * height) + 0.5) / (8 * height)).reshape(height, 8)
    looks = list(map(legend.style, weights))
    cells = []
    for eighths in owners[::-1].tolist():
        largest = dict(sorted(Counter(eighths).most_common(2)))
        lower = min(largest)
        upper = max(largest)
        filled = round(8 * largest[lower] / sum(largest.values()))
        cells.append((BARS[filled], f"{looks[lower]} on-{looks[upper]}"))
    return cells
