"""The base of the hand-drawn widgets, which draw only the rows that are visible."""

import textwrap
from collections.abc import Sequence
from typing import ClassVar

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from batchlens.common.escapes import escape
from batchlens_tui.app.model.legend import COLOURS
from batchlens_tui.app.model.rows import Row, cut, cut_row

_STYLES = [
    *("quiet", "strong", "accent", "rule", "good", "warn", "bad"),
    *("eod", "odd", "no-loss", "found", "match", "suspect", "slice"),
    *("cursor", "tab", "valid", "other", "pointer", "pointed-at"),
    *(f"{side}corpus-{number}" for side in ("", "on-") for number in range(COLOURS)),
]
NAMED_STYLES = {f"style--{style}" for style in _STYLES}
"""The app's component classes. On each widget, they would be worked out again at every focus."""
_BESIDE_TITLE = 6  # The corners, and a dash and a blank on each side.


def key(keys: str, action: str) -> Binding:
    """With priority, keys are handled strictly in the order typed, however fast they arrive."""
    return Binding(keys, action, priority=True)


def title(text: str) -> Content:
    """A border title that is never read as markup."""
    return Content(escape(text))


def retitle(widget: Widget, above: str, below: str = "") -> None:
    """Setting a title repaints all that is inside the border, even if the title is the same."""
    if widget.outer_size.width:
        above = cut(escape(above), widget.outer_size.width - _BESIDE_TITLE)
    if (widget.border_title or "") != title(above).markup:
        widget.border_title = title(above)
    if (widget.border_subtitle or "") != title(below).markup:
        widget.border_subtitle = title(below)


def fitted(text: str, width: int, keep_end: bool = False) -> str:
    if width < 2:
        return set_cell_size(text, max(0, width))
    if keep_end and cell_len(text) > width:
        return "…" + set_cell_size(text[::-1], width - 1)[::-1]
    return set_cell_size(cut(text, width), width)


def position(top: int, room: int, count: int) -> str:
    """Return how far down a long list or text is."""
    if count > room:
        return f"{min(1, (top + room) / count):.0%}"
    return ""


def wrapped(text: str, width: int, most_lines: int | None = None) -> list[str]:
    """Return the text escaped and wrapped. Its indent is kept, and no flag is broken."""
    indent = " " * (len(text) - len(text.lstrip()))
    return textwrap.wrap(
        escape(text),
        width,
        subsequent_indent=indent,
        break_on_hyphens=False,
        max_lines=most_lines,
        placeholder="…",
    )


class Drawn(Widget):
    def __init__(self) -> None:
        super().__init__()
        self._on_screen: dict[int, Row] = {}
        self._named_styles: dict[str, Style] = {}

    def row_at(self, y: int) -> Row:
        raise NotImplementedError

    def repaint(self) -> None:
        """Repaint only the rows that have changed, which spares a slow link."""
        width, height = self.size
        changed = (y for y in range(height) if self.row_at(y) != self._on_screen.get(y))
        regions = [Region(0, y, width, 1) for y in changed]
        if regions:
            self.refresh(*regions)

    def render_lines(self, crop: Region) -> list[Strip]:
        self._named_styles.clear()  # The theme or the focus may have changed.
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        row = self._on_screen[y] = self.row_at(y)
        width = self.size.width  # Textual looks it up anew each time.
        row = cut_row(row, width)
        strip = Strip([Segment(text, self._named_style(style)) for text, style in row])
        return strip.adjust_cell_length(width, self._named_style("")).simplify()

    def _named_style(self, names: str) -> Style:
        if names not in self._named_styles:
            style = self.rich_style
            for name in names.split():
                style += self.app.get_component_styles(f"style--{name}").partial_rich_style
            self._named_styles[names] = style
        return self._named_styles[names]


class Rows(Drawn):
    """It shows the rows that it was given last."""

    _rows: Sequence[Row] = ()

    def show(self, rows: Sequence[Row]) -> None:
        self._rows = rows
        self.repaint()

    def row_at(self, y: int) -> Row:
        return self._rows[y] if y < len(self._rows) else []


class Scrolled(Drawn, can_focus=True):
    """The keys and the wheel of anything that is longer than its room."""

    BINDINGS: ClassVar[list[BindingType]] = [
        key("j,down", "move(1)"),
        key("k,up", "move(-1)"),
        key("pagedown", "page(1)"),
        key("pageup", "page(-1)"),
        key("home", "end(-1)"),
        key("end", "end(1)"),
    ]

    @property
    def room(self) -> int:
        return max(1, self.size.height)

    def move(self, by: int) -> None:
        raise NotImplementedError

    def action_move(self, by: int) -> None:
        self.move(by)

    def action_page(self, direction: int) -> None:
        self.move(direction * max(2, self.room - 1))

    def turn(self, halves: int) -> None:
        """Move by half pages, as less does."""
        page = max(2, self.room - 1)
        self.move(int(halves * page / 2))

    def action_end(self, direction: int) -> None:
        self.move(direction * 2**62)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self.move(3)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self.move(-3)


def scrolled_to(cursor: int, top: int, room: int, count: int) -> int:
    """The top row, moved no more than it takes to show the cursor."""
    return max(0, min(max(top, cursor - room + 1), cursor, count - room))


class Chooser(Scrolled):
    """A list with a cursor of its own."""

    cursor = top = 0
    heading_rows = 0
    opens_on_first_click = True

    @property
    def room(self) -> int:
        return max(1, self.size.height - self.heading_rows)

    @property
    def count(self) -> int:
        raise NotImplementedError

    def item(self, index: int) -> Row:
        raise NotImplementedError

    def action_choose(self) -> None:
        raise NotImplementedError

    def move(self, by: int) -> None:
        self.cursor = max(0, min(self.cursor + by, self.count - 1))
        self.top = scrolled_to(self.cursor, self.top, self.room, self.count)
        self.repaint()

    def row_at(self, y: int) -> Row:
        index = self.top + y - self.heading_rows
        if index >= self.count:
            return []
        row = self.item(index)
        if index != self.cursor or not self.has_focus:
            return row
        return [(fitted("".join(text for text, _ in row), self.size.width), "cursor")]

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        y = offset.y - self.heading_rows if offset else -1
        if y >= 0 and self.top + y < self.count:
            chosen_again = self.top + y == self.cursor
            self.move(self.top + y - self.cursor)
            if chosen_again or self.opens_on_first_click:
                self.action_choose()

    def on_resize(self) -> None:
        self.move(0)
