"""Assignments and declarations. A form that we do not support makes its variable unknown."""

import os
import re
from dataclasses import dataclass, field

from tree_sitter import Node

from batchlens.common.progress import note
from batchlens.sources.shell.arithmetic import calculate
from batchlens.sources.shell.conditions import Truth
from batchlens.sources.shell.expansion import Expander
from batchlens.sources.shell.state import Value
from batchlens.sources.shell.walker import Walker, text_of

ASSIGNMENT = re.compile(r"(\w+)(?:\[(.*?)\])?(\+?)=(.*)", re.DOTALL)
_KEYED_ITEM = re.compile(r"\[(.*?)\]=(.*)", re.DOTALL)


@dataclass
class Assigner(Walker):
    _shadowed: dict[str, Value | None] = field(default_factory=dict)
    """What to restore when the current function returns."""
    _integers: set[str] = field(default_factory=set)
    _exported: set[str] = field(default_factory=lambda: {"0", "PWD"})
    _exports_all: bool = False

    def _is_exported(self, name: str) -> bool:
        return name in self._exported or name in os.environ

    def _on_unset_command(self, node: Node) -> Truth:
        for word in self._words(node)[1:]:
            name, bracket, _ = word.partition("[")
            self.state.variables[name] = None
            if bracket:
                self._give_up(name, f"an item of ${name} is unset")
        return True

    def _on_declaration_command(self, node: Node) -> Truth:
        builtin, *children = node.children
        options = "".join(text_of(child) for child in children if text_of(child).startswith("-"))
        for child in (child for child in children if not text_of(child).startswith("-")):
            written = child.type == "variable_assignment"
            for word in [text_of(child)] if written else self._words(child):
                name = re.split(r"\W", word)[0]
                self._declare(name, text_of(builtin), options)
                if written:
                    self._run(child)
                elif parts := ASSIGNMENT.fullmatch(word):
                    self._assign(name, parts[4])
                elif not name:
                    self._note_unseen(word)
                if name and set(options) & set("nlu") and text_of(builtin) != "export":
                    self._give_up_on_alias(name, options)
        return True

    def _declare(self, name: str, builtin: str, options: str) -> None:
        if builtin == "local":
            self._shadowed.setdefault(name, self.state.lookup(name))
        if builtin == "export" or "x" in options:
            self._exported.add(name)
        if "i" in options:
            self._integers.add(name)

    def _on_variable_assignment(self, node: Node) -> Truth:
        if not (parts := ASSIGNMENT.fullmatch(text_of(node))):
            return None
        name, subscript, appends, text = parts.groups()
        expander = Expander(self.state)
        old = self.state.lookup(name) if appends or subscript else None
        items = [old] if isinstance(old, str) else old or []
        if text.startswith("("):
            words = expander.words(text[1:-1])
            self._assign(name, [*items, *words])
            for keyed in filter(None, map(_KEYED_ITEM.fullmatch, words)):
                self._assign_by_key(name, keyed[1], keyed[2])
        elif not subscript and name in self._integers:
            terms = [*items, expander.value(text) or "0"]
            self._assign(name, calculate("+".join(f"({term})" for term in terms), self.state))
        elif not subscript:
            self._assign(name, "".join(items) + expander.value(text))
        elif (key := expander.value(subscript)) in map(str, range(len(items) + 1)):
            self._assign(name, [*items[: int(key)], expander.value(text), *items[int(key) + 1 :]])
        else:
            self._assign_by_key(name, key, expander.value(text))
        return True

    def _assign(self, name: str, value: Value) -> None:
        self.state.step(sum(map(len, value)) if isinstance(value, list) else len(value))
        self.state.variables[name] = value
        if self._exports_all:
            self._exported.add(name)

    def _assign_by_key(self, name: str, key: str, value: str) -> None:
        self._assign(f"{name}[{key}]", value)
        self._give_up(name, f"${name} has keys, so only single items of it are followed")

    def _give_up_on_alias(self, name: str, options: str) -> None:
        target = self.state.lookup(name) if "n" in options else name
        for each in {name, "".join(target or name)}:
            self._give_up(each, f"${name} is declared with {options}, which is not followed")

    def _give_up(self, name: str, why: str) -> None:
        self.state.variables[name] = self.state.unknown(why)

    def _note_unseen(self, word: str) -> None:
        for cause in self.state.unknowns_in(word)[:1]:
            if not cause.probably_empty:
                note(f"{cause.why}, so any variable that it sets is not seen")
