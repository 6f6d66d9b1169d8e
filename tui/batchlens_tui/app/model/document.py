"""A whole stored document, and the windows that read its pieces."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from batchlens.analysis.find import Hit, Sighting
from batchlens.analysis.find.sightings import traced
from batchlens.common.arrays import Ints, ints
from batchlens.run.segment import Segment
from batchlens_tui.app.model.view import View


@dataclass(frozen=True)
class Document:
    view: View
    """Of its corpus's documents, as stored."""
    number: int
    marked: range = range(0)
    """The tokens that the window held from which it was opened."""

    @property
    def prefix(self) -> Path:
        return self.view.stream.dataset.parts[0].corpus.prefix


@dataclass(frozen=True)
class Piece:
    segment: Segment
    seen: Sighting

    @property
    def label(self) -> str:
        stream = "" if self.seen.stream == "train" else f"{self.seen.stream} "
        when = self.seen.iteration
        return stream + (f"s{self.seen.sample}" if when is None else f"{when:,}")


@dataclass(frozen=True, eq=False)
class Readers:
    document: Document
    pieces: list[Piece]
    """Earliest first."""
    starts: Ints
    stops: Ints

    def of_tokens(self, start: int, stop: int) -> list[Piece]:
        return [self.pieces[n] for n in np.flatnonzero((self.starts < stop) & (start < self.stops))]


def readers_of(document: Document) -> Readers:
    origin, pieces, stops = document.view.run.origin, [], []
    corpus = document.view.stream.dataset.parts[0].corpus
    hit = Hit(corpus, document.number, 0, corpus.length_of(document.number))
    segments = origin.run.segments if origin and origin.plan.is_training_run else []
    for segment in segments:
        hits = (found for group in traced([hit], segment.streams(), None, None) for found in group)
        for seen in (seen for found in hits for seen in found.seen):
            stream = segment.stream(seen.stream)
            if seen.iteration is not None or not stream.known_schedule:
                pieces.append(Piece(segment, seen))
    pieces.sort(key=lambda piece: (piece.seen.stream != "train", piece.seen.iteration or 0))
    for piece in pieces:
        length = piece.segment.stream(piece.seen.stream).window_length
        stops.append(min(hit.length, length - piece.seen.position) if length else hit.length)
    starts = ints([-piece.seen.position for piece in pieces])
    ends = ints(stops)
    return Readers(document, pieces, starts, ends)
