"""The line below the panels: keys, messages, progress and prompts."""

from collections.abc import Mapping

from rich.cells import cell_len
from textual import events

from batchlens.common.escapes import escape
from batchlens_tui.app.model.completion import complete_path
from batchlens_tui.app.model.dialogs import Prompt
from batchlens_tui.app.model.line_editor import LineEditor
from batchlens_tui.app.model.rows import Row, width_of
from batchlens_tui.app.panels.canvas import Drawn, wrapped

_MOST_LINES = 3
_MOST_CHOICES = 20
_HINTS_THAT_STAY = 2
"""Help and quit, which come last."""


class StatusBar(Drawn):
    """It edits its own prompt, so that keys typed ahead over a slow link land where they belong."""

    prompt: Prompt | None = None
    _message = ("", "")
    _offered = ""
    """The prompt's text before it was edited."""

    def __init__(self, answers: dict[str, list[str]]) -> None:
        super().__init__()
        self.hints: Mapping[str, str] = {}
        """Keys, each with what it does, the most important first."""
        self._progress: dict[str, str] = {}
        self._editor = LineEditor()
        self._answers = answers
        """By the prompt's label, oldest first."""

    def say(self, text: str, style: str = "") -> None:
        """Show a message until the next key."""
        if (text, style) != self._message:
            self._message = text, style
            self._changed()

    def show_progress(self, source: str, text: str) -> None:
        self._progress[source] = text
        self._changed()

    @property
    def shows_progress(self) -> bool:
        return any(self._progress.values())

    def ask(self, prompt: Prompt) -> None:
        self.prompt = prompt
        self._offered = prompt.text
        self._editor = LineEditor(prompt.text, self._answers.get(prompt.label, ()))
        self._changed()

    def take(self, event: events.Event) -> None:
        prompt = self.prompt
        if not prompt:
            return
        if isinstance(event, events.Paste):
            self._editor.insert(event.text.rstrip("\n"))
        elif isinstance(event, events.Key):
            self._press(prompt, event)
        if self.prompt:
            self.prompt.text = self._editor.text
        self._changed()

    def _press(self, prompt: Prompt, event: events.Key) -> None:
        if event.key in ("escape", "ctrl+c"):
            self.prompt = None
        elif event.key == "enter":
            self.prompt = None
            self._answer(prompt, self._editor.text)
        elif event.key == "tab":
            self._tab(prompt)
        elif event.is_printable:
            self._editor.insert(event.character or "")
        else:
            self._editor.press(event.key)

    def _tab(self, prompt: Prompt) -> None:
        is_edited = self._editor.text != self._offered
        if prompt.is_path and (is_edited or not prompt.on_tab):
            completion = complete_path(self._editor.text)
            self._editor.press("end")
            self._editor.insert(completion.text.removeprefix(self._editor.text))
            prompt.hint = "  ".join(completion.choices[:_MOST_CHOICES])
        elif prompt.on_tab:
            prompt.on_tab()

    def _answer(self, prompt: Prompt, text: str) -> None:
        if text.strip():
            others = [old for old in self._answers.get(prompt.label, ()) if old != text]
            self._answers[prompt.label] = [*others, text]
            prompt.on_answer(text)
        elif prompt.may_be_empty:
            prompt.on_answer("")

    def _changed(self) -> None:
        self.styles.height = len(self._rows())
        self.refresh()

    def row_at(self, y: int) -> Row:
        return next(iter(self._rows()[y:]), [])

    def _rows(self) -> list[Row]:
        width = max(20, self.size.width)
        if self.prompt:
            return [_prompt_row(self.prompt, self._editor, width)]
        progress = next(filter(None, self._progress.values()), None)
        if progress:
            return [[(f" {escape(progress)}", "accent"), ("   Esc or q cancels", "quiet")]]
        message, style = self._message
        if message:
            lines = wrapped(message, width - 2, _MOST_LINES) or [""]
            return [[(f" {line}", style)] for line in lines]
        return [_hints_row(self.hints, width)]


def _prompt_row(prompt: Prompt, editor: LineEditor, width: int) -> Row:
    label = f" {escape(prompt.label)} "
    typed = editor.row(width - cell_len(label))
    return [(label, "strong"), *typed, (f"  {escape(prompt.hint)}", "quiet")]


def _hints_row(hints: Mapping[str, str], width: int) -> Row:
    """Return as many hints as fit, with those that always stay at the right edge."""
    each: list[Row] = [
        [(f" {key}", "accent"), (f" {does} ", "quiet")] for key, does in hints.items()
    ]
    left: Row = []
    right = [piece for hint in each[-_HINTS_THAT_STAY:] for piece in hint]
    room = width - width_of(right)
    for hint in each[:-_HINTS_THAT_STAY]:
        if width_of(hint) > room:
            break
        left += hint
        room -= width_of(hint)
    return [*left, (" " * room, ""), *right]
