"""The app: its terminal, its theme, and the one screen that it starts with."""

import os
import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from rich.terminal_theme import SVG_EXPORT_THEME
from textual import events
from textual.app import App
from textual.filter import LineFilter
from textual.message import Message

from batchlens.common.escapes import escape
from batchlens.sources.arguments import Arguments
from batchlens.storage.allowance import Statement
from batchlens_tui.app.actions import follow, memory
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.cell_widths import count_spacing_marks
from batchlens_tui.app.filters import AsciiOnly, Harmless
from batchlens_tui.app.loader import Loader
from batchlens_tui.app.model.dialogs import Choice, Form, Menu, Prompt, Report
from batchlens_tui.app.model.memory import keep_theme, recall_theme
from batchlens_tui.app.model.run_names import run_name
from batchlens_tui.app.panels.canvas import NAMED_STYLES
from batchlens_tui.app.panels.status import StatusBar
from batchlens_tui.app.screens.browser import Browser
from batchlens_tui.app.screens.menu import MenuDialog
from batchlens_tui.app.screens.report import ReportDialog
from batchlens_tui.app.state import Options, State
from batchlens_tui.app.type_ahead import TypeAhead, Typed

_SECONDS_BETWEEN_LINE_CHECKS = _SECONDS_BETWEEN_POLLS = 2
_SECONDS_BETWEEN_SAVES = 5
_SAVE_TITLE, _RESTORE_TITLE = "\x1b[22;2t", "\x1b[23;2t"


@dataclass
class Delivery(Message):
    """Something for the UI thread to call, on behalf of a loader."""

    call: Callable[[], object]


class _AppContext(Context):
    def __init__(self, app: "Batchlens", state: State, status: StatusBar) -> None:
        self._app, self.state, self._status = app, state, status
        self.reader = self._loader("reader")
        self.worker = self._loader("worker")
        self.filler = self._loader()
        self.checker = self._loader()
        self.confirmer = self._loader()
        self.follower = self._loader()

    def post(self, call: Callable[[], object]) -> None:
        self._app.post_message(Delivery(call))

    def perform(self, action: str, *arguments: int) -> None:
        getattr(self._app.browser, f"action_{action}")(*arguments)

    def themes(self) -> list[Choice]:
        names = sorted(self._app.available_themes, key=lambda name: not name.startswith("ansi"))
        return [Choice(f"theme {name}", "", partial(self._app.use_theme, name)) for name in names]

    def say(self, text: str, style: str = "") -> None:
        self._status.say(text, style)

    def alert(self, text: str) -> None:
        self._app.bell()
        self._app.set_alert(f"{run_name(self.state.arguments)}: {text}")

    def ask(self, dialog: Prompt | Report | Form | Menu) -> None:
        if isinstance(dialog, Prompt):
            self._status.ask(dialog)
        elif isinstance(dialog, Report):
            self._app.push_screen(ReportDialog(self, dialog))
        elif isinstance(dialog, Menu):
            self._app.push_screen(MenuDialog(dialog))
        else:
            from batchlens_tui.app.screens.settings import SettingsForm  # It is slow to import.

            self._app.push_screen(SettingsForm(dialog))

    def copy(self, text: str) -> None:
        self._app.copy_to_clipboard(text)

    def _loader(self, name: str = "") -> Loader:
        """Only one with a name shows its progress."""
        return Loader(
            post=self.post,
            on_progress=partial(self._status.show_progress, name) if name else lambda _: None,
            on_note=partial(self.say, style="warn"),
            on_question=self._ask_before_fetching,
        )

    def _ask_before_fetching(self, statement: Statement, answer: Callable[[bool], object]) -> None:
        no = Choice("no", "stop here", partial(answer, False))
        yes = Choice("yes", statement.wait or "fetch it", partial(answer, True))
        self.ask(Menu(statement.size, [no, yes], on_escape=no.run))


class Batchlens(App[None]):
    CSS_PATH = "app.tcss"
    TITLE = "batchlens"
    COMPONENT_CLASSES: ClassVar[set[str]] = NAMED_STYLES
    ENABLE_COMMAND_PALETTE: ClassVar[bool] = False
    ALLOW_SELECT: ClassVar[bool] = False
    _alert = ""

    def __init__(self, arguments: Arguments, options: Options | None = None) -> None:
        count_spacing_marks()
        self.state = State(arguments, options or Options())
        self._own_filters = [Harmless(), *([AsciiOnly()] if self.state.options.ascii_only else [])]
        # The terminal's own colours work everywhere, and cost the fewest bytes on a slow link.
        super().__init__(ansi_color=True)
        self.theme, self.animation_level = "ansi-dark", "none"
        self.ansi_theme_dark = SVG_EXPORT_THEME  # Textual's magenta is a red, which means a fault.
        chosen = recall_theme()
        if chosen in self.available_themes:
            self._apply_theme(chosen)

    @property
    def busy(self) -> bool:
        return any(loader.busy for loader in self.actions.loaders)

    def set_alert(self, text: str) -> None:
        """Put a text in the terminal's title, or with none give the old title back."""
        if not (text or self._alert):
            return
        title = escape(text, ascii_only=True) or self.TITLE
        before = "" if self._alert else _SAVE_TITLE
        after = "" if text else _RESTORE_TITLE
        self._alert = text
        if self._driver:  # Textual has no call for the title.
            self._driver.write(f"{before}\x1b]2;{title}\x1b\\{after}")

    def use_theme(self, name: str) -> None:
        self._apply_theme(name)
        keep_theme(name)

    def _apply_theme(self, name: str) -> None:
        self.theme = name
        self.ansi_color = self.current_theme.ansi or self.no_color

    def get_css_variables(self) -> dict[str, str]:
        variables = super().get_css_variables()
        # The secondary colour of several themes is a grey.
        highlight = "text-secondary" if self.current_theme.ansi else "text-primary"
        return variables | {"highlight": variables[highlight]}

    def get_default_screen(self) -> Browser:
        status = StatusBar(self.state.history)
        self.actions = _AppContext(self, self.state, status)
        self._type_ahead = TypeAhead(self.actions.reader)
        self.browser = Browser(self.actions, status)
        return self.browser

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._own_filters]

    def on_unmount(self) -> None:
        for loader in self.actions.loaders:
            loader.close()
        memory.save_now(self.state)

    def on_mount(self) -> None:
        self.set_interval(_SECONDS_BETWEEN_POLLS, partial(follow.poll, self.actions))
        self.set_interval(_SECONDS_BETWEEN_SAVES, partial(memory.save_soon, self.actions))
        if not self.is_headless:
            signal.signal(signal.SIGHUP, lambda *_: self._hang_up())
            signal.signal(signal.SIGTERM, lambda *_: self.post_message(Delivery(self.exit)))
            self.set_interval(_SECONDS_BETWEEN_LINE_CHECKS, self._check_line)

    async def on_delivery(self, delivery: Delivery) -> None:
        delivery.call()
        for event in self._type_ahead.released():
            await self._take(event)

    async def on_event(self, event: events.Event) -> None:
        if not isinstance(event, Typed) or event.is_forwarded:
            await super().on_event(event)
            return
        self.set_alert("")
        in_prompt = bool(self.browser.status.prompt)
        if self.screen is not self.browser or not self._type_ahead.holds(event, in_prompt):
            await self._take(event)

    async def _take(self, event: Typed) -> None:
        if isinstance(event, events.Key) and isinstance(self.screen, MenuDialog):
            self.screen.choices.press(event)
            return
        if self.screen is self.browser:
            self.browser.status.say("")
            if self.browser.status.prompt:
                self.browser.status.take(event)
                return
        await super().on_event(event)

    def _check_line(self) -> None:
        if not os.isatty(0):  # The hang-up signal does not always arrive.
            self._hang_up()

    def _hang_up(self) -> None:
        """The connection has gone. Restoring a terminal that is not there could block for ever."""
        self.on_unmount()
        os._exit(128 + signal.SIGHUP)
