"""`o`: edit the run's settings, or turn the selected corpus into a run."""

import shlex
from dataclasses import replace
from functools import partial

from batchlens.config.config import FLAGS
from batchlens.config.missing import known, settled
from batchlens.config.settings import DATA_PATH, TOKENIZER
from batchlens.errors import Cancelled, explain
from batchlens.sources.arguments import Arguments
from batchlens.sources.source_config import SourceConfig
from batchlens.text.loading import vocabulary_in
from batchlens.trainers.choosing import TrainerUnknown
from batchlens_tui.app.actions import opening
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.actions.opening import Opened
from batchlens_tui.app.model.dialogs import Form, Typed
from batchlens_tui.app.model.form import FIELDS, words_typed
from batchlens_tui.app.state import Start


def begin(context: Context) -> None:
    """Open what the command line names, and ask for the trainer if that is all that is missing."""

    def opened(result: Opened) -> None:
        opening.show(context, result)
        if isinstance(result.problem, TrainerUnknown):
            edit_settings(context, "Which trainer ran this? They order data differently.")

    state = context.state
    state.update(notice="Opening…")
    opening.open_sources(
        context, state.arguments, state.options.start, opened, context.fail_in_place
    )


def edit_settings(context: Context, problem: str = "") -> None:
    state, session = context.state, context.state.session
    row = state.selected if state.panel == "datasets" else state.browsed
    arguments, shown = state.arguments, {}
    for setting, given in session.run.config.values.items() if session else ():
        if setting in FIELDS and given.layer >= 0 and not given.unknown:
            shown[setting] = shlex.join(given.words) if setting is DATA_PATH else str(given)
    if row and row.corpus and not row.stream and row.run.inputs.corpora:
        arguments, shown[DATA_PATH] = row.arguments, shlex.quote(str(row.corpus))
        if session and session.run is not row.run:  # The last run's settings are a fair start.
            arguments = _with_changes(arguments, shown)
    typed = dict(shown)
    if row and session and not (session.run.text.tokenizer or session.run.text.failure):
        for corpus in [row.corpus] if row.corpus else row.run.prefixes[:1]:
            # One beside the data is offered, and never assumed.
            if beside := known(settled(partial(vocabulary_in, corpus.parent))):
                typed[TOKENIZER] = str(beside)
    _ask(context, arguments, shown, typed, problem)


def _ask(context: Context, arguments: Arguments, before: Typed, typed: Typed, problem: str) -> None:
    """The form comes back, as it was typed, until there is something to read."""

    def submitted(now: Typed) -> None:
        def failed(error: Exception) -> None:
            if not isinstance(error, Cancelled):
                _ask(context, arguments, before, now, explain(error))

        def opened(result: Opened) -> None:
            if result.problem:
                failed(result.problem)
            else:
                opening.show(context, result)
                context.state.update(panel="batch")

        changes = {s: text for s, text in now.items() if text != before.get(s, "")}
        opening.open_sources(context, _with_changes(arguments, changes), Start(), opened, failed)

    context.ask(Form(typed, problem, submitted))


def _with_changes(arguments: Arguments, changes: Typed) -> Arguments:
    flags = SourceConfig(dict(arguments.flags.values), arguments.flags.flags_seen)
    for setting, text in changes.items():
        flags.set(setting.name, words_typed(setting, text), FLAGS)
    return replace(arguments, flags=flags)
