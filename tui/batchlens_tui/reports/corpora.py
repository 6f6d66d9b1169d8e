"""The table of corpora that `verify` prints and the app shows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from batchlens.analysis.summary import Share, over_all_jobs
from batchlens.analysis.verify import Verification
from batchlens.analysis.verify.corpus_checks import CheckedCorpus
from batchlens.common.phrases import brief, percent
from batchlens.config.missing import known, or_missing
from batchlens.errors import BatchlensError
from batchlens.findings.codes import ERROR
from batchlens.findings.finding import Finding
from batchlens.run.run import Run


@dataclass
class CorpusRow:
    prefix: Path
    share: Share | None = None
    checked: CheckedCorpus | None = None
    findings: list[Finding] = field(default_factory=list)

    @property
    def status(self) -> str:
        codes = list(dict.fromkeys(finding.code for finding in self.findings))
        if not codes:
            return "✓ ok" if self.checked else "…"
        more = f" +{len(codes) - 1}" if codes[1:] else ""
        return f"{'✗' if self.has_errors else '⚠'} {codes[0]}{more}"

    @property
    def has_errors(self) -> bool:
        return any(finding.severity == ERROR for finding in self.findings)


class TableColumn(NamedTuple):
    name: str
    figure: Callable[[CorpusRow], float | None]
    shown: Callable[[float], str]
    least_is_worst: bool = False

    def rank(self, row: CorpusRow) -> float:
        """The largest or the worst figure ranks first, and a row with none ranks last."""
        figure = self.figure(row)
        if figure is None:
            return math.inf
        return figure if self.least_is_worst else -figure

    def cell(self, row: CorpusRow) -> str:
        figure = self.figure(row)
        if figure is None:
            return ""
        return self.shown(figure)


def _checked(
    figure: Callable[[CheckedCorpus], float | None],
) -> Callable[[CorpusRow], float | None]:
    return lambda row: figure(row.checked) if row.checked else None


def _median(checked: CheckedCorpus) -> int | None:
    if checked.survey.lengths:
        return checked.survey.percentile(0.5)
    return None


def _epochs(epochs: float) -> str:
    return "<0.01" if 0 < epochs < 0.01 else f"{epochs:.2f}"


COLUMNS = (
    TableColumn("tokens", _checked(lambda checked: checked.survey.tokens), brief),
    TableColumn("documents", _checked(lambda checked: checked.documents), brief),
    TableColumn("weight", lambda row: row.share.weight if row.share else None, percent),
    TableColumn("epochs", lambda row: row.share.epochs if row.share else None, _epochs),
    TableColumn("EOD", _checked(lambda checked: checked.ended_share), percent, least_is_worst=True),
    TableColumn("median", _checked(_median), "{:,}".format),
    TableColumn("cut", _checked(lambda checked: checked.cut_share), percent),
    TableColumn("cross-doc", _checked(lambda checked: checked.cross_document_share), percent),
)


def shares_of(run: Run) -> dict[Path, Share]:
    """Empty where the run cannot be built. `verify` says why."""
    if not run.plan.is_training_run:
        return {}
    return known(or_missing(lambda: over_all_jobs(run), (BatchlensError,))) or {}


def rows_of(
    prefixes: list[Path], shares: dict[Path, Share], report: Verification
) -> list[CorpusRow]:
    rows = {prefix: CorpusRow(prefix, shares.get(prefix)) for prefix in prefixes}
    for checked in report.corpora:
        rows.setdefault(checked.corpus.prefix, CorpusRow(checked.corpus.prefix)).checked = checked
    for finding in sorted(report.findings, key=lambda finding: finding.severity != ERROR):
        if finding.corpus in rows:
            rows[finding.corpus].findings.append(finding)
    return list(rows.values())


def columns_with_figures(rows: list[CorpusRow]) -> list[TableColumn]:
    return [column for column in COLUMNS if any(column.figure(row) is not None for row in rows)]
