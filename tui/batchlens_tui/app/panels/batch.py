"""The Batch view. It follows the state, and loads the frame that its panels have room for."""

from dataclasses import replace
from functools import partial
from threading import Event

from textual.app import ComposeResult
from textual.containers import Container

from batchlens.common.arrays import ints
from batchlens.errors import BatchlensError, Cancelled, explain
from batchlens_tui.app.actions import documents, opening
from batchlens_tui.app.actions.context import CANCELLED, Context
from batchlens_tui.app.model.batch import Listed, Listing, list_rows
from batchlens_tui.app.model.batch_summary import BatchSummary, summarise
from batchlens_tui.app.model.frame import Frame, Request, RowPreview, load_frame, load_previews
from batchlens_tui.app.model.layouts import LAYOUTS
from batchlens_tui.app.model.view import Place
from batchlens_tui.app.panels.datasets import Datasets
from batchlens_tui.app.panels.navigation import Navigation
from batchlens_tui.app.panels.window import WindowPanel

_WIDTH_BEFORE_LAYOUT = 78
_SECONDS_FOR_DRAWING = 0.1


class BatchView(Container):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self._actions, self._state = context, (state := context.state)
        self._summary: BatchSummary | None = None
        self.datasets = Datasets(state, partial(opening.choose, context))
        self.navigation = Navigation(state, context.go)
        self.window = WindowPanel(state, partial(documents.open_selected, context))
        self.panels = {
            "datasets": self.datasets,
            "batch": self.navigation.rows,
            "window": self.window,
        }
        state.follow("place page layout listing finder", self._load_frame)
        state.follow("frame", self._show_frame)
        state.follow("session cursor", self._show_curve)
        state.follow("notice", lambda: self.window.say(state.notice))

    def compose(self) -> ComposeResult:
        yield Container(self.datasets, self.navigation, id="top")
        yield self.window

    @property
    def _text_width(self) -> int:
        return self.window.size.width or _WIDTH_BEFORE_LAYOUT

    def refit(self) -> None:
        """Load the frame again if the panels no longer have the sizes that it was made for."""
        frame, place = self._state.frame, self._state.place
        # A cancelled build must not start again unasked.
        if frame and place and self.display and frame.problem != CANCELLED:
            listed = len(self._state.order_of(place) or ())
            room = min(self.navigation.rows.room, listed), self._text_width
            if (len(frame.request.rows), frame.request.width) != room:
                self._load_frame()

    def _show_curve(self) -> None:
        if self._state.following or not self._state.place:  # Otherwise the next frame draws it.
            self.navigation.curve.redraw()

    def _load_frame(self) -> None:
        state, context = self._state, self._actions
        if not (place := state.place):
            return
        if (order := state.order_of(place)) is None:
            self._list_rows(place)
            return
        if order and place.row not in order:
            context.go(replace(place, row=order[-1 if place.row == place.size - 1 else 0]))
            return

        def loaded(frame: Frame) -> None:
            if state.place and place.view is state.place.view:
                state.update(frame=frame)

        def failed(error: Exception) -> None:
            problem = CANCELLED if isinstance(error, Cancelled) else explain(error)
            loaded(Frame(request, problem=problem))

        suspect = state.suspects.at(place) if state.suspects else None
        request = Request(
            place,
            self.navigation.rows.aim_at(place, order),
            LAYOUTS[state.layout],
            self._text_width,
            state.options.ascii_only,
            state.highlight,
            state.page,
            "suspect" if suspect and suspect.reasons[0].span == state.highlight else "match",
            state.finder.patterns if state.finder else (),
        )
        context.reader.submit("frame", partial(load_frame, request), loaded, failed)

    def _list_rows(self, place: Place) -> None:
        state, context, listing = self._state, self._actions, self._state.listing

        def listed(rows: Listed) -> None:
            state.listed = rows
            if state.place == place and state.listing == listing:
                at_the_top = rows.rows and not place.row and not state.highlight
                context.go(
                    replace(place, row=rows.rows[0]) if at_the_top else place, state.highlight
                )

        def failed(error: Exception) -> None:
            if state.listing == listing:
                state.update(listing=Listing())
                context.fail(error)

        work = partial(list_rows, place, listing, state.suspects)
        context.reader.submit("frame", work, listed, failed)

    def _show_frame(self) -> None:
        frame, suspects = self._state.frame, self._state.suspects
        self.navigation.show(frame)
        if frame:
            self.window.show(frame, suspects.at(frame.request.place) if suspects else None)
            self._fill_in(frame)
            self.call_after_refresh(self.refit)
        else:
            self.navigation.sum_up(None)

    def _fill_in(self, frame: Frame) -> None:
        """Read the rows that wait for an order, one at a time, and then sum the batch up."""

        def filled(previews: dict[int, RowPreview]) -> None:
            frame.previews |= previews
            self.navigation.rows.repaint()
            self._summary = None  # More of the batch can be read now.
            self._fill_in(frame)

        request, context = frame.request, self._actions
        if frame is not self._state.frame:
            return
        if frame.unread:
            self.navigation.sum_up(None)
            samples = ints(frame.unread[:1])
            work = partial(load_previews, request.place.view, samples, request.ascii_only)
            context.filler.submit("rows", work, filled, context.fail)
        elif not (request.place.batch and frame.layout):
            self.navigation.sum_up(None)
        else:
            self._sum_up(request.place.whole_batch)

    def _sum_up(self, batch: Place) -> None:
        state, drawn = self._state, Event()

        def wanted() -> bool:
            return bool(state.place and state.place.whole_batch == batch)

        def work() -> BatchSummary:
            drawn.wait(_SECONDS_FOR_DRAWING)  # Or the two would take turns at the interpreter.
            return summarise(batch, wanted)

        def summed(summary: BatchSummary) -> None:
            if wanted():
                self._summary = summary
                self.navigation.sum_up(summary)

        def failed(error: Exception) -> None:
            if not isinstance(error, BatchlensError):  # The rows say which cannot be read.
                self._actions.fail(error)

        if self._summary and self._summary.place == batch:
            self.navigation.sum_up(self._summary)
        else:
            self.navigation.sum_up(None)
            self.call_after_refresh(drawn.set)
            self._actions.filler.submit("summary", work, summed, failed)
