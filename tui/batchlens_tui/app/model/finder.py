"""The next time that a stream read a text, from some place on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from batchlens.analysis.find import Hit, Query, Search, ids_query, text_query
from batchlens.analysis.find.exposure import Exposure, last_trained
from batchlens.analysis.find.patterns import Pattern
from batchlens.common.arrays import ints
from batchlens.common.phrases import counted
from batchlens.common.progress import report
from batchlens.config.kinds import whole_number
from batchlens.errors import SettingError
from batchlens.run.segment import Segment
from batchlens.text.vocabulary import text_or_ids
from batchlens_tui.app.model.chart import Series
from batchlens_tui.app.model.view import Place, View

_MOST_HITS = 2000
_LARGE = 2**29  # Tokens whose scan takes longer than a look at the next few batches.
_NEARBY = 4096
_MOST_POINTS = 2**21
_WINDOWS_AT_ONCE, _REMOTE_WINDOWS_AT_ONCE = 64, 1024
_LEAD, _EXCERPT = 6, 40  # Tokens before a match, and in all, in the list of matches.
_KEYS = "n next · N previous · L list"


@dataclass(frozen=True)
class Match:
    place: Place
    tokens: range

    @staticmethod
    def before(place: Place) -> "Match":
        """Where to start, so that every match in this window is ahead."""
        return Match(place, range(-(2**31), 0))

    @property
    def key(self) -> tuple[int, int, int]:
        return self.place.iteration or 0, self.place.row, self.tokens.start

    def is_beyond(self, other: "Match", direction: int) -> bool:
        if direction > 0:
            return self.key > other.key
        return self.key < other.key


class Finder:
    """A rare text is found by scanning the corpora, and a common one by reading on."""

    def __init__(self, view: View, typed: str, open_view: Callable[[Segment, str], View]) -> None:
        """`open_view` leads to the same stream beyond a restart that changed its order."""
        self.view, self.typed, self._open_view = view, typed, open_view
        self.matches: list[Match] = []
        self.patterns: Sequence[Pattern] = ()
        self._hits: list[Hit] | None = None

    def covers(self, view: View) -> bool:
        return view.segment in self._orders and view.stream.name == self.view.stream.name

    def next(self, start: Match, direction: int) -> tuple[Match | None, str]:
        """The match beyond `start`, and what to say."""
        self.patterns = () if isinstance(self._query, int) else self._query
        if self._hits is None:
            if self.is_large:
                near = self._read_on(start, direction, _NEARBY)
                if near:
                    return near, f"Found · {_KEYS}"
            self._scan()
        if self.is_common:
            found = self._read_on(start, direction, None)
            return found, f"One of many · {_KEYS}" if found else "No further match this way"
        if not self._hits:
            return None, "Not found"
        matches = self.matches
        if not matches:
            places = counted(len(self._hits), "place")
            return None, f"Stored in {places}, but never read by this stream"
        ahead = [match for match in matches[::direction] if match.is_beyond(start, direction)]
        match = (ahead or matches[::direction])[0]
        wrapped = "" if ahead else ", after wrapping around"
        return match, f"Match {matches.index(match) + 1:,} of {len(matches):,}{wrapped} · {_KEYS}"

    def listed(self, most: int) -> list[tuple[Match, str]]:
        """Return the first matches, each with the text around it."""
        if self._hits is None:
            self._scan()
        return [(match, self._around(match)) for match in self.matches[:most]]

    @property
    def can_count(self) -> bool:
        is_text = not self.typed.startswith("doc:")
        return is_text and self.view.of_training and bool(self.view.schedule)

    def reads_by_iteration(self) -> Series:
        """Return how often the whole text had been trained on, after each iteration."""
        run = self.view.run
        last = last_trained(run)
        every = 1 + last // _MOST_POINTS
        exposure = Exposure(1, [*range(1, last, every), last])
        for group in Search(run, self._query, ["train"]).groups():
            exposure.add(group)
        return Series(exposure.iterations, exposure.reads[0].astype(float), ints())

    @property
    def is_common(self) -> bool:
        """Whether `matches` holds only those of the first places that store it."""
        return len(self._hits or ()) >= _MOST_HITS

    @cached_property
    def _orders(self) -> list[Segment]:
        """Without iterations, nothing tells which order read a sample, so only one is searched."""
        if self.view.schedule:
            return self.view.run.segments
        return [self.view.segment]

    def _view_in(self, order: Segment) -> View:
        if order is self.view.segment:
            return self.view
        return self._open_view(order, self.view.stream.name)

    def _scan(self) -> None:
        run, streams = self.view.run, [self.view.stream.name]
        search = Search(run, self._query, streams, segments=self._orders)
        hits = list(search.hits(_MOST_HITS))
        matches = (match for hit in hits for match in self._readings_of(hit))
        self.matches, self._hits = sorted(matches, key=lambda match: match.key), hits

    def _around(self, match: Match) -> str:
        stream = match.place.view.stream
        sample = match.place.samples(ints([match.place.row]))
        start = max(0, match.tokens.start - _LEAD)
        tokens = stream.read_some(sample, start, _EXCERPT)[0][0].tokens
        if stream.window_length:  # Only a stored document is read in part.
            tokens = tokens[start : start + _EXCERPT]
        return " ".join(text_or_ids(tokens, self.view.vocabulary).split())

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
            advice = "" if self.view.vocabulary else ". Text needs a tokenizer: press o"
            raise SettingError(f"{error}{advice}") from None
        return text_query(self.view.run, self.typed)

    @property
    def is_large(self) -> bool:
        return sum(part.corpus.stored_tokens for part in self.view.stream.dataset.parts) > _LARGE

    def _readings_of(self, hit: Hit) -> Iterator[Match]:
        if not self.view.run.plan.is_training_run:
            place = self.view.at_sample(hit.document)
            yield Match(place, range(hit.offset, hit.offset + hit.length))
        for seen in hit.seen:
            order = (
                self.view.run.segment_at(seen.iteration) if seen.iteration else self.view.segment
            )
            place = self._view_in(order).at_sample(seen.sample, seen.iteration)
            yield Match(place, range(seen.position, seen.position + hit.length))

    def _read_on(self, start: Match, direction: int, budget: int | None) -> Match | None:
        if isinstance(self._query, int):
            return None
        read = 0
        for place, rows in self._rows_from(start.place, direction):
            if budget is not None and read >= budget:
                break
            report(f"Searching: {read:,} windows read", 0, 0)
            for match in _matches_in(place, rows, self._query):
                if match.is_beyond(start, direction):
                    return match
            read += len(rows)
        return None

    def _rows_from(self, start: Place, direction: int) -> Iterator[tuple[Place, range]]:
        """Yield the rows from this one to an end of the run, some at a time."""
        at_once = _WINDOWS_AT_ONCE
        if start.view.stream.dataset.parts[0].corpus.is_remote:
            at_once = _REMOTE_WINDOWS_AT_ONCE
        place: Place | None = start
        while place:
            rows = range(place.row, place.size if direction > 0 else -1, direction)
            if not (place.batch and place.batch.thrown_away):
                for first in range(0, len(rows), at_once):
                    yield place, rows[first : first + at_once]
            place = place.over_the_edge(direction) or self._over_the_restart(place, direction)

    def _over_the_restart(self, place: Place, direction: int) -> Place | None:
        """Return the nearest row of the next or the previous order that has iterations."""
        orders = self._orders[::direction]
        for view in map(self._view_in, orders[orders.index(place.view.segment) + 1 :]):
            if view.schedule:
                last = Place(view, view.schedule.last)
                if direction > 0:
                    return view.first_place()
                return replace(last, row=last.size - 1)
        return None


def _matches_in(place: Place, rows: range, patterns: Sequence[Pattern]) -> Iterator[Match]:
    windows = place.view.stream.read(place.samples(ints(rows)))
    for row, window in zip(rows, windows, strict=True):
        found = (zip(*pattern.search(window.tokens), strict=True) for pattern in patterns)
        spans = sorted((int(start), int(stop)) for pairs in found for start, stop in pairs)
        for start, stop in spans[:: rows.step]:
            yield Match(replace(place, row=row), range(start, stop))
