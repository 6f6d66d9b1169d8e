"""The value of `${NAME}`, with its subscript and its operation."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from batchlens.sources.shell import patterns
from batchlens.sources.shell.arithmetic import calculate
from batchlens.sources.shell.state import UNKNOWN, State, Value
from batchlens.sources.shell.syntax import is_plain_in_quotes, masked

_PARAMETER = re.compile(
    r"([#!]?)([A-Za-z_]\w*|\d{1,9}|[@*#?$!-])(?:\[((?:[^][]|\[[^][]*\])+)\])?(.*)", re.DOTALL
)
_FALLBACK = re.compile(r"(:?)([-=+?])(.*)", re.DOTALL)
_EDIT = re.compile(r"(##?|%%?)(.*)|(/[/#%]?)([^/]*)/?(.*)", re.DOTALL)
_SLICE = re.compile(r":([^:?]+)(?::([^:?]+))?")
_CASES: dict[str, Callable[[str], str]] = {
    ",,": str.lower,
    "^^": str.upper,
    ",": lambda text: text[:1].lower() + text[1:],
    "^": lambda text: text[:1].upper() + text[1:],
}


@dataclass(frozen=True)
class Operand:
    """The word of `${NAME:-word}`, which is expanded as if it stood in place of the whole."""

    text: str


@dataclass
class Parameters:
    state: State
    value: Callable[[str], str]
    pattern: Callable[[str], str]
    quoted: bool

    def expand(self, text: str) -> Value | Operand:
        parts = _PARAMETER.fullmatch(text)
        if not parts:
            return self._not_followed(text)
        prefix, name, subscript, operation = parts.groups()
        whole = None
        if name in "@*":
            whole = name
        elif subscript in ("@", "*"):
            whole = subscript
        name = name.replace("*", "@")
        if prefix:
            if operation:
                return self._not_followed(text)
            return self._about(prefix, name, subscript)
        value = self._all(name) if whole else self._one(name, subscript)
        fallback = _FALLBACK.fullmatch(operation)
        if fallback:
            if fallback[2] == "=" and subscript:
                self.state.give_up(name, f"an item of ${name} is set by ${{…=…}}")
            result = self._fall_back(name, value, *fallback.groups())
        elif value is None and name != "@" and not name.isidentifier() and self._has_arguments():
            result = self._edit("", operation) and ""
        elif value is None:
            self._edit("", operation)
            result = self.state.unset(name)
        elif isinstance(value, str):
            result = self._edit(value, operation)
        else:
            result = self._edit_all(name, value, operation)
        if isinstance(result, list) and whole == "*" and self.quoted:
            separators = self.state.separators
            unknown = self.state.derived_from(separators) or (
                len(result) > 1 and self.state.miscounted(result)
            )
            return separators[:1].join(result) + (unknown or "")
        return result

    def _has_arguments(self) -> bool:
        return self.state.lookup("@") is not None

    def _all(self, name: str) -> list[str] | None:
        if self.state.lookup(name) is None:
            return None
        return self.state.items(name)

    def _one(self, name: str, subscript: str | None) -> str | None:
        if name == "#":
            return self._count("@") if self._has_arguments() else None
        if name.isdecimal() and name != "0":
            return self._item(self.state.items("@"), int(name) - 1)
        if subscript is None:
            value = self.state.lookup(name)
            if isinstance(value, str):
                return value
        key = self.value(subscript) if subscript else "0"
        if self.state.has("keyed", name) is not False:
            found = self.state.variables.get(f"{name}[{key}]")
            if isinstance(found, str):
                return found
            return self.state.unknown(f"${name} lacks that key")
        index = calculate(key, self.state)
        return self.state.derived_from(index) or self._item(self.state.items(name), int(index))

    def _item(self, items: list[str], index: int) -> str | None:
        unknown = self.state.miscounted(items[: index + 1] if index >= 0 else items)
        if unknown and not (index == 0 and UNKNOWN.fullmatch(items[0]) and len(items) == 1):
            return unknown
        if -len(items) <= index < len(items):
            return items[index]
        return None

    def _count(self, name: str) -> str:
        items = self.state.items(name)
        return self.state.miscounted(items) or str(len(items))

    def _about(self, prefix: str, name: str, subscript: str | None) -> Value | Operand:
        whole = name == "@" or subscript in ("@", "*")
        value = self._all(name) if whole else self._one(name, subscript)
        if value is None:
            return self.state.derived_from(self.state.unset(name)) or ""
        if isinstance(value, str):
            if prefix == "#":
                return self.state.derived_from(value) or str(len(value))
            plain = re.fullmatch(r"\w+(\[[\w@]+\])?", value)
            if plain:
                return self.expand(value)
            return self._not_followed(f"!{name}")
        if prefix == "#":
            return self._count(name)
        if subscript != "@":
            return self._not_followed(f"!{name}")
        return [self.state.miscounted(value) or str(place) for place in range(len(value))]

    def _fall_back(self, name: str, value: Value | None, *parts: str) -> Value | Operand:
        colon, sign, word = parts
        absent = self._is_absent(value, bool(colon))
        variable = self._left_to_caller(name, value) if absent and sign != "?" else None
        if variable and self.state.doubts(variable):
            if sign != "+" and not word.strip("'\""):
                return self.state.unset(variable)
            absent, value = None, self.state.doubted(variable)
            if sign == "=":
                self.state.store(name, value)
        if absent is None:
            with self.state.perhaps():
                other = self.value(word)
            if sign != "+":
                return value or ""
            unknown = self.state.derived_from("".join(value or "")) or ""
            return self.state.either([other, None], unknown) or ""
        if absent and sign == "+":
            return [] if value == [] else ""
        if sign == "+" or (absent and sign == "-"):
            return Operand(word)
        if absent and sign == "=":
            if self.state.has("integer", name) is not False or (
                self.quoted and not is_plain_in_quotes(word)
            ):
                self.state.give_up(name, f"this default of ${name} is not followed")
            else:
                self.state.store(name, self.value(word))
            return self.state.items(name)[0]
        return self.state.unset(name) if value is None else value

    def _left_to_caller(self, name: str, value: Value | None) -> str | None:
        """Return the variable that the caller could have set to make this value present."""
        if self.state.is_left_to_caller(name):
            return name if value is None else None
        causes = self.state.unknowns_in("".join(value or ""))
        return next((cause.variable for cause in causes if cause.variable), None)

    def _is_absent(self, value: Value | None, or_empty: bool) -> bool | None:
        if value is None or value == []:
            return True
        text = value if isinstance(value, str) else " ".join(value)
        causes = self.state.unknowns_in(text)
        if UNKNOWN.sub("", text).strip() and not UNKNOWN.match(text):
            return False
        if all(cause.probably_empty for cause in causes) and (isinstance(value, str) or not causes):
            return or_empty and not UNKNOWN.sub("", text)
        return None

    def _edit_all(self, name: str, items: list[str], operation: str) -> Value:
        piece = _SLICE.fullmatch(operation)
        if not piece:
            if "((" in operation or "=" in operation:
                return [self._not_followed(operation)]
            unknown = self.state.miscounted(items) if operation else None
            if unknown:
                return [unknown]
            return [self._edit(item, operation) for item in items]
        if isinstance(self.state.lookup(name), str):
            return [self._not_followed(operation)]
        items = [*self.state.items("0"), *items] if name == "@" else items
        cut = self._slice(piece, len(items))
        if isinstance(cut, str):
            return [cut]
        unknown = self.state.miscounted(
            items if piece[2] or "-" in piece[1] else items[: cut.start]
        )
        return [unknown] if unknown else items[cut]

    def _slice(self, piece: re.Match[str], size: int) -> slice | str:
        """Return what `:start:length` selects, or a marker."""
        if re.search(r"=|\+\+|--", piece[0]):
            return self._not_followed(piece[0])
        ends = [calculate(self.value(end), self.state) for end in (piece[1], piece[2] or str(size))]
        unknown = self.state.derived_from("".join(ends))
        if unknown:
            return unknown
        start, length = map(int, ends)
        start += size * (start < 0)
        if start < 0:
            return slice(0, 0)
        return slice(start, start + length if length >= 0 else length)

    def _edit(self, value: str, operation: str) -> str:
        if not operation:
            return value
        piece = _SLICE.fullmatch(operation)
        if piece:
            cut = self._slice(piece, len(value))
            if isinstance(cut, str):
                return cut
            return self.state.derived_from(value) or value[cut]
        if operation in _CASES:
            return self.state.derived_from(value) or _CASES[operation](value)
        edit = _EDIT.fullmatch(masked(operation))
        if not edit or "((" in operation or ":=" in operation or operation.startswith("///"):
            return self._not_followed(operation)
        groups = (2,) if edit[1] else (4, 5)
        written = [operation[slice(*edit.span(group))] for group in groups]
        old = self.pattern(written[0])
        new = self.value("".join(written[1:]))
        unknown = self.state.derived_from(value + old + new)
        if unknown:
            return unknown
        pattern = patterns.compiled(old)
        # What & stands for depends on the version of bash, and "." is a folder of unknown name.
        if (
            not pattern
            or value == "."
            or set(new) & {*"&\\"}
            or (edit[3] and old[:1] in ("#", "%"))
        ):
            return self._not_followed(operation)
        self.state.spend(len(value) ** (old.count("*") + 1 + bool(edit[1])) // 16)
        self.state.step(len(value) * len(new) // max(1, len(old)))
        if edit[1]:
            return patterns.trimmed(value, edit[1], pattern)
        return patterns.replaced(value, edit[3], pattern, new)

    def _not_followed(self, text: str) -> str:
        if re.search(r"=|\+\+|--", text):
            for name in re.findall(r"\b[A-Za-z_]\w*", text):
                self.state.give_up(name, f"${name} may be changed within ${{…}}")
        return self.state.unknown(f"the expansion {text[:40]} is not one that we follow")
