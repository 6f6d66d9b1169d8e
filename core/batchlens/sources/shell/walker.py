"""The control flow of a script, whose statements tree-sitter finds.

Where a branch cannot be decided, all are followed, and what they disagree on becomes unknown.
"""

import fnmatch
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from batchlens.common import limits
from batchlens.common.progress import note
from batchlens.sources.shell import conditions
from batchlens.sources.shell.arithmetic import calculate
from batchlens.sources.shell.conditions import Truth
from batchlens.sources.shell.expansion import Expander
from batchlens.sources.shell.state import State

Branch = Callable[[], object]
_BROKEN_CONTINUATION = re.compile(r"(?<=\s)\\[ \t]+\n")
_BLOCKS = ("program", "compound_statement", "do_group", "else_clause", "variable_assignments")


class Leaves(Exception):
    """Raised when the script reaches exit, return, break or continue."""


@dataclass
class Walker:
    """Walks a script's syntax tree. A statement of the kind K goes to the method `_on_K`."""

    state: State
    commands: list[list[str]] = field(default_factory=list)
    _depth: int = 0
    _in_string: bool = False

    def _walk_text(self, text: str) -> None:
        # An editor's trailing blanks would end a command that was plainly meant to go on.
        text = text.replace("\xa0", " ")
        if not self._in_string and (broken := _BROKEN_CONTINUATION.search(text)):
            self.state.line = text.count("\n", 0, broken.start()) + 1
            note(
                f"{self.state.where}: the blank after the backslash is overlooked here. In bash it "
                "ends the command, and the flags after it are lost"
            )
        text = _BROKEN_CONTINUATION.sub("\\\\\n", text)
        text = re.sub(r"(?<=\w)\\\n(?=\w)", "", text)  # The grammar takes this for two words.
        parser = Parser(Language(tree_sitter_bash.language()))
        self._run(parser.parse(text.encode(errors="replace") + b"\n").root_node)

    def _words(self, *nodes: Node) -> list[str]:
        return Expander(self.state).words(spanned(nodes))

    def _run(self, node: Node) -> Truth:
        if not self._in_string:
            self.state.line = node.start_point[0] + 1
        self.state.step()
        if self._depth > limits.NESTING:
            raise self.state.refusal(f"it nests deeper than the limit of {limits.NESTING}")
        self._depth += 1
        try:
            handler: Callable[[Node], Truth] = getattr(self, f"_on_{node.type}", self._on_block)
            return handler(node)
        finally:
            self._depth -= 1

    def _run_all(self, nodes: Iterable[Node]) -> Truth:
        results = [self._run(node) for node in nodes if node.is_named and node.type != "comment"]
        return results[-1] if results else True

    def _catching(self, branch: Branch, *only: str) -> str | None:
        """Follow a branch, and return the exit, return, break or continue that ended it."""
        try:
            branch()
        except Leaves as leaves:
            if only and leaves.args[0] not in only:
                raise
            return str(leaves.args[0])
        return None

    def _one_of(self, *branches: Branch) -> None:
        """Follow all branches and merge their variables. Ignore those that exit: the run began."""
        unknown = self.state.unknown("which way the script goes here is only known when it runs")
        before, outcomes = self.state.variables, []
        for branch in branches:
            self.state.step(64 * len(before))
            self.state.variables = dict(before)
            if self._catching(branch) != "exit":
                outcomes.append(self.state.variables)
        merged = {
            name: self.state.either([o.get(name, os.environ.get(name)) for o in outcomes], unknown)
            for name in {name: None for outcome in outcomes for name in outcome}
        }
        self.state.variables = merged if outcomes else before

    def _decide(self, truth: Truth, then: Branch, otherwise: Branch = lambda: None) -> None:
        if truth is None:
            self._one_of(then, otherwise)
            return
        before, commands = dict(self.state.variables), len(self.commands)
        self.state.step(64 * len(before))
        if self._catching(then if truth else otherwise, "exit"):
            if any(word.startswith("--") for words in self.commands[commands:] for word in words):
                raise Leaves("exit")
            # A guard against a missing argument or variable, which the real run must have had.
            self.state.variables = before
            (otherwise if truth else then)()

    def _on_block(self, node: Node) -> Truth:
        text = text_of(node)
        if text.startswith("(("):
            result = calculate(Expander(self.state).value(text[2:-2]), self.state)
            return None if self.state.unknowns_in(result) else result != "0"
        if node.type == "ERROR" and re.search(r"--\w|\w=|['\"]", text):
            raise self.state.refusal("this is not shell syntax that we can follow")
        return self._run_all(node.children) if node.type in _BLOCKS else None

    def _on_subshell(self, node: Node) -> Truth:
        before = dict(self.state.variables)
        self._catching(partial(self._run_all, node.children))
        self.state.variables = before
        return None

    _on_pipeline = _on_subshell

    def _on_negated_command(self, node: Node) -> Truth:
        return conditions.negated(self._run_all(node.children))

    def _on_test_command(self, node: Node) -> Truth:
        if text_of(node).startswith("(("):
            return self._on_block(node)
        return conditions.test(self._words(node)[1:-1], self.state)

    def _on_list(self, node: Node) -> Truth:
        conjunction = any(child.type == "&&" for child in node.children)
        first = self._run(node.children[0])
        second: list[Truth] = [None]
        goes_on = first if conjunction else conditions.negated(first)
        self._decide(goes_on, lambda: second.append(self._run(node.children[-1])))
        return (conditions.both if conjunction else conditions.either)(first, second[-1])

    def _on_if_statement(self, node: Node) -> Truth:
        later = [child for child in node.children if child.type in ("elif_clause", "else_clause")]
        first = [child for child in node.children if child not in later]
        self._follow([first, *(clause.children for clause in later)])
        return None

    def _follow(self, clauses: list[list[Node]]) -> None:
        if clauses:
            then = next((i for i, node in enumerate(clauses[0]) if node.type == "then"), 0)
            body = partial(self._run_all, clauses[0][then:])
            self._decide(self._run_all(clauses[0][:then]), body, partial(self._follow, clauses[1:]))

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
        name = spanned(node.children_by_field_name("variable"))
        values = self._words(*node.children_by_field_name("value"))
        if not values or any(self.state.unknowns_in(value) or "*" in value for value in values):
            self.state.variables[name] = self.state.unknown(f"the values of ${name} are not listed")
            return self._on_while_statement(node)
        body = partial(self._run_all, node.children_by_field_name("body"))
        for value in values:
            self.state.variables[name] = value
            if self._catching(body, "break", "continue") == "break":
                break
        return None

    def _on_c_style_for_statement(self, node: Node) -> Truth:
        for name in re.findall(r"(\w+)\s*=", spanned(node.children_by_field_name("initializer"))):
            self.state.variables[name] = self.state.unknown(f"${name} counts a loop")
        return self._on_while_statement(node)

    def _on_while_statement(self, node: Node) -> Truth:
        body = [*node.children_by_field_name("condition"), *node.children_by_field_name("body")]
        self._one_of(partial(self._run_all, body), lambda: None)
        return None


def text_of(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def spanned(nodes: Sequence[Node]) -> str:
    """Return the script's text from the first of these sibling nodes to the last."""
    if not nodes or not (parent := nodes[0].parent):
        return ""
    start, stop = (place - parent.start_byte for place in (nodes[0].start_byte, nodes[-1].end_byte))
    return (parent.text or b"")[start:stop].decode(errors="replace")
