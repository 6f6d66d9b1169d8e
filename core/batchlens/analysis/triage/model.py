"""Cheap statistics of some text: how often tokens and pairs of tokens occur in a sample of it."""

import numpy as np

from batchlens.common.arrays import Array

_ID_BITS, _PAIR_BITS = 18, 22
_UNSEEN = 0.3  # Added to every count.
_BITS_IN_A_NAT = np.float32(1 / np.log(2))
_MIXER = np.uint32(0x9E3779B1)


class Model:
    def __init__(self, tokens: Array) -> None:
        ids = _folded(tokens)
        # A count of one is taken as none. In a small corpus that one is the window being judged.
        counts = np.maximum(np.bincount(ids, minlength=2**_ID_BITS) - 1, 0) + _UNSEEN
        self._total = max(1, len(ids))
        self._chance = (counts / self._total).astype(np.float32)
        self._surprise = -np.log2(self._chance)
        seen, times = np.unique(_slots(ids), return_counts=True)
        self._pair_counts = np.zeros(2**_PAIR_BITS, np.uint16)
        self._pair_counts[seen] = np.minimum(times - 1, 2**16 - 1)

    def bits(self, rows: Array) -> tuple[Array, Array]:
        """Return, for each token but the first, its surprise and what the token before adds."""
        ids = _folded(rows)
        places = ids.astype(np.intp)
        chance = self._chance.take(places, mode="wrap")  # None wraps, but this checks the least.
        expected = chance[:, 1:] * chance[:, :-1]
        expected *= np.float32(self._total)
        expected += np.float32(_UNSEEN)
        expected /= self._pair_counts.take(_slots(ids), mode="wrap") + np.float32(_UNSEEN)
        added = np.log(expected, out=expected)  # It takes half as long as `log2`.
        added *= _BITS_IN_A_NAT
        return self._surprise.take(places, mode="wrap")[:, 1:], added


def pair_hashes(ids: Array) -> Array:
    hashes: Array = ids[..., :-1] * _MIXER
    hashes += ids[..., 1:]
    hashes *= _MIXER
    return hashes


def _folded(tokens: Array) -> Array:
    return np.bitwise_and(tokens.astype(np.uint32, copy=False), np.uint32(2**_ID_BITS - 1))


def _slots(ids: Array) -> Array:
    return pair_hashes(ids) >> np.uint32(32 - _PAIR_BITS)
