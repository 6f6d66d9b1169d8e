"""`v`: verify the run or one corpus, and go to what it finds."""

from collections.abc import Callable
from functools import partial

from batchlens.analysis.verify import Verification, verify
from batchlens.analysis.verify.findings import ERROR, Finding
from batchlens.run.run import Run
from batchlens.sources.inputs import Inputs
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.dialogs import Line, Report
from batchlens_tui.app.model.view import Place, View
from batchlens_tui.reports.verify import describe, verdict

_MOST_DESCRIBED = 200


def verify_selected(context: Context) -> None:
    entry, session = context.state.selected, context.state.session
    if not session:
        return
    run = entry.run if entry else session.run
    if entry and entry.maps:
        run = Run(Inputs.read(entry.arguments))
    only = [entry.corpus] if entry and entry.corpus else None
    what = f"{entry.label} alone · V verifies everything" if entry and only else "the run"
    context.work(partial(verify, run, only=only), partial(_show, context, run, what))


def verify_everything(context: Context) -> None:
    if session := context.state.session:
        run = session.run
        context.work(partial(verify, run), partial(_show, context, run, "everything"))


def _show(context: Context, run: Run, what: str, outcome: Verification) -> None:
    lines = [Line(verdict(outcome), "good" if outcome.ok else "bad"), Line()]
    for finding in outcome.findings:
        look = "bad" if finding.severity == ERROR else "warn"
        lines += [
            Line(f"{finding.severity}: {finding.code}", look, _way_to(context, run, finding)),
            Line(f"  {finding.what.rstrip('.')}."),
            Line(f"  {finding.effect} {finding.advice}", "quiet"),
            Line(),
        ]
    for shown in outcome.corpora[:_MOST_DESCRIBED]:
        description = (Line(f"  {text}") for text in describe(shown, outcome))
        lines += [Line(str(shown.corpus.prefix), "strong"), *description, Line()]
    lines += [Line(f"Not checked. {omission}", "quiet") for omission in outcome.unchecked]
    context.ask(Report(f"Verify {what}", lines))


def _way_to(context: Context, run: Run, finding: Finding) -> Callable[[], None] | None:
    def locate() -> Place:
        if finding.iteration or not finding.corpus:
            return View.open(run).at_iteration(finding.iteration or 1)
        documents = View.open(run.documents_of(finding.corpus))
        return documents.at_sample(next(iter(finding.documents), 0))

    def arrive(place: Place) -> None:
        context.go(place)
        context.state.update(panel="batch")

    return partial(context.work, locate, arrive) if finding.corpus or finding.iteration else None
