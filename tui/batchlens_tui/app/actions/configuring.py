"""`o`: edit the run's settings, or turn the selected corpus into a run."""

import shlex
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from batchlens.config.config import FLAGS
from batchlens.config.settings import DATA_PATH, TOKENIZER
from batchlens.errors import BatchlensError, Cancelled, explain
from batchlens.sources.arguments import Arguments
from batchlens.sources.source_config import SourceConfig
from batchlens.text.loading import vocabulary_in
from batchlens_tui.app.actions.opening import Opened, Start
from batchlens_tui.app.screens.settings import FIELDS, SettingsForm, Typed, words_typed

if TYPE_CHECKING:
    from batchlens_tui.app.screens.browser import Browser


def edit_settings(browser: "Browser", problem: str) -> None:
    opener, session = browser.opener, browser.opener.session
    entry = browser.datasets.selected if browser.focused is browser.datasets else opener.entry
    arguments, shown = opener.arguments, {}
    with suppress(BatchlensError):
        for setting, given in session.run.config.values.items() if session else ():
            if setting in FIELDS and given.layer >= 0 and not given.unknown:
                shown[setting] = shlex.join(given.words) if setting is DATA_PATH else str(given)
    if entry and entry.corpus and not entry.stream and entry.run.inputs.corpora:
        arguments, shown[DATA_PATH] = entry.arguments, shlex.quote(str(entry.corpus))
        if session and session.run is not entry.run:  # The last run's settings are a fair start.
            arguments = _with_changes(arguments, shown)
    typed = dict(shown)
    if entry and session and session.run.text.tokenizer is None and not session.run.text.failure:
        with suppress(BatchlensError, IndexError):  # One beside the data is offered, never assumed.
            typed[TOKENIZER] = str(vocabulary_in((entry.corpus or entry.run.prefixes[0]).parent))
    _ask(browser, arguments, shown, typed, problem)


def _ask(
    browser: "Browser", arguments: Arguments, before: Typed, typed: Typed, problem: str
) -> None:
    """The form comes back, as it was typed, until there is something to read."""

    def submitted(now: Typed | None) -> None:
        if now is None:
            return

        def failed(error: Exception) -> None:
            if not isinstance(error, Cancelled):
                _ask(browser, arguments, before, now, explain(error))

        def opened(result: Opened) -> None:
            if result.problem:
                failed(result.problem)
            else:
                browser.opener.show(result)
                browser.focus_batch()

        changes = {s: text for s, text in now.items() if text != before.get(s, "")}
        browser.opener.open(_with_changes(arguments, changes), Start(), opened, failed)

    browser.app.push_screen(SettingsForm(typed, problem), submitted)


def _with_changes(arguments: Arguments, changes: Typed) -> Arguments:
    flags = SourceConfig(dict(arguments.flags.values), arguments.flags.flags_seen)
    for setting, text in changes.items():
        flags.set(setting.name, words_typed(setting, text), FLAGS)
    return replace(arguments, flags=flags)
