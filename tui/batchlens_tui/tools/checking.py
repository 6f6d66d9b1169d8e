"""`v`: verify the run or one corpus, and go to what it finds."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from batchlens.analysis.verify import Report as Verdict
from batchlens.analysis.verify import verify
from batchlens.analysis.verify.findings import ERROR, Finding
from batchlens.run import Run
from batchlens.sources.inputs import Inputs
from batchlens_tui import reports
from batchlens_tui.model.view import Place, View
from batchlens_tui.screens.report import Line, Report

if TYPE_CHECKING:
    from batchlens_tui.screens.browser import Browser

_DESCRIBED = 8


def verify_selected(browser: "Browser") -> None:
    entry, session = browser.datasets.selected, browser.opener.session
    if not session:
        return
    run = entry.run if entry else session.run
    if entry and entry.maps:
        run = Run(Inputs.read(entry.arguments))
    only = [entry.corpus] if entry and entry.corpus else None
    what = f"{entry.label} alone · V verifies everything" if entry and only else "the run"
    browser.work(partial(verify, run, only=only), partial(_show, browser, run, what))


def verify_everything(browser: "Browser") -> None:
    if session := browser.opener.session:
        browser.work(
            partial(verify, session.run), partial(_show, browser, session.run, "everything")
        )


def _show(browser: "Browser", run: Run, what: str, verdict: Verdict) -> None:
    lines = [Line(reports.verdict(verdict), "good" if verdict.ok else "bad"), Line()]
    for finding in verdict.findings:
        look = "bad" if finding.severity == ERROR else "warn"
        lines += [Line(f"{finding.severity}: {finding.code}", look, _way_to(browser, run, finding))]
        lines += [
            Line(f"  {finding.what.rstrip('.')}."),
            Line(f"  {finding.effect} {finding.advice}", "quiet"),
            Line(),
        ]
    for subject in verdict.subjects[:200]:
        lines.append(Line(str(subject.corpus.prefix), "strong"))
        lines += [
            *(
                Line(f"  {text}")
                for text in reports.describe(subject, len(verdict.subjects) <= _DESCRIBED)
            ),
            Line(),
        ]
    lines += [Line(f"Not checked. {omission}", "quiet") for omission in verdict.unchecked]
    browser.app.push_screen(Report(f"Verify {what}", lines))


def _way_to(browser: "Browser", run: Run, finding: Finding) -> Callable[[], None] | None:
    def locate() -> Place:
        if finding.iteration or not finding.corpus:
            return View.open(run).at_iteration(finding.iteration or 1)
        return View.open(run.documents_of(finding.corpus)).at_sample(
            next(iter(finding.documents), 0)
        )

    def arrive(place: Place) -> None:
        browser.go(place)
        browser.focus_batch()

    return partial(browser.work, locate, arrive) if finding.corpus or finding.iteration else None
