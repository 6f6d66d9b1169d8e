"""`/`: the next time the run read a text, from the cursor on."""

from functools import partial

from batchlens.common.phrases import counted
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.dialogs import Line, Prompt, Report
from batchlens_tui.app.model.finder import Finder, Match
from batchlens_tui.app.model.view import View
from batchlens_tui.app.state import BATCH

_MOST_LISTED = 500


def ask(context: Context) -> None:
    view = context.place.view
    hint = "text, ids:1 2 3, or doc:7" if view.vocabulary else "token ids, or doc:7"
    context.ask(Prompt("Search", partial(_begin, context, view), hint=hint))


def _begin(context: Context, view: View, typed: str) -> None:
    finder = Finder(view, typed, context.workspace.view_of)
    context.state.results = finder
    step(context, finder, 1)


def step(context: Context, finder: Finder, direction: int) -> None:
    def arrived(outcome: tuple[Match | None, str]) -> None:
        match, remark = outcome
        context.state.finder = finder
        if match:
            context.jump_to_window(match.place, match.tokens)
        if finder.view.lacks_shards:
            remark += " · missing shards were not searched"
        context.say(remark, "accent" if match else "warn")

    state, view = context.state, finder.view
    place = context.workspace.left_at.get(view) or view.first_place()
    if finder.covers(context.place.view):
        place = context.place
    marked = state.highlight if place is context.place else range(0)
    start = Match(place, marked) if marked else Match.before(place)
    context.work(partial(finder.next, start, direction), arrived)


def list_matches(context: Context, finder: Finder) -> None:
    def show(listed: list[tuple[Match, str]]) -> None:
        context.state.finder = finder
        lines = [
            Line(
                f"{_where(match):>18}  {text}",
                go=partial(context.jump_to_window, match.place, match.tokens, tab=BATCH),
                is_cut=True,
            )
            for match, text in listed
        ]
        if finder.is_common or len(listed) < len(finder.matches):
            lines.append(Line("There are more. `batchlens find` lists them all.", "quiet"))
        count = counted(len(finder.matches), "match", "matches")
        heading = f"{'At least ' * finder.is_common}{count} of {finder.typed}"
        context.ask(Report(heading, lines or [Line("This stream never read it.")]))

    context.work(partial(finder.listed, _MOST_LISTED), show)


def _where(match: Match) -> str:
    place = match.place
    if place.iteration is None:
        return f"{place.view.noun} {place.row:,}"
    return f"iteration {place.iteration:,}"
