"""Every action, once. The bindings, the footer, the help and the palette come from this table."""
# ruff: noqa: E501 (an action a line reads best)

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from batchlens_tui.app.actions import (
    confirm,
    copies,
    documents,
    export,
    exposure,
    follow,
    jobs,
    listing,
    mark_edits,
    mark_list,
    merge,
    navigation,
    pair,
    results,
    runs,
    search,
    settings,
    timeline,
    triage,
    verify,
)
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.dialogs import Choice, Line, Menu, Report
from batchlens_tui.app.state import BATCH, CORPORA, DOCUMENT, HEADER, TIMELINE, State

# Where a key applies: a panel of the batch view, or one of the other views.
WINDOWS, DATASETS = ("batch", "window"), ("datasets",)
PANELS = (*WINDOWS, *DATASETS, HEADER)
TEXTS = (*WINDOWS, DOCUMENT)
IN_RUN = (*PANELS, TIMELINE)
ANYWHERE = (*IN_RUN, CORPORA, DOCUMENT)


@dataclass(frozen=True)
class Action:
    keys: str
    """As people write them, with blanks between."""
    name: str
    """The same in the footer, the help and the palette."""
    detail: str
    run: Callable[[Context], object] | str | None = None
    """A string names an action of the screen. None is for keys that the focused panel takes."""
    where: tuple[str, ...] = ANYWHERE
    needs_place: bool = False

    def __call__(self, context: Context) -> None:
        if self.needs_place and not context.state.place:
            context.say(navigation.why_nothing_is_open(context.state))
        elif isinstance(self.run, str):
            context.perform(self.run)
        elif self.run:
            self.run(context)


def _help(context: Context) -> None:
    here = keys_in_force(context.state)
    offered = (action_for(key, here) for key in footer(context.state))
    first = [a for a in offered if a and a.name not in ("help", "quit")]
    sections = sorted(SECTIONS.items(), key=lambda section: here not in section[1][0].where)
    lines = []
    for heading, actions in [("Here", first), *sections]:
        rows = (Line(row, is_cut=True) for row in _help_rows(actions))
        lines += [Line(heading, "accent strong"), *rows, Line()]
    context.ask(Report("Keys", [*lines, *(Line(text, "quiet") for text in _SIGNS)]))


def _help_rows(actions: Sequence[Action]) -> list[str]:
    """An action that only goes the other way shares a row with its twin."""
    backs = {a.name.replace("previous", "next"): a for a in actions if "previous " in a.name}
    names = {action.name for action in actions}
    rows = []
    for action in actions:
        detail = action.detail
        if "previous " in action.name and action.name.replace("previous", "next") in names:
            continue
        if action.name in backs:
            detail = "; ".join(filter(None, [detail, f"{backs[action.name].keys} goes back"]))
        rows.append(f"  {action.keys:<10} {action.name:<18}{detail}")
    return rows


def _palette(context: Context) -> None:
    here = keys_in_force(context.state)
    actions = [a for a in ACTIONS if a.run and here in a.where and a.run is not _palette]
    choices = [
        Choice(a.name, f"{a.keys.partition(' ')[0]:<10}{a.detail}", partial(a, context))
        for a in actions
    ]
    context.ask(Menu("Palette", [*choices, *context.themes()]))


def _browse(context: Context) -> None:
    if context.state.selected:
        runs.choose(context, context.state.selected)


def _pair(
    keys: tuple[str, str],
    noun: str,
    detail: str,
    run: Callable[..., object],
    where: tuple[str, ...],
) -> tuple[Action, Action]:
    """Return the actions that go to the next of something, and to the one before."""
    forth, back = (partial(run, direction=direction) for direction in (1, -1))
    needs_place = where != ANYWHERE
    return (
        Action(keys[0], f"next {noun}", detail, forth, where, needs_place),
        Action(keys[1], f"previous {noun}", "", back, where, needs_place),
    )


def _on_screen(action: str) -> Callable[..., None]:
    return lambda context, direction: context.perform(action, direction)


def _turn(halves: int) -> Callable[[Context], None]:
    return lambda context: context.perform("turn", halves)


_SIGNS = (
    "In a packing strip, ┃ is an EOD, ╳ a document that ends without one, ╌ padding, and ! a wrong "
    "length. Underlined targets carry no loss.",
    "In a report, y copies it as Markdown, w writes it to a file, and Space ticks a suspect.",
)
_placed = partial(Action, needs_place=True)
_charted = partial(Action, where=(TIMELINE,))
# fmt: off
SECTIONS = {
    "Batch": (
        *_pair(("] →", "[ ←"), "iteration", "", navigation.step, PANELS),
        _placed("Enter", "document", "open the whole of the selected one", documents.open_selected, WINDOWS),
        *_pair(("d", "D"), "document", "select it in this window", _on_screen("section"), PANELS),
        *_pair(("e", "E"), "EOD", "", _on_screen("eod"), PANELS),
        _placed("&", "filter", "rank:5, corpus:code, eod:>5, flagged, text", listing.ask, PANELS),
        _placed("u", "unusual first", "sort the batch by triage", triage.toggle_sorting, PANELS),
        _placed("U", "sort", "by corpus, rank, documents or EODs", listing.next_sorting, PANELS),
        _placed("t", "tokens", "show text, ids, or input beside target", navigation.next_layout, (*PANELS, DOCUMENT)),
        Action("Tab", "next panel", "", partial(navigation.to_panel, direction=1), PANELS),
        Action("Shift+Tab", "previous panel", "", partial(navigation.to_panel, direction=-1), PANELS),
        Action("f", "fill", "the screen with this panel", "fill", PANELS),
        Action("Enter", "browse", "the stream or corpus selected in Datasets", _browse, DATASETS),
        Action("Enter", "loss check", "in the header: does the loss follow the batches?", confirm.show, (HEADER,)),
        _placed("y", "copy", "the command that opens what is shown", export.copy_command, (*PANELS, DOCUMENT)),
        _placed("w", "write", "the window, batch or document to a file", export.write, (*PANELS, DOCUMENT)),
        Action("Space", "next page", "of the text", _turn(2), TEXTS),
        Action("b", "previous page", "", _turn(-2), TEXTS),
        Action("Ctrl+D", "next half page", "", _turn(1), TEXTS),
        Action("Ctrl+U", "previous half page", "", _turn(-1), TEXTS),
    ),
    "Timeline": (
        _charted("→ ] l", "later", "by a column; j by one iteration", partial(timeline.move, columns=1)),
        _charted("← [ h", "earlier", "by a column; k by one iteration", partial(timeline.move, columns=-1)),
        _charted("+", "zoom in", "also the wheel", partial(timeline.zoom, factor=0.5)),
        _charted("-", "zoom out", "", partial(timeline.zoom, factor=2)),
        _charted("c", "count reads", "of the text that you searched for", exposure.count),
        _charted("T", "token axis", "count tokens, or iterations again", timeline.toggle_tokens),
        _charted("Enter", "open batch", "at the cursor", timeline.open_batch),
        _charted("Space", "mark range", "from here to where the cursor goes", timeline.mark),
        _charted("i", "stats", "of the marked range, or of all in view", timeline.sum_up),
    ),
    "Corpora": (
        Action("U u", "sort", "by the next column", verify.next_sorting, (CORPORA,)),
        Action("Enter", "browse", "its documents, or go to a finding", "choose", (CORPORA,)),
        Action("Tab", "findings", "of this corpus, or back to the table", "other_panel", (CORPORA,)),
        Action("Shift+Tab", "previous panel", "", "other_panel", (CORPORA,)),
        Action("Space", "select", "a corpus for merging; also in Datasets", merge.mark, (CORPORA, *DATASETS)),
        Action("", "merge", "the selected corpora; from the palette", merge.merge_marked, (CORPORA, *PANELS)),
    ),
    "Marks": (
        Action("m", "mark", "this window, document or iteration, with a note", mark_edits.mark_here, (*IN_RUN, DOCUMENT)),
        _placed("M", "mark suspects", "those that are ticked in the last triage", mark_edits.mark_suspects),
        Action("'", "marks", "list them, trace them, or clean them out", mark_list.show),
    ),
    "Document": (
        Action("c", "copies", "of this document in the run's corpora", copies.search, (DOCUMENT,)),
        Action("Enter", "open window", "that read the line at the cursor", documents.open_window, (DOCUMENT,)),
        *_pair(("] →", "[ ←"), "document", "of this corpus", documents.step, (DOCUMENT,)),
    ),
    "Everywhere": (
        Action("1", "batch", "", partial(navigation.to_tab, tab=BATCH)),
        Action("2", "timeline", "", partial(navigation.to_tab, tab=TIMELINE)),
        Action("3", "corpora", "", partial(navigation.to_tab, tab=CORPORA)),
        Action("Backspace", "back", "to where you were before a jump", navigation.back),
        Action("j k", "move", "also ↓ ↑, PgDn, PgUp, Home and End"),
        _placed("g", "go to", "7005, +10, s261314, d417, t535M or 50%", navigation.ask),
        Action("G", "last iteration", "that the log has reached", navigation.to_last),
        Action("F", "follow", "the log as it grows", follow.toggle),
        Action("J", "jobs", "list them, and follow one's line", jobs.show),
        Action("=", "other run", "of A --to B, at the same place", pair.switch),
        Action("C", "compare", "the two runs' orders and settings", pair.show_differences),
        Action("!", "failure", "what the rank that failed was reading", follow.to_failure),
        *_pair(("s", "S"), "spike", "", navigation.to_spike, ANYWHERE),
        _placed("z", "triage", "the windows here; again for the report", triage.here, IN_RUN),
        _placed("Z", "triage a range", "", triage.ask),
        _placed("/", "search", "for a text, ids:1 2 3 or doc:7", search.ask),
        *_pair(("n", "N"), "result", "of the last search or triage", results.step, ANYWHERE),
        Action("L", "list results", "of the last search or triage", results.show_list),
        Action("o", "settings", "edit them, or compare a change", settings.edit_settings),
        _placed("a", "assumptions", "how far to trust these windows", verify.show_trust),
        Action("A", "confirm", "the order from the loss, with a chart", confirm.show),
        Action("v", "verify", "the run or corpus selected in Datasets", verify.verify_selected),
        Action("V", "verify everything", "in the Corpora view", verify.verify_everything),
        Action("r", "reload", "read the sources again", runs.reload),
        Action("Esc", "cancel or back", "long work, a mark, a filter, a jump", navigation.escape),
        Action("x Ctrl+C", "cancel", "long work", navigation.cancel),
        Action(":", "palette", "every action by name, and the themes", _palette),
        Action("?", "help", "", _help),
        Action("q", "quit", "during long work, cancel that", "leave"),
    ),
}
# fmt: on
ACTIONS = [action for actions in SECTIONS.values() for action in actions]

_FOOTERS = {
    "batch": "s z / g Enter m & ] t",
    "window": "Space t Enter d e y w",
    "datasets": "Enter Tab Space o v",
    HEADER: "Enter Tab a",
    TIMELINE: "s z Enter + - Space F",
    CORPORA: "Enter U Tab Space V",
    DOCUMENT: "Enter Backspace Space ] m c y w",
}
"""The most useful keys come first, as the last give way on a narrow screen."""
_MOST_OFFERED = 7


def keys_in_force(state: State) -> str:
    """Return the panel or the view whose keys apply now."""
    return state.panel if state.tab == BATCH else state.tab


def action_for(key: str, where: str) -> Action | None:
    return next((a for a in ACTIONS if key in a.keys.split() and where in a.where), None)


def footer(state: State) -> dict[str, str]:
    """Return the keys to offer, without those that have nothing to work on."""
    where = keys_in_force(state)
    idle = []
    if state.workspace and not state.workspace.run.log:
        idle += ["s", "F", "G"]
    if state.place and state.place.iteration is None:
        idle += ["&", "U"]
    wanted = dict.fromkeys([*_keys_for_the_job(state), *_FOOTERS[where].split()])
    keys = [key for key in wanted if key not in idle][:_MOST_OFFERED]
    keys += [":", "?", "q"]
    actions = {key: action_for(key, where) for key in keys}
    return {key: action.name for key, action in actions.items() if action}


def _keys_for_the_job(state: State) -> list[str]:
    """Return the keys that carry on with what the user has begun."""
    if state.tab == TIMELINE and state.anchor is not None:
        return ["z", "i", "Esc"]
    if state.tab not in (BATCH, TIMELINE) or keys_in_force(state) in (*DATASETS, HEADER):
        return []
    keys = []
    if state.other:
        keys += ["=", "C"]
    if state.finder or state.suspects:
        keys += ["n", "L"]
    if state.tab == TIMELINE and state.finder and state.reads_of is not state.finder:
        keys.append("c")
    if state.suspects and state.suspects.ticked:
        keys.append("M")
    if state.marks:
        keys.append("'")
    return keys
