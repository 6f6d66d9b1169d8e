"""Making case, runs of white space and styles of quotation mark alike."""

import re
from collections.abc import Callable
from functools import cache

import numpy as np

from batchlens.analysis.find.kernels import SPACE
from batchlens.common.arrays import Array, Ints, ints

MOST_SHRINKING = 3
"""The Kelvin sign has three bytes, and folds to one."""
_MOST_GROWTH = 3  # The two bytes of ΐ fold to six.
_WIDEST_ROW = 8
_CASED_CODE_POINTS = 0x20000
_QUOTES = str.maketrans(dict.fromkeys('"`´ʼ‘’‚‛“”„‟«»‹›′″「」『』〝〞〟＂＇', "'"))
_WHITE_SPACE = re.compile(r"\s+")


def folded(text: str) -> str:
    return _WHITE_SPACE.sub(" ", text.casefold().translate(_QUOTES))


class FoldedText:
    """Stored bytes, folded as `folded` would, with the way back to them."""

    def __init__(self, stored: Array, fold: Callable[..., int]) -> None:
        room = _MOST_GROWTH * len(stored)
        content = np.empty(room, np.uint8)
        self._origins = np.empty(room, np.int32)
        self.content: Array = content[: fold(stored, *_table(), content, self._origins)]
        self._stored = stored

    def stored_at(self, firsts: Ints, lasts: Ints) -> tuple[Ints, Ints]:
        """Return the first and the last stored byte of each of these stretches.

        Of white space at either end, a stretch takes only the nearest character.
        """
        ends_in_space = (self.content[lasts] == SPACE) & (lasts > firsts)
        ends = self._end_of(ints(self._origins[lasts - ends_in_space]))
        ends[ends_in_space] = self._end_of(ends[ends_in_space] + 1)
        return ints(self._origins[firsts]), ends

    def _end_of(self, characters: Ints) -> Ints:
        following = np.searchsorted([0xC0, 0xE0, 0xF0], self._stored[characters], "right")
        return ints(np.minimum(characters + following, len(self._stored) - 1))


@cache
def _table() -> tuple[Array, Array]:
    """Return what each code point folds to, and its width: 0 for one past ASCII that is kept."""
    rows = np.zeros((_CASED_CODE_POINTS, _WIDEST_ROW), np.uint8)
    widths = np.zeros(_CASED_CODE_POINTS, np.uint8)
    for code in range(_CASED_CODE_POINTS):
        character = chr(code)
        if (
            code < 0x80
            or code in _QUOTES
            or character.isspace()
            or character.casefold() != character
        ):
            content = list(folded(character).encode())
            rows[code, : len(content)], widths[code] = content, len(content)
    return rows, widths
