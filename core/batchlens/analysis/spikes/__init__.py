"""Spikes in a loss curve, and where each began."""

from dataclasses import replace

import numpy as np

from batchlens.analysis.spikes.search import spikes_in
from batchlens.analysis.spikes.spike import Spike
from batchlens.common.arrays import ints
from batchlens.sources.logs.lines import Lines
from batchlens.sources.logs.logged_job import LoggedJob
from batchlens.sources.logs.training_log import TrainingLog

__all__ = ["Spike", "find_spikes", "is_on_line", "spikes_on_line"]

_LINES_BEFORE = 320  # Enough to measure the noise on.


def find_spikes(log: TrainingLog) -> list[Spike]:
    """Return the spikes of every job, in the order that they happened."""
    surviving = log.along(None)
    length = len(surviving.curve.iteration)
    restarts = ints([leg.after for leg in surviving.line[1:]])
    spikes: dict[tuple[int, int], Spike] = {}
    for spike in spikes_in(_with_a_loss(surviving.curve), restarts, length):
        job = surviving.job_at(spike.onset)
        spikes[job.number, spike.onset] = _of_job(spike, job, rolled_back=False)
    for job in log.jobs:
        kept = max(log.kept_until(job.number), job.resumed_after)
        if kept >= (job.curve.last or 0):
            continue
        lines = _with_a_loss(_from_before(job, int(kept)))
        for spike in spikes_in(lines, ints([job.resumed_after]), length):
            if spike.peak > kept:
                spikes[job.number, spike.onset] = _of_job(spike, job, rolled_back=True)
    return [spikes[key] for key in sorted(spikes)]


def spikes_on_line(log: TrainingLog | None) -> list[Spike]:
    if not log:
        return []
    return [spike for spike in find_spikes(log) if is_on_line(spike, log)]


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
    parts, wanted = [later], _LINES_BEFORE
    ancestor: LoggedJob | None = job
    while ancestor and wanted:
        earlier = ancestor.curve.until(iteration).select(slice(-wanted, None))
        parts.append(earlier)
        wanted -= len(earlier.iteration)
        iteration, ancestor = ancestor.resumed_after, ancestor.parent
    return Lines.joined(parts[::-1])
