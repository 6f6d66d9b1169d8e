"""The Timeline view: the tracks, each with its share of the height."""

from textual import events

from batchlens.common.phrases import counted
from batchlens_tui.app.actions import timeline
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.rows import Row
from batchlens_tui.app.model.tracks import GUTTER, Tracks
from batchlens_tui.app.model.workspace import Workspace
from batchlens_tui.app.panels.canvas import Scrolled, retitle
from batchlens_tui.app.state import TIMELINE, State

_ROOMY = 28  # From this height on, the tracks stand apart.


class TimelinePanel(Scrolled):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self._actions, self._state = context, context.state
        self._rows: list[Row] = []
        self._state.follow(
            self.on_resize,
            State.tab,
            State.workspace,
            State.cursor,
            State.zoom,
            State.anchor,
            State.repeats,
            State.suspects,
            State.finder,
        )

    def on_resize(self) -> None:
        state, workspace = self._state, self._state.workspace
        if state.tab != TIMELINE or not self.size.width:
            return
        state.columns = max(1, self.size.width - GUTTER)
        if not (workspace and (span := state.shown)):
            retitle(self, "Timeline")
            self._rows = [[], [(f" {_why_empty(workspace)}", "warn")]]
        else:
            marked, timeline = state.marked_range, workspace.timeline
            tracks = Tracks(timeline, span, self.size.width, state.cursor, state.events, marked)
            self._rows = self._stacked(tracks, workspace)
            total = f" of {timeline.whole[1]:,}" if timeline.whole else ""
            retitle(self, f"Timeline · iterations {span[0]:,}–{span[1]:,}{total}", _remark(tracks))
        self.repaint()

    def _stacked(self, tracks: Tracks, workspace: Workspace) -> list[Row]:
        height, timeline = self.size.height, workspace.timeline
        gap = [[("│".rjust(GUTTER), "quiet")]] if height >= _ROOMY else []
        below: list[Row] = []
        if timeline.gradient:
            rows = height // 7 if gap else 1
            below += gap and [[("grad │".rjust(GUTTER), "quiet")]]
            below += tracks.curve("grad", timeline.gradient, "good", [[] for _ in range(rows)])
        if timeline.schedule.ranges:
            below += [*gap, tracks.batch_sizes()]
        if any(len(weights) > 1 for weights in timeline.mixtures.values()):
            rows = max(1, min(4, height // 14)) if timeline.loss else min(12, height // 3)
            below += [
                *gap,
                *tracks.mixture(rows, workspace.legend),
                tracks.weights(workspace.legend),
            ]
        below += [*gap, tracks.event_marks(), tracks.bracket(), tracks.ruler(), tracks.key()]
        if timeline.loss:
            return [tracks.figures(), *tracks.loss(max(1, height - len(below) - 1)), *below]
        why = " " * GUTTER + _why_no_loss(workspace)
        return [tracks.figures(), [], [(why, "quiet")], [], *below]

    def row_at(self, y: int) -> Row:
        return self._rows[y] if y < len(self._rows) else []

    def move(self, by: int) -> None:
        timeline.point_at(self._actions, (self._state.cursor or 0) + by)

    def action_page(self, direction: int) -> None:
        timeline.move(self._actions, direction * self._state.columns // 4)

    def action_end(self, direction: int) -> None:
        if self._state.workspace and (ends := self._state.workspace.timeline.shown(None, None)):
            timeline.point_at(self._actions, ends[direction > 0])

    def on_mouse_down(self, event: events.MouseEvent) -> None:
        offset = event.get_content_offset(self)
        if offset and offset.x >= GUTTER:
            timeline.point_at_column(self._actions, offset.x - GUTTER)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button:
            self.on_mouse_down(event)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.prevent_default()
        timeline.zoom(self._actions, 1.5)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.prevent_default()
        timeline.zoom(self._actions, 1 / 1.5)


def _remark(tracks: Tracks) -> str:
    marked = tracks.marked
    if marked:
        return f"marked {marked[0]:,}–{marked[1]:,} · z triage · i stats"
    spikes = tracks.timeline.spikes
    return counted(len(spikes), "spike") if spikes else ""


def _why_empty(workspace: Workspace | None) -> str:
    if not workspace or workspace.unfinished:
        return "Reading…"
    return "A timeline needs a training log, or the run's settings: press o."


def _why_no_loss(workspace: Workspace) -> str:
    if workspace.unfinished:
        return "The log is still being read."
    return "A training log or TensorBoard event files would add the loss."
