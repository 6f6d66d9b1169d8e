"""Triage: from a spike to the few windows that stand out."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from batchlens.analysis.confirm import OrderCheck
from batchlens.analysis.triage import (
    LEAD_IN,
    Incident,
    Scope,
    around,
    check_order,
    triage,
    triage_range,
)
from batchlens.analysis.triage.scope import earliest_cause
from batchlens.config.kinds import RANGES
from batchlens.run.selection import select_samples
from batchlens_tui.app.actions import navigation
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.batch import UNUSUAL, Listing
from batchlens_tui.app.model.confirmation import Confirmation
from batchlens_tui.app.model.dialogs import Prompt
from batchlens_tui.app.model.suspects import Suspects
from batchlens_tui.app.model.triage_report import report_on
from batchlens_tui.app.model.view import Place, View
from batchlens_tui.app.model.workspace import Workspace
from batchlens_tui.app.state import BATCH, TIMELINE

_SAMPLES_AHEAD = 1024  # What is examined where there are no iterations.


def here(context: Context) -> None:
    """Triage what is marked or filtered, or the spike here, or the iterations that lead here."""
    state, place = context.state, context.place
    training = navigation.training_view(state)
    if state.tab == TIMELINE and state.cursor and training:
        place = Place(training, state.cursor)
    view, found = place.view, state.suspects
    at = place.row if place.iteration is None else place.iteration
    rank = re.fullmatch(r"rank:(\d{1,9})", state.listing.filter)
    if state.tab == TIMELINE and state.marked_range:
        _examine(context, view, Scope(*state.marked_range))
    elif state.tab == BATCH and rank and place.batch:
        _examine(context, view, Scope(at, at, int(rank[1]), stream=view.stream.name))
    elif (
        found and found.covers(view, at) and (found.is_report_due or found.span[0] < found.span[1])
    ):
        show_report(context, found)
    elif place.iteration is None or not view.schedule:
        _examine(context, view, range(at, min(at + _SAMPLES_AHEAD, view.length)))
    else:
        _examine(context, view, _scope_at(context, view, at))


def _scope_at(context: Context, view: View, at: int) -> Scope:
    workspace, run = context.state.workspace, view.run
    if not (workspace and view.of_training):
        return Scope(at, at, stream=view.stream.name)
    for spike in reversed(workspace.timeline.spikes):
        if earliest_cause(spike) <= at <= spike.peak:
            return around(spike, run)
    return Scope(max(workspace.timeline.schedule.first, at - LEAD_IN), at)


def ask(context: Context) -> None:
    def answered(typed: str) -> None:
        try:
            dashed = re.sub(r"\s+(to\s+)?", "-", typed.strip().replace(" - ", "-"))
            ((first, last),) = RANGES.read([dashed])
        except ValueError:
            context.say(f"{typed!r} is not a range, such as 7000-7010", "bad")
        else:
            iterations = Scope(first, last, stream=view.stream.name)
            _examine(context, view, iterations if view.schedule else range(first, last + 1))

    view = context.place.view
    hint = f"{'iterations' if view.schedule else 'samples'}, as 7000-7010"
    context.ask(Prompt("Triage", answered, hint=hint))


def toggle_sorting(context: Context) -> None:
    state, place = context.state, context.place
    at = place.iteration
    if at is None:
        context.say("Only a batch can be sorted; z finds unusual samples from here on")
    elif state.suspects and state.suspects.covers(place.view, at):
        sorting = "" if state.listing.sorting == UNUSUAL else UNUSUAL
        state.listing = replace(state.listing, sorting=sorting)
    else:
        _examine(context, place.view, Scope(at, at, stream=place.view.stream.name), only_sorts=True)


def in_the_background(context: Context, scope: Callable[[], Scope | None], news: str) -> None:
    """Triage what a running job has just met, and stay with the job."""
    state, view = context.state, navigation.training_view(context.state)
    if not (view and view.length):
        return
    workspace = context.workspace

    def work() -> Suspects | None:
        found = scope()
        if not found:
            return None
        return suspects_of(workspace, workspace.view_of(view.segment, found.stream), found)

    def examined(found: Suspects | None) -> None:
        if not found or context.workspace.run is not view.run:
            return
        with state.together():
            state.suspects = found
            state.results = found
            state.result = -1
        said = " ".join(filter(None, [f"{news}.", found.doubt, found.verdict]))
        context.say(f"{said} L report", "bad")

    context.worker.submit("watch", work, examined, context.fail)


def suspects_of(
    workspace: Workspace,
    view: View,
    scope: Scope | range,
    is_report_due: bool = True,
    confirmation: Confirmation | None = None,
) -> Suspects:
    run, stream = view.run, view.stream
    if isinstance(scope, range):
        chosen = select_samples(view.segment, stream.name, scope)
        incident = Incident(
            run, chosen, triage(run, stream, chosen.reads()), check_order(run, chosen)
        )
        places = [view.at_sample(s.sample, s.iteration) for s in incident.result.suspects]
        return Suspects(view, (scope[0], scope[-1]), incident, places)
    order_check = confirmation.deciding(scope.last) if confirmation else None
    if not order_check:
        order_check = check_order(run, scope) if is_report_due else OrderCheck([])
    incident = Incident(run, scope, triage_range(run, scope), order_check)
    places = []
    for suspect in incident.result.suspects:
        its_view = workspace.view_of(run.segment_at(suspect.iteration or 1), stream.name)
        places.append(its_view.at_sample(suspect.sample, suspect.iteration))
    return Suspects(view, (scope.first, scope.last), incident, places, is_report_due)


def _examine(context: Context, view: View, scope: Scope | range, only_sorts: bool = False) -> None:
    """`scope` is of iterations, or a range of sample ids."""
    state = context.state
    work = partial(suspects_of, context.workspace, view, scope, not only_sorts, state.confirmation)

    def examined(found: Suspects) -> None:
        with state.together():
            state.suspects = found
            state.results = found
            state.anchor = None
            state.result = -1
        verdict, keys, style = found.verdict, "z report", "good"
        causes = found.incident.causes
        if causes and found.result.verdict == "ordinary":
            verdict, style = f"No unusual data. {causes[0].message}.", "warn"
        if found.places and (found.result.verdict == "unusual" or only_sorts):
            visit(context, found, 0, tab=BATCH)
            keys, style = "n next · z report", "accent"
        said = f"{verdict} {keys}"
        context.say(f"{found.doubt} {said}".lstrip(), "bad" if found.doubt else style)

    context.work(work, examined)


def visit(context: Context, found: Suspects, number: int, tab: str | None = None) -> None:
    number %= len(found.places)
    context.state.result = number
    context.jump(found.places[number], tab=tab, listing=Listing("", UNUSUAL))
    usual = "" if found.result.suspects[number].stands_out else ", no more than is usual"
    where = f"{found.span[0]:,}–{found.span[1]:,}{usual}"
    context.say(
        f"Suspect {number + 1} of {len(found.places):,} in {where} · n next · z report", "accent"
    )


def show_report(context: Context, found: Suspects) -> None:
    workspace = context.state.workspace
    if workspace:
        go = partial(visit, context, found, tab=BATCH)
        context.ask(report_on(found, workspace.timeline, go))
