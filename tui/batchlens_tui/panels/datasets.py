"""The Datasets panel: a run's streams and corpora, and whatever a folder holds."""

from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

from textual.binding import BindingType

from batchlens.text.escaping import escape
from batchlens_tui.model.layouts import Row
from batchlens_tui.model.session import Entry
from batchlens_tui.panels.drawing import Chooser, fitted, key


class Datasets(Chooser):
    BORDER_TITLE = "Datasets"
    BINDINGS: ClassVar[list[BindingType]] = [key("space", "mark")]

    def __init__(self, on_choice: Callable[[Entry], None]) -> None:
        super().__init__()
        self._on_choice = on_choice
        self._entries: list[Entry] = []
        self._shown: list[Entry] = []
        self._open: Entry | None = None
        self.marked: list[Path] = []
        """In the order in which they were marked."""

    @property
    def count(self) -> int:
        return len(self._shown)

    @property
    def selected(self) -> Entry | None:
        return self._shown[self.cursor] if self._shown else None

    def show(self, entries: list[Entry], open_entry: Entry | None) -> None:
        """Only the stream that is being browsed lists its corpora."""
        self._entries, self._open = entries, open_entry
        unfolded = (open_entry and open_entry.stream) or "train"
        self._shown = [e for e in entries if not (e.stream and e.corpus) or e.stream == unfolded]
        self.move(self._shown.index(open_entry) - self.cursor if open_entry in self._shown else 0)

    def item(self, index: int) -> Row:
        entry = self._shown[index]
        if entry.stream and not entry.corpus:
            lead = (
                "▾ "
                if any(
                    e.corpus and e.stream == entry.stream
                    for e in self._shown[index + 1 : index + 2]
                )
                else "▸ "
            )
        else:
            lead = ("  " if entry.stream else "") + (
                "● "
                if entry.corpus in self.marked
                else "  "
                if self.marked and not entry.stream
                else ""
            )
        room = self.size.width - len(lead) - len(entry.detail) - 1
        label = fitted(escape(entry.label), room, keep_end="/" in entry.label)
        return [
            (lead, "accent"),
            (label, "strong" if entry is self._open else ""),
            (f" {entry.detail}", "quiet"),
        ]

    def action_choose(self) -> None:
        if self.selected:
            self._on_choice(self.selected)

    def action_mark(self) -> None:
        if self.selected and (corpus := self.selected.corpus):
            self.marked = (
                [c for c in self.marked if c != corpus]
                if corpus in self.marked
                else [*self.marked, corpus]
            )
            self.move(1)
