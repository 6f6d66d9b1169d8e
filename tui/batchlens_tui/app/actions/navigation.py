"""Going places: iterations, spikes, views and panels, and back."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from batchlens.config.kinds import whole_number
from batchlens.errors import BatchlensError
from batchlens_tui.app.actions import documents, runs
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.batch import Listing
from batchlens_tui.app.model.dialogs import Prompt
from batchlens_tui.app.model.layouts import LAYOUTS
from batchlens_tui.app.model.view import Place, View
from batchlens_tui.app.model.workspace import Workspace
from batchlens_tui.app.state import BATCH, CORPORA, HEADER, TIMELINE, State
from batchlens_tui.reports.triage import figure

PANELS = ("datasets", "batch", "window")
_COUNT = r"\s*(\d[\d,_]{0,20})"


def step(context: Context, direction: int) -> None:
    place = context.place
    stepped = place.stepped(direction)
    if stepped != place:
        context.go(stepped)
    elif place.iteration is not None and place.view.of_training:
        # That finds another job's order, or says why there is no such iteration.
        go_to(context, place.view, str(place.iteration + direction))


def ask(context: Context) -> None:
    view = context.place.view
    kinds = "7005, +10, s261314 sample" if view.schedule else f"1204 {view.noun}, +10"
    if view.run.inputs.published:
        kinds = "1000, step1000, +10, s261314 sample"
    hint = f"{kinds}, d417 document, t535M tokens, 50%"
    context.ask(Prompt("Go to", partial(_answered, context), hint=hint))


def _answered(context: Context, typed: str) -> None:
    state = context.state
    place = context.place
    typed = typed.strip()
    view = (state.tab == TIMELINE and training_view(state)) or place.view
    here = place.row if place.iteration is None else place.iteration
    step_named = re.fullmatch(f"(?i)step{_COUNT}", typed)
    if step_named and view.schedule:
        _go_to_step(context, view, int(re.sub(r"\D", "", step_named[1])))
        return
    number = re.fullmatch(f"[dD]{_COUNT}", typed)
    steps = re.fullmatch(f"([+-]){_COUNT}", typed)
    if number:
        if not view.of_documents:
            documents.open_numbered(context, int(re.sub(r"\D", "", number[1])))
            return
        typed = number[1]
    elif steps:
        if state.tab == TIMELINE and state.cursor:
            here = state.cursor
        there = max(0, here + int(steps[1] + re.sub(r"\D", "", steps[2])))
        by_sample = place.iteration is None and state.tab != TIMELINE
        typed = f"s{there}" if by_sample else str(max(1, there))
    go_to(context, view, typed)


def _go_to_step(context: Context, view: View, step: int) -> None:
    """Go where the heading shows this step. A checkpoint's name gives the last batch it saw."""
    first_step = view.run.plan.first_step
    if first_step is not None and not view.run.inputs.published:
        go_to(context, view, str(step + 1 - first_step))
    elif step:
        go_to(context, view, str(step))
    else:
        context.say("step0 is the model before training, which has read nothing", "warn")


def go_to(
    context: Context, view: View, typed: str, arrive: Callable[[Place], object] | None = None
) -> None:
    """Jump to what was typed, unless `arrive` gets there in another way."""
    workspace, segment = context.workspace, view.segment
    arrive = arrive or context.jump
    if view.schedule:
        with suppress(ValueError):  # After a restart, the iteration may lie in another order.
            segment = view.run.segment_at(whole_number(typed))
    is_open = segment is view.segment or (segment, view.stream.name) in workspace.views

    def locate() -> Place:
        if segment is view.segment:
            return view.go_to(typed)
        return workspace.view_of(segment, view.stream.name).go_to(typed)

    if view.schedule and (view.stream.sampler.repeats or not is_open):
        context.reader.submit("go", locate, arrive, context.fail)
        return
    try:  # At once, so that keys typed ahead find the new place.
        arrive(locate())
    except BatchlensError as error:
        context.fail(error)


def training_view(state: State) -> View | None:
    """Return a view of the train stream that has iterations, if there is one."""
    views = list(state.workspace.views.values()) if state.workspace else []
    if state.place:
        views.insert(0, state.place.view)
    return next((view for view in views if view.of_training and view.schedule), None)


def to_iteration(
    context: Context, iteration: int, tab: str | None = None, listing: Listing | None = None
) -> bool:
    """Jump there in the train stream. Without the run's settings only the timeline can."""
    view = training_view(context.state)
    if view:
        go_to(context, view, str(iteration), partial(context.jump, tab=tab, listing=listing))
    else:
        with context.state.together():
            context.state.cursor = iteration
            context.state.zoom = context.state.zoom_holding(iteration)
    return view is not None


def keep_up(context: Context, iteration: int) -> None:
    """Move on with a growing log, which leaves no mark on the way back."""
    place = context.state.place
    if place and place.view.of_training and place.view.schedule:
        go_to(context, place.view, str(iteration), context.go)
    elif not place:
        to_iteration(context, iteration)


def to_last(context: Context) -> None:
    state, workspace = context.state, context.state.workspace
    log = workspace.run.log if workspace else None
    if workspace and workspace.unfinished:
        context.say("The log is still being read")
    elif log and log.logged_until and not (state.place and state.place.view.of_documents):
        to_iteration(context, log.logged_until)
    elif state.place:
        go_to(context, state.place.view, "100%")
    else:
        context.say(why_nothing_is_open(state))


def why_nothing_is_open(state: State) -> str:
    if not state.workspace:
        return "Nothing is open yet"
    if state.workspace.run.inputs.found_runs:
        return "No run is open yet: choose one in Datasets"
    return "This needs the run's settings: press o"


def to_spike(context: Context, direction: int) -> None:
    """Go to the next spike of any job. One that this line lacks opens its own job's line."""
    state, workspace = context.state, context.state.workspace
    log = workspace.run.log if workspace else None
    if not (workspace and log and workspace.timeline.every_spike):
        context.say(_why_no_spike(workspace))
        return
    spikes = workspace.timeline.every_spike
    cursor = state.cursor or 0
    here = cursor, log.job_at(cursor).number
    if direction > 0:
        spike = next((s for s in spikes if (s.onset, s.job) > here), spikes[0])
    else:
        spike = next((s for s in reversed(spikes) if (s.onset, s.job) < here), spikes[-1])

    def describe() -> None:
        number = f"Spike {spikes.index(spike) + 1} of {len(spikes)}"
        if spike.rolled_back:
            number += f", in job {spike.job} and rolled back"
        loss = f"loss {spike.level:.3f} to {figure(spike.loss)} at {spike.peak:,}"
        onward = "z triages it"
        if not training_view(state):
            onward = "To go there, press o and give the run's settings"
        context.say(f"{number}: {loss}. {onward}", "accent")

    if spike in workspace.timeline.spikes:
        to_iteration(context, spike.onset)
        describe()
    else:
        line = spike.job if spike.rolled_back else None
        runs.follow_line(context, line, spike.onset, describe)


def _why_no_spike(workspace: Workspace | None) -> str:
    if workspace and workspace.unfinished:
        return "The log is still being read"
    has_loss = workspace and workspace.timeline.loss
    if has_loss:
        return "The log shows no spike"
    return "Spikes need a training log or TensorBoard event files"


def to_tab(context: Context, tab: str) -> None:
    state = context.state
    moved = state.cursor is not None and (not state.place or state.place.iteration != state.cursor)
    if (state.tab, tab) == (TIMELINE, BATCH) and moved and training_view(state):
        to_iteration(context, state.cursor or 1, tab=BATCH)
    elif tab != state.tab:
        context.remember()
        state.tab = tab


def back(context: Context) -> None:
    state = context.state
    while state.way_back:
        earlier = state.way_back.pop()
        if earlier != state.whereabouts:
            state.return_to(earlier)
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
        state.anchor = None
    elif state.tab == BATCH and state.listing.filter:
        state.listing = replace(state.listing, filter="")
    else:
        back(context)


def _cancelled(context: Context) -> bool:
    checking = context.state.tab == CORPORA and context.checker.cancel()
    return context.reader.cancel() | context.worker.cancel() | checking


def to_panel(context: Context, direction: int) -> None:
    state = context.state
    has_loss = state.workspace and state.workspace.timeline.loss
    panels = (HEADER, *PANELS) if has_loss or state.panel == HEADER else PANELS
    state.panel = panels[(panels.index(state.panel) + direction) % len(panels)]


def next_layout(context: Context) -> None:
    context.state.layout = (context.state.layout + 1) % len(LAYOUTS)
