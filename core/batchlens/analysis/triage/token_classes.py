"""What each token is made of, as a table that whole windows are looked up in."""

from enum import IntFlag

import numpy as np

from batchlens.common.arrays import Array
from batchlens.text.vocabulary import Vocabulary

_COMMON = 0.02  # The least share of a token that is taken for a space.
_SPACE_BELOW = 2**20
_SHORT_BYTES = 2


class Spelling(IntFlag):
    BLANK = 1
    """Only spaces or tabs."""
    CAPITALS = 2
    DIGITS = 4
    SHORT = 8
    """Text that the tokenizer does not know falls into such pieces."""
    WORD = 16
    """It begins a word."""


def spellings_of(vocabulary: Vocabulary) -> Array:
    """Return the spelling of each id, and then one entry for all higher ids."""
    texts = [*(text or b"" for text in vocabulary.table), b""]
    words = [text.strip(b" \t") for text in texts]
    lengths = np.array(list(map(len, words)))
    flags = {
        Spelling.BLANK: (lengths == 0) & np.array(list(map(bool, texts))),
        Spelling.CAPITALS: np.array([word.decode(errors="replace").isupper() for word in words]),
        Spelling.DIGITS: np.array(list(map(bytes.isdigit, words))),
        Spelling.SHORT: (lengths > 0) & (lengths <= _SHORT_BYTES),
        Spelling.WORD: np.array(list(map(_begins_a_word, texts))),
    }
    return np.asarray(sum(kind.value * marked for kind, marked in flags.items()), np.uint8)


def _begins_a_word(text: bytes) -> bool:
    return text.startswith(b" ") and text[1:5].decode(errors="ignore")[:1].isalpha()


def inferred_spellings(tokens: Array) -> Array:
    """Return a table in which an id is blank if it is common, and mostly follows itself.

    Any other id may begin a word.
    """
    ids = tokens[(tokens >= 0) & (tokens < _SPACE_BELOW)].astype(np.intp)
    counts = np.append(np.bincount(ids), 0)
    doubled = np.bincount(ids[1:][ids[1:] == ids[:-1]], minlength=len(counts))
    blank = (counts > _COMMON * len(ids)) & (2 * doubled > counts)
    return np.where(blank, Spelling.BLANK.value, Spelling.WORD.value).astype(np.uint8)
