"""Following a script's statements, to collect the commands that it would run.

tree-sitter finds the statements. Where a branch cannot be decided, all are followed, and what they
disagree on becomes unknown.
"""

import fnmatch
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from batchlens import limits
from batchlens.errors import DataError
from batchlens.sources.shell import conditions
from batchlens.sources.shell.arithmetic import calculate
from batchlens.sources.shell.conditions import Truth
from batchlens.sources.shell.expansion import Expander
from batchlens.sources.shell.state import State, Value
from batchlens.textfiles import read_text

_ASSIGNMENT = re.compile(r"(\w+)(?:\[(.*?)\])?(\+?)=(.*)", re.DOTALL)
_SBATCH = re.compile(
    r"^#SBATCH\s+(--nodes|-N|--ntasks|-n|--job-name|-J)[=\s]+([\w.-]+)", re.MULTILINE
)
_SLURM_VARIABLES = {
    ("--nodes", "-N"): ("SLURM_NNODES", "SLURM_JOB_NUM_NODES"),
    ("--ntasks", "-n"): ("SLURM_NTASKS",),
    ("--job-name", "-J"): ("SLURM_JOB_NAME",),
}
_HOLDS_A_COMMAND = re.compile(r"\s--[a-z]|\.py\s")
Branch = Callable[[], object]


class _Leaves(Exception):
    """exit, return, break or continue."""


@dataclass
class Walker:
    state: State
    folders: list[Path]
    commands: list[list[str]] = field(default_factory=list)
    here_documents: list[str] = field(default_factory=list)
    _functions: dict[str, Node] = field(default_factory=dict)
    _depth: int = 0
    _in_string: bool = False

    def walk_file(self, path: Path) -> None:
        text = read_text(path)
        self.state.scheduled |= "#SBATCH" in text
        for option, value in _SBATCH.findall(text):
            for options, names in _SLURM_VARIABLES.items():
                self.state.variables |= dict.fromkeys(names if option in options else (), value)
        outer = self.state.script, self.state.variables.get("BASH_SOURCE")
        self.state.script, self.state.variables["BASH_SOURCE"] = path.name, str(path)
        self.state.variables.setdefault("0", str(path))
        self.state.variables.setdefault("PWD", ".")
        self._catching(("exit", "return"), partial(self._walk_text, text))
        self.state.script, self.state.variables["BASH_SOURCE"] = outer[0] or path.name, outer[1]

    def _walk_text(self, text: str) -> None:
        # An editor's trailing blanks would end a command that was plainly meant to go on.
        text = re.sub(r"(?<=\s)\\[ \t]+\n", "\\\\\n", text.replace("\xa0", " "))
        parser = Parser(Language(tree_sitter_bash.language()))
        self._run(parser.parse(text.encode(errors="replace") + b"\n").root_node)

    def _walk_string(self, text: str) -> None:
        """A command held in a string, whose lines are not the script's."""
        outer, self._in_string = self._in_string, True
        try:
            self._walk_text(text)
        finally:
            self._in_string = outer

    def _words(self, *nodes: Node) -> list[str]:
        return Expander(self.state).words(_spanned(nodes)) if nodes else []

    def _run(self, node: Node) -> Truth:
        if not self._in_string:
            self.state.line = node.start_point[0] + 1
        self.state.step()
        if self._depth > limits.NESTING:
            raise self._refusal(f"it nests deeper than the limit of {limits.NESTING}")
        self._depth += 1
        try:
            handler: Callable[[Node], Truth] = getattr(self, f"_on_{node.type}", self._on_block)
            return handler(node)
        finally:
            self._depth -= 1

    def _run_all(self, nodes: Iterable[Node]) -> Truth:
        results = [self._run(node) for node in nodes if node.is_named and node.type != "comment"]
        return results[-1] if results else True

    def _refusal(self, why: str) -> DataError:
        return DataError(f"{self.state.script}, line {self.state.line}: {why}")

    def _catching(self, words: tuple[str, ...], branch: Branch) -> str | None:
        try:
            branch()
        except _Leaves as leaves:
            if leaves.args[0] not in words and "exit" not in words:
                raise
            return str(leaves.args[0])
        return None

    def _one_of(self, *branches: Branch) -> None:
        """Any of these may have run, but for one that exits: there was a run to look at."""
        unknown = self.state.unknown("which way the script goes here is only known when it runs")
        before, outcomes = self.state.variables, []
        for branch in branches:
            self.state.step(64 * len(before))
            self.state.variables = dict(before)
            if self._catching(("exit",), branch) != "exit":
                outcomes.append(self.state.variables)
        names = {name: None for outcome in outcomes for name in outcome}
        merged = {
            name: self.state.either([o.get(name, os.environ.get(name)) for o in outcomes], unknown)
            for name in names
        }
        self.state.variables = merged if outcomes else before

    def _decide(self, truth: Truth, then: Branch, otherwise: Branch = lambda: None) -> None:
        if truth is None:
            self._one_of(then, otherwise)
        else:
            (then if truth else otherwise)()

    # One method for each kind of statement.

    def _on_block(self, node: Node) -> Truth:
        if _text(node).startswith("(("):
            result = calculate(Expander(self.state).value(_text(node)[2:-2]), self.state)
            return None if self.state.unknowns_in(result) else result != "0"
        if node.type == "ERROR" and re.search(r"--\w|\w=|['\"]", _text(node)):
            raise self._refusal("this is not shell syntax that we can follow")
        statements = (
            "program",
            "compound_statement",
            "do_group",
            "else_clause",
            "declaration_command",
            "variable_assignments",
        )
        return self._run_all(node.children) if node.type in statements else None

    def _on_subshell(self, node: Node) -> Truth:
        before = dict(self.state.variables)
        self._catching(("exit",), lambda: [self._run(child) for child in node.named_children])
        self.state.variables = before
        return None

    _on_pipeline = _on_subshell

    def _on_negated_command(self, node: Node) -> Truth:
        return conditions.negated(self._run_all(node.children))

    def _on_test_command(self, node: Node) -> Truth:
        if _text(node).startswith("(("):
            return self._on_block(node)
        return conditions.test(self._words(node)[1:-1], self.state)

    def _on_list(self, node: Node) -> Truth:
        left, right = node.children[0], node.children[-1]
        conjunction = any(child.type == "&&" for child in node.children)
        first = self._run(left)
        if first is None and conjunction and not re.match(r"\[|test |\(\(", _text(left)):
            first = True  # The set-up before a && worked, or there would be no run.
        results: list[Truth] = [None]
        self._decide(
            first if conjunction else conditions.negated(first),
            lambda: results.append(self._run(right)),
        )
        return (conditions.both if conjunction else conditions.either)(first, results[-1])

    def _on_if_statement(self, node: Node) -> Truth:
        clauses = [child for child in node.children if child.type in ("elif_clause", "else_clause")]
        self._follow(
            [[c for c in node.children if c not in clauses], *(c.children for c in clauses)]
        )
        return None

    def _follow(self, clauses: list[list[Node]]) -> None:
        if clauses:
            self.state.step(4096 * len(clauses) if len(clauses) > limits.NESTING else 0)
            then = next((i for i, node in enumerate(clauses[0]) if node.type == "then"), 0)
            truth = self._run_all(clauses[0][:then])
            self._decide(
                truth, partial(self._run_all, clauses[0][then:]), partial(self._follow, clauses[1:])
            )

    def _on_case_statement(self, node: Node) -> Truth:
        subject = "".join(self._words(*node.children_by_field_name("value")))
        bodies: list[Branch] = []
        for item in (child for child in node.children if child.type == "case_item"):
            patterns = item.children_by_field_name("value")
            bodies.append(partial(self._run_all, [c for c in item.children if c not in patterns]))
            fits = (fnmatch.fnmatchcase(subject, "".join(self._words(p))) for p in patterns)
            if not self.state.unknowns_in(subject) and any(fits):
                bodies[-1]()
                return None
        if self.state.unknowns_in(subject):
            self._one_of(*bodies, lambda: None)
        return None

    def _on_for_statement(self, node: Node) -> Truth:
        name = _spanned(node.children_by_field_name("variable"))
        values = self._words(*node.children_by_field_name("value"))
        if not values or any(self.state.unknowns_in(value) or "*" in value for value in values):
            self.state.variables[name] = self.state.unknown(
                f"${name} takes values that are only known when the script runs"
            )
            return self._on_while_statement(node)
        for value in values:
            self.state.variables[name] = value
            body = partial(self._run_all, node.children_by_field_name("body"))
            if self._catching(("break", "continue"), body) == "break":
                break
        return None

    def _on_while_statement(self, node: Node) -> Truth:
        if node.type == "c_style_for_statement":
            for name in re.findall(
                r"(\w+)\s*=", _spanned(node.children_by_field_name("initializer"))
            ):
                self.state.variables[name] = self.state.unknown(f"${name} counts a loop")
        body = [*node.children_by_field_name("condition"), *node.children_by_field_name("body")]
        self._one_of(partial(self._run_all, body), lambda: None)
        return None

    _on_c_style_for_statement = _on_while_statement

    def _on_function_definition(self, node: Node) -> Truth:
        for body in node.children_by_field_name("body"):
            self._functions[_spanned(node.children_by_field_name("name"))] = body
        return True

    def _on_unset_command(self, node: Node) -> Truth:
        self.state.variables |= dict.fromkeys(self._words(node)[1:])
        return True

    def _on_variable_assignment(self, node: Node) -> Truth:
        if not (parts := _ASSIGNMENT.fullmatch(_text(node))):
            return None
        name, subscript, appends, text = parts.groups()
        expander, old = (
            Expander(self.state),
            self.state.lookup(name) if appends or subscript else None,
        )
        value: Value
        if text.startswith("("):
            value = [*([old] if isinstance(old, str) else old or ()), *expander.words(text[1:-1])]
        elif subscript:
            key, value = expander.value(subscript), expander.value(text)
            if key.isdecimal() and int(key[:9]) <= len(
                items := old if isinstance(old, list) else []
            ):
                value = [*items[: int(key)], value, *items[int(key) + 1 :]]
            else:
                name = f"{name}[{key}]"
        else:
            value = "".join(old or "") + expander.value(text)
        self.state.step(sum(map(len, value)) if isinstance(value, list) else len(value))
        self.state.variables[name] = value
        return True

    def _on_redirected_statement(self, node: Node) -> Truth:
        truth = self._run_all(node.children_by_field_name("body"))
        for redirect in (child for child in node.children if child.type == "heredoc_redirect"):
            parts = {child.type: _text(child) for child in redirect.children}
            text = parts.get("heredoc_body", "")
            if parts.get("heredoc_start", "").isidentifier():
                text = Expander(self.state).value(text, "quoted")
            self.here_documents.append(text)
            reader = (
                self._words(*node.children_by_field_name("body")[:1])
                if _text(node).startswith("read ")
                else []
            )
            if reader:
                self.state.variables[reader[-1]] = text
            elif _HOLDS_A_COMMAND.search(text) and re.search(
                r"\b(sbatch|bash|sh|ssh)\b|#!", _text(node)
            ):
                self._in_another_shell(text)
        return truth

    def _on_command(self, node: Node) -> Truth:
        spoken = [
            c for c in node.children if c.type != "variable_assignment" and "redirect" not in c.type
        ]
        words = self._words(*spoken)
        if node.has_error and any(
            child.type == "ERROR" and '"' in _text(child) for child in node.children
        ):
            raise self._refusal("a quote is never closed")
        match words:
            case [] | ["true" | ":" | "echo" | "set" | "shift", *_]:
                return True
            case ["false"]:
                return False
            case ["exit" | "return" | "break" | "continue", *_]:
                raise _Leaves(words[0])
            case ["test", *arguments]:
                return conditions.test(arguments, self.state)
            case ["let", *expressions]:
                for expression in expressions:
                    calculate(expression, self.state)
            case ["read" | "mapfile" | "readarray", *names] | ["printf", "-v", *names]:
                for name in filter(str.isidentifier, names):
                    self.state.variables[name] = self.state.unknown(f"${name} is set by {words[0]}")
            case ["cd" | "pushd", folder]:
                self.folders.insert(0, self._located(folder))
            case ["source" | ".", name, *_]:
                if os.path.isfile(path := self._located(name)):
                    self.walk_file(path)
            case ["eval", *arguments]:
                self._walk_string(" ".join(arguments))
            case [name, *arguments] if name in self._functions:
                self._call(self._functions[name], arguments)
            case _:
                self.commands.append(words)
                for word in filter(_HOLDS_A_COMMAND.search, words):
                    self._in_another_shell(word.removeprefix("--wrap="))
        return None

    def _in_another_shell(self, text: str) -> None:
        before = dict(self.state.variables)
        self._catching(("exit",), partial(self._walk_string, text))
        self.state.variables = before

    def _call(self, body: Node, arguments: list[str]) -> None:
        given: dict[str, Value | None] = {
            "@": arguments,
            **{str(n): a for n, a in enumerate(arguments, 1)},
        }
        outer = {name: self.state.variables.get(name) for name in given}
        self.state.variables |= given
        self._catching(("return",), partial(self._run, body))
        self.state.variables |= outer

    def _located(self, name: str) -> Path:
        path = Path(os.path.expanduser(name.replace("\0", "")))
        return next((f / path for f in self.folders if os.path.exists(f / path)), path)


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _spanned(nodes: Sequence[Node]) -> str:
    """The text from the first of some siblings to the last."""
    if not nodes or not (parent := nodes[0].parent):
        return ""
    start, stop = (place - parent.start_byte for place in (nodes[0].start_byte, nodes[-1].end_byte))
    return (parent.text or b"")[start:stop].decode(errors="replace")
