"""What the loss says about a run's order, as the header and its report show it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from batchlens.analysis.confirm import (
    CANNOT_TELL,
    DOES_NOT_FIT,
    FITS,
    NOT_TRIED,
    JobCheck,
    OrderCheck,
)
from batchlens_tui.app.model.dialogs import Line, Report
from batchlens_tui.app.model.wiggle_chart import wiggle_chart
from batchlens_tui.reports import confirm as wording

_GROWTH = 1.5  # A log that could not tell is checked again when it is so many times as long.
_STYLES = {FITS: "good strong", DOES_NOT_FIT: "bad strong", CANNOT_TELL: "strong"}


@dataclass(frozen=True)
class Confirmation:
    logged_lines: int
    """When the check began."""
    check: OrderCheck | None = None
    """None until it has ended."""

    @property
    def waits_to_be_asked(self) -> bool:
        check = self.check
        return bool(check and check.result == CANNOT_TELL and check.doubt in NOT_TRIED)

    def is_outgrown(self, logged_lines: int) -> bool:
        if not self.check or self.check.result != CANNOT_TELL or self.waits_to_be_asked:
            return False
        return logged_lines > _GROWTH * self.logged_lines

    def headline(self, iteration: int) -> tuple[str, str] | None:
        """Return a phrase and its look, if the loss says something about this iteration."""
        if not self.check:
            return None
        own = self.check.at(iteration)
        result = own.result if own else self.check.result
        if result == FITS:
            return "✓ the loss confirms the order", "good"
        if DOES_NOT_FIT in (result, self.check.result):
            return "✗ the loss does not follow", "bad"
        return None

    @property
    def warning(self) -> str:
        if self.check and self.check.result == DOES_NOT_FIT:
            return wording.verdict(self.check)
        return ""

    def deciding(self, iteration: int) -> OrderCheck | None:
        """Return the check of this iteration's job, if it could tell."""
        own = self.check.at(iteration) if self.check else None
        if own and own.result != CANNOT_TELL:
            return OrderCheck([own])
        return None


def report_on(check: OrderCheck, iteration: int) -> Report:
    lines = [Line(wording.verdict(check), _STYLES[check.result])]
    lines += (Line(advice, "accent") for advice in wording.advice(check))
    drawn = _to_draw(check, iteration)
    if drawn:
        lines += [Line(), Line(picture=partial(wiggle_chart, drawn.wiggles)), Line()]
    if len(check.checks) > 1:
        lines += _jobs(check, drawn)
    lines += (Line(f"{name}: {result}") for name, result in wording.corpus_rows(check))
    if check.result == FITS:
        lines.append(Line("The assumptions may still be wrong. Press a to list them.", "quiet"))
    return Report("The loss against the batches", lines)


def _to_draw(check: OrderCheck, iteration: int) -> JobCheck | None:
    """Return the job at this iteration if it has the run's result, or else one that has."""
    own = check.at(iteration)
    candidates = [each for each in check.deciding if each.lines]
    if own in candidates:
        return own
    return next(iter(candidates), None)


def _jobs(check: OrderCheck, drawn: JobCheck | None) -> Iterator[Line]:
    for each in check.checks:
        _, iterations, result, correlation, lines, doubt = wording.row(each)
        detail = doubt or f"R = {correlation} over {lines} lines"
        shown = " (drawn)" if each is drawn else ""
        yield Line(f"{wording.jobs(each).capitalize()}, {iterations}: {result}, {detail}{shown}")
