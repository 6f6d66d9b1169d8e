"""A window made ready to show: each token's text and look, and the documents' headings."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from rich.cells import cell_len, set_cell_size

from batchlens.common.arrays import Array, Bools
from batchlens.common.escaping import escape
from batchlens.run.window import Span, Window
from batchlens.text.vocabulary import pieces_of
from batchlens_tui.app.model.view import View

EOD_MARK = "⟦EOD⟧"
LOOKS = ("", "odd", "eod", "no-loss", "match")
ODD, _EOD, _NO_LOSS, _MATCH = range(1, 5)
WIDEST_TOKEN = 24


@dataclass(frozen=True)
class ShownWindow:
    """A window, and how it is to be shown."""

    view: View
    window: Window
    width: int
    ascii_only: bool
    highlight: range = range(0)

    @cached_property
    def eods(self) -> Bools:
        if self.view.eod_id is None:
            return np.zeros_like(self.window.padding)
        return np.equal(self.window.tokens, self.view.eod_id) & ~self.window.padding

    @cached_property
    def without_loss(self) -> Bools:
        return self.window.without_loss(self.view.eod_id if self.view.masks_eod else None)

    @cached_property
    def pieces(self) -> list[str]:
        pieces = pieces_of(self.window.tokens, self.view.vocabulary)
        for places, mark in (self.eods, EOD_MARK), (self.window.padding, "⟦pad⟧"):
            for place in np.flatnonzero(places).tolist():
                pieces[place] = mark
        return pieces

    @cached_property
    def looks(self) -> Array:
        looks = np.zeros(len(self.window.tokens), np.uint8)
        if self.view.vocabulary:
            looks[~self.view.vocabulary.knows(self.window.tokens)] = ODD
        looks[self.without_loss] = _NO_LOSS
        looks[self.eods] = _EOD
        looks[max(0, self.highlight.start) : max(0, self.highlight.stop)] = _MATCH
        return looks

    @cached_property
    def sections(self) -> list[tuple[range, str]]:
        """Each document's tokens, with its heading."""
        sections, start = [], 0
        for span in self.window.documents:
            rule = f"── {self.safe(_heading(span))} ".ljust(self.width, "─")
            sections.append((range(start, start + span.length), rule))
            start += span.length
        return sections

    def safe(self, text: str, keep: str = "") -> str:
        return escape(text, keep + "⟦⟧–", self.ascii_only)

    def token(self, place: int) -> str:
        """With its spaces and line breaks made visible."""
        if not self.view.vocabulary and not self.pieces[place].startswith("⟦"):
            return ""
        shown = self.safe(self.pieces[place]).replace(" ", "·") or "…"  # Part of a character.
        if cell_len(shown) > WIDEST_TOKEN:
            return set_cell_size(shown, WIDEST_TOKEN - 1) + "…"
        return shown


def _heading(span: Span) -> str:
    if span.document is None:
        return f"padding, {span.length:,} tokens"
    last, total = span.offset + span.length - 1, span.corpus.length_of(span.document)
    tokens = f"tokens {span.offset:,}–{last:,} of {total:,}" if span.length else "empty"
    return f"{span.corpus.name}, document {span.document:,}, {tokens}"
