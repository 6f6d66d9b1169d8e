"""Spikes in a loss curve, and where each began."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from batchlens.common.arrays import Array, Bools
from batchlens.sources.logs.training_log import Lines, TrainingLog

_RECENT = 5  # Lines whose median is the level that a spike rises from.
_NOISE_BLOCK = 64
_NOISE_MULTIPLE = 6
_LEAST_RISE, _SURE_RISE = 0.04, 0.25  # Shares of the level.
_LONGEST = 200
_FEW = 20  # With fewer lines than this, a spike is most of what the noise is measured on.
_GRADIENT_MULTIPLE = 2.5


@dataclass(frozen=True)
class Spike:
    onset: int
    peak: int
    before: int
    """The last iteration that has no part in the onset's loss, which a log gives as a mean."""
    level: float
    loss: float
    """At the peak. Infinite if it was NaN."""

    @property
    def rise(self) -> float:
        return self.loss - self.level


def find_spikes(log: TrainingLog) -> list[Spike]:
    """Return the log's spikes, including those that were rolled back."""
    spikes: dict[int, Spike] = {}
    earlier = Lines.joined([])
    for lines in log.passes:
        logged = ~np.isnan(lines.loss)
        lines = lines if logged.all() else lines.select(logged)
        if len(lines.iteration):
            stop = int(np.searchsorted(earlier.iteration, lines.iteration[0]))
            lead = earlier.select(slice(max(0, stop - _NOISE_BLOCK), stop))
            earlier = Lines.joined([lead, lines]) if stop else lines
            spikes |= {s.onset: s for s in _spikes_in(earlier) if s.peak >= lines.iteration[0]}
    return [
        replace(spike, before=onset - 1) if log.has_own_loss(onset) else spike
        for onset, spike in sorted(spikes.items())
    ]


def _spikes_in(lines: Lines) -> list[Spike]:
    loss, spikes, resume = lines.loss, [], 1
    level, margin = _levels_despite_nan(loss)
    for start in np.flatnonzero((loss > level + margin) | _has_crept(loss, level, margin)).tolist():
        if start < resume:
            continue
        foot, ahead = _foot(level, margin[start], start, resume), loss[start : start + _LONGEST]
        calm = ahead <= level[foot] + margin[start] / 2
        if calm[0]:
            continue
        end = start + (int(calm.argmax()) if calm.any() else len(ahead))
        peak = start + int(loss[start:end].argmax())
        onset = _onset(lines, foot, resume, level[foot] + margin[start] / 2)
        began, peaked, before = lines.iteration[[onset, peak, onset - 1]].tolist()
        spikes.append(Spike(began, peaked, before, float(level[foot]), float(loss[peak])))
        resume = end + 1
        if not calm.any() and np.isinf(ahead[-1]):  # However long it stays NaN, it is one spike.
            resume = end + int(np.append(np.isfinite(loss[end:]), True).argmax())
    return spikes


def _levels_despite_nan(loss: Array) -> tuple[Array, Array]:
    """Return what `_levels` does, leaving the lines whose loss is NaN out of the measure."""
    finite = np.isfinite(loss)
    if finite.all():
        return _levels(loss)
    if not finite.any():
        return loss, np.zeros_like(loss)
    level, margin = _levels(loss[finite])
    following = np.minimum(np.cumsum(finite) - finite, len(level) - 1)
    return level[following], margin[following]


def _has_crept(loss: Array, level: Array, margin: Array) -> Bools:
    """Return where the loss is far above an earlier level, although no one step was large."""
    lag, crept = _LONGEST // 2, np.zeros(len(loss), bool)
    bound = level[:-lag] + np.maximum(margin[lag:], _SURE_RISE * np.abs(level[:-lag]))
    crept[lag:] = (loss[lag:] > bound) & (level[lag:] > bound)
    return crept


def _foot(level: Array, margin: float, start: int, earliest: int) -> int:
    """Return where the loss left its level: long before `start`, if it crept up before it leapt."""
    first = max(earliest + _RECENT, start - _LONGEST)
    before = level[first : start + 1]
    if not len(before) or before[-1] <= before.min() + margin:
        return start
    last_low = int(np.flatnonzero(before <= before.min() + margin / 2)[-1])
    return first + last_low - _RECENT // 2  # A median lags so far behind.


def _levels(loss: Array) -> tuple[Array, Array]:
    """Return, for each line, the level before it and how far above that a spike must be."""
    padded = np.concatenate([np.full(_RECENT, loss[0]), loss[:-1]])
    level, noise = np.empty_like(loss), np.empty_like(loss)
    for start in range(0, len(loss), 2**16):
        recent = sliding_window_view(padded[start : start + 2**16 + _RECENT - 1], _RECENT)
        level[start : start + 2**16] = np.sort(recent, axis=1)[:, _RECENT // 2]
    steps = np.abs(np.diff(loss, prepend=loss[0]))
    whole = max(0, len(loss) // _NOISE_BLOCK - 1) * _NOISE_BLOCK
    blocks = np.sort(steps[:whole].reshape(-1, _NOISE_BLOCK), axis=1)
    noise[:whole] = np.repeat(blocks[:, _NOISE_BLOCK // 2], _NOISE_BLOCK)
    noise[whole:] = np.median(steps[whole:])
    noise *= _NOISE_MULTIPLE
    margin = np.maximum(noise, _LEAST_RISE * np.abs(level), out=noise)
    return level, np.minimum(margin, _SURE_RISE * np.abs(level)) if len(loss) < _FEW else margin


def _onset(lines: Lines, start: int, earliest: int, raised: float) -> int:
    """Return the line where a spike began. The gradient norm often rises before the loss."""
    norms = lines.gradient[max(0, start - 32) : start]
    norms = norms[np.isfinite(norms) & (norms > 0)]
    calm = np.quantile(norms, 0.5 if len(norms) >= 16 else 0.1) if len(norms) else np.inf
    onset = start
    while onset > max(earliest, start - 20):
        rising = raised < lines.loss[onset - 1] <= lines.loss[onset]
        if not (rising or lines.gradient[onset - 1] > _GRADIENT_MULTIPLE * calm):
            break
        onset -= 1
    return onset
