"""From a text, token ids or a document number to where it is stored and when it was read."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from batchlens.analysis.find.corpus_scan import announce_search, scan
from batchlens.analysis.find.exposure import Exposure
from batchlens.analysis.find.hits import Hit, HitGroup, Sighting, Sightings
from batchlens.analysis.find.missing_data import missing_data
from batchlens.analysis.find.patterns import AnyOf, IdPattern, Matcher, Pattern, TextPattern
from batchlens.analysis.find.sightings import traced
from batchlens.analysis.find.tally import Answer, Tally
from batchlens.analysis.find.texts import Texts, forms_of
from batchlens.common.arrays import Ints, ints
from batchlens.common.progress import polite_workers
from batchlens.common.ranks import Ranks
from batchlens.config.missing import need
from batchlens.corpus.paths import is_same_corpus
from batchlens.corpus.protocol import Corpus
from batchlens.errors import MissingSetting, RangeError, SettingError
from batchlens.run.run import Run
from batchlens.run.segment import Segment
from batchlens.run.stream import Stream

__all__ = [
    "Answer",
    "Hit",
    "HitGroup",
    "Query",
    "Search",
    "Sighting",
    "Tally",
    "ids_query",
    "text_query",
    "texts_query",
]


_GATHERING_SECONDS = 2.0  # Tracing passes over the whole order, so hits are traced in groups.
_GATHERED_HITS = 50_000
_PARCEL_SIZE = 100_000  # Hits and sightings that a rank collects before it waits for its turn.
_NO_LIMIT = 2**40

_Parcel = list[tuple[int, int, int, int, Sightings]]

Query = Sequence[Pattern] | int
"""Patterns, any of which may match; or a document number."""


def text_query(run: Run, text: str) -> Query:
    return [TextPattern(form, run.text.require_vocabulary()) for form in forms_of(text)]


def texts_query(run: Run, texts: Sequence[str], ignore_case: bool = False) -> Query | Matcher:
    """Return what finds all these texts in one scan. A hit's `query` says which it is of."""
    if len(texts) == 1 and not ignore_case:
        return text_query(run, texts[0])  # Many times faster, since it spells no token out.
    return Texts(texts, run.text.require_vocabulary(), ignore_case)


def ids_query(ids: Sequence[int]) -> Query:
    return [IdPattern(ids)]


@dataclass
class Search:
    run: Run
    query: Query | Matcher
    streams: Sequence[str] | None = None
    iterations: tuple[int, int] | None = None
    """If given, only hits that were read in this range count."""
    workers: int = field(default_factory=polite_workers)
    ranks: Ranks = field(default_factory=Ranks)
    segments: Sequence[Segment] = ()
    """Those to trace the hits in: by default, all of the run's."""
    only: Path | None = None
    """The prefix of the one corpus to search: by default, all are searched."""

    def __post_init__(self) -> None:
        if self.iterations:
            first, last = self.iterations
            if first > last:  # The stream words the refusal.
                self.run.segment_at(first).stream().iteration_ranges(first, last)
            for end in (first, last):  # A restart may lie between them.
                self.run.segment_at(end).stream().iteration_ranges(end, end)

    @property
    def logged_until(self) -> int | None:
        return self.run.log.logged_until if self.run.log else None

    def tally(self, texts: Sequence[str], most: int | None) -> Tally:
        """Return an empty tally for the hits of these texts, or of one query that is not a text."""
        saved = self.run.checkpoints
        from_the_start = not self.iterations or self.iterations[0] == 1
        missing = missing_data(self.corpora(), self._streams())
        return Tally(texts or [None], most, saved if from_the_start else [], missing)

    def corpora(self) -> list[Corpus]:
        run = self.run
        if not run.inputs.folders:
            # Settings that name no trainer must not pass for plain corpora.
            need(run.plan.undecided)
        if run.plan.is_training_run:
            opened = [part.corpus for stream in self._streams() for part in stream.dataset.parts]
        else:
            opened = list(map(run.open_corpus, run.prefixes))
        if not opened:
            raise MissingSetting("Name a corpus, a folder of corpora or a run to search")
        if self.only:
            opened = [corpus for corpus in opened if is_same_corpus(corpus.prefix, self.only)]
            if not opened:
                raise SettingError(f"The streams that are searched do not read {self.only}")
        return list({corpus.identity: corpus for corpus in opened}.values())

    def hits(self, most: int | None = None) -> Iterator[Hit]:
        for group in self.groups(most):
            yield from group.hits

    def counted_groups(
        self, most: int | None, exposure: Exposure | None, unwanted: Callable[[], bool]
    ) -> Iterator[HitGroup]:
        """Yield what `groups` does. An exposure is given every hit, however many there are."""
        if not exposure:
            yield from self.groups(most, unwanted)
            return
        room = self._room(most)
        for group in self.groups(None, unwanted):
            exposure.add(group)
            yield HitGroup(_admitted(group.hits, room), self.logged_until)

    def _room(self, most: int | None) -> Ints:
        queries = self.query.queries if isinstance(self.query, Matcher) else 1
        return np.full(queries, _NO_LIMIT if most is None else min(most, _NO_LIMIT))

    def groups(
        self, most: int | None = None, unwanted: Callable[[], bool] = lambda: False
    ) -> Iterator[HitGroup]:
        """Yield the hits in stored order, at `most` so many for each query. Every rank gets all.

        An empty group says that the scan has gone on for a while without one.
        Once `unwanted` holds on any rank, they all stop after the same group of hits.
        """
        search = self._shared if self.ranks.size > 1 else self._own
        room = self._room(most)
        corpora = self.corpora()
        if not isinstance(self.query, int):
            announce_search(corpora)
        for corpus in corpora:
            for group in search(corpus, room.copy()):
                yield HitGroup(_admitted(group, room), self.logged_until)
                if not room.any() or any(self.ranks.together(unwanted)):
                    return

    def _shared(self, corpus: Corpus, room: Ints) -> Iterator[list[Hit]]:
        """Yield every rank's hits. Each scans until it holds a parcel, then waits for its turn."""
        own = iter(partial(_parcel, self._own(corpus, room)), [])
        ahead: list[_Parcel] = []
        self.ranks.together(lambda: ahead.append(next(own, [])))
        parcels = chain(ahead, own)

        def hand_over(turn: int) -> _Parcel:
            return next(parcels, []) if turn == self.ranks.rank else []

        for turn in range(self.ranks.size):
            while True:
                parcel = self.ranks.together(partial(hand_over, turn))[turn]
                if not parcel:
                    break
                yield [Hit(corpus, *row) for row in parcel]

    def _own(self, corpus: Corpus, room: Ints) -> Iterator[list[Hit]]:
        """Yield this rank's hits, until they have used up the room."""
        stored = self._stored(corpus, room)
        if not self.iterations:  # Every hit counts, so none is traced in vain.
            return self._traced(_while_room(stored, room))
        read = ([hit for hit in group if hit.seen] for group in self._traced(stored))
        return _while_room(read, room)

    def _traced(self, stored: Iterable[list[Hit]]) -> Iterator[list[Hit]]:
        for found in _gathered(stored):
            if found:
                yield from traced(found, self._streams(), self.iterations, self.logged_until)
            else:
                yield []

    def _stored(self, corpus: Corpus, room: Ints) -> Iterable[list[Hit]]:
        if not isinstance(self.query, int):
            matcher = self.query if isinstance(self.query, Matcher) else AnyOf(self.query)
            return scan(corpus, matcher, room, self.workers, self.ranks)
        if corpus.document_count is None:  # Then not every number is a document's.
            return self._starting_at(corpus, self.query)
        most = max(map(len, self.corpora()))
        if self.query >= most:
            raise RangeError(
                f"There is no document {self.query:,}: documents run from 0 to {most - 1}"
            )
        if self.query >= len(corpus) or not self.ranks.leads:
            return []
        return [[Hit(corpus, self.query, 0, corpus.length_of(self.query))]]

    def _starting_at(self, corpus: Corpus, document: int) -> list[list[Hit]]:
        try:
            corpus.check_document(document)
        except RangeError:
            if len(self.corpora()) == 1:
                raise
            return []
        if not self.ranks.leads:
            return []
        return [[Hit(corpus, document, 0, corpus.length_of(document))]]

    def _streams(self) -> list[Stream]:
        """Return the streams of every job. Plain documents have none: nothing reads them."""
        run = self.run
        if not run.plan.is_training_run:
            return []
        segments = self.segments or run.segments
        streams = (stream for segment in segments for stream in segment.streams())
        return [stream for stream in streams if not self.streams or stream.name in self.streams]


def _admitted(hits: list[Hit], room: Ints) -> list[Hit]:
    """Return the hits whose queries have room for them, and take that room."""
    counts = np.bincount(ints([hit.query for hit in hits]), minlength=len(room))
    if (counts <= room).all():
        room -= counts
        return hits
    if not room.any():
        return []
    admitted = []
    for hit in hits:
        if room[hit.query]:
            room[hit.query] -= 1
            admitted.append(hit)
    return admitted


def _while_room(groups: Iterable[list[Hit]], room: Ints) -> Iterator[list[Hit]]:
    for group in groups:
        yield _admitted(group, room)
        if not room.any():
            return


def _parcel(groups: Iterator[list[Hit]]) -> _Parcel:
    """Take the next groups of hits, in a form that can be sent to other ranks."""
    parcel: _Parcel = []
    sightings = 0
    for group in groups:
        parcel += [(hit.document, hit.offset, hit.length, hit.query, hit.seen) for hit in group]
        sightings += sum(len(hit.seen) for hit in group)
        if len(parcel) + sightings >= _PARCEL_SIZE:
            break
    return parcel


def _gathered(chunks: Iterable[list[Hit]]) -> Iterator[list[Hit]]:
    group: list[Hit] = []
    due = 0.0
    for hits in chunks:
        group += hits
        if group and (len(group) >= _GATHERED_HITS or time.monotonic() >= due):
            yield group
            group = []
            due = time.monotonic() + _GATHERING_SECONDS
        elif due and time.monotonic() >= due:
            yield []
            due = 0.0
    if group:
        yield group
