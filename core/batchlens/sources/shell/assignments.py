"""Assignments. A form that we do not support makes its variable unknown."""

import re
from collections.abc import Callable
from functools import partial

from tree_sitter import Node

from batchlens.sources.shell.arithmetic import calculate
from batchlens.sources.shell.conditions import Truth
from batchlens.sources.shell.expansion import Expander
from batchlens.sources.shell.parser import text_of
from batchlens.sources.shell.state import State, Value
from batchlens.sources.shell.syntax import masked, split_words
from batchlens.sources.shell.walker import NOT_FOLLOWED, Walker

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(?:\[(.*?)\])?(\+?)=(.*)", re.DOTALL)
_KEYED_ITEM = re.compile(r"\[(.*?)\]=(.*)", re.DOTALL)
_RUNS_A_COMMAND = re.compile(r"\$\((?!\()|`")
Pending = Callable[[], None]
"""Carries out an assignment that has been expanded."""


def assignment(walker: Walker, node: Node) -> Truth:
    text = text_of(node)
    parts = ASSIGNMENT.fullmatch(text)
    if not parts:
        return walker.run_block(node)
    if node.has_error and not parts[4].startswith("(") and len(split_words(text)) > 1:
        raise walker.state.refusal(NOT_FOLLOWED)
    expanded(walker.state, parts)()
    if _RUNS_A_COMMAND.search(text):
        return None
    return True


def literal(state: State, parts: re.Match[str]) -> Pending:
    name, subscript, appends, text = parts.groups()
    value: Value = text
    if text.startswith("("):
        value = [state.unknown(f"${name} is not followed")]
    return partial(assign, state, name, value, subscript, bool(appends))


def expanded(state: State, parts: re.Match[str]) -> Pending:
    name, subscript, appends, text = parts.groups()
    if text.startswith("("):
        return _expanded_array(state, name, text[1:-1], bool(appends))
    if ":~/" in masked(text):
        text = text.replace(":~/", ":$HOME/")
    expander = Expander(state)
    value = expander.value(text)
    key = subscript and expander.value(subscript)
    return partial(assign, state, name, value, key, bool(appends))


def _expanded_array(state: State, name: str, written: str, appends: bool) -> Pending:
    expander = Expander(state)
    pairs = []
    for word in split_words(written):
        keyed = _KEYED_ITEM.fullmatch(word)
        if keyed:
            pairs.append((expander.value(keyed[1]), expander.value(keyed[2])))
    items = [_keys_only(state, name)] if pairs else expander.words(written)

    def assign_all() -> None:
        assign(state, name, items, appends=appends)
        if state.has("keyed", name):
            for key, item in pairs:
                assign(state, name, item, key)

    return assign_all


def assign(
    state: State, name: str, value: Value, key: str | None = None, appends: bool = False
) -> None:
    kept = state.items(name) if appends else []
    integer = state.has("integer", name)
    keyed = state.has("keyed", name)
    if None in (integer, keyed) or (integer and (key or isinstance(value, list))):
        state.give_up_as_declared(name)
    elif isinstance(value, list):
        if not appends:
            state.forget_keys(name)
        state.store(name, [_keys_only(state, name)] if keyed else kept + value)
    elif keyed and (appends or state.unknowns_in(key or "")):
        state.give_up(name, f"this item of ${name} is not followed")
    elif keyed:
        state.store(f"{name}[{key or 0}]", value)
        state.store(name, [_keys_only(state, name)])
    elif key:
        _assign_item(state, name, calculate(key, state), value, appends)
    elif integer:
        total = "+".join(f"({term or 0})" for term in (*kept[:1], value))
        state.store(name, calculate(total, state))
    else:
        state.store(name, "".join(kept[:1]) + value)


def _assign_item(state: State, name: str, index: str, value: str, appends: bool) -> None:
    items = state.items(name)
    if not index.isdecimal() or int(index) > len(items) or state.miscounted(items):
        state.give_up(name, f"the place of this item in ${name} is not followed")
        return
    place = int(index)
    if appends and place < len(items):
        value = items[place] + value
    state.store(name, [*items[:place], state.quoting(value, quoted=True), *items[place + 1 :]])


def _keys_only(state: State, name: str) -> str:
    return state.unknown(f"${name} has keys, so only single items of it are followed")
