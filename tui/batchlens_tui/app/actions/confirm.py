"""Holding the loss against the batches: by itself in the background, or when asked."""

import time
from functools import partial

from batchlens.analysis.confirm import UNASKED, OrderCheck, confirm
from batchlens.analysis.confirm.batches import TASK
from batchlens.common.progress import Observer, observed_by
from batchlens.errors import Cancelled
from batchlens.run.run import Run
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.confirmation import Confirmation, report_on

_RUNS_KEPT = 4  # So that going back to another line, or to the other run, checks nothing again.
_SECONDS_OF_WAITING = 0.05


class _GivingWay(Observer):
    """Holds the check while the user waits for other work."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def progress(self, task: str, done: int, total: int) -> None:
        context = self._context
        context.confirmer.progress(task, done, total)
        # Only between batches. While an order is built, the other work may be waiting for it.
        while task == TASK and (context.reader.busy or context.filler.busy or context.worker.busy):
            time.sleep(_SECONDS_OF_WAITING)
            context.confirmer.progress(task, done, total)

    def note(self, text: str) -> None:
        pass


def check_in_background(context: Context) -> None:
    """Begin once the first window is on screen, and the whole log has been read."""
    state, workspace = context.state, context.state.workspace
    if not (workspace and state.frame and workspace.timeline.loss) or workspace.unfinished:
        return
    run = workspace.run
    known, lines = state.confirmation, len(workspace.timeline.loss.iterations)
    if known and not known.is_outgrown(lines):
        return

    def work() -> OrderCheck:
        with observed_by(_GivingWay(context)):
            return confirm(run, effort=UNASKED)

    def failed(error: Exception) -> None:
        # A check that was cancelled for another run begins anew when this one is shown again.
        is_left = isinstance(error, Cancelled)
        _keep(context, run, None if is_left else Confirmation(lines, OrderCheck([])))

    def done(check: OrderCheck) -> None:
        _keep(context, run, Confirmation(lines, check))

    if context.confirmer.cancel():  # Its end leads here again.
        return
    _keep(context, run, Confirmation(lines))
    context.confirmer.submit("confirm", work, done, failed)


def show(context: Context) -> None:
    """Show the check. If it has no result yet, the user is now waiting for one."""
    state, workspace = context.state, context.state.workspace
    if not (workspace and workspace.timeline.loss):
        context.say("Checking the order needs a loss, from a log or from event files")
        return
    known = state.confirmation
    if known and known.check and known.check.checks and not known.waits_to_be_asked:
        context.ask(report_on(known.check, state.cursor or 0))
        return

    def done(check: OrderCheck) -> None:
        _keep(context, workspace.run, Confirmation(len(workspace.timeline.loss.iterations), check))
        context.ask(report_on(check, state.cursor or 0))

    context.work(partial(confirm, workspace.run), done)


def _keep(context: Context, run: Run, confirmation: Confirmation | None) -> None:
    kept = list(context.state.confirmations.items())
    others = [(other, its) for other, its in kept if other is not run][1 - _RUNS_KEPT :]
    own = [(run, confirmation)] if confirmation else []
    context.state.confirmations = dict([*others, *own])
