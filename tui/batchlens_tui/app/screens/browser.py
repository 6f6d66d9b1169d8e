"""The main screen. It follows the state, and loads the frame that its panels have room for."""

from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.screen import Screen

from batchlens.common.arrays import ints
from batchlens.errors import Cancelled, explain
from batchlens_tui.app.actions import configuring, opening, table
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.frame import (
    PAGE_TOKENS,
    Frame,
    Request,
    RowPreview,
    load_frame,
    load_previews,
)
from batchlens_tui.app.model.layouts import LAYOUTS
from batchlens_tui.app.panels.datasets import Datasets
from batchlens_tui.app.panels.drawing import key
from batchlens_tui.app.panels.masthead import Masthead
from batchlens_tui.app.panels.navigation import Navigation
from batchlens_tui.app.panels.status import StatusBar
from batchlens_tui.app.panels.window import WindowPanel

_KEY_NAMES = {"→": "right", "←": "left", "Esc": "escape"}


def _binding(number: int, action: table.Action) -> BindingType:
    names = (_KEY_NAMES.get(k, k if len(k) == 1 else k.lower()) for k in action.keys.split())
    return key(",".join(names), action.run if isinstance(action.run, str) else f"act({number})")


class Browser(Screen[None]):
    AUTO_FOCUS = "BatchList"
    HORIZONTAL_BREAKPOINTS = [(0, "-cramped"), (70, "-narrow"), (110, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-short"), (36, "-tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        _binding(number, action) for number, action in enumerate(table.ACTIONS) if action.run
    ]

    def __init__(self, context: Context, status: StatusBar) -> None:
        super().__init__()
        self._actions, self.state, self._filled = context, context.state, False
        self._warned = False
        self.masthead, self.status, self.window = Masthead(), status, WindowPanel(self._turn_page)
        self.datasets = Datasets(self.state, partial(opening.choose, context))
        self.navigation = Navigation(context.go)
        self._panels = {
            "datasets": self.datasets,
            "batch": self.navigation.rows,
            "window": self.window,
        }

    def compose(self) -> ComposeResult:
        yield self.masthead
        yield Horizontal(self.datasets, self.navigation, id="top")
        yield self.window
        yield self.status

    def on_mount(self) -> None:
        state = self.state
        state.follow("place page layout sorting", self._load_frame)
        state.follow("frame", self._show_frame)
        state.follow("session suspects", self._show_curve)
        state.follow("notice", lambda: self.window.say(state.notice))
        state.follow("panel", self._arrange)
        self._arrange()
        configuring.begin(self._actions)

    def on_resize(self) -> None:
        self.call_after_refresh(self._refit)

    def on_descendant_focus(self) -> None:
        for name, panel in self._panels.items():
            if panel.has_focus and name != self.state.panel:
                self.state.update(panel=name)

    def action_act(self, number: int) -> None:
        table.ACTIONS[number](self._actions)

    def action_leave(self) -> None:
        if self._actions.worker.is_writing and not self._warned:
            self._warned = True
            self.status.say("A file is still being written. Press q again to give it up", "warn")
        else:
            self.app.exit()

    def action_fill(self) -> None:
        self._filled = not self._filled
        self._arrange()

    def action_eod(self, direction: int) -> None:
        self.status.say(self.window.go_to_eod(direction))

    def _arrange(self) -> None:
        for name in self._panels:
            self.set_class(self._filled and name == self.state.panel, f"-only-{name}")
        self.set_class(self.state.panel == "datasets", "-in-datasets")
        self.set_focus(self._panels[self.state.panel])
        self.status.hints = table.footer(self.state.panel)
        self.status.repaint()
        self.call_after_refresh(self._refit)

    def _refit(self) -> None:
        """Load the frame again if the panels no longer have the sizes that it was made for."""
        if (frame := self.state.frame) and (place := self.state.place):
            room = min(self.navigation.rows.room, place.size), self.window.size.width or 78
            if (len(frame.request.rows), frame.request.width) != room:
                self._load_frame()

    def _load_frame(self) -> None:
        state, context = self.state, self._actions
        if not (place := state.place):
            return

        def loaded(frame: Frame) -> None:
            if state.place and place.view is state.place.view:
                state.update(frame=frame)

        def failed(error: Exception) -> None:
            cancelled = "Cancelled. Move, or press r, to try again."
            loaded(
                Frame(
                    request, problem=cancelled if isinstance(error, Cancelled) else explain(error)
                )
            )

        rows = self.navigation.rows.aim_at(place, state.order_of(place))
        layout, width = LAYOUTS[state.layout], self.window.size.width or 78
        request = Request(
            place, rows, layout, width, state.options.ascii_only, state.highlight, state.page
        )
        context.reader.submit("frame", partial(load_frame, request), loaded, failed)

    def _show_frame(self) -> None:
        frame, rows = self.state.frame, self.navigation.rows
        self.masthead.show(frame.request.place.view if frame else None)
        if not frame:
            self.navigation.show(None)
            return
        place, found = frame.request.place, self.state.suspects_in(frame.request.place.view)
        rows.suspects = found.by_sample if found else {}
        self.navigation.show(frame, self.state.sorts(place))
        self.window.show(frame, rows.suspects.get(-1 if frame.sample is None else frame.sample))
        self._fill_in(frame)

    def _fill_in(self, frame: Frame) -> None:
        """Read the rows that wait for an order, one at a time, while the list stays on screen."""

        def filled(previews: dict[int, RowPreview]) -> None:
            frame.previews |= previews
            self.navigation.rows.repaint()
            self._fill_in(frame)

        if frame is self.state.frame and frame.unread:
            request, context = frame.request, self._actions
            work = partial(
                load_previews, request.place.view, ints(frame.unread[:1]), request.ascii_only
            )
            context.filler.submit("rows", work, filled, context.fail)

    def _turn_page(self, direction: int) -> None:
        frame, page = self.state.frame, self.state.page + direction
        if (
            frame
            and frame.request.place.view.of_documents
            and 0 <= page * PAGE_TOKENS < frame.length
        ):
            self.state.update(page=page)

    def _show_curve(self) -> None:
        session, suspects, curve = self.state.session, self.state.suspects, self.navigation.curve
        curve.suspects = suspects.result.iterations if suspects else {}
        if session:
            curve.show(session.curve, session.spikes)
        self.call_after_refresh(self._refit)
