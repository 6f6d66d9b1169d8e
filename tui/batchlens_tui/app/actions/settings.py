"""`o`: edit the run's settings, or turn the selected corpus into a run."""

import shlex
from functools import partial

from batchlens.config.missing import known, or_missing
from batchlens.config.settings import DATA_PATH, PATH_MAP, TOKENIZER
from batchlens.errors import Cancelled, DataError, explain
from batchlens.run.segment import Segment
from batchlens.sources.arguments import Arguments
from batchlens.sources.inputs import Inputs
from batchlens.text.loader import vocabulary_in
from batchlens.trainers.registry import TrainerUnknown
from batchlens_tui.app.actions import comparison, pair, runs, start
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.actions.runs import Opened
from batchlens_tui.app.model.dialogs import Form, Typed
from batchlens_tui.app.model.form import EDITED, Filling, edits, with_edits
from batchlens_tui.app.state import CORPORA, Start


def begin(context: Context) -> None:
    """Open what the command line names, and ask for the trainer if that is all that is missing."""

    def opened(result: Opened) -> None:
        runs.show(context, result)
        if state.options.other:
            pair.open_other(context)
        run = result.workspace.run
        if run.inputs.found_runs and not known(run.segment.stream().schedule_or_missing):
            runs.offer_runs(context, run.inputs)
        elif run.inputs.folders and not (run.prefixes or run.log or run.inputs.mapped_runs):
            start.offer_examples(context, run.inputs)
        elif isinstance(result.problem, TrainerUnknown):
            edit_settings(context, "Which trainer ran this? They order data differently.")

    state = context.state
    state.notice = "Opening…"
    as_left = not state.options.hint  # The demo is new each time, and its hint is for its start.
    runs.open_sources(
        context, state.arguments, state.options.start, opened, context.fail_in_place, as_left
    )


def edit_settings(context: Context, problem: str = "") -> None:
    state, workspace = context.state, context.state.workspace
    if not workspace:
        _mend_settings(context, problem)
        return
    row = state.selected if state.panel == "datasets" else state.browsed
    if state.tab == CORPORA:
        row = next((row for row in state.library if row.corpus == state.corpus), row)
    arguments = state.arguments
    filling = Filling.of_config(_segment_in_view(context).config)
    if row and row.corpus and not row.stream and row.run.inputs.corpora:
        arguments = row.arguments
        filling.put(DATA_PATH, shlex.quote(str(row.corpus)), "selected")
        if workspace.run is not row.run:  # The last run's settings are a fair start.
            arguments = with_edits(arguments, filling.typed)
    before = dict(filling.typed)
    if row and not (workspace.run.text.tokenizer or workspace.run.text.failure):
        corpora = [row.corpus] if row.corpus else row.run.prefixes[:1]
        for corpus in corpora:
            # One beside the data is offered, and never assumed.
            beside = known(or_missing(partial(vocabulary_in, corpus.parent)))
            if beside:
                filling.put(TOKENIZER, str(beside), "beside the data")
    _ask(context, arguments, before, filling, problem)


def _segment_in_view(context: Context) -> Segment:
    """A restart may have changed the settings, so the form has those of the place on screen."""
    place, run = context.state.place, context.workspace.run
    if place and place.view.run is run:
        return place.view.segment
    return run.segment


def _mend_settings(context: Context, problem: str) -> None:
    """No run could be opened, so the form shows what the sources say, right or wrong."""
    arguments = context.state.arguments

    def ask(filling: Filling, problem: str) -> None:
        if context.state.workspace:  # It was only slow to open.
            edit_settings(context)
        else:
            _ask(context, arguments, filling.typed, filling, problem)

    context.reader.submit(
        "settings",
        lambda: Filling.of(Inputs.read(arguments, quickly=True).said()),
        lambda filling: ask(filling, problem or context.state.notice),
        lambda error: ask(Filling.of(arguments.flags.values), explain(error)),
    )


def _ask(
    context: Context, arguments: Arguments, before: Typed, filling: Filling, problem: str
) -> None:
    """The form comes back, as it was typed, until there is something to read."""

    def submitted(now: Typed) -> None:
        def failed(error: Exception) -> None:
            if not isinstance(error, Cancelled):
                origins = filling.origins | dict.fromkeys(edits(filling.typed, now), EDITED)
                _ask(context, arguments, before, Filling(dict(now), origins), explain(error))

        def opened(result: Opened) -> None:
            # A damaged or missing corpus is no reason to refuse a setting that does not name it.
            only_the_data = isinstance(result.problem, DataError) and result.place
            if result.problem and (not only_the_data or changes.keys() & {DATA_PATH, PATH_MAP}):
                failed(result.problem)
            else:
                runs.show(context, result)
                context.state.panel = "batch"

        changes = edits(before, now)
        runs.open_sources(context, with_edits(arguments, changes), Start(), opened, failed)

    workspace = context.state.workspace
    has_order = workspace and any(workspace.streams.values()) and not workspace.run.plan.undecided
    compare = partial(comparison.start, context, _segment_in_view(context)) if has_order else None
    context.ask(Form(filling.typed, problem, submitted, filling.origins, compare))
