"""From the text of shell words to their values: quotes, substitutions and splitting."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from batchlens.common import limits
from batchlens.sources.shell import patterns, programs
from batchlens.sources.shell.arithmetic import calculate
from batchlens.sources.shell.parameters import Operand, Parameters
from batchlens.sources.shell.state import State
from batchlens.sources.shell.syntax import (
    after_closer,
    is_plain_in_quotes,
    masked,
    split_words,
    without_braces,
)

_SIMPLE = re.compile(r"[A-Za-z_]\w*|[\d@*#?$!-]", re.ASCII)
_PLAIN = re.compile(r"[^\\'\"$`]+")
_SINGLE_QUOTES = re.compile(r"'([^']*)'?|\$'((?:\\.|[^'\\])*)'?", re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t", "\\": "\\", "'": "'", '"': '"'}
_HERE_TEXT = re.compile(r"\s*cat\s+<<(-?)\s*(['\"]?)(\w+)\2 *\n(.*)\n\s*\3\s*", re.DOTALL)
_FOLDER_ENTERED = re.compile(r"\s*cd\s+(.*?)\s*(?:[&\d]?>\s*\S+\s*)*(?:&&|;)\s*pwd( -P)?\s*")
_ALL_ITEMS = re.compile(r"\$@|\$\{!?(@|\w+\[@\])([:/#%^,](?![-=+?])[^}]*)?\}")
_WILDCARD = re.compile(r"[*?]|\[.+\]")
_PIECE_WORK = 1024


@dataclass(frozen=True)
class Piece:
    text: str
    quoted: bool = False


_BREAK = Piece(" ")
"""Separates the items of an array."""


@dataclass
class Expander:
    state: State
    depth: int = 0

    def words(self, text: str) -> list[str]:
        """Expand text into the arguments of a command, or the items of an array."""
        self.state.spend(64 * len(text))
        plain = (each for word in split_words(text) for each in without_braces(word, self.state))
        return [word for each in plain for word in self._split(self._pieces(each, quoted=False))]

    def value(self, text: str, quoted: bool = False) -> str:
        """Expand the right side of an assignment or, if `quoted`, a here-document."""
        pieces = list(self._pieces(text, quoted, escapable="$`\\"))
        value = "".join(piece.text for piece in pieces)
        if any(piece is _BREAK for piece in pieces) and self.state.separators[:1] != " ":
            value += self.state.unknown("joining items with $IFS is not followed")
        self.state.step(len(value))
        return value

    def pattern(self, text: str) -> str:
        """Expand text into a pattern, in which what was quoted stands for itself."""
        pieces = self._pieces(text, quoted=False)
        return "".join(patterns.escaped(p.text) if p.quoted else p.text for p in pieces)

    def _split(self, pieces: Iterator[Piece]) -> Iterator[str]:
        word: list[Piece] = []
        for piece in [*pieces, _BREAK]:
            is_whole = piece.quoted or piece is _BREAK
            parts = [piece] if is_whole else self._fields(piece.text)
            for part in parts:
                if part is not _BREAK:
                    word.append(part)
                elif word:
                    text = "".join(each.text for each in word)
                    if _WILDCARD.search("".join("_" if p.quoted else p.text for p in word)):
                        text += self.state.unknown("a pattern stands for the files that it fits")
                    yield text
                    word = []

    def _fields(self, text: str) -> Iterator[Piece]:
        separators = self.state.separators
        text = self.state.quoting(text, quoted=False)
        if self.state.unknowns_in(separators) or set(separators.strip()) & set(text):
            yield Piece(text + self.state.unknown("splitting at $IFS is not followed"))
            return
        fields = re.split(f"[{re.escape(separators)}]+", text) if separators else [text]
        self.state.spend(_PIECE_WORK * len(fields))
        for number, field in enumerate(fields):
            if number:
                yield _BREAK
            if field:
                yield Piece(field)

    def _pieces(self, text: str, quoted: bool, escapable: str = '$`\\"') -> Iterator[Piece]:
        if self.depth > limits.NESTING:
            raise self.state.refusal(f"it nests deeper than the limit of {limits.NESTING}")
        inner = Expander(self.state, self.depth + 1)
        at = 0
        home = re.match(r"~[\w-]*(?=/|$)", text)
        if home and not quoted:
            yield Piece(os.path.expanduser(home[0]), quoted=True)
            at = home.end()
        while at < len(text):
            self.state.spend(_PIECE_WORK)
            character, end = text[at], at + 1
            plain = _PLAIN.match(text, at)
            literal = None if quoted or plain else _SINGLE_QUOTES.match(text, at)
            if plain:
                yield Piece(plain[0], quoted)
                end = plain.end()
            elif character == "\\":
                escaped, end = text[end : end + 1], end + 1
                if escaped != "\n":
                    kept = not escaped or (quoted and escaped not in escapable)
                    yield Piece(character * kept + escaped, quoted=True)
            elif literal:
                yield Piece(literal[1] or self._unescaped(literal[2] or ""), quoted=True)
                end = literal.end()
            elif not quoted and character == '"':
                end = after_closer(text, at)
                if not _ALL_ITEMS.fullmatch(text[at + 1 : end - 1]):
                    yield Piece("", quoted=True)
                yield from inner._pieces(text[at + 1 : end - 1], quoted=True)
            elif character in "$`":
                value, end = inner._substitute(text, at, quoted)
                yield from inner._spread(value, quoted)
            else:
                yield Piece(character, quoted)
            at = end

    def _unescaped(self, text: str) -> str:
        def plain(escape: re.Match[str]) -> str:
            return _ESCAPES.get(escape[1]) or self.state.unknown(f"{escape[0]} is not followed")

        return re.sub(r"\\(.)", plain, text, flags=re.DOTALL)

    def _spread(self, value: str | list[str] | Operand, quoted: bool) -> Iterator[Piece]:
        if isinstance(value, str):
            self.state.spend(len(value))
            yield Piece(self.state.quoting(value, quoted), quoted)
        elif isinstance(value, list):
            for number, item in enumerate(value):
                self.state.spend(_PIECE_WORK // 4 + len(item))
                yield from [_BREAK, Piece(item, quoted)] if number else [Piece(item, quoted)]
        elif not quoted:
            yield from self._pieces(value.text, quoted=False)
        elif re.fullmatch(r'"[^"]*"|[^"\\]*', value.text):
            yield from self._pieces(value.text.strip('"'), quoted=True)
        elif not is_plain_in_quotes(value.text):
            with self.state.perhaps():
                self.value(value.text)
            yield Piece(self.state.unknown("quotes within quotes are not followed"), quoted)
        else:
            yield Piece(self.value(value.text), quoted)

    def _substitute(
        self, text: str, at: int, quoted: bool
    ) -> tuple[str | list[str] | Operand, int]:
        """Return the value of the $… or `…` that starts here, and where it ends."""
        parameters = Parameters(self.state, self.value, self.pattern, quoted)
        simple = _SIMPLE.match(text, at + 1)
        if simple and text[at] == "$":
            return parameters.expand(simple[0]), simple.end()
        opener = at + (text[at] == "$")
        if text[opener : opener + 1] not in ("(", "{", "[", text[at].replace("$", "(")):
            return "" if text.startswith('$"', at) and not quoted else "$", at + 1
        end = after_closer(text, opener)
        self.state.spend(64 * (end - at))
        body = text[opener + 1 : end - 1]
        if text[opener] == "{":
            return parameters.expand(body), end
        if text[opener] == "[" or (text.startswith("((", opener) and body.endswith(")")):
            expression = body if text[opener] == "[" else body[1:-1]
            return calculate(self.value(expression), self.state), end
        if text[opener] == "`" and "\\" in body:
            return self.state.unknown("a backslash within backquotes is not followed"), end
        before = self.state.copy()
        printed = self._output(body)
        self.state.variables = before
        return printed.rstrip("\n"), end

    def _output(self, command: str) -> str:
        here = _HERE_TEXT.fullmatch(command)
        if here:
            text = re.sub(r"(?m)^\t+", "", here[4]) if here[1] else here[4]
            return text if here[2] else self.value(text, quoted=True)
        moved = _FOLDER_ENTERED.fullmatch(command)
        if moved and "&" not in masked(moved[1]):
            match [word for word in self.words(moved[1]) if word != "--"]:
                case [path]:
                    return programs.absolute(path, self.state)
        command = re.sub(r"^\s*(cat\s*)?<(?![<(])|\s2>\s*/dev/null\s*$", _for_cat, command).strip()
        if not re.search(r"[|&;<>()]|(?<!\\)\n", masked(command)):
            words = self.words(command)
            if words and not self.state.variables.get(f"function {words[0]}"):
                return programs.output(
                    words, self.state.unknown("the input is not known"), self.state
                )
        return self.state.unknown(f"$({command[:60]}) would have to be run")


def _for_cat(redirect: re.Match[str]) -> str:
    """Spell `< FILE` as `cat FILE`, and drop a redirection of errors."""
    return "cat " if redirect[0].endswith("<") else ""
