"""Styled text, as the panels draw it."""

import re
from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter

from rich.cells import cell_len, set_cell_size

Row = list[tuple[str, str]]
"""Pieces of text, each with the names of its looks."""

_LOOKED_AHEAD = 16
_NUMBER_GOES_ON = re.compile(r"[.,]?\d|[%KMBT]\b|[eE][-+]?\d|(?<=\d[eE])[-+]\d")
_LAST_NUMBER = re.compile(r"(?<![\w.,])\d[\d.,]{0,24}(?:[eE][-+]?\d*)?\Z")


def cut(text: str, width: int) -> str:
    """End a text that is too long in an ellipsis. Part of a number would pass for another."""
    head = text[: max(0, width) + _LOOKED_AHEAD]
    if cell_len(head) > width + _LOOKED_AHEAD // 2:  # Measuring a long text is slow.
        text = head
    if cell_len(text) <= width:
        return text
    if width < 1:
        return ""
    kept = set_cell_size(text, width - 1)
    if _NUMBER_GOES_ON.match(text, len(kept)):
        kept = _LAST_NUMBER.sub("", kept)
    return f"{kept}…"


def cut_row(row: Row, width: int) -> Row:
    """Do the same for pieces of text. Blanks at the end need no ellipsis."""
    if width_of(row) <= width:
        return row
    whole = "".join(text for text, _ in row).rstrip()
    if cell_len(whole) <= width:
        return row
    room = len(cut(whole, width)) - 1
    kept: Row = []
    for text, style in row:
        if len(text) > room:
            return [*kept, (f"{text[: max(0, room)]}…", style)]
        kept.append((text, style))
        room -= len(text)
    return kept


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
