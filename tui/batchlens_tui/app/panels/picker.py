"""A field of a form that lists every choice, with one of them picked."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from textual import events
from textual.geometry import Size
from textual.message import Message

from batchlens.common.escapes import escape
from batchlens_tui.app.model.rows import Row
from batchlens_tui.app.panels.canvas import Drawn

_NO_CHOICE = "unset"


class Picker(Drawn, can_focus=True):
    """Left and right step through the names, and letters pick the name that begins with them."""

    DEFAULT_CSS = "Picker { height: auto; }"

    class Changed(Message):
        """Another name has been picked."""

    def __init__(self, names: Sequence[str], value: str) -> None:
        super().__init__()
        self.value = value
        # A value that is not on the list stays, so that opening the form changes nothing.
        self._names = list(dict.fromkeys(["", *names, value]))
        self._letters = ""

    def on_key(self, event: events.Key) -> None:
        letters, self._letters = self._letters, ""
        if event.key in ("left", "right"):
            step = -1 if event.key == "left" else 1
            self._pick(self._names[(self._names.index(self.value) + step) % len(self._names)])
        elif event.key in ("backspace", "delete", "ctrl+u"):
            self._pick("")
        elif event.is_printable and event.character:
            self._type(letters, event.character.lower())

    def on_click(self, event: events.Click) -> None:
        for name, x, y in self._places(self.size.width):
            if y == event.y and x <= event.x < x + cell_len(self._label(name)):
                self._pick(name)

    def on_blur(self) -> None:
        self._letters = ""

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return 1 + max(y for _, _, y in self._places(width))

    def row_at(self, y: int) -> Row:
        picked = "cursor" if self.has_focus else "strong"
        return [
            (self._label(name), picked if name == self.value else "quiet")
            for name, _, line in self._places(self.size.width)
            if line == y
        ]

    def _type(self, letters: str, letter: str) -> None:
        """A letter goes on spelling a name, or else leads to the next name that it begins."""
        after = self._names.index(self.value) + 1
        in_turn = self._names[after:] + self._names[:after]
        spelling = [(letters + letter, name) for name in self._names if letters]
        for beginning, name in [*spelling, *((letter, name) for name in in_turn)]:
            if name.startswith(beginning):
                self._letters = beginning
                self._pick(name)
                return

    def _pick(self, name: str) -> None:
        self.value = name
        self.refresh()
        self.post_message(self.Changed())

    def _label(self, name: str) -> str:
        return f"{'▸' if name == self.value else ' '}{escape(name) or _NO_CHOICE} "

    def _places(self, width: int) -> Iterator[tuple[str, int, int]]:
        """Yield each name with its column and its line."""
        x = y = 0
        for name in self._names:
            cells = cell_len(self._label(name))
            if x and x + cells > width:
                x, y = 0, y + 1
            yield name, x, y
            x += cells
