"""Filtering and sorting the batch."""

from dataclasses import replace

from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.batch import FILTERS, sortings_for
from batchlens_tui.app.model.dialogs import Prompt


def ask(context: Context) -> None:
    state = context.state

    def answered(typed: str) -> None:
        state.listing = replace(state.listing, filter=typed.strip())

    if context.place.batch:
        context.ask(Prompt("Filter", answered, state.listing.filter, FILTERS, may_be_empty=True))
    else:
        context.say("Only a batch can be filtered; / searches all of this list")


def next_sorting(context: Context) -> None:
    state, place = context.state, context.place
    if not (place.batch and place.view.length):
        context.say("Only a batch can be sorted")
        return
    sortings = sortings_for(place)
    now = state.listing.sorting
    following = sortings[((sortings.index(now) if now in sortings else 0) + 1) % len(sortings)]
    state.listing = replace(state.listing, sorting=following)
