"""The Window panel: the text that the model was given."""

from collections.abc import Callable

import numpy as np

from batchlens.analysis.triage import Suspect
from batchlens.common.escaping import escape
from batchlens.common.phrases import counted
from batchlens.config.settings import SEQ_LENGTH
from batchlens_tui.app.model.frame import Frame
from batchlens_tui.app.model.layouts import Layout, Row
from batchlens_tui.app.panels.drawing import Scrolled, retitle, wrapped

_CONTEXT_ROWS = 2


class WindowPanel(Scrolled):
    BORDER_TITLE = "Window"

    def __init__(self, turn_page: Callable[[int], object]) -> None:
        super().__init__()
        self._turn_page = turn_page
        self._frame: Frame | None = None
        self._layout: Layout | None = None
        self._message = ""
        self._reasons: list[str] = []
        self._top = 0
        self._eod = -1

    @property
    def room(self) -> int:
        return max(1, self.size.height - len(self._reasons))

    def say(self, message: str, heading: str = "Window") -> None:
        """In place of a window."""
        self._frame, self._layout, self._message, self._reasons = None, None, message, []
        retitle(self, heading)
        self.refresh()

    def show(self, frame: Frame, suspect: Suspect | None) -> None:
        if not (layout := frame.layout):
            heading = "Window" if frame.sample is None else f"Sample {frame.sample:,}"
            self.say(frame.problem, heading)
            return
        request, before = frame.request, self._layout
        earlier = self._frame and (self._frame.request.place, self._frame.request.highlight)
        same_place = self._frame and self._frame.request.place == request.place
        turned = request.page - self._frame.request.page if self._frame and same_place else 0
        self._frame, self._layout = frame, layout
        reasons = suspect.reasons[: max(1, self.size.height // 6)] if suspect else []
        self._reasons = [f"⚠ {reason.message}" for reason in reasons]
        if turned:
            self._eod, self._top = -1, 0 if turned > 0 else len(layout.firsts)
        elif before and earlier == (request.place, request.highlight):  # Only laid out anew.
            self._top = self._top and layout.row_of(before.firsts[self._top])
        elif request.highlight:
            highlighted = layout.row_of(max(0, request.highlight.start))
            self._eod, self._top = -1, highlighted - _CONTEXT_ROWS
        else:
            self._eod, self._top = -1, 0
        self.move(0)

    def move(self, by: int) -> None:
        if not (self._layout and self._frame):
            return
        rows, place = len(self._layout.firsts), self._frame.request.place
        top, self._top = self._top, max(0, min(self._top + by, rows - self.room))
        if by and top == self._top:
            self._turn_page(1 if by > 0 else -1)
        self._eod = -1 if by else self._eod
        remarks = []
        if slot := place.slot(place.row):
            remarks.append(f"micro-step {slot.micro_step}, rank {slot.rank}, slot {slot.slot}")
        if rows > self.room:
            remarks.append(f"{min(1, (self._top + self.room) / rows):.0%}")
        retitle(self, _heading(self._layout, self._frame.length), " · ".join(remarks))
        self.repaint()

    def go_to_eod(self, direction: int) -> str:
        """Returns what to tell the user."""
        if not (layout := self._layout):
            return ""
        eods = np.flatnonzero(layout.shown.eods).tolist()
        here = self._eod if self._eod >= 0 else layout.firsts[self._top] - (direction > 0)
        ahead = [place for place in eods[::direction] if (place - here) * direction > 0]
        if not ahead:
            return "No further EOD in this window" if eods else "No EOD in this window"
        self.move(layout.row_of(ahead[0]) - _CONTEXT_ROWS - self._top)
        self._eod = ahead[0]
        return f"EOD {eods.index(ahead[0]) + 1} of {len(eods)}, at token {ahead[0]:,}"

    def row_at(self, y: int) -> Row:
        if not self._layout:
            lines = wrapped(self._message, max(10, self.size.width - 2))
            return [(f" {lines[y - 1]}", "warn")] if 0 < y <= len(lines) else []
        if y < len(self._reasons):
            return [(escape(self._reasons[y]), "warn")]
        y += self._top - len(self._reasons)
        return self._layout.row(y) if y < len(self._layout.firsts) else []


def _heading(layout: Layout, length: int) -> str:
    shown = layout.shown
    view = shown.view
    facts = [f"{view.noun.capitalize()} {shown.window.sample:,}", f"{length} tokens"]
    if wanted := (view.run.config.known(SEQ_LENGTH) or view.head.seq_length):
        facts[-1] += " ✓" if length == wanted + 1 else f" ✗ not {wanted}+1"
    if view.eod_id is None:
        facts.append("EOD unknown")
    else:
        facts.append(f"{shown.eods.sum()} EOD{' (id inferred)' if view.eod_inferred else ''}")
    if masked := int(shown.without_loss.sum()):
        facts.append(f"{counted(masked, 'target')} without loss")
    return " · ".join([*facts, layout.name if view.vocabulary or layout.name != "text" else "ids"])
