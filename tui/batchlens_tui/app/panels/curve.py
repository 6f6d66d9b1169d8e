"""The loss and the gradient norm as bars, with the cursor and the suspects on them."""

import math
from collections.abc import Mapping

import numpy as np

from batchlens.analysis.spikes import Spike
from batchlens.common.arrays import Array, ints
from batchlens.common.phrases import counted
from batchlens.sources.logs.training_log import Lines
from batchlens_tui.app.model.layouts import Row
from batchlens_tui.app.panels.drawing import Drawn, fitted

_BARS = " ▁▂▃▄▅▆▇█"
_LABEL = 12


class Curve(Drawn):
    """One row high, the two curves lie side by side. Higher, they are stacked over an axis."""

    def __init__(self) -> None:
        super().__init__()
        self.display = False
        self._lines: Lines | None = None
        self._spikes: list[Spike] = []
        self._heights: dict[tuple[str, int], Array] = {}
        self._cursor: int | None = None
        self.suspects: Mapping[int, int] = {}

    def show(self, lines: Lines | None, spikes: list[Spike]) -> None:
        self._lines, self._spikes, self._heights = lines, spikes, {}
        self.display = lines is not None and len(lines.iteration) > 0
        self.refresh()

    def point_at(self, iteration: int | None) -> None:
        if iteration != self._cursor:
            self._cursor = iteration
            self.repaint()

    def row_at(self, y: int) -> Row:
        width, height = self.size.width, self.size.height
        if not self._lines or width < 2 * _LABEL + 8:
            return []
        if height == 1:
            if np.isnan(self._lines.gradient[-1]):
                return self._bars("loss", width - 1, 0, 1)
            share = _LABEL + (width - 2 * _LABEL) * 2 // 3
            loss = self._bars("loss", share - 1, 0, 1)
            return [*loss, (" ", ""), *self._bars("grad", width - share, 0, 1)]
        if y < height - 2:
            return self._bars("loss", width, height - 3 - y, height - 2)
        return self._bars("grad", width, 0, 1) if y == height - 2 else self._axis(width - _LABEL)

    def _column(self, iteration: int, columns: int) -> int:
        assert self._lines
        first, last = int(self._lines.iteration[0]), int(self._lines.iteration[-1])
        return max(0, min(columns - 1, (iteration - first) * columns // (last - first + 1)))

    def _bars(self, name: str, width: int, level: int, levels: int) -> Row:
        assert self._lines
        values = self._lines.loss if name == "loss" else self._lines.gradient
        columns, usual_look = width - _LABEL, "accent" if name == "loss" else "quiet"
        if (name, columns) not in self._heights:
            self._heights[name, columns] = _heights(self._lines.iteration, values, columns)
        spiking = {self._column(spike.peak, columns) for spike in self._spikes}
        cursor = None if self._cursor is None else self._column(self._cursor, columns)
        row = [(self._label(name, values) if not level else " " * _LABEL, "quiet")]
        for column, height in enumerate(self._heights[name, columns].tolist()):
            bar = _bar(height, level, levels)
            if column == cursor:
                row.append(("│" if self.size.height == 1 or bar == " " else bar, "strong"))
            else:
                row.append((bar, "bad" if column in spiking else usual_look))
        return row

    def _label(self, name: str, values: Array) -> str:
        """With the figure of the line that covers the cursor's iteration, if one does."""
        assert self._lines
        place = int(np.searchsorted(self._lines.iteration, self._cursor or 0))
        near = self._lines.iteration[max(0, place - 2) : place + 3]
        interval = np.diff(near).min() if len(near) > 1 else 1
        ahead = self._lines.iteration[place : place + 1] - (self._cursor or 0)
        value = values[place] if self._cursor and (ahead < interval).any() else np.nan
        return f"{name} {_figure(value)}".ljust(_LABEL)

    def _axis(self, columns: int) -> Row:
        assert self._lines
        first, last = (f"{int(self._lines.iteration[end]):,}" for end in (0, -1))
        cells = [(character, "quiet") for character in first + last.rjust(columns - len(first))]
        for iteration in (iteration for iteration, count in self.suspects.items() if count):
            cells[self._column(iteration, columns)] = "●", "warn"
        if self._cursor is not None:
            cells[self._column(self._cursor, columns)] = "▲", "strong"
        here = self.suspects.get(self._cursor or -1)
        label = "" if here is None else counted(here, "suspect")
        return [(fitted(label, _LABEL), "warn"), *cells]


def _bar(height: float, level: int, levels: int) -> str:
    """The part of a bar, from 0 to 1 high, that lies in one of several rows."""
    if not math.isfinite(height):
        return "!" if height > 0 else " "
    eighths = 1 + round(min(height, 1) * (8 * levels - 1)) - 8 * level
    return _BARS[max(0, min(8, eighths))]


def _figure(value: float) -> str:
    if not np.isfinite(value):
        return "NaN" if np.isinf(value) else ""
    return format(value, ".3f" if abs(value) < 100 else ".0f" if abs(value) < 1e6 else ".0e")


def _heights(iterations: Array, values: Array, columns: int) -> Array:
    """Each column's highest value, so that a spike of one step shows; from 0 to 1."""
    first, span = int(iterations[0]), int(iterations[-1] - iterations[0]) + 1
    edges = ints([first - (-column * span // columns) for column in range(columns)])
    firsts = np.minimum(np.searchsorted(iterations, edges), len(values) - 1)
    highest = np.fmax.reduceat(values, firsts)
    # The first steps' loss dwarfs the rest, and may run off the top.
    settled = highest[columns // 16 :]
    if not len(settled := settled[np.isfinite(settled)]):
        return highest
    low, high = float(settled.min()), float(settled.max())
    return np.asarray(np.maximum(0, (highest - low) / max(high - low, 1e-9)))
