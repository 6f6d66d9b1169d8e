"""The Datasets panel: a run's streams and corpora, and whatever a folder holds."""

from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

from textual.binding import BindingType

from batchlens.common.escaping import escape
from batchlens_tui.app.model.layouts import Row
from batchlens_tui.app.model.session import DatasetRow
from batchlens_tui.app.panels.drawing import Chooser, fitted, key


class Datasets(Chooser):
    BORDER_TITLE = "Datasets"
    BINDINGS: ClassVar[list[BindingType]] = [key("space", "mark")]

    def __init__(self, on_choice: Callable[[DatasetRow], None]) -> None:
        super().__init__()
        self._on_choice = on_choice
        self._shown: list[DatasetRow] = []
        self._open: DatasetRow | None = None
        self.marked: list[Path] = []
        """In the order in which they were marked."""

    @property
    def count(self) -> int:
        return len(self._shown)

    @property
    def selected(self) -> DatasetRow | None:
        return self._shown[self.cursor] if self._shown else None

    @property
    def _unfolded(self) -> str:
        return (self._open and self._open.stream) or "train"

    def show(self, entries: list[DatasetRow], open_entry: DatasetRow | None) -> None:
        """Only the stream that is being browsed lists its corpora."""
        self._open = open_entry
        self._shown = [e for e in entries if not e.corpus or e.stream in (None, self._unfolded)]
        self.move(self._shown.index(open_entry) - self.cursor if open_entry in self._shown else 0)

    def item(self, index: int) -> Row:
        entry, lead = self._shown[index], self._lead(self._shown[index])
        room = self.size.width - len(lead) - len(entry.detail) - 1
        label = fitted(escape(entry.label), room, keep_end="/" in entry.label)
        look = "strong" if entry is self._open else ""
        return [(lead, "accent"), (label, look), (f" {entry.detail}", "quiet")]

    def _lead(self, entry: DatasetRow) -> str:
        if entry.stream and not entry.corpus:
            return "▾ " if entry.stream == self._unfolded else "▸ "
        mark = "● " if entry.corpus in self.marked else ""
        return f"  {mark}" if entry.stream else mark.ljust(2 if self.marked else 0)

    def action_choose(self) -> None:
        if self.selected:
            self._on_choice(self.selected)

    def action_mark(self) -> None:
        if self.selected and (corpus := self.selected.corpus):
            if corpus in self.marked:
                self.marked = [other for other in self.marked if other != corpus]
            else:
                self.marked = [*self.marked, corpus]
            self.move(1)
