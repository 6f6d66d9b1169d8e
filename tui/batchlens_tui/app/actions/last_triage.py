"""Bringing back the triage that was open when the run was left."""

from batchlens.analysis.triage import Scope
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.actions.triage import suspects_of
from batchlens_tui.app.model.suspects import Suspects
from batchlens_tui.app.state import BATCH


def repeat(context: Context) -> None:
    """Run the last triage again in the background, once the whole log has been read."""
    state = context.state
    workspace, recalled = state.workspace, state.recalled
    if not (workspace and recalled) or workspace.unfinished or recalled.triage_was_repeated:
        return
    last = recalled.memory.triage
    if not last or last.line != workspace.run.last_job:
        return
    recalled.triage_was_repeated = True

    def work() -> Suspects:
        run = workspace.run
        if last.of_samples:
            view = workspace.view_of(run.segment, last.stream)
            return suspects_of(workspace, view, range(last.first, last.last + 1), True)
        view = workspace.view_of(run.segment_at(last.last), last.stream)
        return suspects_of(
            workspace, view, Scope(last.first, last.last, last.dp_rank, stream=last.stream), True
        )

    def done(found: Suspects) -> None:
        if state.workspace is not workspace or state.suspects:
            return
        with state.together():
            state.suspects = found
            if not state.results:
                state.results = found
                state.result = (
                    found.places.index(state.place) if state.place in found.places else -1
                )
            if state.place and found.at(state.place) and state.tab == BATCH:
                context.go(state.place)  # This highlights the suspect's tokens.

    context.checker.submit("last triage", work, done, lambda _: None)
