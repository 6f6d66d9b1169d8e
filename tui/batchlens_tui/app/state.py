"""All that the app knows. Actions change it, and screens follow it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from batchlens.run.run import Run
from batchlens.sources.arguments import Arguments
from batchlens_tui.app.model import timeline
from batchlens_tui.app.model.batch import Listed, Listing
from batchlens_tui.app.model.batch_summary import BatchSummary
from batchlens_tui.app.model.chart import Series
from batchlens_tui.app.model.confirmation import Confirmation
from batchlens_tui.app.model.corpora import Corpora
from batchlens_tui.app.model.document import Document, Piece, Readers
from batchlens_tui.app.model.finder import Finder
from batchlens_tui.app.model.frame import Frame
from batchlens_tui.app.model.marks import Marks
from batchlens_tui.app.model.memory import Memory, Recalled
from batchlens_tui.app.model.pair import Pairing, SharedBatch, same_place
from batchlens_tui.app.model.suspects import Suspects
from batchlens_tui.app.model.timeline import Event, Extent
from batchlens_tui.app.model.view import Place
from batchlens_tui.app.model.workspace import DatasetRow, Workspace
from batchlens_tui.app.watched import Observable, Watched

BATCH, TIMELINE, CORPORA, DOCUMENT = "batch", "timeline", "corpora", "document"
HEADER = "header"
"""It takes the focus as the batch view's panels do."""


@dataclass(frozen=True)
class Start:
    stream: str | None = None
    iteration: int | None = None
    sample: int | None = None
    line: int | None = None
    """The job in which the line to show ends, if that is not the one that survives."""


@dataclass(frozen=True)
class Options:
    start: Start = field(default_factory=Start)
    hint: str = ""
    ascii_only: bool = False
    other: tuple[str, ...] = ()
    """The words after --to, which name a second run."""


@dataclass(frozen=True)
class Whereabouts:
    """What Backspace restores."""

    tab: str
    panel: str
    place: Place | None
    highlight: range
    page: int
    browsed: DatasetRow | None
    listing: Listing
    cursor: int | None
    zoom: Extent | None
    document: Document | None


class State(Observable):
    workspace = Watched[Workspace | None](None)
    tab = Watched(BATCH)
    following = Watched(False)

    library = Watched[Sequence[DatasetRow]](())
    browsed = Watched[DatasetRow | None](None)
    selected: DatasetRow | None = None
    marked = Watched[Sequence[Path]](())

    # The batch.
    place = Watched[Place | None](None)
    highlight = range(0)
    page = Watched(0)
    """Of a stored document too long to lay out at once."""
    section = 0
    """Which of the window's documents Enter opens."""
    layout = Watched(0)
    listing = Watched(Listing())
    listed: Listed | None = None
    frame = Watched[Frame | None](None)
    """What is on screen. It catches up with the place."""
    previews_filled = Watched(0)
    """This counts the rows of the frame that were read after it was first shown."""
    summary = Watched[BatchSummary | None](None)
    notice = Watched("")
    """Shown in place of a window."""
    panel = Watched("batch")

    # The timeline.
    cursor = Watched[int | None](None)
    zoom = Watched[Extent | None](None)
    anchor = Watched[int | None](None)
    """With the cursor, it bounds the marked range."""
    columns = 70
    repeats = Watched[Sequence[Event] | None](None)
    by_tokens = Watched(False)
    """Whether the axis counts tokens, and two runs are lined up by them."""
    reads = Watched[Series | None](None)
    """How often the text of the last search had been trained on."""
    reads_of: Finder | None = None

    confirmations = Watched[Mapping[Run, Confirmation]]({})
    """What the loss says about the order, for the last few runs that were shown."""

    # A second run.
    other = Watched[Workspace | None](None)
    pairing = Watched[Pairing | None](None)
    shared = Watched[SharedBatch | None](None)

    # The corpora.
    corpora = Watched[Corpora | None](None)
    corpora_sorting = Watched("")
    corpus = Watched[Path | None](None)
    """The one under the cursor."""

    # A document.
    document = Watched[Document | None](None)
    readers = Watched[Readers | None](None)
    pieces: Sequence[Piece] = ()
    """The parts of windows that hold the line under the cursor."""

    # What outlasts the app.
    marks = Watched(Marks())
    recalled = Watched[Recalled | None](None)
    saved: Memory | None = None

    # Results.
    suspects = Watched[Suspects | None](None)
    finder = Watched[Finder | None](None)
    results: Suspects | Finder | None = None
    """The later of the two, through which `n` steps."""
    result = 0

    def __init__(self, arguments: Arguments, options: Options) -> None:
        super().__init__()
        self.arguments, self.options = arguments, options
        self.way_back: list[Whereabouts] = []
        self.history: dict[str, list[str]] = {}
        """The answers to each prompt, by its label, oldest first."""

    @property
    def whereabouts(self) -> Whereabouts:
        return Whereabouts(
            self.tab,
            self.panel,
            self.place,
            self.highlight,
            self.page,
            self.browsed,
            self.listing,
            self.cursor,
            self.zoom,
            self.document,
        )

    def return_to(self, earlier: Whereabouts) -> None:
        with self.together():
            self.tab = earlier.tab
            self.panel = earlier.panel
            self.place = earlier.place
            self.highlight = earlier.highlight
            self.page = earlier.page
            self.browsed = earlier.browsed
            self.listing = earlier.listing
            self.cursor = earlier.cursor
            self.zoom = earlier.zoom
            self.document = earlier.document

    def enter(self, workspace: Workspace) -> None:
        """Show another workspace, and drop all that belonged to the last."""
        with self.together():
            if not self.workspace or workspace.run.inputs.folders:
                self.library = workspace.library
            self.workspace = workspace
            self.arguments = workspace.run.inputs.arguments
            self.place = self.frame = self.listed = self.browsed = None
            self.repeats = self.corpora = self.reads = self.shared = None
            self.suspects = self.finder = self.results = None
            self.marks = Marks()

    @property
    def confirmation(self) -> Confirmation | None:
        return self.confirmations.get(self.workspace.run) if self.workspace else None

    @property
    def datasets(self) -> list[DatasetRow]:
        return self.datasets_around(self.place)

    def datasets_around(self, place: Place | None) -> list[DatasetRow]:
        """Return the rows of the Datasets panel, with the weights that held at this place."""
        if not self.workspace:
            return list(self.library)
        segment = self.workspace.run.segment
        if place:
            origin = place.view.run.origin
            segment = origin or place.view.segment
        return [*self.workspace.streams.get(segment, ()), *self.library]

    def order_of(self, place: Place) -> Sequence[int] | None:
        """Return the rows as the list shows them, or None if they are still to be worked out."""
        if not (self.listing and place.batch) or place.batch.thrown_away:
            return range(place.size)
        listed, wanted = self.listed, (place.whole_batch, self.listing, self.suspects)
        current = listed and (listed.batch, listed.listing, listed.suspects) == wanted
        return listed.rows if listed and current else None

    @property
    def shown(self) -> Extent | None:
        """The iterations that the timeline has in view."""
        if not self.workspace:
            return None
        ours = self.workspace.timeline
        span = ours.shown(self.zoom, self.cursor)
        theirs = self.other.timeline if self.other else None
        if self.zoom or not (span and theirs and theirs.logged):
            return span
        their_end = same_place(theirs, ours, theirs.logged[1], self.by_tokens)[1]
        return span[0], max(span[1], their_end)

    @property
    def marked_range(self) -> Extent | None:
        if self.anchor is None or self.cursor is None:
            return None
        return min(self.anchor, self.cursor), max(self.anchor, self.cursor)

    def zoom_holding(self, iteration: int) -> Extent | None:
        """Return the zoom, panned so that an iteration is in view."""
        if not (self.zoom and self.workspace) or self.zoom[0] <= iteration <= self.zoom[1]:
            return self.zoom
        count = self.zoom[1] - self.zoom[0] + 1
        behind = count * (1 if iteration < self.zoom[0] else 3) // 4
        return self.workspace.timeline.fitted(iteration - behind, count)

    @property
    def events(self) -> list[Event]:
        events: list[Event] = []
        if self.workspace:
            events += self.workspace.timeline.events
        events += self.repeats or ()
        events += self.marks.events
        if self.finder:
            hits = {match.place.iteration for match in self.finder.matches}
            events += [Event(iteration, timeline.HIT) for iteration in hits if iteration]
        if self.suspects:
            suspects = self.suspects.result.standing_out
            events += [Event(iteration, timeline.SUSPECT) for iteration in suspects]
        return events
