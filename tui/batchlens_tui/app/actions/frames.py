"""Loading what the batch view shows: the frame first, then its other rows, then its summary."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from threading import Event
from typing import Protocol

from batchlens.common.arrays import ints
from batchlens.common.progress import cancelled_unless
from batchlens.errors import BatchlensError, Cancelled, explain
from batchlens_tui.app.actions.context import CANCELLED, Context
from batchlens_tui.app.model.batch import Listed, Listing, list_rows
from batchlens_tui.app.model.batch_summary import BatchSummary, summarise
from batchlens_tui.app.model.frame import Frame, Request, RowPreview, load_frame, load_previews
from batchlens_tui.app.model.layouts import LAYOUTS
from batchlens_tui.app.model.view import Place
from batchlens_tui.app.state import BATCH, State

_SECONDS_FOR_DRAWING = 0.1


class Room(Protocol):
    """What the panels have room for."""

    @property
    def text_width(self) -> int: ...

    @property
    def list_height(self) -> int: ...

    def aim_at(self, place: Place, order: Sequence[int]) -> Sequence[int]:
        """Return the rows that the list will show."""

    def after_drawing(self, call: Callable[[], object]) -> None: ...


class FrameLoader:
    def __init__(self, context: Context, room: Room) -> None:
        self._actions, self._state, self._room = context, context.state, room
        self._summary: BatchSummary | None = None
        asked = State.place, State.page, State.layout, State.listing, State.finder
        self._state.follow(self._load_frame, *asked)
        self._state.follow(self._complete, State.frame)

    def refit(self) -> None:
        """Load the frame again if the panels no longer have the sizes that it was made for."""
        state, frame, place = self._state, self._state.frame, self._state.place
        # A cancelled build must not start again unasked.
        if not (frame and place) or state.tab != BATCH or frame.problem == CANCELLED:
            return
        rows = min(self._room.list_height, len(state.order_of(place) or ()))
        if (len(frame.request.rows), frame.request.width) != (rows, self._room.text_width):
            self._load_frame()

    def _load_frame(self) -> None:
        state, context = self._state, self._actions
        place = state.place
        if not place:
            return
        order = state.order_of(place)
        if order is None:
            self._list_rows(place)
            return
        if order and place.row not in order:
            context.go(replace(place, row=order[-1 if place.row == place.size - 1 else 0]))
            return

        def loaded(frame: Frame) -> None:
            if state.place and place.view is state.place.view:
                state.frame = frame

        def failed(error: Exception) -> None:
            problem = CANCELLED if isinstance(error, Cancelled) else explain(error)
            loaded(Frame(request, problem=problem))

        suspect = state.suspects.at(place) if state.suspects else None
        rows = self._room.aim_at(place, order)
        flagged_from = _flagged_from(state, place)
        request = Request(
            place,
            rows,
            LAYOUTS[state.layout],
            self._room.text_width,
            state.options.ascii_only,
            state.highlight,
            state.page,
            "suspect" if suspect and suspect.reasons[0].span == state.highlight else "match",
            state.finder.patterns if state.finder else (),
            flagged_from,
            self._unfetched(place, rows),
            self._kept_previews(place, flagged_from),
        )
        context.reader.submit("frame", partial(load_frame, request), loaded, failed)

    def _kept_previews(self, place: Place, flagged_from: dict[int, int]) -> dict[int, RowPreview]:
        frame = self._state.frame
        if not frame or frame.request.place.whole_batch != place.whole_batch:
            return {}
        if frame.request.flagged_from != flagged_from:
            return {}
        return {sample: each for sample, each in frame.previews.items() if each.packing}

    def _unfetched(self, place: Place, rows: Sequence[int]) -> set[int]:
        """Return the rows that have not been read lately, and so may not be in the cache."""
        frame = self._state.frame
        if self._summary and self._summary.place == place.whole_batch:
            return set()
        if not frame or frame.request.place.whole_batch != place.whole_batch or frame.unread:
            return set(rows)
        return set(rows) - set(frame.request.rows)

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
                state.listing = Listing()
                context.fail(error)

        work = partial(list_rows, place, listing, state.suspects)
        context.reader.submit("frame", work, listed, failed)

    def _complete(self) -> None:
        if self._state.frame:
            self._fill_in(self._state.frame)
            self._room.after_drawing(self.refit)
        else:
            self._state.summary = None

    def _fill_in(self, frame: Frame) -> None:
        """Read the rows that wait for a server or an order, and then sum the batch up."""

        def filled(previews: dict[int, RowPreview]) -> None:
            frame.previews |= previews
            self._state.previews_filled += 1
            self._summary = None  # More of the batch can be read now.
            self._fill_in(frame)

        request, context = frame.request, self._actions
        if frame is not self._state.frame:
            return
        if frame.unread:
            self._state.summary = None
            samples = ints(frame.next_to_read)
            work = partial(load_previews, request, samples)
            context.filler.submit("rows", work, filled, context.fail)
        elif not (request.place.batch and frame.layout):
            self._state.summary = None
        else:
            self._sum_up(request.place.whole_batch)

    def _sum_up(self, batch: Place) -> None:
        state = self._state
        drawn = Event()

        def wanted() -> bool:
            return bool(state.place and state.place.whole_batch == batch)

        def work() -> BatchSummary:
            drawn.wait(_SECONDS_FOR_DRAWING)  # Or the two would take turns at the interpreter.
            with cancelled_unless(wanted):
                return summarise(batch, wanted)

        def summed(summary: BatchSummary) -> None:
            if wanted():
                self._summary = summary
                self._state.summary = summary

        def failed(error: Exception) -> None:
            # The rows say which cannot be read.
            if not isinstance(error, BatchlensError | Cancelled):
                self._actions.fail(error)

        if self._summary and self._summary.place == batch:
            self._state.summary = self._summary
        else:
            self._state.summary = None
            self._room.after_drawing(drawn.set)
            self._actions.filler.submit("summary", work, summed, failed)


def _flagged_from(state: State, batch: Place) -> dict[int, int]:
    starts: dict[int, int] = {}
    if not state.suspects:
        return starts
    for row in state.suspects.rows_in(batch):
        suspect = state.suspects.at(replace(batch, row=row))
        if suspect:
            starts[suspect.sample] = suspect.reasons[0].shown_from
    return starts
