"""Positions in a loader to sample ids, and back.

Positions count a loader's samples by micro-step, then rank, then slot.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from threading import Lock

import numpy as np

from batchlens.common.arrays import (
    Ints,
    groups,
    ints,
    joined,
    matches,
    numbers,
    owners_of,
    pieces,
    starts_of,
)
from batchlens.common.progress import report
from batchlens.corpus.columns import CHUNK
from batchlens.errors import TrainerStops
from batchlens.order.shuffles import TorchPermutation, check_torch_size


def check_fills_micro_step(length: int, micro_step: int) -> None:
    if length < micro_step:
        raise TrainerStops(
            f"a stream of {length:,} samples cannot fill one micro-step of {micro_step:,}. Check "
            "--split and the batch sizes"
        )


class Sampler(ABC):
    repeats = True
    """Whether it goes on past the end of the stream."""
    permutes = False

    @property
    def period(self) -> int | None:
        """After this many positions it draws the same ids again."""
        return None

    @property
    def pass_length(self) -> int | None:
        """After this many positions it starts on the stream again, perhaps in another order."""
        return self.period

    @abstractmethod
    def samples(self, positions: Ints) -> Ints: ...

    @abstractmethod
    def positions(self, samples: Ints, reach: int) -> tuple[Ints, Ints]:
        """Return pairs of (place in `samples`, a position below `reach` that reads that sample)."""

    @abstractmethod
    def runs(self, positions: range) -> list[tuple[range, range]]:
        """Return the positions as pieces, each with the unbroken range of ids that it reads."""


@dataclass(frozen=True)
class Sequential(Sampler):
    repeats = False

    def samples(self, positions: Ints) -> Ints:
        return positions

    def positions(self, samples: Ints, reach: int) -> tuple[Ints, Ints]:
        read = np.flatnonzero(samples < reach)
        return read, samples[read]

    def runs(self, positions: range) -> list[tuple[range, range]]:
        return [(positions, positions)]


@dataclass(frozen=True)
class Wrapping(Sampler):
    """Sequential, and then from the start again."""

    length: int

    @property
    def period(self) -> int:
        return self.length

    def samples(self, positions: Ints) -> Ints:
        return positions % self.period

    def positions(self, samples: Ints, reach: int) -> tuple[Ints, Ints]:
        passes = np.maximum(0, -((samples - reach) // self.period)) * (samples < self.period)
        places = owners_of(passes)
        earlier_passes = np.arange(len(places)) - starts_of(passes)[places]
        return places, samples[places] + earlier_passes * self.period

    def runs(self, positions: range) -> list[tuple[range, range]]:
        found = []
        first = positions.start - positions.start % self.period
        for origin in range(first, positions.stop, self.period):
            start = max(origin, positions.start)
            stop = min(origin + self.period, positions.stop)
            found.append((range(start, stop), range(start - origin, stop - origin)))
        return found


@dataclass(frozen=True)
class Cyclic(Sampler):
    """A new permutation on each pass, seeded by the number of the pass alone."""

    permutes = True
    length: int
    micro_batch: int
    ranks: int
    sharded: bool
    _recent: dict[int, TorchPermutation] = field(default_factory=dict, compare=False, repr=False)
    _lock: Lock = field(default_factory=Lock, compare=False, repr=False)

    def __post_init__(self) -> None:
        check_fills_micro_step(self.length, self.micro_batch * self.ranks)
        check_torch_size(self._size)

    @property
    def pass_length(self) -> int:
        return self.length - self.length % (self.micro_batch * self.ranks)

    @property
    def _size(self) -> int:
        """The length of the permutation."""
        step = self.micro_batch * (self.ranks if self.sharded else 1)
        return self.length // step * self.micro_batch

    def samples(self, positions: Ints) -> Ints:
        m, ranks = self.micro_batch, self.ranks
        steps_a_pass = self.length // (m * ranks)
        passes, step = np.divmod(positions // (m * ranks), steps_a_pass)
        rank, slot = np.divmod(positions % (m * ranks), m)
        if self.sharded:
            return ints(rank * self._size + self._permuted(passes, step * m + slot))

        # A rank that can fill one more micro-step does so, in place of the next pass's first.
        spare = ((steps_a_pass + 1) * m - 1) * ranks + rank < self._size
        late = spare & (step == 0) & (passes % 2 == 1 if steps_a_pass == 1 else passes >= 1)
        step = np.where(late, steps_a_pass, step)
        return self._permuted(passes - late, (step * m + slot) * ranks + rank)

    def positions(self, samples: Ints, reach: int) -> tuple[Ints, Ints]:
        places, positions = [], []
        for piece in pieces(range(reach), CHUNK):
            report("Tracing samples through the sampler", piece.start, reach)
            drawn = self.samples(numbers(piece))
            wanted = np.flatnonzero(np.isin(drawn, samples))
            among_wanted, among_samples = matches(drawn[wanted], samples)
            places.append(among_samples)
            positions.append(piece.start + wanted[among_wanted])
        return joined(places), joined(positions)

    def runs(self, positions: range) -> list[tuple[range, range]]:
        drawn = self.samples(numbers(positions))
        starts = np.flatnonzero(np.diff(drawn, prepend=-2) != 1).tolist()
        return [
            (positions[start:stop], range(int(drawn[start]), int(drawn[start]) + stop - start))
            for start, stop in zip(starts, [*starts[1:], len(drawn)], strict=True)
        ]

    def _permuted(self, passes: Ints, places: Ints) -> Ints:
        permuted = np.empty_like(places)
        with self._lock:
            for number, chosen in groups(passes):
                if number not in self._recent:
                    self._recent.clear()
                    self._recent[number] = TorchPermutation(self._size, number)
                permuted[chosen] = self._recent[number][places[chosen]]
        return ints(permuted)
