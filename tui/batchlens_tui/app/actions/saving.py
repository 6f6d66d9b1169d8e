"""What leaves the app: a command, a file of windows, or merged corpora."""

import shlex
from functools import partial
from typing import TYPE_CHECKING

from batchlens.common.phrases import byte_size, counted
from batchlens.common.ranks import Ranks
from batchlens.corpus.merge import merge
from batchlens.corpus.output import new_prefix_of
from batchlens.corpus.paths import prefix_of
from batchlens.errors import DataError
from batchlens.run.export import Export, format_of
from batchlens.run.selection import Selection
from batchlens_tui.app.model.session import library_of
from batchlens_tui.app.panels.status import Prompt

if TYPE_CHECKING:
    from batchlens_tui.app.screens.browser import Browser


def copy_command(browser: "Browser") -> None:
    if not (frame := browser.frame) or frame.sample is None:
        return
    place = frame.request.place
    view, words = place.view, ["batchlens", *place.view.run.inputs.arguments.words]
    if view.of_documents and view.vocabulary and not view.vocabulary.name.endswith("Tokenizer"):
        words += ["--tokenizer", view.vocabulary.name]
    if not view.of_training:
        words += ["--stream", view.stream.name]
    if place.iteration is not None:
        words += ["--iteration", str(place.iteration)]
    command = shlex.join([*words, f"--{view.noun}", str(frame.sample)])
    browser.app.copy_to_clipboard(command)
    browser.status.say(f"Sent to the clipboard: {command}", "good")  # The terminal never confirms.


def write(browser: "Browser", whole_batch: bool = False) -> None:
    if not (frame := browser.frame) or (sample := frame.sample) is None:
        return
    view, iteration = frame.request.place.view, frame.request.place.iteration
    batch = iteration if whole_batch else None

    def save(path: str) -> str:
        if batch:
            chosen = Selection.of_iterations(view.run, view.stream.name, batch, batch)
        else:
            chosen = Selection.of_samples(view.run, view.stream.name, range(sample, sample + 1))
        try:
            Export(chosen).write(path, format_of(path), force=False)
        except DataError as error:
            raise _without_force(error) from None
        return f"Wrote {counted(chosen.count, 'window')} to {path}"

    def answered(path: str) -> None:
        browser.work(partial(save, path.strip()), partial(browser.status.say, look="good"))

    name = f"{view.stream.name}-iteration-{batch}" if batch else f"{view.noun}-{sample}"
    label = f"Write the {'batch' if batch else 'window'} to"
    prompt = Prompt(label, answered, f"{name}.txt", hint=".txt .jsonl .npy")
    if iteration:
        prompt.hint = f"Tab: the {'window' if batch else 'whole batch'}; {prompt.hint}"
        prompt.on_tab = partial(write, browser, not batch)
    browser.status.ask(prompt)


def merge_marked(browser: "Browser") -> None:
    marked, session = browser.datasets.marked, browser.opener.session
    if not (marked and session):
        browser.status.say("Mark corpora first: Space, in the Datasets panel")
        return

    def work(path: str) -> str:
        try:
            return byte_size(merge(marked, new_prefix_of(path), Ranks()).size)
        except DataError as error:
            raise _without_force(error) from None

    def done(path: str, size: str) -> None:
        browser.datasets.marked = []
        entries = library_of(session.run, [prefix_of(path)])
        browser.opener.add_to_library([entry for entry in entries if entry.corpus])
        count = counted(len(marked), "corpus", "corpora")
        browser.status.say(f"Merged {count} into {path}: {size}", "good")

    def answered(path: str) -> None:
        browser.work(partial(work, path.strip()), partial(done, path.strip()))

    label = f"Merge {len(marked)}, in the order marked, into"
    browser.status.ask(Prompt(label, answered, hint="a new prefix"))


def _without_force(error: DataError) -> DataError:
    """The app replaces nothing."""
    return DataError(str(error).replace("give --force to replace it", "choose another name"))
