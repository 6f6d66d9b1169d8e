"""What may have moved the loss in a range: the data, or something else that happened there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from batchlens.analysis.spikes import Spike
from batchlens.analysis.triage.onset import onset_of
from batchlens.analysis.triage.other_jobs import OtherRead
from batchlens.analysis.triage.restarts import changes_in, mixture_change
from batchlens.analysis.triage.results import Triage
from batchlens.common.phrases import counted, listed
from batchlens.run.job import Job
from batchlens.run.run import Run

_AT_ONCE = 3  # Iterations within which a change shows in the loss, if it shows at once.
_LINGERS = 100  # Iterations after which a change can still begin a spike.
_RATE_JUMP, _RATE_STEPS = 1.3, 3  # Times the rate before, and times its step before.

# How likely each kind of evidence makes its cause. Only their order matters.
_DATA_AND_BACK, _MIXTURE, _CHANGED_RESTART, _DATA_AT_ONSET, _RATE = 9, 8, 7, 6, 5
_PLAIN_RESTART, _DATA_NEARBY, _EARLIER, _DATA_HARMLESS_ELSEWHERE = 4, 3, 2, 1


@dataclass(frozen=True)
class Cause:
    kind: Literal["unusual-data", "mixture", "restart", "learning-rate"]
    message: str
    likelihood: int


@dataclass(frozen=True)
class Circumstances:
    """A range of the train stream, and what is known about it."""

    run: Run
    first: int
    last: int
    spike: Spike | None
    other_reads: Sequence[OtherRead]

    def causes(self, result: Triage) -> list[Cause]:
        """Return them with the likeliest first."""
        found = [*self._data(result), *self._restarts(), *self._rate_jump()]
        return sorted(found, key=lambda cause: -cause.likelihood)

    def _data(self, result: Triage) -> Iterator[Cause]:
        if not result.evidence:
            return
        message, likelihood = odd_windows(result), _DATA_AT_ONSET
        spike = self.spike
        if spike and set(result.standing_out).isdisjoint(onset_of(spike)):
            message += f", but the {spike.noun} starts at {spike.onset:,}"
            likelihood = _DATA_NEARBY
        elif spike:
            message += f", just where the {spike.noun} starts"
            if spike.came_straight_back:
                likelihood = _DATA_AND_BACK
        if spike and self.other_reads and not any(read.spiked for read in self.other_reads):
            likelihood = _DATA_HARMLESS_ELSEWHERE
        yield Cause("unusual-data", message, likelihood)

    def _restarts(self) -> Iterator[Cause]:
        earliest = self.first - _LINGERS
        for before, job in reversed(list(pairwise(self.run.history.jobs))):
            if earliest <= job.resumed_after + 1 <= self.last:
                yield from self._restart(before, job)

    def _restart(self, before: Job, job: Job) -> Iterator[Cause]:
        start = job.resumed_after + 1
        is_inside = start >= self.first
        when = self._when(start)
        mixture = mixture_change(before, job)
        if mixture:
            message = f"Job {job.number} changed the mixture {when}: {mixture}"
            yield Cause("mixture", message, _MIXTURE if is_inside else _EARLIER)
        changes = changes_in(job.log) if job.log else []
        message = f"A restart began job {job.number} {when}"
        if changes and (is_inside or self.spike):
            likelihood = _CHANGED_RESTART if is_inside else _EARLIER
            yield Cause("restart", f"{message}, with {'; '.join(changes)}", likelihood)
        elif self._shows_at_once(start) and not mixture:
            doubt = "Check that all of the checkpoint was loaded, and that the code is the same"
            message += f". No argument that is known to move the loss changed. {doubt}"
            yield Cause("restart", message, _PLAIN_RESTART)

    def _shows_at_once(self, iteration: int) -> bool:
        spike = self.spike
        return bool(spike and spike.before - _AT_ONCE < iteration <= spike.onset + 1)

    def _rate_jump(self) -> Iterator[Cause]:
        log = self.run.log
        if not log:
            return
        start, stop = log.curve.iteration.searchsorted([self.first, self.last]).tolist()
        lines = log.curve.select(slice(max(0, start - 2), stop + 1))
        rates = lines.learning_rate.astype(np.float64)
        steps = np.diff(rates)
        # A warm-up rises by even steps, however large they are beside the rate.
        is_jump = (rates[2:] > _RATE_JUMP * rates[1:-1]) & (rates[1:-1] > 0)
        is_jump &= steps[1:] > _RATE_STEPS * np.abs(steps[:-1])
        if not is_jump.any():
            return
        line = 2 + int(is_jump.argmax())
        iteration = int(lines.iteration[line])
        figures = f"from {rates[line - 1]:.3g} to {rates[line]:.3g}"
        is_late = self.spike and iteration > self.spike.peak
        message = f"The learning rate jumped {figures} {self._when(iteration)}"
        yield Cause("learning-rate", message, _EARLIER if is_late else _RATE)

    def _when(self, iteration: int) -> str:
        when, spike = f"at iteration {iteration:,}", self.spike
        if not spike or iteration > spike.onset:
            return when
        if iteration == spike.onset:
            return f"{when}, where the {spike.noun} starts"
        return f"{when}, {counted(spike.onset - iteration, 'iteration')} before the {spike.noun}"


def odd_windows(result: Triage) -> str:
    odd = counted(len(result.odd), "odd window")
    codes = listed(dict.fromkeys(found.code for found in result.evidence))
    iterations = result.standing_out
    if not iterations:
        return f"The range holds {odd} ({codes})"
    if len(iterations) == 1:
        return f"Iteration {iterations[0]:,} holds {odd} ({codes})"
    return f"Iterations {listed(iterations)} hold {odd} ({codes})"


def causes_in_data(result: Triage) -> list[Cause]:
    """Return the causes for windows that the log says nothing about."""
    if not result.evidence:
        return []
    return [Cause("unusual-data", odd_windows(result), _DATA_AT_ONSET)]
