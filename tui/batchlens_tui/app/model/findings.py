"""What `verify` found, as lines of a report."""

from collections.abc import Callable, Iterable, Iterator

from batchlens.analysis.findings import ERROR, Finding
from batchlens.analysis.provenance import Provenance
from batchlens_tui.app.model.dialogs import Line

WayTo = Callable[[Finding], Callable[[], object] | None]


def lines_of(findings: Iterable[Finding], way_to: WayTo) -> Iterator[Line]:
    for finding in findings:
        style = "bad" if finding.severity == ERROR else "warn"
        yield Line(f"{finding.severity}: {finding.code}", style, way_to(finding))
        yield Line(f"  {finding.what.rstrip('.')}.")
        yield Line(f"  {finding.effect} {finding.advice}", "quiet")
        yield Line()


def marked_warnings(trust: Provenance) -> list[tuple[str, str]]:
    """Return each warning with its look. Only a contradiction gets a cross."""
    return [
        (f"✗ {warning}", "bad") if warning in trust.contradictions else (f"⚠ {warning}", "warn")
        for warning in trust.warnings
    ]
