"""A script's commands. Builtins that change variables are applied, and the others recorded."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from tree_sitter import Node

from batchlens.common.progress import note
from batchlens.common.textfiles import read_text
from batchlens.sources.shell import conditions
from batchlens.sources.shell.arithmetic import calculate
from batchlens.sources.shell.assigner import ASSIGNMENT, Assigner
from batchlens.sources.shell.conditions import Truth
from batchlens.sources.shell.expansion import Expander
from batchlens.sources.shell.state import UNKNOWN, Value
from batchlens.sources.shell.walker import Leaves, spanned, text_of

_SBATCH = re.compile(r"^#SBATCH\s+(--[\w-]+|-\w)[=\s]+([\w.-]+)", re.MULTILINE)
_SLURM_VARIABLES = {
    ("--nodes", "-N"): ("SLURM_NNODES", "SLURM_JOB_NUM_NODES"),
    ("--ntasks", "-n"): ("SLURM_NTASKS",),
    ("--job-name", "-J"): ("SLURM_JOB_NAME",),
}
_HOLDS_A_COMMAND = re.compile(r"\s--[a-z]|\.py\s")
_FEEDS_A_SHELL = re.compile(r"\b(sbatch|bash|sh|ssh)\b|#!")
_FILE_READ = re.compile(
    r'(?:export|eval)\s+"?\$\(\s*(?:cat\s|<|xargs\s*<|grep\s+-v\s+\S+\s)\s*([^\s|]+)\s*'
    r'(?:\|\s*xargs\s*)?\)"?'
)
_POSITIONAL = ("@", *"123456789")


@dataclass
class Interpreter(Assigner):
    folders: list[Path] = field(default_factory=list)
    here_documents: list[str] = field(default_factory=list)
    _functions: dict[str, Node] = field(default_factory=dict)

    def walk_file(self, path: Path) -> None:
        text, state = read_text(path), self.state
        state.scheduled |= "#SBATCH" in text
        for option, value in _SBATCH.findall(text):
            for options, names in _SLURM_VARIABLES.items():
                if option in options:
                    state.variables |= dict.fromkeys(names, value)
                    self._exported |= set(names)
        outer = state.script, state.variables.get("BASH_SOURCE")
        state.script = path.name
        state.variables = {"0": str(path), "PWD": ".", **state.variables, "BASH_SOURCE": str(path)}
        self._catching(partial(self._walk_text, text))
        state.script, state.variables["BASH_SOURCE"] = outer[0] or path.name, outer[1]

    def _walk_string(self, text: str) -> None:
        """Interpret commands held in a string, whose line numbers are not the script's."""
        outer, self._in_string = self._in_string, True
        try:
            self._walk_text(text)
        finally:
            self._in_string = outer

    def _in_another_shell(self, text: str, exports: Iterable[str] = ()) -> None:
        before = self.state.variables
        self.state.variables = {name: v for name, v in before.items() if self._is_exported(name)}
        self.state.variables |= {m[1]: m[4] for m in map(ASSIGNMENT.fullmatch, exports) if m}
        inherited, self._exported = self._exported, set(self.state.variables)
        self._catching(partial(self._walk_string, text))
        self.state.variables, self._exported = before, inherited

    def _on_function_definition(self, node: Node) -> Truth:
        for body in node.children_by_field_name("body"):
            self._functions[spanned(node.children_by_field_name("name"))] = body
        return True

    def _on_declaration_command(self, node: Node) -> Truth:
        return self._loads_a_file(node) or super()._on_declaration_command(node)

    def _loads_a_file(self, node: Node) -> bool:
        """Treat `export $(cat FILE | xargs)` and `eval "$(cat FILE)"` as `source FILE`."""
        if not (read := _FILE_READ.fullmatch(text_of(node))):
            return False
        before = self._exports_all
        self._exports_all |= text_of(node).startswith("export")
        self._source(Expander(self.state).value(read[1]))
        self._exports_all = before
        return True

    def _on_redirected_statement(self, node: Node) -> Truth:
        body, listed = node.children_by_field_name("body"), len(self.commands)
        truth = self._run_all(body)
        for redirect in node.children:
            if redirect.type == "heredoc_redirect":
                self._here_document(node, redirect)
            elif redirect.type == "file_redirect" and len(self.commands) > listed:
                # The grammar takes the arguments after `> file` for further destinations.
                destinations = redirect.children_by_field_name("destination")
                self.commands[listed] += self._words(*destinations[1:])
        if text_of(node).startswith("echo ") and _FEEDS_A_SHELL.search(text_of(node)):
            self._in_another_shell(" ".join(self._words(*body)[1:]))
        return truth

    def _here_document(self, statement: Node, redirect: Node) -> None:
        parts = {child.type: text_of(child) for child in redirect.children}
        text = parts.get("heredoc_body", "")
        if parts.get("heredoc_start", "").isidentifier():
            text = Expander(self.state).value(text, "quoted")
        self.here_documents.append(text)
        if text_of(statement).startswith("read "):
            for name in self._words(*statement.children_by_field_name("body")[:1])[-1:]:
                self.state.variables[name] = text
        elif _HOLDS_A_COMMAND.search(text) and _FEEDS_A_SHELL.search(text_of(statement)):
            self._in_another_shell(text)

    def _on_command(self, node: Node) -> Truth:
        if any(child.type == "ERROR" and '"' in text_of(child) for child in node.children):
            raise self.state.refusal("a quote is never closed")
        if self._loads_a_file(node):
            return True
        prefixes = [child for child in node.children if child.type == "variable_assignment"]
        others = (child for child in node.children if child not in prefixes)
        words = self._words(*(child for child in others if "redirect" not in child.type))
        match words:
            case [] | ["true" | ":" | "echo", *_]:
                pass
            case ["false"]:
                return False
            case ["exit" | "return" | "break" | "continue", *_]:
                raise Leaves(words[0])
            case ["test", *arguments]:
                return conditions.test(arguments, self.state)
            case ["set", "--", *arguments]:
                self._set_arguments(arguments)
            case ["set", option, *names] if _is_about_exporting(option, names):
                self._exports_all = option.startswith("-")
            case ["shift", *count]:
                if isinstance(given := self.state.lookup("@"), list):
                    dropped = int(count[0][:9]) if "".join(count).isdecimal() else 1
                    self._set_arguments(given[dropped:])
            case ["let", *expressions]:
                for expression in expressions:
                    calculate(expression, self.state)
            case ["read" | "mapfile" | "readarray", *names] | ["printf", "-v", *names]:
                for name in filter(str.isidentifier, names):
                    self.state.variables[name] = self.state.unknown(f"${name} is set by {words[0]}")
                return None
            case ["cd" | "pushd", folder]:
                self.folders.insert(0, self._located(folder))
            case ["source" | ".", name, *_]:
                self._source(name)
            case ["eval", word] if UNKNOWN.fullmatch(word):
                self._note_unseen(word)
            case ["eval", *arguments]:
                self._walk_string(" ".join(arguments))
            case [name, *arguments] if name in self._functions:
                self._call(self._functions[name], arguments)
                return None
            case _:
                self._list(words, [Expander(self.state).value(text_of(p)) for p in prefixes])
                return None
        return True

    def _list(self, words: list[str], exports: list[str]) -> None:
        self.commands.append(words)
        for word in words:
            if _HOLDS_A_COMMAND.search(word):
                self._in_another_shell(word.removeprefix("--wrap="), exports)
            else:
                exports += word.split(",") if word.startswith("--export=") else [word]

    def _source(self, name: str) -> None:
        if os.path.isfile(path := self._located(name)):
            self.walk_file(path)
        else:
            shown = UNKNOWN.sub("?", name)
            note(f"{self.state.where}: cannot read {shown}, so what it sets is not seen")

    def _call(self, body: Node, arguments: list[str]) -> None:
        outer = self._shadowed
        self._shadowed = {name: self.state.variables.get(name) for name in _POSITIONAL}
        self._set_arguments(arguments)
        self._catching(partial(self._run, body), "return")
        self.state.variables |= self._shadowed
        self._shadowed = outer

    def _set_arguments(self, arguments: list[str]) -> None:
        values: list[Value] = [arguments, *arguments, *[""] * len(_POSITIONAL)]
        self.state.variables |= zip(_POSITIONAL, values, strict=False)

    def _located(self, name: str) -> Path:
        path = Path(os.path.expanduser(name.replace("\0", "")))
        return next((f / path for f in self.folders if os.path.exists(f / path)), path)


def _is_about_exporting(option: str, names: list[str]) -> bool:
    return bool(re.fullmatch(r"[-+]\w*a\w*", option)) or "allexport" in names
