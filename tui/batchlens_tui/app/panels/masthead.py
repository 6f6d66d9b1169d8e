"""The lines above the panels: what is open, and how far to trust it."""

from batchlens.analysis.provenance import MAPS, MATCHES_LOG, RECOMPUTED, Provenance
from batchlens.common.phrases import counted
from batchlens_tui.app.model.layouts import Row
from batchlens_tui.app.model.view import View
from batchlens_tui.app.panels.drawing import Drawn, fitted, wrapped

_BRIEFLY = {MAPS: "trainer's index maps", MATCHES_LOG: "recomputed, matches log"}
_MOST_LINES = 3


class Masthead(Drawn):
    """The run in a line, then whatever contradicts it or needs a remark."""

    _view: View | None = None

    def show(self, view: View | None) -> None:
        if view is not self._view:
            self._view = view
            self.on_resize()

    def on_resize(self) -> None:
        self.styles.height = 1 + len(self._notices())
        self.refresh()

    def row_at(self, y: int) -> Row:
        if y:
            return self._notices()[y - 1 : y]
        if not (view := self._view):
            return [(" batchlens", "strong")]
        facts = "".join(f" · {fact}" for fact in view.head.facts)
        trust, look = _trust(view.provenance, self.size.width - len(facts) - 15)
        facts = fitted(facts, self.size.width - 12 - len(trust))
        return [(" batchlens", "strong"), (f"{facts} ", ""), (f"{trust} ", look)]

    def _notices(self) -> Row:
        if not (view := self._view):
            return []
        notices = [(f"✗ {warning}", "bad") for warning in view.provenance.warnings]
        notices += [(notice, "warn") for notice in view.notices]
        width = max(20, self.size.width - 2)
        lines = [(f" {line}", look) for text, look in notices for line in wrapped(text, width, 2)]
        return lines[:_MOST_LINES]


def _trust(provenance: Provenance, room: int) -> tuple[str, str]:
    """Return a phrase, and its look."""
    if provenance.against_log or provenance.against_corpus or provenance.lacks_corpus:
        return f"✗ {provenance.phrase}", "bad"
    doubts = [
        (len(provenance.assumptions), "assumption"),
        (len(provenance.unrecognised), "unknown flag"),
    ]
    counts = "".join(f" · {counted(*doubt)}" for doubt in doubts if doubt[0])
    phrase = provenance.phrase
    if len(phrase + counts) > room:
        phrase = _BRIEFLY.get(provenance.kind, phrase)
    if provenance.kind == RECOMPUTED or provenance.unrecognised:
        return phrase + counts, "warn"
    return f"✓ {phrase}{counts}", "good"
