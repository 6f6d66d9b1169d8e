"""Keys that are typed on the way to a place are meant for that place, so they wait for it."""

from collections import deque
from collections.abc import Iterator

from textual import events

from batchlens_tui.app.loader import Loader

Typed = events.Key | events.Paste

_MOVES = ("go", "open", "marks")  # The kinds of the reader's jobs that lead somewhere else.
_STOPPING_KEYS = ("escape", "ctrl+c")
_STOPPING_LETTERS = ("x", "q")


class TypeAhead:
    def __init__(self, reader: Loader) -> None:
        self._reader = reader
        self._held: deque[Typed] = deque()

    def holds(self, event: Typed) -> bool:
        """Keep the key for later, unless no move is under way, or the key would stop it."""
        if not self._reader.is_busy_with(_MOVES):
            return False
        key = event.key if isinstance(event, events.Key) else ""
        if key in _STOPPING_KEYS:
            self._held.clear()
            return False
        if key in _STOPPING_LETTERS and not self._held:  # After other keys, it may be in a word.
            return False
        self._held.append(event)
        return True

    def released(self) -> Iterator[Typed]:
        """Yield the keys that waited, until one of them starts another move."""
        while self._held and not self._reader.is_busy_with(_MOVES):
            if self._reader.has_failed:  # They would act on the wrong place, and hide the error.
                self._held.clear()
            else:
                yield self._held.popleft()
