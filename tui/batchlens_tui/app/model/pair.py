"""Two runs together: the other's loss on our axis, and what sets the two apart."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from batchlens.analysis.differences import Differences
from batchlens.analysis.shared_windows import count_shared
from batchlens.common.arrays import Ints, ints, joined
from batchlens.run.stream import Stream
from batchlens_tui.app.model.chart import Series
from batchlens_tui.app.model.timeline import Extent, Timeline
from batchlens_tui.app.model.view import Place
from batchlens_tui.app.model.workspace import Workspace


@dataclass(frozen=True)
class Pairing:
    names: tuple[str, str]
    """Of the run in view, and of the other."""
    differences: Differences


@dataclass(frozen=True)
class SharedBatch:
    batch: Place
    windows: int | None
    """Those that the other run read too. None if it read no batch then."""
    their_size: int = 0


@lru_cache(maxsize=4)
def losses_beside(ours: Timeline, theirs: Timeline, by_tokens: bool) -> tuple[Series, Series]:
    """Return their loss at our iterations, and how far ours lies above it."""
    loss = theirs.loss
    if by_tokens and ours.tokens and theirs.tokens:
        moved = ints(np.ceil(theirs.tokens.translate(loss.iterations, ours.tokens) - 1e-6))
        iterations, owners, counts = np.unique(moved, return_inverse=True, return_counts=True)
        broken = ints(np.ceil(theirs.tokens.translate(loss.broken, ours.tokens) - 1e-6))
        loss = Series(iterations, np.bincount(owners, loss.values) / counts, broken)
    if not len(loss.iterations):
        return loss, Series.empty()
    at_our_lines = np.interp(ours.loss.iterations, loss.iterations, loss.values, np.nan, np.nan)
    return loss, Series.of(ours.loss.iterations, ours.loss.values - at_our_lines)


def same_place(ours: Timeline, theirs: Timeline, iteration: int, by_tokens: bool) -> Extent:
    """Return the iterations of theirs that go with one of ours."""
    if not (by_tokens and ours.tokens and theirs.tokens):
        return iteration, iteration
    first = theirs.tokens.iteration_reaching(ours.tokens.tokens_after(iteration - 1) + 1)
    last = theirs.tokens.iteration_reaching(ours.tokens.tokens_after(iteration))
    return max(1, min(first, last)), max(1, last)


def goes_by_tokens(ours: Timeline, theirs: Timeline) -> bool:
    """Return whether one iteration stands for different numbers of tokens in the two."""
    if not (ours.tokens and theirs.tokens):
        return False
    last = min(ours.schedule.last, theirs.schedule.last)
    return ours.tokens.tokens_after(last) != theirs.tokens.tokens_after(last)


def shared_batch(batch: Place, other: Workspace, then: Extent) -> SharedBatch:
    assert batch.iteration is not None
    ours = batch.view.stream
    our_samples = ours.samples_of(batch.iteration)
    by_stream: dict[Stream, list[Ints]] = {}
    for iteration in range(then[0], then[1] + 1):
        stream = other.run.segment_at(iteration).stream(ours.name)
        if stream.known_schedule and stream.known_schedule.at(iteration):
            by_stream.setdefault(stream, []).append(stream.samples_of(iteration))
    if not by_stream:
        return SharedBatch(batch, None)
    shared = 0
    for stream, samples in by_stream.items():
        shared += count_shared(ours, our_samples, stream, joined(samples))
    their_size = sum(len(each) for samples in by_stream.values() for each in samples)
    return SharedBatch(batch, min(shared, batch.size), their_size)
