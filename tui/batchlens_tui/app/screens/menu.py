"""A list that is narrowed by typing: the palette, or a folder's runs."""

from collections.abc import Callable

from textual import events
from textual.app import ComposeResult
from textual.screen import ModalScreen

from batchlens.common.escapes import escape
from batchlens_tui.app.model.dialogs import Choice, Menu
from batchlens_tui.app.model.rows import Row
from batchlens_tui.app.panels.canvas import Chooser, fitted, position, retitle

_WIDEST_NAME = 40


class Choices(Chooser):
    heading_rows = 2

    def __init__(self, menu: Menu, close: Callable[[], bool]) -> None:
        super().__init__()
        self._menu, self._close, self._typed = menu, close, ""
        self._found: list[Choice] = list(menu.choices)
        self._name_width = min(_WIDEST_NAME, max(len(choice.name) for choice in menu.choices))

    @property
    def count(self) -> int:
        return len(self._found)

    def press(self, event: events.Key) -> None:
        steps = {"down": 1, "up": -1, "pagedown": self.room, "pageup": -self.room}
        if event.key in steps:
            self.move(steps[event.key])
        elif event.key == "enter":
            self.action_choose()
        elif event.key in ("escape", "ctrl+c"):
            if self._close() and self._menu.on_escape:
                self._menu.on_escape()
        elif event.key == "backspace":
            self._narrow(self._typed[:-1])
        elif event.is_printable:
            self._narrow(self._typed + (event.character or ""))

    def _narrow(self, typed: str) -> None:
        """Names that begin so come first, then names that hold the words, then the rest."""
        wanted = typed.lower()

        def holds(text: str) -> bool:
            return all(word in text.lower() for word in wanted.split())

        found = (c for c in self._menu.choices if holds(f"{c.name} {c.detail}"))
        self._found = sorted(
            found, key=lambda c: (not c.name.startswith(wanted), not holds(c.name))
        )
        self._typed = typed
        self.move(-self.cursor)

    def move(self, by: int) -> None:
        super().move(by)
        remarks = ["Enter chooses · Esc closes", position(self.top, self.room, self.count)]
        retitle(self, self._menu.heading, " · ".join(filter(None, remarks)))

    def row_at(self, y: int) -> Row:
        if y >= self.heading_rows:
            return super().row_at(y)
        typed = [(" > ", "accent"), (escape(self._typed), "strong"), (" ", "cursor")]
        return [("─" * self.size.width, "quiet")] if y else typed

    def item(self, index: int) -> Row:
        choice = self._found[index]
        name = fitted(escape(choice.name), self._name_width, keep_end=True)
        return [(f" {name}  ", ""), (escape(choice.detail), "quiet")]

    def action_choose(self) -> None:
        if self._found and self._close():
            self._found[self.cursor].run()


class MenuDialog(ModalScreen[None]):
    def __init__(self, menu: Menu) -> None:
        super().__init__()
        self.choices = Choices(menu, self._close)

    def compose(self) -> ComposeResult:
        yield self.choices

    def _close(self) -> bool:
        still_open = self.app.screen is self
        if still_open:
            self.app.pop_screen()
        return still_open
