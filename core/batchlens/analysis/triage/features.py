"""Some windows of one corpus, with the derived arrays that several signals share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from batchlens.analysis.triage.model import Model
from batchlens.common.arrays import Array
from batchlens.text.vocabulary import Vocabulary

PHRASE = 16
"""Tokens that make a repeat more than a coincidence."""


@dataclass
class WindowFeatures:
    tokens: Array
    """One window a row."""
    model: Model
    vocabulary: Vocabulary | None
    vocabulary_size: int | None
    eod_id: int | None

    @property
    def width(self) -> int:
        return int(self.tokens.shape[1])

    @property
    def block(self) -> int:
        """Junk may fill only part of a window, so most measures look at a few blocks at a time."""
        return max(1, min(64, (self.width - 1) // 4))

    @cached_property
    def phrases(self) -> Array:
        """A hash of the phrase that starts at each token."""
        hashes, length = self.tokens.astype(np.uint32) + np.uint32(1), 1
        while length < PHRASE and hashes.shape[1] > length:
            mixed = hashes[:, :-length] * np.uint32(0x9E3779B1 + 2 * length)
            hashes, length = (mixed ^ (mixed >> np.uint32(15))) + hashes[:, length:], 2 * length
        return hashes

    @cached_property
    def sorted_phrases(self) -> Array:
        return np.sort(self.phrases, axis=1)

    @cached_property
    def surprise(self) -> tuple[Array, Array]:
        """Mean bits a token in each block: alone, and in context."""
        alone, in_context = self.model.surprise(self.tokens)
        return self.by_block(alone), self.by_block(in_context)

    def distinct(self, blocks: int) -> Array:
        """For each block, the share of distinct tokens in the group of so many that it lies in."""
        size = self.block * max(1, min(blocks, self.width // self.block))
        ordered = np.sort(self.in_blocks(self.tokens.astype(np.int32), size), axis=2)
        changes = np.count_nonzero(ordered[..., 1:] != ordered[..., :-1], axis=2)
        return np.repeat((1 + changes) / size, size // self.block, axis=1)

    def in_blocks(self, values: Array, size: int) -> Array:
        count = values.shape[1] // size
        return values[:, : count * size].reshape(len(values), count, size)

    def by_block(self, values: Array) -> Array:
        return np.asarray(np.einsum("ijk->ij", self.in_blocks(values, self.block)) / self.block)

    def sliding(self, by_block: Array, blocks: int) -> Array:
        """The mean over each stretch of so many blocks."""
        blocks = min(blocks, by_block.shape[1])
        totals = np.cumsum(np.pad(by_block, ((0, 0), (1, 0))), axis=1)
        return np.asarray((totals[:, blocks:] - totals[:, :-blocks]) / blocks)
