"""All that an action may do. It knows no screen."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeVar

from batchlens.errors import Cancelled, OutputExists, explain
from batchlens_tui.app.loader import Loader
from batchlens_tui.app.model.dialogs import Form, Prompt, Report
from batchlens_tui.app.model.frame import PAGE_TOKENS
from batchlens_tui.app.model.view import Place
from batchlens_tui.app.state import State

Result = TypeVar("Result")


class Context(ABC):
    state: State
    reader: Loader
    """Reads windows, and so never waits behind a search or a check."""
    worker: Loader
    filler: Loader
    """Builds the orders that only the list's other rows need."""

    @abstractmethod
    def say(self, text: str, look: str = "") -> None:
        """Show a message until the next key."""

    @abstractmethod
    def ask(self, dialog: Prompt | Report | Form) -> None: ...

    @abstractmethod
    def copy(self, text: str) -> None: ...

    @property
    def loaders(self) -> tuple[Loader, ...]:
        return self.reader, self.worker, self.filler

    @property
    def place(self) -> Place:
        """For actions that need a place: the table runs them only when there is one."""
        assert self.state.place
        return self.state.place

    def go(self, place: Place, highlight: range | None = None) -> None:
        state = self.state
        if state.place and place.view is not state.place.view:
            state.update(next_result=None)
        suspect_span = state.suspects.span_at(place) if state.suspects else range(0)
        marked = highlight or suspect_span
        page = 0 if place.view.head.seq_length else max(0, marked.start) // PAGE_TOKENS
        state.update(place=place, highlight=marked, page=page)

    def work(self, job: Callable[[], Result], done: Callable[[Result], object]) -> None:
        self.worker.submit("tool", job, done, self.fail)

    def write(self, job: Callable[[], Result], done: Callable[[Result], object]) -> None:
        self.worker.submit(None, job, done, self.fail)

    def fail(self, error: Exception) -> None:
        if isinstance(error, Cancelled):
            self.say("Cancelled", "warn")
        elif isinstance(error, OutputExists):  # The app replaces nothing.
            self.say(f"{error.what}: choose another name", "bad")
        else:
            self.say(explain(error), "bad")

    def fail_in_place(self, error: Exception) -> None:
        cancelled = "Cancelled. Move, or press r, to try again."
        self.state.update(notice=cancelled if isinstance(error, Cancelled) else explain(error))
