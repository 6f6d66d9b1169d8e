"""Loops. One of unknown length is followed until it changes nothing more."""

import re
from collections.abc import Callable
from functools import partial

from tree_sitter import Node

from batchlens.sources.shell import conditions
from batchlens.sources.shell.conditions import Truth
from batchlens.sources.shell.expansion import Expander
from batchlens.sources.shell.parser import spanned
from batchlens.sources.shell.state import State
from batchlens.sources.shell.walker import Branch, Walker, nothing

_MOST_ROUNDS = 1000
_ENDLESS_SHARE = 0.02  # Of the limit of steps, for a loop that only a `break` could end.
_ALWAYS = re.compile(r"(true|:|sleep\s[^;&|]+|\[+ *(1|true) *\]+|\(\( *1 *\)\))\s*;?")


def over_values(walker: Walker, node: Node) -> Truth:
    state = walker.state
    name = spanned(node.children_by_field_name("variable"))
    written = '"$@"'
    if any(child.type == "in" for child in node.children):
        written = spanned(node.children_by_field_name("value"))
    values = Expander(state).words(written)
    unknown = state.miscounted(values) or node.children[0].type == "select"
    remaining = values[::-1]

    def advance() -> Truth:
        if unknown:
            state.give_up(name, f"the values of ${name} are not listed")
            return None
        if not remaining:
            return False
        state.store(name, remaining.pop())
        return True

    _loop(walker, node, advance, rounds=len(values) + 1)
    return None


def counting(walker: Walker, node: Node) -> Truth:
    body = node.children_by_field_name("body")
    head = spanned([child for child in node.children if child not in body])
    clauses = head[head.find("((") + 2 : head.rfind("))")].split(";")
    start, condition, update, *_ = *clauses, "", ""
    walker.holds(start)
    goes_on = partial(walker.holds, condition.strip() or "1")
    _loop(walker, node, goes_on, update=partial(walker.holds, update))
    return None


def while_or_until(walker: Walker, node: Node) -> Truth:
    spent = walker.state.share_spent
    condition = node.children_by_field_name("condition")
    is_endless = _ALWAYS.fullmatch(spanned(condition))

    def goes_on() -> Truth:
        if is_endless and walker.state.share_spent - spent > _ENDLESS_SHARE:
            return None
        truth = walker.run_all(condition)
        if node.children[0].type == "until":
            return conditions.negated(truth)
        return truth

    _loop(walker, node, goes_on)
    return None


def _loop(
    walker: Walker,
    node: Node,
    goes_on: Callable[[], Truth],
    rounds: int | None = None,
    update: Branch = nothing,
) -> None:
    walker.loops += 1
    depth = walker.loops
    body = partial(walker.run_all, node.children_by_field_name("body"))
    earlier = len(walker.left)

    def one_round() -> None:
        walker.catching(body, f"continue {depth}")
        update()

    def all_rounds() -> None:
        for _ in range(rounds or _MOST_ROUNDS):
            before = walker.state.copy()
            truth = goes_on()
            if truth is False:
                return
            if truth is None:
                break
            one_round()
            if not rounds and (walker.left[earlier:] or walker.state.variables == before):
                break
        _any_number_of_rounds(walker, goes_on, one_round)

    try:
        walker.catching(all_rounds, f"break {depth}")
    finally:
        walker.loops -= 1


def _any_number_of_rounds(walker: Walker, goes_on: Branch, one_round: Branch) -> None:
    state = walker.state
    changing: set[str] = set()
    before = None
    now = _outline(state)
    while now != before:
        before = now
        with state.perhaps():
            goes_on()
        walker.one_of(one_round, nothing)
        changed = {name for name, value in _outline(state).items() if value != before.get(name)}
        for name in changed & changing:
            state.variables[name] = [state.unknown(f"${name} changes in a loop")]
        changing |= changed
        now = _outline(state)


def _outline(state: State) -> dict[str, str]:
    state.step(1024 * len(state.variables))
    return {name: state.outline(name) for name in state.variables}
