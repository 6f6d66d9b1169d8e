"""A script's commands. Builtins that change variables are applied, and the others recorded."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from pathlib import Path

from tree_sitter import Node

from batchlens.common.textfiles import read_text
from batchlens.errors import DataError
from batchlens.findings import cautions
from batchlens.sources.shell import conditions, launchers
from batchlens.sources.shell.assigner import ASSIGNMENT
from batchlens.sources.shell.conditions import Truth
from batchlens.sources.shell.expansion import Expander
from batchlens.sources.shell.parser import spanned, text_of, written_words
from batchlens.sources.shell.redirector import HOLDS_A_COMMAND, Redirector
from batchlens.sources.shell.state import ON, UNKNOWN
from batchlens.sources.shell.walker import Leaves

_FILE_READ = re.compile(
    r'(?:export|eval)\s+"?\$\(\s*(?:cat\s|<|xargs\s*<|grep\s+-v\s+\S+\s)\s*([^\s|]+)\s*'
    r'(?:\|\s*xargs\s*)?\)"?'
)
_ALLEXPORT = "option allexport"
_SET_ASIDE = {"read": ["REPLY"], "getopts": ["OPTARG", "OPTIND"]}
_SET_ASIDE |= {"mapfile": ["MAPFILE"], "readarray": ["MAPFILE"]}


@dataclass
class Interpreter(Redirector):
    _functions: dict[str, list[Node]] = field(default_factory=dict)
    """Every definition of each name. The variable "function NAME" says which is in force."""
    _running: list[Path] = field(default_factory=list)

    def run_script(self, path: Path, arguments: Sequence[str] | None) -> None:
        """Follow a script that is given these arguments, if they are known."""
        self.state.variables |= {"PWD": ".", "export PWD": ON}
        self.state.script = path.name
        self._start(path, read_text(path), arguments, sbatch_options=[])

    def _start(
        self,
        path: Path,
        text: str,
        arguments: Sequence[str] | None,
        sbatch_options: list[str] | None,
    ) -> None:
        if sbatch_options is not None:
            self.state.scheduled |= "#SBATCH" in text or bool(sbatch_options)
            self._export(launchers.slurm_variables(text, sbatch_options))
        self.state.variables |= {"0": str(path), "@": None if arguments is None else [*arguments]}
        self._running.append(path.absolute())
        try:
            self._catching(partial(self._walk_file, path, text))
        finally:
            self._running.pop()

    def _walk_file(self, path: Path, text: str) -> None:
        state = self.state
        outer = state.script, state.line, self._in_string, state.variables.get("BASH_SOURCE")
        state.script, state.line, self._in_string = path.name, 1, False
        state.variables["BASH_SOURCE"] = str(path)
        try:
            self._catching(partial(self._walk_text, text), "return")
        finally:
            state.script, state.line, self._in_string, state.variables["BASH_SOURCE"] = outer

    def _walk_string(self, text: str) -> None:
        """Interpret commands held in a string, whose line numbers are not the script's."""
        outer, self._in_string = self._in_string, True
        try:
            self._walk_text(text)
        finally:
            self._in_string = outer

    def _export(self, pairs: Iterable[tuple[str, str]]) -> None:
        for name, value in pairs:
            self.state.variables |= {name: value, f"export {name}": ON}

    def _in_another_shell(self, text: str) -> None:
        self._in_child(partial(self._walk_string, text), [])

    def _in_child(self, branch: Callable[[], None], exports: Iterable[str]) -> None:
        """Follow a new shell, which has only what was exported and these NAME=VALUE words."""

        def inherit_and_follow() -> None:
            state, parent = self.state, self.state.variables
            exported = {
                name: name in state.environment or state.has("export", name) for name in parent
            }
            state.variables = {"0": parent.get("0")}
            for name in (name for name in parent if exported[name] is not False):
                value = (
                    parent[name] if exported[name] else state.unknown(f"${name} may be exported")
                )
                is_array = isinstance(value, list) and not state.miscounted(value)
                state.variables |= {name: None if is_array else value, f"export {name}": ON}
            self._export((m[1], m[4]) for m in map(ASSIGNMENT.fullmatch, exports) if m)
            branch()

        outer, self._scopes, self._loops = (self._scopes, self._loops), [], 0
        try:
            self._apart(inherit_and_follow)
        finally:
            self._scopes, self._loops = outer

    def _on_function_definition(self, node: Node) -> Truth:
        name = spanned(node.children_by_field_name("name"))
        bodies = self._functions.setdefault(name, [])
        for body in node.children_by_field_name("body"):
            if body not in bodies:
                bodies += [body]
            self.state.variables[f"function {name}"] = str(bodies.index(body))
        return True

    def _on_declaration_command(self, node: Node) -> Truth:
        return self._loads_a_file(node) or super()._on_declaration_command(node)

    def _loads_a_file(self, node: Node) -> bool:
        """Treat `export $(cat FILE | xargs)` and `eval "$(cat FILE)"` as `source FILE`."""
        read = _FILE_READ.fullmatch(text_of(node))
        if not read:
            return False
        before = self.state.variables.get(_ALLEXPORT)
        self.state.variables[_ALLEXPORT] = ON if text_of(node).startswith("export") else before
        self._source(Expander(self.state).value(read[1]), [])
        self.state.variables[_ALLEXPORT] = before
        return True

    def _on_command(self, node: Node) -> Truth:
        if any(child.type == "ERROR" and '"' in text_of(child) for child in node.children):
            raise self.state.refusal("a quote is never closed")
        if self._loads_a_file(node):
            return True
        written = written_words([child for child in node.children if "redirect" not in child.type])
        if written and written[0].startswith("(("):
            return self._holds(written[0][2:-2])
        prefixes = list(filter(None, takewhile(bool, map(ASSIGNMENT.fullmatch, written))))
        words = Expander(self.state).words(" ".join(written[len(prefixes) :]))
        for redirect in (child for child in node.children if "redirect" in child.type):
            Expander(self.state).value(text_of(redirect))  # It may hold $((N++)).
        while words[:1] in (["builtin"], ["command"], ["time"], ["exec"]):
            words = words[1:]
        if not words:
            for parts in prefixes:
                self._expanded(parts)()
            return None
        if prefixes:
            return self._with_prefixes(prefixes, words)
        return self._execute(words)

    def _with_prefixes(self, prefixes: list[re.Match[str]], words: list[str]) -> Truth:
        """Follow `NAME=VALUE command`, whose variables last for that command only."""
        self._scopes.append({})
        try:
            for parts in prefixes:
                start = "".join(self.state.items(parts[1])[: bool(parts[3])])
                value = start + Expander(self.state).value(parts[4])
                self._make_local(parts[1])
                self._export([(parts[1], value)])
            return self._execute(words)
        finally:
            self._leave_scope()

    def _execute(self, words: list[str]) -> Truth:
        self._last = words
        match words:
            case [name, *arguments] if self.state.variables.get(f"function {name}"):
                self._call(name, arguments)
                self._last = []
            case ["true" | ":" | "echo", *_]:
                return True
            case ["false"]:
                return False
            case ["exit" | "return" as way, *_]:
                raise Leaves(way)
            case ["break" | "continue" as way, *count] if self._loops:
                levels = int(count[0][:9]) if "".join(count).isdecimal() else 1
                raise Leaves(f"{way} {max(1, self._loops + 1 - levels)}")
            case ["test", *arguments] | ["[", *arguments, "]"]:
                return conditions.test(arguments, self.state)
            case ["set", *options]:
                self._set(options)
                return True
            case ["shift", *count]:
                return self._shift("".join(count) or "1")
            case ["let", *expressions] if expressions:
                return [self._holds(expression) for expression in expressions][-1]
            case ["read" | "mapfile" | "readarray" | "getopts", *_] | ["printf", "-v", *_]:
                self._read(words)
            case ["cd" | "pushd", folder]:
                self.state.files.folders.insert(0, self.state.files.located(folder))
                return True
            case ["source" | ".", name, *arguments]:
                self._source(name, arguments)
            case ["eval", word] if UNKNOWN.fullmatch(word):
                self._note_unseen(word)
            case ["eval" | "export" | "declare" | "local" | "unset" as name, *arguments]:
                plain = arguments if name == "eval" else [name, *map(shlex.quote, arguments)]
                self._walk_string(" ".join(plain))
            case _:
                self._edit_files(words)
                self._list(self.state.without_gaps(words), words)
        return None

    def _set(self, words: list[str]) -> None:
        for place, word in enumerate(words):
            if re.fullmatch(r"[-+]\w*a\w*", word) or words[place + 1 : place + 2] == ["allexport"]:
                self.state.variables[_ALLEXPORT] = ON if word.startswith("-") else None
            names_an_option = place and re.fullmatch(r"[-+]\w*o", words[place - 1])
            if word == "--" or not (word.startswith(("-", "+")) or names_an_option):
                self.state.variables["@"] = words[place + (word == "--") :]
                return

    def _shift(self, count: str) -> Truth:
        if self.state.lookup("@") is None:
            return None
        given = self.state.items("@")
        if not re.fullmatch("[0-9]{1,9}", count) or self.state.miscounted(given[: int(count)]):
            self.state.give_up("@", "the arguments that shift leaves are not known")
            return None
        enough = int(count) <= len(given)
        if enough:
            self.state.variables["@"] = given[int(count) :]
        return enough

    def _read(self, words: list[str]) -> None:
        names = words[2:3] if words[0] == "printf" else [*words[1:], *_SET_ASIDE[words[0]]]
        for name in filter(str.isidentifier, (name.partition("[")[0] for name in names)):
            self.state.give_up(name, f"${name} is set by {words[0]}")
        text = self._input
        takes_all = words[1:-1] in (["-r", "-d", ""], ["-d", "", "-r"], ["-rd", ""], ["-d", ""])
        if words[0] == "read" and takes_all and text is not None:
            text = text if "r" in "".join(words[1:-1]) else re.sub(r"\\\n|\\(.)", r"\1", text)
            self._assign(words[-1], None, False, text.strip(self.state.separators))

    def _list(self, command: list[str], words: list[str]) -> None:
        """Record a command, and follow the script or the string of commands that it runs."""
        listed = len(self.commands)
        self.commands.append(command)
        place = launchers.place_of_script(words, self.state.files)
        exports: list[str] = []
        for at, word in enumerate(words[:place]):
            after_c = at > 1 and words[at - 1] == "-c" and words[at - 2].endswith(launchers.SHELLS)
            if after_c or word.startswith("--wrap=") or HOLDS_A_COMMAND.search(word):
                arguments = words[at + 2 :] if after_c else None
                self._in_child(partial(self._run_string, word, arguments), exports)
            else:
                exports += (
                    word.removeprefix("--export=").split(",")
                    if "--export" in f"{words[at - 1]} {word}"
                    else [word]
                )
        if place is not None:
            self._in_child(partial(self._run_called, words, place), exports)
            if any(word.endswith(".py") for inner in self.commands[listed + 1 :] for word in inner):
                self.commands[listed] = []  # Its flags were the script's, and not the trainer's.
        self._last = words

    def _run_string(self, text: str, arguments: list[str] | None) -> None:
        self.state.variables["@"] = arguments
        self._walk_string(text.removeprefix("--wrap="))

    def _run_called(self, words: list[str], place: int) -> None:
        name = words[place]
        submits = os.path.basename(words[0]) == "sbatch"
        path = self.state.files.include(name)
        if path.absolute() in self._running:  # It submits itself.
            return
        try:
            for text in self._texts(name, is_sourced=False):
                for previewed in self._previewed.pop(text, ()):
                    self.commands[previewed] = []
                start = partial(self._start, path, text, words[place + 1 :])
                self._apart(partial(start, words[:place] if submits else None))
        except DataError as error:  # It may have nothing to do with the trainer.
            self.state.cautions.append(cautions.script_not_followed(str(error), path.name))

    def _source(self, name: str, arguments: list[str]) -> None:
        path = self.state.files.include(name)
        outer = self.state.variables.get("@")
        walks = [
            partial(self._walk_file, path, text) for text in self._texts(name, is_sourced=True)
        ]
        if arguments:
            self.state.variables["@"] = arguments
        if len(walks) > 1:
            self._one_of(*walks)
        elif walks:
            walks[0]()
        if arguments:
            self.state.variables["@"] = outer

    def _texts(self, name: str, is_sourced: bool) -> list[str]:
        texts = [text for text in self.state.files.texts(name) if not UNKNOWN.fullmatch(text)]
        if not texts:
            shown = UNKNOWN.sub("?", name)
            self.state.cautions.append(
                cautions.script_not_read(self.state.where, shown, is_sourced)
            )
        return texts

    def _call(self, name: str, arguments: list[str]) -> None:
        bodies = self._functions[name]
        current = "".join(self.state.items(f"function {name}"))
        run: Callable[[], object]
        if current.isdecimal():
            run = partial(self._run, bodies[int(current)])
        else:
            run = partial(self._one_of, *(partial(self._run, b) for b in bodies), lambda: None)
        outer = self.state.variables.get("@"), self._loops
        self.state.variables["@"], self._loops = arguments, 0
        self._scopes.append({})
        try:
            self._catching(run, "return")
        finally:
            self._leave_scope()
            self.state.variables["@"], self._loops = outer
