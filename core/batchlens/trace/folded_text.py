"""Reducing a text to what a tokenizer's normaliser cannot have changed.

Tokenizers may drop or add white space, compose or strip accents, replace a ligature by its letters,
and lower the case. Each of these acts on one character at a time. So a row and its decoded document
are equal once every character of both is folded in the same way.
"""

import sys
import unicodedata

import numpy as np

from batchlens.text.vocabulary import Vocabulary

_DROPPED_CATEGORIES = ("Zs", "Zl", "Zp", "Cc", "Cf", "Cs", "Co", "Mn")
_REPLACED = {
    **dict.fromkeys("‘’‚‛ʼ", "'"),
    **dict.fromkeys("“”„‟", '"'),
    "\ufffd": "",  # What a broken character is decoded as.
    "\u2581": "",  # SentencePiece turns it into a space.
}
_SHORT = 100
_SPARE = 8  # Characters to fold beyond those wanted, since some are dropped.


class Folding(dict[int, str | None]):
    """A table for `str.translate`, filled as characters are met."""

    def __init__(self, vocabulary: Vocabulary, lowers: bool) -> None:
        tokens = [token for token in vocabulary.table if token]
        self.lowers = lowers
        self._stays = np.zeros(sys.maxunicode + 1, bool)
        """For each character, whether it has been met and is its own folded form."""
        self._alphabet: set[str] | None = None
        # A tokenizer without a token for each byte loses the characters that it does not know.
        if b"\x80" not in tokens:
            spelled = set(b"".join(tokens).decode(errors="ignore"))
            self._alphabet = set("".join(map(self._folded_character, spelled)))
        of_ascii = [self[code] for code in range(128)]
        self._ascii_table = "".join(each or " " for each in of_ascii).encode()
        self._ascii_table += bytes(range(128, 256))
        self._ascii_dropped = bytes(code for code in range(128) if not of_ascii[code])

    def __missing__(self, code: int) -> str | None:
        folded = self._folded_character(chr(code))
        if self._alphabet is not None:
            folded = "".join(filter(self._alphabet.__contains__, folded))
        self[code] = folded or None
        self._stays[code] = folded == chr(code)
        return self[code]

    def _folded_character(self, character: str) -> str:
        parts = unicodedata.normalize("NFKD", character)
        if self.lowers:
            parts = unicodedata.normalize("NFKD", parts.casefold())
        kept = (part for part in parts if unicodedata.category(part) not in _DROPPED_CATEGORIES)
        return "".join(_REPLACED.get(part, part) for part in kept)

    def fold(self, text: str) -> str:
        is_ascii = text.isascii()
        if not is_ascii and len(text) < _SHORT:
            return text.translate(self)
        # Bytes are translated ten times as fast, which leaves only the other characters.
        content = text.encode(errors="ignore").translate(self._ascii_table, self._ascii_dropped)
        if is_ascii:
            return content.decode()
        return self._fold_the_rest(content.decode())

    def _fold_the_rest(self, text: str) -> str:
        codes = np.frombuffer(text.encode("utf-32-le"), "<u4")
        pieces: list[str] = []
        start = 0
        for place in np.flatnonzero(~self._stays[codes]).tolist():
            pieces += text[start:place], self[ord(text[place])] or ""
            start = place + 1
        return "".join([*pieces, text[start:]])

    def head(self, text: str, length: int) -> str:
        """Return the start of the folded text, without folding all of it."""
        taken = length + _SPARE
        folded = self.fold(text[:taken])
        while len(folded) < length and taken < len(text):
            taken *= 4
            folded = self.fold(text[:taken])
        return folded[:length]

    def tail(self, text: str, length: int) -> str:
        taken = length + _SPARE
        folded = self.fold(text[-taken:])
        while len(folded) < length and taken < len(text):
            taken *= 4
            folded = self.fold(text[-taken:])
        return folded[-length:]
