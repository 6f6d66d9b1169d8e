"""Opening the sources, choosing a dataset, and reading the log again."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from batchlens.config.missing import need
from batchlens.errors import BatchlensError, explain
from batchlens.sources.arguments import Arguments
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.session import DatasetRow, Session
from batchlens_tui.app.model.view import Place, View
from batchlens_tui.app.state import Start, State


@dataclass
class Opened:
    session: Session
    place: Place | None = None
    problem: BatchlensError | None = None
    train: View | None = None
    """Where the spikes are, whichever stream is shown first."""


def open_sources(
    context: Context,
    arguments: Arguments,
    start: Start,
    done: Callable[[Opened], object],
    failed: Callable[[Exception], object],
) -> None:
    context.reader.submit("open", partial(_open, arguments, start, True), done, failed)


def show(context: Context, opened: Opened) -> None:
    state, session, place = context.state, opened.session, opened.place
    first = state.session is None
    problem = explain(opened.problem) if opened.problem else ""
    state.update(
        session=session,
        arguments=session.run.inputs.arguments,
        views={"train": opened.train} if opened.train else {},
        library=session.library if first or session.run.inputs.folders else state.library,
        place=None,
        frame=None,
    )
    state.update(browsed=_row_of(state, place))
    if place:
        context.go(place)
        context.say(
            problem or (state.options.hint if first else ""), "warn" if problem else "accent"
        )
    else:
        state.update(notice=f"{problem.rstrip('.')}. Press o for the settings.")
    if session.unfinished:
        # In line behind the first window, which reading the log would slow down.
        context.reader.submit("log", lambda: None, lambda _: reload(context), lambda _: None)


def choose(context: Context, row: DatasetRow) -> None:
    state = context.state

    def opened(view: View) -> None:
        state.views[row] = view
        state.update(browsed=row)
        iteration = state.place.iteration if state.place else None
        evaluated = iteration and view.schedule and not view.of_training
        context.go(view.at_iteration(iteration or 1) if evaluated else view.first_place())

    state.update(panel="batch")
    if row.maps:
        open_sources(context, row.arguments, Start(), partial(show, context), context.fail)
    else:
        context.reader.submit(
            "open", lambda: state.views.get(row) or row.open(), opened, context.fail
        )


def reload(context: Context) -> None:
    """Read the sources again, and stay at the place that is shown by then."""
    state, arguments = context.state, context.state.arguments
    asked_for = bool(state.session and not state.session.unfinished)

    def reloaded(opened: Opened) -> None:
        if state.arguments is not arguments:  # Another run has been opened meanwhile.
            return
        show(context, replace(opened, place=_carried_over(state.place, opened.place)))
        if asked_for and (curve := opened.session.curve) and len(curve.iteration):
            context.say(f"The log reaches iteration {curve.iteration[-1]:,}")

    start = Start(state.browsed.stream if state.browsed and not state.browsed.corpus else None)
    context.worker.submit("reload", partial(_open, arguments, start, False), reloaded, context.fail)


def _row_of(state: State, place: Place | None) -> DatasetRow | None:
    if not place:
        return None
    stream = place.view.stream
    if place.view.of_documents:
        prefix = stream.dataset.parts[0].corpus.prefix
        return next((row for row in state.datasets if row.corpus == prefix), None)
    return next((row for row in state.datasets if row.stream == stream.name), None)


def _open(arguments: Arguments, start: Start, quickly: bool) -> Opened:
    opened = Opened(Session.open(arguments, quickly))
    try:
        view = opened.session.first_view(start.stream)
        opened.place = view.first_place()
        if opened.session.run.inputs.log:
            opened.train = view if view.of_training else View.open(view.run, "train")
        if start.iteration is not None and (run := view.run.at(start.iteration)) is not view.run:
            view = View.open(run, start.stream)
        if start.sample is not None:
            opened.place = view.at_sample(start.sample, start.iteration)
        elif start.iteration is not None:
            opened.place = view.at_iteration(start.iteration)
        need(view.stream.dataset_or_missing)  # The iterations can be walked without it, but say so.
    except BatchlensError as error:
        opened.problem = error
    return opened


def _carried_over(old: Place | None, new: Place | None) -> Place | None:
    if not (old and new) or old.view.of_documents or old.view.stream.name != new.view.stream.name:
        return old or new
    with suppress(BatchlensError):
        new = new.view.at_iteration(old.iteration) if old.iteration else Place(new.view, None)
        return replace(new, row=min(old.row, new.size - 1))
    return new
