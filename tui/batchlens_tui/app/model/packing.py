"""Where a window's documents end, and whether an EOD says so."""

from dataclasses import dataclass

import numpy as np

from batchlens.common.arrays import Ints, ints
from batchlens.run.window import Window
from batchlens_tui.app.model.rows import Row, runs
from batchlens_tui.app.model.view import View


@dataclass(frozen=True, eq=False)
class PackingStrip:
    length: int
    wanted: int | None
    """The length that the run needs."""
    documents: int
    padding: int
    ends: Ints
    """The last token of each document that another one follows."""
    eods: Ints | None
    unended: Ints
    """Those of `ends` that should be an EOD, and are not."""

    @staticmethod
    def of(view: View, window: Window, length: int) -> "PackingStrip":
        """`length` is the whole window's, of which only the first page may have been read."""
        spans = [span for span in window.documents if span.document is not None]
        stops = np.cumsum(ints([span.length for span in spans]))
        text = window.tokens[: int(stops.max(initial=0))]
        ends = stops[(stops > 0) & (stops < len(text))] - 1
        eods = None
        unended = ints()
        if view.eod_id is not None and length == len(window.tokens):
            eods = np.flatnonzero(text == view.eod_id)
            if len(ends) and not spans[0].corpus.split_into_sentences:
                unended = ends[text[ends] != view.eod_id]
        padding = len(window.tokens) - len(text)
        return PackingStrip(length, view.window_length, len(spans), padding, ends, eods, unended)

    @property
    def has_wrong_length(self) -> bool:
        return self.wanted not in (None, self.length)

    def strip(self, width: int, style: str, in_view: range | None = None) -> Row:
        """Draw the window as a bar. Its glyphs differ, so that it needs no colour."""
        scale = max(self.length, self.wanted or 1)
        cells = [("━", style)] * width
        if in_view is not None or self.padding or self.length < scale:
            cells = [self._cell(column, width, scale, style, in_view) for column in range(width)]
        eods = ints() if self.eods is None else self.eods
        marks = (self.ends, ("│", style)), (eods, ("┃", "strong")), (self.unended, ("╳", "bad"))
        for places, mark in marks:
            for column in set((places * width // scale).tolist()):
                cells[column] = mark
        if self.has_wrong_length:
            cells[min(width - 1, self.length * width // scale)] = "!", "bad"
        return runs(cells)

    def _cell(
        self, column: int, width: int, scale: int, style: str, in_view: range | None
    ) -> tuple[str, str]:
        start, stop = column * scale // width, (column + 1) * scale // width
        if start >= self.length:
            return " ", ""
        if start >= self.length - self.padding:
            return "╌", "quiet"
        if in_view is None or (start < in_view.stop and stop >= in_view.start):
            return "━", style
        return "─", "quiet"
