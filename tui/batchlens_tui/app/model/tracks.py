"""The timeline's tracks as rows. They share one axis, and one cursor."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from batchlens.analysis.spikes import Spike
from batchlens.common.arrays import ints
from batchlens.common.phrases import counted, percent
from batchlens_tui.app.model import timeline as kinds
from batchlens_tui.app.model.chart import BARS, Axis, Plot, Series, bars, figure, painted, plot
from batchlens_tui.app.model.legend import Legend
from batchlens_tui.app.model.rows import Row, dotted
from batchlens_tui.app.model.timeline import Event, Extent, Timeline

GUTTER = 9
_DENSE = 0.25  # Of the columns. Marks of a kind that fills more become dots.
_WORDY_FROM = 100
MARKS = {
    kinds.CHECKPOINT: ("◆", "rule"),
    kinds.REPEAT: ("∞", "odd"),
    kinds.SKIPPED: ("×", "warn"),
    kinds.RESTART: ("↻", "accent"),
    kinds.ELSEWHERE: ("×", "warn"),
    kinds.HIT: ("/", "warn"),
    kinds.SUSPECT: ("●", "warn"),
    kinds.MARK: ("⚑", "accent"),
    kinds.FAILURE: ("!", "bad"),
}
_ZERO = Series(ints([0, 2**53]), np.zeros(2), ints())


@dataclass(frozen=True)
class Tracks:
    timeline: Timeline
    span: Extent
    width: int
    cursor: int | None = None
    events: Sequence[Event] = ()
    marked: Extent | None = None
    by_tokens: bool = False
    reads: Series | None = None
    other_loss: Series | None = None
    """Of a second run, at our iterations."""
    difference: Series | None = None
    other_name: str = ""

    @cached_property
    def axis(self) -> Axis:
        return Axis(*self.span, max(1, self.width - GUTTER))

    def loss(self, height: int) -> list[Row]:
        """The training loss, with its spikes in red and the validation losses as dots."""
        timeline, valid = self.timeline, self.timeline.validation
        rises = [range(self._column(s.onset), self._column(s.peak) + 1) for s in self._spikes]
        spiking = [(column, "", "bad") for columns in rises for column in columns]
        marks = [list(spiking) for _ in range(height)]
        if self.other_loss is not None:
            return self.curve(
                "loss", timeline.loss, "accent", marks, None, (self.other_loss,), "other"
            )
        behind = timeline.other_jobs if height > 3 else ()
        if valid and height > 3:
            drawn = plot(timeline.loss, self.axis, height, valid, behind)
            values = valid.envelope(self.axis, self.axis.columns)[1]
            for column in set(self.axis.columns_of(valid.iterations)) - {m[0] for m in spiking}:
                marks[drawn.level(values[column])].append((column, "•", "valid"))
        also = valid if height > 3 else None
        return self.curve("loss", timeline.loss, "accent", marks, also, behind)

    def curve(
        self,
        name: str,
        series: Series,
        style: str,
        marks: list[list[tuple[int, str, str]]],
        also: Series | None = None,
        behind: tuple[Series, ...] = (),
        style_behind: str = "quiet",
    ) -> list[Row]:
        """Return a row for each list of marks."""
        drawn = plot(series, self.axis, len(marks), also, behind)
        for y, glyphs in enumerate(drawn.behind):
            for column, glyph in enumerate(glyphs):
                if glyph != " " and drawn.glyphs[y][column] == " ":
                    marks[y] = [mark for mark in marks[y] if mark[0] != column or mark[1]]
                    marks[y].insert(0, (column, glyph, style_behind))
        marks[0] += _off_the_top(drawn, style)
        marks[0] += [(column, "!", "bad") for column in self.axis.columns_of(series.broken)]
        return [
            self._row(name if len(marks) == 1 else drawn.scale(y), glyphs, style, marks[y])
            for y, glyphs in enumerate(drawn.glyphs)
        ]

    def named_curve(self, name: str, series: Series, style: str, height: int) -> list[Row]:
        """A single row has its name for a scale. Above several, the name takes a row."""
        if height == 1:
            return self.curve(name, series, style, [[]])
        heading = [(f"{name} ".rjust(GUTTER - 1), style), ("│", "quiet")]
        return [heading, *self.curve(name, series, style, [[] for _ in range(height - 1)])]

    def difference_curve(self, height: int) -> list[Row]:
        """Our loss less the other run's, over a line at 0."""
        assert self.difference
        heading = [("diff ".rjust(GUTTER - 1), "warn"), ("│", "quiet")]
        marks: list[list[tuple[int, str, str]]] = [[] for _ in range(height - 1)]
        return [heading, *self.curve("", self.difference, "warn", marks, None, (_ZERO,))]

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
            if not weights:
                continue
            if id(weights) not in stacks:
                stacks[id(weights)] = _stack(weights, height, legend)
            for y, cell in enumerate(stacks[id(weights)]):
                marks[y].append((column, *cell))
        blank = " " * self.axis.columns
        return [self._row("" if y else "mixture", blank, "", marks[y]) for y in range(height)]

    def event_marks(self) -> Row:
        marks = []
        for kind, columns in self._columns_by_kind.items():
            marks += [(column, *self._mark(kind)) for column in columns]
        return self._row("events", " " * self.axis.columns, "", marks)

    @cached_property
    def _columns_by_kind(self) -> dict[str, list[int]]:
        """The kinds in view, each drawn over those before it."""
        found = {}
        for kind in kinds.KINDS:
            iterations = ints(sorted(e.iteration for e in self.events if e.kind == kind))
            found[kind] = self.axis.columns_of(iterations)
        in_view = [kind for kind in found if found[kind]]
        in_view.sort(key=lambda kind: -max(len(found[kind]), _DENSE * self.axis.columns))
        return {kind: found[kind] for kind in in_view}

    def _mark(self, kind: str) -> tuple[str, str]:
        glyph, style = MARKS[kind]
        if len(self._columns_by_kind[kind]) > _DENSE * self.axis.columns:
            return "·", style
        return glyph, style

    def ruler(self) -> Row:
        tokens = self.timeline.tokens if self.by_tokens else None
        return [(" " * GUTTER, ""), *self.axis.ruler(self.cursor, tokens)]

    def bracket(self) -> Row:
        """The line under the tracks, which is heavy along the marked range."""
        first, last = self.marked or (0, -1)
        seen = self.marked and first <= self.span[1] and last >= self.span[0]
        columns = range(self._column(first), self._column(last) + 1) if seen else ()
        line = painted("─" * self.axis.columns, "quiet", [(c, "━", "warn strong") for c in columns])
        return [("└".rjust(GUTTER), "quiet"), *line]

    def figures(self) -> Row:
        """What the tracks read at the cursor."""
        return dotted(self._figures(tersely=self.width < _WORDY_FROM), self.width)

    def _figures(self, tersely: bool) -> list[Row]:
        timeline = self.timeline
        at = self.cursor or 0
        phrases = [_named("loss", timeline.loss.at(at), "accent")] if timeline.loss else []
        if self.other_loss and self.difference is not None:
            phrases.append(_named(self.other_name, self.other_loss.at(at), "other"))
            gap = self.difference.at(at)
            phrases.append(
                [("diff ", "warn"), (f"{gap:+.3f}" if np.isfinite(gap) else "–", "strong")]
            )
        elif timeline.validation:
            is_crowded = tersely and bool(timeline.step_seconds)
            phrases.append(self._last_validation(at, with_iteration=not is_crowded))
        if self.reads:
            place = int(self.reads.iterations.searchsorted(at, "right")) - 1
            count = self.reads.values[max(0, place)]
            phrases.append([("read ", "warn"), (counted(int(count), "time"), "strong")])
        if timeline.gradient:
            phrases.append(_named("grad norm", timeline.gradient.at(at), "good"))
        if timeline.learning_rate:
            phrases.append(_named("lr", timeline.learning_rate.at(at), "rule"))
        if timeline.step_seconds:
            phrases.append([*_named("step", timeline.step_seconds.at(at), "quiet"), (" s", "")])
        if timeline.schedule.ranges:
            size = timeline.batch_size_at(at)
            phrases.append([("batch ", "rule"), (f"{size:,}" if size else "–", "strong")])
        return phrases

    def _last_validation(self, at: int, with_iteration: bool) -> Row:
        valid = self.timeline.validation
        last = int(valid.iterations.searchsorted(at, "right"))
        if not last:
            return _named("• valid", np.nan, "valid")
        when = f" at {valid.iterations[last - 1]:,}" if with_iteration else ""
        return [*_named("• valid", valid.values[last - 1], "valid"), (when, "quiet")]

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
        here = self.events_at_cursor()
        phrases = []
        for kind in reversed(self._columns_by_kind):
            events = [event for event in here if event.kind == kind]
            if events:
                more = f" and {len(events) - 1:,} more" if events[1:] else ""
                phrases.append([MARKS[kind], (f" {events[0]}{more}", "")])
        if not phrases or all(self._mark(event.kind) != MARKS[event.kind] for event in here):
            for kind in self._columns_by_kind:
                if not any(event.kind == kind for event in here):
                    phrases.append([self._mark(kind), (f" {kind}", "quiet")])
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


def _off_the_top(drawn: Plot, style: str) -> list[tuple[int, str, str]]:
    """Return arrows where a curve is above the chart, and how far it goes if there is room."""
    marks = [(column, "↑", style) for column in drawn.above]
    if not marks or len(drawn.glyphs) == 1:
        return marks
    label = f" up to {figure(drawn.highest)} "
    start = drawn.glyphs[0].find(" " * len(label), drawn.above[-1] + 1)
    if start >= 0:
        marks += [(start + place, letter, "quiet") for place, letter in enumerate(label)]
    return marks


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
