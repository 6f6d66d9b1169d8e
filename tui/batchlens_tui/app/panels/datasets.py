"""The Datasets panel: a run's streams and corpora, and whatever a folder holds."""

import re
from collections.abc import Callable

from textual import events
from textual.geometry import Size

from batchlens.analysis.verify.run_checks import MANY_EPOCHS
from batchlens.common.escapes import escape
from batchlens.common.phrases import counted, percent
from batchlens_tui.app.model.rows import Row, dotted, width_of
from batchlens_tui.app.model.workspace import DatasetRow
from batchlens_tui.app.panels.canvas import Chooser, fitted, position, retitle, scrolled_to
from batchlens_tui.app.state import State

_TERSE, _WORDY = 15, 22  # Cells that the figures take, with "ep" and with "epochs".
_SHORTEST_BAR, _LEAST_FOR_PATH = 4, 20
_LONGEST_BAR = 40
_FEW = 8  # Rows that a large screen has room for at all times.


class Datasets(Chooser):
    BORDER_TITLE = "Datasets"

    def __init__(self, state: State, on_choice: Callable[[DatasetRow], None]) -> None:
        super().__init__()
        self._state, self._on_choice = state, on_choice
        self._shown: list[DatasetRow] = []
        self._name_width = 0
        state.follow(self._list, State.browsed, State.library)
        self._followed: DatasetRow | None = None
        """The row of the selected window's corpus."""
        state.follow(self.repaint, State.marked)
        state.follow(self._follow_window, State.frame)

    def _follow_window(self) -> None:
        frame = self._state.frame
        self._followed = None
        if frame and frame.layout and not frame.request.place.view.of_documents:
            prefix = frame.layout.shown.window.documents[0].corpus.prefix
            self._followed = next((r for r in self._shown if r.stream and r.corpus == prefix), None)
        self.repaint()

    def row_at(self, y: int) -> Row:
        if self.styles.border_top[0]:
            return super().row_at(y)
        return self._folded()

    def _folded(self) -> Row:
        """One line: what is being browsed, and where the selected window comes from."""
        state, browsed, followed = self._state, self._state.browsed, self._followed
        phrases: list[Row] = [[(" ▸ ", "accent"), ("Datasets", "quiet")]]
        if browsed:
            phrases.append([(escape(browsed.label), "")])
        if followed and followed.corpus and state.workspace:
            legend = state.workspace.legend
            name = legend.name_within(followed.corpus, self.size.width // 3)
            figures = self._figures(followed, "", _WORDY)
            figures = [(re.sub(" +", " ", text).rstrip(), style) for text, style in figures]
            phrases.append([(f"■ {name}", legend.style(followed.corpus)), *figures])
        elif browsed and browsed.detail:
            phrases.append([(browsed.detail, "quiet")])
        corpora = {row.corpus for row in self._shown if row.corpus}
        if len(corpora) > 1:
            phrases.append([(counted(len(corpora), "corpus", "corpora"), "quiet")])
        return dotted(phrases, self.size.width)

    def on_focus(self) -> None:
        """Unfold around the selected window's corpus."""
        self.call_after_refresh(self._show_followed)

    def _show_followed(self) -> None:
        if self._followed in self._shown and not self.cursor:
            wanted = self._shown.index(self._followed)
            self.top = scrolled_to(wanted, 0, self.room, self.count)
            if self.top:
                self.cursor = wanted
        self.move(0)

    def on_blur(self) -> None:
        self._list()

    def on_click(self, event: events.Click) -> None:
        if event.widget is self and not self.styles.border_top[0]:  # It only unfolds.
            event.prevent_default()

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
        names = [len(row.label) for row in self._shown if row.stream and row.corpus]
        self._name_width = max(names, default=0)
        self.set_class(self.count <= _FEW, "-few")
        self.refresh(layout=True)
        self.move(self._shown.index(browsed) - self.cursor if browsed in self._shown else 0)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return max(1, self.count)

    def move(self, by: int) -> None:
        super().move(by)
        retitle(self, "Datasets", position(self.top, self.room, self.count))
        self._state.selected = self._shown[self.cursor] if self._shown else None

    def item(self, index: int) -> Row:
        entry, width = self._shown[index], self.size.width
        lead = self._lead(entry)
        figures = [(f" {entry.detail}", "quiet")]
        if entry.stream and entry.corpus:
            figures = self._figures(entry, lead[1], width - len(lead[0]) - self._name_width)
        name = escape(entry.label)
        room = width - len(lead[0]) - width_of(figures)
        if not entry.stream and entry.corpus and room < min(len(name), _LEAST_FOR_PATH):
            figures, room = [], width - len(lead[0])  # Its name matters more than its size.
        if entry.stream and entry.corpus and self._state.workspace:
            name = self._state.workspace.legend.name_within(entry.corpus, room)
        label = fitted(name, room, keep_end="/" in name)
        is_in_view = entry is self._state.browsed or entry is self._followed
        return [lead, (label, "strong" if is_in_view else ""), *figures]

    def _figures(self, entry: DatasetRow, style: str, room: int) -> Row:
        """The weight and the epochs, in as many words as the names leave room for."""
        row: Row = []
        if entry.weight is not None:
            cells = min(_LONGEST_BAR, room - _WORDY)
            if cells >= _SHORTEST_BAR:
                whole, half = divmod(max(round(2 * entry.weight * cells), entry.weight > 0), 2)
                bar = "━" * whole + "╸" * half
                row += [(f"  {bar}", style), ("─" * (cells - len(bar)), "quiet")]
            row.append((f" {percent(entry.weight):>5}", ""))
        if entry.epochs is None:
            return row
        many = entry.epochs > MANY_EPOCHS
        if room >= _TERSE or not row:
            count = "<0.1" if 0 < entry.epochs < 0.1 else f"{entry.epochs:4.1f}"
            unit = "epochs" if room >= _WORDY else "ep"
            row.append((f" {count} {unit}", "warn" if many else "quiet"))
        return [*row, ("!" if many else " ", "warn")]

    def _lead(self, entry: DatasetRow) -> tuple[str, str]:
        workspace = self._state.workspace
        if not (entry.corpus and workspace):
            return ("▾ " if entry.stream == self._unfolded else "▸ "), "accent"
        indent = "  " if entry.stream and self.size.width > _WORDY else ""
        mark = "● " if entry.corpus in self._state.marked else "■ "
        return indent + mark, workspace.legend.style(entry.corpus)

    def action_choose(self) -> None:
        if self._state.selected:
            self._on_choice(self._state.selected)
