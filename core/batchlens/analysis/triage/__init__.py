"""Ranking a range's windows by how unusual they are for their own corpus."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from batchlens.analysis.spikes import Spike
from batchlens.analysis.triage.baseline import Baseline, Reason
from batchlens.analysis.triage.cross_window import CrossWindowSignals
from batchlens.common.arrays import Ints, groups, joined
from batchlens.common.progress import report
from batchlens.config.missing import need
from batchlens.corpus.reader import Corpus
from batchlens.errors import DataError, SettingError
from batchlens.run.run import Run
from batchlens.run.stream import NEVER, Reads, Stream
from batchlens.schedule.batch_sizes import Resume

__all__ = ["LEAD_IN", "Reason", "Suspect", "Triage", "around", "triage"]

LEAD_IN = 10
"""Iterations before a spike's onset that may have caused it."""
MOST_WINDOWS = 2**21
_TOKENS_AT_ONCE = 2**19
_BACKGROUND_AT_MOST = 0.01
_MILD = 2.5  # The tables and lists of clean web text score up to about 2.


@dataclass(frozen=True)
class Suspect:
    sample: int
    iteration: int | None
    corpus: Corpus
    document: int
    """The one that its strongest reason points into."""
    reasons: list[Reason]

    @property
    def score(self) -> float:
        return self.reasons[0].score + sum(reason.score - 1 for reason in self.reasons[1:]) / 4


@dataclass
class Triage:
    examined: int
    suspects: list[Suspect]
    """Worst first."""
    iterations: dict[int, int] = field(default_factory=dict)
    """Every iteration examined, with its number of suspects."""
    background: float = 0.0
    """The share of suspects among windows sampled from the whole of these corpora."""
    standing_out: list[int] = field(default_factory=list)
    skip_flag: str | None = None
    skip_remark: str | None = None

    @property
    def is_ordinary(self) -> bool:
        """Whether any range of this size would be likely to give such suspects."""
        if self.iterations and not self.standing_out:
            return True
        mild = all(suspect.score < _MILD for suspect in self.suspects)
        return mild and not _too_many(len(self.suspects), self.examined, self.background)

    def by_document(self) -> list[list[Suspect]]:
        grouped = defaultdict(list)
        for suspect in self.suspects:
            grouped[suspect.corpus.identity, suspect.document].append(suspect)
        return sorted(grouped.values(), key=len, reverse=True)


def around(spike: Spike, stream: Stream) -> tuple[int, int]:
    """A logged loss is the mean since the line before, so the range reaches back that far too."""
    first = min(spike.onset - LEAD_IN, spike.before + 1)
    return max(stream.schedule.first, first), min(stream.schedule.last, spike.peak)


def triage(run: Run, stream: Stream, reads: Iterable[Reads]) -> Triage:
    samples, iterations = _collected(reads)
    if not len(samples):
        return Triage(0, [])
    width = stream.window_length or len(stream.read(samples[:1]).tokens)
    stored = stream.dataset.parts[0].corpus
    if not stream.window_length and stored.stored_tokens != len(stored) * width:
        raise SettingError(
            f"Triage compares windows of one length, and the documents of {stored.name} differ: "
            "name a run by its log, its script or its flags"
        )
    if width < 3:
        raise SettingError("Windows of fewer than 3 tokens are too short to judge")
    cross_window = CrossWindowSignals(stream.dataset, len(samples), width)
    reasons: dict[int, list[Reason]] = defaultdict(list)
    background, worst_usual, done = 0.0, 0.0, 0

    # One corpus at a time, so that only one model is in memory.
    for part, numbers in groups(stream.dataset.choose(samples)[0]):
        baseline = None
        for start in range(0, len(numbers), step := max(1, _TOKENS_AT_ONCE // width)):
            report("Examining the windows", done, len(samples))
            some = numbers[start : start + step]
            windows = stream.read(samples[some])
            if (np.diff(windows.bounds) != width).any():
                raise DataError(
                    "Triage compares windows of one length, and these differ: name a run, not "
                    "plain documents"
                )
            baseline = baseline or Baseline(run, stream.dataset.parts[part], width)
            features = baseline.features(baseline.rows(windows, width))
            cross_window.add(some, windows, features)
            reasons |= {int(some[row]): found for row, found in baseline.judge(features).items()}
            done += len(some)
        assert baseline
        background += float((baseline.scores > 1).mean()) * len(numbers) / len(samples)
        worst_usual = max(worst_usual, float(baseline.scores.max()))
    for number, reason in cross_window.remarks(samples, iterations):
        reasons[number].append(reason)

    suspects = _suspects(stream, samples, iterations, reasons)
    result = Triage(len(samples), suspects, background=background)
    _weigh_iterations(result, iterations, worst_usual)
    if result.standing_out and stream.name == "train":
        _advise(run, result)
    return result


def _collected(reads: Iterable[Reads]) -> tuple[Ints, Ints]:
    kept, count = [], 0
    for some in reads:
        kept.append(some)
        if (count := count + len(some.samples)) > MOST_WINDOWS:
            raise SettingError(
                f"Triage takes at most {MOST_WINDOWS:,} windows at a time: narrow the range"
            )
    return joined([some.samples for some in kept]), joined([some.iterations for some in kept])


def _suspects(
    stream: Stream, samples: Ints, iterations: Ints, reasons: dict[int, list[Reason]]
) -> list[Suspect]:
    suspects, numbers = [], sorted(reasons)
    for start in range(0, len(numbers), 1024):
        some = numbers[start : start + 1024]
        spans = stream.dataset.spans(samples[some])
        for place, own in groups(spans.window):
            number = some[place]
            ranked = sorted(reasons[number], key=lambda reason: -reason.score)
            middle = (ranked[0].span.start + ranked[0].span.stop) // 2
            ends = np.cumsum(spans.length[own])
            holder = own.take(ends.searchsorted(middle, "right"), mode="clip")
            iteration = None if iterations[number] == NEVER else int(iterations[number])
            corpus = stream.dataset.parts[spans.part[holder]].corpus
            document = int(spans.document[holder])
            suspects.append(Suspect(int(samples[number]), iteration, corpus, document, ranked))
    return sorted(suspects, key=lambda suspect: -suspect.score)


def _weigh_iterations(result: Triage, iterations: Ints, worst_usual: float) -> None:
    """Every large batch holds some odd windows. One stands out by having more, or worse ones."""
    counts = Counter(suspect.iteration for suspect in result.suspects)
    extreme = {s.iteration for s in result.suspects if s.reasons[0].score >= min(2, worst_usual)}
    for iteration, batch in groups(iterations):
        if iteration != NEVER:
            result.iterations[iteration] = count = counts[iteration]
            if _too_many(count, len(batch), result.background) or iteration in extreme:
                result.standing_out.append(iteration)


def _too_many(suspects: int, windows: int, background: float) -> bool:
    expected = windows * min(background, _BACKGROUND_AT_MOST)
    return suspects > (0 if expected < 1 else expected + 3 * math.sqrt(expected))


def _advise(run: Run, result: Triage) -> None:
    if not run.plan.trainer:
        result.skip_remark = "Give --trainer to get the flag that skips them."
        return
    # The trainer's flag counts the iterations of the plain run, whatever --skip has left out.
    schedule = run.stream().schedule
    batches = [schedule.between(i, i)[0].original for i in result.standing_out]
    advice = need(run.plan.skipping).flag_for(batches, run.job.without_skips(Resume()))
    none = None, f"{run.plan} has no flag that skips iterations."
    result.skip_flag, result.skip_remark = advice or none
