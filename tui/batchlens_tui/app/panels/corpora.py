"""The Corpora view: a row for each corpus, and below it the selected one in detail."""

from functools import partial

from textual.app import ComposeResult
from textual.containers import Vertical

from batchlens.analysis.verify.corpus_checks import CheckedCorpus
from batchlens.common.escapes import escape
from batchlens.common.phrases import brief, counted
from batchlens_tui.app.actions import verify
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.corpora import Corpora
from batchlens_tui.app.model.dialogs import Line
from batchlens_tui.app.model.findings import lines_of
from batchlens_tui.app.model.length_chart import length_chart
from batchlens_tui.app.model.rows import Row
from batchlens_tui.app.panels.canvas import Chooser, fitted, position, retitle
from batchlens_tui.app.panels.lines import LinesPanel
from batchlens_tui.app.state import CORPORA, State
from batchlens_tui.reports.corpora import CorpusRow, TableColumn, columns_with_figures
from batchlens_tui.reports.verify import describe, verdict

_DROPPED_FIRST = ("median", "cut", "documents", "cross-doc", "tokens")
_STATUS, _LEAST_FOR_NAME = 16, 24
_LEAST_FOR_REASON = 30
_LOWEST_BARS, _TALLEST_BARS = 3, 10
_BESIDE_BARS = 11  # Rows that the histogram's labels and the description take.


class CorporaTable(Chooser):
    BORDER_TITLE = "Corpora"
    heading_rows, opens_on_first_click = 1, False

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._actions, self._state = context, context.state
        self.rows: list[CorpusRow] = []
        self._columns: list[TableColumn] = []
        self._name_width = 0
        self._sorting = ""

    @property
    def count(self) -> int:
        return len(self.rows)

    def on_resize(self) -> None:
        state = self._state
        if not (state.corpora and state.workspace):
            return
        legend, width = state.workspace.legend, self.size.width
        self.rows = state.corpora.sorted_by(state.corpora_sorting, legend)
        self.styles.height = self.count + 3
        self._columns = columns_with_figures(self.rows)
        longest = max([6, *(len(legend.name(row.prefix)) for row in self.rows)])
        for name in _DROPPED_FIRST:
            if width - self._beside_names < min(longest, _LEAST_FOR_NAME):
                self._columns = [column for column in self._columns if column.name != name]
        self._name_width = max(6, min(longest, width - self._beside_names))
        prefixes = [row.prefix for row in self.rows]
        row = prefixes.index(state.corpus) if state.corpus in prefixes else self.cursor
        if self._sorting != state.corpora_sorting:  # One sorts to see what comes first.
            self._sorting, row = state.corpora_sorting, 0
        self.move(row - self.cursor)

    @property
    def _beside_names(self) -> int:
        return 4 + _STATUS + sum(map(self._width_of, self._columns))

    def _width_of(self, column: TableColumn) -> int:
        return max(6, len(column.name)) + (3 if self.size.width > 100 else 1)

    def move(self, by: int) -> None:
        super().move(by)
        corpora = self._state.corpora
        if corpora:
            sorting = self._state.corpora_sorting
            remarks = [sorting and f"by {sorting}", position(self.top, self.room, self.count)]
            retitle(self, _heading(corpora), " · ".join(filter(None, remarks)))
        self._state.corpus = self.rows[self.cursor].prefix if self.rows else None

    def row_at(self, y: int) -> Row:
        if y:
            return super().row_at(y)
        cells = {"corpus": "  corpus".ljust(self._name_width + 2)}
        cells |= {c.name: c.name.rjust(self._width_of(c)) for c in self._columns}
        cells["status"] = "  status"
        sorting = self._state.corpora_sorting
        return [(cell, "accent strong" if n == sorting else "quiet") for n, cell in cells.items()]

    def item(self, index: int) -> Row:
        assert self._state.workspace
        row, legend = self.rows[index], self._state.workspace.legend
        mark = "● " if row.prefix in self._state.marked else "■ "
        name = fitted(legend.name_within(row.prefix, self._name_width), self._name_width)
        figures = "".join(c.cell(row).rjust(self._width_of(c)) for c in self._columns)
        style = "good" if row.checked else "quiet"
        if row.findings:
            style = "bad" if row.has_errors else "warn"
        room = self.size.width - self._name_width - len(figures) - 4
        status: Row = [(fitted(row.status, room), style)]
        if row.findings and room >= _STATUS + _LEAST_FOR_REASON:
            code = f"{row.status:<{_STATUS}} "
            reason = escape(row.findings[0].sentence)
            status = [(code, style), (fitted(reason, room - len(code)), "quiet")]
        return [(mark, legend.style(row.prefix)), (f"{name}{figures}  ", ""), *status]

    def action_choose(self) -> None:
        verify.browse(self._actions)


class CorporaView(Vertical):
    def __init__(self, context: Context) -> None:
        super().__init__()
        self._actions, self._state = context, context.state
        self.table = CorporaTable(context)
        self.details = LinesPanel([])
        self._state.follow(
            self._show, State.tab, State.corpora, State.corpora_sorting, State.marked
        )
        self._state.follow(self._show_details, State.corpus)

    def compose(self) -> ComposeResult:
        yield from (self.table, self.details)

    def _show(self) -> None:
        if self._state.tab == CORPORA:
            self.table.on_resize()

    def _show_details(self) -> None:
        corpora, workspace = self._state.corpora, self._state.workspace
        if not (corpora and workspace):
            return
        way_to = partial(verify.way_to, self._actions, corpora.run)
        row = self.table.rows[self.table.cursor] if self.table.rows else None
        lines = [Line(corpora.problem, "warn"), Line()] if corpora.problem else []
        lines += lines_of(row.findings if row else (), way_to)
        prefixes = {each.prefix for each in corpora.rows}
        of_the_run = [f for f in corpora.report.findings if f.corpus not in prefixes]
        if row and of_the_run:
            lines.append(Line("Of the whole run, and not of this corpus:", "strong"))
        lines += lines_of(of_the_run, way_to)
        if row and row.checked:
            if row.checked.survey.uniform_length is None and row.checked.survey.lengths:
                style = workspace.legend.style(row.prefix)
                lines += [Line(picture=partial(self._histogram, row.checked, style)), Line()]
            lines += map(Line, describe(row.checked, with_histogram=False))
        lines += [
            Line(f"Not checked. {omission}", "quiet") for omission in corpora.report.unchecked
        ]
        self.details.show(str(row.prefix) if row else "Findings", lines)

    def _histogram(self, checked: CheckedCorpus, style: str, width: int) -> list[Row]:
        height = max(_LOWEST_BARS, min(_TALLEST_BARS, self.details.size.height - _BESIDE_BARS))
        return length_chart(checked, style, width, height)


def _heading(corpora: Corpora) -> str:
    count = len(corpora.rows)
    checked = [row.checked for row in corpora.rows if row.checked]
    if not count:
        return "No corpora"
    if not corpora.finished:
        return f"Corpora · {len(checked):,} of {count:,} checked{'' if corpora.problem else '…'}"
    tokens = brief(sum(each.survey.tokens for each in checked))
    corpora_phrase = counted(count, "corpus", "corpora")
    return f"{corpora_phrase} · {tokens} tokens · {verdict(corpora.report).rstrip('.')}"
