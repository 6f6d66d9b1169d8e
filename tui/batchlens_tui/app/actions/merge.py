"""Selecting corpora, and merging them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from batchlens.common.phrases import byte_size, counted
from batchlens.common.ranks import Ranks
from batchlens.corpus.merge import merge
from batchlens.corpus.output import new_prefix_of
from batchlens.corpus.paths import prefix_of
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.dialogs import Prompt
from batchlens_tui.app.model.legend import Legend
from batchlens_tui.app.model.workspace import library_of
from batchlens_tui.app.state import CORPORA

_NAMED = 4


def mark(context: Context) -> None:
    state = context.state
    corpus = state.corpus
    if state.tab != CORPORA:
        corpus = state.selected.corpus if state.selected else None
    if not corpus:
        return
    if corpus in state.marked:
        state.marked = [other for other in state.marked if other != corpus]
    else:
        state.marked = [*state.marked, corpus]
    context.perform("down")
    if state.workspace:
        context.say(_selection(state.marked, state.workspace.legend))


def _selection(marked: Sequence[Path], legend: Legend) -> str:
    if not marked:
        return ""
    names = list(map(legend.name, marked[-_NAMED:]))
    if len(marked) > _NAMED:
        names.insert(0, "…")
    return f"{len(marked):,} selected: {', '.join(names)} · : then merge joins them"


def merge_marked(context: Context) -> None:
    marked, workspace = context.state.marked, context.state.workspace
    if not (marked and workspace):
        context.say("Select corpora first: Space, in Datasets or Corpora")
        return

    def work(path: str) -> str:
        return byte_size(merge(list(marked), new_prefix_of(path), Ranks()).size)

    def done(path: str, size: str) -> None:
        merged = [row for row in library_of(workspace.run, [prefix_of(path)]) if row.corpus]
        with context.state.together():
            context.state.marked = []
            context.state.library = [*context.state.library, *merged]
        count = counted(len(marked), "corpus", "corpora")
        context.say(f"Merged {count} into {path}: {size}", "good")

    def answered(path: str) -> None:
        context.write(partial(work, path.strip()), partial(done, path.strip()))

    label = f"Merge {len(marked)}, in the order selected, into"
    context.ask(Prompt(label, answered, hint="a new prefix", is_path=True))
