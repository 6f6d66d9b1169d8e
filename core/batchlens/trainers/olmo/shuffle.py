"""The order of one epoch: 0 to n − 1 after numpy's `Generator(PCG64(seed)).shuffle`.

A small order is simply shuffled. One of a billion entries would take 4 GB, so `kernels` follows
only the entries that are asked for, and their neighbours. That takes seconds however few they are,
so the answers are kept.
"""

import importlib
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from threading import RLock
from typing import Any

import numpy as np

from batchlens.cache.entry import Cached, Sink
from batchlens.common import memory
from batchlens.common.arrays import Array, Ints, distinct, groups, ints, joined, numbers, pieces
from batchlens.common.phrases import byte_size
from batchlens.common.progress import report
from batchlens.errors import DataError, SettingError
from batchlens.order import compiled

MOST_ENTRIES = 2**32 - 1  # The trainers keep the order as uint32.
_SHUFFLED_WHOLE = 2**24
_DRAWS = 2**18  # In a block. Its partners stay in the processor's cache.
_PAGE = 2**14
_MOST_FOLLOWED = 2**20
_KEPT_PAGES = 256
_TASK = "Following the shuffle"

_Table = tuple[Ints, Array, Array, Array]


class Shuffle(ABC):
    def __init__(self, size: int, seed: int) -> None:
        self.size, self.seed = size, seed

    @abstractmethod
    def at(self, places: Ints) -> Ints: ...

    @abstractmethod
    def places_of(self, values: Ints) -> Ints: ...

    @abstractmethod
    def counts(self, places: range, edges: Ints) -> Ints:
        """Return how many of the values at these places lie between each edge and the next."""

    def _generator(self) -> np.random.Generator:
        return np.random.Generator(np.random.PCG64(self.seed))


def shuffle_of(size: int, seed: int) -> Shuffle:
    # A long order may be in the cache, so the kernels are not loaded to decide this.
    is_long = size > _SHUFFLED_WHOLE and compiled.are_allowed()
    if is_long or compiled.kernels(plain_seconds=0):
        return _followed(size, seed)
    return _whole(size, seed)


def last_entries(size: int, seed: int, count: int) -> Ints:
    """Return the end of an order, which the first few draws settle, whatever its size."""
    words = np.random.PCG64(seed)
    moved: dict[int, int] = {}
    found: list[int] = []
    place = size - 1
    while len(found) < min(count, size - 1):
        word = int(words.random_raw())
        for half in (word, word >> 32):
            partner = half & ((1 << place.bit_length()) - 1)
            if 0 < place >= partner:
                found.append(moved.get(partner, partner))
                moved[partner] = moved.get(place, place)
                place -= 1
    found.append(moved.get(0, 0))  # This counts only if the whole order was asked for.
    return ints(found[: min(count, size)][::-1])


def _tally(values: Array, edges: Ints) -> Ints:
    return ints(np.bincount(edges.searchsorted(values, "right") - 1, minlength=len(edges) - 1))


class WholeShuffle(Shuffle):
    @cached_property
    def _order(self) -> Array:
        memory.require(4 * self.size, "Shuffling an epoch", cacheable=False)
        report("Shuffling an epoch", 0, 0)
        order = np.arange(self.size, dtype=np.uint32)
        self._generator().shuffle(order)
        return order

    @cached_property
    def _inverse(self) -> Array:
        memory.require(8 * self.size, "Searching an epoch's order", cacheable=False)
        inverse = np.empty_like(self._order)
        inverse[self._order] = np.arange(self.size, dtype=np.uint32)
        return inverse

    def at(self, places: Ints) -> Ints:
        return ints(self._order[places])

    def places_of(self, values: Ints) -> Ints:
        return ints(self._inverse[values])

    def counts(self, places: range, edges: Ints) -> Ints:
        counts = np.zeros(len(edges) - 1, np.int64)
        for piece in pieces(places, _MOST_FOLLOWED):
            counts += _tally(self._order[piece.start : piece.stop], edges)
        return counts


class FollowedShuffle(Shuffle):
    def __init__(self, size: int, seed: int) -> None:
        super().__init__(size, seed)
        generator = np.random.PCG64(seed).state["state"]
        self._first_state = np.array([*divmod(generator["state"], 2**64), size - 1], np.uint64)
        self._increment = np.array(divmod(generator["inc"], 2**64), np.uint64)
        self._block_states = [self._first_state]
        self._pages: dict[int, Array] = {}
        self._pages_ahead = 1
        self._scattered = ints(), ints()
        """Places, ascending, with their values."""
        self._labels: tuple[bytes, Array] | None = None
        self._lock = RLock()

    @cached_property
    def _kernels(self) -> Any:
        if not compiled.kernels(plain_seconds=math.inf):
            raise SettingError(
                f"Following a shuffle of {self.size:,} windows needs numba. To shuffle them all in "
                f"{byte_size(4 * self.size)} of memory instead, set BATCHLENS_KERNELS=never"
            )
        return importlib.import_module(f"{__package__}.kernels")

    def at(self, places: Ints) -> Ints:
        values = np.empty_like(places)
        with self._lock:
            known_places, known_values = self._scattered
            is_known = np.isin(places, known_places)
            values[is_known] = known_values[known_places.searchsorted(places[is_known])]
            rest = np.flatnonzero(~is_known)
            numbers_of_pages = distinct(places[rest] // _PAGE).tolist()
            if len(numbers_of_pages) > 2 + len(rest) // (_PAGE // 4):
                wanted = distinct(places[rest])
                found = self._values(wanted)
                self._remember(wanted, found)
                values[rest] = found[wanted.searchsorted(places[rest])]
                return values
            pages = self._load(numbers_of_pages)
            for number, own in groups(places[rest] // _PAGE):
                values[rest[own]] = pages[number][places[rest[own]] % _PAGE]
        return values

    def places_of(self, values: Ints) -> Ints:
        wanted = distinct(values)
        with self._lock:
            found = joined([self._places(some) for some in _in_pieces(wanted)])
            self._remember(found, wanted)  # The caller will read those windows next.
        return ints(found[wanted.searchsorted(values)])

    def counts(self, places: range, edges: Ints) -> Ints:
        if len(places) <= _MOST_FOLLOWED:
            return _tally(self.at(numbers(places)), edges)
        counts = np.zeros(len(edges) - 1, np.int64)
        if self.size - len(places) <= _MOST_FOLLOWED:
            others = joined([numbers(range(places.start)), numbers(range(places.stop, self.size))])
            return ints(np.diff(edges) - _tally(self.at(others), edges))
        labels = self._shuffled_labels(edges)
        for piece in pieces(places, _MOST_FOLLOWED):
            report("Counting the files' windows", piece.start - places.start, len(places))
            counts += np.bincount(labels[piece.start : piece.stop], minlength=len(counts))
        return counts

    def _shuffled_labels(self, edges: Ints) -> Array:
        """Shuffle the number of each value's stretch, which is narrower than the value."""
        if not self._labels or self._labels[0] != edges.tobytes():
            kinds = np.arange(len(edges) - 1, dtype=np.min_scalar_type(len(edges)))
            memory.require(
                self.size * kinds.itemsize, "Counting the files of so many iterations", False
            )
            labels = np.repeat(kinds, np.diff(edges))
            for top, partners in self._blocks():
                self._kernels.swap_block(top, partners, labels)
            self._labels = edges.tobytes(), labels
        return self._labels[1]

    # What is kept.

    def _remember(self, places: Ints, values: Ints) -> None:
        if len(self._scattered[0]) + len(places) <= _MOST_FOLLOWED:
            places = joined([self._scattered[0], places])
            values = joined([self._scattered[1], values])
        order = np.argsort(places)[:_MOST_FOLLOWED]
        self._scattered = places[order], values[order]

    def _load(self, wanted: list[int]) -> dict[int, Array]:
        """Return these pages. Those around them come along, more of them for one who reads on."""
        lacking = [number for number in wanted if not self._is_at_hand(number)]
        if lacking:
            reads_on = lacking[0] - 1 in self._pages
            self._pages_ahead = min(2 * self._pages_ahead, 32) if reads_on else 1
            ahead = range(lacking[-1] + 1, lacking[-1] + 1 + self._pages_ahead)
            around = [n for n in (lacking[0] - 1, *ahead) if self._page(n) and n not in self._pages]
            self._compute(sorted([*lacking, *around]))
        pages = {number: self._pages.pop(number) for number in wanted}
        self._pages |= pages
        for number in list(self._pages)[:-_KEPT_PAGES]:
            del self._pages[number]
        return pages

    def _page(self, number: int) -> range:
        return range(max(0, number * _PAGE), min((number + 1) * _PAGE, self.size))

    def _entry(self, number: int) -> Cached:
        label = f"part of a shuffle of {self.size:,} windows, seed {self.seed}"
        key = "pcg64", self.size, self.seed, _PAGE, number
        return Cached(key, label, {"values": np.dtype("<u4")})

    def _is_at_hand(self, number: int) -> bool:
        columns = None if number in self._pages else self._entry(number).load()
        if columns:
            try:
                self._pages[number] = columns["values"].slice(0, len(self._page(number)))
            except DataError:
                self._entry(number).discard()
        return number in self._pages

    def _compute(self, pages: list[int]) -> None:
        values = self._values(joined([numbers(self._page(number)) for number in pages]))
        for place, number in enumerate(pages):
            page = values[place * _PAGE : (place + 1) * _PAGE].astype("<u4")

            def fill(sinks: Mapping[str, Sink], in_memory: bool, page: Array = page) -> None:
                sinks["values"].append(page)

            self._pages[number] = page
            if self.size > _SHUFFLED_WHOLE:
                self._entry(number).store(fill, 2 * page.nbytes)

    # The passes.

    def _blocks(self) -> Iterator[tuple[int, Array]]:
        """Yield each block's first place and its partners, in the order of the shuffle."""
        state = self._first_state.copy()
        partners = np.empty(_DRAWS, np.uint32)
        while state[2]:
            top = int(state[2])
            report(_TASK, self.size - top, self.size)
            yield top, partners[: self._kernels.draw_block(state, self._increment, partners)]

    def _values(self, wanted: Ints) -> Ints:
        """Return the values at some distinct places, which ascend."""
        return joined([self._undone(some) for some in _in_pieces(wanted)])

    def _undone(self, wanted: Ints) -> Ints:
        states = self._block_states
        partners = np.empty(_DRAWS, np.uint32)
        while states[-1][2] >= max(1, wanted[0]):  # Later swaps do not touch these places.
            state = states[-1].copy()
            report(_TASK, self.size - int(state[2]), 2 * self.size)
            self._kernels.draw_block(state, self._increment, partners)
            states.append(state)
        table = _table(len(wanted))
        if wanted[0] == 0:  # It has no swap of its own.
            self._kernels.watch_all(wanted[:1], *table)
        for state in reversed(states):
            top = int(state[2])
            if top >= max(1, wanted[0]):
                report(_TASK, self.size + top, 2 * self.size)
                count = self._kernels.draw_block(state.copy(), self._increment, partners)
                self._undo_block(top, partners[:count], wanted, table)
        return table[0]

    def _undo_block(self, top: int, partners: Array, wanted: Ints, table: _Table) -> None:
        bottom = top - len(partners) + 1
        joining, stop = wanted.searchsorted([bottom, top + 1]).tolist()
        # The sieve does not know of the block's own moves, which lead to the block's own places.
        # An item that joins may be anywhere.
        always_from = np.uint32(0 if joining < stop else bottom)
        likely = np.empty(len(partners), np.int32)
        count = self._kernels.sift_block(partners, table[1], always_from, likely)
        self._kernels.undo_swaps(top, partners, likely[:count], wanted, joining, *table)

    def _places(self, values: Ints) -> Ints:
        table = _table(len(values))
        self._kernels.watch_all(values, *table)
        for top, partners in self._blocks():
            self._kernels.do_block(top, partners, *table)
        return table[0]


def _in_pieces(items: Ints) -> Iterator[Ints]:
    for piece in pieces(range(len(items)), _MOST_FOLLOWED):
        yield items[piece.start : piece.stop]


def _table(items: int) -> _Table:
    """Return each item's place, the sieve, each bucket's first item, and each item's next."""
    buckets = 2 ** min(23, max(18, items.bit_length() + 5))
    sieve = np.zeros(buckets // 8, np.uint8)
    heads = np.full(buckets, -1, np.int32)
    return np.zeros(items, np.int64), sieve, heads, np.empty(items, np.int32)


# Two epochs are enough for a batch and its neighbours. A followed one is small, and slow to make.
_whole = lru_cache(maxsize=2)(WholeShuffle)
_followed = lru_cache(maxsize=8)(FollowedShuffle)
