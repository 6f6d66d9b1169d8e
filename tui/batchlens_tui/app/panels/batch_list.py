"""The batch as a list: one row a window."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from textual import events

from batchlens.analysis.triage import Suspect
from batchlens.common.escaping import escape
from batchlens_tui.app.model.frame import Frame, RowPreview
from batchlens_tui.app.model.layouts import Row
from batchlens_tui.app.model.view import Place
from batchlens_tui.app.panels.drawing import Scrolled, fitted, scrolled_to

_NARROW = 70
_WORDS = ("corpus", "flags")  # The other columns hold figures, and align to the right.


class BatchList(Scrolled):
    """It draws the frame that was loaded last, and moves from the place that was asked for last."""

    def __init__(self, go: Callable[[Place], None]) -> None:
        super().__init__()
        self._go = go
        self._top = 0
        self._wanted: Place | None = None
        self._order: Sequence[int] = ()
        self._frame: Frame | None = None
        self.suspects: Mapping[int, Suspect] = {}

    @property
    def room(self) -> int:
        return max(1, self.size.height - 1)

    def aim_at(self, place: Place, order: Sequence[int]) -> Sequence[int]:
        """Returns the rows that will be visible."""
        self._wanted, self._order = place, order
        self._top = scrolled_to(order.index(place.row), self._top, self.room, len(order))
        return order[self._top : self._top + self.room]

    def show(self, frame: Frame | None) -> None:
        self._frame = frame
        self.repaint()

    def move(self, by: int) -> None:
        if not (place := self._wanted):
            return
        index = self._order.index(place.row) + by
        if abs(by) == 1 and not 0 <= index < place.size and (beyond := place.over_the_edge(by)):
            self._go(beyond)
        else:
            self._go(replace(place, row=self._order[max(0, min(index, place.size - 1))]))

    def on_click(self, event: events.Click) -> None:
        frame, offset = self._frame, event.get_content_offset(self)
        if frame and offset and 0 < offset.y <= len(frame.samples):
            self._go(replace(frame.request.place, row=frame.request.rows[offset.y - 1]))

    def row_at(self, y: int) -> Row:
        if not (frame := self._frame) or y > len(frame.samples):
            return []
        place, widths = frame.request.place, self._widths(frame)
        if not y:
            return [(f" {self._line(widths, {name: name for name in widths})}text", "quiet")]
        row, sample = frame.request.rows[y - 1], frame.samples[y - 1]
        preview, suspect = (
            frame.previews.get(sample, RowPreview(text="…")),
            self.suspects.get(sample),
        )
        slot = place.slot(row)
        figures = {
            place.view.noun: sample,
            "rank": slot.rank if slot else None,
            "docs": preview.documents,
            "tokens": preview.tokens,
            "EOD": preview.eods,
        }
        cells = {name: "" if figure is None else f"{figure:,}" for name, figure in figures.items()}
        cells["corpus"] = escape(preview.corpus)
        cells["flags"] = suspect.reasons[0].code if suspect else ""
        line = self._line(widths, cells)
        text = fitted(preview.text, self.size.width - len(line) - 1)
        if row == place.row:
            return [(f"▶{line}{text}", "cursor" if self.has_focus else "strong")]
        return [(f" {line}", "warn" if suspect else ""), (text, "quiet")]

    def _widths(self, frame: Frame) -> dict[str, int]:
        """Of the columns that have something to say here, from left to right."""
        place, narrow = frame.request.place, self.size.width < _NARROW
        view, flagged = place.view, any(sample in self.suspects for sample in frame.samples)
        widths = {view.noun: max(len(view.noun), len(f"{max(frame.samples, default=0):,}"))}
        ranks = (view.head.data_parallel_size or 0) if place.batch else 0
        if (ranks > 1 and not flagged) if narrow else ranks:
            widths["rank"] = 4
        if view.of_documents:
            widths["tokens"] = 7
        else:
            longest = max((len(preview.corpus) for preview in frame.previews.values()), default=0)
            widths |= {"corpus": min(max(6, longest), 8 if narrow else 20), "docs": 4}
        return widths | ({"EOD": 3, "flags": 12} if flagged else {"EOD": 3})

    def _line(self, widths: Mapping[str, int], cells: Mapping[str, str]) -> str:
        gap = " " if self.size.width < _NARROW else "  "
        return "".join(
            (fitted(cells[name], width) if name in _WORDS else cells[name].rjust(width)) + gap
            for name, width in widths.items()
        )
