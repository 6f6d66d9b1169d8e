"""The inner loops of large jobs, compiled by numba. Import this through `compiled.kernels()`.

Each has a plain numpy twin beside its caller, which serves small builds and is the reference
that it is tested against.
"""

from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from batchlens.common.arrays import Array
from batchlens.order.compiled import can_keep_machine_code

WORDS = 624  # The size of MT19937's state, and of one block of its output.
_FAR = 397
_BATCH = 8192
_AHEAD = 64
_BLEND_BLOCK, _FEW_PARTS = 48, 48
_FIRST_MARGIN, _LEAST_MARGIN = 0.02, 1e-6
_CACHED = can_keep_machine_code()


def _kernel(function: Any) -> Any:
    try:
        return njit(nogil=True, cache=_CACHED)(function)
    except RuntimeError:  # Nowhere to keep the machine code.
        return njit(nogil=True)(function)


compile_loop = cache(_kernel)
"""Compile a loop that another module keeps as plain Python."""


@intrinsic
def _prefetch(typing_context: Any, array: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        word = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        prefetch = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(prefetch, [address, word(0), word(2), word(1)])
        return context.get_dummy_value()

    return types.void(array, types.intp), generate


@intrinsic
def _fma(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return types.float64(types.float64, types.float64, types.float64), generate


prefetch: Any = _prefetch
fma: Any = _fma


@_kernel
def _twisted(word: Any, following: Any, far: Any) -> Any:
    mixed = np.uint32((word & np.uint32(0x80000000)) | (following & np.uint32(0x7FFFFFFF)))
    odd = np.uint32(0x9908B0DF) if following & np.uint32(1) else np.uint32(0)
    return np.uint32(far ^ (mixed >> np.uint32(1)) ^ odd)


@_kernel
def _twist(key: Array) -> None:
    near = WORDS - _FAR
    for i in range(near):
        key[i] = _twisted(key[i], key[i + 1], key[i + _FAR])
    for i in range(_FAR - 1):
        key[i + near] = _twisted(key[i + near], key[i + near + 1], key[i])
    key[WORDS - 1] = _twisted(key[WORDS - 1], key[0], key[_FAR - 1])


@_kernel
def _temper(key: Array, draws: Array) -> None:
    for i in range(WORDS):
        y = np.uint32(key[i] ^ (key[i] >> np.uint32(11)))
        y = np.uint32(y ^ ((y << np.uint32(7)) & np.uint32(0x9D2C5680)))
        y = np.uint32(y ^ ((y << np.uint32(15)) & np.uint32(0xEFC60000)))
        draws[i] = y ^ (y >> np.uint32(18))


@_kernel
def _count_up_to(draws: Array, mask: int, most: int) -> int:
    count = np.uint32(0)
    for i in range(len(draws)):
        count = np.uint32(count + (np.uint32(draws[i] & np.uint32(mask)) <= np.uint32(most)))
    return int(count)


@_kernel
def shuffle(items: Array, key: Array, used: int, top: int, bottom: int) -> int:
    """Steps top, top − 1, … bottom + 1 of numpy's shuffle; with no items, only their draws.

    `key` and `used` are the generator's state. Returns the new `used`.
    """
    draws = np.empty(WORDS, np.uint32)
    targets = np.zeros(_BATCH + WORDS + _AHEAD, np.uint32)
    _temper(key, draws)
    while top > bottom:
        mask = 1
        while mask < top:
            mask = 2 * mask + 1
        floor = max(bottom, mask >> 1)
        step = top
        while step > floor and top - step < _BATCH:
            if used == WORDS:
                _twist(key)
                _temper(key, draws)
                used = 0
            # So few draws cannot pass the floor, and rejection then needs no branch.
            fresh = draws[used : min(WORDS, used + step - floor)]
            used += len(fresh)
            if not len(items):
                # Unless a draw lies among these very steps, their order does not matter.
                accepted = _count_up_to(fresh, mask, step)
                if accepted == _count_up_to(fresh, mask, step - len(fresh)):
                    step -= accepted
                    continue
            for i in range(len(fresh)):
                target = int(fresh[i]) & mask
                targets[np.uint64(top - step)] = target
                step -= int(target <= step)
        if len(items):
            for i in range(top - step):
                prefetch(items, np.int64(targets[i + _AHEAD]))
                here, there = np.uint64(top - i), targets[i]
                items[here], items[there] = items[there], items[here]
        top = step
    return used


@_kernel
def gather(table: Array, places: Array, offset: int, out: Array) -> None:
    """out[i] = table[places[i] − offset]"""
    last = len(places) - 1
    for i in range(len(places)):
        prefetch(table, np.int64(places[min(i + _AHEAD, last)]) - offset)
        out[i] = table[np.uint64(np.int64(places[i]) - offset)]


@_kernel
def mark(lengths: Array, position: int, ahead: int, step: int, rows: Array) -> None:
    """Fill rows with (position, offset) of the tokens `ahead`, `ahead + step`, …"""
    row = np.uint64(0)
    for i in range(len(lengths)):
        if row == np.uint64(len(rows)):
            break
        # A branch on the first mark could not be predicted: the row is rewritten until it is right.
        rows[row, 0], rows[row, 1] = position + i, ahead
        inside = ahead < lengths[i]
        row += np.uint64(inside)
        ahead += (step & -np.int64(inside)) - lengths[i]
        while ahead < 0:
            rows[row, 0], rows[row, 1] = position + i, ahead + lengths[i]
            row += np.uint64(1)
            ahead += step


@_kernel
def _deficit(share: float, drawn: float, count: float, fused: bool) -> Any:
    return fma(share, drawn, -count) if fused else share * drawn - count


@_kernel
def blend(
    shares: Array, counts: Array, first: int, fused: bool, parts: Array, items: Array, won: Array
) -> None:
    """Choose the parts of samples first, first + 1, …, looking only at parts that can win.

    Over a short block, a part whose deficit stays below a floor cannot win while the winners stay
    above it. A winner below the floor ends the block, and lowers the next floor.
    """
    rivals = np.empty(len(shares), np.int64)
    their_shares, their_counts = np.empty(len(shares)), np.empty(len(shares))
    done, last, margin = 0, -np.inf, _FIRST_MARGIN
    while done < len(parts):
        stop = min(len(parts), done + (_BLEND_BLOCK if last > -np.inf else 1))
        floor = last - margin if len(shares) > _FEW_PARTS else -np.inf
        drawn, count = float(max(first + stop - 1, 1)), 0
        for part in range(len(shares)):
            if _deficit(shares[part], drawn, counts[part], fused) >= floor:
                rivals[count], their_shares[count] = part, shares[part]
                their_counts[count] = counts[part]
                count += 1
        while done < stop:
            drawn, best, largest = float(max(first + done, 1)), 0, -np.inf
            for rival in range(count):
                deficit = _deficit(their_shares[rival], drawn, their_counts[rival], fused)
                if deficit > largest:
                    best, largest = rival, deficit
            if largest < floor:
                break
            parts[done], items[done], won[done] = rivals[best], their_counts[best], largest
            their_counts[best] += 1
            counts[rivals[best]] += 1
            done, last = done + 1, largest
        margin = 2 * margin if done < stop else max(0.9 * margin, _LEAST_MARGIN)


@_kernel
def follow_holes(
    shares: Array, counts: Array, first: int, fused: bool, parts: Array, won: Array, holes: Array
) -> None:
    """A hole moves to the winner if, with one count fewer, it would have won itself."""
    awake, count = np.empty(len(shares), np.int64), 0
    floor, drawn = won.min(), float(first + len(parts))
    for part in range(len(shares)):
        if holes[part] and _deficit(shares[part], drawn, counts[part] - 1, fused) >= floor:
            awake[count] = part
            count += 1
    for i in range(len(parts)):
        winner, staying = parts[i], 0
        for place in range(count):
            hole = awake[place]
            lowered = _deficit(shares[hole], float(first + i), counts[hole] - 1, fused)
            if lowered > won[i] or (lowered == won[i] and hole <= winner):
                holes[hole] = False
            else:
                awake[staying] = hole
                staying += 1
        if staying < count:
            holes[winner], awake[staying] = True, winner
            staying += 1
        count = staying
        counts[winner] += 1


@_kernel
def swap_forward(items: Array, targets: Array, first: int) -> None:
    last = len(targets) - 1
    for i in range(len(targets)):
        prefetch(items, targets[min(i + _AHEAD, last)])
        items[first + i], items[targets[i]] = items[targets[i]], items[first + i]


@_kernel
def sift(tokens: Array, sieve: Array, places: Array) -> int:
    """Fill `places` with where the sieve holds the token. Returns how many there are."""
    count, last = np.uint64(0), np.uint64(len(sieve) - 1)
    for i in range(len(tokens)):
        if sieve[min(np.uint64(tokens[i]), last)]:
            places[count] = i
            count += np.uint64(1)
    return int(count)
