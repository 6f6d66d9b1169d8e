"""Keys that are typed on the way to a place are meant for that place, so they wait for it."""

from collections import deque
from collections.abc import Iterator

from textual import events

from batchlens_tui.app.loader import Loader

Typed = events.Key | events.Paste

_MOVES = ("go", "open", "marks")  # The kinds of the reader's jobs that lead somewhere else.
_KEYS_OF_THE_WINDOW = ("enter", "m", "y", "w", "d", "D", "e", "E")
_STOPPING_KEYS = ("escape", "ctrl+c")
_STOPPING_LETTERS = ("x", "q")


class TypeAhead:
    def __init__(self, reader: Loader) -> None:
        self._reader = reader
        self._held: deque[Typed] = deque()

    def holds(self, event: Typed, in_prompt: bool) -> bool:
        """Keep the key if it is too early for it, or if an earlier key waits."""
        key = _key_of(event)
        if key in _STOPPING_KEYS:
            self._held.clear()
            return False
        if not self._held and (in_prompt or key in _STOPPING_LETTERS or not self._is_early(key)):
            return False
        self._held.append(event)
        return True

    def released(self) -> Iterator[Typed]:
        """Yield the keys that waited, until it is too early for the next."""
        while self._held and not self._is_early(_key_of(self._held[0])):
            if self._reader.has_failed:  # They would act on the wrong place, and hide the error.
                self._held.clear()
                return
            yield self._held.popleft()

    def _is_early(self, key: str) -> bool:
        """A step waits for no window, so that holding its key down skips those in between."""
        if key in _KEYS_OF_THE_WINDOW and self._reader.is_busy_with(["frame"]):
            return True
        return self._reader.is_busy_with(_MOVES)


def _key_of(event: Typed) -> str:
    return event.key if isinstance(event, events.Key) else ""
