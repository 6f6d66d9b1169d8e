"""Verifying the run or one corpus, and going to what that finds."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import monotonic

from batchlens.analysis.verify import Verification, verify
from batchlens.errors import Cancelled, explain
from batchlens.findings.finding import Finding
from batchlens.run.run import Run
from batchlens.sources.inputs import Inputs
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.actions.documents import open_document
from batchlens_tui.app.model.corpora import Corpora
from batchlens_tui.app.model.dialogs import Line, Report
from batchlens_tui.app.model.findings import lines_of, notices_of
from batchlens_tui.app.model.view import Place
from batchlens_tui.app.state import BATCH, CORPORA
from batchlens_tui.reports.corpora import rows_of, shares_of
from batchlens_tui.reports.verify import describe, verdict

_MOST_DESCRIBED = 200
_SECONDS_BETWEEN_ROWS = 0.2


def verify_selected(context: Context) -> None:
    entry, workspace = context.state.selected, context.state.workspace
    if not workspace:
        return
    only = [entry.corpus] if entry and entry.corpus else None
    what = f"{entry.label} alone · V verifies everything" if entry and only else "the run"

    def work() -> tuple[Run, Verification]:
        run = entry.run if entry else workspace.run
        if entry and entry.other_run:
            run = Run(Inputs.read(entry.other_run))
        return run, verify(run, only=only)

    context.work(work, lambda done: _show(context, what, *done))


def verify_everything(context: Context) -> None:
    """Open the corpora, and check them anew unless that is under way."""
    state = context.state
    if state.tab != CORPORA:
        context.remember()
    busy = state.corpora and not (state.corpora.finished or state.corpora.problem)
    with state.together():
        state.tab = CORPORA
        state.corpora = state.corpora if busy else None


def fill_table(context: Context) -> None:
    """Check the corpora, showing each as it is done."""
    state, workspace = context.state, context.state.workspace
    if state.tab != CORPORA or not workspace or state.corpora:
        return
    run, due = workspace.run, 0.0

    def show(corpora: Corpora) -> None:
        if state.corpora and state.corpora.run is run:
            state.corpora = corpora

    def work() -> Corpora:
        shares = shares_of(run)

        def so_far(report: Verification) -> None:
            nonlocal due
            if monotonic() >= due:
                corpora = Corpora(run, rows_of(run.prefixes, shares, report), report)
                context.post(partial(show, corpora))
                due = monotonic() + _SECONDS_BETWEEN_ROWS

        report = verify(run, on_corpus=so_far)
        return Corpora(run, rows_of(run.prefixes, shares, report), report, finished=True)

    def failed(error: Exception) -> None:
        if state.corpora:
            why = "Cancelled. V checks again." if isinstance(error, Cancelled) else explain(error)
            show(replace(state.corpora, problem=why))

    state.corpora = Corpora(run, rows_of(run.prefixes, {}, Verification()), Verification())
    context.checker.submit("verify", work, show, failed)


def next_sorting(context: Context) -> None:
    state = context.state
    sortings = state.corpora.sortings if state.corpora else [""]
    now = sortings.index(state.corpora_sorting) if state.corpora_sorting in sortings else 0
    state.corpora_sorting = sortings[(now + 1) % len(sortings)]


def browse(context: Context) -> None:
    """Open the documents of the corpus under the cursor."""
    state = context.state
    if state.corpora and state.corpus:
        _go_to_document(context, state.corpora.run, state.corpus, 0)


def way_to(context: Context, run: Run, finding: Finding) -> Callable[[], None] | None:
    if finding.iteration:
        return partial(_go_to_iteration, context, run, finding.iteration)
    if finding.corpus:
        first = next(iter(finding.documents), 0)
        return partial(_go_to_document, context, run, finding.corpus, first)
    return None


def _go_to_iteration(context: Context, run: Run, iteration: int) -> None:
    workspace = context.workspace
    _go(
        context,
        lambda: workspace.view_of(run.segment_at(iteration), "train").at_iteration(iteration),
    )


def _go_to_document(context: Context, run: Run, corpus: Path, document: int) -> None:
    if run.config.token_format:  # No index lists its documents.
        open_document(context, corpus, document)
        return
    workspace = context.workspace
    _go(context, lambda: workspace.documents_of(run.segment, corpus).at_sample(document))


def _go(context: Context, locate: Callable[[], Place]) -> None:
    def arrive(place: Place) -> None:
        with context.state.together():
            context.jump_to_window(place, tab=BATCH)
            context.state.panel = "batch"

    context.reader.submit("go", locate, arrive, context.fail)


def _show(context: Context, what: str, run: Run, outcome: Verification) -> None:
    lines = [Line(verdict(outcome), "good" if outcome.ok else "bad"), Line()]
    lines += lines_of(outcome.findings, partial(way_to, context, run))
    for shown in outcome.corpora[:_MOST_DESCRIBED]:
        description = (Line(f"  {text}") for text in describe(shown, len(outcome.corpora) == 1))
        lines += [Line(str(shown.corpus.prefix), "strong"), *description, Line()]
    lines += [Line(f"Not checked. {omission}", "quiet") for omission in outcome.unchecked]
    context.ask(Report(f"Verify {what}", lines))


def show_trust(context: Context) -> None:
    """Say where the order comes from, and all that was assumed."""
    view = context.place.view
    found = view.provenance
    lines = [Line(" · ".join(view.head.facts), "strong"), Line(f"Order: {found.phrase}.")]
    if found.lacks_corpus:
        lines += [Line(f"✗ {found.lacks_corpus}", "bad")]
    lines += notices_of(view)
    lines += map(Line, ["", *(found.notes or ["Nothing was assumed that could change a window."])])
    context.ask(Report("How far to trust this", lines))
