"""Opening the sources, choosing a dataset, and reading the sources again."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from batchlens.common.phrases import counted, listed
from batchlens.config.missing import need
from batchlens.errors import BatchlensError, DataError, explain
from batchlens.sources.arguments import Arguments
from batchlens.sources.inputs import Inputs
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.batch import Listing
from batchlens_tui.app.model.dialogs import Choice, Menu
from batchlens_tui.app.model.session import DatasetRow, Session
from batchlens_tui.app.model.view import Place, View
from batchlens_tui.app.state import BATCH, CORPORA, DOCUMENT, TIMELINE, Start, State


@dataclass
class Opened:
    session: Session
    place: Place | None = None
    problem: BatchlensError | None = None
    views: list[View] = field(default_factory=list)


def open_sources(
    context: Context,
    arguments: Arguments,
    start: Start,
    done: Callable[[Opened], object],
    failed: Callable[[Exception], object],
) -> None:
    context.reader.submit("open", partial(_open, arguments, start, quickly=True), done, failed)


def show(context: Context, opened: Opened) -> None:
    """Show another run than before, or the first."""
    state, run = context.state, opened.session.run
    hint = "" if state.session else state.options.hint
    is_folder = run.inputs.folders and run.inputs.corpora and not run.plan.is_training_run
    context.checker.cancel()
    state.update(way_back=[], listing=Listing(), zoom=None, cursor=None, anchor=None, tab=BATCH)
    _take_over(context, opened)
    if opened.place:
        problem = explain(opened.problem) if opened.problem else ""
        if isinstance(opened.problem, DataError) and not opened.place.view.length:
            # The window's panel names the file.
            problem = "The data cannot be read. If it has moved, press o and fill in the path map"
        if problem or hint:  # Otherwise a note from reading the sources stays.
            context.say(problem or hint, "warn" if problem else "accent")
    if is_folder:
        state.update(tab=CORPORA)
    elif not opened.place and run.inputs.found_runs:
        state.update(panel="datasets")
    _fall_back_on_timeline(context, opened)
    if opened.session.unfinished:
        # In line behind the first window, which reading the log would slow down.
        context.reader.submit("log", lambda: None, lambda _: reload(context), lambda _: None)


def _fall_back_on_timeline(context: Context, opened: Opened) -> None:
    """A log that names no data has only its curves to show."""
    state, session = context.state, opened.session
    if state.tab == BATCH and session.timeline.loss and not (opened.place or session.run.prefixes):
        state.update(tab=TIMELINE)
        context.say(state.notice, "warn")


def show_again(context: Context, opened: Opened) -> None:
    """Show the same run as it is now, and stay in place."""
    state = context.state
    here = _carried_over(state.place, opened)
    for earlier in state.way_back:
        earlier |= {"place": _carried_over(earlier["place"], opened), "browsed": None}
    cursor, zoom = state.cursor, state.zoom
    _take_over(context, replace(opened, place=here))
    tab = BATCH if state.tab == DOCUMENT else state.tab
    state.update(cursor=cursor or state.cursor, zoom=zoom, tab=tab)


def _take_over(context: Context, opened: Opened) -> None:
    state, session = context.state, opened.session
    keeps_library = state.session and not session.run.inputs.folders
    state.update(
        session=session,
        arguments=session.run.inputs.arguments,
        views={view.key: view for view in opened.views},
        left_at={},
        library=state.library if keeps_library else session.library,
        **dict.fromkeys(["place", "frame", "browsed", "repeats", "corpora", "listed"]),
        **dict.fromkeys(["suspects", "finder", "results"]),
    )
    if opened.place:
        context.go(opened.place)
        return
    if session.timeline.logged:
        state.update(cursor=session.timeline.logged[0])
    if session.run.inputs.found_runs:
        state.update(notice="Choose a run in Datasets, and press Enter.")
    elif opened.problem:
        problem = explain(opened.problem)
        stop = "" if problem.endswith(".") else "."
        state.update(notice=f"{problem}{stop} Press o for the settings.")


def choose(context: Context, row: DatasetRow) -> None:
    state = context.state

    def locate() -> View:
        if row.corpus:
            return state.documents_of(row.run, row.corpus)
        return state.view_of(row.run, row.stream or "train")

    def opened(view: View) -> None:
        place = state.left_at.get(view) or view.first_place()
        if state.cursor and view.schedule and not view.of_training:
            place = view.at_iteration(state.cursor)
        context.jump(place, browsed=row, tab=BATCH, panel="batch", cursor=state.cursor)
        if view.of_training and place.iteration:
            state.update(cursor=place.iteration)

    if row.other_run:
        _open_other(context, row.other_run, Start())
    else:
        context.reader.submit("open", locate, opened, context.fail)


def offer_runs(context: Context, inputs: Inputs) -> None:
    """Ask which of a folder's runs to open. Esc leaves its corpora in view."""
    start = context.state.options.start
    choices = [
        Choice(run.name, run.made_of, partial(_open_other, context, inputs.naming(run), start))
        for run in inputs.found_runs
    ]
    if inputs.corpora:
        corpora = counted(len(inputs.corpora), "corpus", "corpora")
        choices.append(Choice("no run", f"browse and check the {corpora}", lambda: None))
    context.ask(Menu(f"Runs in {listed(inputs.folders)}", choices))


def _open_other(context: Context, arguments: Arguments, start: Start) -> None:
    context.state.update(panel="batch")
    open_sources(context, arguments, start, partial(show, context), context.fail)


def reload(context: Context) -> None:
    """Read the sources again, and stay at the place that is shown by then."""
    state, arguments = context.state, context.state.arguments
    asked_for = bool(state.session and not state.session.unfinished)

    def reloaded(opened: Opened) -> None:
        if state.arguments is not arguments:  # Another run has been opened meanwhile.
            return
        show_again(context, opened)
        if not asked_for:
            _fall_back_on_timeline(context, opened)
        elif reached := opened.session.timeline.reached:
            context.say(f"The log reaches iteration {reached:,}")

    work = partial(_open, arguments, same_stream(state), quickly=False)
    context.worker.submit("reload", work, reloaded, context.fail)


def same_stream(state: State) -> Start:
    place = state.place
    if not place or place.view.of_documents:
        return Start()
    return Start(place.view.stream.name, place.iteration)


def _open(arguments: Arguments, start: Start, quickly: bool) -> Opened:
    return open_inputs(Inputs.read(arguments, quickly), start)


def open_inputs(inputs: Inputs, start: Start) -> Opened:
    opened = Opened(Session.of(inputs))
    try:
        opened.views.append(view := opened.session.first_view(start.stream))
        opened.place = view.first_place()
        if not view.of_training:  # Spikes and the timeline lead to the train stream.
            with suppress(BatchlensError):
                opened.views.append(View.open(view.run, "train"))
        if start.sample is not None or start.iteration is not None:
            opened.place = _place_of(start, opened)
        elif inputs.checkpoint and view.of_training:
            with suppress(BatchlensError):  # The settings may not reach it, and a warning says so.
                opened.place = _place_of(Start(iteration=inputs.checkpoint.iteration), opened)
        need(view.stream.dataset_or_missing)  # The iterations can be walked without it, but say so.
    except BatchlensError as error:
        opened.problem = error
    return opened


def _place_of(start: Start, opened: Opened) -> Place:
    view = opened.views[0]
    if start.iteration is not None and (run := view.run.at(start.iteration)) is not view.run:
        opened.views.append(view := View.open(run, start.stream))
    if start.sample is not None:
        return view.at_sample(start.sample, start.iteration)
    return view.at_iteration(start.iteration or 0)


def _carried_over(old: Place | None, opened: Opened) -> Place | None:
    """Return the same place in the run as it was read again, if it has one."""
    if not old or old.view.of_documents:
        return old or opened.place
    for view in (view for view in opened.views if view.stream.name == old.view.stream.name):
        with suppress(BatchlensError):
            new = view.at_iteration(old.iteration) if old.iteration else Place(view, None)
            return replace(new, row=min(old.row, new.size - 1))
    return old
