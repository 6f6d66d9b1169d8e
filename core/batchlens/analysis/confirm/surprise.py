"""Three cheap measures of how hard a window is to predict.

They are the mean surprise of its tokens alone, that of each token after the one before, and the
same for only the pairs that are new to the window: a model soon learns to copy the others.
"""

import numpy as np

from batchlens.common.arrays import Array

MEASURES = 3
_ID_BITS, _PAIR_BITS = 18, 21
_MIXER = np.uint32(0x9E3779B1)
_PRIOR = 20.0  # Pairs that must follow a token before they outweigh the tokens' own counts.
_UNSEEN = 0.5  # Added to every token's count.
_STEPS = 6  # A surprise is kept in one byte, in so many steps to a nat.
_TOKENS_AT_ONCE = 2**16  # The arrays of so many stay in the processor's cache.


class PairModel:
    def __init__(self, rows: Array) -> None:
        ids = _folded(rows)
        counts = np.bincount(ids.ravel(), minlength=2**_ID_BITS)
        # One of each count is left out, since these same windows may be the ones to be judged.
        others = np.maximum(counts - 1, 0)
        chance = (others + _UNSEEN) / (ids.size + _UNSEEN * np.count_nonzero(counts))
        alone = _in_steps(-np.log(chance))
        unseen_pair = _in_steps(np.log1p(others / _PRIOR))
        self._by_token = alone.astype(np.uint16) | unseen_pair.astype(np.uint16) << 8

        slots = (_pair_hashes(ids) >> np.uint32(32 - _PAIR_BITS)).ravel()
        times = np.bincount(slots, minlength=2**_PAIR_BITS)
        second = np.zeros(2**_PAIR_BITS, np.uint32)
        second[slots] = ids[:, 1:].ravel()
        seen = np.flatnonzero(times > 1)
        self._relief = np.zeros(2**_PAIR_BITS, np.uint8)
        self._relief[seen] = _in_steps(np.log1p((times[seen] - 1) / _PRIOR / chance[second[seen]]))

    def measure(self, rows: Array) -> Array:
        """Return a row of measures for each window, in nats a token."""
        step = max(1, _TOKENS_AT_ONCE // rows.shape[1])
        sums = [self._sums(rows[start : start + step]) for start in range(0, len(rows), step)]
        return np.asarray(np.concatenate(sums) / (_STEPS * (rows.shape[1] - 1)), np.float32)

    def _sums(self, rows: Array) -> Array:
        ids = _folded(rows)
        of_tokens = self._by_token.take(ids)
        alone = of_tokens[:, 1:] & np.uint16(0xFF)
        hashes = _pair_hashes(ids)
        after = (alone + (of_tokens[:, :-1] >> np.uint16(8))).view(np.int16)
        after -= self._relief.take(hashes >> np.uint32(32 - _PAIR_BITS))
        np.clip(after, 0, 0xFF, out=after)

        # With its surprise in its lowest byte, a pair sorts next to its repeats.
        hashes &= np.uint32(0xFFFFFF00)
        hashes |= after.view(np.uint16)
        hashes.sort(axis=1)
        new = hashes.astype(np.uint8)
        new[:, 1:] *= hashes[:, 1:] != hashes[:, :-1]
        return np.column_stack([each.sum(axis=1, dtype=np.int32) for each in (alone, after, new)])


def _folded(rows: Array) -> Array:
    ids = rows.astype(np.uint32)
    ids &= np.uint32(2**_ID_BITS - 1)
    return ids


def _pair_hashes(ids: Array) -> Array:
    hashes = ids[:, :-1] * _MIXER
    hashes += ids[:, 1:]
    hashes *= _MIXER
    return np.asarray(hashes)


def _in_steps(nats: Array) -> Array:
    return np.asarray(np.clip(np.rint(nats * _STEPS), 0, 0xFF), np.uint8)
