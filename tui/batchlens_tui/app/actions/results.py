"""Stepping through the results of the last search or triage, and listing them."""

from batchlens_tui.app.actions import search, triage
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.finder import Finder

_NONE_YET = "Search with /, or triage with z, first"


def step(context: Context, direction: int) -> None:
    results = context.state.results
    if isinstance(results, Finder):
        search.step(context, results, direction)
    elif results and results.places:
        triage.visit(context, results, context.state.result + direction)
    else:
        context.say(_NONE_YET)


def show_list(context: Context) -> None:
    results = context.state.results
    if isinstance(results, Finder):
        search.list_matches(context, results)
    elif results:
        triage.show_report(context, results)
    else:
        context.say(_NONE_YET)
