"""The other scripts that a script sources or starts, and the shells that run them."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from tree_sitter import Node

from batchlens.errors import DataError
from batchlens.findings import cautions
from batchlens.sources.shell import launchers
from batchlens.sources.shell.assignments import ASSIGNMENT
from batchlens.sources.shell.expansion import Expander
from batchlens.sources.shell.parser import text_of
from batchlens.sources.shell.state import ALLEXPORT, ON, UNKNOWN, State
from batchlens.sources.shell.walker import Branch, Walker

HOLDS_A_COMMAND = re.compile(r"\s--[a-z]|\.py\s")
_FILE_READ = re.compile(
    r'(?:export|eval)\s+"?\$\(\s*(?:cat\s|<|xargs\s*<|grep\s+-v\s+\S+\s)\s*([^\s|]+)\s*'
    r'(?:\|\s*xargs\s*)?\)"?'
)


def start(
    walker: Walker,
    path: Path,
    text: str,
    arguments: Sequence[str] | None,
    sbatch_options: list[str] | None,
) -> None:
    """`sbatch_options` is None unless sbatch may have started the script."""
    state = walker.state
    if sbatch_options is not None:
        state.scheduled |= "#SBATCH" in text or bool(sbatch_options)
        for name, value in launchers.slurm_variables(text, sbatch_options):
            state.export(name, value)
    state.variables["0"] = str(path)
    state.variables["@"] = None if arguments is None else list(arguments)
    walker.running.append(path.absolute())
    try:
        walker.catching(partial(_walk_file, walker, path, text))
    finally:
        walker.running.pop()


def _walk_file(walker: Walker, path: Path, text: str) -> None:
    state = walker.state
    outer_place = state.script, state.line, walker.in_string
    outer_source = state.variables.get("BASH_SOURCE")
    state.script, state.line, walker.in_string = path.name, 1, False
    state.variables["BASH_SOURCE"] = str(path)
    try:
        walker.catching(partial(walker.walk_text, text), "return")
    finally:
        state.script, state.line, walker.in_string = outer_place
        state.variables["BASH_SOURCE"] = outer_source


def source(walker: Walker, name: str, arguments: list[str]) -> None:
    state = walker.state
    path = state.files.include(name)
    outer = state.variables.get("@")
    texts = _texts(state, name, is_sourced=True)
    walks = [partial(_walk_file, walker, path, text) for text in texts]
    if arguments:
        state.variables["@"] = arguments
    if len(walks) > 1:
        walker.one_of(*walks)
    elif walks:
        walks[0]()
    if arguments:
        state.variables["@"] = outer


def loads_a_file(walker: Walker, node: Node) -> bool:
    """Treat `export $(cat FILE | xargs)` and `eval "$(cat FILE)"` as `source FILE`."""
    state, text = walker.state, text_of(node)
    read = _FILE_READ.fullmatch(text)
    if not read:
        return False
    before = state.variables.get(ALLEXPORT)
    if text.startswith("export"):
        state.variables[ALLEXPORT] = ON
    source(walker, Expander(state).value(read[1]), [])
    state.variables[ALLEXPORT] = before
    return True


def _texts(state: State, name: str, is_sourced: bool) -> list[str]:
    texts = [text for text in state.files.texts(name) if not UNKNOWN.fullmatch(text)]
    if not texts:
        shown = UNKNOWN.sub("?", name)
        state.cautions.append(cautions.script_not_read(state.where, shown, is_sourced))
    return texts


def in_child(walker: Walker, branch: Branch, exports: Iterable[str] = ()) -> None:
    """Follow a new shell, which has only what was exported and these NAME=VALUE words."""

    def inherit_and_follow() -> None:
        _keep_exported(walker.state)
        for parts in filter(None, map(ASSIGNMENT.fullmatch, exports)):
            walker.state.export(parts[1], parts[4])
        branch()

    outer = walker.scopes, walker.loops
    walker.scopes, walker.loops = [], 0
    try:
        walker.apart(inherit_and_follow)
    finally:
        walker.scopes, walker.loops = outer


def _keep_exported(state: State) -> None:
    parent = state.variables
    exported = {name: name in state.environment or state.has("export", name) for name in parent}
    state.variables = {"0": parent.get("0")}
    for name, value in parent.items():
        if exported[name] is False:
            continue
        if exported[name] is None:
            value = state.unknown(f"${name} may be exported")
        if isinstance(value, list) and not state.miscounted(value):  # An array is not passed on.
            value = None
        state.export(name, value)


def record(walker: Walker, words: list[str]) -> None:
    """Record a command, and follow the script or the string of commands that it runs."""
    listed = len(walker.commands)
    walker.commands.append(walker.state.without_gaps(words))
    place = launchers.place_of_script(words, walker.state.files)
    exports: list[str] = []
    for at, word in enumerate(words[:place]):
        if at > 1 and words[at - 1] == "-c" and words[at - 2].endswith(launchers.SHELLS):
            in_child(walker, partial(_run_string, walker, word, words[at + 2 :]), exports)
        elif word.startswith("--wrap=") or HOLDS_A_COMMAND.search(word):
            in_child(walker, partial(_run_string, walker, word, None), exports)
        elif "--export" in words[at - 1] or "--export" in word:
            exports += word.removeprefix("--export=").split(",")
        else:
            exports.append(word)
    if place is not None:
        in_child(walker, partial(_run_called, walker, words, place), exports)
        for inner in walker.commands[listed + 1 :]:
            if any(word.endswith(".py") for word in inner):
                walker.commands[listed] = []  # Its flags were the script's, and not the trainer's.
    walker.last_words = words


def _run_string(walker: Walker, text: str, arguments: list[str] | None) -> None:
    walker.state.variables["@"] = arguments
    walker.walk_string(text.removeprefix("--wrap="))


def _run_called(walker: Walker, words: list[str], place: int) -> None:
    state, name = walker.state, words[place]
    path = state.files.include(name)
    if path.absolute() in walker.running:  # It submits itself.
        return
    sbatch_options = words[:place] if os.path.basename(words[0]) == "sbatch" else None
    try:
        for text in _texts(state, name, is_sourced=False):
            for previewed in walker.previewed.pop(text, ()):
                walker.commands[previewed] = []
            walker.apart(partial(start, walker, path, text, words[place + 1 :], sbatch_options))
    except DataError as error:  # It may have nothing to do with the trainer.
        state.cautions.append(cautions.script_not_followed(str(error), path.name))
