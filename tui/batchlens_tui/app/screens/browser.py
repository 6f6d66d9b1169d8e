"""The main screen. It holds the one place that is being looked at, and routes the keys."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.screen import Screen

from batchlens.common.arrays import ints
from batchlens.errors import BatchlensError, Cancelled, explain
from batchlens.sources.arguments import Arguments
from batchlens_tui.app.actions import checking, saving
from batchlens_tui.app.actions.opening import Opener, Start
from batchlens_tui.app.actions.searching import Searcher
from batchlens_tui.app.actions.zooming import Zoom
from batchlens_tui.app.loader import Loader, Post
from batchlens_tui.app.model.frame import Frame, Request, load_frame, load_previews
from batchlens_tui.app.model.layouts import LAYOUTS
from batchlens_tui.app.model.view import Place, View
from batchlens_tui.app.panels.datasets import Datasets
from batchlens_tui.app.panels.drawing import key
from batchlens_tui.app.panels.masthead import Masthead
from batchlens_tui.app.panels.navigation import Navigation
from batchlens_tui.app.panels.status import Prompt, StatusBar
from batchlens_tui.app.panels.window import WindowPanel
from batchlens_tui.app.screens.help import BROWSING_HINTS, DATASET_HINTS, help_report

Result = TypeVar("Result")


@dataclass(frozen=True)
class Options:
    start: Start = Start()  # noqa: RUF009
    hint: str = ""
    ascii_only: bool = False


class Browser(Screen[None]):
    AUTO_FOCUS = "BatchList"
    HORIZONTAL_BREAKPOINTS = [(0, "-cramped"), (70, "-narrow"), (110, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-short"), (36, "-tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        key("tab", "panel(1)"),
        key("shift+tab", "panel(-1)"),
        key("f", "fill"),
        key("right_square_bracket,right", "step(1)"),
        key("left_square_bracket,left", "step(-1)"),
        key("g", "go_to"),
        key("t", "layout"),
        key("e", "eod(1)"),
        key("E", "eod(-1)"),
        key("s", "spike(1)"),
        key("S", "spike(-1)"),
        key("n", "next(1)"),
        key("N", "next(-1)"),
        key("escape,x,ctrl+c", "cancel"),
        key("q", "app.quit"),
        *(
            key(keys, f"tool({keys!r})")
            for keys in ("slash", "z", "Z", "u", "v", "V", "m", "o", "r", "y", "w", "question_mark")
        ),
    ]

    def __init__(self, arguments: Arguments, options: Options, post: Post) -> None:
        super().__init__()
        self.options = options
        self.place: Place | None = None
        self.frame: Frame | None = None
        self.next_result: Callable[[int], None] | None = None
        """What n and N do: step through the last search's or the last zoom's results."""
        self._highlight = range(0)
        self._layout_number = 0
        self._filled = False

        self.opener, self.zoom, self._searcher = Opener(self, arguments), Zoom(self), Searcher(self)
        self.masthead, self.status, self.window = Masthead(), StatusBar(), WindowPanel()
        self.datasets, self.navigation = Datasets(self.opener.choose), Navigation(self.go)
        # Reading windows never waits behind a search or a check.
        warn = partial(self.status.say, look="warn")
        self.reader = Loader(post, partial(self.status.show_progress, "reader"), warn)
        self.worker = Loader(post, partial(self.status.show_progress, "worker"), warn)
        self._tools: dict[str, Callable[[], object]] = {
            "slash": self._searcher.ask,
            "z": self.zoom.here,
            "Z": self.zoom.ask,
            "u": self.zoom.toggle_sorting,
            "v": partial(checking.verify_selected, self),
            "V": partial(checking.verify_everything, self),
            "m": partial(saving.merge_marked, self),
            "o": self.edit_settings,
            "r": self.opener.reload,
            "y": partial(saving.copy_command, self),
            "w": partial(saving.write, self),
            "question_mark": lambda: self.app.push_screen(help_report()),
        }

    def compose(self) -> ComposeResult:
        yield self.masthead
        yield Horizontal(self.datasets, self.navigation, id="top")
        yield self.window
        yield self.status

    def on_mount(self) -> None:
        self._hint_at_keys()
        self.opener.begin(self.options.start)

    def on_unmount(self) -> None:
        for loader in (self.reader, self.worker):
            loader.close()

    @property
    def busy(self) -> bool:
        return self.reader.busy or self.worker.busy

    # Going places.

    def go(self, place: Place, highlight: range | None = None) -> None:
        if self.place and place.view is not self.place.view:
            self.next_result = None
        self.place, self._highlight = place, highlight or self.zoom.highlight_at(place)
        self.redraw()

    def redraw(self) -> None:
        if not (place := self.place):
            return
        rows = self.navigation.rows.aim_at(place, self.zoom.order_of(place))
        layout, width = LAYOUTS[self._layout_number], self.window.size.width or 78
        request = Request(place, rows, layout, width, self.options.ascii_only, self._highlight)
        self.reader.submit("frame", partial(load_frame, request), self._show, self.show_failure)

    def _show(self, frame: Frame) -> None:
        view, first = frame.request.place.view, self.frame is None
        if not self.place or view is not self.place.view:
            return
        self.frame, suspects = frame, self.zoom.suspects_in(view)
        self.masthead.show(view)
        self.navigation.rows.suspects = suspects
        self.navigation.show(frame, self.zoom.sorts(frame.request.place))
        self.window.show(frame, suspects.get(-1 if frame.sample is None else frame.sample))
        if first:
            self._hint_at_keys()
        if frame.unread and frame.request.place == self.place:
            work, rows = partial(self._read_rows, frame), self.navigation.rows
            self.reader.submit("rows", work, lambda _: rows.repaint(), self.tell_failure)

    def _read_rows(self, frame: Frame) -> None:
        place = frame.request.place
        for sample in frame.unread:
            if self.place == place:  # No more builds for a list that has gone.
                frame.previews |= load_previews(place.view, ints([sample]), self.options.ascii_only)

    def show_failure(self, error: Exception) -> None:
        if isinstance(error, Cancelled):
            self.window.say("Cancelled. Move, or press r, to try again.")
        else:
            self.window.say(explain(error))

    def tell_failure(self, error: Exception) -> None:
        if isinstance(error, Cancelled):
            self.status.say("Cancelled", "warn")
        else:
            self.status.say(explain(error), "bad")

    def work(self, job: Callable[[], Result], done: Callable[[Result], object]) -> None:
        self.worker.submit("tool", job, done, self.tell_failure)

    def edit_settings(self, problem: str = "") -> None:
        from batchlens_tui.app.actions.configuring import (
            edit_settings,
        )  # Its widgets are slow to import.

        edit_settings(self, problem)

    def on_resize(self) -> None:
        self.call_after_refresh(self.refit)

    def refit(self) -> None:
        """Load the frame again if the panels no longer have the sizes that it was made for."""
        if self.frame and self.place:
            rows, request = min(self.navigation.rows.room, self.place.size), self.frame.request
            if (len(request.rows), request.width) != (rows, self.window.size.width or 78):
                self.redraw()

    def on_descendant_focus(self) -> None:
        self._hint_at_keys()

    def _hint_at_keys(self) -> None:
        hints = dict(DATASET_HINTS if self.datasets.has_focus else BROWSING_HINTS)
        if not (self.opener.session and self.opener.session.spikes):
            hints.pop("s", None)
        self.status.hints = hints | {"?": "help", "q": "quit"}
        self.status.repaint()

    # The keys.

    def action_tool(self, name: str) -> None:
        if not self.place and name in ("slash", "z", "Z", "u", "y", "w"):
            self.status.say("Nothing is open yet")
        else:
            self._tools[name]()

    def action_panel(self, direction: int) -> None:
        self._arrange((self._focused_panel + direction) % 3)

    @property
    def _focused_panel(self) -> int:
        return 0 if self.focused is self.datasets else 2 if self.focused is self.window else 1

    def action_fill(self) -> None:
        self._filled = not self._filled
        self._arrange(self._focused_panel)

    def _arrange(self, panel: int) -> None:
        for number, name in enumerate(("datasets", "navigation", "window")):
            self.set_class(self._filled and number == panel, f"-only-{name}")
        self.set_class(panel == 0, "-in-datasets")
        self.set_focus((self.datasets, self.navigation.rows, self.window)[panel])
        self.call_after_refresh(self.refit)

    def focus_batch(self) -> None:
        self._arrange(1)

    def action_step(self, direction: int) -> None:
        if not (place := self.place):
            return
        if (stepped := place.stepped(direction)) != place:
            top = self.zoom.order_of(stepped)[0] if stepped.batch else stepped.row
            self.go(replace(stepped, row=top))
        elif place.iteration is not None and place.view.of_training:
            # That finds another job's order, or says why there is no such iteration.
            self.go_to(str(place.iteration + direction))

    def action_go_to(self) -> None:
        if self.place:
            view = self.place.view
            kinds = "7005 iteration, s261314 sample" if view.schedule else f"1204 {view.noun}"
            self.status.ask(Prompt("Go to", self.go_to, hint=f"{kinds}, t535M tokens, 50%"))

    def go_to(self, typed: str, view: View | None = None) -> None:
        if not (view := view or (self.place.view if self.place else None)):
            return
        if view.schedule and (view.stream.sampler.repeats or len(view.run.history.jobs) > 1):
            work = partial(self.opener.place_in_any_job, view, typed)
            self.reader.submit("go", work, self.go, self.tell_failure)
            return
        try:
            self.go(view.go_to(typed))
        except BatchlensError as error:
            self.tell_failure(error)

    def action_layout(self) -> None:
        self._layout_number = (self._layout_number + 1) % len(LAYOUTS)
        self.redraw()

    def action_eod(self, direction: int) -> None:
        self.status.say(self.window.go_to_eod(direction))

    def action_spike(self, direction: int) -> None:
        self.zoom.go_to_spike(direction)

    def action_next(self, direction: int) -> None:
        if self.next_result:
            self.next_result(direction)
        else:
            self.status.say("Search with /, or zoom in with z, first")

    def action_cancel(self) -> None:
        if not (self.reader.cancel() | self.worker.cancel()):
            self.status.say("Nothing is running. q quits", "quiet")
