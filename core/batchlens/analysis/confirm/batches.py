"""Reading the windows behind log lines, and adding up their measures by line and by corpus."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from batchlens.analysis.confirm.blocks import Block
from batchlens.analysis.confirm.surprise import MEASURES, PairModel
from batchlens.common.arrays import Array, Ints, expand, ints, joined, pieces
from batchlens.common.progress import report
from batchlens.errors import DataError
from batchlens.run.stream import Stream

_MODEL_TOKENS = 2**21
_TOKENS_AT_ONCE = 2**22
_WINDOWS_AT_ONCE = 2**16
_KEPT = 2**20  # Windows whose measures are kept, so that a shifted order need not read them again.
TASK = "Comparing the batches with the loss"


class Totals(NamedTuple):
    """For each line and each part of the blend."""

    windows: Array
    measures: Array
    """Their sums, along one more axis."""


class Batches:
    """The batches of one order."""

    def __init__(self, stream: Stream, model: PairModel | None = None) -> None:
        self.stream = stream
        self.model = model
        self.tokens_read = 0
        self.width = stream.window_length or len(stream.read(ints([0])).tokens)
        self._stretches: dict[bytes, tuple[Ints, Ints, Ints]] = {}
        self._samples = ints()
        self._parts = ints()
        self._measures: Array = np.empty((0, MEASURES), np.float32)

    def tokens_in(self, block: Block) -> int:
        return int(self._positions(block)[2].sum()) * self.width

    def totals(self, block: Block, shift: int = 0) -> Totals:
        """Return what each line read, or would have if the loader were `shift` samples ahead."""
        lines, starts, counts = self._positions(block)
        parts = len(self.stream.dataset.parts)
        cells = len(block.loss) * parts
        windows, measures = np.zeros(cells), np.zeros((cells, MEASURES))
        ends = np.cumsum(counts)
        self._learn(int(starts[0]))
        step = min(_WINDOWS_AT_ONCE, max(1, _TOKENS_AT_ONCE // self.width))
        for piece in pieces(range(int(ends[-1])), step):
            report(TASK, piece.start, int(ends[-1]))
            numbers = np.arange(piece.start, piece.stop)
            stretch = ends.searchsorted(numbers, "right")
            positions = (starts + counts - ends)[stretch] + numbers + shift
            chosen, values = self._measured(self._samples_at(positions))
            places = lines[stretch] * parts + chosen
            windows += np.bincount(places, minlength=cells)
            for column in range(MEASURES):
                measures[:, column] += np.bincount(places, values[:, column], cells)
        return Totals(windows.reshape(-1, parts), measures.reshape(-1, parts, MEASURES))

    def trained_on(self, block: Block) -> Block:
        """Return the lines whose iterations this order has, and did not throw away."""
        kept = np.unique(self._positions(block)[0])
        return block._replace(
            first=block.first[kept], iteration=block.iteration[kept], loss=block.loss[kept]
        )

    def _positions(self, block: Block) -> tuple[Ints, Ints, Ints]:
        """Return stretches of the loader: the line of each, its start and its length."""
        key = block.iteration.tobytes()
        if key not in self._stretches:
            self._stretches[key] = self._find_positions(block)
        return self._stretches[key]

    def _find_positions(self, block: Block) -> tuple[Ints, Ints, Ints]:
        found = []
        ends = zip(block.first.tolist(), block.iteration.tolist(), strict=True)
        for line, (first, last) in enumerate(ends):
            for batches in self.stream.schedule.between(first, last):
                if not (batches.thrown_away or batches.unknown):
                    found.append((line, batches.position, len(batches.positions)))
        lines, starts, counts = ints(found).reshape(-1, 3).T
        return lines, starts, counts

    def _samples_at(self, positions: Ints) -> Ints:
        """A shift may reach past an end of the data. The window at that end stands in."""
        sampler = self.stream.sampler
        last = None if sampler.repeats else self.stream.dataset.length - 1
        return sampler.samples(np.clip(positions, 0, last))

    def _learn(self, position: int) -> None:
        """Count the tokens of the windows from a position on. Most of them are read anyway."""
        if self.model:
            return
        reach = min(self.stream.reach, self.stream.dataset.length)
        count = min(reach, max(1, _MODEL_TOKENS // self.width))
        start = min(position, self.stream.reach - count)
        samples = self._samples_at(expand(ints([max(0, start)]), ints([count])))
        self.model = PairModel(np.concatenate([rows for _, rows in self._read(samples)]))

    def _measured(self, samples: Ints) -> tuple[Ints, Array]:
        """Return each sample's part and measures."""
        if len(self._samples) > _KEPT:
            self._samples, self._parts = ints(), ints()
            self._measures = self._measures[:0]
        places = self._samples.searchsorted(samples)
        is_new = np.append(self._samples, -1)[places] != samples
        if is_new.any():
            self._keep(np.unique(samples[is_new]))
            places = self._samples.searchsorted(samples)
        return self._parts[places], self._measures[places]

    def _keep(self, samples: Ints) -> None:
        assert self.model
        parts, measures = [], []
        for chosen, rows in self._read(samples):
            parts.append(chosen)
            measures.append(self.model.measure(rows))
            self.tokens_read += rows.size
        places = self._samples.searchsorted(samples)
        self._samples = np.insert(self._samples, places, samples)
        self._parts = np.insert(self._parts, places, joined(parts))
        self._measures = np.insert(self._measures, places, np.concatenate(measures), axis=0)

    def _read(self, samples: Ints) -> Iterator[tuple[Ints, Array]]:
        """Yield the parts and the tokens of some windows at a time."""
        for piece in pieces(range(len(samples)), max(1, _TOKENS_AT_ONCE // self.width)):
            windows = self.stream.read_tokens(samples[piece.start : piece.stop])
            if self.width < 2 or (np.diff(windows.bounds) != self.width).any():
                raise DataError("The loss can be held only against windows of one length")
            firsts = windows.spans.window.searchsorted(np.arange(len(windows)))
            yield windows.spans.part[firsts], windows.tokens.reshape(-1, self.width)
