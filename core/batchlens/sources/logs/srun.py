"""Joining the lines that `srun --label` cut. It puts the task's label before every piece."""

import re

import numpy as np

_PIECE_BYTES = 1024
_LONGEST_LABEL = 16
_LABELLED = re.compile(rb"^((?:P\d{1,3} )? {0,8}\d{1,8}:)(?: |$)(.*)\n", re.MULTILINE)
# What follows a line that merely happened to be as long as a piece.
_NEW_LINE = re.compile(rb"  \w+ \.{3}|-+ (?:end of )?arguments|.{0,40} iteration +\d+/")


class PieceJoiner:
    def __init__(self) -> None:
        self._begun: dict[bytes, bytearray] = {}
        self.held_bytes = 0

    @property
    def unfinished(self) -> bytes:
        """The lines whose last piece has not come."""
        return b"\n".join(self._begun.values())

    def joined(self, lines: bytes) -> bytes:
        """Return these whole lines, with each cut line in the place of its last piece."""
        if self._begun or _may_hold_a_piece(lines):
            return _LABELLED.sub(self._take, lines)
        return lines

    def _take(self, line: re.Match[bytes]) -> bytes:
        label, piece = line.groups()
        if label not in self._begun and len(piece) != _PIECE_BYTES:
            return line[0]
        begun = self._begun.pop(label, bytearray())
        ended = b""
        self.held_bytes -= len(begun)
        if begun and _NEW_LINE.match(piece):
            begun, ended = bytearray(), bytes(begun) + b"\n"
        begun += piece if begun else label + b" " + piece
        if len(piece) != _PIECE_BYTES:
            return ended + begun + b"\n"
        self._begun[label] = begun
        self.held_bytes += len(begun)
        return ended


def _may_hold_a_piece(lines: bytes) -> bool:
    ends = np.flatnonzero(np.frombuffer(lines, np.uint8) == ord("\n"))
    beyond = np.diff(ends, prepend=-1) - _PIECE_BYTES
    return bool(((beyond > 0) & (beyond <= _LONGEST_LABEL)).any())
