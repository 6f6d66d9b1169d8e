"""Turning down lines of JSON without parsing them, a block at a time.

Parsing costs more than all the rest of a trace. So numpy finds the field's string in each line from
the places of the quotes, and folds the plain ASCII at its two ends into one number each. A line is
passed over if no document begins and ends like that. Where the start is not plain, only a few bytes
of it are parsed. In any doubt the line is kept: the sieve saves time, and decides nothing.
"""

import json
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from batchlens.common.arrays import Array, Bools, Ints, ints
from batchlens.trace.wanted import Wanted

_QUOTE, _BACKSLASH, _COLON, _SPACE = b'"\\: '
_NOT_PLAIN = 255
_KEY_CHARACTERS = 8  # They fill a uint64.
_WINDOW = 14  # The bytes that are looked at for them.
_LONGEST_ESCAPE = 6
_OPENING_BYTES = 200


class _Strings(NamedTuple):
    """The field's value in the lines where it is certain."""

    lines: Ints
    starts: Ints
    stops: Ints


class _Keys(NamedTuple):
    values: Array
    known: Bools

    def select(self, places: Ints) -> "_Keys":
        return _Keys(self.values[places], self.known[places])

    def may_be_in(self, wanted: Array) -> Bools:
        return ~self.known | _is_in(self.values, wanted)


class Sieve:
    def __init__(self, wanted: Wanted, field: str) -> None:
        self._wanted = wanted
        self._name = field.rpartition(".")[2].encode(errors="replace")
        self._folded = np.full(256, _NOT_PLAIN, np.uint8)
        for byte in set(range(128)) - {_QUOTE, _BACKSLASH}:
            self._folded[byte] = ord(wanted.folding.fold(chr(byte)) or "\0")
        ends = [(_key_of(head), _key_of(tail[::-1])) for head, tail in wanted.ends()]
        self._heads = _sorted([head for head, _ in ends])
        self._tails = _sorted([tail for _, tail in ends])
        self._pairs = _sorted([head ^ (tail >> 1) for head, tail in ends])
        self._lone_heads = _sorted([_key_of(head) for head in wanted.lone_heads])
        self._lone_tails = _sorted([_key_of(tail[::-1]) for tail in wanted.lone_tails])

    def lines_to_parse(self, block: bytes, line_ends: Ints) -> Bools:
        content = np.frombuffer(block, np.uint8)
        strings = self._strings(content, line_ends)
        heads = self._keys(content, strings.starts, 1, _WINDOW)
        possible = heads.may_be_in(self._heads) | bool(len(self._lone_tails))
        rest = np.flatnonzero(possible)
        possible[rest] = self._ends_fit(content, heads.select(rest), strings.stops[rest])

        is_long = strings.stops - strings.starts > 2 * _OPENING_BYTES
        unsure = np.flatnonzero(possible & ~heads.known & is_long)
        starts = strings.starts[unsure].tolist()
        possible[unsure] = [self._may_open(block[at : at + _OPENING_BYTES]) for at in starts]

        to_parse = np.ones(len(line_ends), bool)
        to_parse[strings.lines[~possible]] = False
        return to_parse

    def _ends_fit(self, content: Array, heads: _Keys, stops: Ints) -> Bools:
        # Read backwards, a letter is known to be no part of an escape only some bytes later.
        tails = self._keys(content, stops - 1, -1, _WINDOW + _LONGEST_ESCAPE)
        pairs = _Keys(heads.values ^ (tails.values >> np.uint64(1)), heads.known & tails.known)
        fit = heads.may_be_in(self._heads) & tails.may_be_in(self._tails)
        fit &= pairs.may_be_in(self._pairs)
        if len(self._lone_heads):
            fit |= heads.may_be_in(self._lone_heads)
        if len(self._lone_tails):
            fit |= tails.may_be_in(self._lone_tails)
        return fit

    def _strings(self, content: Array, line_ends: Ints) -> _Strings:
        quotes = np.flatnonzero(content == _QUOTE)
        escaped = content.take(quotes - 1, mode="clip") == _BACKSLASH
        doubtful = quotes[escaped & (content.take(quotes - 2, mode="clip") == _BACKSLASH)]
        quotes = quotes[~escaped]

        keys = np.flatnonzero(np.diff(quotes) == len(self._name) + 1)
        for place, byte in enumerate(self._name, 1):
            keys = keys[content[quotes[keys] + place] == byte]
        lines = np.searchsorted(line_ends, quotes[keys])
        mentions = np.bincount(lines, minlength=len(line_ends))
        mentions[np.searchsorted(line_ends, doubtful)] = 0

        key_end, opening, closing = (quotes.take(keys + n, mode="clip") for n in (1, 2, 3))
        has_colon = content.take(key_end + 1, mode="clip") == _COLON
        has_space = content.take(key_end + 2, mode="clip") == _SPACE
        certain = (mentions[lines] == 1) & has_colon & (opening == key_end + 2 + has_space)
        certain &= (opening < closing) & (closing < line_ends[lines])
        return _Strings(ints(lines[certain]), opening[certain] + 1, closing[certain])

    def _keys(self, content: Array, firsts: Ints, step: int, plain_bytes: int) -> _Keys:
        """Fold the characters from each of `firsts` on. The string's own quotes are not plain."""
        places = firsts + step * np.arange(plain_bytes)[:, None]
        folded = self._folded.take(content.take(places, mode="clip"))
        values = np.zeros(len(firsts), np.uint64)
        counts = np.zeros(len(firsts), np.uint8)
        for characters in folded[:_WINDOW]:
            taken = (characters > 0) & (counts < _KEY_CHARACTERS)
            values = np.where(taken, values << np.uint64(8) | characters, values)
            counts += taken
        return _Keys(values, (counts == _KEY_CHARACTERS) & (folded != _NOT_PLAIN).all(axis=0))

    def _may_open(self, opening: bytes) -> bool:
        cut_escape = opening.find(b"\\", -_LONGEST_ESCAPE)
        if cut_escape >= 0:
            opening = opening[:cut_escape].rstrip(b"\\")
        text = opening.decode(errors="ignore")
        if "\\" not in text:
            return self._wanted.may_open(text)
        with suppress(ValueError):
            return self._wanted.may_open(json.loads(f'"{text}"'))
        return True


def _key_of(folded: str) -> int:
    """A text that is short or not ASCII gives a number that no plain line does."""
    return int.from_bytes(folded.encode()[:_KEY_CHARACTERS], "big")


def _sorted(keys: list[int]) -> Array:
    return np.sort(np.array(keys, np.uint64))


def _is_in(values: Array, ordered: Array) -> Bools:
    if not len(ordered):
        return np.zeros(len(values), bool)
    found: Bools = ordered.take(np.searchsorted(ordered, values), mode="clip") == values
    return found
