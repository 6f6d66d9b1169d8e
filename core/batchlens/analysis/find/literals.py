"""Finding thousands of byte strings at once, with Hyperscan.

Hyperscan sifts by the last few bytes of each literal, and slows down where those are common. So it
is given the piece of each string that ends in the rarest bytes, and the rest is compared here.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from batchlens.common.arrays import Array, Bools, Ints, ints

_PIECE = 32
_SIFTED = 8
_HASH_BITS = 21
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)
_BYTES_AT_ONCE = 2**18
_NUL_AND_STAND_IN = b"\0", b"\xfe"  # Hyperscan's binding ends a literal at a NUL.
_REPORTS_WORTH_A_LITERAL = 50  # So many take as long as compiling one literal.


class Literals:
    def __init__(self, strings: Sequence[bytes], sample: bytes) -> None:
        self._strings = strings
        self._piece_ends = _rarest_ends(strings, sample)
        self._compile(np.ones(len(strings), bool))

    def search(self, text: bytes, wanted: Bools) -> tuple[Ints, Ints]:
        """Return which of the wanted strings each match is of, and where it starts."""
        import hyperscan

        database, compiled = self._compiled
        if (wanted & ~compiled).any() or self._unwanted > _REPORTS_WORTH_A_LITERAL * len(wanted):
            database, compiled = self._compile(wanted)
        strings = self._strings
        piece_ends = self._piece_ends
        found = list[int]()

        def confirm(number: int, _start: int, end: int, _flags: int, _context: object) -> None:
            start = end - piece_ends[number]
            if not wanted[number]:
                self._unwanted += 1
            elif start >= 0 and text.startswith(strings[number], start):
                found.extend((number, start))

        if database:
            scratch = hyperscan.Scratch(database)
            database.scan(text.replace(*_NUL_AND_STAND_IN), confirm, scratch=scratch)
        numbers, starts = ints(found).reshape(-1, 2).T
        return numbers, starts

    def _compile(self, wanted: Bools) -> tuple[Any, Bools]:
        import hyperscan  # Here, so that the search for one text does not wait for it.

        self._unwanted = 0
        database = None
        numbers = np.flatnonzero(wanted).tolist()
        if numbers:
            pieces = [self._strings[n][: self._piece_ends[n]][-_PIECE:] for n in numbers]
            database = hyperscan.Database()
            database.compile([p.replace(*_NUL_AND_STAND_IN) for p in pieces], numbers, literal=True)
        self._compiled = database, wanted
        return database, wanted


def _rarest_ends(strings: Sequence[bytes], sample: bytes) -> list[int]:
    """Return, for each string, the end of its bytes that the sample and the others hold least."""
    counts = np.zeros(2**_HASH_BITS, np.int64)
    for some in ([sample], *_batches(strings)):
        for hashes in _hashes(b"".join(some)):
            np.add.at(counts, hashes, 1)
    ends = []
    for some in _batches(strings):
        whole, half = _hashes(b"".join(some))
        commonness, at = counts[whole] * 2**24 + counts[half], 0
        for string in some:
            # An earlier end would make a short piece, which more texts hold.
            least = min(len(string), max(_SIFTED, min(len(string) // 2, _PIECE // 2)))
            ends.append(least + int(commonness[at + least - 1 : at + len(string)].argmin()))
            at += len(string)
    return ends


def _hashes(text: bytes) -> tuple[Array, Array]:
    """Return a hash of the eight bytes that end at each byte, and one of the four."""
    eights: Array = np.ndarray(len(text), "<u8", bytes(_SIFTED - 1) + text, strides=(1,))
    whole, half = (
        ints(each * _HASH_FACTOR >> np.uint64(64 - _HASH_BITS))
        for each in (eights, eights >> np.uint64(32))
    )
    return whole, half


def _batches(strings: Sequence[bytes]) -> Iterator[Sequence[bytes]]:
    first = size = 0
    for stop, string in enumerate(strings, 1):
        size += len(string)
        if size >= _BYTES_AT_ONCE or stop == len(strings):
            yield strings[first:stop]
            first, size = stop, 0
