"""Selecting corpora, and merging them."""

from functools import partial

from batchlens.common.phrases import byte_size, counted
from batchlens.common.ranks import Ranks
from batchlens.corpus.merge import merge
from batchlens.corpus.output import new_prefix_of
from batchlens.corpus.paths import prefix_of
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.dialogs import Prompt
from batchlens_tui.app.model.workspace import library_of
from batchlens_tui.app.state import CORPORA

_NAMED = 4


def mark(context: Context) -> None:
    state = context.state
    corpus = state.corpus if state.tab == CORPORA else state.selected and state.selected.corpus
    if corpus:
        others = [other for other in state.marked if other != corpus]
        state.marked = others if corpus in state.marked else [*state.marked, corpus]
        context.perform("down")
        workspace = state.workspace
        if workspace:
            names = ", ".join(map(workspace.legend.name, state.marked[-_NAMED:]))
            more = "…, " * (len(state.marked) > _NAMED)
            context.say(
                f"{len(state.marked):,} selected: {more}{names} · : then merge joins them"
                if names
                else ""
            )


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
