"""Findings, as lines of a report or of the header."""

from collections.abc import Callable, Iterable, Iterator

from batchlens.findings.codes import ERROR
from batchlens.findings.finding import Finding
from batchlens_tui.app.model.dialogs import Line
from batchlens_tui.app.model.view import View

WayTo = Callable[[Finding], Callable[[], object] | None]


def lines_of(findings: Iterable[Finding], way_to: WayTo) -> Iterator[Line]:
    for finding in findings:
        style = "bad" if finding.severity == ERROR else "warn"
        yield Line(f"{finding.severity}: {finding.code}", style, way_to(finding))
        yield Line(f"  {finding.what.rstrip('.')}.")
        yield Line(f"  {finding.effect} {finding.advice}", "quiet")
        yield Line()


def notices_of(view: View) -> list[Line]:
    """Return what to know of a view. Only a contradiction gets a cross."""
    trust = view.provenance
    lines = [Line(f"✗ {finding.what}", "bad") for finding in trust.contradictions]
    lines += [Line(f"⚠ {caution}", "warn") for caution in trust.cautions]
    remarks = trust.remarks
    if view.text_problem:
        remarks.append(view.text_problem)
    elif not view.vocabulary:
        remarks.append("Showing ids. For text, press o and name a tokenizer.")
    if view.why_no_iterations is not None:
        why = view.why_no_iterations
        remarks.append(f"Browsing by sample id. {why}. Press o for the settings.")
    return lines + [Line(remark, "warn") for remark in remarks]
