"""Array types and the few array idioms that every layer uses."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]


def ints(values: ArrayLike = ()) -> Ints:
    return np.asarray(values, dtype=np.int64)


def joined(arrays: list[Array]) -> Ints:
    return ints(np.concatenate(arrays)) if arrays else ints()


def distinct(values: Array) -> Array:
    """Return what `np.unique` does, which takes 25 ms to import masked arrays when first called."""
    ordered = np.sort(values)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def starts_of(counts: Array) -> Ints:
    """Return where each run begins when runs of these lengths are laid end to end."""
    return ints(np.cumsum(counts, dtype=np.int64) - counts)


def owners_of(counts: Array) -> Ints:
    """Return the run that each item belongs to, for runs of these lengths laid end to end."""
    return np.repeat(np.arange(len(counts), dtype=np.int64), counts)


def expand(starts: Array, counts: Array) -> Ints:
    """Return the numbers of all the ranges [start, start + count), in one array."""
    shifts = np.repeat(starts - starts_of(counts), counts)
    return ints(shifts + np.arange(len(shifts)))


def groups(keys: Array) -> Iterator[tuple[int, Ints]]:
    """Yield each distinct key, ascending, with the places that hold it."""
    order = np.argsort(keys, kind="stable")
    for places in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        if len(places):
            yield int(keys[places[0]]), places


def matches(left: Array, right: Array) -> tuple[Ints, Ints]:
    """Return every pair of places (i, j) with left[i] == right[j]."""
    order = np.argsort(right, kind="stable")
    ordered = right[order]
    first = np.searchsorted(ordered, left, "left")
    counts = np.searchsorted(ordered, left, "right") - first
    return owners_of(counts), order[expand(first, counts)]


def longest_run(flags: Bools) -> range:
    """Return the longest stretch of true values."""
    bordered = np.concatenate([[False], flags, [False]])
    edges = np.flatnonzero(bordered[1:] != bordered[:-1])
    if not len(edges):
        return range(0)
    best = 2 * int(np.argmax(edges[1::2] - edges[::2]))
    return range(int(edges[best]), int(edges[best + 1]))


def pieces(whole: range, size: int) -> Iterator[range]:
    for start in range(whole.start, whole.stop, size):
        yield range(start, min(start + size, whole.stop))


def unbroken(ranges: Iterable[range]) -> list[range]:
    """Return the ranges, with each one that starts where the last one stopped joined to it."""
    found: list[range] = []
    for each in ranges:
        follows = bool(found) and found[-1].stop == each.start
        found.append(range(found.pop().start, each.stop) if follows else each)
    return found


def overlap(one: range, other: range) -> range:
    return range(max(one.start, other.start), min(one.stop, other.stop))


def numbers(span: range) -> Ints:
    return np.arange(span.start, span.stop, dtype=np.int64)
