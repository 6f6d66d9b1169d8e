"""The Navigation panel: where in the run we are, its loss, and the batch as a list."""

from collections.abc import Callable

from textual.app import ComposeResult
from textual.containers import Vertical

from batchlens_tui.app.model import captions
from batchlens_tui.app.model.batch_summary import BatchSummary
from batchlens_tui.app.model.frame import Frame
from batchlens_tui.app.model.marks import caption
from batchlens_tui.app.model.rows import dotted
from batchlens_tui.app.model.tracks import Tracks
from batchlens_tui.app.model.view import Place
from batchlens_tui.app.panels.batch_list import BatchList
from batchlens_tui.app.panels.canvas import Rows, retitle
from batchlens_tui.app.state import State

_SMALL_BATCH = 64
_TALL = 32


class Curve(Rows):
    """The loss of the stream in view, over all that was logged."""

    def __init__(self, state: State) -> None:
        super().__init__()
        self._state, self.display = state, False

    def on_resize(self) -> None:
        self.redraw()

    def _gives_way_to(self, place: Place) -> bool:
        """Another row of a large batch says more than a curve of one row."""
        is_crowded = place.size > _SMALL_BATCH and self.screen.size.height < _TALL
        return place.view.of_documents or is_crowded

    def redraw(self) -> None:
        workspace = self._state.workspace
        place = self._state.frame and self._state.frame.request.place
        series = workspace and workspace.timeline.loss
        if workspace and place and not place.view.of_training:
            series = workspace.timeline.validation if place.view.stream.name == "valid" else None
        self.display = bool(series) and not (place and self._gives_way_to(place))
        if not (workspace and series and self.display and self.size.height):
            return
        at = place.iteration if place else self._state.cursor
        height = self.size.height
        assert workspace.timeline.logged
        tracks = Tracks(workspace.timeline, workspace.timeline.logged, self.size.width, at)
        drawn = height - (height > 2)
        if series is workspace.timeline.loss:
            rows = tracks.loss(drawn)
        else:
            rows = tracks.curve("valid", series, "valid", [[] for _ in range(drawn)])
        self.show([*rows, tracks.ruler()])


class Navigation(Vertical):
    BORDER_TITLE = "Navigation"

    def __init__(self, state: State, go: Callable[[Place], None]) -> None:
        super().__init__()
        self._state = state
        self._facts = Rows()
        self._summary = Rows()
        self.curve = Curve(state)
        self.rows = BatchList(go)
        self._summed: BatchSummary | None = None
        state.follow(self.on_resize, State.marks)

    def compose(self) -> ComposeResult:
        yield from (self._facts, self.curve, self._summary, self.rows)

    def on_resize(self) -> None:
        self.show(self._state.frame)
        self.sum_up(self._summed)

    def show(self, frame: Frame | None) -> None:
        state = self._state
        place = frame and frame.request.place
        self.rows.suspects = state.suspects
        self.rows.marks = state.marks
        self.rows.show(frame)
        self.curve.redraw()
        self._summary.display = bool(place and place.batch)
        self._show_facts()
        if not place:
            retitle(self, "Navigation")
            return
        heading = captions.heading(place)
        remarks = [self.rows.position]
        if place.batch and state.listing.filter:
            shown = len(state.order_of(place) or ())
            heading += f" · {state.listing.filter}: {shown:,} of {place.size:,}"
        if place.batch:
            remarks.insert(0, state.listing.sorting)
        of_iteration = state.marks.of_iteration(place.view.stream.name, place.iteration)
        if of_iteration:
            heading += f" · {caption(of_iteration)}"
        if frame and frame.sample is not None:
            remarks.insert(0, caption(state.marks.of_row(place, frame.sample)))
        retitle(self, heading, " · ".join(filter(None, remarks)))

    def _show_facts(self) -> None:
        frame, workspace = self._state.frame, self._state.workspace
        facts = (
            captions.facts(frame.request.place, workspace.timeline) if frame and workspace else ()
        )
        self._facts.show([dotted(facts, self.size.width)])

    def sum_up(self, summary: BatchSummary | None) -> None:
        self._summed = summary
        self._summary.show([captions.summary_row(summary, self.size.width)] if summary else [])
