"""What leaves the app: a command, a file of windows, or merged corpora."""

import os
import re
from functools import partial
from pathlib import Path

from batchlens.common.escaping import as_command
from batchlens.common.phrases import byte_size, counted
from batchlens.common.ranks import Ranks
from batchlens.corpus.merge import merge
from batchlens.corpus.output import new_prefix_of, staged
from batchlens.corpus.paths import prefix_of
from batchlens.errors import OutputExists
from batchlens.run.export import Export, format_of
from batchlens.run.selection import Selection
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.dialogs import Prompt, Report
from batchlens_tui.app.model.session import library_of
from batchlens_tui.app.state import CORPORA


def copy_command(context: Context) -> None:
    if not (frame := context.state.frame) or frame.sample is None:
        return
    place = frame.request.place
    view, words = place.view, ["batchlens", *place.view.run.inputs.arguments.words]
    if view.of_documents and view.vocabulary and not view.vocabulary.name.endswith("Tokenizer"):
        words += ["--tokenizer", view.vocabulary.name]
    if not view.of_training:
        words += ["--stream", view.stream.name]
    if place.iteration is not None:
        words += ["--iteration", str(place.iteration)]
    command = as_command([*words, f"--{view.noun}", str(frame.sample)])
    context.copy(command)
    context.say(f"Sent to the clipboard: {command}", "good")  # The terminal never confirms.


def write(context: Context, whole_batch: bool = False) -> None:
    if not (frame := context.state.frame) or (sample := frame.sample) is None:
        return
    view, iteration = frame.request.place.view, frame.request.place.iteration
    batch = iteration if whole_batch else None

    def save(path: str) -> str:
        if batch:
            chosen = Selection.of_iterations(view.run, view.stream.name, batch, batch)
        else:
            chosen = Selection.of_samples(view.run, view.stream.name, range(sample, sample + 1))
        _unused(path)
        Export(chosen).write(path, format_of(path), force=False)
        return f"Wrote {counted(chosen.count, 'window')} to {path}"

    def answered(path: str) -> None:
        context.write(partial(save, path.strip()), partial(context.say, look="good"))

    name = f"{view.stream.name}-iteration-{batch}" if batch else f"{view.noun}-{sample}"
    label = f"Write the {'batch' if batch else 'window'} to"
    prompt = Prompt(label, answered, f"{name}.txt", hint=".txt .jsonl .npy")
    if iteration:
        prompt.hint = f"Tab: the {'window' if batch else 'whole batch'}; {prompt.hint}"
        prompt.on_tab = partial(write, context, not batch)
    context.ask(prompt)


def copy_report(context: Context, report: Report) -> None:
    def copy(text: str) -> None:
        context.copy(text)
        context.say("Sent to the clipboard as Markdown. w writes a file instead", "good")

    context.work(report.as_markdown, copy)


def write_report(context: Context, report: Report) -> None:
    def save(path: str) -> str:
        with staged([_unused(path)], durable=False) as (temporary,):
            temporary.write_text(report.as_markdown(), "utf-8", "surrogateescape")
        return f"Wrote {path}"

    def answered(path: str) -> None:
        context.write(partial(save, path.strip()), partial(context.say, look="good"))

    name = "-".join(re.findall("[a-z0-9]+", report.heading.lower().replace(",", ""))[:6])
    context.ask(Prompt("Write the report to", answered, f"{name}.md"))


def _unused(typed: str) -> Path:
    """The app replaces nothing."""
    if os.path.lexists(path := os.path.expanduser(typed)):
        raise OutputExists(f"{typed} exists")
    return Path(path)


def mark(context: Context) -> None:
    state = context.state
    corpus = state.corpus if state.tab == CORPORA else state.selected and state.selected.corpus
    if corpus:
        others = [other for other in state.marked if other != corpus]
        state.update(marked=others if corpus in state.marked else [*state.marked, corpus])
        context.perform("down")


def merge_marked(context: Context) -> None:
    marked, session = context.state.marked, context.state.session
    if not (marked and session):
        context.say("Mark corpora first: Space, in Datasets or Corpora")
        return

    def work(path: str) -> str:
        return byte_size(merge(marked, new_prefix_of(path), Ranks()).size)

    def done(path: str, size: str) -> None:
        merged = [row for row in library_of(session.run, [prefix_of(path)]) if row.corpus]
        context.state.update(marked=[], library=[*context.state.library, *merged])
        count = counted(len(marked), "corpus", "corpora")
        context.say(f"Merged {count} into {path}: {size}", "good")

    def answered(path: str) -> None:
        context.write(partial(work, path.strip()), partial(done, path.strip()))

    label = f"Merge {len(marked)}, in the order marked, into"
    context.ask(Prompt(label, answered, hint="a new prefix"))
