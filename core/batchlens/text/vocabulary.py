"""A tokenizer, reduced to what showing text needs: the bytes of each id.

A tokenizer's own `decode` drops ids that it does not know, and cannot say which token a
character came from. A table of bytes can do both.
"""

import codecs
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from batchlens.common.arrays import Array, Bools

END_OF_TEXT = "<|endoftext|>"


@dataclass(frozen=True)
class Vocabulary:
    name: str
    table: Sequence[bytes | None] = field(repr=False)
    """None where an id is unused."""
    eod_id: int | None = None
    bos_id: int | None = None
    pad_id: int | None = None
    other_special_ids: frozenset[int] = frozenset()
    """The ids with a further role, such as that of the unknown token."""
    trailing_space: bool = False
    """Each token ends in a space that only separates it from the next."""

    def __len__(self) -> int:
        return len(self.table)

    def id_of(self, token: str) -> int | None:
        wanted = token.encode()
        return next((i for i in reversed(range(len(self))) if self.table[i] == wanted), None)

    def knows(self, tokens: Array) -> Bools:
        inside = (tokens >= 0) & (tokens < len(self))
        return inside & self._used.take(tokens, mode="clip")

    def bytes_of(self, tokens: Array) -> list[bytes]:
        """Return each token's bytes, or a marker for an id outside the vocabulary."""
        found: list[bytes] = self._objects.take(tokens, mode="clip").tolist()
        for place in np.flatnonzero(~self.knows(tokens)):
            found[place] = f"⟦id {tokens[place]}⟧".encode()
        return found

    def decode(self, tokens: Array) -> str:
        text = b"".join(self.bytes_of(tokens)).decode(errors="replace")
        return text.removesuffix(" ") if self.trailing_space else text

    def decode_in_turn(self, stretches: Iterable[Array]) -> Iterator[str]:
        """Yield what `decode` gives for the stretches joined, without ever joining them."""
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        held_space = ""
        for tokens in stretches:
            text = held_space + decoder.decode(b"".join(self.bytes_of(tokens)))
            held_space = " " if self.trailing_space and text.endswith(" ") else ""
            yield text.removesuffix(held_space)
        cut_character = decoder.decode(b"", final=True)
        if cut_character:
            yield held_space + cut_character

    def pieces(self, tokens: Array) -> list[str]:
        """Return each token's text. A character split over tokens goes to the last of them."""
        pieces: list[str] = self._texts.take(tokens, mode="clip").tolist()
        plain = self.knows(tokens) & self.self_contained.take(tokens, mode="clip")
        awkward = np.flatnonzero(~plain)
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        places = awkward.tolist()
        contents = self.bytes_of(tokens[awkward])
        for place, content, following in zip(places, contents, [*places[1:], -1], strict=False):
            pieces[place] = decoder.decode(content, final=following != place + 1)
        return pieces

    @cached_property
    def self_contained(self) -> Bools:
        """Whether each id is valid UTF-8 on its own."""
        pairs = zip(self._texts, self._objects, strict=True)
        return np.array([text.encode() == content for text, content in pairs])

    @cached_property
    def _used(self) -> Bools:
        return np.array([content is not None for content in self.table])

    @cached_property
    def _objects(self) -> Array:
        return np.array([content or b"" for content in self.table], dtype=object)

    @cached_property
    def _texts(self) -> Array:
        return np.array([content.decode(errors="replace") for content in self._objects], object)


def pieces_of(tokens: Array, vocabulary: Vocabulary | None) -> list[str]:
    """Return each token's text, or its id if there is no vocabulary."""
    if vocabulary:
        return vocabulary.pieces(tokens)
    return [f"{token} " for token in tokens.tolist()]


def text_or_ids(tokens: Array, vocabulary: Vocabulary | None) -> str:
    if vocabulary:
        return vocabulary.decode(tokens)
    return " ".join(map(str, tokens.tolist()))
