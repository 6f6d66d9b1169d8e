"""Whether the run had read a suspect's document before, and what the loss did then."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from batchlens.analysis.triage.results import Suspect
from batchlens.common.arrays import Ints, ints, matches, overlap, pieces, starts_of
from batchlens.run.run import Run
from batchlens.run.stream import Stream
from batchlens.sources.logs.lines import Lines
from batchlens.sources.logs.training_log import TrainingLog

_RECENT = 5  # Lines whose median is the level before an iteration.
_SAMPLES_AT_ONCE = 2048


@dataclass(frozen=True)
class LoggedStep:
    """The log's line for an iteration, or the first after it. A figure is NaN if it has none."""

    iteration: int
    loss: float
    gradient_norm: float
    loss_before: float
    gradient_norm_before: float


@dataclass(frozen=True)
class EarlierRead:
    iteration: int
    same_text: bool
    """False if only another part of the document was read."""


def logged_step(curve: Lines, iteration: int) -> LoggedStep | None:
    place = int(curve.iteration.searchsorted(iteration))
    if place == len(curve.iteration) or iteration < curve.iteration[0]:
        return None
    recent = curve.select(slice(max(0, place - _RECENT), place))
    finite = (column[np.isfinite(column)] for column in (recent.loss, recent.gradient))
    loss, norm = (float(np.median(values)) if len(values) else np.nan for values in finite)
    now = float(curve.loss[place]), float(curve.gradient[place])
    return LoggedStep(int(curve.iteration[place]), *now, loss, norm)


def step_holding(log: TrainingLog, iteration: int) -> LoggedStep | None:
    """Return the line in whose loss this iteration's batch has a part, if there is one."""
    logged = logged_step(log.curve, iteration)
    if not logged or logged.iteration == iteration:
        return logged
    if log.job_at(logged.iteration).has_own_loss(logged.iteration):
        return None
    return logged


def earlier_reads(run: Run, suspects: Sequence[Suspect]) -> list[list[EarlierRead]]:
    """Return, for each suspect of the train stream, the earlier reads of its document."""
    texts = [_text_of(run, suspect) for suspect in suspects]
    found: list[dict[int, bool]] = [{} for _ in suspects]
    last = max((suspect.iteration or 0 for suspect in suspects), default=0)
    for segment in run.segments:
        if segment.first_iteration > last:
            break
        for n, iteration, text in _reads(segment.stream(), suspects, last):
            if iteration < (suspects[n].iteration or 0):
                shared = len(overlap(text, texts[n]))
                found[n][iteration] = found[n].get(iteration) or 4 * shared > len(texts[n])
    return [[EarlierRead(*read) for read in sorted(reads.items())] for reads in found]


def _text_of(run: Run, suspect: Suspect) -> range:
    """Return the part of its document that the suspect's first reason points at."""
    stream = run.segment_at(suspect.iteration or 1).stream()
    spans = stream.read(ints([suspect.sample]))[0].documents
    starts = starts_of(ints([span.length for span in spans])).tolist()
    texts = []
    for span, start in zip(spans, starts, strict=True):
        if span.document == suspect.document:
            odd = overlap(range(start, start + span.length), suspect.reasons[0].span)
            texts.append(range(odd.start - start + span.offset, odd.stop - start + span.offset))
    return max(texts, key=len, default=range(0))


def _reads(
    stream: Stream, suspects: Sequence[Suspect], last: int
) -> Iterator[tuple[int, int, range]]:
    """Yield a suspect's number, an iteration before `last`, and what it read of the document."""
    dataset = stream.dataset
    prefixes = np.array([str(part.corpus.prefix) for part in dataset.parts])
    wanted = np.array([prefixes == str(suspect.corpus.prefix) for suspect in suspects])
    documents = ints([suspect.document for suspect in suspects])
    parts = np.flatnonzero(wanted.any(axis=0)).tolist()
    if not parts:
        return
    by_part: dict[int, Ints] = {part: np.unique(documents[wanted[:, part]]) for part in parts}
    reach = stream.schedule.until(last).reach
    samples = dataset.samples_holding(by_part, dataset.length if stream.sampler.repeats else reach)
    places, iterations = stream.readers(samples)
    samples, iterations = samples[places[iterations < last]], iterations[iterations < last]
    for some in pieces(range(len(samples)), _SAMPLES_AT_ONCE):
        spans = dataset.spans(samples[some.start : some.stop])
        for span, n in zip(*matches(spans.document, documents), strict=True):
            if wanted[n, spans.part[span]]:
                text = range(spans.offset[span], spans.offset[span] + spans.length[span])
                yield int(n), int(iterations[some.start + spans.window[span]]), text
