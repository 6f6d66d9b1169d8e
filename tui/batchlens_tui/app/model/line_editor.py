"""One line of text with a cursor and a history, edited with the keys of a shell."""

from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from batchlens.common.escapes import escape
from batchlens_tui.app.model.rows import Row

_MORE = "…"


class LineEditor:
    def __init__(self, text: str = "", history: Sequence[str] = ()) -> None:
        self._lines = [*history, text]
        """The earlier answers, oldest first, and the new one. Each keeps the edits made to it."""
        self._line = len(history)
        self._cursor = len(text)
        self._first_shown = 0

    @property
    def text(self) -> str:
        return self._lines[self._line]

    def insert(self, text: str) -> None:
        self._replace(self._cursor, self._cursor, text)

    def press(self, key: str) -> None:
        """Move or delete as the key says. Any other key does nothing."""
        cursor = self._cursor
        end = len(self.text)
        previous = max(0, cursor - 1)
        following = min(end, cursor + 1)
        word_start = self.text[:cursor].rstrip().rfind(" ") + 1
        moves = {
            "left": previous,
            "right": following,
            "home": 0,
            "ctrl+a": 0,
            "end": end,
            "ctrl+e": end,
        }
        deletes_to = {
            "backspace": previous,
            "delete": following,
            "ctrl+w": word_start,
            "ctrl+u": 0,
            "ctrl+k": end,
        }
        if key in moves:
            self._cursor = moves[key]
        elif key in deletes_to:
            self._replace(min(cursor, deletes_to[key]), max(cursor, deletes_to[key]), "")
        elif key in ("up", "down"):
            self._recall(self._line + (-1 if key == "up" else 1))

    def row(self, width: int) -> Row:
        """Return what fits of the text, scrolled no more than it takes to show the cursor."""
        text, cursor = self.text + " ", self._cursor
        under = escape(text[cursor])
        under = under if cell_len(under) else f" {under}"  # An accent has no cell of its own.
        room = width - cell_len(under) - 2 * len(_MORE)

        earliest = cursor - _fitting(reversed(text[:cursor]), room)
        last_page = len(self.text) - _fitting(reversed(self.text), room)
        first = self._first_shown = max(earliest, min(self._first_shown, cursor, last_page))
        before = escape(text[first:cursor])
        rest = text[cursor + 1 :]
        after = rest[: _fitting(rest, room - cell_len(before))]
        return [
            (_MORE if first else "", "quiet"),
            (before, ""),
            (under, "cursor"),
            (escape(after), ""),
            (_MORE if len(after) < len(rest) - 1 else "", "quiet"),
        ]

    def _replace(self, start: int, stop: int, text: str) -> None:
        self._lines[self._line] = self.text[:start] + text + self.text[stop:]
        self._cursor = start + len(text)

    def _recall(self, line: int) -> None:
        if 0 <= line < len(self._lines):
            self._line, self._cursor = line, len(self._lines[line])


def _fitting(characters: Iterable[str], room: int) -> int:
    """Return how many of the characters, once escaped, fit in this many cells."""
    count = 0
    for character in characters:
        room -= cell_len(escape(character))
        if room < 0:
            break
        count += 1
    return count
