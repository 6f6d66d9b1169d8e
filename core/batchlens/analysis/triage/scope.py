"""Which windows to triage: where the log points, and a range that may cross a restart."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from batchlens.analysis.spikes import Spike, find_spikes
from batchlens.analysis.triage.examining import OnFirst, triage
from batchlens.analysis.triage.results import Triage
from batchlens.config.missing import known
from batchlens.run.run import Run
from batchlens.run.selection import Selection
from batchlens.run.stream import Reads, Stream
from batchlens.sources.logs.training_log import Failure

LEAD_IN = 10
"""Iterations before a spike's onset that may have caused it."""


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


def earliest_cause(spike: Spike) -> int:
    """Return the first iteration that may have caused a spike."""
    # A logged loss is the mean since the line before, so the cause may lie that far back.
    return min(spike.onset - LEAD_IN, spike.before + 1)


def around(spike: Spike, stream: Stream) -> tuple[int, int]:
    """Return the first and the last iteration to examine for a spike."""
    return max(stream.schedule.first, earliest_cause(spike)), min(stream.schedule.last, spike.peak)


def default_scope(run: Run) -> Scope | None:
    """Return the windows of the failure that ended the log, or else of its largest spike."""
    if not (log := run.inputs.log):
        return None
    if (failure := log.final_failure) and (iteration := failure.iteration):
        stream, dp_rank = run.at(iteration).stream(), None
        plan = run.history.jobs[run.history.number_at(iteration)].plan
        if failure.rank is not None and stream.layout_at(iteration) and known(plan.rank_layout):
            dp_rank = stream.data_rank(failure.rank, iteration)
        return Scope(iteration, iteration, dp_rank, failure=failure)
    if not (spikes := find_spikes(log)):
        return None
    spike = max(spikes, key=lambda spike: spike.rise)
    first = around(spike, run.at(max(1, spike.onset - LEAD_IN)).stream())[0]
    return Scope(first, around(spike, run.at(spike.peak).stream())[1], spike=spike)


def triage_range(run: Run, scope: Scope, on_first: OnFirst | None = None) -> Triage:
    """Triage some iterations, each in the order that the run was reading then."""
    done: list[Triage] = []

    def show_first(first: Triage) -> object:
        return on_first and on_first(_merged([*done, first]))

    for piece in Selection.of_iterations(run, scope.stream, scope.first, scope.last).pieces:
        reads = _reads(piece, scope)
        done.append(triage(piece.run, piece.stream, reads, show_first if on_first else None))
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
