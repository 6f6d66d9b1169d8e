"""`/`: the next time the run read a text, from the cursor on."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from batchlens.analysis.find import Query, Search, ids_query, text_query
from batchlens.arrays import ints
from batchlens.errors import SettingError
from batchlens.progress import report
from batchlens.values import whole_number
from batchlens_tui.model.view import Place, View
from batchlens_tui.panels.bars import Prompt

if TYPE_CHECKING:
    from batchlens_tui.screens.browser import Browser

_MOST_HITS = 2000
_LARGE = 2**29  # Tokens whose scan takes longer than a look at the next few batches.
_NEARBY = 4096


@dataclass(frozen=True)
class Match:
    place: Place
    tokens: range

    @property
    def key(self) -> tuple[int, int, int]:
        return self.place.iteration or 0, self.place.row, self.tokens.start


class Finder:
    """A rare text is found by scanning the corpora, and a common one by reading on."""

    def __init__(self, view: View, typed: str) -> None:
        self.view, self.typed = view, typed

    @cached_property
    def _query(self) -> Query:
        kind, _, rest = self.typed.partition(":")
        try:
            if kind == "doc":
                return whole_number(rest)
            if kind == "ids" or not self.view.vocabulary:
                words = (rest if kind == "ids" else self.typed).replace(",", " ").split()
                return ids_query([whole_number(word) for word in words or [""]])
        except ValueError as error:
            raise SettingError(
                f"{error}" + ". Text needs a tokenizer: press o" * (not self.view.vocabulary)
            ) from None
        return text_query(self.view.run, self.typed)

    def next(self, start: Match, direction: int) -> tuple[Match | None, str]:
        """The match beyond `start`, and what to say."""
        large = sum(part.corpus.stored_tokens for part in self.view.stream.dataset.parts) > _LARGE
        if (
            large
            and "_all" not in vars(self)
            and (near := self._read_on(start, direction, _NEARBY))
        ):
            return near, "Found · n next · N previous"
        stored, matches = self._all
        if stored >= _MOST_HITS:
            found = self._read_on(start, direction, None)
            return (
                found,
                "One of many · n next · N previous" if found else "No further match this way",
            )
        if not matches:
            return (
                None,
                f"Stored in {stored:,} place{'s' * (stored > 1)}, but never read by this stream"
                if stored
                else "Not found",
            )
        ahead = [
            m
            for m in matches[::direction]
            if m.key != start.key and (m.key > start.key) == (direction > 0)
        ]
        match = (ahead or matches[::direction])[0]
        return (
            match,
            f"Match {matches.index(match) + 1:,} of "
            f"{len(matches):,}{'' if ahead else ', wrapped round'} · n next · N previous",
        )

    @cached_property
    def _all(self) -> tuple[int, list[Match]]:
        view = self.view
        hits = list(
            Search(view.run, self._query, [view.stream.name], every_job=False).hits(_MOST_HITS)
        )
        if len(hits) >= _MOST_HITS:
            return len(hits), []
        if not (view.run.trainer.name or view.run.trainer.mapped):
            matches = [
                Match(view.at_sample(h.document), range(h.offset, h.offset + h.length))
                for h in hits
            ]
        else:
            matches = [
                Match(
                    view.at_sample(s.sample, s.iteration),
                    range(s.position, s.position + hit.length),
                )
                for hit in hits
                for s in hit.seen
            ]
        return len(hits), sorted(matches, key=lambda match: match.key)

    def _read_on(self, start: Match, direction: int, budget: int | None) -> Match | None:
        place, read = start.place, 0
        while not isinstance(self._query, int) and (budget is None or read < budget):
            report(f"Searching on: {read:,} windows", 0, 0)
            rows = np.arange(
                place.row, max(-1, min(place.size, place.row + 64 * direction)), direction
            )
            thrown_away = place.stretch and place.stretch.thrown_away
            for row, window in (
                ()
                if thrown_away
                else zip(
                    rows.tolist(), self.view.stream.read(place.samples(ints(rows))), strict=True
                )
            ):
                spans = sorted(
                    (int(a), int(b))
                    for pattern in self._query
                    for a, b in zip(*pattern.search(window.tokens), strict=True)
                )
                for match in (
                    Match(replace(place, row=row), range(*span)) for span in spans[::direction]
                ):
                    if match.key != start.key and (match.key > start.key) == (direction > 0):
                        return match
            read, row = read + len(rows), int(rows[-1]) + direction
            if 0 <= row < place.size:
                place = replace(place, row=row)
            elif place.stretch and (beyond := place.stepped(direction)) != place:
                place = replace(beyond, row=0 if direction > 0 else beyond.size - 1)
            else:
                break
        return None


class Searcher:
    def __init__(self, browser: "Browser") -> None:
        self._browser = browser
        self._last: Match | None = None

    def ask(self) -> None:
        if place := self._browser.place:
            hint = "text, ids:1 2 3, or doc:7" if place.view.vocabulary else "token ids, or doc:7"
            self._browser.status.ask(
                Prompt("Search", lambda typed: self._begin(Finder(place.view, typed)), hint=hint)
            )

    def _begin(self, finder: Finder) -> None:
        self._last = None
        self._browser.next_result = partial(self._step, finder)
        self._step(finder, 1)

    def _step(self, finder: Finder, direction: int) -> None:
        place = self._browser.place
        assert place
        start = (
            self._last
            if self._last and self._last.place == place
            else Match(place, range(-(2**31), 0))
        )
        self._browser.work(partial(finder.next, start, direction), partial(self._arrived, finder))

    def _arrived(self, finder: Finder, outcome: tuple[Match | None, str]) -> None:
        match, remark = outcome
        if match:
            self._last = match
            self._browser.go(match.place, match.tokens)
        if finder.view.lacks_shards:
            remark += " · missing shards were not searched"
        self._browser.status.say(remark, "accent" if match else "warn")
