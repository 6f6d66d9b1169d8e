"""Whether another job read the same batch, as after a rollback, and what its loss did then."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from batchlens.analysis.spikes import find_spikes
from batchlens.analysis.triage.prior_reads import LoggedStep, step_holding
from batchlens.errors import BatchlensError
from batchlens.run.agreement import changes_to_order, same_order
from batchlens.run.run import Run

_NEARBY = 1000  # Iterations by which skips may have moved a batch.
_MOST_TRIED, _MOST_SHOWN = 16, 3
_SAME = 0.9  # The share of a batch's windows that makes another batch the same.


@dataclass(frozen=True)
class OtherRead:
    job: int
    iteration: int
    logged: LoggedStep
    spiked: bool


def other_reads(run: Run, iteration: int) -> list[OtherRead]:
    return list(islice(_other_reads(run, iteration), _MOST_SHOWN))


def _other_reads(run: Run, iteration: int) -> Iterator[OtherRead]:
    log = run.log
    if not log:
        return
    own = log.job_at(iteration)
    nearby = [
        job
        for job in log.jobs
        if job is not own and job.resumed_after - _NEARBY < iteration <= job.reached + _NEARBY
    ]
    nearby.sort(key=lambda job: not job.resumed_after < iteration <= job.reached)
    for job in nearby[:_MOST_TRIED]:
        try:
            line = run.along(job.number)
            theirs = _same_batch(run, iteration, line, job.resumed_after + 1)
        except BatchlensError:  # That job's settings may be ones that cannot be followed.
            continue
        if not (theirs and line.log and job.resumed_after < theirs <= job.reached):
            continue
        logged = step_holding(line.log, theirs)
        if not logged or np.isnan(logged.loss):
            continue
        spikes = (spike for spike in find_spikes(log) if spike.job == job.number)
        spiked = any(spike.before < theirs <= spike.peak for spike in spikes)
        yield OtherRead(job.number, theirs, logged, spiked)


def _same_batch(run: Run, iteration: int, other: Run, first: int) -> int | None:
    """Return the iteration, from `first` on, at which another line read this batch."""
    ours, theirs = run.segment_at(iteration), other.segment_at(first)
    has_changed = changes_to_order(ours.plan, theirs.plan, "train")  # This opens nothing.
    if has_changed and not same_order(ours.stream(), theirs.stream()):
        return None
    samples = ours.stream().samples_of(iteration)
    readers = theirs.stream().readers(samples)[1]
    iterations, counts = np.unique(readers[readers >= first], return_counts=True)
    if not len(counts) or counts.max() < _SAME * len(samples):
        return None
    return int(iterations[counts.argmax()])
