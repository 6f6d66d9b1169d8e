"""The batch as a list: one row a window."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from textual import events

from batchlens_tui.app.model.frame import Frame, RowPreview
from batchlens_tui.app.model.marks import SIGN, Marks
from batchlens_tui.app.model.rows import Row, width_of
from batchlens_tui.app.model.suspects import Suspects
from batchlens_tui.app.model.view import Place
from batchlens_tui.app.panels.canvas import Scrolled, fitted, position, scrolled_to

_NARROW = 90
_LEAST_FOR_TEXT = 26
_DROPPED_FIRST = ("docs", "rank", "EOD")  # The window's own panel gives these too.
_WORDS = ("corpus", "packing", "flags")  # The other columns hold figures, and align to the right.
_MARKED = " "  # The column of marks has no heading.
_MOST_REMEMBERED = 256


class BatchList(Scrolled):
    """It draws the frame that was loaded last, and moves from the place that was asked for last."""

    def __init__(self, go: Callable[[Place], None]) -> None:
        super().__init__()
        self._go = go
        self._top = 0
        self._tops: dict[Place, int] = {}
        """Of the lists seen lately, so that going back finds each as it was left."""
        self._widths: dict[str, int] = {}
        self._gap = " "
        self._wanted: Place | None = None
        self._order: Sequence[int] = ()
        self._frame: Frame | None = None
        self._lines: dict[int, tuple[RowPreview, Row]] = {}
        """Each row's cells. A row is worked out to see if it has changed, and again to draw it."""
        self.suspects: Suspects | None = None
        self.marks = Marks()

    @property
    def room(self) -> int:
        return max(1, self.size.height - 1)

    def aim_at(self, place: Place, order: Sequence[int]) -> Sequence[int]:
        """Return the rows that will be visible."""
        self._wanted, self._order = place, order
        top = self._tops.pop(place.whole_batch, 0)
        self._top = scrolled_to(order.index(place.row) if order else 0, top, self.room, len(order))
        self._tops = dict([*self._tops.items()][-_MOST_REMEMBERED:])
        self._tops[place.whole_batch] = self._top
        return order[self._top : self._top + self.room]

    @property
    def position(self) -> str:
        return position(self._top, self.room, len(self._order))

    def show(self, frame: Frame | None) -> None:
        self._frame = frame
        self._gap = " " if self.size.width < _NARROW else "  "
        self._widths = self._columns(frame) if frame else {}
        self._lines.clear()
        self.repaint()

    def on_resize(self) -> None:
        self.show(self._frame)

    def move(self, by: int) -> None:
        place = self._wanted
        if not place:
            return
        count = len(self._order)
        index = self._order.index(place.row) + by if count else -1
        steps_out = abs(by) == 1 and not 0 <= index < count
        beyond = place.over_the_edge(by) if steps_out else None
        if beyond:
            self._go(beyond)
        elif count:
            self._go(replace(place, row=self._order[max(0, min(index, count - 1))]))

    def on_click(self, event: events.Click) -> None:
        frame = self._frame
        offset = event.get_content_offset(self)
        if frame and offset and 0 < offset.y <= len(frame.samples):
            self._go(replace(frame.request.place, row=frame.request.rows[offset.y - 1]))

    def row_at(self, y: int) -> Row:
        frame = self._frame
        if frame and y == 1 and not frame.request.rows:
            return [(" No window of this batch passes the filter. Esc lists them all.", "warn")]
        if not frame or y > len(frame.samples):
            return []
        if not y:
            heading = "".join(text for text, _ in self._line({n: [(n, "")] for n in self._widths}))
            return [(f" {heading}text", "quiet")]
        place = replace(frame.request.place, row=frame.request.rows[y - 1])
        sample = frame.samples[y - 1]
        preview = frame.previews.get(sample, RowPreview(text="…"))
        if y not in self._lines or self._lines[y][0] is not preview:
            self._lines[y] = preview, self._line(self._cells(place, sample, preview))
        line = self._lines[y][1]
        text = fitted(preview.text, self.size.width - width_of(line) - 1)
        if place != frame.request.place:
            return [(" ", ""), *line, (text, "quiet")]
        if self.has_focus:
            return [("".join(piece for piece, _ in [("▶", ""), *line, (text, "")]), "cursor")]
        return [("▶", "accent"), *((piece, f"{style} strong") for piece, style in line), (text, "")]

    def _cells(self, place: Place, sample: int, preview: RowPreview) -> dict[str, Row]:
        legend = place.view.legend
        slot = place.slot(place.row)
        packing = preview.packing
        suspect = self.suspects.at(place) if self.suspects else None
        cells: dict[str, Row] = {place.view.noun: [(f"{sample:,}", "warn" if suspect else "")]}
        if self.marks.of_row(place, sample):
            cells[_MARKED] = [(SIGN, "accent")]
        if suspect:
            cells["flags"] = [(suspect.reasons[0].code, "warn" if suspect.stands_out else "quiet")]
        if slot:
            cells["rank"] = [(f"{slot.rank:,}", "")]
        if not preview.corpus:
            return cells
        name = legend.name_within(preview.corpus, self._widths.get("corpus", 0))
        style = legend.style(preview.corpus)
        cells["corpus"] = [(name, style)]
        if packing:
            cells["tokens"] = [(f"{packing.length:,}", "")]
            cells["docs"] = [(f"{packing.documents:,}", "")]
            cells["packing"] = packing.strip(self._widths.get("packing", 1), style)
        if packing and packing.eods is not None:
            cells["EOD"] = [(f"{len(packing.eods):,}", "bad" if len(packing.unended) else "")]
        return cells

    def _columns(self, frame: Frame) -> dict[str, int]:
        """Return the widths of the columns that have something to say here, from the left."""
        place, narrow = frame.request.place, self.size.width < _NARROW
        view = place.view
        flagged = bool(self.suspects and self.suspects.rows_in(place))
        widths = {view.noun: max(len(view.noun), len(f"{max(frame.samples, default=0):,}"))}
        if self.marks:
            widths = {_MARKED: 1} | widths
        eods = {} if view.eod_id is None else {"EOD": 3}
        if view.of_documents:
            return widths | {"tokens": 7} | eods | ({"flags": 12} if flagged else {})
        if place.slot(0) and not (narrow and view.head.data_parallel_size == 1):
            widths["rank"] = 4
        if view.length and len(view.stream.dataset.parts) > 1:
            longest = max(map(len, view.legend.names.values()), default=0)
            widths["corpus"] = min(max(6, longest), self.size.width // 5)
        widths["packing"] = max(8, min(24, self.size.width // (8 if "corpus" in widths else 5)))
        if not (narrow or view.is_preshuffled):
            widths["docs"] = 4
        widths |= eods
        if flagged:
            widths["flags"] = 11
        for name in _DROPPED_FIRST:
            used = sum(widths.values()) + len(self._gap) * len(widths)
            if self.size.width - used < _LEAST_FOR_TEXT:
                widths.pop(name, None)
        return widths

    def _line(self, cells: Mapping[str, Row]) -> Row:
        line = []
        for name, width in self._widths.items():
            cell = cells.get(name, [("", "")])
            if len(cell) == 1:
                text, style = cell[0]
                cell = [(fitted(text, width) if name in _WORDS else text.rjust(width), style)]
            line += [*cell, (self._gap, "")]
        return line
