"""Every action, once. The bindings, the footer and the help all come from this table."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from batchlens_tui.app.actions import (
    checking,
    configuring,
    moving,
    opening,
    saving,
    searching,
    triaging,
)
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.dialogs import Line, Report

BATCH, DATASETS = ("batch", "window"), ("datasets",)


@dataclass(frozen=True)
class Action:
    keys: str
    """As people write them, with blanks between."""
    help: str
    run: Callable[[Context], object] | str | None = None
    """A string names an action of the screen. None is for keys that the focused panel takes."""
    footer: str = ""
    panels: tuple[str, ...] = BATCH
    """Where the footer shows it."""
    needs_place: bool = True

    def __call__(self, context: Context) -> None:
        if self.needs_place and not context.state.place:
            context.say("Nothing is open yet")
        elif callable(self.run):
            self.run(context)


def _help(context: Context) -> None:
    lines = []
    for heading, actions in SECTIONS.items():
        lines += [Line(heading, "accent"), *(Line(f"  {a.keys:<14}{a.help}") for a in actions)]
    context.ask(
        Report("Keys", [*lines, Line(), Line("Underlined targets carry no loss.", "quiet")])
    )


_anywhere = partial(Action, needs_place=False, panels=(*BATCH, *DATASETS))
SECTIONS = {
    "Move": (
        Action("j k", "next or previous row; also arrows, PgUp, PgDn, Home, End"),
        Action("] →", "next iteration", partial(moving.step, direction=1), "next"),
        Action("[ ←", "previous iteration", partial(moving.step, direction=-1)),
        Action(
            "g", "go to 7005, a sample s261314, a token count t535M, or 50%", moving.ask, "go to"
        ),
        _anywhere("s", "next spike", partial(moving.to_spike, direction=1), "spike", panels=BATCH),
        _anywhere("S", "previous spike", partial(moving.to_spike, direction=-1)),
        _anywhere("Tab", "next panel", partial(moving.to_panel, direction=1), "panel"),
        _anywhere("Shift+Tab", "previous panel", partial(moving.to_panel, direction=-1)),
    ),
    "Read": (
        Action("z", "triage the windows here; again for the report", triaging.here, "triage"),
        Action("Z", "triage a range", triaging.ask),
        Action("u", "sort the batch by how unusual its windows are", triaging.toggle_sorting),
        Action("/", "search for a text, ids:1 2 3 or doc:7", searching.ask, "search"),
        _anywhere("n", "next match or suspect", partial(moving.to_result, direction=1)),
        _anywhere("N", "previous match or suspect", partial(moving.to_result, direction=-1)),
        Action("t", "text, tokens with ids, input beside target", moving.next_layout, "tokens"),
        Action("e", "next EOD", "eod(1)", "EOD"),
        Action("E", "previous EOD", "eod(-1)"),
        Action("f", "fill the screen with this panel", "fill"),
    ),
    "Act": (
        Action("Enter", "in Datasets: browse this one", None, "browse", DATASETS),
        _anywhere("o", "edit the run's settings", configuring.edit_settings, "settings"),
        _anywhere("v", "verify the selected run or corpus", checking.verify_selected, "verify"),
        _anywhere("V", "verify everything listed", checking.verify_everything),
        _anywhere("r", "read what the log has gained", opening.reload),
        Action("y", "copy the command for this view", saving.copy_command),
        Action("w", "write this window or batch to a file", saving.write),
        Action("Space", "in Datasets: mark a corpus", None, "mark", DATASETS),
        _anywhere("m", "merge the marked corpora", saving.merge_marked, "merge", panels=DATASETS),
        _anywhere("Esc x Ctrl+C", "cancel long work", moving.cancel),
        _anywhere("?", "this help", _help, "help"),
        _anywhere("q", "quit", "leave", "quit"),
    ),
}
ACTIONS = [action for actions in SECTIONS.values() for action in actions]


def footer(panel: str) -> dict[str, str]:
    return {a.keys.split()[0]: a.footer for a in ACTIONS if a.footer and panel in a.panels}
