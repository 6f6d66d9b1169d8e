"""The log's lines, cut into short blocks in each of which the loss's trend is a straight line."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from batchlens.analysis.spikes import Spike
from batchlens.common.arrays import Array, Bools, Ints
from batchlens.sources.logs.lines import Lines
from batchlens.sources.logs.logged_job import LoggedJob

_LINES, FEWEST_IN_A_BLOCK = 16, 5
_LINES_OF_MEANS, _LONG_INTERVAL = 8, 4
_EARLY = 100  # Iterations in which a model knows too little for its loss to follow the text.
_UNREST = 48  # Lines after a spike's peak in which the loss may still be wild.
_GAP = 4  # Times the usual distance between lines.
_MOST_BLOCKS = 64
_GOLDEN = (math.sqrt(5) - 1) / 2


class Block(NamedTuple):
    first: Ints
    iteration: Ints
    """Each line's loss is the mean of the iterations from `first` to this one."""
    loss: Array
    is_early: bool
    is_after_spike: bool

    @property
    def is_calm(self) -> bool:
        return not (self.is_early or self.is_after_spike)


def blocks_of(job: LoggedJob, first: int, last: int, spikes: Sequence[Spike]) -> list[Block]:
    """Return blocks of a job's lines about these iterations, in order. They may leave gaps."""
    lines = job.curve.until(last)
    starts = _starts(job, lines.iteration)
    is_usable = np.isfinite(lines.loss) & (starts >= first)
    is_wild = np.zeros(len(starts), bool)
    breaks = []
    for spike in spikes:
        onset, peak = lines.iteration.searchsorted([spike.onset, spike.peak]).tolist()
        if spike.kind == "gradient" or not first <= spike.onset <= last:
            continue
        back = int(lines.iteration.searchsorted(spike.recovered or last + 1))
        if spike.kind == "divergence":
            is_wild[onset:back] = True
        elif spike.kind == "spike":
            is_usable[onset : min(peak, onset + _LINES) + 1] = False
            is_wild[onset : min(back, peak + _UNREST)] = True
        if back > onset + 2:
            breaks += [onset, back]
    # A mean wiggles less, so the bends of the trend matter more.
    is_mean = len(starts) and lines.iteration[-1] - starts[-1] + 1 >= _LONG_INTERVAL
    size = _LINES_OF_MEANS if is_mean else _LINES
    warm_up = _end_of_warm_up(job.curve)
    return [
        Block(
            starts[places],
            lines.iteration[places],
            lines.loss[places].astype(np.float64),
            is_early=bool(starts[places[len(places) // 2]] <= warm_up),
            is_after_spike=bool(is_wild[places].sum() > 1),
        )
        for places in _cut(lines.iteration, is_usable, breaks, size)
    ]


def in_reading_order(blocks: list[Block], near: int | None) -> list[Block]:
    """Return the calm blocks first: those nearest an iteration, or else spread over them all."""
    if near is None:
        ranks = (np.arange(len(blocks))[::-1] * _GOLDEN % 1).tolist()
    else:
        ranks = [abs(int(block.iteration[-1]) - near) for block in blocks]

    def turn(place: int) -> tuple[int, float]:
        block = blocks[place]
        if block.is_calm:
            return 0, ranks[place]
        return 1, -int(block.iteration[0])

    return [blocks[place] for place in sorted(range(len(blocks)), key=turn)[:_MOST_BLOCKS]]


def _starts(job: LoggedJob, iterations: Ints) -> Ints:
    """Return the first iteration that has a part in each line's loss."""
    written = job if job.is_event_file or job.losses_are_own else job.event_file
    starts = iterations - job.log_interval + 1
    if written:
        with_loss = written.curve.iteration[~np.isnan(written.curve.loss)]
        starts = np.where(np.isin(iterations, with_loss), iterations, starts)
    return starts


def _end_of_warm_up(lines: Lines) -> int:
    """Return the last iteration that is early, or in which the job's learning rate was rising."""
    rates = lines.learning_rate
    if len(rates) < _LINES or not rates[1] < rates[_LINES // 2] < rates[_LINES - 1]:
        return _EARLY
    ends = np.flatnonzero(rates[_LINES:] <= rates[:-_LINES])
    return max(_EARLY, int(lines.iteration[ends[0] if len(ends) else -1]))


def _cut(iterations: Ints, is_usable: Bools, breaks: list[int], size: int) -> Iterator[Ints]:
    places = np.flatnonzero(is_usable)
    if len(places) < FEWEST_IN_A_BLOCK:
        return
    steps = np.diff(iterations[places])
    gaps = np.flatnonzero(steps > _GAP * np.median(steps)) + 1
    for stretch in np.split(places, np.union1d(gaps, places.searchsorted(breaks))):
        if len(stretch) >= FEWEST_IN_A_BLOCK:
            yield from _even_blocks(stretch, size, len(places))


def _even_blocks(stretch: Ints, size: int, total: int) -> Iterator[Ints]:
    count = max(1, round(len(stretch) / size))
    step = max(1, total // (16 * size * _MOST_BLOCKS))  # Few of a million lines will be read.
    for number in range(0, count, step):
        yield stretch[number * len(stretch) // count : (number + 1) * len(stretch) // count]
