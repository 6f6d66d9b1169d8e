"""Cheap statistics of one corpus: how often tokens and pairs of tokens occur in a sample of it."""

import numpy as np

from batchlens.common.arrays import Array

_ID_BITS, _PAIR_BITS = 18, 22
_TRUST_IN_PAIRS = 0.7
_MIXER = np.uint32(0x9E3779B1)


class Model:
    def __init__(self, tokens: Array) -> None:
        self.tokens = tokens
        ids = _folded(tokens)
        counts = np.bincount(ids, minlength=2**_ID_BITS)
        # A count of one is taken as none. In a small corpus that one is the window being judged.
        discounted = np.maximum(counts - 1, 0)
        chance = (discounted + 0.2) / (discounted.sum() + 0.2 * np.count_nonzero(counts) + 1)
        self._alone = chance.astype(np.float32)
        self._per_pair = (_TRUST_IN_PAIRS / np.maximum(discounted, 1)).astype(np.float32)
        seen, times = np.unique(_pairs(ids), return_counts=True)
        self._pair_counts = np.zeros(2**_PAIR_BITS, np.uint16)
        self._pair_counts[seen] = np.minimum(times - 1, 2**16 - 1)

    def surprise(self, windows: Array) -> tuple[Array, Array]:
        """The bits of each token but the first: taken alone, and given the one before it."""
        ids = _folded(windows)
        alone = self._alone.take(ids[:, 1:])
        in_context = self._per_pair.take(ids[:, :-1])
        in_context *= self._pair_counts.take(_pairs(ids))
        np.minimum(in_context, _TRUST_IN_PAIRS, out=in_context)
        in_context += np.float32(1 - _TRUST_IN_PAIRS) * alone
        return -np.log2(alone), -np.log2(in_context)


def _folded(tokens: Array) -> Array:
    return np.bitwise_and(tokens.astype(np.uint32), np.uint32(2**_ID_BITS - 1))


def _pairs(ids: Array) -> Array:
    mixed = (ids[..., :-1] * _MIXER + ids[..., 1:]) * _MIXER
    return np.asarray(mixed >> np.uint32(32 - _PAIR_BITS))
