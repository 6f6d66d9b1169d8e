"""The timeline: its cursor, its zoom, and what is done with a marked range."""

from collections import Counter
from functools import partial

from batchlens.analysis.stats import Stats, stats
from batchlens_tui.app.actions import navigation
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.chart import Axis
from batchlens_tui.app.model.dialogs import Line, Report
from batchlens_tui.app.model.timeline import Event, repeats_of
from batchlens_tui.app.state import BATCH, TIMELINE
from batchlens_tui.reports import stats as wording
from batchlens_tui.terminal import table_lines


def point_at(context: Context, iteration: int) -> None:
    state = context.state
    whole = state.workspace.timeline.whole if state.workspace else None
    if whole:
        iteration = max(whole[0], min(iteration, whole[1]))
        with state.together():
            state.cursor = iteration
            state.zoom = state.zoom_holding(iteration)


def point_at_column(context: Context, column: int) -> None:
    """Land on the spike or the event in that column, which a column's middle would miss."""
    state = context.state
    if not (state.workspace and state.shown):
        return
    axis = Axis(*state.shown, state.columns)
    notable = [spike.peak for spike in state.workspace.timeline.spikes]
    counts = Counter(event.kind for event in state.events)
    rarest_first = sorted(state.events, key=lambda event: counts[event.kind])
    notable += [event.iteration for event in rarest_first]
    inside = (iteration for iteration in notable if axis.column(iteration) == column)
    point_at(context, next(inside, axis.iteration(column)))


def move(context: Context, columns: int) -> None:
    state = context.state
    if not state.shown:
        return
    axis = Axis(*state.shown, state.columns)
    cursor = state.cursor or axis.first
    if axis.count <= axis.columns:
        point_at(context, cursor + (round(columns * axis.count / axis.columns) or columns))
    else:
        point_at_column(context, axis.column(cursor) + columns)


def zoom(context: Context, factor: float) -> None:
    state = context.state
    span = state.shown
    if state.workspace and span:
        state.zoom = state.workspace.timeline.zoomed(span, factor, state.cursor or span[0])


def toggle_tokens(context: Context) -> None:
    state = context.state
    runs = [each for each in (state.workspace, state.other) if each]
    if not (runs and all(each.timeline.tokens for each in runs)):
        context.say("Tokens need the run's settings: press o", "warn")
        return
    with state.together():
        state.by_tokens = not state.by_tokens
        state.shared = None


def mark(context: Context) -> None:
    state = context.state
    state.anchor = state.cursor if state.anchor is None else None
    if state.anchor is not None:
        context.say("Move to the other end. Then z triages the range, and i sums it up", "accent")


def open_batch(context: Context) -> None:
    if not navigation.to_iteration(context, context.state.cursor or 1, tab=BATCH):
        context.say("A batch needs the run's settings: press o", "warn")


def sum_up(context: Context) -> None:
    """Show the stats of the marked range, or else of all that is in view."""
    state = context.state
    view = navigation.training_view(context.state)
    span = state.marked_range or state.shown
    if not (state.workspace and span and view and view.length):
        context.say("Stats need a run's settings: press o", "warn")
        return

    def show(found: list[Stats]) -> None:
        heading, *rows = table_lines([wording.COLUMNS, *wording.rows(found[0])], range(1, 6))
        lines = [Line(heading, "quiet"), *map(Line, rows), Line()]
        context.ask(
            Report(wording.heading(found[0]), [*lines, *map(Line, wording.remarks(found[0]))])
        )

    context.work(partial(stats, state.workspace.run, [span]), show)


def find_repeats(context: Context) -> None:
    """Mark where each corpus begins to repeat. A blend of very many would take minutes."""
    state = context.state
    workspace = context.state.workspace
    view = navigation.training_view(context.state)
    if state.tab != TIMELINE or state.repeats is not None:
        return
    if not (workspace and view and view.length):
        return

    def found(repeats: list[Event]) -> None:
        if state.workspace and state.workspace.run is workspace.run:
            state.repeats = repeats

    state.repeats = []
    if not view.stream.dataset.has_many_corpora:
        work = partial(repeats_of, workspace.run, workspace.legend)
        context.checker.submit("repeats", work, found, context.fail)
