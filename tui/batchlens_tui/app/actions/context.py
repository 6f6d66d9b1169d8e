"""All that an action may do. It knows no screen."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from batchlens.errors import Cancelled, OutputExists, explain
from batchlens_tui.app.loader import Loader
from batchlens_tui.app.model.batch import Listing
from batchlens_tui.app.model.dialogs import Choice, Form, Menu, Prompt, Report
from batchlens_tui.app.model.frame import PAGE_TOKENS
from batchlens_tui.app.model.view import Place
from batchlens_tui.app.model.workspace import DatasetRow, Workspace
from batchlens_tui.app.state import BATCH, TIMELINE, State

Result = TypeVar("Result")
CANCELLED = "Cancelled. Move, or press r, to try again."
_MOST_REMEMBERED = 200


class Context(ABC):
    state: State
    reader: Loader
    """Reads windows, and so never waits behind a search or a check."""
    worker: Loader
    filler: Loader
    """Works out what only completes the picture, such as the list's other rows."""
    checker: Loader
    """Checks the corpora, which may take minutes while everything else goes on."""
    confirmer: Loader
    """Holds the loss against the batches, and gives way to the others."""
    follower: Loader
    """Reads what a log gains."""

    @abstractmethod
    def say(self, text: str, style: str = "") -> None:
        """Show a message until the next key."""

    @abstractmethod
    def alert(self, text: str) -> None:
        """Ring the bell, and keep the text in the terminal's title until the next key."""

    @abstractmethod
    def ask(self, dialog: Prompt | Report | Form | Menu) -> None: ...

    @abstractmethod
    def post(self, call: Callable[[], object]) -> None:
        """From a loader's thread: have something called on the UI thread."""

    @abstractmethod
    def perform(self, action: str, *arguments: int) -> None:
        """Run an action of the screen, such as scrolling."""

    @abstractmethod
    def themes(self) -> list[Choice]: ...

    @abstractmethod
    def copy(self, text: str) -> None: ...

    @property
    def loaders(self) -> tuple[Loader, ...]:
        return self.reader, self.worker, self.filler, self.checker, self.confirmer, self.follower

    @property
    def place(self) -> Place:
        """For actions that need a place: the table runs them only when there is one."""
        assert self.state.place
        return self.state.place

    @property
    def workspace(self) -> Workspace:
        """There is one wherever there is a place."""
        assert self.state.workspace
        return self.state.workspace

    def go(self, place: Place, highlight: range | None = None) -> None:
        """Step to a place, leaving no mark on the way back."""
        state = self.state
        suspect = state.suspects.at(place) if state.suspects else None
        if not highlight:
            highlight = suspect.reasons[0].span if suspect else range(0)
        self.workspace.left_at[place.view] = place
        with state.together():
            if not state.place or place.view is not state.place.view:
                state.browsed = _row_of(state, place)
            if place.iteration is not None:
                state.zoom = state.zoom_holding(place.iteration)
                state.cursor = place.iteration
            state.place = place
            state.highlight = highlight
            state.page = 0 if place.view.head.seq_length else max(0, highlight.start) // PAGE_TOKENS

    def jump(
        self,
        place: Place,
        highlight: range | None = None,
        tab: str | None = None,
        listing: Listing | None = None,
    ) -> None:
        """Go to a place, so that Backspace returns. The timeline stays in view, if it is."""
        state = self.state
        self.remember()
        stays = state.tab == TIMELINE and place.iteration is not None
        with state.together():
            self.go(place, highlight)
            state.tab = tab or (TIMELINE if stays else BATCH)
            if listing is not None:
                state.listing = listing

    def jump_to_window(
        self, place: Place, highlight: range | None = None, tab: str | None = None
    ) -> None:
        """Jump to one window, which no filter may then hide."""
        self.jump(place, highlight, tab, replace(self.state.listing, filter=""))

    def remember(self) -> None:
        state = self.state
        if state.whereabouts not in state.way_back[-1:]:
            state.way_back = [*state.way_back[-_MOST_REMEMBERED:], state.whereabouts]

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
        self.state.notice = CANCELLED if isinstance(error, Cancelled) else explain(error)


def _row_of(state: State, place: Place) -> DatasetRow | None:
    rows = state.datasets_around(place)
    stream = place.view.stream
    if not place.view.of_documents:
        return next((row for row in rows if row.stream == stream.name), None)
    rows = [row for row in rows if row.corpus == stream.dataset.parts[0].corpus.prefix]
    unfolded = state.browsed.stream if state.browsed else None
    return min(rows, key=lambda row: row.stream != unfolded, default=None)
