"""All that the app knows. Actions change it, and screens follow it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from batchlens.run.run import Run
from batchlens.sources.arguments import Arguments
from batchlens_tui.app.model import timeline
from batchlens_tui.app.model.batch import Listed, Listing
from batchlens_tui.app.model.corpora import Corpora
from batchlens_tui.app.model.document import Document, Piece, Readers
from batchlens_tui.app.model.finder import Finder
from batchlens_tui.app.model.frame import Frame
from batchlens_tui.app.model.session import DatasetRow, Session
from batchlens_tui.app.model.suspects import Suspects
from batchlens_tui.app.model.timeline import Event, Span
from batchlens_tui.app.model.view import Place, View

BATCH, TIMELINE, CORPORA, DOCUMENT = "batch", "timeline", "corpora", "document"
_RESTORED = "tab panel place highlight page browsed listing cursor zoom document"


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
    left_at: dict[View, Place] = field(default_factory=dict)
    way_back: list[dict[str, Any]] = field(default_factory=list)
    tab: str = BATCH
    following: bool = False

    library: list[DatasetRow] = field(default_factory=list)
    browsed: DatasetRow | None = None
    selected: DatasetRow | None = None
    marked: list[Path] = field(default_factory=list)

    # The batch.
    place: Place | None = None
    highlight: range = range(0)
    page: int = 0
    """Of a stored document too long to lay out at once."""
    section: int = 0
    """Which of the window's documents Enter opens."""
    layout: int = 0
    listing: Listing = field(default_factory=Listing)
    listed: Listed | None = None
    frame: Frame | None = None
    """What is on screen. It catches up with the place."""
    notice: str = ""
    """Shown in place of a window."""
    panel: str = "batch"

    # The timeline.
    cursor: int | None = None
    zoom: Span | None = None
    anchor: int | None = None
    """With the cursor, it bounds the marked range."""
    columns: int = 70
    repeats: list[Event] | None = None

    # The corpora.
    corpora: Corpora | None = None
    corpora_sorting: str = ""
    corpus: Path | None = None
    """The one under the cursor."""

    # A document.
    document: Document | None = None
    readers: Readers | None = None
    pieces: list[Piece] = field(default_factory=list)
    """The parts of windows that hold the line under the cursor."""

    # Results.
    suspects: Suspects | None = None
    finder: Finder | None = None
    results: Suspects | Finder | None = None
    """The later of the two, through which `n` steps."""
    result: int = 0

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
    def bookmark(self) -> dict[str, Any]:
        """The fields that Backspace restores, as they are now."""
        return {name: getattr(self, name) for name in _RESTORED.split()}

    @property
    def datasets(self) -> list[DatasetRow]:
        return self.datasets_around(self.place)

    def datasets_around(self, place: Place | None) -> list[DatasetRow]:
        """Return the rows of the Datasets panel, with the weights that held at this place."""
        if not self.session:
            return self.library
        run = (place.view.run.origin or place.view.run) if place else self.session.run
        return [*self.session.streams.get(run.job_numbers, ()), *self.library]

    def view_of(self, run: Run, stream: str) -> View:
        """Return a stream's view. Opening it is slow, so call this off the UI thread."""
        key = run.job_numbers, stream
        return self.views.get(key) or self.views.setdefault(key, View.open(run, stream))

    def documents_of(self, run: Run, prefix: Path) -> View:
        """Return a view of a corpus's documents. Call this off the UI thread too."""
        return self.views.get(prefix) or self.views.setdefault(
            prefix, View.open((run.origin or run).documents_of(prefix))
        )

    def order_of(self, place: Place) -> Sequence[int] | None:
        """Return the rows as the list shows them, or None if they are still to be worked out."""
        if not (self.listing and place.batch) or place.batch.thrown_away:
            return range(place.size)
        listed, wanted = self.listed, (place.whole_batch, self.listing, self.suspects)
        current = listed and (listed.batch, listed.listing, listed.suspects) == wanted
        return listed.rows if listed and current else None

    @property
    def shown(self) -> Span | None:
        """The iterations that the timeline has in view."""
        return self.session.timeline.shown(self.zoom, self.cursor) if self.session else None

    @property
    def marked_range(self) -> Span | None:
        if self.anchor is None or self.cursor is None:
            return None
        return min(self.anchor, self.cursor), max(self.anchor, self.cursor)

    def zoom_holding(self, iteration: int) -> Span | None:
        """Return the zoom, panned so that an iteration is in view."""
        if not (self.zoom and self.session) or self.zoom[0] <= iteration <= self.zoom[1]:
            return self.zoom
        count = self.zoom[1] - self.zoom[0] + 1
        behind = count * (1 if iteration < self.zoom[0] else 3) // 4
        return self.session.timeline.fitted(iteration - behind, count)

    @property
    def events(self) -> list[Event]:
        hits = {match.place.iteration for match in self.finder.matches} if self.finder else ()
        suspects = self.suspects.result.standing_out if self.suspects else ()
        return [
            *(self.session.timeline.events if self.session else ()),
            *(self.repeats or ()),
            *(Event(iteration, timeline.HIT) for iteration in hits if iteration),
            *(Event(iteration, timeline.SUSPECT) for iteration in suspects),
        ]
