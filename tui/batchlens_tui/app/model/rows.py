"""Styled text, as the panels draw it."""

from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter

from rich.cells import cell_len

Row = list[tuple[str, str]]
"""Pieces of text, each with the names of its looks."""


def runs(cells: Iterable[tuple[str, str]]) -> Row:
    """Join the neighbours that look alike."""
    return [("".join(c for c, _ in run), style) for style, run in groupby(cells, itemgetter(1))]


def width_of(row: Row) -> int:
    return sum(cell_len(text) for text, _ in row)


def dotted(phrases: Iterable[Row], width: int) -> Row:
    """Return as many of the phrases as fit, with dots between them."""
    row: Row = []
    for phrase in filter(None, phrases):
        if row and width_of(row) + 3 + width_of(phrase) > width:
            break
        row += [(" · ", "quiet"), *phrase] if row else phrase
    return row
