"""A running job: what its log has gained, and the failure that it may end in."""

from dataclasses import replace
from functools import partial

from batchlens.analysis.triage import Scope, default_scope
from batchlens.sources.inputs import Inputs
from batchlens_tui.app.actions import moving, opening
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.batch import Listing
from batchlens_tui.app.model.session import Session
from batchlens_tui.app.model.timeline import FAILURE, RESTART, Timeline
from batchlens_tui.app.state import BATCH, TIMELINE


def toggle(context: Context) -> None:
    state, session = context.state, context.state.session
    if not (session and session.run.inputs.log and session.run.inputs.log.follower):
        context.say("There is no log to follow")
    elif state.following:
        state.update(following=False)
        context.say("No longer following the log")
    else:
        state.update(following=True)
        moving.to_last(context)
        poll(context)


def poll(context: Context) -> None:
    """Read what the log has gained. The run is planned anew only if a job has begun."""
    state, session = context.state, context.state.session
    if not (state.following and session) or session.unfinished:
        return

    def read() -> Session | opening.Opened | None:
        inputs = session.run.inputs
        if not (inputs.log and inputs.log.follower and (log := inputs.log.follower.poll())):
            return None
        if log.job_count != inputs.log.job_count or not inputs.log.logged_until:
            readings = [replace(r, log=log) if r.log else r for r in inputs.readings]
            return opening.open_inputs(
                Inputs(inputs.arguments, readings), opening.same_stream(state)
            )
        inputs.log = log
        return replace(session, timeline=Timeline.of(session.run, session.summaries))

    def failed(error: Exception) -> None:
        state.update(following=False)
        context.fail(error)

    if not context.follower.busy:
        context.follower.submit("poll", read, partial(_gained, context, session), failed)


def _gained(context: Context, old: Session, new: Session | opening.Opened | None) -> None:
    state = context.state
    if not new or state.session is not old:
        state.update(following=state.following)  # The last line has aged.
        return
    at_the_end = not old.timeline.logged or state.cursor == state.session.timeline.reached
    if isinstance(new, Session):
        state.update(session=new)
    else:
        opening.show_again(context, new)
    timeline = state.session.timeline
    has_moved_on = timeline.reached != old.timeline.reached
    if at_the_end and has_moved_on and timeline.reached and state.tab in (BATCH, TIMELINE):
        moving.keep_up(context, timeline.reached)
    if news := _news(old.timeline, state.session, state.cursor):
        context.say(news, "bad")


def _news(old: Timeline, session: Session, cursor: int | None) -> str:
    new, log = session.timeline, session.run.inputs.log
    events = {event.kind: event for event in sorted(set(new.events) - set(old.events))}
    if FAILURE in events:
        offer = ". Press ! to see what was read" if log and log.final_failure else ""
        return f"New: {events[FAILURE]}{offer}"
    if onsets := {spike.onset for spike in new.spikes} - {spike.onset for spike in old.spikes}:
        onset, at = max(onsets), cursor or 0
        offer = "z triages it" if at == onset else f"{'S' if at > onset else 's'} leads there"
        return f"A new spike starts at iteration {onset:,}. {offer}"
    return (
        f"A new job begins at iteration {events[RESTART].iteration:,}" if RESTART in events else ""
    )


def to_failure(context: Context) -> None:
    """Show the windows of the rank that failed."""
    session = context.state.session
    log = session.run.inputs.log if session else None
    if not (session and log and log.final_failure and log.final_failure.iteration):
        context.say("The log does not end in a failure at a known iteration")
        return

    def arrive(scope: Scope | None) -> None:
        assert scope
        listing = Listing("" if scope.dp_rank is None else f"rank:{scope.dp_rank}")
        if not moving.to_iteration(context, scope.first, tab=BATCH, listing=listing):
            context.say("To go there, press o and give the run's settings", "warn")
        elif scope.failure and scope.dp_rank is not None:
            whose = f"Global rank {scope.failure.rank} read data-parallel rank {scope.dp_rank}'s"
            context.say(f"{whose} windows. z triages them, and Esc lists all ranks", "accent")
        else:
            context.say("The rank's windows are not known, so this is the whole batch", "warn")

    context.work(partial(default_scope, session.run), arrive)
