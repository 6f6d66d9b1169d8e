"""How much a run read again after a restart changed its order.

A new seed shuffles the same text anew and carries on at the old count, so some of what follows has
been read already. We pick one token in each of some windows after the restart, and trace it through
the orders before.
"""

from dataclasses import dataclass

import numpy as np

from batchlens.analysis.find import Hit
from batchlens.analysis.find.sightings import traced
from batchlens.analysis.stats.mixture import positions_read
from batchlens.common.arrays import Ints, groups, ints, joined, starts_of
from batchlens.common.progress import report
from batchlens.order.dataset import PADDING
from batchlens.run.replacements import replaced_by
from batchlens.run.run import Run
from batchlens.run.segment import Segment
from batchlens.run.selection import by_segment
from batchlens.run.stream import Stream

_PLACES, _WINDOWS_AT_A_PLACE = 128, 64  # Each place takes a seek in the blend.


@dataclass(frozen=True)
class Reread:
    restart: int
    """The first iteration of the new order."""
    iteration_range: tuple[int, int]
    samples: int
    share: float
    """Of these iterations' tokens, those that the run had read before the restart."""
    tokens_traced: int


def rereads_in(run: Run, first: int, last: int) -> list[Reread]:
    """A blend of very many corpora is left out, since it would need all their orders."""
    found = []
    for segment, start, stop in by_segment(run, "train", first, last):
        stream = segment.stream()
        if not segment.change or stream.dataset.has_many_corpora:
            continue
        if replaced_by(segment.change):  # As after `clean --keep-order`.
            continue
        stretches = [positions for _, positions in positions_read(run, start, stop)]
        if not stretches:
            continue
        samples = stream.sampler.samples(_spread_over(stretches))
        share = _share_read_before(segment, stream, samples)
        count = sum(map(len, stretches))
        found.append(Reread(segment.first_iteration, (start, stop), count, share, len(samples)))
    return found


def _spread_over(stretches: list[range]) -> Ints:
    lengths = ints([len(stretch) for stretch in stretches])
    total = int(lengths.sum())
    places = np.arange(min(total, _PLACES * _WINDOWS_AT_A_PLACE))
    if total > len(places):
        starts = np.arange(_PLACES) * total // _PLACES
        places = joined([start + np.arange(_WINDOWS_AT_A_PLACE) for start in starts])
    begins = starts_of(lengths)
    owners = begins.searchsorted(places, "right") - 1
    return ints(ints([stretch.start for stretch in stretches])[owners] + places - begins[owners])


def _share_read_before(segment: Segment, stream: Stream, samples: Ints) -> float:
    spans = stream.dataset.spans(samples)
    lengths = ints(np.bincount(spans.window, spans.length, len(samples)))
    tokens = starts_of(lengths) + np.random.RandomState(0).randint(0, np.maximum(lengths, 1))
    begins = starts_of(spans.length)
    chosen = begins.searchsorted(tokens, "right") - 1
    picked = spans.select(chosen)
    offsets = picked.offset + tokens - begins[chosen]
    segments = segment.run.segments
    earlier = [each.stream() for each in segments[: segments.index(segment)]]
    before = 1, segment.first_iteration - 1
    read = 0
    for part, places in groups(np.where(picked.document == PADDING, PADDING, picked.part)):
        if part == PADDING:
            continue
        report("Finding what was read twice", part, len(stream.dataset.parts))
        corpus = stream.dataset.parts[part].corpus
        pairs = zip(picked.document[places].tolist(), offsets[places].tolist(), strict=True)
        hits = [Hit(corpus, document, offset, 1) for document, offset in pairs]
        for group in traced(hits, earlier, before, None):
            read += sum(1 for hit in group if hit.seen)
    return read / len(samples)
