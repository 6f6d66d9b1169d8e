"""`/`: the next time the run read a text, from the cursor on."""

from functools import partial
from typing import TYPE_CHECKING

from batchlens_tui.app.model.finder import Finder, Match
from batchlens_tui.app.model.view import View
from batchlens_tui.app.panels.status import Prompt

if TYPE_CHECKING:
    from batchlens_tui.app.screens.browser import Browser


class Searcher:
    def __init__(self, browser: "Browser") -> None:
        self._browser = browser
        self._last: Match | None = None

    def ask(self) -> None:
        if place := self._browser.place:
            hint = "text, ids:1 2 3, or doc:7" if place.view.vocabulary else "token ids, or doc:7"
            self._browser.status.ask(Prompt("Search", partial(self._begin, place.view), hint=hint))

    def _begin(self, view: View, typed: str) -> None:
        finder, self._last = Finder(view, typed), None
        self._browser.next_result = partial(self._step, finder)
        self._step(finder, 1)

    def _step(self, finder: Finder, direction: int) -> None:
        place = self._browser.place
        assert place
        start = self._last if self._last and self._last.place == place else Match.before(place)
        self._browser.work(partial(finder.next, start, direction), partial(self._arrived, finder))

    def _arrived(self, finder: Finder, outcome: tuple[Match | None, str]) -> None:
        match, remark = outcome
        if match:
            self._last = match
            self._browser.go(match.place, match.tokens)
        if finder.view.lacks_shards:
            remark += " · missing shards were not searched"
        self._browser.status.say(remark, "accent" if match else "warn")
