"""Going places: iterations, spikes, results and panels."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial

from batchlens.config.kinds import whole_number
from batchlens.errors import BatchlensError
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.dialogs import Prompt
from batchlens_tui.app.model.layouts import LAYOUTS
from batchlens_tui.app.model.session import Session
from batchlens_tui.app.model.view import Place, View
from batchlens_tui.app.state import State

PANELS = ("datasets", "batch", "window")


def step(context: Context, direction: int) -> None:
    place = context.place
    if (stepped := place.stepped(direction)) != place:
        top = context.state.order_of(stepped)[0] if stepped.batch else stepped.row
        context.go(replace(stepped, row=top))
    elif place.iteration is not None and place.view.of_training:
        # That finds another job's order, or says why there is no such iteration.
        go_to(context, place.view, str(place.iteration + direction))


def ask(context: Context) -> None:
    view = context.place.view
    kinds = "7005 iteration, s261314 sample" if view.schedule else f"1204 {view.noun}"
    context.ask(Prompt("Go to", partial(go_to, context, view), hint=f"{kinds}, t535M tokens, 50%"))


def go_to(context: Context, view: View, typed: str) -> None:
    if view.schedule and (view.stream.sampler.repeats or len(view.run.history.jobs) > 1):
        work = partial(_place_in_any_job, context.state, view, typed)
        context.reader.submit("go", work, context.go, context.fail)
        return
    try:
        context.go(view.go_to(typed))
    except BatchlensError as error:
        context.fail(error)


def _place_in_any_job(state: State, view: View, typed: str) -> Place:
    """A restart may have changed the order, and then the iteration lies in another view."""
    with suppress(ValueError):
        if (run := view.run.at(whole_number(typed))) is not view.run:
            key = run.job_numbers, view.stream.name
            view = state.views[key] = state.views.get(key) or View.open(run, view.stream.name)
    return view.go_to(typed)


def to_spike(context: Context, direction: int) -> None:
    state, place = context.state, context.state.place
    if not (session := state.session) or not session.spikes:
        context.say(_why_no_spike(session))
        return
    here = (place and place.iteration) or state.spike
    ahead = [s for s in session.spikes[::direction] if (s.onset - here) * direction > 0]
    spike = (ahead or session.spikes[::direction])[0]
    state.update(spike=spike.onset)
    in_training = place and place.view.of_training and not place.view.of_documents
    view = place.view if place and in_training else state.views.get("train")
    onward = "To go there, press o and give the run's settings"
    if view and view.schedule:
        go_to(context, view, str(spike.onset))
        onward = "z triages it"
    peak = f"{spike.loss:.3f}" if math.isfinite(spike.loss) else "NaN"
    number = f"Spike {session.spikes.index(spike) + 1} of {len(session.spikes)}"
    context.say(f"{number}: loss {spike.level:.3f} to {peak} at {spike.peak:,}. {onward}", "accent")


def _why_no_spike(session: Session | None) -> str:
    if session and session.unfinished:
        return "The log is still being read"
    return "The log shows no spike" if session and session.curve else "Spikes need a training log"


def to_result(context: Context, direction: int) -> None:
    if context.state.next_result:
        context.state.next_result(direction)
    else:
        context.say("Search with /, or triage with z, first")


def to_panel(context: Context, direction: int) -> None:
    state = context.state
    state.update(panel=PANELS[(PANELS.index(state.panel) + direction) % len(PANELS)])


def next_layout(context: Context) -> None:
    context.state.update(layout=(context.state.layout + 1) % len(LAYOUTS))


def cancel(context: Context) -> None:
    if not (context.reader.cancel() | context.worker.cancel()):
        context.say("Nothing is running. q quits", "quiet")
