"""The text of shell words before any value is put in: where they end, and their braces."""

import re
from collections.abc import Iterator

from batchlens.sources.shell.state import State

_CLOSERS = {"(": ")", "{": "}", "[": "]", '"': '"', "`": "`"}
_SPECIAL = re.compile(r"""[\\'"`(){}\]]""")
_PROTECTS = re.compile(r"""\\.|\$'(?:\\.|[^'\\])*'|'[^']*'|["`]|\$[({\[]""", re.DOTALL)
_BLANK_OR_WORD = re.compile(r"(?:[ \t\n]|\\\n)+|#.*|([^ \t\n]+)")
_BRACES = re.compile(
    r"\{(-?\d{1,6}|[a-z])\.\.(-?\d{1,6}|[a-z])(?:\.\.-?([1-9]\d{0,5}))?\}|\{([^{},]*,[^{}]*)\}"
)
_CHARACTER_WORK = 32


def after_closer(text: str, at: int) -> int:
    """Return the place just after the end of the bracket or quote that opens at `at`."""
    awaited = [_CLOSERS[text[at]]]
    while awaited:
        special = _SPECIAL.search(text, at + 1)
        if not special:
            return len(text) + 1
        at = special.start()
        character = special[0]
        in_quotes = awaited[-1] == '"'
        if character == "\\":
            at += 1
        elif character == awaited[-1]:
            awaited.pop()
        elif character == "'" and not in_quotes and '"' not in awaited[-2:]:
            at = max(at, text.find("'", at + 1))
        elif character in '"`' or (character in "({" and (text[at - 1] == "$" or not in_quotes)):
            awaited.append(_CLOSERS[character])
    return at + 1


def masked(text: str) -> str:
    """Return the text with underscores in place of all that is quoted or substituted."""
    parts, at = [], 0
    found = _PROTECTS.search(text)
    while found:
        bare = text[at : found.start()]
        end = found.end()
        comment = re.search(r"\s#[^\n]*\Z", bare)
        if comment:
            end = text.find("\n", at + comment.end()) % (len(text) + 1)
            parts.append(text[at:end])
        else:
            if found[0] in ('"', "`", "$(", "${", "$["):
                end = min(len(text), after_closer(text, end - 1))
            parts += [bare, found[0] if found[0] == "\\\n" else "_" * (end - found.start())]
        at = end
        found = _PROTECTS.search(text, at)
    return "".join(parts) + text[at:]


def is_plain_in_quotes(word: str) -> bool:
    """Return whether the word of `"${A:-word}"` means the same as it would without the quotes."""
    return not re.search(r"""['\\~]|\$\w+"+\w""", word)


def split_words(text: str) -> list[str]:
    """Return the words as they are written, with their quotes."""
    found = _BLANK_OR_WORD.finditer(masked(text).replace("\\\n", "\0\0"))
    words = (text[word.start() : word.end()] for word in found if word[1] and word[1].strip("\0"))
    return [re.sub(r"^(\\\n)+|(?<!\\)(\\\n)+$", "", word) for word in words]


def without_braces(word: str, state: State) -> Iterator[str]:
    """Yield the words that `a{b,c}` or `{1..3}` stands for."""
    state.spend(_CHARACTER_WORK * (len(word) + 16))
    mask = masked(word) if "{" in word else ""
    braces = _BRACES.search(mask)
    if not braces:
        yield word
    elif "{" in mask[: braces.start()]:
        yield state.unknown("braces within braces are not followed")
    else:
        for middle in _alternatives(braces, word):
            for ending in without_braces(word[braces.end() :], state):
                yield word[: braces.start()] + middle + ending


def _alternatives(braces: re.Match[str], word: str) -> list[str]:
    first, last, stride, listed = braces.groups()
    if listed:
        items = re.finditer(r"(?<=[{,])[^,}]*", braces[0])
        return [word[braces.start() + item.start() : braces.start() + item.end()] for item in items]
    if first.isalpha() != last.isalpha():
        return [braces[0]]
    start, stop = (ord(end) if end.isalpha() else int(end) for end in (first, last))
    direction = 1 if start <= stop else -1
    numbers = range(start, stop + direction, direction * int(stride or 1))
    if first.isalpha():
        return list(map(chr, numbers))
    padded = any(re.match(r"-?0\d", end) for end in (first, last))
    return [str(number).zfill(max(len(first), len(last)) if padded else 0) for number in numbers]
