"""The line below the panels: keys, messages, progress and prompts."""

from collections.abc import Mapping

from rich.cells import cell_len
from textual import events

from batchlens.common.escaping import escape
from batchlens_tui.app.model.dialogs import Prompt
from batchlens_tui.app.model.layouts import Row
from batchlens_tui.app.panels.drawing import Drawn, fitted, wrapped

_MOST_LINES = 3


class StatusBar(Drawn):
    """It edits its own prompt, so that keys typed ahead over a slow link land where they belong."""

    prompt: Prompt | None = None
    _message = ("", "")

    def __init__(self) -> None:
        super().__init__()
        self.hints: Mapping[str, str] = {}
        """Keys, each with what it does."""
        self._progress: dict[str, str] = {}

    def say(self, text: str, look: str = "") -> None:
        """Until the next key."""
        if (text, look) != self._message:
            self._message = text, look
            self._changed()

    def show_progress(self, source: str, text: str) -> None:
        self._progress[source] = text
        self._changed()

    def ask(self, prompt: Prompt) -> None:
        self.prompt = prompt
        self._changed()

    def take(self, event: events.Event) -> None:
        if not (prompt := self.prompt):
            return
        if isinstance(event, events.Paste):
            prompt.text += event.text.rstrip("\n")
        elif isinstance(event, events.Key):
            self._press(prompt, event)
        self._changed()

    def _press(self, prompt: Prompt, event: events.Key) -> None:
        if event.key in ("enter", "escape", "ctrl+c"):
            self.prompt = None
            if event.key == "enter" and prompt.text.strip():
                prompt.on_answer(prompt.text)
        elif event.key == "tab" and prompt.on_tab:
            prompt.on_tab()
        elif event.key == "backspace":
            prompt.text = prompt.text[:-1]
        elif event.key == "ctrl+w":
            prompt.text = prompt.text.rstrip().rpartition(" ")[0]
        elif event.key == "ctrl+u":
            prompt.text = ""
        elif event.is_printable:
            prompt.text += event.character or ""

    def _changed(self) -> None:
        self.styles.height = len(self._rows())
        self.refresh()

    def row_at(self, y: int) -> Row:
        return next(iter(self._rows()[y:]), [])

    def _rows(self) -> list[Row]:
        width = max(20, self.size.width)
        if self.prompt:
            return [_prompt_row(self.prompt, width)]
        if progress := next(filter(None, self._progress.values()), None):
            return [[(f" {escape(progress)}", "accent"), ("   Esc or x cancels", "quiet")]]
        message, look = self._message
        if message:
            lines = wrapped(message, width - 2, _MOST_LINES) or [""]
            return [[(f" {line}", look)] for line in lines]
        return [_hints_row(self.hints, width)]


def _prompt_row(prompt: Prompt, width: int) -> Row:
    text = escape(prompt.text)
    text = fitted(text, min(cell_len(text), width - len(prompt.label) - 4), keep_end=True)
    label, hint = f" {prompt.label} ", f"  {prompt.hint}"
    return [(label, "strong"), (text, ""), (" ", "cursor"), (hint, "quiet")]


def _hints_row(hints: Mapping[str, str], width: int) -> Row:
    pairs = list(hints.items())
    while len(pairs) > 2 and sum(len(key + does) + 3 for key, does in pairs) > width:
        del pairs[-3]  # Help and quit stay.
    row: Row = []
    for key, does in pairs:
        row += [(f" {key}", "strong"), (f" {does} ", "quiet")]
    return row
