"""Spikes in a loss curve, and where each began."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from batchlens.common.arrays import Array, Bools
from batchlens.sources.logs.lines import Lines
from batchlens.sources.logs.logged_job import LoggedJob
from batchlens.sources.logs.training_log import TrainingLog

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
    job: int = 1
    """The job that ran its onset."""
    rolled_back: bool = False

    @property
    def rise(self) -> float:
        return self.loss - self.level


def find_spikes(log: TrainingLog) -> list[Spike]:
    """Return the spikes of every job, in the order that they happened."""
    surviving = log.along(None)
    spikes: dict[tuple[int, int], Spike] = {}
    for spike in _spikes_in(_with_a_loss(surviving.curve)):
        job = surviving.job_at(spike.onset)
        spikes[job.number, spike.onset] = _of_job(spike, job, rolled_back=False)
    for job in log.jobs:
        kept = max(log.kept_until(job.number), job.resumed_after)
        if kept >= (job.curve.last or 0):
            continue
        for spike in _spikes_in(_with_a_loss(_from_before(job, int(kept)))):
            if spike.peak > kept:
                spikes[job.number, spike.onset] = _of_job(spike, job, rolled_back=True)
    return [spikes[key] for key in sorted(spikes)]


def is_on_line(spike: Spike, log: TrainingLog) -> bool:
    at = spike.peak if spike.rolled_back else spike.onset
    return log.job_at(at).number == spike.job


def _of_job(spike: Spike, job: LoggedJob, rolled_back: bool) -> Spike:
    before = spike.onset - 1 if job.has_own_loss(spike.onset) else spike.before
    return replace(spike, before=before, job=job.number, rolled_back=rolled_back)


def _with_a_loss(lines: Lines) -> Lines:
    logged = ~np.isnan(lines.loss)
    return lines if logged.all() else lines.select(logged)


def _from_before(job: LoggedJob, iteration: int) -> Lines:
    """Return a job's lines after an iteration, behind enough earlier ones to judge them by."""
    later = job.curve.select(job.curve.iteration > iteration)
    parts, wanted = [later], _LONGEST
    ancestor: LoggedJob | None = job
    while ancestor and wanted:
        earlier = ancestor.curve.until(iteration).select(slice(-wanted, None))
        parts.append(earlier)
        wanted -= len(earlier.iteration)
        iteration, ancestor = ancestor.resumed_after, ancestor.parent
    return Lines.joined(parts[::-1])


def _spikes_in(lines: Lines) -> list[Spike]:
    if not len(lines.iteration):
        return []
    loss, spikes, resume = lines.loss, [], 1
    level, margin = _levels_despite_nan(loss)
    for start in np.flatnonzero((loss > level + margin) | _has_crept(loss, level, margin)).tolist():
        if start < resume:
            continue
        foot = _foot(level, margin[start], start, resume)
        ahead = loss[start : start + _LONGEST]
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
    lag = _LONGEST // 2
    crept = np.zeros(len(loss), bool)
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
    level = np.empty_like(loss)
    noise = np.empty_like(loss)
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
