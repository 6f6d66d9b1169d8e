"""Making text from users' files safe to print on a terminal."""

import os
import re
import shlex
import unicodedata
from collections.abc import Iterable

_SUSPECT = re.compile(r"[^\x20-\x7e]")
_SUSPECT_IN_LINES = re.compile(r"[^\n\x20-\x7e]")
_JOINERS = "\u200c\u200d"  # Part of the spelling in Persian and Indic scripts, and of emoji.
_SHORT = {"\n": r"\n", "\t": r"\t", "\r": r"\r"}


def escape(text: str, keep: str = "", ascii_only: bool = False) -> str:
    """Replace control and invisible characters by escapes, except those in `keep`."""

    def spelled(match: re.Match[str]) -> str:
        character = match[0]
        if character in keep or (not ascii_only and _harmless(character)):
            return character
        return _SHORT.get(character) or character.encode("unicode_escape").decode()

    if keep == "\n" and (text.isascii() or not ascii_only):
        if text.replace("\n", "").isprintable():  # Most reports are, and this is far quicker.
            return text
        return _SUSPECT_IN_LINES.sub(spelled, text)
    return _SUSPECT.sub(spelled, text)


def as_command(words: Iterable[str]) -> str:
    """Return a line for bash or zsh that holds only printable characters."""

    def spelled(byte: int) -> str:
        if 32 <= byte < 127 and byte not in b"\\'":
            return chr(byte)
        return f"\\x{byte:02x}"

    def quoted(word: str) -> str:
        if word.isprintable():
            return shlex.quote(word)
        spelling = "".join(map(spelled, os.fsencode(word)))
        return f"$'{spelling}'"

    return " ".join(map(quoted, words))


def _harmless(character: str) -> bool:
    is_space = unicodedata.category(character) == "Zs"
    return character.isprintable() or is_space or character in _JOINERS
