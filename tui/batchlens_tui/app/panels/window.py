"""The Window panel: the text that the model was given."""

from bisect import bisect_right
from collections.abc import Callable

import numpy as np
from textual import events

from batchlens.analysis.triage import Suspect
from batchlens.common.escapes import escape
from batchlens.common.phrases import counted
from batchlens_tui.app.model.frame import PAGE_TOKENS, Frame
from batchlens_tui.app.model.layouts import Layout
from batchlens_tui.app.model.packing import PackingStrip
from batchlens_tui.app.model.rows import Row
from batchlens_tui.app.panels.canvas import Scrolled, fitted, position, retitle, wrapped
from batchlens_tui.app.state import State

_CONTEXT_ROWS = 2
_MOST_REMEMBERED = 256


class WindowPanel(Scrolled):
    """A map of the window, what triage says of it, and then its text."""

    BORDER_TITLE = "Window"

    def __init__(self, state: State, open_document: Callable[[], object]) -> None:
        super().__init__()
        self._state, self._open_document = state, open_document
        self._frame: Frame | None = None
        self._layout: Layout | None = None
        self._message = ""
        self._reasons: list[str] = []
        self._top = 0
        self._eod = -1
        self._left: dict[object, tuple[int, int]] = {}
        """The top token and the selected document of the windows seen lately."""

    @property
    def room(self) -> int:
        return max(1, self.size.height - self._rows_above)

    @property
    def _rows_above(self) -> int:
        return 1 + len(self._reasons)

    def say(self, message: str, heading: str = "Window") -> None:
        """In place of a window."""
        self._frame, self._layout, self._message, self._reasons = None, None, message, []
        retitle(self, heading)
        self.refresh()

    def show(self, frame: Frame, suspect: Suspect | None) -> None:
        layout = frame.layout
        if not layout:
            heading = "Window" if frame.sample is None else f"Sample {frame.sample:,}"
            self.say(frame.problem, heading)
            return
        request = frame.request
        before = self._frame and self._frame.request
        self._frame, self._layout, self._eod = frame, layout, -1
        self._reasons = [_finding(suspect)] if suspect else []
        marked = max(0, request.highlight.start - request.page * PAGE_TOKENS)
        left = self._left.get((request.place, request.highlight, request.page))
        if before and before.place == request.place and before.page != request.page:
            self._top = 0 if request.page > before.page else len(layout.firsts)
        elif left:
            first_token, section = left
            self._top = layout.row_of(first_token) if first_token else 0
            self._state.section = section
        else:
            self._top = layout.row_of(marked) - _CONTEXT_ROWS if marked else 0
            self._state.section = self._section_of(layout.row_of(marked))
        self.move(0)

    def move(self, by: int) -> None:
        if not (self._layout and self._frame):
            return
        layout, request, state = self._layout, self._frame.request, self._state
        top, self._top = self._top, max(0, min(self._top + by, len(layout.firsts) - self.room))
        if by:
            self._eod, direction = -1, 1 if by > 0 else -1
            if top == self._top and self._frame.has_page(request.page + direction):
                state.page = request.page + direction
            state.section += direction * (top == self._top)  # At an end, the selection moves on.
        lowest, highest = (self._section_of(y) for y in (self._top, self._top + self.room - 1))
        state.section = max(lowest, min(state.section, highest))
        self._left = dict([*self._left.items()][-_MOST_REMEMBERED:])
        left = self._top and max(1, layout.firsts[self._top]), state.section
        self._left[request.place, request.highlight, request.page] = left
        slot = request.place.slot(request.place.row)
        remarks = (
            [f"micro-step {slot.micro_step}, rank {slot.rank}, slot {slot.slot}"] if slot else []
        )
        remarks += filter(None, [position(self._top, self.room, len(layout.firsts))])
        assert self._frame.packing
        retitle(self, _heading(layout, self._frame.packing), " · ".join(remarks))
        self.repaint()

    def go_to_section(self, direction: int) -> None:
        layout = self._layout
        if layout:
            section = max(0, min(self._state.section + direction, len(layout.rules) - 1))
            self._state.section, rule = section, list(layout.rules)[section]
            if not self._top <= rule < self._top + self.room - _CONTEXT_ROWS:
                self._top = rule
            self.move(0)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if self._layout and offset and offset.y >= self._rows_above:
            y = self._top + offset.y - self._rows_above
            self._state.section = self._section_of(y)
            self.move(0)
            if y in self._layout.rules:
                self._open_document()

    def _section_of(self, y: int) -> int:
        return max(0, bisect_right(list(self._layout.rules if self._layout else ()), y) - 1)

    def go_to_eod(self, direction: int) -> str:
        """Return what to tell the user."""
        layout = self._layout
        if not layout:
            return ""
        eods = np.flatnonzero(layout.shown.eods).tolist()
        here = self._eod if self._eod >= 0 else layout.firsts[self._top] - (direction > 0)
        ahead = [place for place in eods[::direction] if (place - here) * direction > 0]
        if not ahead:
            if eods:
                return "No further EOD in this window"
            return "No EOD in this window"
        self.move(layout.row_of(ahead[0]) - _CONTEXT_ROWS - self._top)
        self._eod = ahead[0]
        return f"EOD {eods.index(ahead[0]) + 1} of {len(eods)}, at token {ahead[0]:,}"

    def row_at(self, y: int) -> Row:
        if not self._layout:
            lines = wrapped(self._message, max(10, self.size.width - 2))
            if 0 < y <= len(lines):
                return [(f" {lines[y - 1]}", "warn")]
            return []
        if not y:
            return self._map(self._layout)
        if y < self._rows_above:
            return [(fitted(escape(self._reasons[y - 1]), self.size.width), "warn")]
        y += self._top - self._rows_above
        if y < len(self._layout.firsts):
            return self._layout.row(y, self._state.section)
        return []

    def _map(self, layout: Layout) -> Row:
        assert self._frame and self._frame.packing
        start = self._frame.request.page * PAGE_TOKENS
        stop = next(iter(layout.firsts[self._top + self.room :]), len(layout.shown.pieces))
        in_view = range(start + layout.firsts[self._top], start + stop)
        style = layout.shown.view.legend.style(layout.shown.window.documents[0].corpus.prefix)
        return self._frame.packing.strip(self.size.width, style, in_view)


def _finding(suspect: Suspect) -> str:
    """Several signals usually see the same junk, so the others are only named."""
    strongest, *others = suspect.reasons
    if not others:
        return f"⚠ {strongest.message}"
    codes = dict.fromkeys(reason.code for reason in others)
    return f"⚠ {strongest.message} · also {', '.join(codes)}"


def _heading(layout: Layout, packing: PackingStrip) -> str:
    shown, length = layout.shown, packing.length
    view = shown.view
    facts = [f"{view.noun.capitalize()} {shown.window.sample:,}", f"{length} tokens"]
    wanted = view.window_length
    if wanted and length != wanted:
        facts[-1] += f" ✗ not {view.head.window_phrase(wanted)}"
    elif wanted:
        facts[-1] += " ⚠ odd length" if view.has_odd_windows else " ✓"
    if view.eod_id is None:
        facts.append("EOD unknown")
    else:
        facts.append(f"{shown.eods.sum()} EOD{' (id inferred)' if view.eod_inferred else ''}")
        if len(packing.unended):
            facts[-1] += f" ✗ {len(packing.unended):,} missing"
    masked = int(shown.without_loss.sum())
    if shown.window.masked:
        facts.append("no loss: masked by the instance filter")
    elif masked:
        facts.append(f"{counted(masked, 'target')} without loss")
    if shown.attention_cuts and layout.name != "text":
        facts.append(f"║ {counted(len(shown.attention_cuts), 'attention cut')}")
    return " · ".join([*facts, layout.name if view.vocabulary or layout.name != "text" else "ids"])
