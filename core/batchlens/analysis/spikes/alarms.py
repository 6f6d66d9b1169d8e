"""The lines at which a curve is higher than its own noise explains.

One line is compared with the level before it. To catch a step or a slow rise, the means of 4 to 256
lines are compared with the means before them. Each comparison is judged by how much it usually
varies nearby, so a curve that wanders gets wider margins.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from batchlens.analysis.spikes.noise import RECENT, Band, medians_of_five, scatter, trailing_means
from batchlens.common.arrays import Array, Bools, Ints, ints

FEW = 20  # With fewer lines than this, a spike is most of what the noise is measured on.
_LEAST_SIGMAS = 4.0
_SLOW_SIGMAS = 1.25  # Times as many, because the noise of a mean is known less well.
_RESTART_SIGMAS = 3.5  # A run has few restarts, so chance has few tries.
_LEAST_RISE = 0.003  # As a share of the level. Rounding alone can make less.
_LEAST_RISE_OF_FEW, _SURE_RISE, _STEPS_OF_FEW = 0.04, 0.25, 6
_STRIDES = 1, 4, 16, 64  # Lines in a bin.
_BINS, _BINS_BEFORE = 4, 8
_SD_PER_BEND = math.sqrt((1 + _BINS / _BINS_BEFORE) / 6)
_RESTART_LINES = 12
_GRADIENT_RATIO = 1.8  # Clean batches of real runs stayed below 1.5 times the median.
_GRADIENT_LINES = 48
_ABOVE_THE_HIGH, _TAIL_WEIGHT = 1.4, 2.5
_GRADIENT_ROUNDING = 0.001  # The trainers print three decimals.


class Alarm(NamedTuple):
    line: int
    width: int
    """The lines, ending with that one, whose mean is high."""
    is_restart: bool = False
    """Whether the first of them is a job's first."""

    @property
    def first(self) -> int:
        return self.line - self.width + 1


def sigmas_for(lines: int, run_length: int) -> float:
    """Return how far out a line must be. A longer run has more tries at a chance extreme."""
    by_chance = math.sqrt(2 * math.log(max(lines, run_length, 1)))
    return max(_LEAST_SIGMAS, by_chance + 0.2) * (1 + 8 / lines)


def margins(loss: Array, band: Band, sigmas: float) -> Array:
    """Return how far above its level each line must be."""
    size = np.abs(band.level)
    if len(loss) >= FEW:
        size *= _LEAST_RISE
        return np.maximum(sigmas * band.noise, size, out=size)
    usual_step = np.median(np.abs(np.diff(loss, prepend=loss[0])))
    margin = np.clip(_STEPS_OF_FEW * usual_step, _LEAST_RISE_OF_FEW * size, _SURE_RISE * size)
    return np.asarray(margin)


def slow_alarms(band: Band, sigmas: float) -> Iterator[Alarm]:
    for stride in _STRIDES:
        count = len(band.smooth) // stride
        if count < FEW:
            return
        bins = band.smooth
        if stride > 1:
            bins = np.einsum("ij->i", bins[: count * stride].reshape(count, stride)) / stride
        before = trailing_means(bins, _BINS_BEFORE)[:-_BINS]
        means = trailing_means(bins, _BINS)
        rises = means[_BINS:] - before
        noise = band.noise[_BINS * stride :: stride][: len(rises)]
        least = noise * math.sqrt((1 / _BINS + 1 / _BINS_BEFORE) / stride)
        # Most of a curve is ruled out by the noise of single lines, before any more is measured.
        is_high = rises > sigmas * _SLOW_SIGMAS * 2 / 3 * least
        is_high[: _BINS_BEFORE // 2] = False
        places = np.flatnonzero(is_high)
        places = places[rises[places] > _LEAST_RISE * np.abs(before[places])]
        if not len(places):
            continue
        # A second difference has no trend in it, and shows how far such means wander.
        bends = means[2 * _BINS :] - 2 * means[_BINS:-_BINS] + means[: -2 * _BINS]
        wander = scatter(bends, block=128).spread.take(places, mode="clip") * _SD_PER_BEND
        bound = sigmas * _SLOW_SIGMAS * np.maximum(wander, least[places])
        # A falling curve hides part of a rise. That counts, but for a third of it at most.
        hidden = np.clip(-scatter(rises, block=32).centre[places], 0, bound / 3)
        for place in places[rises[places] + hidden > bound].tolist():
            yield Alarm((place + _BINS + 1) * stride - 1, _BINS * stride)


def restart_alarms(loss: Array, band: Band, firsts: Ints) -> Iterator[Alarm]:
    """`firsts` are the lines with which jobs begin."""
    for first in firsts.tolist():
        after = loss[first : first + _RESTART_LINES]
        if first < _RESTART_LINES or len(after) < _RESTART_LINES // 2:
            continue
        before = loss[first - _RESTART_LINES : first]
        noise = band.noise[first] * math.sqrt(1 / len(after) + 1 / len(before))
        bound = max(_RESTART_SIGMAS * noise, _LEAST_RISE * abs(band.level[first]))
        if _mean_without_extremes(after) - _mean_without_extremes(before) > bound:
            yield Alarm(first + len(after) - 1, len(after), is_restart=True)


def _mean_without_extremes(values: Array) -> float:
    return float(np.sort(values)[1:-1].mean())


def gradient_alarms(norms: Array) -> tuple[Ints, Bools]:
    """Return the lines whose gradient norm is NaN, or far above the median before it.

    With each comes whether it is clear by itself. Where norms are often high, that takes more.
    """
    nan_lines = np.flatnonzero(np.isinf(norms))
    is_stated = np.isfinite(norms) & (norms > 0)  # Some trainers print 0 for a norm they lack.
    stated = norms if is_stated.all() else norms[is_stated]
    places = ints()
    if len(stated) >= FEW:
        recent = medians_of_five(stated[:-1]) + _GRADIENT_ROUNDING
        places = np.flatnonzero(stated[RECENT:] > _GRADIENT_RATIO * recent) + RECENT
    before = (places[:, None] - np.arange(1, _GRADIENT_LINES + 1)) % places[:, None]
    ordered = np.sort(stated[before], axis=1)
    median = ordered[:, _GRADIENT_LINES // 2]
    high = ordered[:, _GRADIENT_LINES * 9 // 10]
    is_high = stated[places] > np.maximum(_GRADIENT_RATIO * median, _ABOVE_THE_HIGH * high)
    is_clear = stated[places] > _ABOVE_THE_HIGH * high * (high / median) ** _TAIL_WEIGHT
    if stated is not norms:
        places = np.flatnonzero(is_stated)[places]
    lines = np.concatenate([nan_lines, places[is_high]])
    is_clear = np.concatenate([np.ones(len(nan_lines), bool), is_clear[is_high]])
    order = np.argsort(lines)
    return lines[order], is_clear[order]
