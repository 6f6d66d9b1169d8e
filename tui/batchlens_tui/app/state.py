"""All that the app knows. Actions change it, and screens follow it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from batchlens.sources.arguments import Arguments
from batchlens_tui.app.model.frame import Frame
from batchlens_tui.app.model.session import DatasetRow, Session
from batchlens_tui.app.model.suspects import Suspects
from batchlens_tui.app.model.view import Place, View


@dataclass(frozen=True)
class Start:
    stream: str | None = None
    iteration: int | None = None
    sample: int | None = None


@dataclass(frozen=True)
class Options:
    start: Start = field(default_factory=Start)
    hint: str = ""
    ascii_only: bool = False


@dataclass
class State:
    arguments: Arguments
    options: Options
    session: Session | None = None
    views: dict[object, View] = field(default_factory=dict)
    """Those opened so far, so that returning to one is instant."""

    library: list[DatasetRow] = field(default_factory=list)
    browsed: DatasetRow | None = None
    selected: DatasetRow | None = None
    marked: list[Path] = field(default_factory=list)

    place: Place | None = None
    highlight: range = range(0)
    page: int = 0
    """Of a stored document too long to lay out at once."""
    layout: int = 0
    frame: Frame | None = None
    """What is on screen. It catches up with the place."""
    notice: str = ""
    """Shown in place of a window."""
    panel: str = "batch"

    suspects: Suspects | None = None
    sorting: bool = False
    spike: int = 0
    """The onset of the spike that was shown last."""
    next_result: Callable[[int], None] | None = None
    """Steps through the results of the last search or triage."""

    _followers: list[tuple[set[str], Callable[[], object]]] = field(default_factory=list)

    def follow(self, names: str, callback: Callable[[], object]) -> None:
        """Call back after each update of any of these fields."""
        self._followers.append((set(names.split()), callback))

    def update(self, **changes: Any) -> None:
        for name, value in changes.items():
            assert hasattr(self, name), name
            setattr(self, name, value)
        for names, callback in self._followers:
            if names & changes.keys():
                callback()

    @property
    def datasets(self) -> list[DatasetRow]:
        return [*(self.session.streams if self.session else ()), *self.library]

    def suspects_in(self, view: View) -> Suspects | None:
        return self.suspects if self.suspects and self.suspects.view is view else None

    def sorts(self, place: Place) -> bool:
        found = self.suspects_in(place.view)
        return bool(self.sorting and found and found.result.iterations.get(place.iteration or -1))

    def order_of(self, place: Place) -> Sequence[int]:
        """Return the rows of the batch as the list shows them, from top to bottom."""
        if self.suspects and self.sorts(place):
            return self.suspects.worst_first(place)
        return range(place.size)
