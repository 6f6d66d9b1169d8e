"""Going places: iterations, spikes, views and panels, and back."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial

from batchlens.config.kinds import whole_number
from batchlens.errors import BatchlensError
from batchlens_tui.app.actions import documents
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.dialogs import Prompt
from batchlens_tui.app.model.layouts import LAYOUTS
from batchlens_tui.app.model.session import Session
from batchlens_tui.app.model.view import Place, View
from batchlens_tui.app.state import BATCH, CORPORA, TIMELINE, State
from batchlens_tui.reports.triage import figure

PANELS = ("datasets", "batch", "window")
_COUNT = r"\s*(\d[\d,_]{0,20})"


def step(context: Context, direction: int) -> None:
    place = context.place
    if (stepped := place.stepped(direction)) != place:
        context.go(stepped)
    elif place.iteration is not None and place.view.of_training:
        # That finds another job's order, or says why there is no such iteration.
        go_to(context, place.view, str(place.iteration + direction))


def ask(context: Context) -> None:
    view = context.place.view
    kinds = "7005, +10, s261314 sample" if view.schedule else f"1204 {view.noun}, +10"
    hint = f"{kinds}, d417 document, t535M tokens, 50%"
    context.ask(Prompt("Go to", partial(_answered, context), hint=hint))


def _answered(context: Context, typed: str) -> None:
    state, place, typed = context.state, context.place, typed.strip()
    view = (state.tab == TIMELINE and training_view(state)) or place.view
    here = place.row if place.iteration is None else place.iteration
    if number := re.fullmatch(f"[dD]{_COUNT}", typed):
        if not view.of_documents:
            documents.open_numbered(context, int(re.sub(r"\D", "", number[1])))
            return
        typed = number[1]
    elif steps := re.fullmatch(f"([+-]){_COUNT}", typed):
        here = (state.cursor or here) if state.tab == TIMELINE else here
        there = max(0, here + int(steps[1] + re.sub(r"\D", "", steps[2])))
        by_sample = place.iteration is None and state.tab != TIMELINE
        typed = f"s{there}" if by_sample else str(max(1, there))
    go_to(context, view, typed)


def go_to(
    context: Context, view: View, typed: str, remembered: bool = True, **also: object
) -> None:
    """Jump to what was typed, and change `also` in the state on arrival."""
    state, run = context.state, view.run
    with suppress(ValueError):  # After a restart, the iteration may lie in another order.
        run = run.at(whole_number(typed)) if view.schedule else run
    is_open = run is view.run or (run.job_numbers, view.stream.name) in state.views

    def locate() -> Place:
        return (view if run is view.run else state.view_of(run, view.stream.name)).go_to(typed)

    def arrive(place: Place) -> None:
        (context.jump if remembered else context.go)(place, None, **also)

    if view.schedule and (view.stream.sampler.repeats or not is_open):
        context.reader.submit("go", locate, arrive, context.fail)
        return
    try:  # At once, so that keys typed ahead find the new place.
        arrive(locate())
    except BatchlensError as error:
        context.fail(error)


def training_view(state: State) -> View | None:
    """Return a view of the train stream that has iterations, if there is one."""
    views = [*([state.place.view] if state.place else []), *state.views.values()]
    return next((view for view in views if view.of_training and view.schedule), None)


def to_iteration(context: Context, iteration: int, **also: object) -> bool:
    """Jump there in the train stream. Without the run's settings only the timeline can."""
    if view := training_view(context.state):
        go_to(context, view, str(iteration), True, **also)
    else:
        context.state.update(cursor=iteration, zoom=context.state.zoom_holding(iteration))
    return view is not None


def keep_up(context: Context, iteration: int) -> None:
    """Move on with a growing log, which leaves no mark on the way back."""
    if (place := context.state.place) and place.view.of_training and place.view.schedule:
        go_to(context, place.view, str(iteration), remembered=False)
    elif not place:
        to_iteration(context, iteration)


def to_last(context: Context) -> None:
    state, session = context.state, context.state.session
    log = session.run.inputs.log if session else None
    if session and session.unfinished:
        context.say("The log is still being read")
    elif log and log.logged_until and not (state.place and state.place.view.of_documents):
        to_iteration(context, log.logged_until)
    elif state.place:
        go_to(context, state.place.view, "100%")
    else:
        context.say(why_nothing_is_open(state))


def why_nothing_is_open(state: State) -> str:
    if not state.session:
        return "Nothing is open yet"
    if state.session.run.inputs.found_runs:
        return "No run is open yet: choose one in Datasets"
    return "This needs the run's settings: press o"


def to_spike(context: Context, direction: int) -> None:
    state, session = context.state, context.state.session
    if not session or not (spikes := session.timeline.spikes):
        context.say(_why_no_spike(session))
        return
    ahead = [s for s in spikes[::direction] if (s.onset - (state.cursor or 0)) * direction > 0]
    spike = (ahead or spikes[::direction])[0]
    arrived = to_iteration(context, spike.onset)
    onward = "z triages it" if arrived else "To go there, press o and give the run's settings"
    peak = figure(spike.loss)
    number = f"Spike {spikes.index(spike) + 1} of {len(spikes)}"
    context.say(f"{number}: loss {spike.level:.3f} to {peak} at {spike.peak:,}. {onward}", "accent")


def _why_no_spike(session: Session | None) -> str:
    if session and session.unfinished:
        return "The log is still being read"
    has_loss = session and session.timeline.loss
    return (
        "The log shows no spike"
        if has_loss
        else "Spikes need a training log or TensorBoard event files"
    )


def to_tab(context: Context, tab: str) -> None:
    state = context.state
    moved = state.cursor is not None and (not state.place or state.place.iteration != state.cursor)
    if (state.tab, tab) == (TIMELINE, BATCH) and moved and training_view(state):
        to_iteration(context, state.cursor or 1, tab=BATCH)
    elif tab != state.tab:
        context.remember()
        state.update(tab=tab)


def back(context: Context) -> None:
    state = context.state
    while state.way_back:
        if (earlier := state.way_back.pop()) != state.bookmark:
            state.update(**earlier)
            return
    context.say("This is where you began. q quits", "quiet")


def cancel(context: Context) -> None:
    if not _cancelled(context):
        context.say("Nothing is running. q quits", "quiet")


def escape(context: Context) -> None:
    """Undo the latest thing: long work, a marked range, a filter, or else the last jump."""
    state = context.state
    if _cancelled(context):
        return
    if state.tab == TIMELINE and state.anchor is not None:
        state.update(anchor=None)
    elif state.tab == BATCH and state.listing.filter:
        state.update(listing=replace(state.listing, filter=""))
    else:
        back(context)


def _cancelled(context: Context) -> bool:
    checking = context.state.tab == CORPORA and context.checker.cancel()
    return context.reader.cancel() | context.worker.cancel() | checking


def to_panel(context: Context, direction: int) -> None:
    state = context.state
    state.update(panel=PANELS[(PANELS.index(state.panel) + direction) % len(PANELS)])


def next_layout(context: Context) -> None:
    context.state.update(layout=(context.state.layout + 1) % len(LAYOUTS))
