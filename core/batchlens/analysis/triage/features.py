"""Some windows without their padding and indentation, and the arrays that signals share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from batchlens.analysis.triage.model import Model, pair_hashes
from batchlens.analysis.triage.token_classes import Spelling
from batchlens.common.arrays import Array, Bools, Ints, expand, ints
from batchlens.text.vocabulary import Vocabulary

PHRASE = 16
"""Tokens that make a repeat more than a coincidence."""
_BLOCK = 64
_DEEPEST_INDENT = 120  # Tokens. A longer blank stretch is judged like any other text.
_BEST_PAIR = -1  # Bits. A few set phrases must not make up for the rest.
_FEW_WORDS = 0.06  # Added to the share of words, so that a block with hardly any says little.
_FILLER = 2**30  # Ids from here up fill a row, and never repeat.


@dataclass(frozen=True)
class CorpusModel:
    """What is known of the text that some windows are drawn from."""

    model: Model
    vocabulary: Vocabulary | None
    vocabulary_size: int | None
    eod_id: int | None
    spellings: Array
    """The `Spelling` of each id. The last entry stands for all higher ids."""


def count_by_row(flags: Bools) -> Ints:
    """As `np.count_nonzero` along the rows, which takes twice as long."""
    return ints(flags.view(np.uint8).sum(axis=1, dtype=np.uint32))


def layout_of(rows: Array, spellings: Array) -> Bools:
    """Return which tokens only indent or align the text: all but the last of a run of blanks."""
    blanks = spellings.take(rows, mode="clip") == Spelling.BLANK.value
    layout = np.zeros(rows.shape, bool)
    layout[:, :-1] = blanks[:, :-1] & blanks[:, 1:]
    flat = layout.reshape(-1)
    starts, stops = np.flatnonzero(np.diff(flat, prepend=False)).reshape(-1, 2).T
    too_long = stops - starts > _DEEPEST_INDENT
    flat[expand(starts[too_long], (stops - starts)[too_long])] = False
    return layout


class WindowFeatures:
    """Row i of `tokens` holds the `lengths[i]` tokens that count, and then filler."""

    def __init__(self, rows: Array, padding: Bools, language: CorpusModel) -> None:
        self.language = language
        self.width = int(rows.shape[1])
        self.block = max(1, min(_BLOCK, (self.width - 1) // 4))
        """Junk may fill only part of a window, so most measures are taken block by block."""
        self._kept = ~(padding | layout_of(rows, language.spellings))
        self.lengths: Ints = count_by_row(self._kept)
        self.real: Bools = np.arange(self.width) < self.lengths[:, None]
        self.tokens: Array = rows.astype(np.uint32)
        if not self._kept.all():
            self.tokens[:] = _FILLER + np.arange(self.width, dtype=np.uint32)
            self.tokens[self.real] = rows[self._kept]
        self.blocks: Ints = np.maximum((self.lengths - 1) // self.block, 1)
        """How many blocks of each row count."""

    def text(self, row: int) -> Array:
        return self.tokens[row, : self.lengths[row]].view(np.int32)

    def in_window(self, row: int, span: range) -> range:
        """Return where some of a row's tokens lie in the window as it was read."""
        places = np.flatnonzero(self._kept[row])[span.start : span.stop]
        if len(places):
            return range(int(places[0]), int(places[-1]) + 1)
        return range(0)

    @cached_property
    def phrases(self) -> Array:
        """A hash of the phrase that starts at each token."""
        hashes = self.tokens + np.uint32(1)
        length = 1
        while length < PHRASE and hashes.shape[1] > length:
            mixed = hashes[:, :-length] * np.uint32(0x9E3779B1 + 2 * length)
            mixed ^= mixed >> np.uint32(15)
            mixed += hashes[:, length:]
            hashes = mixed
            length = 2 * length
        return hashes

    @cached_property
    def sorted_phrases(self) -> Array:
        return np.sort(self.phrases, axis=1)

    @cached_property
    def bits(self) -> tuple[Array, Array]:
        """Each block's mean surprise, and what the order of its tokens adds to that."""
        alone, from_order = self._token_bits
        return self.by_block(alone), self.by_block(from_order)

    @cached_property
    def word_disorder(self) -> Array:
        """What their order adds to the surprise of each block's words.

        The pairs inside a word stay as they are when words are shuffled, so they are left out.
        """
        begins = (self._kinds & np.uint8(Spelling.WORD) > 0).view(np.uint8)
        added = np.maximum(self._token_bits[1], np.float32(_BEST_PAIR))
        added *= begins
        return np.asarray(self.by_block(added) / (self.by_block(begins) + _FEW_WORDS))

    @cached_property
    def _token_bits(self) -> tuple[Array, Array]:
        return self.language.model.bits(self.tokens)

    @cached_property
    def _kinds(self) -> Array:
        return self.language.spellings.take(self.tokens[:, 1:], mode="clip")

    @cached_property
    def distinct(self) -> Array:
        """Each block's share of distinct tokens."""
        return self._distinct(self.tokens[:, 1:])

    @cached_property
    def distinct_pairs(self) -> Array:
        return self._distinct(pair_hashes(self.tokens))

    @cached_property
    def spelled(self) -> dict[Spelling, Array]:
        """Each block's share of tokens of each kind. Without a tokenizer they are all 0."""
        kinds = self._kinds
        wanted = Spelling.CAPITALS, Spelling.DIGITS, Spelling.SHORT
        return {kind: self.by_block((kinds & np.uint8(kind) > 0).view(np.uint8)) for kind in wanted}

    def by_block(self, values: Array) -> Array:
        """Return each block's mean, given a value for each token but the first."""
        return np.asarray(np.einsum("ijk->ij", self._in_blocks(values)) / self.block)

    def _distinct(self, values: Array) -> Array:
        ordered = np.sort(self._in_blocks(values), axis=2)
        changes = (ordered[..., 1:] != ordered[..., :-1]).view(np.uint8)
        return np.asarray((1 + np.einsum("ijk->ij", changes)) / self.block)

    def _in_blocks(self, values: Array) -> Array:
        count = values.shape[1] // self.block
        return values[:, : count * self.block].reshape(len(values), count, self.block)
