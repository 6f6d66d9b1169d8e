"""What the app offers where there is nothing to open: the demo, and the published runs."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from batchlens.common.phrases import listed
from batchlens.corpus.published import PYTHIA_DEDUPED
from batchlens.sources.arguments import Arguments
from batchlens.sources.inputs import Inputs
from batchlens.sources.readers import pythia
from batchlens.storage.cache_folder import cache_folder
from batchlens_tui.app.actions import runs
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.dialogs import Choice, Menu

DEMO_HINT = "Press s to jump to a loss spike, then z to see whether the data caused it."


def offer_examples(context: Context, inputs: Inputs) -> None:
    choices = [Choice("demo", "a small run with loss spikes, made here", partial(_demo, context))]
    for model in pythia.MODELS:
        pile = "the deduplicated Pile" if model.corpus is PYTHIA_DEDUPED else "the Pile"
        choose = partial(_open, context, model.name)
        choices.append(Choice(model.name, f"{pile}, from the hub: 4 MB a step", choose))
    context.ask(Menu(f"No run in {listed(inputs.folders)}: try one of these", choices))


def _open(context: Context, source: str) -> None:
    state = context.state
    state.notice = f"Opening {source}…"
    runs.open_other(context, replace(state.arguments, sources=(source,)), state.options.start)


def _demo(context: Context) -> None:
    def make() -> Path:
        from batchlens.demo import make_demo

        return make_demo(cache_folder() / "demo")

    def show(opened: runs.Opened) -> None:
        runs.show(context, opened)
        context.say(DEMO_HINT, "accent")

    def made(log: Path) -> None:
        start = context.state.options.start
        runs.open_sources(context, Arguments((str(log),)), start, show, context.fail_in_place)

    context.state.notice = "Making the demo…"
    context.state.panel = "batch"
    context.reader.submit("open", make, made, context.fail_in_place)
