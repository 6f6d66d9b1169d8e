"""Curves over iterations, drawn in Braille dots or as bars. A spike of one step always shows."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from batchlens.common.arrays import Array, Ints, ints
from batchlens.common.phrases import brief
from batchlens_tui.app.model.rows import Row, runs
from batchlens_tui.app.model.token_scale import TokenScale, round_step

_CELLS_FOR_TOKENS = 11
_TALLEST_BAR = 0.75  # Of a row, so that a track does not touch the one above.
BARS = " ▁▂▃▄▅▆▇█"
_BRAILLE = 0x2800
_DOTS = np.array([[1, 8], [2, 16], [4, 32], [64, 128]])  # A Braille cell's bits, from the top.
_SETTLING = 16  # The first sixteenth of a run may leave the top: its loss dwarfs the rest.
_EARLY_RISE = 1.1  # But what rises there to this many times its lowest so far stays in view.


@dataclass(frozen=True)
class Axis:
    """Iterations first to last, spread over some columns."""

    first: int
    last: int
    columns: int

    @property
    def count(self) -> int:
        return self.last - self.first + 1

    def holds(self, iteration: int) -> bool:
        return self.first <= iteration <= self.last

    def column(self, iteration: int) -> int:
        return (2 * (iteration - self.first) + 1) * self.columns // (2 * self.count)

    def iteration(self, column: int) -> int:
        return self.first + (2 * column + 1) * self.count // (2 * self.columns)

    def edges(self, slots: int) -> Ints:
        """Return the first iteration of each of these slots, and the one after the last."""
        return ints(self.first - (slots - 2 * np.arange(slots + 1) * self.count) // (2 * slots))

    def columns_of(self, iterations: Ints) -> list[int]:
        """Return the columns that hold any of some ascending iterations."""
        counts = np.diff(iterations.searchsorted(self.edges(self.columns)))
        return list(map(int, np.flatnonzero(counts)))

    def ruler(self, cursor: int | None = None, tokens: TokenScale | None = None) -> Row:
        """With `tokens`, it counts those."""
        cells = [(" ", "quiet")] * self.columns
        ticks = [(tick, f"{tick:,}") for tick in self._ticks()]
        if tokens:
            ticks = tokens.ticks(self.first, self.last, self.columns // _CELLS_FOR_TOKENS)
        labels = [(self.column(at), f"╵{text}", "quiet") for at, text in ticks if self.holds(at)]
        if cursor is not None and self.holds(cursor):
            at = self.column(cursor)
            count = brief(tokens.tokens_after(cursor)) if tokens else f"{cursor:,}"
            text = f"▲ {count}"
            if at + len(text) > self.columns:
                at = max(0, at - len(text) + 1)
                text = f"{count} ▲"
            labels = [t for t in labels if t[0] + len(t[1]) < at or t[0] > at + len(text)]
            labels.append((at, text, "strong"))
        for at, text, style in labels:
            if at + len(text) <= self.columns:
                cells[at : at + len(text)] = [(character, style) for character in text]
        return runs(cells)

    def _ticks(self) -> range:
        least = self.count * (len(f"{self.last:,}") + 6) / self.columns
        step = round_step(least)
        return range(-(-self.first // step) * step, self.last + 1, step)


@dataclass(frozen=True, eq=False)
class Series:
    iterations: Ints
    values: Array
    broken: Ints
    """The iterations at which it was NaN or infinite."""

    @staticmethod
    def of(iterations: Ints, values: Array) -> "Series":
        """As in a log's lines, NaN is no figure, and infinity a figure that was not a number."""
        finite = np.isfinite(values)
        if finite.all():
            return Series(iterations, values, ints())
        return Series(iterations[finite], values[finite], iterations[np.isinf(values)])

    @staticmethod
    def empty() -> "Series":
        return Series(ints(), np.empty(0), ints())

    @cached_property
    def is_constant(self) -> bool:
        """An empty one is too."""
        return not len(self.broken) and bool((self.values == self.values[:1]).all())

    def __bool__(self) -> bool:
        return bool(len(self.iterations) or len(self.broken))

    def at(self, iteration: int) -> float:
        """Return the figure of the line that covers an iteration, or NaN if none does."""
        if iteration in self.broken[self.broken.searchsorted(iteration) :][:1]:
            return math.inf
        place = int(self.iterations.searchsorted(iteration))
        near = self.iterations[max(0, place - 2) : place + 3]
        interval = np.diff(near).min() if len(near) > 1 else 1
        covered = place < len(self.iterations) and self.iterations[place] - iteration < interval
        return float(self.values[place]) if covered else math.nan

    def envelope(self, axis: Axis, slots: int) -> tuple[Array, Array]:
        """Return each slot's lowest and highest value. Those between two lines lie on the slope."""
        starts = self.iterations.searchsorted(axis.edges(slots))
        filled, values = starts[1:] > starts[:-1], self.values[: starts[-1]]
        low = np.full(slots, np.nan)
        if len(self.iterations):
            near = np.unique(np.clip([*starts - 1, *starts], 0, len(self.iterations) - 1))
            middles = axis.first - 0.5 + (np.arange(slots) + 0.5) * axis.count / slots
            low = np.interp(middles, self.iterations[near], self.values[near], np.nan, np.nan)
        high = low.copy()
        if filled.any():
            low[filled] = np.minimum.reduceat(values, starts[:-1][filled])
            high[filled] = np.maximum.reduceat(values, starts[:-1][filled])
        return low, high


@dataclass(frozen=True)
class Plot:
    glyphs: list[str]
    """One for each row, from the top."""
    bottom: float
    top: float
    behind: list[str]
    """The glyphs of the curves that are drawn behind it."""
    above: list[int]
    """The columns in which it leaves the top."""
    highest: float

    def level(self, value: float) -> int:
        """Return the row that a value lies in."""
        share = (self.top - value) / (self.top - self.bottom)
        return max(0, min(len(self.glyphs) - 1, int(share * len(self.glyphs))))

    def scale(self, y: int) -> str:
        """Return the figure beside a row, if it has one."""
        last = len(self.glyphs) - 1
        if not last or (y not in (0, last) and (y % 4 or y > last - 2)):
            return ""
        value = self.top - (self.top - self.bottom) * y / last
        if 0 < max(abs(self.top), abs(self.bottom)) < 0.01:
            return _small(value, 1)
        digits = 2 - math.floor(math.log10(self.top - self.bottom))
        if abs(value) < 1e5:
            return f"{value:.{min(4, max(0, digits - 1))}f}"
        return brief(value) if 0 < value < 1e15 else f"{value:.0e}"


@lru_cache(maxsize=16)
def plot(
    series: Series,
    axis: Axis,
    height: int,
    also: Series | None = None,
    behind: tuple[Series, ...] = (),
) -> Plot:
    """Draw a line, or bars where there is only one row. The scale leaves room for the others."""
    low, high = series.envelope(axis, axis.columns * (2 if height > 1 else 1))
    envelopes = [each.envelope(axis, len(low)) for each in behind]
    others = [edge for envelope in envelopes for edge in envelope]
    if also:
        others += also.envelope(axis, len(low))
    from_start = len(series.iterations) > _SETTLING and axis.first <= series.iterations[0]
    skipped = int(np.isfinite(low).sum()) // _SETTLING if from_start else 0
    early = high[:skipped]
    rises = early[early > _EARLY_RISE * np.fmin.accumulate(early)]
    tops = np.concatenate([rises, *(each[skipped:] for each in (high, *others))])
    bottom = _extremes(np.concatenate([low, *others]))[0]
    top = _extremes(tops)[1]
    if top <= bottom:
        top = bottom + (abs(bottom) or 1) * 1e-3

    def scaled(low: Array, high: Array) -> tuple[Array, Array]:
        """What lies wholly above the top is left out. Drawn there, it would look like a plateau."""
        is_in_view = low <= top
        lower = np.where(is_in_view, (low - bottom) / (top - bottom), np.nan)
        upper = np.where(is_in_view, (high - bottom) / (top - bottom), np.nan)
        return lower, np.minimum(upper, 1)

    if height == 1:
        rows = [bars(scaled(low, high)[1] * _TALLEST_BAR)]
    else:
        rows = _braille(_dots(*scaled(low, high), height))
    for column in axis.columns_of(series.broken):
        rows[0] = f"{rows[0][:column]}!{rows[0][column + 1 :]}"
    rows_behind = []
    if envelopes and height > 1:
        layers = [_dots(*scaled(*envelope), height) for envelope in envelopes]
        rows_behind = _braille(np.logical_or.reduce(layers))
    above = np.flatnonzero((high > top).reshape(axis.columns, -1).any(axis=1)).tolist()
    return Plot(rows, bottom, top, rows_behind, above, _extremes(high)[1])


def bars(heights: Array) -> str:
    """Return a bar for each height from 0 to 1, and a blank for NaN."""
    eighths = np.nan_to_num(1 + np.round(heights * 7)).astype(int)
    return "".join(BARS[eighth] for eighth in eighths)


def painted(
    glyphs: str, style: str, marks: Iterable[tuple[int, str, str]], cursor: int | None = None
) -> Row:
    """Lay marks over a row: a column, a glyph or none, and a look. The cursor hides nothing."""
    cells = [(glyph, style) for glyph in glyphs]
    for column, glyph, marked in marks:
        cells[column] = glyph or cells[column][0], marked
    if cursor is not None:
        glyph, under = cells[cursor]
        blank = glyph == " "
        cells[cursor] = "│" if blank else glyph, "pointer" if blank else f"{under} pointed-at"
    return runs(cells)


def figure(value: float) -> str:
    if not math.isfinite(value):
        return "NaN" if math.isinf(value) else "–"
    if 0 < abs(value) < 0.01:
        return _small(value, 2)
    if abs(value) < 100:
        return f"{value:.3f}"
    if abs(value) < 1e6:
        return f"{value:.0f}"
    return f"{value:.0e}"


def _small(value: float, digits: int) -> str:
    if not value:
        return "0"
    return f"{value:.{digits}e}".replace("e-0", "e-")


def _extremes(values: Array) -> tuple[float, float]:
    values = values[np.isfinite(values)]
    if len(values):
        return (float(values.min()), float(values.max()))
    return (0.0, 0.0)


def _dots(low: Array, high: Array, height: int) -> Array:
    # Each slot reaches halfway to its neighbours, so that the line has no gaps.
    lowest = low.copy()
    highest = high.copy()
    for own, other in (slice(1, None), slice(-1)), (slice(-1), slice(1, None)):
        lowest[own] = np.fmin(lowest[own], (low[own] + high[other]) / 2)
        highest[own] = np.fmax(highest[own], (high[own] + low[other]) / 2)
    levels = np.arange(4 * height)[::-1, None]
    lowest, highest = (np.round(each * (4 * height - 1)) for each in (lowest, highest))
    return np.asarray((lowest <= levels) & (levels <= highest)).reshape(height, 4, -1, 2)


def _braille(dots: Array) -> list[str]:
    codes = (dots * _DOTS[:, None, :]).sum(axis=(1, 3))
    characters = np.where(codes, _BRAILLE + codes, ord(" "))
    return ["".join(map(chr, row)) for row in characters.tolist()]
