"""Walking a script's statements, which tree-sitter finds.

Where a branch cannot be decided, all are followed, and what they disagree on becomes unknown.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from tree_sitter import Node

from batchlens.common import limits
from batchlens.common.phrases import byte_size
from batchlens.findings import cautions
from batchlens.sources.shell.arithmetic import calculate
from batchlens.sources.shell.conditions import Truth
from batchlens.sources.shell.expansion import Expander
from batchlens.sources.shell.parser import parse, spanned, text_of
from batchlens.sources.shell.state import State, Variables

Branch = Callable[[], object]
Handler = Callable[["Walker", Node], Truth]
NOT_FOLLOWED = "this is not shell syntax that we can follow"
_BROKEN_CONTINUATION = re.compile(r"(?<=\s)\\[ \t]+\n")
_BLOCKS = ("program", "compound_statement", "do_group", "else_clause", "variable_assignments")


class Leaves(Exception):
    """Raised with "exit", "return", or "break N" or "continue N", where N is the loop's depth."""


def nothing() -> None:
    """The branch that is left when no other is taken."""


@dataclass
class Walker:
    state: State
    handlers: Mapping[str, Handler]
    """By the kind of statement."""
    commands: list[list[str]] = field(default_factory=list)
    here_documents: list[str] = field(default_factory=list)
    functions: dict[str, list[Node]] = field(default_factory=dict)
    """Every definition of each name. The variable "function NAME" says which is in force."""
    scopes: list[dict[str, Variables]] = field(default_factory=list)
    """For each function that was entered: what its local names hide."""
    running: list[Path] = field(default_factory=list)
    """The scripts that have started and not ended."""
    loops: int = 0
    left: list[tuple[str, Variables]] = field(default_factory=list)
    """How undecided branches left, and with what variables. They join again where they land."""
    in_string: bool = False
    last_words: list[str] = field(default_factory=list)
    """Of the command that was followed last."""
    input: str | None = None
    """The text that the next command is given, if it is known."""
    previewed: dict[str, range] = field(default_factory=dict)
    """The commands found in each text that looked like a script when it was written."""
    _depth: int = 0
    _undecided: int = 0
    _parsed: int = 0

    @property
    def is_certain(self) -> bool:
        """Whether the script surely comes to this place."""
        return not (self._undecided or self.left)

    def words(self, *nodes: Node) -> list[str]:
        return Expander(self.state).words(spanned(nodes))

    def holds(self, expression: str) -> Truth:
        result = calculate(Expander(self.state).value(expression), self.state)
        if self.state.unknowns_in(result):
            return None
        return result != "0"

    # Statements.

    def walk_text(self, text: str) -> None:
        self._parsed += len(text)
        if self._parsed > limits.SCRIPT_BYTES:
            limit = byte_size(limits.SCRIPT_BYTES)
            raise self.state.refusal(f"the script and what it runs are over the limit of {limit}")
        text = text.replace("\xa0", " ")
        # An editor's trailing blanks would end a command that was plainly meant to go on.
        broken = _BROKEN_CONTINUATION.search(text)
        if broken and not self.in_string:
            self.state.line = text.count("\n", 0, broken.start()) + 1
            self.state.cautions.append(cautions.blank_after_backslash(self.state.where))
        text = _BROKEN_CONTINUATION.sub("\\\\\n", text)
        self.run(parse(text, self.state))

    def walk_string(self, text: str) -> None:
        """Follow commands held in a string, whose line numbers are not the script's."""
        outer = self.in_string
        self.in_string = True
        try:
            self.walk_text(text)
        finally:
            self.in_string = outer

    def run(self, node: Node) -> Truth:
        if not self.in_string:
            self.state.line = node.start_point[0] + 1
        self.state.step()
        if self._depth > limits.NESTING:
            raise self.state.refusal(f"it nests deeper than the limit of {limits.NESTING}")
        self._depth += 1
        try:
            handler = self.handlers.get(node.type, Walker.run_block)
            return handler(self, node)
        finally:
            self._depth -= 1

    def run_all(self, nodes: Sequence[Node]) -> Truth:
        truth: Truth = True
        for node, following in zip(nodes, [*nodes[1:], None], strict=False):
            if following and following.type == "&":
                self.apart(partial(self.run, node))
                truth = True
            elif node.is_named and node.type != "comment":
                truth = self.run(node)
        return truth

    def run_block(self, node: Node) -> Truth:
        """Follow a list of statements. Of anything else, give up the variables that it names."""
        text = text_of(node)
        if node.type not in ("program", "ERROR") and text.startswith("(("):
            return self.holds(text[2:-2])
        if node.type == "ERROR" and re.search(r"--\w|\w=|['\"]", text):
            raise self.state.refusal(NOT_FOLLOWED)
        if node.type in _BLOCKS:
            return self.run_all(node.children)
        for name in re.findall(r"\b[A-Za-z_]\w*", text):
            self.state.give_up(name, NOT_FOLLOWED)
        return None

    # Branches.

    def catching(self, branch: Branch, only: str | None = None) -> str | None:
        """Follow a branch, and return the exit, return, break or continue that ended it."""

        def lands_here(way: str) -> bool:
            return only in (None, way)

        earlier = len(self.left)
        ending = None
        try:
            branch()
        except Leaves as leaves:
            ending = str(leaves.args[0])
            if not lands_here(ending):
                if not any(lands_here(way) for way, _ in self.left[earlier:]):
                    raise
                if ending != "exit":  # Another branch lands here, and this one further on.
                    self.left.append((ending, self.state.copy()))
        since = self.left[earlier:]
        landing = [variables for way, variables in since if lands_here(way)]
        if not landing:
            return ending
        self.left[earlier:] = [(way, variables) for way, variables in since if not lands_here(way)]
        self.state.merge([self.state.variables, *landing])
        return None

    def apart(self, branch: Branch) -> None:
        """Follow a branch in a shell of its own, whose variables end with it."""
        before = self.state.copy()
        try:
            self.catching(branch)
        finally:
            self.state.variables = before

    def one_of(self, *branches: Branch) -> None:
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
            self.left += ways
            raise Leaves(way)
        self.left += ways
        self.state.merge(outcomes or [before])

    def decide(self, truth: Truth, then: Branch, otherwise: Branch = nothing) -> None:
        if truth is None:
            self.one_of(then, otherwise)
            return
        taken, other = (then, otherwise) if truth else (otherwise, then)
        before = self.state.copy()
        listed = len(self.commands)
        if not self.catching(taken, "exit"):
            return
        for words in self.commands[listed:]:
            if any(word.startswith("--") for word in words):
                raise Leaves("exit")
        # A guard against a missing argument or variable, which the real run must have had.
        self.state.variables = before
        other()
