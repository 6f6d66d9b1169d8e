"""The Timeline view: the tracks, each with its share of the height."""

from dataclasses import replace

from textual import events

from batchlens.common.phrases import brief, counted
from batchlens_tui.app.actions import timeline
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.pair import losses_beside
from batchlens_tui.app.model.rows import Row, cut
from batchlens_tui.app.model.timeline import Extent
from batchlens_tui.app.model.track_stack import stacked
from batchlens_tui.app.model.tracks import GUTTER, Tracks
from batchlens_tui.app.model.workspace import Workspace
from batchlens_tui.app.panels.canvas import Scrolled, retitle
from batchlens_tui.app.state import TIMELINE, State

_LONGEST_NAME = 24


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
            State.marks,
            State.finder,
            State.reads,
            State.by_tokens,
            State.pairing,
        )

    def on_resize(self) -> None:
        state, workspace = self._state, self._state.workspace
        if state.tab != TIMELINE or not self.size.width:
            return
        state.columns = max(1, self.size.width - GUTTER)
        span = state.shown
        if not (workspace and span):
            retitle(self, "Timeline")
            self._rows = [[], [(f" {_why_empty(workspace)}", "warn")]]
        else:
            tracks = self._tracks(workspace, span)
            self._rows = stacked(
                tracks, workspace.legend, self.size.height, _why_no_loss(workspace)
            )
            retitle(self, _heading(tracks), _remark(tracks))
        self.repaint()

    def _tracks(self, workspace: Workspace, span: Extent) -> Tracks:
        state = self._state
        tracks = Tracks(
            workspace.timeline,
            span,
            self.size.width,
            state.cursor,
            state.events,
            state.marked_range,
            state.by_tokens,
            state.reads,
        )
        other = state.other
        if not (other and state.pairing and other.timeline.loss):
            return tracks
        if other.run.inputs.arguments.sources == workspace.run.inputs.arguments.sources:
            return tracks  # Only flags differ, and the loss is that of the same log.
        loss, difference = losses_beside(workspace.timeline, other.timeline, state.by_tokens)
        name = cut(state.pairing.names[1], _LONGEST_NAME)
        return replace(tracks, other_loss=loss, difference=difference, other_name=name)

    def row_at(self, y: int) -> Row:
        return self._rows[y] if y < len(self._rows) else []

    def move(self, by: int) -> None:
        timeline.point_at(self._actions, (self._state.cursor or 0) + by)

    def action_page(self, direction: int) -> None:
        timeline.move(self._actions, direction * self._state.columns // 4)

    def action_end(self, direction: int) -> None:
        workspace = self._state.workspace
        ends = workspace.timeline.shown(None, None) if workspace else None
        if ends:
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


def _heading(tracks: Tracks) -> str:
    first, last = tracks.span
    timeline = tracks.timeline
    if tracks.by_tokens and timeline.tokens:
        ends = [brief(timeline.tokens.tokens_after(at)) for at in (first - 1, last)]
        return f"Timeline · tokens {ends[0]}–{ends[1]} · at iteration {tracks.cursor or first:,}"
    total = f" of {timeline.whole[1]:,}" if timeline.whole else ""
    return f"Timeline · iterations {first:,}–{last:,}{total}"


def _remark(tracks: Tracks) -> str:
    marked = tracks.marked
    if marked:
        return f"marked {marked[0]:,}–{marked[1]:,} · z triage · i stats"
    spikes = tracks.timeline.spikes
    remarks = [counted(len(spikes), "spike")] if spikes else []
    elsewhere = len(tracks.timeline.every_spike) - len(spikes)
    if elsewhere:
        remarks.append(f"{counted(elsewhere, 'spike')} of other jobs")
    if tracks.timeline.other_jobs and not tracks.other_loss:
        remarks.append("dim: other jobs, J lists them")
    return " · ".join(remarks)


def _why_empty(workspace: Workspace | None) -> str:
    if not workspace or workspace.unfinished:
        return "Reading…"
    return "A timeline needs a training log, or the run's settings: press o."


def _why_no_loss(workspace: Workspace) -> str:
    if workspace.unfinished:
        return "The log is still being read."
    return "A training log or TensorBoard event files would add the loss."
