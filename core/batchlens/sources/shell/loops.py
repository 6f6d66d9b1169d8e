"""Loops and `case`. A loop of unknown length is followed until it changes nothing more."""

import re
from collections.abc import Callable
from functools import partial, reduce
from itertools import takewhile

from tree_sitter import Node

from batchlens.sources.shell import conditions, patterns
from batchlens.sources.shell.conditions import Truth
from batchlens.sources.shell.expansion import Expander
from batchlens.sources.shell.parser import spanned
from batchlens.sources.shell.syntax import masked, split_words
from batchlens.sources.shell.walker import Branch, Walker

_MOST_ROUNDS = 1000
_ENDLESS_SHARE = 0.02  # Of the limit of steps, for a loop that only a `break` could end.
_ALWAYS = re.compile(r"(true|:|sleep\s[^;&|]+|\[+ *(1|true) *\]+|\(\( *1 *\)\))\s*;?")


class Looper(Walker):
    def _on_case_statement(self, node: Node) -> Truth:
        expander = Expander(self.state)
        head = list(takewhile(lambda child: child.type != "case_item", node.children))
        subject = expander.value([*split_words(spanned(head)), ""][1])
        items = [child for child in node.children if child.type == "case_item"]

        def fits(item: Node) -> Truth:
            written = spanned(item.children_by_field_name("value"))
            bars = re.finditer(r"[^|\s]+", masked(written))
            each = (expander.pattern(written[bar.start() : bar.end()]) for bar in bars)
            truths = [patterns.matches(subject, pattern) for pattern in each]
            return reduce(conditions.either, truths or [None])

        def enter(place: int) -> None:
            children = items[place].children
            self._run_all(children[[*(c.type for c in children), ")"].index(")") :])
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
                branches.append(lambda: None)
            if len(branches) > 1:
                self._one_of(*branches)
            else:
                branches[0]()

        try_from(0)
        return None

    def _on_for_statement(self, node: Node) -> Truth:
        name = spanned(node.children_by_field_name("variable"))
        listed = any(child.type == "in" for child in node.children)
        written = spanned(node.children_by_field_name("value")) if listed else '"$@"'
        values = Expander(self.state).words(written)
        unknown = self.state.miscounted(values) or node.children[0].type == "select"
        remaining = values[::-1]

        def advance() -> Truth:
            if unknown:
                self.state.give_up(name, f"the values of ${name} are not listed")
                return None
            if not remaining:
                return False
            self.state.store(name, remaining.pop())
            return True

        self._loop(node, advance, rounds=len(values) + 1)
        return None

    def _on_c_style_for_statement(self, node: Node) -> Truth:
        body = node.children_by_field_name("body")
        head = spanned([child for child in node.children if child not in body])
        clauses = head[head.find("((") + 2 : head.rfind("))")].split(";")
        start, condition, update, *_ = *clauses, "", ""
        self._holds(start)
        goes_on = partial(self._holds, condition.strip() or "1")
        self._loop(node, goes_on, update=partial(self._holds, update))
        return None

    def _on_while_statement(self, node: Node) -> Truth:
        spent = self.state.share_spent
        is_endless = _ALWAYS.fullmatch(spanned(node.children_by_field_name("condition")))

        def goes_on() -> Truth:
            if is_endless and self.state.share_spent - spent > _ENDLESS_SHARE:
                return None
            truth = self._run_all(node.children_by_field_name("condition"))
            if node.children[0].type == "until":
                return conditions.negated(truth)
            return truth

        self._loop(node, goes_on)
        return None

    def _loop(
        self,
        node: Node,
        goes_on: Callable[[], Truth],
        rounds: int | None = None,
        update: Branch = lambda: None,
    ) -> None:
        self._loops += 1
        body = partial(self._run_all, node.children_by_field_name("body"))
        earlier = len(self._left)
        leave = f"break {self._loops}"
        skip = f"continue {self._loops}"

        def one_round() -> None:
            self._catching(body, skip)
            update()

        def all_rounds() -> None:
            for _ in range(rounds or _MOST_ROUNDS):
                before = self.state.copy()
                truth = goes_on()
                if truth is False:
                    return
                if truth is None:
                    break
                one_round()
                if not rounds and (self._left[earlier:] or self.state.variables == before):
                    break
            self._any_number_of(goes_on, one_round)

        try:
            self._catching(all_rounds, leave)
        finally:
            self._loops -= 1

    def _any_number_of(self, goes_on: Branch, one_round: Branch) -> None:
        def outline() -> dict[str, str]:
            self.state.step(1024 * len(self.state.variables))
            return {name: self.state.outline(name) for name in self.state.variables}

        changing: set[str] = set()
        before: dict[str, str] | None = None
        while before != (before := outline()):
            with self.state.perhaps():
                goes_on()
            self._one_of(one_round, lambda: None)
            changed = {name for name, now in outline().items() if now != before.get(name)}
            for name in changed & changing:
                self.state.variables[name] = [self.state.unknown(f"${name} changes in a loop")]
            changing |= changed
