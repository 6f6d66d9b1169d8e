"""A running job: what its log has gained, and the failure that it may end in."""

from dataclasses import replace
from functools import partial

from batchlens.analysis.spikes import Spike
from batchlens.analysis.triage import Scope, around, default_scope
from batchlens_tui.app.actions import navigation, runs, triage
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.batch import Listing
from batchlens_tui.app.model.timeline import ELSEWHERE, FAILURE, RESTART, Timeline
from batchlens_tui.app.model.view import Place
from batchlens_tui.app.model.workspace import Workspace
from batchlens_tui.app.state import BATCH, TIMELINE


def toggle(context: Context) -> None:
    state, workspace = context.state, context.state.workspace
    if not (workspace and workspace.run.log and workspace.run.log.follower):
        context.say("There is no log to follow")
    elif state.following:
        state.following = False
        context.say("No longer following the log")
    else:
        state.following = True
        navigation.to_last(context)
        poll(context)


def poll(context: Context) -> None:
    """Read what the log has gained. The run is planned anew only if a job has begun."""
    state, workspace = context.state, context.state.workspace
    if not (state.following and workspace) or workspace.unfinished:
        return

    def read() -> Workspace | runs.Opened | None:
        run = workspace.run
        log = run.log.follower.poll() if run.log and run.log.follower else None
        if not log:
            return None
        if not run.take_lines(log):
            return runs.open_inputs(run.inputs.with_log(log), runs.same_stream(state))
        return replace(workspace, timeline=Timeline.of(run, workspace.summaries))

    def failed(error: Exception) -> None:
        state.following = False
        context.fail(error)

    if not context.follower.busy:
        context.follower.submit("poll", read, partial(_gained, context, workspace), failed)


def _gained(context: Context, old: Workspace, new: Workspace | runs.Opened | None) -> None:
    state = context.state
    if not new or state.workspace is not old:
        state.following = state.following  # The last line has aged.
        return
    at_the_end = not old.timeline.logged or state.cursor == state.workspace.timeline.reached
    if isinstance(new, Workspace):
        state.workspace = new
    else:
        runs.show_again(context, new)
    timeline = state.workspace.timeline
    has_moved_on = timeline.reached != old.timeline.reached
    if at_the_end and has_moved_on and timeline.reached and state.tab in (BATCH, TIMELINE):
        navigation.keep_up(context, timeline.reached)
    news = _news(old.timeline, state.workspace, state.cursor)
    if news:
        context.say(news, "bad")
    _raise_alarm(context, old.timeline)


def _raise_alarm(context: Context, old: Timeline) -> None:
    new, run = context.workspace.timeline, context.workspace.run
    failures = sorted(e for e in set(new.events) - set(old.events) if e.kind == FAILURE)
    spike = _new_spike(old, new)
    if failures:
        context.alert(str(failures[-1]))
        if run.log and run.log.final_failure:
            news = f"New: {failures[-1]}. Press ! to see what was read"
            triage.in_the_background(context, partial(default_scope, run), news)
    elif spike:
        context.alert(f"spike at {spike.onset:,}")
        news = f"A new spike starts at iteration {spike.onset:,}"
        triage.in_the_background(context, partial(around, spike, run), news)


def _new_spike(old: Timeline, new: Timeline) -> Spike | None:
    """As lines come in, a known spike may be given another onset. That is no news."""
    for spike in reversed(new.spikes):
        if not any(spike.onset <= each.peak and each.onset <= spike.peak for each in old.spikes):
            return spike
    return None


def _news(old: Timeline, workspace: Workspace, cursor: int | None) -> str:
    new, log = workspace.timeline, workspace.run.log
    events = {event.kind: event for event in sorted(set(new.events) - set(old.events))}
    if FAILURE in events:
        offer = ". Press ! to see what was read" if log and log.final_failure else ""
        return f"New: {events[FAILURE]}{offer}"
    spike = _new_spike(old, new)
    if spike:
        onset = spike.onset
        at = cursor or 0
        key = "S" if at > onset else "s"
        offer = "z triages it" if at == onset else f"{key} leads there"
        return f"A new spike starts at iteration {onset:,}. {offer}"
    news = []
    if RESTART in events:
        news.append(f"A new job begins at iteration {events[RESTART].iteration:,}")
    if ELSEWHERE in events:
        news.append(f"New: {events[ELSEWHERE]}")
    return ". ".join(news)


def _to_evaluation(context: Context, scope: Scope, listing: Listing) -> None:
    workspace = context.workspace

    def locate() -> Place:
        view = workspace.view_of(workspace.run.segment_at(scope.first), scope.stream)
        return view.at_iteration(scope.first)

    context.work(locate, partial(context.jump, tab=BATCH, listing=listing))


def to_failure(context: Context) -> None:
    """Show the windows of the rank that failed."""
    workspace = context.state.workspace
    log = workspace.run.log if workspace else None
    if not (workspace and log and log.final_failure and log.final_failure.iteration):
        context.say("The log does not end in a failure at a known iteration")
        return

    def arrive(scope: Scope | None) -> None:
        assert scope
        listing = Listing("" if scope.dp_rank is None else f"rank:{scope.dp_rank}")
        if scope.stream != "train":
            _to_evaluation(context, scope, listing)
        elif not navigation.to_iteration(context, scope.first, tab=BATCH, listing=listing):
            context.say("To go there, press o and give the run's settings", "warn")
        elif scope.failure and scope.dp_rank is not None:
            whose = f"Global rank {scope.failure.rank} read data-parallel rank {scope.dp_rank}'s"
            context.say(f"{whose} windows. z triages them, and Esc lists all ranks", "accent")
        else:
            context.say("The rank's windows are not known, so this is the whole batch", "warn")

    context.work(partial(default_scope, workspace.run), arrive)
