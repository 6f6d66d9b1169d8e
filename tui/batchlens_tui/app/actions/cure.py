"""Tracing marked documents to their raw rows, and writing a corpus without them."""

import glob
import os
import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path

from batchlens.common.arrays import ints
from batchlens.common.phrases import counted
from batchlens.corpus.output import new_prefix_of
from batchlens.errors import SettingError
from batchlens.run.corpus_names import NEEDS_AN_INDEX, indexed_corpus
from batchlens.run.run import Run
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.dialogs import Choice, Line, Menu, Prompt, Report
from batchlens_tui.app.model.workspace import Workspace
from batchlens_tui.terminal import table_lines

Junk = dict[Path, list[int]]
"""Each corpus's documents, ascending."""


def ask_to_trace(context: Context, junk: Junk) -> None:
    def ask(prefix: Path) -> None:
        def answered(typed: str) -> None:
            context.work(
                partial(_trace, context.workspace.run, prefix, junk[prefix], typed), context.ask
            )

        name = context.workspace.legend.name(prefix)
        hint = "files, a folder or *.jsonl; then --field NAME if it is not text"
        context.ask(Prompt(f"Raw files of {name}", answered, hint=hint))

    _choose_corpus(context, junk, ask)


def ask_to_clean(context: Context, junk: Junk) -> None:
    def ask(prefix: Path, keep_order: bool = True) -> None:
        def answered(typed: str) -> None:
            work = partial(_clean, context.workspace, prefix, junk[prefix], typed, keep_order)
            context.write(work, context.ask)

        count = counted(len(junk[prefix]), "document")
        if keep_order:
            label = f"Replace {count} in a new corpus"
            other_way = "Tab: remove them"
        else:
            label = f"Remove {count} in a new corpus"
            other_way = "Tab: keep the order"
        switch = partial(ask, prefix, not keep_order)
        context.ask(Prompt(label, answered, f"{prefix.name}-clean", other_way, switch))

    _choose_corpus(context, junk, ask)


def _choose_corpus(context: Context, junk: Junk, then: Callable[[Path], object]) -> None:
    if junk and context.workspace.run.config.token_format:
        context.say(f"This run's files hold bare tokens, and {NEEDS_AN_INDEX}", "warn")
    elif not junk:
        context.say("No document is ticked. To mark one of a window's, press m and then Tab")
    elif len(junk) == 1:
        then(next(iter(junk)))
    else:
        workspace = context.workspace
        choices = []
        for prefix, documents in junk.items():
            about = counted(len(documents), "document")
            if prefix in workspace.cleaned:
                about += f", cleaned as {workspace.cleaned[prefix].name}"
            choices.append(Choice(workspace.legend.name(prefix), about, partial(then, prefix)))
        context.ask(Menu("Which corpus?", choices))


def _trace(run: Run, prefix: Path, documents: list[int], typed: str) -> Report:
    # Imported here, as in `_clean`, so that the app starts without them.
    from batchlens.trace.raw_files import files_named
    from batchlens.trace.scan import trace
    from batchlens_tui.reports import trace as wording

    patterns, _, field = typed.partition(" --field ")
    files = files_named(_expanded(patterns))
    text = run.documents_of(prefix).text
    traced = trace(indexed_corpus(run, prefix), documents, text, files, field.strip() or "text")
    lines = [Line(problem, "bad") for problem in traced.problems]
    lines += [Line(caveat, "warn") for caveat in wording.caveats(traced)]
    heading, *rows = table_lines(wording.rows(traced), right=(0, 2))
    return Report(wording.count(traced), [*lines, Line(heading, "quiet"), *map(Line, rows)])


def _expanded(typed: str) -> list[str]:
    if os.path.exists(os.path.expanduser(typed.strip())):
        return [typed.strip()]
    try:
        words = shlex.split(typed)
    except ValueError as error:
        raise SettingError(f"{typed}: {error}") from None
    names = []
    for word in words:
        names += sorted(glob.glob(os.path.expanduser(word))) or [word]
    return names


def _clean(
    workspace: Workspace, prefix: Path, documents: list[int], typed: str, keep_order: bool
) -> Report:
    from batchlens.clean import clean
    from batchlens_tui.reports import clean as wording

    run = workspace.run
    corpus, junk = indexed_corpus(run, prefix), ints(documents)
    cleaned = clean(run, corpus, junk, new_prefix_of(typed.strip()), keep_order, force=False)
    if keep_order:
        workspace.cleaned[corpus.prefix] = cleaned.prefix
    lines = wording.account(run, corpus, junk, cleaned, keep_order, workspace.cleaned)
    return Report("A clean corpus", list(map(Line, lines)))
