"""The Datasets panel: a run's streams and corpora, and whatever a folder holds."""

from collections.abc import Callable
from typing import ClassVar

from textual.binding import BindingType

from batchlens.common.escaping import escape
from batchlens_tui.app.model.layouts import Row
from batchlens_tui.app.model.session import DatasetRow
from batchlens_tui.app.panels.drawing import Chooser, fitted, key
from batchlens_tui.app.state import State


class Datasets(Chooser):
    BORDER_TITLE = "Datasets"
    BINDINGS: ClassVar[list[BindingType]] = [key("space", "mark")]

    def __init__(self, state: State, on_choice: Callable[[DatasetRow], None]) -> None:
        super().__init__()
        self._state, self._on_choice = state, on_choice
        self._shown: list[DatasetRow] = []
        state.follow("browsed library", self._list)

    @property
    def count(self) -> int:
        return len(self._shown)

    @property
    def _unfolded(self) -> str:
        return (self._state.browsed and self._state.browsed.stream) or "train"

    def _list(self) -> None:
        """Only the stream that is being browsed lists its corpora."""
        rows, browsed = self._state.datasets, self._state.browsed
        self._shown = [r for r in rows if not r.corpus or r.stream in (None, self._unfolded)]
        self.move(self._shown.index(browsed) - self.cursor if browsed in self._shown else 0)

    def move(self, by: int) -> None:
        super().move(by)
        self._state.update(selected=self._shown[self.cursor] if self._shown else None)

    def item(self, index: int) -> Row:
        entry, lead = self._shown[index], self._lead(self._shown[index])
        room = self.size.width - len(lead) - len(entry.detail) - 1
        label = fitted(escape(entry.label), room, keep_end="/" in entry.label)
        look = "strong" if entry is self._state.browsed else ""
        return [(lead, "accent"), (label, look), (f" {entry.detail}", "quiet")]

    def _lead(self, entry: DatasetRow) -> str:
        if entry.stream and not entry.corpus:
            return "▾ " if entry.stream == self._unfolded else "▸ "
        mark = "● " if entry.corpus in self._state.marked else ""
        return f"  {mark}" if entry.stream else mark.ljust(2 if self._state.marked else 0)

    def action_choose(self) -> None:
        if self._state.selected:
            self._on_choice(self._state.selected)

    def action_mark(self) -> None:
        selected, marked = self._state.selected, self._state.marked
        if selected and (corpus := selected.corpus):
            others = [other for other in marked if other != corpus]
            self._state.update(marked=others if corpus in marked else [*marked, corpus])
            self.move(1)
