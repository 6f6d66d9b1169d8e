"""Opening the sources, choosing a dataset, and reading the sources again."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from batchlens.common.phrases import counted, listed
from batchlens.config.missing import need
from batchlens.config.settings import JOB
from batchlens.errors import BatchlensError, DataError, explain
from batchlens.run.run import Run
from batchlens.sources.arguments import Arguments
from batchlens.sources.inputs import Inputs
from batchlens_tui.app.actions import memory
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.actions.documents import open_document
from batchlens_tui.app.model.batch import Listing
from batchlens_tui.app.model.dialogs import Choice, Menu
from batchlens_tui.app.model.memory import Recalled
from batchlens_tui.app.model.view import Place, View
from batchlens_tui.app.model.workspace import DatasetRow, Workspace
from batchlens_tui.app.state import BATCH, CORPORA, DOCUMENT, TIMELINE, Start, State


@dataclass
class Opened:
    workspace: Workspace
    place: Place | None = None
    problem: BatchlensError | None = None
    views: list[View] = field(default_factory=list)
    recalled: Recalled | None = None


def open_sources(
    context: Context,
    arguments: Arguments,
    start: Start,
    done: Callable[[Opened], object],
    failed: Callable[[Exception], object],
    as_left: bool = False,
) -> None:
    """With `as_left`, what the app remembers of the run fills in what the arguments leave open."""
    work = partial(_open_as_left if as_left else _open, arguments, start, quickly=True)
    context.reader.submit("open", work, done, failed)


def show(context: Context, opened: Opened) -> None:
    """Show another run than before, or the first."""
    state, run = context.state, opened.workspace.run
    hint = "" if state.workspace else state.options.hint
    is_folder = run.inputs.folders and run.inputs.corpora and not run.plan.is_training_run
    context.checker.cancel()
    with state.together():
        state.way_back = []
        state.listing = Listing()
        state.zoom = None
        state.cursor = None
        state.anchor = None
        state.tab = BATCH
    take_over(context, opened)
    if opened.place:
        problem = explain(opened.problem) if opened.problem else ""
        if isinstance(opened.problem, DataError) and not opened.place.view.length:
            # The window's panel names the file.
            problem = "The data cannot be read. If it has moved, press o and fill in the path map"
        if problem or hint:  # Otherwise a note from reading the sources stays.
            context.say(problem or hint, "warn" if problem else "accent")
    if is_folder:
        state.tab = CORPORA
    elif not opened.place and run.inputs.found_runs:
        state.panel = "datasets"
    _fall_back_on_timeline(context, opened)
    if opened.recalled:
        memory.welcome_back(context, opened.recalled)
    if opened.workspace.unfinished:
        # In line behind the first window, which reading the log would slow down.
        context.reader.submit("log", lambda: None, lambda _: reload(context), lambda _: None)


def _fall_back_on_timeline(context: Context, opened: Opened) -> None:
    """A log that names no data has only its curves to show."""
    state, workspace = context.state, opened.workspace
    if (
        state.tab == BATCH
        and workspace.timeline.loss
        and not (opened.place or workspace.run.prefixes)
    ):
        state.tab = TIMELINE
        context.say(state.notice, "warn")


def show_again(context: Context, opened: Opened) -> None:
    """Show the same run as it is now, and stay in place."""
    state = context.state
    here = _carried_over(state.place, opened)
    state.way_back = [
        replace(earlier, place=_carried_over(earlier.place, opened), browsed=None)
        for earlier in state.way_back
    ]
    cursor, zoom = state.cursor, state.zoom
    take_over(context, replace(opened, place=here))
    tab = BATCH if state.tab == DOCUMENT else state.tab
    with state.together():
        state.cursor = cursor or state.cursor
        state.zoom = zoom
        state.tab = tab


def take_over(context: Context, opened: Opened) -> None:
    state, workspace = context.state, opened.workspace
    workspace.views |= {view.key: view for view in opened.views}
    state.enter(workspace)
    if opened.place:
        context.go(opened.place)
        return
    if workspace.timeline.logged:
        state.cursor = workspace.timeline.logged[0]
    if workspace.run.inputs.found_runs:
        state.notice = "Choose a run in Datasets, and press Enter."
    elif opened.problem:
        problem = explain(opened.problem)
        stop = "" if problem.endswith(".") else "."
        state.notice = f"{problem}{stop} Press o for the settings."


def choose(context: Context, row: DatasetRow) -> None:
    state, workspace = context.state, context.workspace
    if row.corpus and row.segment.config.token_format:  # No index lists its documents.
        open_document(context, row.corpus, 0)
        return

    def locate() -> View:
        if row.corpus:
            return workspace.documents_of(row.segment, row.corpus)
        return workspace.view_of(row.segment, row.stream or "train")

    def opened(view: View) -> None:
        place = workspace.left_at.get(view) or view.first_place()
        if state.cursor and view.schedule and not view.of_training:
            place = view.at_iteration(state.cursor)
        cursor = place.iteration if view.of_training and place.iteration else state.cursor
        with state.together():
            context.jump(place, tab=BATCH)
            state.browsed = row
            state.panel = "batch"
            state.cursor = cursor

    if row.other_run:
        open_other(context, row.other_run, Start())
    else:
        context.reader.submit("open", locate, opened, context.fail)


def offer_runs(context: Context, inputs: Inputs) -> None:
    """Ask which of a folder's runs to open. Esc leaves its corpora in view."""
    start = context.state.options.start
    choices = [
        Choice(run.name, run.made_of, partial(open_other, context, inputs.naming(run), start))
        for run in inputs.found_runs
    ]
    if inputs.corpora:
        corpora = counted(len(inputs.corpora), "corpus", "corpora")
        choices.append(Choice("no run", f"browse and check the {corpora}", lambda: None))
    context.ask(Menu(f"Runs in {listed(inputs.folders)}", choices))


def open_other(context: Context, arguments: Arguments, start: Start) -> None:
    context.state.panel = "batch"
    open_sources(context, arguments, start, partial(show, context), context.fail, as_left=True)


def reload(context: Context) -> None:
    """Read the sources again, and stay at the place that is shown by then."""
    state, arguments = context.state, context.state.arguments
    asked_for = bool(state.workspace and not state.workspace.unfinished)

    def reloaded(opened: Opened) -> None:
        if state.arguments is not arguments:  # Another run has been opened meanwhile.
            return
        show_again(context, opened)
        if not asked_for:
            _fall_back_on_timeline(context, opened)
        elif opened.workspace.timeline.reached:
            context.say(f"The log reaches iteration {opened.workspace.timeline.reached:,}")

    work = partial(_open, arguments, same_stream(state), quickly=False)
    context.worker.submit("reload", work, reloaded, context.fail)


def follow_line(
    context: Context, job: int | None, iteration: int, then: Callable[[], object]
) -> None:
    """Show the line that ends in a job, or with None the one that survives, at an iteration."""
    run = context.workspace.run

    def work() -> Opened:
        return open_run(run.along(job), Start(iteration=iteration))

    def arrive(opened: Opened) -> None:
        state = context.state
        state.way_back = []  # Its places are those of the other line.
        take_over(context, opened)
        with state.together():
            state.cursor = iteration
            state.zoom = None
            state.listing = Listing()
            state.tab = TIMELINE if state.tab == TIMELINE else BATCH
        then()

    context.reader.submit("open", work, arrive, context.fail)


def same_stream(state: State) -> Start:
    place = state.place
    line = state.workspace.run.last_job if state.workspace else None
    if not place or place.view.of_documents:
        return Start(line=line)
    return Start(place.view.stream.name, place.iteration, line=line)


def _open(arguments: Arguments, start: Start, quickly: bool) -> Opened:
    # Which job is which cannot be told from the beginning of a log.
    quickly = quickly and JOB.name not in arguments.flags.values
    return open_inputs(Inputs.read(arguments, quickly), start)


def _open_as_left(arguments: Arguments, start: Start, quickly: bool) -> Opened:
    quickly = quickly and JOB.name not in arguments.flags.values
    inputs, recalled = memory.read_as_left(arguments, start, quickly)
    opened = open_inputs(inputs, replace(start, line=memory.line_as_left(inputs, recalled)))
    opened.recalled = recalled
    if opened.place and opened.place.view.run is opened.workspace.run:
        opened.workspace.views |= {view.key: view for view in opened.views}
        opened.place = memory.place_as_left(opened.workspace, recalled) or opened.place
    return opened


def open_inputs(inputs: Inputs, start: Start) -> Opened:
    run = Run(inputs)
    if start.line:
        run = run.along(start.line)
    elif start.iteration:
        run = run.for_iterations(start.iteration, start.iteration)
    return open_run(run, start)


def open_run(run: Run, start: Start) -> Opened:
    opened = Opened(Workspace.of(run))
    inputs = run.inputs
    try:
        view = opened.workspace.first_view(start.stream)
        opened.views.append(view)
        opened.place = view.first_place()
        if not view.of_training:  # Spikes and the timeline lead to the train stream.
            with suppress(BatchlensError):
                opened.views.append(View.open(view.segment, "train"))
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
    if start.iteration is not None and view.run.segment_at(start.iteration) is not view.segment:
        view = View.open(view.run.segment_at(start.iteration), start.stream)
        opened.views.append(view)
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
