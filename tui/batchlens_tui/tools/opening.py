"""Opening the sources, choosing a dataset, editing the settings and reading the log again."""

import shlex
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from batchlens import settings
from batchlens.errors import BatchlensError, Cancelled, explain
from batchlens.sources.inputs import Arguments
from batchlens.sources.reading import Reading
from batchlens.spec import FLAGS
from batchlens.trainers.choosing import TrainerUnknown
from batchlens.values import whole_number
from batchlens_tui.model.session import Entry, Session
from batchlens_tui.model.view import Place, View

if TYPE_CHECKING:
    from batchlens_tui.screens.browser import Browser
    from batchlens_tui.screens.settings import Typed


@dataclass(frozen=True)
class Start:
    stream: str | None = None
    iteration: int | None = None
    sample: int | None = None


@dataclass
class _Opened:
    session: Session
    place: Place | None = None
    problem: BatchlensError | None = None


class Opener:
    def __init__(self, browser: "Browser", arguments: Arguments) -> None:
        self._browser, self._arguments = browser, arguments
        self.session: Session | None = None
        self.library: list[Entry] = []
        self._entry: Entry | None = None
        self._views: dict[object, View] = {}

    def begin(self, start: Start) -> None:
        self._browser.window.say("Opening…")
        self._browser.reader.submit(
            "open",
            partial(_open, self._arguments, start, True),
            self._opened,
            self._browser.show_failure,
        )

    def _opened(self, opened: _Opened) -> None:
        browser, first = self._browser, self.session is None
        self.session, self._arguments = opened.session, opened.session.run.inputs.arguments
        self.library, self._views = (
            opened.session.library if opened.session.run.inputs.folders or first else self.library,
            {},
        )
        browser.navigation.curve.show(opened.session.curve, opened.session.spikes)
        browser.place = browser.frame = None
        if opened.place:
            self._views[opened.place.view.stream.name] = opened.place.view
            browser.go(opened.place)
            browser.status.say(
                explain(opened.problem) if opened.problem else browser.options.hint * first,
                "warn" if opened.problem else "accent",
            )
        elif opened.problem:
            browser.navigation.show(None)
            browser.window.say(f"{explain(opened.problem).rstrip('.')}. Press o for the settings.")
            if isinstance(opened.problem, TrainerUnknown):
                self.edit_settings("Which trainer ran this? They order data differently.")
        self._list(self._entry_of(opened.place))
        browser.call_after_refresh(browser.refit)
        if opened.session.unfinished:
            self.reload()

    def _entry_of(self, place: Place | None) -> Entry | None:
        if not place or not self.session:
            return None
        if place.view.of_documents:
            prefix = place.view.stream.dataset.parts[0].corpus.prefix
            return next((entry for entry in self._entries if entry.corpus == prefix), None)
        return next((e for e in self.session.streams if e.stream == place.view.stream.name), None)

    @property
    def _entries(self) -> list[Entry]:
        return [*(self.session.streams if self.session else ()), *self.library]

    def _list(self, entry: Entry | None) -> None:
        self._entry = entry
        self._browser.datasets.show(self._entries, entry)

    def add_to_library(self, entries: list[Entry]) -> None:
        self.library = [*self.library, *entries]
        self._list(self._entry)

    def choose(self, entry: Entry) -> None:
        browser = self._browser

        def opened(view: View) -> None:
            self._views[entry] = view
            self._list(entry)
            before = browser.place
            comparable = (
                before and before.iteration and view.timetable and view.stream.name != "train"
            )
            browser.go(
                view.at_iteration(before.iteration or 0)
                if before and comparable
                else view.first_place()
            )
            browser.focus_batch()

        if entry.maps:
            arguments = entry.run.inputs.with_maps(entry.maps).arguments
            browser.reader.submit(
                "open", partial(_open, arguments, Start(), True), self._opened, browser.tell_failure
            )
            browser.focus_batch()
        else:
            browser.reader.submit(
                "open", lambda: self._views.get(entry) or entry.open(), opened, browser.show_failure
            )

    def place_in_any_job(self, view: View, typed: str) -> Place:
        """A restart may have changed the order, and then the iteration lies in another view."""
        with suppress(ValueError):
            if (run := view.run.at(whole_number(typed))) is not view.run:
                key = run.era, view.stream.name
                view = self._views[key] = self._views.get(key) or View.open(run, view.stream.name)
        return view.go_to(typed)

    def train_view(self) -> View | None:
        place = self._browser.place
        if place and place.view.stream.name == "train" and not place.view.of_documents:
            return place.view
        return next(
            (v for v in self._views.values() if v.stream.name == "train" and not v.of_documents),
            None,
        )

    def reload(self) -> None:
        """Read the sources again, and stay at the place that is shown by then."""
        browser, asked = self._browser, self.session is not None and not self.session.unfinished
        stream = (
            browser.place.view.stream.name
            if browser.place and not browser.place.view.of_documents
            else None
        )

        def reloaded(opened: _Opened) -> None:
            if (old := browser.place) and old.view.of_documents:
                opened.place = old
            elif old and opened.place and opened.place.view.stream.name == old.view.stream.name:
                with suppress(BatchlensError):
                    place = (
                        opened.place.view.at_iteration(old.iteration)
                        if old.iteration
                        else Place(opened.place.view, None)
                    )
                    opened.place = replace(place, row=min(old.row, place.size - 1))
            self._opened(opened)
            if asked and (curve := opened.session.curve) and len(curve.iteration):
                browser.status.say(f"The log reaches iteration {curve.iteration[-1]:,}")

        browser.worker.submit(
            "reload",
            partial(_open, self._arguments, Start(stream), False),
            reloaded,
            browser.tell_failure,
        )

    def edit_settings(self, problem: str = "") -> None:
        from batchlens_tui.screens.settings import FIELDS  # Its widgets are slow to import.

        datasets = self._browser.datasets
        entry = datasets.selected if self._browser.focused is datasets else self._entry
        arguments, shown = self._arguments, {}
        if (
            entry
            and entry.corpus
            and not entry.stream
            and self.session
            and self.session.run.inputs.corpora
        ):
            said = {
                name: g
                for name, g in arguments.flags.said.items()
                if name != settings.DATA_PATH.name
            }
            arguments = Arguments((str(entry.corpus),), Reading(said))
        with suppress(BatchlensError):
            given = self.session.run.spec.given if self.session else {}
            shown = {
                s: shlex.quote(str(g)) if s is settings.DATA_PATH and len(g.words) == 1 else str(g)
                for s, g in given.items()
                if s in FIELDS and g.layer >= 0 and not g.unknown
            }
        if arguments is not self._arguments and entry:
            shown[settings.DATA_PATH] = shlex.quote(str(entry.corpus))
        self._ask(arguments, shown, shown, problem)

    def _ask(self, arguments: Arguments, before: "Typed", typed: "Typed", problem: str) -> None:
        from batchlens_tui.screens.settings import SettingsForm

        def submitted(now: "Typed | None") -> None:
            if now is None:
                return
            changed = _with_changes(
                arguments, {s: text for s, text in now.items() if text != before.get(s, "")}
            )

            def failed(error: Exception) -> None:
                if not isinstance(error, Cancelled):
                    self._ask(arguments, before, now, explain(error))

            def opened(result: _Opened) -> None:
                if result.problem and not result.place:
                    failed(result.problem)
                else:
                    self._opened(result)
                    self._browser.focus_batch()

            self._browser.reader.submit(
                "open", partial(_open, changed, Start(), True, strictly=True), opened, failed
            )

        self._browser.app.push_screen(SettingsForm(typed, problem), submitted)


def _with_changes(arguments: Arguments, changes: "Typed") -> Arguments:
    from batchlens_tui.screens.settings import words_typed

    flags = Reading(dict(arguments.flags.said), arguments.flags.flags_seen)
    for setting, text in changes.items():
        flags.say(setting.name, words_typed(setting, text), FLAGS)
    return replace(arguments, flags=flags)


def _open(arguments: Arguments, start: Start, quickly: bool, strictly: bool = False) -> _Opened:
    opened = _Opened(Session.open(arguments, quickly))
    try:
        view = opened.session.first_view(start.stream)
        if strictly:
            _ = view.stream.dataset  # The form stays open until there is something to read.
        opened.place = view.first_place()
        if start.iteration is not None and (run := view.run.at(start.iteration)) is not view.run:
            view = View.open(run, start.stream)
        if start.sample is not None:
            opened.place = view.at_sample(start.sample, start.iteration)
        elif start.iteration is not None:
            opened.place = view.at_iteration(start.iteration)
    except BatchlensError as error:
        opened.problem = error
    return opened
