"""Opening the sources, choosing a dataset, and reading the log again."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from batchlens.config.kinds import whole_number
from batchlens.errors import BatchlensError, explain
from batchlens.sources.arguments import Arguments
from batchlens.trainers.choosing import TrainerUnknown
from batchlens_tui.app.model.session import DatasetRow, Session
from batchlens_tui.app.model.view import Place, View

if TYPE_CHECKING:
    from batchlens_tui.app.screens.browser import Browser


@dataclass(frozen=True)
class Start:
    stream: str | None = None
    iteration: int | None = None
    sample: int | None = None


@dataclass
class Opened:
    session: Session
    place: Place | None = None
    problem: BatchlensError | None = None
    train: View | None = None
    """Where the spikes are, whichever stream is shown first."""


class Opener:
    def __init__(self, browser: "Browser", arguments: Arguments) -> None:
        self._browser = browser
        self.arguments = arguments
        self.session: Session | None = None
        self.entry: DatasetRow | None = None
        """The one being browsed."""
        self._library: list[DatasetRow] = []
        self._views: dict[object, View] = {}

    def begin(self, start: Start) -> None:
        self._browser.window.say("Opening…")
        self.open(self.arguments, start, self.show, self._browser.show_failure)

    def open(
        self,
        arguments: Arguments,
        start: Start,
        done: Callable[[Opened], object],
        failed: Callable[[Exception], object],
    ) -> None:
        self._browser.reader.submit("open", partial(_open, arguments, start, True), done, failed)

    def show(self, opened: Opened) -> None:
        browser, session, first = self._browser, opened.session, self.session is None
        self.session, self.arguments, self._views = session, session.run.inputs.arguments, {}
        self._views |= {"train": opened.train} if opened.train else {}
        if first or session.run.inputs.folders:
            self._library = session.library
        browser.navigation.curve.show(session.curve, session.spikes)
        browser.place = browser.frame = None
        problem = explain(opened.problem) if opened.problem else ""
        if opened.place:
            browser.go(opened.place)
            hint = browser.options.hint if first else ""
            browser.status.say(problem or hint, "warn" if problem else "accent")
        else:
            browser.masthead.show(None)
            browser.navigation.show(None)
            browser.window.say(f"{problem.rstrip('.')}. Press o for the settings.")
        self._list(self._entry_of(opened.place))
        browser.call_after_refresh(browser.refit)
        if isinstance(opened.problem, TrainerUnknown):
            browser.edit_settings("Which trainer ran this? They order data differently.")
        if session.unfinished:
            # In line behind the first window, which reading the log would slow down.
            browser.reader.submit("log", lambda: None, lambda _: self.reload(), lambda _: None)

    def add_to_library(self, entries: list[DatasetRow]) -> None:
        self._library = [*self._library, *entries]
        self._list(self.entry)

    def choose(self, entry: DatasetRow) -> None:
        browser = self._browser

        def opened(view: View) -> None:
            self._views[entry] = view
            self._list(entry)
            iteration = browser.place.iteration if browser.place else None
            if iteration and view.schedule and not view.of_training:
                browser.go(view.at_iteration(iteration))
            else:
                browser.go(view.first_place())

        browser.focus_batch()
        if entry.maps:
            self.open(entry.arguments, Start(), self.show, browser.tell_failure)
        else:
            known = self._views.get(entry)
            work = (lambda: known) if known else entry.open
            browser.reader.submit("open", work, opened, browser.tell_failure)

    def place_in_any_job(self, view: View, typed: str) -> Place:
        """A restart may have changed the order, and then the iteration lies in another view."""
        with suppress(ValueError):
            if (run := view.run.at(whole_number(typed))) is not view.run:
                key = run.job_numbers, view.stream.name
                view = self._views[key] = self._views.get(key) or View.open(run, view.stream.name)
        return view.go_to(typed)

    @property
    def train_view(self) -> View | None:
        place = self._browser.place
        if place and place.view.of_training and not place.view.of_documents:
            return place.view
        return self._views.get("train")

    def reload(self) -> None:
        """Read the sources again, and stay at the place that is shown by then."""
        browser, arguments = self._browser, self.arguments
        asked_for = bool(self.session and not self.session.unfinished)

        def reloaded(opened: Opened) -> None:
            if self.arguments is not arguments:  # Another run has been opened meanwhile.
                return
            self.show(replace(opened, place=_carried_over(browser.place, opened.place)))
            if asked_for and (curve := opened.session.curve) and len(curve.iteration):
                browser.status.say(f"The log reaches iteration {curve.iteration[-1]:,}")

        start = Start(self.entry.stream if self.entry and not self.entry.corpus else None)
        work = partial(_open, arguments, start, False)
        browser.worker.submit("reload", work, reloaded, browser.tell_failure)

    @property
    def _entries(self) -> list[DatasetRow]:
        return [*(self.session.streams if self.session else ()), *self._library]

    def _entry_of(self, place: Place | None) -> DatasetRow | None:
        if not place:
            return None
        stream = place.view.stream
        if place.view.of_documents:
            prefix = stream.dataset.parts[0].corpus.prefix
            return next((entry for entry in self._entries if entry.corpus == prefix), None)
        return next((entry for entry in self._entries if entry.stream == stream.name), None)

    def _list(self, entry: DatasetRow | None) -> None:
        self.entry = entry
        self._browser.datasets.show(self._entries, entry)


def _open(arguments: Arguments, start: Start, quickly: bool) -> Opened:
    opened = Opened(Session.open(arguments, quickly))
    try:
        view = opened.session.first_view(start.stream)
        opened.place = view.first_place()
        if opened.session.run.inputs.log:
            opened.train = view if view.of_training else View.open(view.run, "train")
        if start.iteration is not None and (run := view.run.at(start.iteration)) is not view.run:
            view = View.open(run, start.stream)
        if start.sample is not None:
            opened.place = view.at_sample(start.sample, start.iteration)
        elif start.iteration is not None:
            opened.place = view.at_iteration(start.iteration)
        _ = view.stream.dataset  # The iterations can be walked without it, but say what is wrong.
    except BatchlensError as error:
        opened.problem = error
    return opened


def _carried_over(old: Place | None, new: Place | None) -> Place | None:
    if not (old and new) or old.view.of_documents or old.view.stream.name != new.view.stream.name:
        return old or new
    with suppress(BatchlensError):
        new = new.view.at_iteration(old.iteration) if old.iteration else Place(new.view, None)
        return replace(new, row=min(old.row, new.size - 1))
    return new
