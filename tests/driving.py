"""Driving the app as a user would, with no terminal."""

import re
from contextlib import asynccontextmanager

from textual import _wait

from batchlens.sources.arguments import parse_arguments
from batchlens_tui.app.application import Batchlens
from batchlens_tui.app.state import Options
from support import words_of

# The pilot sleeps twice for each key, and `settle` makes sure of the result anyway.
_wait.SLEEP_GRANULARITY = 0.004


def make_app(*parts, **options):
    return Batchlens(parse_arguments(words_of(*parts)), Options(**options))


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    async def settle(self):
        """Wait until no loader has work, and the app has handled all that they sent."""
        calm = 0
        while calm < 2:
            await self.pilot.pause(0.005)
            if self.app.return_code is not None:  # It has ended, and will handle nothing more.
                return
            calm = 0 if self.app.busy else calm + 1

    async def wait_for(self, pattern):
        """For what shows while the app is still busy."""
        while not re.search(pattern, self.screen):
            await self.pilot.pause(0.02)

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.settle()
        return self.screen

    async def answer(self, key, text):
        return await self.press(key, "ctrl+u", *text, "enter")

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())


@asynccontextmanager
async def using(*parts, size=(80, 24), **options):
    async with make_app(*parts, **options).run_test(size=size) as pilot:
        user = User(pilot)
        await user.settle()
        yield user
