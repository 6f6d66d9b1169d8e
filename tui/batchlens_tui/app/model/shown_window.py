"""A window made ready to show: each token's text and look, and the documents' headings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
from rich.cells import cell_len, set_cell_size

from batchlens.analysis.find.patterns import Pattern
from batchlens.common.arrays import Array, Bools
from batchlens.common.escapes import escape
from batchlens.common.phrases import counted
from batchlens.run.masks import MaskRules, Masks
from batchlens.run.window import Span, Window
from batchlens.text.vocabulary import pieces_of
from batchlens_tui.app.model.rows import Row
from batchlens_tui.app.model.view import View

EOD_MARK = "⟦EOD⟧"
LOOKS = ("", "odd", "eod", "no-loss", "found", "match", "suspect", "slice")
ODD, _EOD, _NO_LOSS, _FOUND = range(1, 5)
WIDEST_TOKEN = 24


@dataclass(frozen=True)
class Emphasis:
    highlight: range = range(0)
    style: str = "match"
    patterns: Sequence[Pattern] = ()


@dataclass(frozen=True)
class ShownWindow:
    """A window, and how it is to be shown."""

    view: View
    window: Window
    width: int
    ascii_only: bool
    emphasis: Emphasis = Emphasis()
    iteration: int | None = None

    @cached_property
    def mask_rules(self) -> MaskRules:
        if self.view.of_documents:
            return MaskRules()
        return replace(MaskRules.of(self.view.segment, self.iteration), eod_id=self.view.eod_id)

    @cached_property
    def masks(self) -> Masks:
        """For every token, as if the last were an input too."""
        return self.mask_rules.masks(self.window, len(self.window.tokens))

    @cached_property
    def attention_cuts(self) -> set[int]:
        inputs = self.view.head.seq_length or len(self.window.tokens)
        return {place for place in self.masks.attention_cuts.tolist() if place < inputs}

    @cached_property
    def eods(self) -> Bools:
        if self.view.eod_id is None:
            return np.zeros_like(self.window.padding)
        return np.equal(self.window.tokens, self.view.eod_id) & ~self.window.padding

    @cached_property
    def without_loss(self) -> Bools:
        return self.mask_rules.without_loss(self.window)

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
        highlight = slice(
            max(0, self.emphasis.highlight.start), max(0, self.emphasis.highlight.stop)
        )
        looks[highlight] = LOOKS.index(self.emphasis.style)
        looks[self.eods] = _EOD
        for pattern in self.emphasis.patterns:
            for start, stop in zip(*pattern.search(self.window.tokens), strict=True):
                looks[start:stop] = _FOUND
        if self.emphasis.style == "match":
            looks[highlight] = LOOKS.index("match")
        return looks

    @cached_property
    def sections(self) -> list[range]:
        """Each document's tokens."""
        ends = accumulate((span.length for span in self.window.documents), initial=0)
        return [range(start, stop) for start, stop in pairwise(ends)]

    def rule(self, section: int, selected: bool = False) -> Row:
        """Return the line above a document, which names it."""
        span, legend = self.window.documents[section], self.view.legend
        style = legend.style(span.corpus.prefix)
        extent = _extent(span, self.view)
        name = "" if span.document is None else self.safe(legend.name(span.corpus.prefix))
        if len(name + extent) + 4 > self.width:
            extent = extent.replace("document", "doc").replace(" tokens ", " ")
        rest = "─" * (self.width - 4 - cell_len(name + extent))
        text = f"{style} strong" if selected else style
        return [("▶─ " if selected else "── ", text), (name + extent, text), (f" {rest}", "quiet")]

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


def _extent(span: Span, view: View) -> str:
    if span.document is None:
        return f"padding, {span.length:,} tokens"
    last = span.offset + span.length - 1
    total = span.corpus.length_of(span.document)
    tokens = f"tokens {span.offset:,}–{last:,} of {total:,}"
    if span.length in (0, total):
        tokens = f"all {counted(total, 'token')}" if span.length else "empty"
    return f", {'stored window' if view.is_preshuffled else 'document'} {span.document:,}, {tokens}"
