"""A dialog of lines, some of which lead to a place: findings, suspects and the help."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.screen import ModalScreen

from batchlens_tui.app.model.dialogs import Line
from batchlens_tui.app.model.layouts import Row
from batchlens_tui.app.panels.drawing import Chooser, key, retitle, scrolled_to, wrapped


class ReportLines(Chooser):
    def __init__(self, lines: Sequence[Line]) -> None:
        super().__init__()
        self._lines = lines
        self._wrapped: list[Line] = []

    @property
    def count(self) -> int:
        return len(self._wrapped)

    def on_resize(self) -> None:
        first_time, self._wrapped = not self._wrapped, []
        for line in self._lines:
            first, *others = wrapped(line.text, max(20, self.size.width - 2)) or [""]
            self._wrapped += [replace(line, text=first), *(Line(t, line.look) for t in others)]
        if first_time:
            self.cursor = next(iter(self._links(range(self.count))), 0)
        self.styles.height = self.count + 2

    def move(self, by: int) -> None:
        """One step goes to the next link if that is in sight, and else scrolls."""
        edge = self.top + self.room + 1 if by > 0 else self.top - 2
        ahead = self._links(range(self.cursor + by, edge, by)) if abs(by) == 1 else []
        if ahead:
            self.cursor, self.top = ahead[0], scrolled_to(ahead[0], self.top, self.room, self.count)
        else:
            self.top = max(0, min(self.top + by, self.count - self.room))
            visible = self._links(range(self.top, self.top + self.room))
            self.cursor = min(visible, key=lambda n: abs(n - self.cursor), default=self.top)
        self.repaint()

    def _links(self, lines: range) -> list[int]:
        return [n for n in lines if 0 <= n < self.count and self._wrapped[n].go]

    def item(self, index: int) -> Row:
        line = self._wrapped[index]
        return [(("▸ " if line.go else "  ") + line.text, line.look)]

    def row_at(self, y: int) -> Row:
        index = self.top + y
        if index < self.count and not self._wrapped[index].go:
            return self.item(index)  # Only a link shows the cursor.
        return super().row_at(y)

    def action_choose(self) -> None:
        still_open = self.app.screen is self.parent  # The second of two clicks finds it closed.
        if still_open and self._wrapped and (go := self._wrapped[self.cursor].go):
            self.app.pop_screen()
            go()


class ReportDialog(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [key("escape,q,x,question_mark", "app.pop_screen")]

    def __init__(self, heading: str, lines: Sequence[Line]) -> None:
        super().__init__()
        self._lines = ReportLines(lines)
        enter = "Enter goes there · " if any(line.go for line in lines) else ""
        retitle(self._lines, heading, f"{enter}j k scroll · q closes")

    def compose(self) -> ComposeResult:
        yield self._lines
