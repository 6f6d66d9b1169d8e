"""Lines of a report, some of which lead to a place."""

from collections.abc import Callable, Sequence

from batchlens.common.escapes import escape
from batchlens_tui.app.model.dialogs import Line
from batchlens_tui.app.model.rows import Row
from batchlens_tui.app.panels.canvas import (
    Chooser,
    fitted,
    position,
    retitle,
    scrolled_to,
    wrapped,
)


class LinesPanel(Chooser):
    def __init__(
        self, lines: Sequence[Line], before_going: Callable[[], bool] = lambda: True
    ) -> None:
        """`before_going` returns whether a link may still be followed."""
        super().__init__()
        self._lines, self._before_going = lines, before_going
        self._rows: list[tuple[Row, Line | None]] = []
        """Each with its line, if it is the first row of a link."""
        self.heading = self.keys = ""

    @property
    def count(self) -> int:
        return len(self._rows)

    def show(self, heading: str, lines: Sequence[Line]) -> None:
        if heading != self.heading:
            self._rows, self.top = [], 0
        self.heading, self._lines = heading, lines
        self.on_resize()

    def show_keys(self, keys: str) -> None:
        self.keys = keys
        self._settle()

    def on_resize(self) -> None:
        first_time = not self._rows
        width = max(20, self.size.width - 2)
        self._rows = []
        for line in self._lines:
            lead = ("▸ " if line.go else "  ", "accent")
            for number, row in enumerate(_rows_of(line, width)):
                link = line if line.go and not number else None
                self._rows.append(([lead if link else ("  ", ""), *row], link))
        if first_time:
            self.cursor = next(iter(self._links(range(self.count))), 0)
        self._settle()

    def move(self, by: int) -> None:
        """One step goes to the next link if that is in sight, and else scrolls."""
        edge = self.top + self.room + 1 if by > 0 else self.top - 2
        ahead = self._links(range(self.cursor + by, edge, by)) if abs(by) == 1 else []
        if by == 1 and self._links(range(self.top + self.room, self.cursor + 1)):
            ahead = [self.cursor]  # The first link lies below the fold.
        if ahead:
            self.cursor, self.top = ahead[0], scrolled_to(ahead[0], self.top, self.room, self.count)
        elif self._links(range(self.cursor + by, self.cursor + by + 1)) and abs(by) < self.room - 1:
            self.cursor += by  # A click.
        else:
            self.top = max(0, min(self.top + by, self.count - self.room))
            visible = self._links(range(self.top, self.top + self.room))
            self.cursor = min(visible, key=lambda n: abs(n - self.cursor), default=self.top)
        self._settle()

    def _settle(self) -> None:
        remarks = filter(None, [self.keys, position(self.top, self.room, self.count)])
        retitle(self, self.heading, " · ".join(remarks))
        self.repaint()

    def _links(self, rows: range) -> list[int]:
        return [n for n in rows if 0 <= n < self.count and self._rows[n][1]]

    @property
    def link(self) -> Line | None:
        if self.cursor < self.count:
            return self._rows[self.cursor][1]
        return None

    def item(self, index: int) -> Row:
        return self._rows[index][0]

    def row_at(self, y: int) -> Row:
        index = self.top + y
        if index < self.count and not self._rows[index][1]:
            return self.item(index)  # Only a link shows the cursor.
        return super().row_at(y)

    def action_choose(self) -> None:
        link = self.link
        if link and link.go and self._before_going():
            link.go()

    def tick(self) -> None:
        link = self.link
        if link and link.tick:
            from_the_end = self.count - self.cursor  # What is said above the list may grow.
            self.show(self.heading, link.tick())
            self.cursor = self.count - from_the_end
            self.top = scrolled_to(self.cursor, self.top, self.room, self.count)
            self._settle()


def _rows_of(line: Line, width: int) -> list[Row]:
    if line.picture:
        return line.picture(width)
    if line.is_cut:
        return [[(fitted(escape(line.text), width), line.style)]]
    return [[(text, line.style)] for text in wrapped(line.text, width) or [""]]
