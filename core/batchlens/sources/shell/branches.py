"""Tests, and the statements that choose by them: `&&`, `||`, `if` and `case`."""

import re
from collections.abc import Callable
from functools import partial, reduce
from itertools import takewhile

from tree_sitter import Node

from batchlens.sources.shell import conditions, patterns
from batchlens.sources.shell.conditions import Truth
from batchlens.sources.shell.expansion import Expander
from batchlens.sources.shell.parser import spanned, text_of
from batchlens.sources.shell.syntax import masked, split_words
from batchlens.sources.shell.walker import Branch, Walker, nothing


def subshell(walker: Walker, node: Node) -> Truth:
    walker.apart(partial(walker.run_all, node.children))
    return None


def negation(walker: Walker, node: Node) -> Truth:
    return conditions.negated(walker.run_all(node.children))


def test(walker: Walker, node: Node) -> Truth:
    text = text_of(node)
    if text.startswith("(("):
        return walker.holds(text[2:-2])
    if text.startswith("[["):
        return conditions.extended_test(text[2:-2], walker.state)
    return conditions.test(walker.words(node)[1:-1], walker.state)


def and_or(walker: Walker, node: Node, run_last: Callable[[Node], Truth] | None = None) -> Truth:
    first = walker.run(node.children[0])
    second: Truth = None

    def go_on() -> None:
        nonlocal second
        second = (run_last or walker.run)(node.children[-1])

    if any(child.type == "&&" for child in node.children):
        walker.decide(first, go_on)
        return conditions.both(first, second)
    walker.decide(conditions.negated(first), go_on)
    return conditions.either(first, second)


def if_statement(walker: Walker, node: Node) -> Truth:
    clauses: list[list[Node]] = [[]]
    for child in node.children:
        if child.type in ("elif_clause", "else_clause"):
            clauses.append(child.children)
        else:
            clauses[0].append(child)
    _follow_clauses(walker, clauses)
    return None


def _follow_clauses(walker: Walker, clauses: list[list[Node]]) -> None:
    if not clauses:
        return
    clause, *later = clauses
    kinds = [node.type for node in clause]
    then = kinds.index("then") if "then" in kinds else 0
    truth = walker.run_all(clause[:then])
    body = partial(walker.run_all, clause[then:])
    walker.decide(truth, body, partial(_follow_clauses, walker, later))


def case_statement(walker: Walker, node: Node) -> Truth:
    expander = Expander(walker.state)
    head = list(takewhile(lambda child: child.type != "case_item", node.children))
    subject = expander.value([*split_words(spanned(head)), ""][1])
    items = [child for child in node.children if child.type == "case_item"]

    def fits(item: Node) -> Truth:
        written = spanned(item.children_by_field_name("value"))
        truths = []
        for choice in re.finditer(r"[^|\s]+", masked(written)):
            pattern = expander.pattern(written[choice.start() : choice.end()])
            truths.append(patterns.matches(subject, pattern))
        return reduce(conditions.either, truths or [None])

    def enter(place: int) -> None:
        children = items[place].children
        pattern = list(takewhile(lambda child: child.type != ")", children))
        walker.run_all(children[len(pattern) :])
        if children[-1].type == ";&" and place + 1 < len(items):
            enter(place + 1)
        elif children[-1].type == ";;&":
            try_from(place + 1)

    def try_from(first: int) -> None:
        branches: list[Branch] = []
        for place in range(first, len(items)):
            truth = fits(items[place])
            if truth is not False:
                branches.append(partial(enter, place))
            if truth:
                break
        else:
            branches.append(nothing)
        if len(branches) > 1:
            walker.one_of(*branches)
        else:
            branches[0]()

    try_from(0)
    return None
