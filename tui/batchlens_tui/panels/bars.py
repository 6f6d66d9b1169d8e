"""The lines above and below the panels: what is open and how far to trust it; keys and prompts."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass

from rich.cells import cell_len
from textual import events

from batchlens.analysis import provenance
from batchlens.text.escaping import escape
from batchlens_tui.model.layouts import Row
from batchlens_tui.model.view import View
from batchlens_tui.panels.drawing import Drawn, fitted

_BRIEFLY = {
    provenance.MAPS: "trainer's index maps",
    provenance.MATCHES_LOG: "recomputed, matches log",
}
_MOST_LINES = 3


class Masthead(Drawn):
    """The run in a line, then whatever contradicts it or needs a remark."""

    _view: View | None = None

    def show(self, view: View | None) -> None:
        if view is not self._view:
            self._view = view
            self.on_resize()

    def on_resize(self) -> None:
        self.styles.height = 1 + len(self._notices())
        self.refresh()

    def row_at(self, y: int) -> Row:
        if y:
            return self._notices()[y - 1 : y]
        if not (view := self._view):
            return [(" batchlens", "strong")]
        head, trust = view.head, view.provenance
        facts = (
            [f"{head.trainer} {head.version or ''}".strip() + " (assumed)" * head.version_assumed]
            if head.trainer
            else []
        )
        facts += [f"seed {head.seed}"] * (head.seed is not None) + [
            f"{head.seq_length}+1 tokens"
        ] * bool(head.seq_length)
        left = "".join(f" · {fact}" for fact in facts)
        phrase = provenance.PHRASES[trust.kind]
        if len(left) + len(phrase) + 15 > self.size.width:
            phrase = _BRIEFLY.get(trust.kind, phrase)
        if trust.against_log or trust.against_corpus:
            right = f"✗ contradicts the {'log' if trust.against_log else 'corpus'} ", "bad"
        else:
            right = (
                (f"{phrase} ", "warn")
                if trust.kind == provenance.RECOMPUTED
                else (f"✓ {phrase} ", "good")
            )
        return [
            (" batchlens", "strong"),
            (fitted(left, self.size.width - 11 - len(right[0])) + " ", ""),
            right,
        ]

    def _notices(self) -> Row:
        if not self._view:
            return []
        loud = [(f"✗ {warning}", "bad") for warning in self._view.provenance.warnings]
        width, notices = (
            max(20, self.size.width - 2),
            [*loud, *((notice, "warn") for notice in self._view.notices)],
        )
        lines = [
            (f" {line}", look)
            for text, look in notices
            for line in textwrap.wrap(escape(text), width, max_lines=2, placeholder="…")
        ]
        return lines[:_MOST_LINES]


@dataclass
class Prompt:
    label: str
    on_answer: Callable[[str], object]
    text: str = ""
    hint: str = ""
    on_tab: Callable[[], object] | None = None


class StatusBar(Drawn):
    """It edits its own prompt, so that keys typed ahead over a slow link land where they belong."""

    prompt: Prompt | None = None
    keys = ""
    _message = ("", "")

    def __init__(self) -> None:
        super().__init__()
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

    def take(self, event: events.Key | events.Paste) -> None:
        if not (prompt := self.prompt):
            return
        if isinstance(event, events.Paste):
            prompt.text += event.text.rstrip("\n")
        elif event.key in ("enter", "escape", "ctrl+c"):
            self.prompt = None
            if event.key == "enter" and prompt.text.strip():
                prompt.on_answer(prompt.text)
        elif event.key == "tab" and prompt.on_tab:
            prompt.on_tab()
        elif event.key in ("backspace", "ctrl+u", "ctrl+w"):
            kept = {
                "backspace": prompt.text[:-1],
                "ctrl+w": prompt.text.rstrip().rpartition(" ")[0],
            }
            prompt.text = kept.get(event.key, "")
        elif event.is_printable:
            prompt.text += event.character or ""
        self._changed()

    def _changed(self) -> None:
        self.styles.height = len(self._rows())
        self.refresh()

    def row_at(self, y: int) -> Row:
        return next(iter(self._rows()[y:]), [])

    def _rows(self) -> list[Row]:
        width = max(20, self.size.width)
        if prompt := self.prompt:
            text = escape(prompt.text)
            text = fitted(text, min(cell_len(text), width - len(prompt.label) - 4), keep_end=True)
            return [
                [
                    (f" {prompt.label} ", "strong"),
                    (text, ""),
                    (" ", "cursor"),
                    (f"  {prompt.hint}", "quiet"),
                ]
            ]
        if progress := next(filter(None, self._progress.values()), None):
            return [[(f" {escape(progress)}", "accent"), ("   Esc or x cancels", "quiet")]]
        if self._message[0]:
            lines = textwrap.wrap(
                escape(self._message[0]),
                width - 2,
                max_lines=_MOST_LINES,
                placeholder="…",
                break_on_hyphens=False,
            )
            return [[(f" {line}", self._message[1])] for line in lines] or [[]]
        hints = [hint.partition(" ") for hint in self.keys.split(", ")]
        while len(hints) > 2 and sum(len("".join(hint)) + 2 for hint in hints) > width:
            del hints[-3]  # Help and quit stay.
        return [
            [
                piece
                for key, _, does in hints
                for piece in ((f" {key}", "strong"), (f" {does} ", "quiet"))
            ]
        ]
