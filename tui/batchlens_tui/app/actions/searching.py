"""`/`: the next time the run read a text, from the cursor on."""

from functools import partial

from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.dialogs import Prompt
from batchlens_tui.app.model.finder import Finder, Match
from batchlens_tui.app.model.view import View


def ask(context: Context) -> None:
    view = context.place.view
    hint = "text, ids:1 2 3, or doc:7" if view.vocabulary else "token ids, or doc:7"
    context.ask(Prompt("Search", partial(_begin, context, view), hint=hint))


def _begin(context: Context, view: View, typed: str) -> None:
    finder = Finder(view, typed)
    context.state.update(next_result=partial(_step, context, finder))
    _step(context, finder, 1)


def _step(context: Context, finder: Finder, direction: int) -> None:
    def arrived(outcome: tuple[Match | None, str]) -> None:
        match, remark = outcome
        if match:
            context.go(match.place, match.tokens)
        if finder.view.lacks_shards:
            remark += " · missing shards were not searched"
        context.say(remark, "accent" if match else "warn")

    place, marked = context.place, context.state.highlight
    start = Match(place, marked) if marked else Match.before(place)
    context.work(partial(finder.next, start, direction), arrived)
