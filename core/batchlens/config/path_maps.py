"""What --path-map does: it replaces the beginnings of paths."""

import os
from collections.abc import Sequence
from typing import NamedTuple


class PathMap(NamedTuple):
    old: str
    new: str

    @staticmethod
    def read(word: str) -> "PathMap":
        old, equals, new = word.partition("=")
        if not (old and equals):
            raise ValueError(f"{word!r} is not OLD=NEW")
        return PathMap(old, new)

    def fits(self, path: str) -> bool:
        return path.startswith(self.old.rstrip("/"))


def moved(path: str, moves: Sequence[PathMap]) -> str:
    """Apply the best move: one of whole folders, then the longest, then the last given."""

    def preference(move: PathMap) -> tuple[bool, int]:
        old = move.old.rstrip("/")
        return path == old or path.startswith(old + "/"), len(old)

    fitting = [move for move in moves if move.fits(path)]
    if fitting:
        old, new = max(reversed(fitting), key=preference)
        path = (new.rstrip("/") if new else ".") + path[len(old.rstrip("/")) :]
    return os.path.expanduser(path)
