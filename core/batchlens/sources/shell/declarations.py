"""`export`, `declare`, `local` and `unset`, and the scopes of local variables."""

from collections.abc import Iterator
from contextlib import contextmanager

from tree_sitter import Node

from batchlens.findings import cautions
from batchlens.sources.shell import scripts
from batchlens.sources.shell.assignments import ASSIGNMENT, Pending, expanded, literal
from batchlens.sources.shell.conditions import Truth
from batchlens.sources.shell.expansion import Expander
from batchlens.sources.shell.parser import written_words
from batchlens.sources.shell.state import ON, State, Variables
from batchlens.sources.shell.walker import Walker, nothing

_ATTRIBUTES = {"x": "export", "i": "integer", "A": "keyed", "n": "opaque"}
_OF_FUNCTIONS = set("fFp")
_NOT_FOLLOWED = set("nlu+")


def unset(walker: Walker, node: Node) -> Truth:
    state = walker.state
    words = walker.words(node)[1:]
    for word in words:
        if word.startswith("-"):
            continue
        name, bracket, _ = word.partition("[")
        if "-f" in words:
            state.variables[f"function {name}"] = None
        elif bracket or any(name in scope for scope in walker.scopes[:-1]):
            state.give_up(name, f"this way to unset ${name} is not followed")
        else:
            _clear(state, name)
    return True


def declaration(walker: Walker, node: Node) -> Truth:
    if scripts.loads_a_file(walker, node):
        return True
    builtin, *written = written_words(node.children)
    options = "".join(word for word in written if word.startswith(("-", "+")))
    if set(options) & _OF_FUNCTIONS:
        return True
    # All the words are expanded before the first is assigned.
    declared: list[tuple[str, Pending]] = []
    for word in written:
        if not word.startswith(("-", "+")):
            declared += _declared_by(walker.state, word)
    for name, assign in declared:
        _declare(walker, name, builtin, options, assign)
    return True


def _declared_by(state: State, written: str) -> Iterator[tuple[str, Pending]]:
    parts = ASSIGNMENT.fullmatch(written)
    if parts:
        yield parts[1], expanded(state, parts)
        return
    for word in Expander(state).words(written):
        parts = ASSIGNMENT.fullmatch(word)
        if parts:
            yield parts[1], literal(state, parts)
        elif word.isidentifier():
            yield word, nothing
        else:
            note_unseen(state, word)


def note_unseen(state: State, word: str) -> None:
    """Say that an unknown word may have set any variable."""
    causes = state.unknowns_in(word)
    if causes and not causes[0].probably_empty:
        state.cautions.append(cautions.unknown_declaration(causes[0].why))


def _declare(walker: Walker, name: str, builtin: str, options: str, assign: Pending) -> None:
    state = walker.state
    if builtin == "export":
        state.variables[f"export {name}"] = None if "n" in options else ON
        assign()
        return
    if builtin != "readonly" and "g" not in options and walker.scopes:
        make_local(walker, name)
    for option in set(options) & set("xiA"):
        state.variables[f"{_ATTRIBUTES[option]} {name}"] = ON
    assign()
    is_hidden = "g" in options and any(name in scope for scope in walker.scopes)
    if not (set(options) & _NOT_FOLLOWED or is_hidden):
        return
    lost = {name}
    if "n" in options:  # It refers to another variable.
        lost.update(state.items(name)[:1])
    for each in lost:
        state.give_up(each, f"${name} is declared with {options}, which is not followed")
        state.variables[f"opaque {each}"] = ON
    if is_hidden:
        for scope in walker.scopes:
            scope.get(name, {}).update(_entries(state, name))


@contextmanager
def new_scope(walker: Walker) -> Iterator[None]:
    walker.scopes.append({})
    try:
        yield
    finally:
        _leave_scope(walker)


def make_local(walker: Walker, name: str) -> None:
    state = walker.state
    attribute = f"local {len(walker.scopes)}"
    is_local = state.has(attribute, name)
    if is_local is None:
        state.give_up(name, f"${name} is local in one branch only")
    elif not is_local:
        hidden = _entries(state, name)
        walker.scopes[-1][name] = hidden
        _clear(state, name)
        state.variables[f"export {name}"] = hidden.get(f"export {name}")
        state.variables[f"{attribute} {name}"] = ON


def _leave_scope(walker: Walker) -> None:
    state = walker.state
    attribute = f"local {len(walker.scopes)}"
    for name, hidden in walker.scopes.pop().items():
        is_local = state.has(attribute, name)
        if is_local:
            for key in _entries(state, name):
                del state.variables[key]
            state.variables |= hidden
        elif is_local is None:
            state.give_up(name, f"${name} is local in one branch only")
            state.variables[f"opaque {name}"] = ON
        state.variables.pop(f"{attribute} {name}", None)


def _entries(state: State, name: str) -> Variables:
    """Return a variable with its attributes and its keys."""
    state.spend(256 * len(state.variables))
    keys = {name, *(f"{attribute} {name}" for attribute in _ATTRIBUTES.values())}
    found = {}
    for key, value in state.variables.items():
        if key in keys or key.startswith(f"{name}["):
            found[key] = value
    return found


def _clear(state: State, name: str) -> None:
    state.variables |= dict.fromkeys([name, *_entries(state, name)])
