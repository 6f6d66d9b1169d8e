"""Which windows to triage: where the log points, and a range that may cross a restart."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from batchlens.analysis.spikes import Spike, find_spikes, is_on_line
from batchlens.analysis.triage.onset import pointed_at
from batchlens.analysis.triage.pipeline import OnFirst, triage
from batchlens.analysis.triage.results import Triage
from batchlens.config.missing import known
from batchlens.run.run import Run
from batchlens.run.selection import Selection, select_iterations
from batchlens.run.stream import Reads
from batchlens.sources.logs.logged_job import Failure

LEAD_IN = 10
"""Iterations before a spike's onset that may have caused it."""
_LONGEST_RISE = 20  # Iterations after the onset. A later batch did not start a slow rise.


@dataclass(frozen=True)
class Scope:
    """Iterations first to last, both included."""

    first: int
    last: int
    dp_rank: int | None = None
    """The data-parallel rank whose windows are examined, or None for whole batches."""
    global_rank: int | None = None
    """The same, by the number that an error line prints."""
    stream: str = "train"
    spike: Spike | None = None
    failure: Failure | None = None
    """This or the spike is what led here, if the log chose the range."""

    def line_in(self, run: Run) -> Run:
        """Return the line that ran these iterations. A spike is judged on its own job's windows."""
        log = run.log
        if log and self.spike and not is_on_line(self.spike, log):
            return run.along(self.spike.job if self.spike.rolled_back else None)
        if log and self.failure and log.job_at(self.last).number != self.failure.job:
            return run.along(self.failure.job)
        return run


def earliest_cause(spike: Spike) -> int:
    """Return the first iteration that may have caused a spike."""
    # A logged loss is the mean since the line before, so the cause may lie that far back.
    return min(spike.onset - LEAD_IN, spike.before + 1)


def around(spike: Spike, run: Run) -> Scope:
    """Return the iterations to examine for a spike."""
    last = min(spike.peak, spike.onset + _LONGEST_RISE)
    scope = Scope(max(1, earliest_cause(spike)), last, spike=spike)
    run = scope.line_in(run)
    first = run.segment_at(scope.first).stream().schedule.first
    last = run.segment_at(scope.last).stream().schedule.last
    return replace(scope, first=max(first, scope.first), last=min(last, scope.last))


def default_scope(run: Run) -> Scope | None:
    """Return the windows of the failure that ended the log, or else of its largest spike.

    With `--job`, only that job's failure and spikes count.
    """
    if not run.log:
        return None
    chosen = run.last_job or run.inputs.chosen_job
    failure = run.log.jobs[chosen - 1].final_failure if chosen else run.log.final_failure
    if failure and failure.iteration:
        return _of_failure(run, failure, failure.iteration)
    spikes = [spike for spike in find_spikes(run.log) if chosen in (None, spike.job)]
    if spikes:
        # A job that replays a spike has it again, and then the one that stands is meant.
        return around(max(spikes, key=lambda spike: (spike.severity, not spike.rolled_back)), run)
    for job in reversed(run.log.jobs):
        if not chosen and job.final_failure and job.final_failure.iteration:
            return _of_failure(run, job.final_failure, job.final_failure.iteration)
    return None


def _of_failure(run: Run, failure: Failure, iteration: int) -> Scope:
    scope = Scope(iteration, iteration, stream=failure.stream, failure=failure)
    run = scope.line_in(run)
    stream = run.segment_at(iteration).stream(failure.stream)
    knows_ranks = known(run.history.job_at(iteration).plan.rank_layout)
    if failure.rank is not None and stream.layout_at(iteration) and knows_ranks:
        return replace(scope, dp_rank=stream.data_rank(failure.rank, iteration))
    return scope


def triage_range(run: Run, scope: Scope, on_first: OnFirst | None = None) -> Triage:
    """Triage some iterations, each in the order that the run was reading then."""
    done: list[Triage] = []

    def show_first(first: Triage) -> object:
        return on_first and on_first(_merged([*done, first]))

    run = scope.line_in(run)
    pieces = select_iterations(run, scope.stream, scope.first, scope.last)
    log = run.log if scope.stream == "train" else None
    onset = pointed_at(log, scope.first, scope.last).tolist()
    for piece in pieces:
        reads = _reads(piece, scope)
        done.append(triage(run, piece.stream, reads, show_first if on_first else None, onset))
    return _merged(done)


def _reads(piece: Selection, scope: Scope) -> Iterator[Reads]:
    if scope.global_rank is not None:
        return piece.of_rank(scope.global_rank, is_global=True).reads()
    return (piece if scope.dp_rank is None else piece.of_rank(scope.dp_rank)).reads()


def _merged(results: list[Triage]) -> Triage:
    if len(results) == 1:
        return results[0]
    suspects = [suspect for result in results for suspect in result.suspects]
    merged = replace(
        max(results, key=lambda result: result.examined),
        examined=sum(result.examined for result in results),
        suspects=sorted(suspects, key=lambda suspect: (not suspect.stands_out, -suspect.score)),
        iterations={i: count for result in results for i, count in result.iterations.items()},
        evidence=[found for result in results for found in result.evidence],
        control_windows=sum(result.control_windows for result in results),
        is_firm=results[-1].is_firm,
    )
    merged.skip = merged.skip_without()
    return merged
