"""From the text of shell words to their values: quotes, variables, arrays and braces."""

import fnmatch
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from batchlens.common import limits
from batchlens.sources.shell.arithmetic import calculate
from batchlens.sources.shell.state import UNKNOWN, State, Value

_BREAK = None
Piece = str | None
"""Text that goes into the current word, or the end of that word."""

_SIMPLE = re.compile(r"[A-Za-z_]\w*|[\d@*#?$!]")
_PARAMETER = re.compile(r"([#!]?)([A-Za-z_]\w*|\d+|[@*#])(?:\[(.*?)\])?(.*)", re.DOTALL)
_BRACES = re.compile(
    r"\{(\d{1,6}|[a-z])\.\.(\d{1,6}|[a-z])(?:\.\.([1-9]\d{0,5}))?\}"
    r"|\{([^{}\s'\"$]*,[^{}\s'\"$]*)\}"
)
_PLAIN = re.compile(r"[^\s\\'\"$`{#]+")
_HERE_TEXT = re.compile(r"\s*cat\s+<<-?\s*(['\"]?)(\w+)\1\s*\n(.*)\n\s*\2\s*", re.DOTALL)
_FOLDER_ENTERED = re.compile(r"\s*cd\s+(.*?)\s*(?:[&\d]?>\s*\S+\s*)*(?:&&|;)\s*pwd( -P)?\s*")
_SLICE = re.compile(r":(\d{1,9})(?::(\d{1,9}))?")
_CLOSERS = {"(": ")", "{": "}", "[": "]", '"': '"', "`": "`"}


@dataclass
class Expander:
    state: State
    depth: int = 0

    def words(self, text: str) -> list[str]:
        """Expand text into the arguments of a command, or the items of an array."""
        words: list[str] = []
        variants: list[str] | None = None  # Braces make several words of one.
        for piece in [*self._pieces(text, "words"), _BREAK]:
            if piece is _BREAK:
                words += variants or ()
                variants = None
            else:
                endings = piece if isinstance(piece, list) else [piece]
                self.state.step(len(variants or ()) * len(endings) * 64)
                variants = [start + ending for start in variants or [""] for ending in endings]
        return words

    def value(self, text: str, mode: str = "value") -> str:
        """Expand the right side of an assignment or, in mode "quoted", a here-document."""
        value = "".join(p if isinstance(p, str) else " " for p in self._pieces(text, mode))
        self.state.step(len(value))
        return value

    def _pieces(self, text: str, mode: str) -> Iterator[Piece | list[str]]:
        if self.depth > limits.NESTING:
            raise self.state.refusal(f"it nests deeper than the limit of {limits.NESTING}")
        inner, quoted, at = Expander(self.state, self.depth + 1), mode == "quoted", 0
        while at < len(text):
            character, end = text[at], at + 1
            if plain := _PLAIN.match(text, at):
                yield plain[0]
                end = plain.end()
            elif character == "\\":
                escaped, end = text[end : end + 1], end + 1
                if escaped != "\n":
                    yield escaped if not quoted or escaped in '$`"\\' else character + escaped
            elif not quoted and (character == "'" or text.startswith("$'", at)):
                start = text.index("'", at) + 1
                end = (text + "'").index("'", start) + 1
                literal = text[start : end - 1]
                if character == "$":
                    literal = literal.replace("\\n", "\n").replace("\\t", "\t")
                yield literal
            elif not quoted and character == '"':
                end = _after_closer(text, at)
                if not re.fullmatch(r"\$@|\$\{(@|\w+\[@\])\}", text[at + 1 : end - 1]):
                    yield ""
                yield from inner._pieces(text[at + 1 : end - 1], "quoted")
            elif character in "$`":
                value, end = inner._substitute(text, at)
                yield from _spread(value, split=mode == "words")
            elif mode == "words" and character.isspace():
                yield _BREAK
            elif mode == "words" and character == "#" and (not at or text[at - 1].isspace()):
                end = (text + "\n").index("\n", at)
            elif mode == "words" and (braces := _BRACES.match(text, at)):
                yield _alternatives(braces)
                end = braces.end()
            else:
                yield character
            at = end

    def _substitute(self, text: str, at: int) -> tuple[Value, int]:
        """Return the value of the $… or `…` that starts here, and where it ends."""
        if text[at] == "$" and (simple := _SIMPLE.match(text, at + 1)):
            return self._parameter(simple[0]), simple.end()
        opener = at + (text[at] == "$")
        if text[opener : opener + 1] not in ("(", "{", "[", "`"):
            return "$", at + 1
        end = _after_closer(text, opener)
        body = text[opener + 1 : end - 1]
        if text[opener] == "{":
            return self._parameter(body), end
        if text[opener] == "[" or (text.startswith("((", opener) and body.endswith(")")):
            expression = body if text[opener] == "[" else body[1:-1]
            return calculate(self.value(expression), self.state), end
        return self._command(body), end

    def _command(self, command: str) -> str:
        """Return a command's output, which is known only if it just rearranges its arguments."""
        if here := _HERE_TEXT.fullmatch(command):
            return here[3] if here[1] else self.value(here[3], "quoted")
        moved = _FOLDER_ENTERED.fullmatch(command)
        match [word for word in self.words(moved[1] if moved else command) if word != "--"]:
            case [path] if moved:
                return path
            case ["pwd"]:
                return "."
            case ["dirname", path] if not UNKNOWN.search(path):
                return os.path.dirname(path) or "."
            case ["basename", path] if not UNKNOWN.search(path):
                return os.path.basename(path)
            case ["realpath", path] | ["readlink", "-f", path]:
                return path
            case ["seq", first, last] if (first + last).isdecimal() and len(first + last) < 10:
                return " ".join(map(str, range(int(first), min(int(last), 10**5) + 1)))
        return self.state.unknown(f"$({command.strip()[:60]}) would have to be run")

    def _parameter(self, text: str) -> Value:
        if not (parts := _PARAMETER.fullmatch(text)):
            why = f"${{{text[:60]}}} is not understood"
            return self.state.lookup(text) or self.state.unknown(why)
        prefix, name, subscript, operation = parts.groups()
        value = self.state.lookup("@" if name == "*" else name)
        if subscript in ("@", "*") or name in "@*":
            value = [value] if isinstance(value, str) else value
            if value is not None and "*" in (subscript, name) and not prefix:
                value = " ".join(value)
        elif isinstance(value, list) or subscript:
            value = self._item(name, value, subscript or "0")
        if prefix and value is not None:
            return self.state.derived_from("".join(value)) or self._about(prefix, value, operation)
        return self._operate(name, value, operation)

    def _item(self, name: str, value: Value | None, subscript: str) -> Value | None:
        if (keyed := self.state.variables.get(f"{name}[{self.value(subscript)}]")) is not None:
            return keyed
        index = calculate(self.value(subscript), self.state)
        items = [value] if isinstance(value, str) else value or []
        if unknown := self.state.derived_from(index):
            return unknown
        return items[int(index)] if -len(items) <= int(index) < len(items) else None

    def _about(self, prefix: str, value: Value, operation: str) -> Value:
        if prefix == "#":
            return str(len(value))
        if isinstance(value, list):
            return list(map(str, range(len(value))))
        return self._operate(value, self.state.lookup(value), operation)

    def _operate(self, name: str, value: Value | None, operation: str) -> Value:
        if fallback := re.fullmatch(r"(:?)([-=+?])(.*)", operation, re.DOTALL):
            colon, sign, word = fallback.groups()
            text = "".join(value or "")
            causes = self.state.unknowns_in(text)
            empty = not UNKNOWN.sub("", text) and all(cause.probably_empty for cause in causes)
            absent = value is None or (bool(colon) and empty)
            if sign == "+":
                return "" if absent else self.value(word)
            if absent and sign in "-=":
                value = self.value(word)
                if sign == "=":
                    self.state.variables[name] = value
            operation = ""
        if value is None:
            return self.state.unset(name)
        if not operation:
            return value
        if isinstance(value, list) and (piece := _SLICE.fullmatch(operation)):
            return value[max(0, int(piece[1]) - (name == "@")) :][: int(piece[2] or len(value))]
        if isinstance(value, list):
            return [self._edit(item, operation) for item in value]
        return self._edit(value, operation)

    def _edit(self, value: str, operation: str) -> str:
        if unknown := self.state.derived_from(value + self.value(operation)):
            return unknown
        if (trim := re.fullmatch(r"(##?|%%?)(.*)", operation)) and len(value) < 4096:
            pattern, cuts = self.value(trim[2]), range(len(value) + 1)
            for cut in cuts if trim[1] in ("#", "%%") else reversed(cuts):
                head, tail = value[:cut], value[cut:]
                kept, removed = (tail, head) if "#" in trim[1] else (head, tail)
                if fnmatch.fnmatchcase(removed, pattern):
                    return kept
            return value
        if swap := re.fullmatch(r"/(/?)([^/*?\[#%]+)(?:/(.*))?", operation):
            old, new = self.value(swap[2]), self.value(swap[3] or "")
            return value.replace(old, new, -1 if swap[1] else 1)
        if piece := _SLICE.fullmatch(operation):
            return value[int(piece[1]) :][: int(piece[2] or len(value))]
        if operation in (",,", "^^"):
            return value.lower() if operation == ",," else value.upper()
        return self.state.unknown(f"the expansion {operation[:40]} is not one that we follow")


def _spread(value: Value, split: bool) -> Iterator[Piece]:
    for number, item in enumerate([value] if isinstance(value, str) else value):
        if number:
            yield _BREAK
        if split:
            yield from (_BREAK if part.isspace() else part for part in re.findall(r"\s+|\S+", item))
        else:
            yield item


def _alternatives(braces: re.Match[str]) -> list[str]:
    first, last, stride, listed = braces.groups()
    if listed:
        return listed.split(",")
    if first.isdecimal() != last.isdecimal():
        return [braces[0]]
    start, stop = (int(end) if end.isdecimal() else ord(end) for end in (first, last))
    direction = 1 if start <= stop else -1
    numbers = range(start, stop + direction, direction * int(stride or 1))
    if not first.isdecimal():
        return list(map(chr, numbers))
    padded = any(end.startswith("0") and end != "0" for end in (first, last))
    return [str(number).zfill(max(len(first), len(last)) if padded else 0) for number in numbers]


def _after_closer(text: str, at: int) -> int:
    """Return the place just after the end of the bracket or quote that opens at `at`."""
    awaited = [_CLOSERS[text[at]]]
    while awaited and (at := at + 1) < len(text):
        character, in_quotes = text[at], awaited[-1] == '"'
        if character == "\\":
            at += 1
        elif character == awaited[-1]:
            awaited.pop()
        elif character == "'" and not in_quotes and '"' not in awaited[-2:]:
            at = (text + "'").index("'", at + 1)
        elif character in '"`' or (character in "({" and (text[at - 1] == "$" or not in_quotes)):
            awaited.append(_CLOSERS[character])
    return at + 1
