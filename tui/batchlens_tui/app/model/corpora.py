"""The check of a run's corpora, as far as it has come."""

from dataclasses import dataclass

from batchlens.analysis.verify import Verification
from batchlens.run.run import Run
from batchlens_tui.app.model.legend import Legend
from batchlens_tui.reports.corpora import COLUMNS, CorpusRow, columns_with_figures


@dataclass(frozen=True)
class Corpora:
    run: Run
    rows: list[CorpusRow]
    report: Verification
    finished: bool = False
    problem: str = ""
    """Why it stopped early."""

    @property
    def sortings(self) -> list[str]:
        return [
            "",
            "status",
            *(column.name for column in columns_with_figures(self.rows)),
            "corpus",
        ]

    def sorted_by(self, name: str, legend: Legend) -> list[CorpusRow]:
        """The largest or the worst come first. With no name, they stand as the run lists them."""
        if name == "corpus":
            return sorted(self.rows, key=lambda row: legend.name(row.prefix))
        if name == "status":
            return sorted(self.rows, key=lambda row: (not row.has_errors, -len(row.findings)))
        for column in COLUMNS:
            if column.name == name:
                return sorted(self.rows, key=column.rank)
        return self.rows
