"""Where the log points within a range. Those batches are weighed first."""

import numpy as np

from batchlens.analysis.spikes import Spike, spikes_on_line
from batchlens.analysis.spikes.noise import band_of
from batchlens.common.arrays import Array, Ints, ints, joined
from batchlens.sources.logs.training_log import TrainingLog

_AFTER_THE_ONSET = 2  # Iterations of the rise that count as its onset too.
_LINES_BEFORE, _FEWEST_LINES = 320, 20
_LEAST_NOISE = 1e-3
_RAISED = 2.0  # Standard deviations.


def onset_of(spike: Spike) -> range:
    """Return the iterations whose batches have a part in the first raised losses."""
    last = min(spike.peak, spike.onset + _AFTER_THE_ONSET)
    return range(spike.before + 1, last + 1)


def pointed_at(log: TrainingLog | None, first: int, last: int) -> Ints:
    """Return the onsets of the range's spikes, or else the line whose loss or norm rose most."""
    onsets = [onset_of(spike) for spike in spikes_on_line(log)]
    inside = [np.arange(max(first, own.start), min(last + 1, own.stop)) for own in onsets]
    found = joined(inside)
    if len(found) or not log:
        return found
    return _highest_line(log, first, last)


def _highest_line(log: TrainingLog, first: int, last: int) -> Ints:
    lines = log.curve.until(last)
    lines = lines.select(slice(max(0, lines.iteration.searchsorted(first) - _LINES_BEFORE), None))
    lines = lines.select(np.isfinite(lines.loss))
    start = max(1, int(lines.iteration.searchsorted(first)))
    if len(lines.loss) < max(_FEWEST_LINES, start + 1):
        return ints()
    rises = _rises(lines.loss)
    if (np.isfinite(lines.gradient) & (lines.gradient > 0)).all():
        rises = np.maximum(rises, _rises(np.log(lines.gradient)))
    highest = start + int(rises[start:].argmax())
    if rises[highest] < _RAISED:
        return ints()
    before, iteration = lines.iteration[highest - 1 : highest + 1].tolist()
    if log.job_at(iteration).has_own_loss(iteration):
        return ints([iteration])
    return np.arange(max(first, before + 1), iteration + 1)


def _rises(values: Array) -> Array:
    """Return how far each value is above its level, in standard deviations."""
    band = band_of(values)
    return np.asarray((values - band.level) / np.maximum(band.noise, _LEAST_NOISE))
