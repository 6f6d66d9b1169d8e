"""The lines above the panels: what is open, the views, and how far to trust it."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from textual import events

from batchlens.analysis.provenance import MAPS, MATCHES_LOG, RECOMPUTED, Provenance
from batchlens.common.escapes import escape
from batchlens.common.phrases import counted
from batchlens_tui.app.model.findings import notices_of
from batchlens_tui.app.model.pair import SharedBatch
from batchlens_tui.app.model.rows import Row, cut, dotted, width_of
from batchlens_tui.app.model.run_names import run_name
from batchlens_tui.app.model.view import View
from batchlens_tui.app.panels.canvas import Drawn
from batchlens_tui.app.state import BATCH, CORPORA, HEADER, TIMELINE, State
from batchlens_tui.reports.compare import changes
from batchlens_tui.reports.jobs import rollback_remark
from batchlens_tui.reports.triage import failure_phrase

_AGREE = "the settings agree"
_BRIEFLY = {MAPS: "trainer's index maps"}
_FOR_DOUBTS = 32  # Cells that the run's facts give up, so that assumptions are counted too.
_TABS = (BATCH, TIMELINE, CORPORA)
_MOST_LINES = 3
_LEAST_FOR_NAME = 24


class Masthead(Drawn):
    """The run in a line, then whatever contradicts it or needs a remark."""

    can_focus = True
    FOCUS_ON_CLICK = False

    def __init__(
        self, state: State, open_tab: Callable[[str], object], open_check: Callable[[], object]
    ) -> None:
        super().__init__()
        self._state, self._open_tab = state, open_tab
        self._open_check = open_check
        self._trust_from = sys.maxsize
        self._rows: list[Row] = []
        self._tab_columns: dict[str, range] = {}
        state.follow(
            self.on_resize,
            State.frame,
            State.workspace,
            State.tab,
            State.following,
            State.pairing,
            State.shared,
            State.panel,
            State.confirmations,
        )

    def on_resize(self) -> None:
        self._rows = [self._headline(), *self._other_run(), *([line] for line in self._notices())]
        if self.size.height != len(self._rows):
            self.styles.height = len(self._rows)
        self.repaint()

    def on_click(self, event: events.Click) -> None:
        for tab, columns in self._tab_columns.items():
            if not event.y and event.x in columns:
                self._open_tab(tab)
        if not event.y and event.x >= self._trust_from:
            self._open_check()

    def row_at(self, y: int) -> Row:
        return self._rows[y] if y < len(self._rows) else []

    def _headline(self) -> Row:
        state, width = self._state, self.size.width
        view = state.frame.request.place.view if state.frame else None
        status: Row = [(f"● live{self._age()}  ", "good strong")] if state.following else []
        name = self._run_name()
        least = min(len(name), _LEAST_FOR_NAME)
        for with_names in (True, False):
            tabs = [self._tab(tab, with_names or tab == state.tab) for tab in _TABS]
            room = width - width_of(tabs) - width_of(status) - least - 4
            trust = [self._trust(view, room - 32)] if view else []
            if width_of(trust) <= room:
                break
        room += least - width_of(trust)
        name = cut(name, max(4, min(room, 40)))
        facts = ([(fact, "")] for fact in (view.head.facts if view else ()))
        left = dotted([[(name, "strong")], *facts], room)
        # The views stand in the middle, or as near to it as the facts allow.
        start = max(width_of(left) + 2, min(room + 2, (width - width_of(tabs)) // 2))
        row = [(" ", ""), *left, (" " * (start - width_of(left) - 1), "")]
        for tab, piece in zip(_TABS, tabs, strict=True):
            self._tab_columns[tab] = range(width_of(row), width_of(row) + len(piece[0]))
            row.append(piece)
        gap = max(1, width - width_of([*row, *status, *trust]) - 1)
        self._trust_from = width_of([*row, *status]) + gap if trust else sys.maxsize
        return [*row, (" " * gap, ""), *status, *trust]

    def _trust(self, view: View, room: int) -> tuple[str, str]:
        state, by_loss = self._state, None
        if state.confirmation and view.of_training:
            by_loss = state.confirmation.headline(state.cursor or 0)
        phrase, style = _trust(view.provenance, by_loss, room)
        has_focus = state.panel == HEADER and state.tab == BATCH
        return phrase, "tab" if has_focus else style

    def _run_name(self) -> str:
        if self._state.pairing:
            return self._state.pairing.names[0]
        return run_name(self._state.arguments)

    def _other_run(self) -> list[Row]:
        """Return a line on the second run: what it read here, and how it was set up."""
        state, pairing = self._state, self._state.pairing
        if not (pairing and state.workspace):
            return []
        phrases: list[Row] = [[(" against ", "quiet"), (pairing.names[1], "other strong")]]
        shared = state.shared
        if (
            state.tab == BATCH
            and shared
            and state.place
            and shared.batch == state.place.whole_batch
        ):
            phrases.append([_likeness(shared)])
        said = changes(pairing.differences, state.workspace.legend.names)
        phrases += [[(escape(change), "")] for change in said or ["the same settings"]]
        more = (" … (C: more)", "quiet")
        row = dotted(phrases, sys.maxsize)
        if width_of(row) > self.size.width:
            row = [*dotted(phrases, self.size.width - len(more[0])), more]
        return [row]

    def _tab(self, tab: str, with_name: bool) -> tuple[str, str]:
        name = f"{tab.capitalize()} " if with_name else ""
        return f" {_TABS.index(tab) + 1} {name}", "tab" if tab == self._state.tab else "quiet"

    def _age(self) -> str:
        """Of the log's last line."""
        log = self._state.workspace.run.log if self._state.workspace else None
        with suppress(OSError):  # It is being rotated.
            seconds = max(0, time.time() - os.path.getmtime(log.last_job.path)) if log else 0
            for unit, length in ("d", 86_400), ("h", 3600), ("min", 60):
                if seconds >= length:
                    return f" {seconds // length:.0f} {unit}"
            return f" {seconds:.0f} s"
        return ""

    def _notices(self) -> Row:
        """Return a line for each. One that is cut names the key that tells the rest."""
        state, notices = self._state, []
        log = state.workspace.run.log if state.workspace else None
        failure = log.final_failure if log else None
        if failure and failure.iteration:
            where = f"{failure_phrase(failure)} at iteration {failure.iteration:,}"
            notices.append(
                (f"✗ The log ends in {where}. Press ! to see what was read.", "bad", "!")
            )
        if state.confirmation and state.confirmation.warning:
            notices.append((f"✗ {state.confirmation.warning} A shows why.", "bad", "A"))
        if log and log.chosen:
            notices.append((f"{rollback_remark(log, log.chosen)}. J lists the jobs.", "warn", "J"))
        if state.frame and state.tab != CORPORA:
            view = state.frame.request.place.view
            notices += [(line.text, line.style, "a") for line in notices_of(view)]
        width = max(20, self.size.width - 2)
        lines = []
        for text, style, key in dict.fromkeys(notices):
            line = escape(text)
            if len(line) > width:
                more = f" ({key}: more)"
                line = cut(line, width - len(more)) + more
            lines.append((f" {line}", style))
        return lines[:_MOST_LINES]


def _likeness(shared: SharedBatch) -> tuple[str, str]:
    if shared.windows is None:
        return "it read no batch then", "quiet"
    if shared.windows < shared.batch.size:
        return f"≠ it read {shared.windows:,} of these {shared.batch.size:,} windows", "warn"
    if shared.their_size > shared.windows:
        return f"= it read these windows among {shared.their_size:,}", "good"
    return "= it read the same windows", "good"


def _trust(provenance: Provenance, by_loss: tuple[str, str] | None, room: int) -> tuple[str, str]:
    """Return a phrase, and its look."""
    if provenance.contradictions or provenance.lacks_corpus:
        return f"✗ {provenance.phrase}", "bad"
    doubts = [
        (len(provenance.assumptions), "assumption"),
        (len(provenance.unrecognised), "unknown flag"),
    ]
    counts = "".join(f" · {counted(*doubt)}" for doubt in doubts if doubt[0])
    if by_loss:
        phrase, style = by_loss
        return phrase + (counts if len(phrase + counts) <= room + _FOR_DOUBTS else ""), style
    phrase = _AGREE if provenance.kind == MATCHES_LOG else provenance.phrase
    if len(phrase + counts) > room:
        phrase = _BRIEFLY.get(provenance.kind, phrase)
    if provenance.kind == RECOMPUTED or provenance.unrecognised:
        return phrase + counts, "warn"
    return f"✓ {phrase}{counts}", "good"
