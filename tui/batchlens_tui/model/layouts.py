"""A window laid out in rows: as text, as tokens with their ids, or as input beside target.

A whole window is wrapped at once, which is cheap, and a row is styled only when it is drawn.
"""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise

import numpy as np
from rich.cells import cell_len, set_cell_size

from batchlens.arrays import Array, Bools, ints
from batchlens.text.escaping import escape
from batchlens.window import Span, Window
from batchlens_tui.model.view import View

Row = list[tuple[str, str]]
"""Pieces of text, each with the name of its look."""

EOD_MARK = "⟦EOD⟧"
_LOOKS = ("", "odd", "eod", "no-loss", "match")
_ODD, _EOD, _NO_LOSS, _MATCH = range(1, 5)
_WIDEST_TOKEN = 24


@dataclass(frozen=True)
class Subject:
    """A window, and how it is to be shown."""

    view: View
    window: Window
    width: int
    ascii_only: bool
    highlight: range = range(0)

    @cached_property
    def eods(self) -> Bools:
        return (
            np.equal(self.window.tokens, -(2**62) if self.view.eod_id is None else self.view.eod_id)
            & ~self._padding
        )

    @cached_property
    def without_loss(self) -> Bools:
        return self.window.without_loss(self.view.eod_id if self.view.masks_eod else None)

    @cached_property
    def _padding(self) -> Bools:
        spans = self.window.documents
        return np.repeat(
            np.array([s.document is None for s in spans], bool), [s.length for s in spans]
        )

    @cached_property
    def pieces(self) -> list[str]:
        tokens, vocabulary = self.window.tokens, self.view.vocabulary
        pieces = (
            vocabulary.pieces(tokens) if vocabulary else [f"{token} " for token in tokens.tolist()]
        )
        for places, mark in (self.eods, EOD_MARK), (self._padding, "⟦pad⟧"):
            for place in np.flatnonzero(places).tolist():
                pieces[place] = mark
        return pieces

    @cached_property
    def looks(self) -> Array:
        looks = np.zeros(len(self.window.tokens), np.uint8)
        if self.view.vocabulary:
            looks[~self.view.vocabulary.knows(self.window.tokens)] = _ODD
        looks[self.without_loss] = _NO_LOSS
        looks[self.eods] = _EOD
        looks[max(0, self.highlight.start) : max(0, self.highlight.stop)] = _MATCH
        return looks

    @cached_property
    def sections(self) -> list[tuple[range, str]]:
        """Each document's tokens, with its heading."""
        sections, start = [], 0
        for span in self.window.documents:
            sections.append(
                (
                    range(start, start + span.length),
                    f"── {self.safe(_heading(span))} ".ljust(self.width, "─"),
                )
            )
            start += span.length
        return sections

    def safe(self, text: str, keep: str = "") -> str:
        return escape(text, keep + "⟦⟧–", self.ascii_only)

    def token(self, place: int) -> str:
        """With its spaces and line breaks made visible."""
        if not self.view.vocabulary and not self.pieces[place].startswith("⟦"):
            return ""
        shown = self.safe(self.pieces[place]).replace(" ", "·") or "…"  # Part of a character.
        return (
            shown
            if cell_len(shown) <= _WIDEST_TOKEN
            else set_cell_size(shown, _WIDEST_TOKEN - 1) + "…"
        )


def _heading(span: Span) -> str:
    if span.document is None:
        return f"padding, {span.length:,} tokens"
    total = span.corpus.index.lengths[span.document]
    tokens = (
        f"tokens {span.offset:,}–{span.offset + span.length - 1:,} of {total:,}"
        if span.length
        else "empty"
    )
    return f"{span.corpus.name}, document {span.document:,}, {tokens}"


class Layout(ABC):
    name: str

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.firsts: list[int] = []
        """The first token of each row."""

    @abstractmethod
    def row(self, y: int) -> Row: ...

    def row_of(self, token: int) -> int:
        return max(0, bisect_right(self.firsts, token) - 1)


class TextLayout(Layout):
    name = "text"

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        safe = cache(lambda piece: subject.safe(piece, "\n\t").replace("\t", "    "))
        pieces = list(map(safe, subject.pieces))
        escaped = np.fromiter(map(str.__ne__, pieces, subject.pieces), bool, len(pieces))
        looks = subject.looks.copy()
        for place in np.flatnonzero(escaped & (looks == 0)).tolist():
            looks[place] = 0 if "\t" in subject.pieces[place] else _ODD
        lengths = np.fromiter(map(len, pieces), np.int64, len(pieces))
        self._text, self._looks = "".join(pieces), np.repeat(looks, lengths)
        offsets = np.append(0, np.cumsum(lengths))
        self._rows: list[range | str] = []
        starts = []
        for tokens, heading in subject.sections:
            rows = list(self._wrapped(int(offsets[tokens.start]), int(offsets[tokens.stop])))
            self._rows += [heading, *rows]
            starts += [int(offsets[tokens.start]), *(row.start for row in rows)]
        self.firsts = np.searchsorted(offsets, starts).tolist()
        self._offsets, self._starts = offsets, starts

    def row_of(self, token: int) -> int:
        return max(
            0, bisect_right(self._starts, self._offsets[min(token, len(self._offsets) - 1)]) - 1
        )

    @cached_property
    def _columns(self) -> Array:
        """The cells taken by the text up to each character."""
        codes = np.frombuffer(self._text.encode("utf-32-le"), np.uint32)
        widths = np.ones(len(codes), np.int64)
        distinct, back = np.unique(codes[codes > 126], return_inverse=True)
        widths[codes > 126] = ints([cell_len(chr(code)) for code in distinct.tolist()])[back]
        return np.append(0, np.cumsum(widths))

    def _wrapped(self, start: int, stop: int) -> Iterator[range]:
        text, columns, width = self._text, self._columns, self.subject.width
        while start < stop:
            full = min(
                stop, max(start + 1, int(columns.searchsorted(columns[start] + width, "right")) - 1)
            )
            end = text.find("\n", start, min(full + 1, stop))
            if end < 0 and full < stop:
                end = text.rfind(" ", start + width // 2, full + 1)
            yield range(start, full if end < 0 else end)
            start = full if end < 0 else end + 1

    def row(self, y: int) -> Row:
        row = self._rows[y]
        if isinstance(row, str):
            return [(row, "rule")]
        looks = self._looks[row.start : row.stop]
        cuts = [0, *(np.flatnonzero(looks[1:] != looks[:-1]) + 1).tolist(), len(row)]
        return [
            (self._text[row.start + a : row.start + b], _LOOKS[looks[a]])
            for a, b in pairwise(cuts)
            if a < b
        ]


class TokenLayout(Layout):
    """Each token above its id."""

    name = "tokens"

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        known: dict[tuple[str, int], int] = {}
        keys = zip(subject.pieces, subject.window.tokens.tolist(), strict=True)
        self._widths = [
            known.get(key)
            or known.setdefault(key, 1 + max(cell_len(subject.token(place)), len(str(key[1]))))
            for place, key in enumerate(keys)
        ]
        columns = np.append(0, np.cumsum(self._widths))
        self._rows: list[tuple[range, bool] | str] = []
        for tokens, heading in subject.sections:
            self._rows.append(heading)
            self.firsts.append(start := tokens.start)
            while start < tokens.stop:
                fitting = int(columns.searchsorted(columns[start] + subject.width, "right")) - 1
                row = range(start, min(tokens.stop, max(start + 1, fitting)))
                self._rows += (
                    [(row, False), (row, True)] if subject.view.vocabulary else [(row, True)]
                )
                self.firsts += [start] * (len(self._rows) - len(self.firsts))
                start = row.stop

    def row(self, y: int) -> Row:
        row, subject = self._rows[y], self.subject
        if isinstance(row, str):
            return [(row, "rule")]
        pieces = []
        for place in row[0]:
            text = str(subject.window.tokens[place]) if row[1] else subject.token(place)
            look = _LOOKS[subject.looks[place]] or (
                "quiet" if row[1] and subject.view.vocabulary else ""
            )
            pieces += [(text, look), (" " * (self._widths[place] - cell_len(text)), "")]
        return pieces


class PairLayout(Layout):
    """One row for each prediction."""

    name = "input and target"

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        self._headings: dict[int, str] = {}
        for tokens, heading in subject.sections:
            self._headings[len(self.firsts)] = heading
            self.firsts += [
                tokens.start,
                *range(tokens.start, min(tokens.stop, len(subject.window.tokens) - 1)),
            ]

    def row(self, y: int) -> Row:
        if y in self._headings:
            return [(self._headings[y], "rule")]
        subject, place = self.subject, self.firsts[y]
        labels = subject.window.labels
        relabelled = (
            labels is not None and 0 <= labels[place + 1] != subject.window.tokens[place + 1]
        )
        remark = (
            "no loss"
            if subject.without_loss[place + 1]
            else f"label {labels[place + 1]}"
            if labels is not None and relabelled
            else ""
        )
        return [
            (f"{place:>7}  ", "quiet"),
            *self._cell(place),
            (" → ", "quiet"),
            *self._cell(place + 1),
            (remark, "odd"),
        ]

    def _cell(self, place: int) -> Row:
        subject = self.subject
        room = max(4, min(_WIDEST_TOKEN + 1, (subject.width - 36) // 2))
        text = set_cell_size(subject.token(place), room).rstrip()
        look = _LOOKS[subject.looks[place]].replace("no-loss", "")
        return [
            (f"{subject.window.tokens[place]:>6} ", "quiet"),
            (text, look),
            (" " * (room - cell_len(text)), ""),
        ]


LAYOUTS: tuple[type[Layout], ...] = (TextLayout, TokenLayout, PairLayout)
