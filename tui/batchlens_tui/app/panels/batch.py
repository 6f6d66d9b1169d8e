"""The Batch view. It follows the state, and loads the frame that its panels have room for."""

from collections.abc import Callable, Sequence
from functools import partial

from textual.app import ComposeResult
from textual.containers import Container

from batchlens_tui.app.actions import documents, runs
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.view import Place
from batchlens_tui.app.panels.datasets import Datasets
from batchlens_tui.app.panels.navigation import Navigation
from batchlens_tui.app.panels.window import WindowPanel
from batchlens_tui.app.state import State

_WIDTH_BEFORE_LAYOUT = 78


class BatchView(Container):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self._state = state = context.state
        self.datasets = Datasets(state, partial(runs.choose, context))
        self.navigation = Navigation(state, context.go)
        self.window = WindowPanel(state, partial(documents.open_selected, context))
        self.panels = {
            "datasets": self.datasets,
            "batch": self.navigation.rows,
            "window": self.window,
        }
        state.follow(self._show_frame, State.frame)
        state.follow(self.navigation.rows.repaint, State.previews_filled)
        state.follow(lambda: self.navigation.sum_up(state.summary), State.summary)
        state.follow(self._show_curve, State.workspace, State.cursor)
        state.follow(lambda: self.window.say(state.notice), State.notice)

    def compose(self) -> ComposeResult:
        yield Container(self.datasets, self.navigation, id="top")
        yield self.window

    @property
    def text_width(self) -> int:
        return self.window.size.width or _WIDTH_BEFORE_LAYOUT

    @property
    def list_height(self) -> int:
        return self.navigation.rows.room

    def aim_at(self, place: Place, order: Sequence[int]) -> Sequence[int]:
        return self.navigation.rows.aim_at(place, order)

    def after_drawing(self, call: Callable[[], object]) -> None:
        self.call_after_refresh(call)

    def _show_curve(self) -> None:
        if self._state.following or not self._state.place:  # Otherwise the next frame draws it.
            self.navigation.curve.redraw()

    def _show_frame(self) -> None:
        frame, suspects = self._state.frame, self._state.suspects
        self.navigation.show(frame)
        if frame:
            self.window.show(frame, suspects.at(frame.request.place) if suspects else None)
