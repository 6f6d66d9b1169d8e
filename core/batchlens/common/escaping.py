"""Making text from users' files safe to print on a terminal."""

import re
import unicodedata

_SUSPECT = re.compile(r"[^\x20-\x7e]")
_JOINERS = "\u200c\u200d"  # Part of the spelling in Persian and Indic scripts, and of emoji.
_SHORT = {"\n": r"\n", "\t": r"\t", "\r": r"\r"}


def escape(text: str, keep: str = "", ascii_only: bool = False) -> str:
    """Replace control and invisible characters by escapes, except those in `keep`."""

    def spelled(match: re.Match[str]) -> str:
        character = match[0]
        if character in keep or (not ascii_only and _harmless(character)):
            return character
        return _SHORT.get(character) or character.encode("unicode_escape").decode()

    return _SUSPECT.sub(spelled, text)


def _harmless(character: str) -> bool:
    is_space = unicodedata.category(character) == "Zs"
    return character.isprintable() or is_space or character in _JOINERS
