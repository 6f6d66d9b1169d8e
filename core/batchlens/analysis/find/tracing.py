"""From places in a corpus to every time the run read them."""

from collections.abc import Iterator

import numpy as np

from batchlens.analysis.find.scanning import Hit, Sighting
from batchlens.common.arrays import Ints, ints, matches, starts_of
from batchlens.config.missing import known
from batchlens.order.dataset import Spans
from batchlens.run.stream import Stream

_SAMPLES_AT_ONCE = 2048


def trace(stream: Stream, hits: list[Hit], iterations: tuple[int, int] | None) -> None:
    """Add this stream's sightings to hits, which are all in one corpus."""
    dataset, corpus = stream.dataset, hits[0].corpus.identity
    parts = [n for n, part in enumerate(dataset.parts) if part.corpus.identity == corpus]
    if not parts or (iterations and not stream.known_schedule) or _never_read(stream):
        return
    stored = ints([(hit.document, hit.offset, hit.length) for hit in hits]).T
    samples = dataset.samples_holding(dict.fromkeys(parts, np.unique(stored[0])), _ids_read(stream))

    read_at: dict[int, list[int | None]] = {}
    for sample, iteration in _reads(stream, samples, iterations):
        read_at.setdefault(sample, []).append(iteration)
    samples = ints(sorted(read_at))
    for start in range(0, len(samples), _SAMPLES_AT_ONCE):
        some, seen = samples[start : start + _SAMPLES_AT_ONCE], set()
        for hit, window, position, whole in _within(dataset.spans(some), parts, stored):
            if (hit, window) not in seen:  # A document may come twice in one window.
                seen.add((hit, window))
                sample = int(some[window])
                for iteration in read_at[sample]:
                    hits[hit].seen.append(Sighting(stream.name, sample, iteration, position, whole))


def _within(spans: Spans, parts: list[int], stored: Ints) -> Iterator[tuple[int, int, int, bool]]:
    """Each hit in each window that it touches: where it starts there, and whether it is whole."""
    document, offset, length = stored
    begins = starts_of(spans.length)
    begins -= begins[np.searchsorted(spans.window, spans.window)]
    span, hit = matches(np.where(np.isin(spans.part, parts), spans.document, -1), document)
    before = offset[hit] - spans.offset[span]
    after = (spans.offset + spans.length)[span] - (offset + length)[hit]
    touching = (before > -length[hit]) & (after > -length[hit])
    columns = hit, spans.window[span], begins[span] + before, (before >= 0) & (after >= 0)
    return zip(*(column[touching].tolist() for column in columns), strict=True)


def _never_read(stream: Stream) -> bool:
    schedule = known(stream.schedule_or_missing)
    return bool(schedule and not schedule.ranges)


def _ids_read(stream: Stream) -> int:
    """A bound on the sample ids that the run reads."""
    length = stream.dataset.length
    if stream.known_schedule:
        return length if stream.sampler.repeats else min(length, stream.reach)
    return min(length, known(stream.plan.num_samples) or length)


def _reads(
    stream: Stream, samples: Ints, within: tuple[int, int] | None
) -> Iterator[tuple[int, int | None]]:
    if not stream.known_schedule:
        return ((sample, None) for sample in samples.tolist())
    places, iterations = stream.readers(samples)
    wanted = (iterations >= within[0]) & (iterations <= within[1]) if within else slice(None)
    pairs = zip(samples[places][wanted].tolist(), iterations[wanted].tolist(), strict=True)
    return iter(dict.fromkeys(pairs))
