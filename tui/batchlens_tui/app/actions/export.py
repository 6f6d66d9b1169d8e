"""What leaves the app: a command, a file of windows, or a report."""

import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from batchlens.common.escapes import as_command
from batchlens.common.phrases import counted
from batchlens.corpus.output import staged
from batchlens.errors import OutputExists
from batchlens.run.export import Export, format_of
from batchlens.run.selection import select_iterations, select_samples
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.dialogs import Prompt, Report
from batchlens_tui.app.model.view import Place
from batchlens_tui.app.state import DOCUMENT, State


def _in_view(state: State) -> tuple[Place, int] | None:
    """Return the document or the window that is on screen, and its number."""
    if state.tab == DOCUMENT and state.document:
        return Place(state.document.view, None, state.document.number), state.document.number
    if state.frame and state.frame.sample is not None:
        return state.frame.request.place, state.frame.sample
    return None


def copy_command(context: Context) -> None:
    shown = _in_view(context.state)
    if not shown:
        return
    place, sample = shown
    view, words = place.view, ["batchlens"]
    if place.iteration is None:
        words += [*view.run.words, *view.segment.job_flag(None)]
    else:
        words += view.run.words_for(place.iteration, place.iteration)
    if view.of_documents and view.vocabulary and not view.vocabulary.name.endswith("Tokenizer"):
        words += ["--tokenizer", view.vocabulary.name]
    if not view.of_training:
        words += ["--stream", view.stream.name]
    if place.iteration is not None:
        words += ["--iteration", str(place.iteration)]
    command = as_command([*words, f"--{view.noun}", str(sample)])
    context.copy(command)
    context.say(f"Sent to the clipboard: {command}", "good")  # The terminal never confirms.


def write(context: Context, whole_batch: bool = False) -> None:
    shown = _in_view(context.state)
    if not shown:
        return
    place, sample = shown
    view, iteration = place.view, place.iteration
    batch = iteration if whole_batch else None
    noun = "document" if view.of_documents else "window"

    def save(path: str) -> str:
        if batch:
            chosen = select_iterations(view.run, view.stream.name, batch, batch)
        else:
            chosen = [select_samples(view.segment, view.stream.name, range(sample, sample + 1))]
        _unused(path)
        export = Export(chosen)
        export.write(path, format_of(path), force=False)
        return f"Wrote {counted(export.count, noun)} to {path}"

    def answered(path: str) -> None:
        context.write(partial(save, path.strip()), partial(context.say, style="good"))

    name = f"{view.stream.name}-iteration-{batch}" if batch else f"{view.noun}-{sample}"
    label = f"Write the {'batch' if batch else noun} to"
    prompt = Prompt(label, answered, f"{name}.txt", hint=".txt .jsonl .npy", is_path=True)
    if iteration:
        prompt.hint = f"Tab: the {'window' if batch else 'whole batch'}; {prompt.hint}"
        prompt.on_tab = partial(write, context, not batch)
    context.ask(prompt)


def copy_report(context: Context, report: Report, copied: Callable[[], object]) -> None:
    def copy(text: str) -> None:
        context.copy(text)
        copied()

    context.work(report.as_markdown, copy)


def write_report(context: Context, report: Report) -> None:
    def save(path: str) -> str:
        with staged([_unused(path)], durable=False) as (temporary,):
            temporary.write_text(report.as_markdown(), "utf-8", "surrogateescape")
        return f"Wrote {path}"

    def answered(path: str) -> None:
        context.write(partial(save, path.strip()), partial(context.say, style="good"))

    words = re.findall("[a-z0-9]+", report.heading.lower().replace(",", ""))
    name = "-".join(dict.fromkeys(words[:6]))
    context.ask(Prompt("Write the report to", answered, f"{name}.md", is_path=True))


def _unused(typed: str) -> Path:
    """Return the path, or refuse one that exists: the app replaces nothing."""
    path = os.path.expanduser(typed)
    if os.path.lexists(path):
        raise OutputExists(f"{typed} exists")
    return Path(path)
