"""Putting other people's text into Markdown."""

import re

from batchlens.common.escapes import escape

_EXCERPT_CHARACTERS, _EXCERPT_LINES = 300, 6


def code(text: str) -> str:
    """Return a code span, in which nothing is markup."""
    ticks = _more_ticks_than(text, least=1)
    space = " " * (len(ticks) > 1)
    return f"{ticks}{space}{escape(text)}{space}{ticks}"


def fenced(text: str, language: str) -> str:
    fence = _more_ticks_than(text, least=3)
    body = escape(text, keep="\n\t")
    return f"{fence}{language}\n{body}\n{fence}"


def excerpt(text: str) -> str:
    """Return a block with the first few lines of a text."""
    lines = text[:_EXCERPT_CHARACTERS].split("\n")[:_EXCERPT_LINES]
    return fenced("\n".join(lines), "text")


def _more_ticks_than(text: str, least: int) -> str:
    return "`" * max([least, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
