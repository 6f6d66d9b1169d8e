"""The timeline's track of how often the text of the last search had been trained on."""

from functools import partial

from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.chart import Series
from batchlens_tui.app.model.finder import Finder
from batchlens_tui.app.state import TIMELINE


def count_if_quick(context: Context) -> None:
    """An exact count scans every corpus, so for large ones it waits to be asked."""
    state = context.state
    finder = state.finder
    if not finder or finder is state.reads_of:
        return
    if state.reads:
        state.reads = None
    if state.tab == TIMELINE and finder.can_count and not finder.is_large:
        state.reads_of = finder
        work = finder.reads_by_iteration
        context.checker.submit("reads", work, partial(_show, context, finder), context.fail)


def count(context: Context) -> None:
    state = context.state
    finder = state.finder
    if not (finder and finder.can_count):
        context.say("Search the train stream for a text first, with /")
        return
    state.reads_of = finder
    context.work(finder.reads_by_iteration, partial(_show, context, finder))


def _show(context: Context, finder: Finder, reads: Series) -> None:
    if context.state.finder is finder:
        context.state.reads = reads
