"""Spikes and failures that a range had in a job whose windows were not the ones examined."""

from dataclasses import dataclass

from batchlens.analysis.spikes import find_spikes, is_on_line
from batchlens.analysis.triage.scope import Scope
from batchlens.sources.logs.training_log import TrainingLog


@dataclass(frozen=True)
class LostTrouble:
    job: int
    iteration: int
    kind: str
    """`failure`, or what the spike is called."""


def lost_trouble(log: TrainingLog, scope: Scope) -> list[LostTrouble]:
    """A range that was read off a chart may mean a job that has since been rolled back."""
    if scope.stream != "train":
        return []
    found = []
    for spike in find_spikes(log):
        is_inside = scope.first <= spike.peak and spike.onset <= scope.last
        if is_inside and spike.rolled_back and not is_on_line(spike, log):
            found.append(LostTrouble(spike.job, spike.onset, spike.noun))
    for failure in log.failures:
        at = failure.iteration
        if not (at and failure.fatal and scope.first <= at <= scope.last):
            continue
        if failure.stream != "train":
            continue
        if log.is_rolled_back(failure.job, at) and log.job_at(at).number != failure.job:
            found.append(LostTrouble(failure.job, at, "failure"))
    return list(dict.fromkeys(found))  # Many ranks may report one failure.
