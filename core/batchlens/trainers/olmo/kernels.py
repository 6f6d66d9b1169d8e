"""numpy's PCG64 shuffle, followed for a few entries only. Compiled by numba.

The shuffle swaps each place i, from the last down to 1, with a place j(i) that is drawn at random
up to i. To find what ends at some places, undo the swaps from 1 up and watch only those places:
where each one ends up is its value. The draws come in the other order, so the generator is first
run once, and its state kept at the start of every block. To find where some values end, do the
swaps in their own order.

The watched places are in a hash table. A sieve of one bit a bucket stays in the processor's cache,
and spares nearly every swap the look-up.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from batchlens.common.arrays import Array
from batchlens.order.kernels import compile_loop, prefetch

_MULTIPLIER_HIGH, _MULTIPLIER_LOW = np.uint64(0x2360ED051FC65DA4), np.uint64(0x4385DF649FCCF645)
_NONE = -1
_NEAR, _AHEAD = 16, 64  # How many swaps before its turn a place is prefetched.
_ONE = np.uint64(1)


def _step(typing_context: Any, high: Any, low: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Return (high, low) × (a, b) + (c, d), in 128 bits."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide, narrow = ir.IntType(128), ir.IntType(64)

        def whole(upper: Any, lower: Any) -> Any:
            shifted = builder.shl(builder.zext(upper, wide), wide(64))
            return builder.or_(shifted, builder.zext(lower, wide))

        state, factor, increment = (whole(*arguments[n : n + 2]) for n in (0, 2, 4))
        result = builder.add(builder.mul(state, factor), increment)
        halves = builder.lshr(result, wide(64)), result
        cut = [builder.trunc(half, narrow) for half in halves]
        return context.make_tuple(builder, signature.return_type, cut)

    return types.UniTuple(types.uint64, 2)(*[types.uint64] * 6), generate


step: Any = intrinsic(_step)


@compile_loop
def draw_block(state: Array, increment: Array, partners: Array) -> Any:
    """Fill `partners` with j(i), j(i − 1) and so on, and return how many that is.

    `state` is the generator's two halves and i, and moves on. A block is a fixed number of draws,
    of which those above i are rejected.
    """
    high, low, top = state[0], state[1], state[2]
    plus_high, plus_low = increment[0], increment[1]
    mask = np.uint64(2**32 - 1)
    while mask and top <= mask >> _ONE:
        mask >>= _ONE
    # In nearly every block the mask stays the same, and the loop is quicker for knowing that.
    may_narrow = top <= (mask >> _ONE) + np.uint64(len(partners))
    count = np.uint64(0)
    for _ in range(len(partners) // 2):
        high, low = step(high, low, _MULTIPLIER_HIGH, _MULTIPLIER_LOW, plus_high, plus_low)
        mixed, turn = high ^ low, high >> np.uint64(58)
        word = (mixed >> turn) | (mixed << ((np.uint64(64) - turn) & np.uint64(63)))
        if not may_narrow:
            first, second = word & mask, (word >> np.uint64(32)) & mask
            partners[count] = first
            count += np.uint64(first + count <= top)  # A branch would be mispredicted.
            partners[count] = second
            count += np.uint64(second + count <= top)
            continue
        for half in (word, word >> np.uint64(32)):
            if count < top:
                if top - count <= mask >> _ONE:
                    mask >>= _ONE
                partners[count] = half & mask
                count += np.uint64((half & mask) + count <= top)
    state[0], state[1], state[2] = high, low, top - count
    return np.int64(count)


@compile_loop
def _is_marked(sieve: Array, place: Any) -> Any:
    bucket = np.uint64(place) & np.uint64(len(sieve) * 8 - 1)
    return sieve[bucket >> np.uint64(3)] >> (bucket & np.uint64(7)) & _ONE


@compile_loop
def _watch(item: Any, place: Any, places: Array, sieve: Array, heads: Array, nexts: Array) -> None:
    bucket = place & (len(heads) - 1)
    places[item] = place
    nexts[item] = heads[bucket]
    heads[bucket] = item
    sieve[bucket >> 3] |= 1 << (bucket & 7)


@compile_loop
def _take(place: Any, places: Array, sieve: Array, heads: Array, nexts: Array) -> Any:
    """Stop watching a place, and return the item that was there."""
    bucket = place & (len(heads) - 1)
    before, item = np.int64(_NONE), np.int64(heads[bucket])
    while item != _NONE and places[item] != place:
        before, item = item, np.int64(nexts[item])
    if item == _NONE:
        return _NONE
    if before == _NONE:
        heads[bucket] = nexts[item]
    else:
        nexts[before] = nexts[item]
    if heads[bucket] == _NONE:
        sieve[bucket >> 3] &= ~(1 << (bucket & 7))
    return item


@compile_loop
def sift_block(partners: Array, sieve: Array, always_from: Any, likely: Array) -> Any:
    """List the swaps whose partners may be watched, and return how many. It has no branch."""
    count = np.uint64(0)
    last_bucket = np.uint64(len(sieve) * 8 - 1)
    for n in range(np.uint64(len(partners))):
        bucket = partners[n] & last_bucket
        is_marked = sieve[bucket >> np.uint64(3)] >> (bucket & np.uint64(7)) & _ONE
        likely[count] = n
        count += is_marked | np.uint64(partners[n] >= always_from)
    return count


@compile_loop
def undo_swaps(
    top: int,
    partners: Array,
    likely: Array,
    wanted: Array,
    joining: int,
    places: Array,
    sieve: Array,
    heads: Array,
    nexts: Array,
) -> None:
    """Undo some of a block's swaps. Each wanted place, from number `joining`, joins at its own."""
    for left in range(len(likely) - 1, -1, -1):
        if left >= _NEAR:
            prefetch(heads, np.intp(partners[likely[left - _NEAR]] & (len(heads) - 1)))
        place, partner = top - likely[left], np.int64(partners[likely[left]])
        item = np.int64(heads[partner & (len(heads) - 1)])
        while item != _NONE and places[item] != partner:
            item = np.int64(nexts[item])
        if item != _NONE:
            _take(partner, places, sieve, heads, nexts)
            _watch(item, place, places, sieve, heads, nexts)
        if joining < len(wanted) and wanted[joining] == place:
            _watch(joining, partner, places, sieve, heads, nexts)
            joining += 1


@compile_loop
def do_block(
    top: int, partners: Array, places: Array, sieve: Array, heads: Array, nexts: Array
) -> None:
    """Do a block's swaps. What a swap brings to place i stays there, and is watched no more."""
    for n in range(len(partners)):
        place, partner = top - n, np.int64(partners[n])
        if _is_marked(sieve, partner):
            item = _take(partner, places, sieve, heads, nexts)
            if item != _NONE:
                places[item] = place
        if _is_marked(sieve, place):
            item = _take(place, places, sieve, heads, nexts)
            if item != _NONE:
                _watch(item, partner, places, sieve, heads, nexts)


@compile_loop
def watch_all(start: Array, places: Array, sieve: Array, heads: Array, nexts: Array) -> None:
    for item in range(len(start)):
        _watch(item, start[item], places, sieve, heads, nexts)


@compile_loop
def swap_block(top: int, partners: Array, items: Array) -> None:
    for n in range(len(partners)):
        if n + _AHEAD < len(partners):
            prefetch(items, np.intp(partners[n + _AHEAD]))
        items[top - n], items[partners[n]] = items[partners[n]], items[top - n]
