"""`batchlens A --to B`: opening the other run, switching to it, and comparing the two."""

from dataclasses import replace
from functools import partial

from batchlens.analysis.compare import Comparison, compare_runs
from batchlens.analysis.differences import differences_of_runs
from batchlens.config import settings
from batchlens.errors import BatchlensError, SettingError, explain
from batchlens.run.run import Run
from batchlens.sources.arguments import Arguments, parse_arguments
from batchlens.sources.inputs import Inputs
from batchlens.sources.source_config import SourceConfig
from batchlens_tui.app.actions import runs, timeline
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.dialogs import Line, Report
from batchlens_tui.app.model.pair import (
    Pairing,
    SharedBatch,
    goes_by_tokens,
    same_place,
    shared_batch,
)
from batchlens_tui.app.model.run_names import names_of_pair
from batchlens_tui.app.model.view import Place
from batchlens_tui.app.model.workspace import Workspace
from batchlens_tui.app.state import BATCH, DOCUMENT, TIMELINE, Start
from batchlens_tui.reports import compare as wording

_ONLY_ONE = "Only one run is open. `batchlens A --to B` opens two"
_OF_THIS_MACHINE = (settings.PATH_MAP.name, settings.TOKENIZER.name)


def open_other(context: Context) -> None:
    state = context.state

    def opened(result: runs.Opened) -> None:
        other, ours = result.workspace, context.workspace
        other.views |= {view.key: view for view in result.views}
        with state.together():
            state.other = other
            state.by_tokens = goes_by_tokens(ours.timeline, other.timeline)
            has_not_moved = not state.way_back and state.options.start == Start()
            if has_not_moved and state.tab == BATCH and other.timeline.loss and ours.run.log:
                state.tab = TIMELINE

    def failed(error: Exception) -> None:
        context.say(f"The run after --to cannot be opened. {explain(error)}", "bad")

    work = partial(_open, state.arguments, state.options.other)
    context.worker.submit("other", work, opened, failed)


def _open(ours: Arguments, words: tuple[str, ...]) -> runs.Opened:
    """Flags alone change our run. Sources are a run of their own, if they are enough for one."""
    theirs = parse_arguments(words)
    changed = Arguments((*ours.sources, *theirs.sources), _laid_over(ours.flags, theirs.flags))
    if theirs.sources:
        local = {n: given for n, given in ours.flags.values.items() if n in _OF_THIS_MACHINE}
        flags = _laid_over(SourceConfig(local), theirs.flags)
        run = Run(Inputs.read(Arguments(theirs.sources, flags)))
        if run.inputs.found_runs and not run.log:
            raise SettingError(f"{theirs.sources[0]} holds several runs: name one of them")
        if run.log or (run.plan.is_training_run and not run.plan.undecided):
            return runs.open_run(run, Start())
    opened = runs.open_inputs(Inputs.read(changed), Start())
    if opened.problem and not opened.place:
        raise opened.problem
    return opened


def _laid_over(lower: SourceConfig, upper: SourceConfig) -> SourceConfig:
    flags_seen = lower.flags_seen | upper.flags_seen
    return SourceConfig(lower.values | upper.values, flags_seen=flags_seen)


def describe(context: Context) -> None:
    """Find what sets the two apart, whenever either has been opened anew."""
    state = context.state
    ours, other = state.workspace, state.other
    if not (ours and other):
        return
    if other.legend.names != ours.legend.names or other.legend.numbers != ours.legend.numbers:
        legend = ours.legend.joined(other.legend)
        ours.use_legend(legend)
        other.use_legend(legend)

    def work() -> Pairing:
        names = names_of_pair(ours.run.inputs.arguments, other.run.inputs.arguments)
        return Pairing(names, differences_of_runs(ours.run, other.run))

    def done(pairing: Pairing) -> None:
        if state.other is other:
            state.pairing = pairing

    context.filler.submit("pair", work, done, context.fail)


def compare_batch(context: Context) -> None:
    """Count the windows that the other run read too. That may build its order, so it waits."""
    state = context.state
    other, summary = state.other, state.summary
    if not (other and summary and summary.place.iteration and state.tab == BATCH):
        return
    batch = summary.place
    if state.shared and state.shared.batch == batch:
        return
    then = same_place(
        context.workspace.timeline,
        other.timeline,
        summary.place.iteration,
        state.by_tokens and batch.view.of_training,
    )

    def done(shared: SharedBatch) -> None:
        state.shared = shared

    def failed(error: Exception) -> None:
        if not isinstance(error, BatchlensError):  # `=` shows why its batch cannot be read.
            context.fail(error)

    context.checker.submit("shared", partial(shared_batch, batch, other, then), done, failed)


def switch(context: Context) -> None:
    """Show the other run at the same place, or as near to it as that run goes."""
    state = context.state
    ours, other, here = state.workspace, state.other, state.place
    if not (ours and other):
        if state.tab == TIMELINE:  # It is + without the shift key.
            timeline.zoom(context, 0.5)
        else:
            context.say(_ONLY_ONE)
        return
    if ours.unfinished:
        context.say("The log is still being read")
        return

    def there(iteration: int) -> int:
        return same_place(ours.timeline, other.timeline, iteration, state.by_tokens)[1]

    wanted = there(state.cursor or 1)
    stream = here.view.stream.name if here and not here.view.of_documents else "train"
    row = here.row if here and not here.view.of_documents else 0

    def locate() -> runs.Opened:
        try:
            return runs.Opened(other, _place_in(other, stream, wanted, row))
        except BatchlensError as error:
            return runs.Opened(other, problem=error)

    def arrive(opened: runs.Opened) -> None:
        if state.other is not other:
            return
        zoom, pairing = state.zoom, state.pairing
        whole = other.timeline.whole
        with state.together():
            state.other = state.workspace
            state.pairing = pairing and Pairing(pairing.names[::-1], pairing.differences.reversed())
            state.way_back = []  # Its places are those of the run that is left.
            state.zoom = state.anchor = None
            runs.take_over(context, opened)
            state.cursor = max(whole[0], min(wanted, whole[1])) if whole else None
            if zoom and state.cursor:
                first, last = map(there, zoom)
                state.zoom = other.timeline.fitted(first, last - first + 1)
                state.zoom = state.zoom_holding(state.cursor)
            if state.tab == DOCUMENT:
                state.tab = BATCH
        if state.cursor and state.cursor != wanted:
            context.say(f"This run has no iteration {wanted:,}: this is the nearest", "warn")

    if (other.run.segment_at(wanted), stream) in other.views:
        arrive(locate())  # At once, so that keys typed ahead find the other run.
    else:
        context.reader.submit("go", locate, arrive, context.fail)


def _place_in(workspace: Workspace, stream: str, iteration: int, row: int) -> Place:
    view = workspace.view_of(workspace.run.segment_at(iteration), stream)
    place = view.first_place()
    if view.schedule:
        place = Place(view, view.schedule.at_or_before(iteration))
    return replace(place, row=min(row, place.size - 1))


def show_differences(context: Context) -> None:
    state = context.state
    ours, other, pairing = state.workspace, state.other, state.pairing
    if not (ours and other and pairing):
        context.say(_ONLY_ONE)
        return

    def work() -> Comparison | BatchlensError:
        try:
            return compare_runs(ours.run, other.run)
        except BatchlensError as error:  # The settings are still worth showing.
            return error

    def show(result: Comparison | BatchlensError) -> None:
        if isinstance(result, BatchlensError):
            lines = [Line(f"The orders cannot be compared. {explain(result)}", "warn")]
        else:
            style = "good" if result.first_difference is None else "warn"
            lines = [Line(wording.verdict(result), style)]
        differences = pairing.differences
        sections = {
            "Settings": list(map(wording.setting_change, differences.settings)),
            "Weights": wording.weight_changes(differences.weights, ours.legend.names),
        }
        for heading, texts in sections.items():
            if texts:
                lines += [Line(), Line(heading, "strong"), *(Line(f"  {text}") for text in texts)]
        context.ask(Report(" → ".join(pairing.names), lines))

    context.work(work, show)
