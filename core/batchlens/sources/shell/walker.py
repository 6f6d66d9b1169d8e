"""The control flow of a script, whose statements tree-sitter finds.

Where a branch cannot be decided, all are followed, and what they disagree on becomes unknown.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from tree_sitter import Node

from batchlens.common import limits
from batchlens.common.phrases import byte_size
from batchlens.findings import cautions
from batchlens.sources.shell import conditions
from batchlens.sources.shell.arithmetic import calculate
from batchlens.sources.shell.conditions import Truth
from batchlens.sources.shell.expansion import Expander
from batchlens.sources.shell.parser import parse, spanned, text_of
from batchlens.sources.shell.state import State, Variables

Branch = Callable[[], object]
_BROKEN_CONTINUATION = re.compile(r"(?<=\s)\\[ \t]+\n")
_BLOCKS = ("program", "compound_statement", "do_group", "else_clause", "variable_assignments")


class Leaves(Exception):
    """Raised with "exit", "return", or "break N" or "continue N", where N is the loop's depth."""


@dataclass
class Walker:
    """Walks a script's syntax tree. A statement of the kind K goes to the method `_on_K`."""

    state: State
    commands: list[list[str]] = field(default_factory=list)
    _depth: int = 0
    _loops: int = 0
    _undecided: int = 0
    _left: list[tuple[str, Variables]] = field(default_factory=list)
    """How undecided branches left, and with what variables. They join again where they land."""
    _in_string: bool = False
    _parsed: int = 0

    def _walk_text(self, text: str) -> None:
        self._parsed += len(text)
        if self._parsed > limits.SCRIPT_BYTES:
            limit = byte_size(limits.SCRIPT_BYTES)
            raise self.state.refusal(f"the script and what it runs are over the limit of {limit}")
        # An editor's trailing blanks would end a command that was plainly meant to go on.
        text = text.replace("\xa0", " ")
        if not self._in_string and (broken := _BROKEN_CONTINUATION.search(text)):
            self.state.line = text.count("\n", 0, broken.start()) + 1
            self.state.cautions.append(cautions.blank_after_backslash(self.state.where))
        text = _BROKEN_CONTINUATION.sub("\\\\\n", text)
        self._run(parse(text, self.state))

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

    def _run_all(self, nodes: Sequence[Node]) -> Truth:
        truth: Truth = True
        for node, following in zip(nodes, [*nodes[1:], None], strict=False):
            if following and following.type == "&":
                self._apart(partial(self._run, node))
                truth = True
            elif node.is_named and node.type != "comment":
                truth = self._run(node)
        return truth

    def _catching(self, branch: Branch, *only: str) -> str | None:
        """Follow a branch, and return the exit, return, break or continue that ended it."""
        earlier = len(self._left)
        way = None
        try:
            branch()
        except Leaves as leaves:
            way = str(leaves.args[0])
            if only and way not in only:
                if not any(left in only for left, _ in self._left[earlier:]):
                    raise
                if way != "exit":  # Another branch lands here, and this one further on.
                    self._left.append((way, self.state.copy()))
        since = self._left[earlier:]
        landing = [variables for left, variables in since if not only or left in only]
        if landing:
            self._left[earlier:] = [left for left in since if only and left[0] not in only]
            self.state.merge([self.state.variables, *landing])
        return None if landing else way

    def _apart(self, branch: Branch) -> None:
        """Follow a branch in a shell of its own, whose variables end with it."""
        before = self.state.copy()
        try:
            self._catching(branch)
        finally:
            self.state.variables = before

    def _one_of(self, *branches: Branch) -> None:
        """Follow all branches and merge their variables. Ignore those that exit: the run began."""
        before = self.state.copy()
        line, doubted = self.state.line, self.state.last_doubted
        outcomes = []
        ways = []
        self._undecided += 1
        for branch in branches:
            self.state.step(64 * len(before))
            self.state.variables = dict(before)
            try:
                branch()
                outcomes.append(self.state.variables)
            except Leaves as leaves:
                if leaves.args[0] != "exit":
                    ways.append((str(leaves.args[0]), self.state.variables))
        self._undecided -= 1
        self.state.line, self.state.last_doubted = line, doubted
        if ways and not outcomes:
            way, self.state.variables = ways.pop()
            self._left += ways
            raise Leaves(way)
        self._left += ways
        self.state.merge(outcomes or [before])

    def _decide(self, truth: Truth, then: Branch, otherwise: Branch = lambda: None) -> None:
        if truth is None:
            self._one_of(then, otherwise)
            return
        before = self.state.copy()
        commands = len(self.commands)
        if self._catching(then if truth else otherwise, "exit"):
            if any(word.startswith("--") for words in self.commands[commands:] for word in words):
                raise Leaves("exit")
            # A guard against a missing argument or variable, which the real run must have had.
            self.state.variables = before
            (otherwise if truth else then)()

    def _on_block(self, node: Node) -> Truth:
        text = text_of(node)
        if node.type not in ("program", "ERROR") and text.startswith("(("):
            return self._holds(text[2:-2])
        if node.type == "ERROR" and re.search(r"--\w|\w=|['\"]", text):
            raise self.state.refusal("this is not shell syntax that we can follow")
        if node.type in _BLOCKS:
            return self._run_all(node.children)
        for name in re.findall(r"\b[A-Za-z_]\w*", text):
            self.state.give_up(name, "this is not shell syntax that we can follow")
        return None

    def _holds(self, expression: str) -> Truth:
        result = calculate(Expander(self.state).value(expression), self.state)
        return None if self.state.unknowns_in(result) else result != "0"

    def _on_subshell(self, node: Node) -> Truth:
        self._apart(partial(self._run_all, node.children))
        return None

    def _on_negated_command(self, node: Node) -> Truth:
        return conditions.negated(self._run_all(node.children))

    def _on_test_command(self, node: Node) -> Truth:
        text = text_of(node)
        if text.startswith("(("):
            return self._holds(text[2:-2])
        if text.startswith("[["):
            return conditions.extended_test(text[2:-2], self.state)
        return conditions.test(self._words(node)[1:-1], self.state)

    def _on_list(self, node: Node) -> Truth:
        return self._follow_list(node, partial(self._run, node.children[-1]))

    def _follow_list(self, node: Node, last: Callable[[], Truth]) -> Truth:
        conjunction = any(child.type == "&&" for child in node.children)
        first = self._run(node.children[0])
        second: list[Truth] = [None]
        goes_on = first if conjunction else conditions.negated(first)
        self._decide(goes_on, lambda: second.append(last()))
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
