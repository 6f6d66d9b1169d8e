"""Assignments and declarations. A form that we do not support makes its variable unknown."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from tree_sitter import Node

from batchlens.findings import cautions
from batchlens.sources.shell.arithmetic import calculate
from batchlens.sources.shell.conditions import Truth
from batchlens.sources.shell.expansion import Expander
from batchlens.sources.shell.loops import Looper
from batchlens.sources.shell.parser import text_of, written_words
from batchlens.sources.shell.state import ON, Value, Variables
from batchlens.sources.shell.syntax import masked, split_words

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(?:\[(.*?)\])?(\+?)=(.*)", re.DOTALL)
_KEYED_ITEM = re.compile(r"\[(.*?)\]=(.*)", re.DOTALL)
_ATTRIBUTES = {"x": "export", "i": "integer", "A": "keyed", "n": "opaque"}


@dataclass
class Assigner(Looper):
    _scopes: list[dict[str, Variables]] = field(default_factory=list)
    """For each function that was entered: what its local names hide."""

    def _on_unset_command(self, node: Node) -> Truth:
        words = self._words(node)[1:]
        for word in (word for word in words if not word.startswith("-")):
            name, bracket, _ = word.partition("[")
            if "-f" in words:
                self.state.variables[f"function {name}"] = None
            elif bracket or any(name in scope for scope in self._scopes[:-1]):
                self.state.give_up(name, f"this way to unset ${name} is not followed")
            else:
                self._clear(name)
        return True

    def _entries(self, name: str) -> Variables:
        """Return a variable with its attributes and its keys."""
        self.state.spend(256 * len(self.state.variables))
        keys = {name, *(f"{attribute} {name}" for attribute in _ATTRIBUTES.values())}
        found = self.state.variables.items()
        return {key: value for key, value in found if key in keys or key.startswith(f"{name}[")}

    def _clear(self, name: str) -> None:
        self.state.variables |= dict.fromkeys([name, *self._entries(name)])

    def _on_declaration_command(self, node: Node) -> Truth:
        builtin, *written = written_words(node.children)
        options = "".join(word for word in written if word.startswith(("-", "+")))
        if set(options) & set("fFp"):
            return True
        # All the words are expanded before the first is assigned.
        assignments: list[tuple[str, Callable[[], None] | None]] = []
        for word in (word for word in written if not word.startswith(("-", "+"))):
            parts = ASSIGNMENT.fullmatch(word)
            if parts:
                assignments.append((parts[1], self._expanded(parts)))
                continue
            for each in Expander(self.state).words(word):
                parts = ASSIGNMENT.fullmatch(each)
                if parts:
                    assignments.append((parts[1], self._literal(parts)))
                elif each.isidentifier():
                    assignments.append((each, None))
                else:
                    self._note_unseen(each)
        for name, assign in assignments:
            self._declare(name, builtin, options, assign)
        return True

    def _declare(
        self, name: str, builtin: str, options: str, assign: Callable[[], None] | None
    ) -> None:
        if builtin not in ("export", "readonly") and "g" not in options and self._scopes:
            self._make_local(name)
        if builtin == "export":
            self.state.variables[f"export {name}"] = None if "n" in options else ON
        if builtin != "export":
            for option in set(options) & set("xiA"):
                self.state.variables[f"{_ATTRIBUTES[option]} {name}"] = ON
        if assign:
            assign()
        hides = "g" in options and any(name in scope for scope in self._scopes)
        if builtin != "export" and (set(options) & set("nlu+") or hides):
            why = f"${name} is declared with {options}, which is not followed"
            for each in {name, *(self.state.items(name)[:1] if "n" in options else ())}:
                self.state.give_up(each, why)
                self.state.variables[f"opaque {each}"] = ON
            if hides:
                for scope in self._scopes:
                    scope.get(name, {}).update(self._entries(name))

    def _make_local(self, name: str) -> None:
        attribute = f"local {len(self._scopes)}"
        if self.state.has(attribute, name) is None:
            self.state.give_up(name, f"${name} is local in one branch only")
        elif not self.state.has(attribute, name):
            self._scopes[-1][name] = hidden = self._entries(name)
            self._clear(name)
            self.state.variables[f"export {name}"] = hidden.get(f"export {name}")
            self.state.variables[f"{attribute} {name}"] = ON

    def _leave_scope(self) -> None:
        attribute = f"local {len(self._scopes)}"
        for name, hidden in self._scopes.pop().items():
            is_local = self.state.has(attribute, name)
            if is_local:
                for key in self._entries(name):
                    del self.state.variables[key]
                self.state.variables |= hidden
            elif is_local is None:
                self.state.give_up(name, f"${name} is local in one branch only")
                self.state.variables[f"opaque {name}"] = ON
            self.state.variables.pop(f"{attribute} {name}", None)

    def _on_variable_assignment(self, node: Node) -> Truth:
        text = text_of(node)
        parts = ASSIGNMENT.fullmatch(text)
        if not parts:
            return self._on_block(node)
        if node.has_error and not parts[4].startswith("(") and len(split_words(text)) > 1:
            raise self.state.refusal("this is not shell syntax that we can follow")
        self._expanded(parts)()
        return None if re.search(r"\$\((?!\()|`", text) else True

    def _literal(self, parts: re.Match[str]) -> Callable[[], None]:
        name, subscript, appends, text = parts.groups()
        value = [self.state.unknown(f"${name} is not followed")] if text.startswith("(") else text
        return lambda: self._assign(name, subscript, bool(appends), value)

    def _expanded(self, parts: re.Match[str]) -> Callable[[], None]:
        """Expand an assignment now, and return what carries it out."""
        name, subscript, appends, text = parts.groups()
        expander = Expander(self.state)
        if not text.startswith("("):
            if ":~/" in masked(text):
                text = text.replace(":~/", ":$HOME/")
            value: Value = expander.value(text)
            key = subscript and expander.value(subscript)
            return lambda: self._assign(name, key, bool(appends), value)
        keyed = list(filter(None, map(_KEYED_ITEM.fullmatch, split_words(text[1:-1]))))
        pairs = [(expander.value(item[1]), expander.value(item[2])) for item in keyed]
        value = [self._keys_only(name)] if keyed else expander.words(text[1:-1])

        def assign() -> None:
            self._assign(name, None, bool(appends), value)
            if self.state.has("keyed", name):
                for key, item in pairs:
                    self._assign(name, key, False, item)

        return assign

    def _assign(self, name: str, key: str | None, appends: bool, value: Value) -> None:
        state = self.state
        items = self.state.items(name)
        integer = state.has("integer", name)
        keyed = state.has("keyed", name)
        if None in (integer, keyed) or (integer and (key or isinstance(value, list))):
            state.give_up(name, f"${name} is declared in a way that is not followed")
        elif isinstance(value, list):
            if not appends:
                state.forget_keys(name)
            state.store(name, [self._keys_only(name)] if keyed else items * appends + value)
        elif keyed and (appends or state.unknowns_in(key or "")):
            state.give_up(name, f"this item of ${name} is not followed")
        elif keyed:
            state.store(f"{name}[{key or 0}]", value)
            state.store(name, [self._keys_only(name)])
        elif key:
            self._assign_item(name, calculate(key, state), appends, value)
        elif integer:
            terms = [*items[:appends], value]
            state.store(name, calculate("+".join(f"({term or 0})" for term in terms), state))
        else:
            state.store(name, "".join(items[:appends]) + value)

    def _assign_item(self, name: str, index: str, appends: bool, value: str) -> None:
        items = self.state.items(name)
        if not index.isdecimal() or int(index) > len(items) or self.state.miscounted(items):
            self.state.give_up(name, f"the place of this item in ${name} is not followed")
            return
        place = int(index)
        value = self.state.quoting("".join(items[place : place + appends]) + value, quoted=True)
        self.state.store(name, [*items[:place], value, *items[place + 1 :]])

    def _keys_only(self, name: str) -> str:
        return self.state.unknown(f"${name} has keys, so only single items of it are followed")

    def _note_unseen(self, word: str) -> None:
        for cause in self.state.unknowns_in(word)[:1]:
            if not cause.probably_empty:
                self.state.cautions.append(cautions.unknown_declaration(cause.why))
