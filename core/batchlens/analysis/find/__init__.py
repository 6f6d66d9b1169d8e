"""From a text, token ids or a document number to where it is stored and when it was read."""

import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from batchlens.analysis.find.hits import Hit, Sighting, Sightings
from batchlens.analysis.find.patterns import IdPattern, Pattern, TextPattern
from batchlens.analysis.find.scanning import scan
from batchlens.analysis.find.tracing import traced
from batchlens.common import limits
from batchlens.common.progress import polite_workers
from batchlens.common.ranks import Ranks
from batchlens.config.missing import need
from batchlens.corpus.reader import Corpus, open_corpus
from batchlens.errors import MissingSetting, RangeError, SettingError
from batchlens.run.run import Run
from batchlens.run.stream import Stream

__all__ = ["Hit", "Query", "Search", "Sighting", "ids_query", "text_query"]

_GATHERING_SECONDS = 2.0  # Tracing passes over the whole order, so hits are traced in groups.
_GATHERED_HITS = 50_000
_PARCEL_SIZE = 100_000  # Hits and sightings that a rank collects before it waits for its turn.

_Parcel = list[tuple[int, int, int, Sightings]]

Query = Sequence[Pattern] | int
"""Patterns, any of which may match; or a document number."""


def text_query(run: Run, text: str) -> Query:
    # Some tokenizers normalise, and keyboards differ in how they compose accents.
    forms = dict.fromkeys([text, unicodedata.normalize("NFC", text)])
    encoded = [form.encode(errors="surrogateescape") for form in forms]
    if not 0 < len(encoded[0]) <= limits.QUERY_BYTES:
        raise SettingError(f"The text to find must have 1 to {limits.QUERY_BYTES:,} bytes")
    return [TextPattern(form, run.text.require_vocabulary()) for form in encoded]


def ids_query(ids: Sequence[int]) -> Query:
    return [IdPattern(ids)]


@dataclass
class Search:
    run: Run
    query: Query
    streams: Sequence[str] | None = None
    iterations: tuple[int, int] | None = None
    """If given, only hits that were read in this range count."""
    workers: int = field(default_factory=polite_workers)
    ranks: Ranks = field(default_factory=Ranks)
    every_job: bool = True
    """Whether to follow restarts that changed the order, and with it the meaning of sample ids."""

    def corpora(self) -> list[Corpus]:
        run = self.run
        if not run.inputs.folders:
            need(
                run.plan.undecided
            )  # Settings that name no trainer must not pass for plain corpora.
        if run.plan.is_training_run:
            opened = [part.corpus for stream in self._streams() for part in stream.dataset.parts]
        else:
            opened = list(map(open_corpus, run.prefixes))
        if not opened:
            raise MissingSetting("Name a corpus, a folder of corpora or a run to search")
        return list({corpus.identity: corpus for corpus in opened}.values())

    def hits(
        self, most: int | None = None, unwanted: Callable[[], bool] = lambda: False
    ) -> Iterator[Hit]:
        """Yield the hits in stored order. With several ranks, each gets all of them.

        Once `unwanted` holds on any rank, they all stop after the same group of hits.
        """
        search, count = self._shared if self.ranks.size > 1 else self._own, 0
        for corpus in self.corpora():
            for group in search(corpus, None if most is None else most - count):
                wanted = group if most is None else group[: most - count]
                yield from wanted
                count += len(wanted)
                if count == most or any(self.ranks.together(unwanted)):
                    return

    def _shared(self, corpus: Corpus, room: int | None) -> Iterator[list[Hit]]:
        """All ranks scan until they hold a parcel of hits, and then hand theirs over in turn."""
        groups = self._own(corpus, room)
        own = iter(partial(_parcel, groups, min(room or _PARCEL_SIZE, _PARCEL_SIZE)), [])
        ahead: list[_Parcel] = []
        self.ranks.together(lambda: ahead.append(next(own, [])))
        parcels = chain(ahead, own)

        def hand_over(turn: int) -> _Parcel:
            return next(parcels, []) if turn == self.ranks.rank else []

        for turn in range(self.ranks.size):
            while parcel := self.ranks.together(partial(hand_over, turn))[turn]:
                yield [Hit(corpus, *row) for row in parcel]

    def _own(self, corpus: Corpus, room: int | None) -> Iterator[list[Hit]]:
        enough = _GATHERED_HITS if self.iterations else min(room or _GATHERED_HITS, _GATHERED_HITS)
        for found in _gathered(self._stored(corpus), enough):
            found = found if self.iterations else found[:room]
            for group in traced(found, self._streams(), self.iterations):
                yield [hit for hit in group if hit.seen or not self.iterations]

    def _stored(self, corpus: Corpus) -> Iterable[list[Hit]]:
        if not isinstance(self.query, int):
            return scan(corpus, self.query, self.workers, self.ranks)
        if self.query >= (most := max(map(len, self.corpora()))):
            raise RangeError(
                f"There is no document {self.query:,}: documents run from 0 to {most - 1}"
            )
        if self.query >= len(corpus) or not self.ranks.leads:
            return []
        return [[Hit(corpus, self.query, 0, corpus.length_of(self.query))]]

    def _streams(self) -> list[Stream]:
        """Return the streams of every job. Plain documents have none: nothing reads them."""
        run = self.run
        if not run.plan.is_training_run:
            return []
        views = run.views() if self.every_job else [run]
        streams = (stream for view in views for stream in view.streams())
        return [stream for stream in streams if not self.streams or stream.name in self.streams]


def _parcel(groups: Iterator[list[Hit]], enough: int) -> _Parcel:
    """Take the next groups of hits, in a form that can be sent to other ranks."""
    parcel: _Parcel = []
    sightings = 0
    for group in groups:
        parcel += [(hit.document, hit.offset, hit.length, hit.seen) for hit in group]
        sightings += sum(len(hit.seen) for hit in group)
        if len(parcel) >= enough or len(parcel) + sightings >= _PARCEL_SIZE:
            break
    return parcel


def _gathered(chunks: Iterable[list[Hit]], enough: int) -> Iterator[list[Hit]]:
    group: list[Hit] = []
    due = 0.0
    for hits in chunks:
        group += hits
        if group and (len(group) >= enough or time.monotonic() >= due):
            yield group
            group, due = [], time.monotonic() + _GATHERING_SECONDS
    if group:
        yield group
