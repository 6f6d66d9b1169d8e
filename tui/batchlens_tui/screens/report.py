"""A dialog of lines, some of which lead to a place: findings, suspects and the help."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.screen import ModalScreen

from batchlens.text.escaping import escape
from batchlens_tui.model.layouts import Row
from batchlens_tui.panels.drawing import Chooser, key, scrolled_to, title


@dataclass(frozen=True)
class Line:
    text: str = ""
    look: str = ""
    go: Callable[[], object] | None = None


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
            indent = " " * (len(line.text) - len(line.text.lstrip()))
            texts = textwrap.wrap(
                escape(line.text),
                max(20, self.size.width - 2),
                subsequent_indent=indent,
                break_on_hyphens=False,
            )
            self._wrapped += [
                Line(text, line.look, None if n else line.go)
                for n, text in enumerate(texts or [""])
            ]
        if first_time:
            self.cursor = next((n for n, line in enumerate(self._wrapped) if line.go), 0)
        self.styles.height = self.count + 2

    def move(self, by: int) -> None:
        """One step goes to the next link if that is in sight, and else scrolls."""
        near = (
            range(self.cursor + by, self.top + self.room + 1 if by > 0 else self.top - 2, by)
            if abs(by) == 1
            else ()
        )
        link = next((n for n in near if 0 <= n < self.count and self._wrapped[n].go), None)
        if link is None:
            self.top = max(0, min(self.top + by, self.count - self.room))
            visible = [
                n
                for n in range(self.top, min(self.count, self.top + self.room))
                if self._wrapped[n].go
            ]
            self.cursor = min(visible, key=lambda n: abs(n - self.cursor), default=self.top)
        else:
            self.cursor, self.top = link, scrolled_to(link, self.top, self.room, self.count)
        self.refresh()

    def item(self, index: int) -> Row:
        line = self._wrapped[index]
        return [(("▸ " if line.go else "  ") + line.text, line.look)]

    def row_at(self, y: int) -> Row:
        index = self.top + y
        return (
            self.item(index)
            if index < self.count and not self._wrapped[index].go
            else super().row_at(y)
        )

    def action_choose(self) -> None:
        if self._wrapped and (go := self._wrapped[self.cursor].go):
            self.app.pop_screen()
            go()


class Report(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [key("escape,q,x,question_mark", "app.pop_screen")]

    def __init__(self, heading: str, lines: Sequence[Line]) -> None:
        super().__init__()
        self._lines = ReportLines(lines)
        self._lines.border_title = title(heading)
        self._lines.border_subtitle = (
            "Enter goes there · " * any(line.go for line in lines) + "j k scroll · q closes"
        )

    def compose(self) -> ComposeResult:
        yield self._lines
