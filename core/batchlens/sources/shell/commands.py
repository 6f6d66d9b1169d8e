"""Commands and functions. Builtins that change variables are applied, and the others recorded."""

import re
import shlex
from functools import partial

from tree_sitter import Node

from batchlens.sources.shell import conditions, scripts
from batchlens.sources.shell.assignments import ASSIGNMENT, assign, expanded
from batchlens.sources.shell.conditions import Truth
from batchlens.sources.shell.declarations import make_local, new_scope, note_unseen
from batchlens.sources.shell.expansion import Expander
from batchlens.sources.shell.parser import spanned, text_of, written_words
from batchlens.sources.shell.redirections import edit_files
from batchlens.sources.shell.state import ALLEXPORT, ON, UNKNOWN, State
from batchlens.sources.shell.walker import Leaves, Walker, nothing

_SET_ASIDE = {
    "read": ["REPLY"],
    "getopts": ["OPTARG", "OPTIND"],
    "mapfile": ["MAPFILE"],
    "readarray": ["MAPFILE"],
}
_READS_ALL = (["-r", "-d", ""], ["-d", "", "-r"], ["-rd", ""], ["-d", ""])


def function_definition(walker: Walker, node: Node) -> Truth:
    name = spanned(node.children_by_field_name("name"))
    bodies = walker.functions.setdefault(name, [])
    for body in node.children_by_field_name("body"):
        if body not in bodies:
            bodies.append(body)
        walker.state.variables[f"function {name}"] = str(bodies.index(body))
    return True


def command(walker: Walker, node: Node) -> Truth:
    state = walker.state
    if any(child.type == "ERROR" and '"' in text_of(child) for child in node.children):
        raise state.refusal("a quote is never closed")
    if scripts.loads_a_file(walker, node):
        return True
    written = written_words([child for child in node.children if "redirect" not in child.type])
    if written and written[0].startswith("(("):
        return walker.holds(written[0][2:-2])
    prefixes = _leading_assignments(written)
    words = Expander(state).words(" ".join(written[len(prefixes) :]))
    for child in node.children:
        if "redirect" in child.type:
            Expander(state).value(text_of(child))  # It may hold $((N++)).
    while words[:1] in (["builtin"], ["command"], ["time"], ["exec"]):
        words = words[1:]
    if not words:
        for parts in prefixes:
            expanded(state, parts)()
        return None
    if prefixes:
        return _with_prefixes(walker, prefixes, words)
    return _execute(walker, words)


def _leading_assignments(written: list[str]) -> list[re.Match[str]]:
    found = []
    for word in written:
        parts = ASSIGNMENT.fullmatch(word)
        if not parts:
            break
        found.append(parts)
    return found


def _with_prefixes(walker: Walker, prefixes: list[re.Match[str]], words: list[str]) -> Truth:
    """Follow `NAME=VALUE command`, whose variables last for that command only."""
    state = walker.state
    with new_scope(walker):
        for parts in prefixes:
            name, _, appends, text = parts.groups()
            start = "".join(state.items(name)[:1]) if appends else ""
            value = start + Expander(state).value(text)
            make_local(walker, name)
            state.export(name, value)
        return _execute(walker, words)


def _execute(walker: Walker, words: list[str]) -> Truth:
    state = walker.state
    walker.last_words = words
    match words:
        case [name, *arguments] if state.variables.get(f"function {name}"):
            _call(walker, name, arguments)
            walker.last_words = []
        case ["true" | ":" | "echo", *_]:
            return True
        case ["false"]:
            return False
        case ["exit" | "return" as way, *_]:
            raise Leaves(way)
        case ["break" | "continue" as way, *count] if walker.loops:
            levels = int(count[0][:9]) if "".join(count).isdecimal() else 1
            raise Leaves(f"{way} {max(1, walker.loops + 1 - levels)}")
        case ["test", *arguments] | ["[", *arguments, "]"]:
            return conditions.test(arguments, state)
        case ["set", *options]:
            _set(state, options)
            return True
        case ["shift", *count]:
            return _shift(state, "".join(count) or "1")
        case ["let", *expressions] if expressions:
            truths = list(map(walker.holds, expressions))
            return truths[-1]
        case ["read" | "mapfile" | "readarray" | "getopts", *_] | ["printf", "-v", *_]:
            _read(state, words, walker.input)
        case ["cd" | "pushd", folder]:
            state.files.folders.insert(0, state.files.located(folder))
            return True
        case ["source" | ".", name, *arguments]:
            scripts.source(walker, name, arguments)
        case ["eval", word] if UNKNOWN.fullmatch(word):
            note_unseen(state, word)
        case ["eval", *arguments]:
            walker.walk_string(" ".join(arguments))
        case ["export" | "declare" | "local" | "unset", *_]:
            walker.walk_string(shlex.join(words))
        case _:
            edit_files(walker, words)
            scripts.record(walker, words)
    return None


def _set(state: State, words: list[str]) -> None:
    for place, word in enumerate(words):
        if re.fullmatch(r"[-+]\w*a\w*", word) or words[place + 1 : place + 2] == ["allexport"]:
            state.variables[ALLEXPORT] = ON if word.startswith("-") else None
        if word == "--":
            state.variables["@"] = words[place + 1 :]
            return
        names_an_option = place and re.fullmatch(r"[-+]\w*o", words[place - 1])
        if not (word.startswith(("-", "+")) or names_an_option):
            state.variables["@"] = words[place:]
            return


def _shift(state: State, count: str) -> Truth:
    if state.lookup("@") is None:
        return None
    given = state.items("@")
    if not re.fullmatch("[0-9]{1,9}", count) or state.miscounted(given[: int(count)]):
        state.give_up("@", "the arguments that shift leaves are not known")
        return None
    if int(count) > len(given):
        return False
    state.variables["@"] = given[int(count) :]
    return True


def _read(state: State, words: list[str], text: str | None) -> None:
    builtin, options = words[0], words[1:-1]
    targets = words[2:3] if builtin == "printf" else [*words[1:], *_SET_ASIDE[builtin]]
    for target in targets:
        name = target.partition("[")[0]
        if name.isidentifier():
            state.give_up(name, f"${name} is set by {builtin}")
    if builtin == "read" and options in _READS_ALL and text is not None:
        if "r" not in "".join(options):
            text = re.sub(r"\\\n|\\(.)", r"\1", text)
        assign(state, words[-1], text.strip(state.separators))


def _call(walker: Walker, name: str, arguments: list[str]) -> None:
    state = walker.state
    runs = [partial(walker.run, body) for body in walker.functions[name]]
    in_force = "".join(state.items(f"function {name}"))
    outer = state.variables.get("@"), walker.loops
    state.variables["@"], walker.loops = arguments, 0
    try:
        with new_scope(walker):
            if in_force.isdecimal():
                walker.catching(runs[int(in_force)], "return")
            else:
                walker.catching(partial(walker.one_of, *runs, nothing), "return")
    finally:
        state.variables["@"], walker.loops = outer
