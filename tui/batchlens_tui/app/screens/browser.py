"""The main screen: one of the views, between the masthead and the status bar."""

from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.screen import Screen
from textual.widget import Widget

from batchlens_tui.app.actions import (
    confirm,
    exposure,
    last_triage,
    mark_edits,
    navigation,
    pair,
    settings,
    table,
    timeline,
    verify,
)
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.actions.frames import FrameLoader
from batchlens_tui.app.panels.batch import BatchView
from batchlens_tui.app.panels.canvas import Chooser, Scrolled, key
from batchlens_tui.app.panels.corpora import CorporaView
from batchlens_tui.app.panels.document import DocumentPanel
from batchlens_tui.app.panels.masthead import Masthead
from batchlens_tui.app.panels.status import StatusBar
from batchlens_tui.app.panels.timeline import TimelinePanel
from batchlens_tui.app.state import BATCH, CORPORA, DOCUMENT, HEADER, TIMELINE, State

_ALL_KEYS = " ".join(action.keys for action in table.ACTIONS if action.run)
_KEYS = list(dict.fromkeys(_ALL_KEYS.split()))
_KEY_NAMES = {"→": "right", "←": "left", "Esc": "escape"}


class Browser(Screen[None]):
    AUTO_FOCUS = "BatchList"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (110, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-short"), (32, "-tall"), (48, "-towering")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        key(_KEY_NAMES.get(name, name if len(name) == 1 else name.lower()), f"press({number})")
        for number, name in enumerate(_KEYS)
    ]

    def __init__(self, context: Context, status: StatusBar) -> None:
        super().__init__()
        self._actions, self.state, self.status = context, context.state, status
        self._filled = self._warned = self._cancelled = False
        self.state.follow(self._arrange, State.tab, State.panel)
        self.state.follow(
            self._offer_keys,
            State.tab,
            State.panel,
            State.workspace,
            State.place,
            State.other,
            State.finder,
            State.suspects,
            State.anchor,
            State.marks,
            State.reads,
        )
        self.masthead = Masthead(
            self.state, partial(navigation.to_tab, context), partial(confirm.show, context)
        )
        self.batch_view = BatchView(context)
        self.corpora = CorporaView(context)
        self._views: dict[str, Widget] = {
            BATCH: self.batch_view,
            TIMELINE: TimelinePanel(context),
            CORPORA: self.corpora,
            DOCUMENT: DocumentPanel(context),
        }
        self._arranged: object = None
        # Panels only draw. What they show is loaded here, as it comes into view.
        self._frames = FrameLoader(context, self.batch_view)
        self.state.follow(partial(mark_edits.load, context), State.workspace)
        self.state.follow(partial(last_triage.repeat, context), State.workspace, State.recalled)
        self.state.follow(partial(verify.fill_table, context), State.tab, State.corpora)
        self.state.follow(partial(timeline.find_repeats, context), State.tab, State.place)
        self.state.follow(partial(exposure.count_if_quick, context), State.tab, State.finder)
        self.state.follow(
            partial(confirm.check_in_background, context),
            State.workspace,
            State.frame,
            State.confirmations,
        )
        self.state.follow(partial(pair.describe, context), State.workspace, State.other)
        self.state.follow(
            partial(pair.compare_batch, context), State.summary, State.other, State.tab
        )

    def compose(self) -> ComposeResult:
        yield from (self.masthead, *self._views.values(), self.status)

    def on_mount(self) -> None:
        self._arrange()
        self._offer_keys()
        settings.begin(self._actions)

    def on_resize(self) -> None:
        self.call_after_refresh(self._frames.refit)

    def on_descendant_focus(self) -> None:
        for name, panel in self.batch_view.panels.items():
            if panel is self.focused and name != self.state.panel:
                self.state.panel = name

    def action_press(self, number: int) -> None:
        if _KEYS[number] != "q":
            self._cancelled = False
        action = table.action_for(_KEYS[number], table.keys_in_force(self.state))
        if action:
            action(self._actions)

    def action_leave(self) -> None:
        """During long work, the first q only stops that."""
        context = self._actions
        if context.worker.is_writing and not self._warned:
            self._warned = True
            self.status.say("A file is still being written. Press q again to give it up", "warn")
        elif self.status.shows_progress and not (context.worker.is_writing or self._cancelled):
            self._cancelled = True
            navigation.cancel(context)
        else:
            self.app.exit()

    def action_turn(self, halves: int) -> None:
        """In the batch view, it is the window's text that turns, whichever panel has the focus."""
        text = self.batch_view.window if self.state.tab == BATCH else self.focused
        if isinstance(text, Scrolled):
            text.turn(halves)

    def action_fill(self) -> None:
        self._filled = not self._filled
        self._arrange()

    def action_eod(self, direction: int) -> None:
        self.status.say(self.batch_view.window.go_to_eod(direction))

    def action_section(self, direction: int) -> None:
        self.batch_view.window.go_to_section(direction)

    def action_choose(self) -> None:
        if isinstance(self.focused, Chooser):
            self.focused.action_choose()

    def action_down(self) -> None:
        if isinstance(self.focused, Scrolled):
            self.focused.move(1)

    def action_other_panel(self) -> None:
        corpora = self.corpora
        self.set_focus(corpora.details if self.focused is corpora.table else corpora.table)

    def _arrange(self) -> None:
        state = self.state
        wanted = state.tab, state.panel, self._filled
        if self._arranged == wanted:
            return
        self._arranged = wanted
        for tab, view in self._views.items():
            view.display = tab == state.tab
        classes = {}
        for name in self.batch_view.panels:
            classes[f"-in-{name}"] = name == state.panel
            classes[f"-only-{name}"] = self._filled and name == state.panel
        self.update_classes(classes)
        panels: dict[str, Widget] = {**self.batch_view.panels, HEADER: self.masthead}
        focused = {BATCH: panels[state.panel], CORPORA: self.corpora.table}
        self.set_focus(focused.get(state.tab, self._views[state.tab]))
        self.call_after_refresh(self._frames.refit)

    def _offer_keys(self) -> None:
        hints = table.footer(self.state)
        if self.status.hints != hints:
            self.status.hints = hints
            self.status.repaint()
