"""A dialog of lines, some of which lead to a place: findings, results and the help."""

from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.screen import ModalScreen

from batchlens_tui.app.actions import export
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.dialogs import REPORT_KEYS, Report
from batchlens_tui.app.panels.canvas import key
from batchlens_tui.app.panels.lines import LinesPanel


class ReportLines(LinesPanel):
    def on_resize(self) -> None:
        super().on_resize()
        self.styles.height = self.count + 2


class ReportDialog(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("escape,q,x,question_mark,backspace", "close"),
        key("enter", "choose"),
        key("space", "tick"),
        key("b", "turn(-2)"),
        key("ctrl+d", "turn(1)"),
        key("ctrl+u", "turn(-1)"),
        key("y", "copy"),
        key("w", "write"),
        *(key(letter, f"press('{letter}')") for letter in REPORT_KEYS),
    ]

    def __init__(self, context: Context, report: Report) -> None:
        super().__init__()
        self._actions, self._report = context, report
        self._lines = ReportLines(report.lines, self._close)
        self._can_write = len(self.app.screen_stack) == 1  # The prompt is the main screen's.
        keys = {
            "Enter goes there": any(line.go for line in report.lines),
            "Space ticks": any(line.tick for line in report.lines),
            "y copies": True,
            "w writes": self._can_write,
            "q closes": True,
        }
        self._lines.heading = report.heading
        self._lines.keys = " · ".join(hint for hint, applies in keys.items() if applies)

    def compose(self) -> ComposeResult:
        yield self._lines

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:
            self._close()

    def action_press(self, letter: str) -> None:
        link = self._lines.link
        keys = {**self._report.keys, **(link.keys if link else {})}
        action = keys.get(letter)
        if action and self._close():
            action()

    def action_close(self) -> None:
        self._close()

    def action_choose(self) -> None:
        self._lines.action_choose()

    def action_tick(self) -> None:
        if any(line.tick for line in self._report.lines):
            self._lines.tick()
        else:
            self._lines.turn(2)

    def action_turn(self, halves: int) -> None:
        self._lines.turn(halves)

    def action_copy(self) -> None:
        # It stays open, since a terminal may ignore the clipboard, and then w is the way.
        export.copy_report(self._actions, self._report, self._show_copied)

    def _show_copied(self) -> None:
        if self.app.screen is self:
            instead = " · w writes a file" if self._can_write else ""
            self._lines.show_keys(f"Sent to the clipboard{instead} · q closes")

    def action_write(self) -> None:
        if self._can_write and self._close():
            export.write_report(self._actions, self._report)

    def _close(self) -> bool:
        """Return whether it was still open: the second of two clicks finds it closed."""
        still_open = self.app.screen is self
        if still_open:
            self.app.pop_screen()
        return still_open
