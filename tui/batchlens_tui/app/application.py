"""The app: its terminal, its theme, and the one screen that it starts with."""

import os
import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from textual import events
from textual.app import App
from textual.filter import LineFilter
from textual.message import Message

from batchlens.sources.arguments import Arguments
from batchlens_tui.app.filters import AsciiOnly, Harmless
from batchlens_tui.app.screens.browser import Browser, Options

_SECONDS_BETWEEN_LINE_CHECKS = 2


@dataclass
class Delivery(Message):
    """Something for the UI thread to call, on behalf of a loader."""

    call: Callable[[], object]


class Batchlens(App[None]):
    CSS_PATH = "app.tcss"
    TITLE = "batchlens"
    ENABLE_COMMAND_PALETTE: ClassVar[bool] = False
    ALLOW_SELECT: ClassVar[bool] = False

    def __init__(self, arguments: Arguments, options: Options | None = None) -> None:
        self._options = options or Options()
        self._own_filters = [Harmless(), AsciiOnly()] if self._options.ascii_only else [Harmless()]
        # The terminal's own colours work everywhere, and cost the fewest bytes on a slow link.
        super().__init__(ansi_color=True)
        self.theme, self.animation_level = "ansi-dark", "none"
        self._arguments = arguments

    def get_default_screen(self) -> Browser:
        self.browser = Browser(
            self._arguments, self._options, lambda call: self.post_message(Delivery(call))
        )
        return self.browser

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._own_filters]

    def on_mount(self) -> None:
        if not self.is_headless:
            signal.signal(signal.SIGHUP, lambda *_: self._hang_up())
            signal.signal(signal.SIGTERM, lambda *_: self.post_message(Delivery(self.exit)))
            self.set_interval(_SECONDS_BETWEEN_LINE_CHECKS, self._check_line)

    def on_delivery(self, delivery: Delivery) -> None:
        delivery.call()

    async def on_event(self, event: events.Event) -> None:
        typed = isinstance(event, events.Key | events.Paste) and not event.is_forwarded
        if typed and self.screen is self.browser:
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
        self.browser.on_unmount()
        os._exit(128 + signal.SIGHUP)
