"""From places in a corpus to every time the run read them."""

from collections.abc import Iterator, Sequence
from operator import attrgetter

import numpy as np

from batchlens.analysis.find.hits import SIGHTING_ROW, Hit, Sightings
from batchlens.common.arrays import Array, Bools, Ints, expand, ints, owners_of, starts_of
from batchlens.config.missing import known
from batchlens.config.settings import STREAMS
from batchlens.order.dataset import Spans
from batchlens.run.stream import NEVER, Stream

_SAMPLES_AT_ONCE = 2048
_SIGHTINGS_AT_ONCE = 500_000
_LONGEST_DOCUMENT = 2**31
_PLACE = "document", "offset", "length"


def traced(
    hits: list[Hit],
    streams: Sequence[Stream],
    iterations: tuple[int, int] | None,
    logged_until: int | None,
) -> Iterator[list[Hit]]:
    """Yield hits of one corpus with their sightings, in groups that fit in memory."""
    corpus, readers = hits[0].corpus, []
    for stream in streams:
        own = [part.corpus.identity == corpus.identity for part in stream.dataset.parts]
        if any(own) and (stream.known_schedule or not iterations) and not _never_read(stream):
            readers.append((stream, np.flatnonzero(own).tolist()))
    if not readers:
        yield hits
        return
    longest = max(hit.length for hit in hits)
    each = sum(_likely_sightings(stream, parts, longest) for stream, parts in readers)
    size = max(1, int(_SIGHTINGS_AT_ONCE / max(1, each)))
    for start in range(0, len(hits), size):
        group = hits[start : start + size]
        stored = ints([list(map(attrgetter(name), group)) for name in _PLACE])
        rows = np.concatenate([_sightings(*reader, stored, iterations) for reader in readers])
        evaluation = rows["stream"] != STREAMS.index("train")
        when = np.maximum(rows["iteration"], 0)
        rows = rows[np.lexsort((rows["sample"], when, evaluation, rows["hit"]))]
        bounds = np.searchsorted(rows["hit"], np.arange(len(group) + 1)).tolist()
        found = []
        for hit, first, stop in zip(group, bounds, bounds[1:], strict=False):
            seen = Sightings(rows, first, stop, logged_until)
            found.append(Hit(corpus, hit.document, hit.offset, hit.length, hit.query, seen))
        yield found


def _likely_sightings(stream: Stream, parts: list[int], length: int) -> float:
    """Estimate how often a stream shows a match of this length."""
    dataset = stream.dataset
    drawn = stream.reach if stream.known_schedule else _ids_read(stream)
    epochs = sum(1 + dataset.parts[n].epochs_read(dataset.shares[n] * drawn) for n in parts)
    return epochs * (1 + length / stream.window_length if stream.window_length else 1)


def _sightings(
    stream: Stream, parts: list[int], stored: Ints, within: tuple[int, int] | None
) -> Array:
    """Return a row for each time that the stream read one of the stored places."""
    dataset = stream.dataset
    found = [np.empty(0, SIGHTING_ROW)]
    holding = dataset.samples_holding(dict.fromkeys(parts, np.unique(stored[0])), _ids_read(stream))
    read, iterations, draws = _reads(stream, holding, within)
    samples, first_reads, counts = np.unique(read, return_index=True, return_counts=True)
    for start in range(0, len(samples), _SAMPLES_AT_ONCE):
        spans = dataset.spans(samples[start : start + _SAMPLES_AT_ONCE])
        hit, window, position, whole = _within(spans, parts, stored)
        # A document may come twice in one window.
        pairs = hit * _SAMPLES_AT_ONCE + window
        _, once, pair = np.unique(pairs, return_index=True, return_inverse=True)
        wholes = ints(np.bincount(pair, whole, len(once)))
        place = start + window[once]
        reads = expand(first_reads[place], counts[place])
        each = np.repeat(once, counts[place])
        rows = np.empty(len(reads), SIGHTING_ROW)
        rows["stream"] = STREAMS.index(stream.name)
        rows["sample"], rows["iteration"] = read[reads], iterations[reads]
        rows["hit"], rows["position"], rows["whole"] = hit[each], position[each], whole[each]
        rows["times"] = np.repeat(wholes, counts[place]) * draws[reads]
        found.append(rows)
    return np.concatenate(found)


def _within(spans: Spans, parts: list[int], stored: Ints) -> tuple[Ints, Ints, Ints, Bools]:
    """Return each hit with each window that it touches, its start there, and if it is whole."""
    _, offset, length = stored
    begins = starts_of(spans.length)
    begins -= begins[np.searchsorted(spans.window, spans.window)]
    span, hit = _nearby(spans, parts, stored)
    before = offset[hit] - spans.offset[span]
    after = (spans.offset + spans.length)[span] - (offset + length)[hit]
    touching = (before > -length[hit]) & (after > -length[hit])
    span, hit, before, after = (column[touching] for column in (span, hit, before, after))
    return hit, spans.window[span], begins[span] + before, (before >= 0) & (after >= 0)


def _nearby(spans: Spans, parts: list[int], stored: Ints) -> tuple[Ints, Ints]:
    """Return pairs of a span and a hit that starts in it, or near enough before to reach it."""
    document, offset, length = stored
    keys = document * _LONGEST_DOCUMENT + offset
    order = np.argsort(keys, kind="stable")
    origin = spans.document * _LONGEST_DOCUMENT
    low = np.maximum(spans.offset - length.max(), 0)
    high = spans.offset + spans.length
    first, stop = np.searchsorted(keys[order], [origin + low, origin + high])
    counts = (stop - first) * np.isin(spans.part, parts)
    return owners_of(counts), order[expand(first, counts)]


def _never_read(stream: Stream) -> bool:
    schedule = known(stream.schedule_or_missing)
    return bool(schedule and not schedule.ranges)


def _ids_read(stream: Stream) -> int:
    """Return a bound on the sample ids that the run reads."""
    length = stream.dataset.length
    if stream.known_schedule:
        if stream.sampler.repeats:
            return length
        return min(length, stream.reach)
    return min(length, known(stream.plan.num_samples) or length)


def _reads(
    stream: Stream, samples: Ints, within: tuple[int, int] | None
) -> tuple[Ints, Ints, Ints]:
    """Return the distinct pairs of a sample and an iteration, and how often that drew it."""
    samples = np.unique(samples)
    if not stream.known_schedule:
        return samples, np.full_like(samples, NEVER), np.ones_like(samples)
    places, iterations = stream.readers(samples)
    wanted = (iterations >= within[0]) & (iterations <= within[1]) if within else slice(None)
    samples, iterations = samples[places[wanted]], iterations[wanted]
    order = np.lexsort((iterations, samples))
    samples, iterations = samples[order], iterations[order]
    distinct = (np.diff(samples, prepend=-1) != 0) | (np.diff(iterations, prepend=-1) != 0)
    draws = np.diff(np.flatnonzero(distinct), append=len(samples))
    return samples[distinct], iterations[distinct], draws
